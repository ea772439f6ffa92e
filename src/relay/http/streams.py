"""Opening a stream, as a WebSocket or as server-sent events."""

from relay.actions.action import Action
from relay.auth.credentials import Accepts
from relay.base.errors import UpgradeRequired
from relay.base.web import Request, Response
from relay.http.handler import Forwarded, Handler, InObject, InWorker, Opening
from relay.streams.clients import Admission
from relay.streams.wire import Transport

_SSE_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-cache, no-transform"}


class StreamCall(Handler):
    def __init__(
        self, action: Action[Admission], *transports: Transport, subprotocol: str = ""
    ) -> None:
        self.action = action
        self.tiers = action.tiers
        self.transports = transports
        self.takes_websocket = Transport.WEBSOCKET in transports
        self.subprotocol = subprotocol

    async def answer(self, call: InWorker) -> Response | Forwarded:
        if Transport.SSE not in self.transports and not call.request.wants_websocket:
            raise UpgradeRequired("This path takes a WebSocket. /stream has the same as SSE.")
        return await super().answer(call)

    async def serve(self, call: InObject) -> Opening:
        who, request = self.identify(call), call.request
        given = self.fields_in(request)
        if last_event_id := request.header("last-event-id").strip():
            # An EventSource keeps its first URL, whose epoch goes with that URL's `after`.
            if given.get("after", last_event_id) != last_event_id:
                given.pop("epoch", None)
            given["after"] = last_event_id
        given["transport"] = Transport.WEBSOCKET if request.wants_websocket else Transport.SSE
        admission = self.action(call.hub, who, given)
        if not request.wants_websocket:
            return Opening(admission, Response(200, None, dict(_SSE_HEADERS)))
        offered = self.subprotocol in request.subprotocols
        headers = {"sec-websocket-protocol": self.subprotocol} if offered else {}
        return Opening(admission, Response(101, None, headers))

    def fields_in(self, request: Request) -> dict[str, object]:
        return request.fields(self.action.list_fields)


class BellStreamCall(StreamCall):
    """slack-term's protocol: for tokens only, with no rate limit, ignoring unknown parameters."""

    accepts = Accepts.TOKENS
    rate_limited = False

    def fields_in(self, request: Request) -> dict[str, object]:
        known = {field.name for field in self.action.fields}
        return {name: value for name, value in request.parameters().items() if name in known}
