"""The Worker's half of every door: all that can be refused or answered without the object."""

from relay import jsontext
from relay.bells import envelope, signature
from relay.bells.envelope import Bell
from relay.doors import files, routes
from relay.doors.routes import Route
from relay.errors import Invalid, MethodNotAllowed, Unauthorized, UpgradeRequired
from relay.identity import credentials
from relay.identity.callers import ANONYMOUS, READERS, authorise
from relay.identity.credentials import Shown
from relay.identity.rations import Rations
from relay.settings import Settings
from relay.streams.wire import Transport
from relay.web import Request, Response, text_response


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rations = Rations(settings)

    def admit(self, request: Request, now: int) -> Route:
        """Judge a request by its head alone, so that a stranger's body is never read."""
        methods, _ = routes.match(request.path)
        route = routes.route_for(request.method, methods)
        at_path = route or next(iter(methods.values()))
        if at_path.door in (routes.BELLS, routes.API, routes.MCP):
            self._check_credential(request, at_path, now)
        if route is None:
            raise MethodNotAllowed(methods)
        if request.wants_websocket and Transport.WEBSOCKET not in route.transports:
            # The runtime would pass it on to the object as a GET, whatever its method.
            raise Invalid("Only /ws and /events take a WebSocket.", field="upgrade")
        if route.door is routes.SLACK:
            signature.check_headers(request, self._settings.slack_signing_secret, now)
        elif route.transports == (Transport.WEBSOCKET,) and not request.wants_websocket:
            raise UpgradeRequired("This path takes a WebSocket. /stream has the same as SSE.")
        return route

    def answer(self, route: Route, request: Request) -> Response | Bell | None:
        """A response, a bell to ring, or None for a request that the object must answer."""
        if route.door is routes.SLACK:
            return self._answer_slack(request)
        return files.serve(route.path, request.origin) if route.door is routes.FILES else None

    def _answer_slack(self, request: Request) -> Response | Bell:
        signature.check_body(request, self._settings.slack_signing_secret)
        sent = jsontext.load(request.body)
        if (challenge := envelope.challenge_in(sent)) is not None:
            return text_response(challenge, "text/plain; charset=utf-8")
        return envelope.bell_in(sent, self._settings.slack_team_id) or Response()

    def _check_credential(self, request: Request, route: Route, now: int) -> None:
        try:
            shown = credentials.presented(
                request, self._settings, now, route.door.accepts, route.subprotocol
            )
            if shown is Shown.NOTHING:
                authorise(
                    ANONYMOUS, route.action.tiers if route.action else READERS, self._settings
                )
        except Unauthorized:
            if route.door.rationed:
                self._rations.spend_failure(request.address, now, write=route.writes)
            raise
