"""Signs and sends one webhook."""

from relay import __version__
from relay.actions.hooks import original_request
from relay.base.errors import Conflict, Gone
from relay.base.messages import Message
from relay.base.times import SECOND
from relay.deliveries.attempts import Attempt, Webhook, judge
from relay.deliveries.guard import Destination, check_destination
from relay.deliveries.lifecycle import Subscription
from relay.hub import Hub
from relay.sources.hooks import proofs_in


async def attempt(
    hub: Hub, subscription: Subscription, message_id: str, frame: str, seq: int | None
) -> Attempt:
    began = hub.clock.tick()
    try:
        to = check_destination(subscription.url, allow_private=hub.settings.allow_private_urls)
    except ValueError as reason:
        return Attempt(began, seq, error=f"url {reason}")
    try:
        if subscription.original and subscription.source and seq:
            webhook, secrets = await _original(hub, to, subscription.source, seq)
        else:
            webhook, secrets = _signed(hub, to, subscription.app, message_id, frame)
    except (Gone, Conflict) as missing:
        return Attempt(began, seq, error=missing.message.rstrip("."), unsendable=True)
    return judge(await hub.post(webhook), seq, began, hub.clock.tick(), secrets)


def _signed(
    hub: Hub, to: Destination, app_id: str, message_id: str, frame: str
) -> tuple[Webhook, list[str]]:
    now, app = hub.clock.now, hub.registry.get(app_id)
    assert app, "apps are never deleted"
    message = Message("POST", to.target, app.id, message_id, str(now // SECOND), frame.encode())
    keys = hub.registry.delivery_keys(app, now)
    signatures = [sign(key) for key in keys for sign in (message.v1, message.r1)]
    headers = message.headers(signatures)
    headers |= {"content-type": "application/json", "user-agent": f"relay/{__version__}"}
    return Webhook(to.url, headers, frame), [each.partition(",")[2] for each in signatures]


async def _original(hub: Hub, to: Destination, source: str, seq: int) -> tuple[Webhook, list[str]]:
    headers, body = await original_request(hub, seq, source, reveal=True)
    hook = hub.settings.hooks[source]
    assert hook
    return Webhook(to.url, headers, body), [hook.secret, *proofs_in(hook, headers)]
