"""A handler serves one route: first in the Worker, and then, if it must, in the object."""

from typing import NamedTuple, Protocol

from relay.auth import credentials
from relay.auth.callers import ANONYMOUS, READERS, Caller, Tier, authorise
from relay.auth.credentials import Accepts, Presented
from relay.auth.keys import Grant
from relay.auth.rate_limits import RateLimits
from relay.base.bodies import Body
from relay.base.errors import Invalid, Unauthorized, Unavailable
from relay.base.limits import MAX_BODY
from relay.base.records import Bell
from relay.base.settings import Settings
from relay.base.web import Request, Response
from relay.hub import Hub
from relay.store.tabs import current_tab
from relay.streams.clients import Admission

RESTARTING = "A secret has just changed, and relay is restarting. Try again."


class Forwarded(Protocol):
    """The object's response, which the Worker passes on unread."""


class Exchange(Protocol):
    """What the runtime does for the Worker, in one request."""

    async def read_body(self, limit: int) -> Body: ...

    def replace_body(self, body: Body) -> None:
        """Forward this in place of the request's own body."""

    async def forward(self, body_limit: int, *, idempotent: bool) -> Forwarded: ...

    async def ring(self, bell: Bell) -> str:
        """What `Service.ring` returned."""

    async def tell_of_refusal(self, hook: str, status: int, reason: str) -> None:
        """It never raises."""


class InWorker(NamedTuple):
    request: Request
    in_path: dict[str, str]
    settings: Settings
    rate_limits: RateLimits  # for wrong credentials, which never reach the object
    refusals_told_at: dict[str, int]  # by hook: when the object last heard of one
    now: int
    exchange: Exchange


class InObject:
    __slots__ = ("hub", "in_path", "request", "who")

    def __init__(self, hub: Hub, request: Request, in_path: dict[str, str]) -> None:
        self.hub, self.request, self.in_path = hub, request, in_path
        self.who = ANONYMOUS  # until it is identified


class Opening(NamedTuple):
    """A stream for the runtime to open, and the head to answer with."""

    admission: Admission
    response: Response


class Handler:
    """By default, the Worker checks the credential and the object does the rest."""

    accepts = Accepts.SAME_ORIGIN_COOKIES
    tiers: frozenset[Tier] = READERS
    rate_limited = True
    takes_websocket = False
    subprotocol = ""
    body_limit = MAX_BODY

    def writes(self, request: Request) -> bool:
        """Which rate limit a request counts against."""
        return request.method not in ("GET", "HEAD")

    # In the Worker

    def screen(self, call: InWorker) -> None:
        """Judge a request by its credential alone, so that no stranger's body is read."""
        request = call.request
        try:
            if self._presented(request, call.settings, call.now) is Presented.NOTHING:
                authorise(ANONYMOUS, self.tiers, call.settings)
        except Unauthorized:
            if self.rate_limited:
                call.rate_limits.spend_failure(
                    request.address, call.now, write=self.writes(request)
                )
            raise

    async def answer(self, call: InWorker) -> Response | Forwarded:
        require_uncompressed(call.request)
        idempotent = call.request.method in ("GET", "HEAD")
        return await call.exchange.forward(self.body_limit, idempotent=idempotent)

    # In the object

    async def serve(self, call: InObject) -> Response | Opening:
        raise NotImplementedError

    def identify(self, call: InObject, *, screened: bool = True) -> Caller:
        hub, request, now = call.hub, call.request, call.hub.clock.now
        write = self.writes(request)
        try:
            credential = (
                self._presented_again(call)
                if screened
                else self._presented(request, hub.settings, now)
            )
            if credential is Presented.SESSION:
                call.who = hub.sessions.identify(request)
            else:
                call.who = hub.registry.identify(credential, request)
            current_tab().account = call.who.name
        except Unauthorized:
            if self.rate_limited:
                hub.rate_limits.spend_failure(request.address, now, write=write)
            raise
        if self.rate_limited:
            hub.rate_limits.spend(call.who, request.address, now, write=write)
        return call.who

    def _presented(self, request: Request, settings: Settings, now: int) -> Grant | Presented:
        return credentials.presented(request, settings, now, self.accepts, self.subprotocol)

    def _presented_again(self, call: InObject) -> Grant | Presented:
        """The Worker has accepted this credential, so a refusal here gets 503 and not 401.

        After `wrangler secret put`, an object that is awake can keep the old secrets for five
        minutes, and a 401 would make a client with the new one give up.
        """
        try:
            return self._presented(call.request, call.hub.settings, call.hub.clock.now)
        except Unauthorized:
            raise Unavailable(RESTARTING) from None


class Route(NamedTuple):
    method: str
    path: str
    handler: Handler


def require_uncompressed(request: Request) -> None:
    if request.header("content-encoding").lower() not in ("", "identity"):
        raise Invalid(
            "The body is compressed (Content-Encoding). Send it uncompressed.", field="body"
        )
