"""The Worker's part in a request: all that can be refused or answered without the object."""

from relay.auth.rate_limits import RateLimits
from relay.base.errors import Invalid, MethodNotAllowed, as_failure
from relay.base.settings import Settings
from relay.base.web import Request, Response, failure_response
from relay.http import cors, routes
from relay.http.handler import Exchange, Forwarded, InWorker


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rate_limits = RateLimits(settings)
        self._refusals_told_at: dict[str, int] = {}

    async def serve(self, request: Request, exchange: Exchange, now: int) -> Response | Forwarded:
        try:
            answer = cors.preflight(request) or await self._answer(request, exchange, now)
        except Exception as error:
            answer = failure_response(as_failure(error))
        return cors.share(request, answer) if type(answer) is Response else answer

    async def _answer(self, request: Request, exchange: Exchange, now: int) -> Response | Forwarded:
        methods, in_path = routes.match(request)
        call = InWorker(
            request,
            in_path,
            self._settings,
            self._rate_limits,
            self._refusals_told_at,
            now,
            exchange,
        )
        handler = routes.handler_for(request.method, methods)
        # A wrong credential is refused before a wrong method, by any of the path's handlers.
        screener = handler or next(iter(methods.values()))
        screener.screen(call)
        if handler is None:
            raise MethodNotAllowed(methods)
        if request.wants_websocket and not handler.takes_websocket:
            # The runtime would pass it on to the object as a GET, whatever its method.
            raise Invalid("Only /ws and /events take a WebSocket.", field="upgrade")
        return await handler.answer(call)
