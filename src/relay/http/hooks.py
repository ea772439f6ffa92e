"""Hooks. The Worker verifies each webhook, without parsing it.

So a wrong one seldom wakes the object, which is told of at most one a minute for each hook.
"""

from relay.actions import hooks as actions
from relay.base.errors import Failure, NotFound, TooLarge, Unauthorized, Unavailable
from relay.base.limits import MAX_PAYLOAD
from relay.base.setting_values import Hook
from relay.base.settings import Settings
from relay.base.times import MINUTE
from relay.base.web import Response, json_response, text_response
from relay.http.handler import RESTARTING, Forwarded, Handler, InObject, InWorker
from relay.sources import hooks
from relay.sources.senders.schemes import scheme_of

TOLD_EVERY = MINUTE


class _AtHook(Handler):
    def screen(self, call: InWorker) -> None:
        if _hook_at(call.in_path, call.settings) is None:
            raise NotFound("There is no such hook. `relay hooks` lists them.")


class HookCheck(_AtHook):
    """Some senders try a URL with GET or HEAD before they accept it.

    A secret in the path is not checked. A wrong one in a POST is recorded, and this must not be a
    way to guess unseen.
    """

    async def answer(self, call: InWorker) -> Response:
        return text_response("This hook takes webhooks by POST.\n", "text/plain; charset=utf-8")


class HookPost(_AtHook):
    """It has no rate limit, since some senders never retry."""

    body_limit = MAX_PAYLOAD

    async def answer(self, call: InWorker) -> Response | Forwarded:
        hook = _hook_at(call.in_path, call.settings)
        assert hook
        try:
            claims = hooks.Claims(hook, call.request, call.in_path.get("secret"), call.now)
            await claims.verify(await call.exchange.read_body(self.body_limit))
        except (Unauthorized, TooLarge) as refusal:
            await _tell_of(call, hook, refusal)
            raise
        # Without a delivery id a repeat is stored twice, which is better than a loss.
        return await call.exchange.forward(self.body_limit, idempotent=True)

    async def serve(self, call: InObject) -> Response:
        if (hook := _hook_at(call.in_path, call.hub.settings)) is None:
            raise Unavailable(RESTARTING)
        taken = await actions.take(call.hub, hook, call.request, call.in_path.get("secret"))
        return json_response(taken)


async def _tell_of(call: InWorker, hook: Hook, refusal: Failure) -> None:
    """Have the object record a refusal. A request that offers no proof at all is a stranger's."""
    has_proof = "secret" in call.in_path or hooks.offers_proof(hook, call.request)
    if has_proof and call.now - call.refusals_told_at.get(hook.id, 0) >= TOLD_EVERY:
        call.refusals_told_at[hook.id] = call.now
        await call.exchange.tell_of_refusal(hook.id, refusal.status, refusal.message)


def _hook_at(in_path: dict[str, str], settings: Settings) -> Hook | None:
    hook = settings.hook(in_path["id"].lower().replace("_", "-"))
    if hook and "secret" in in_path and not scheme_of(hook).takes_secret_in_path:
        return None
    return hook
