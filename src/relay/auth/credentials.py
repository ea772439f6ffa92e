"""Finds the credential in a request, and checks all of it that needs no storage."""

from enum import Enum, IntEnum

from relay.auth import keys, oauth_tokens, signing
from relay.auth.keys import Grant
from relay.base import base64url
from relay.base.errors import Forbidden, Unauthorized
from relay.base.settings import Settings
from relay.base.web import Request

_BEARER = "`Bearer`, a space, and then the token"
_BEARER_SUBPROTOCOL = "bearer."


class Presented(Enum):
    NOTHING = "nothing"
    SIGNATURE = "signature"
    SESSION = "session"


class Accepts(IntEnum):
    """What an endpoint takes as a credential. Each level includes those before it."""

    TOKENS = 0
    SIGNATURES = 1
    SAME_ORIGIN_COOKIES = 2
    LINKED_COOKIES = 3  # A link from elsewhere may open a page, but change nothing.


def presented(
    request: Request, settings: Settings, now: int, accepts: Accepts, subprotocol: str
) -> Grant | Presented:
    """A wrong token or signature raises, so it is never treated as an anonymous request."""
    if (token := _token(request, subprotocol)) is not None:
        if token.startswith(oauth_tokens.TokenKind.ACCESS.prefix):
            return oauth_tokens.grant_in_access_token(token, request, settings, now)
        return grant_for(token, settings)
    if accepts >= Accepts.SIGNATURES and signing.is_signed(request):
        settings.require_identity_key()
        signing.check_headers(request, now)
        return Presented.SIGNATURE
    return Presented.SESSION if _cookie_counts(request, accepts) else Presented.NOTHING


def cookie_name(request: Request) -> str:
    """`__Host-` keeps a sibling domain from setting it. The port is in it, since browsers share
    cookies between a host's ports.
    """
    scheme, _, host = request.origin.partition("://")
    port = host.rpartition("]")[2].partition(":")[2]  # An IPv6 address has colons of its own.
    name = f"relay_session_{port}" if port else "relay_session"
    return f"__Host-{name}" if scheme == "https" else name


def cookie_in(request: Request) -> str:
    # http.cookies would drop them all if another program on this host had set one it cannot parse.
    pairs = (pair.strip().partition("=") for pair in request.header("cookie").split(";"))
    return next((value for name, _, value in pairs if name == cookie_name(request)), "")


def grant_for(token: str, settings: Settings) -> Grant:
    if grant := keys.grant_in_token(token, settings):
        return grant
    if not token:
        raise Unauthorized("The token is empty. Is its variable set?", field="token")
    raise Unauthorized("This relay does not know that token.", field="token")


def require_same_origin(request: Request) -> None:
    if not request.from_same_origin:
        raise Forbidden("This must come from one of the relay's own pages.", field="origin")


def _token(request: Request, subprotocol: str) -> str | None:
    if header := request.header("authorization"):
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized(f"The Authorization header must be {_BEARER}.", field="token")
        return token.strip()
    if subprotocol and subprotocol in (offers := request.subprotocols):
        for offer in offers:
            if offer.startswith(_BEARER_SUBPROTOCOL):
                return _decoded(offer.removeprefix(_BEARER_SUBPROTOCOL))
    return None


def _decoded(unpadded: str) -> str:
    try:
        return base64url.decode(unpadded).decode()
    except ValueError:
        raise Unauthorized(
            "The token in the subprotocol is not base64url.", field="token"
        ) from None


def _cookie_counts(request: Request, accepts: Accepts) -> bool:
    if accepts < Accepts.SAME_ORIGIN_COOKIES or not cookie_in(request):
        return False
    if request.method not in ("GET", "HEAD") or request.wants_websocket:
        require_same_origin(request)
        return True
    other_origin = request.header("origin") not in ("", request.origin)
    other_site = request.header("sec-fetch-site") in ("cross-site", "same-site")
    return accepts >= Accepts.LINKED_COOKIES or not (other_origin or other_site)
