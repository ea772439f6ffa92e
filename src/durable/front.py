"""The Worker's side of a request."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import js
from pyodide.ffi import JsException

from durable import bodies, bridge
from relay.base.bodies import Body
from relay.base.errors import Unavailable, log
from relay.base.records import Bell
from relay.base.web import Request, Response
from relay.http.worker import Worker

RETRY_WAITS = (50, 250, 750)  # ms. Slack waits 3 s for its answer.

# An isolate can outlive a change of its secrets, so each request asks for the current settings.
_worker_for = lru_cache(maxsize=1)(Worker)


def relay_object(env: Any, request: Request) -> Any:
    """The one place that chooses the object. A stub lasts for one request, or until it fails."""
    return env.RELAY.getByName("relay")


async def serve(sdk_request: Any, sdk_env: Any) -> Any:
    """For a Worker of your own, which has the request and `env` as the SDK wraps them."""
    return await respond(sdk_request.js_object, bridge.raw_env(sdk_env))


async def respond(raw: Any, env: Any) -> Any:
    request, now = bridge.read_head(raw), bridge.read_clock()
    worker = _worker_for(bridge.read_settings(env))
    answer = await worker.serve(request, _Exchange(raw, request, env, now), now)
    return bridge.js_response(answer) if type(answer) is Response else answer


class _Exchange:
    __slots__ = ("_body", "_env", "_now", "_raw", "_request")

    def __init__(self, raw: Any, request: Request, env: Any, now: int) -> None:
        self._raw, self._request, self._env, self._now = raw, request, env, now
        self._body: Body | None = None

    async def read_body(self, limit: int) -> Body:
        if self._body is None:
            self._body = await bodies.read_body(self._raw, self._request, limit, self._now)
        return self._body

    def replace_body(self, body: Body) -> None:
        self._body = body

    async def forward(self, body_limit: int, *, idempotent: bool) -> Any:
        if self._request.method in ("GET", "HEAD"):
            return await self._call(lambda stub: stub.fetch(self._raw), idempotent=idempotent)
        body = bridge.js_body(await self.read_body(body_limit))
        return await self._call(
            lambda stub: stub.fetch(js.Request.new(self._raw, body=body)), idempotent=idempotent
        )

    async def ring(self, bell: Bell) -> str:
        outcome: str = await self._call(lambda stub: stub.ring(*bell), idempotent=True)
        return outcome

    async def tell_of_refusal(self, hook: str, status: int, reason: str) -> None:
        with suppress(Unavailable):
            await self._call(lambda stub: stub.refused(hook, status, reason), idempotent=False)

    async def _call(self, call: Callable[[Any], Awaitable[Any]], *, idempotent: bool) -> Any:
        """An object can be reset in mid-call, as by a deploy."""
        waits = iter(RETRY_WAITS if idempotent else ())
        while True:
            try:
                return await call(relay_object(self._env, self._request))
            except JsException as error:
                wait = next(waits, 0) if _is_worth_retrying(error) else 0
                if not wait:
                    log.error("The object failed: %s", error)
                    raise Unavailable(_why(error)) from None
            await js.scheduler.wait(wait)


def _is_worth_retrying(error: Exception) -> bool:
    """Cloudflare marks both. Retrying an object that is overloaded would make that worse."""
    return getattr(error, "retryable", False) and not getattr(error, "overloaded", False)


def _why(error: Exception) -> str:
    if "Exceeded allowed" in str(error):
        return "Cloudflare's daily quota is spent. relay carries on after midnight UTC."
    return "The relay is restarting or overloaded. Try again."
