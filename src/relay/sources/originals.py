"""A stored webhook as the request that it came in, for subscriptions and `relay forward`."""

from relay.base.bodies import Body
from relay.base.errors import Conflict
from relay.base.settings import Settings, hook_variable
from relay.sources import hooks
from relay.store.payloads import Payloads, erased


async def original_request(
    payloads: Payloads, settings: Settings, event_id: int, source: str, now: int, *, reveal: bool
) -> tuple[dict[str, str], Body]:
    if not (payload := payloads.get(event_id)):
        raise erased(event_id)
    if not (hook := settings.hooks.get(source)):
        raise Conflict(f"{hook_variable(source)} is not set, so its webhooks cannot be signed.")
    headers = await hooks.signed(hook, payload.headers, payload.body, now, reveal=reveal)
    return headers | {"relay-event-id": str(event_id)}, payload.body
