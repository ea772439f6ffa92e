"""Pings. The Worker checks the key's MAC, so a wrong URL never wakes the object."""

from relay.actions import watching
from relay.auth.keys import nonce_in_ping_key
from relay.base.errors import Failure, NotFound, Unavailable
from relay.base.limits import KEPT_OUTPUT, MAX_PAYLOAD
from relay.base.settings import Settings
from relay.base.web import Response, text_response
from relay.http.handler import (
    RESTARTING,
    Forwarded,
    Handler,
    InObject,
    InWorker,
    require_uncompressed,
)
from relay.sources.pings import in_place_of_output, output_in, read_ping


class PingCall(Handler):
    """It has no rate limit, since many jobs start on the same minute, and few try again."""

    body_limit = MAX_PAYLOAD

    def screen(self, call: InWorker) -> None:
        if _nonce_at(call.in_path, call.settings) is None:
            raise NotFound(watching.NO_SUCH_URL)
        read_ping(call.in_path.get("signal", ""))

    async def answer(self, call: InWorker) -> Response | Forwarded:
        if call.request.method == "POST":
            try:
                require_uncompressed(call.request)
                await call.exchange.read_body(self.body_limit)
            except Failure as failure:
                # The report is in the path, so it counts whatever is wrong with the output.
                call.exchange.replace_body(in_place_of_output(failure))
        # A repeat counts as another run, which is better than a false alert.
        return await call.exchange.forward(self.body_limit, idempotent=True)

    async def serve(self, call: InObject) -> Response:
        request, in_path = call.request, call.in_path
        if (nonce := _nonce_at(in_path, call.hub.settings)) is None:
            raise Unavailable(RESTARTING)
        ping = read_ping(in_path.get("signal", ""))
        output = output_in(request.content, request.header("content-type"))
        watching.take_ping(call.hub, in_path["id"].lower(), nonce, ping, output)
        response = text_response("OK", "text/plain; charset=utf-8")
        response.headers["ping-body-limit"] = str(KEPT_OUTPUT)  # Some clients then send no more.
        return response


def _nonce_at(in_path: dict[str, str], settings: Settings) -> str | None:
    return nonce_in_ping_key(in_path["key"].lower(), in_path["id"].lower(), settings)
