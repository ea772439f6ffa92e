"""Hooks. The Worker verifies a webhook without parsing it, so a wrong one wakes nothing."""

from relay.actions import hooks as actions
from relay.base.errors import NotFound, Unavailable
from relay.base.limits import MAX_PAYLOAD
from relay.base.setting_values import Hook
from relay.base.settings import Settings
from relay.base.web import Response, json_response
from relay.http.handler import RESTARTING, Forwarded, Handler, InObject, InWorker
from relay.sources import hooks


class HookPost(Handler):
    """It has no rate limit, since some senders never retry."""

    body_limit = MAX_PAYLOAD

    def screen(self, call: InWorker) -> None:
        if _hook_at(call.in_path, call.settings) is None:
            raise NotFound("There is no such hook. `relay hooks` lists them.")

    async def answer(self, call: InWorker) -> Response | Forwarded:
        hook = _hook_at(call.in_path, call.settings)
        assert hook
        claims = hooks.Claims(hook, call.request, call.in_path.get("secret"), call.now)
        await claims.verify(await call.exchange.read_body(self.body_limit))
        # Without a delivery id a repeat is stored twice, which is better than a loss.
        return await call.exchange.forward(self.body_limit, idempotent=True)

    async def serve(self, call: InObject) -> Response:
        if (hook := _hook_at(call.in_path, call.hub.settings)) is None:
            raise Unavailable(RESTARTING)
        call.account = hook.id
        taken = await actions.take(call.hub, hook, call.request, call.in_path.get("secret"))
        return json_response(taken)


def _hook_at(in_path: dict[str, str], settings: Settings) -> Hook | None:
    hook = settings.hook(in_path["id"].lower().replace("_", "-"))
    return hook if hook and (hook.scheme == "token" or "secret" not in in_path) else None
