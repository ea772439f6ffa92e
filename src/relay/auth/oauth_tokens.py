"""OAuth's codes and tokens. Each carries its own signed claims, so none is stored.

The Worker can therefore refuse one that is forged, late or for another relay. Only the object
knows whether it has been used, and whether its person still counts.
"""

from enum import Enum
from typing import NamedTuple

from relay.auth import keys
from relay.auth.keys import Grant
from relay.base.errors import Unauthorized
from relay.base.settings import Settings
from relay.base.times import DAY, HOUR, MINUTE
from relay.base.web import Request

MCP_PATH = "/mcp"  # the one resource


class TokenKind(Enum):
    CODE = ("rlyo_", MINUTE)
    ACCESS = ("rlya_", HOUR)
    REFRESH = ("rlyr_", 90 * DAY)

    def __init__(self, prefix: str, lifetime: int) -> None:
        self.prefix, self.lifetime = prefix, lifetime


class TokenClaims(NamedTuple):
    person: Grant
    client: str  # a fingerprint of its id
    serial: int  # how often the client had been given tokens. It is 0 in a code.
    issued_at: int
    redirect_uri: str = ""  # of a code: a fingerprint of where it was sent
    code_challenge: str = ""  # of a code


class OAuthGrant(NamedTuple):
    """All that is stored of an approved client, in its person's row."""

    client: str  # a fingerprint of its id
    client_name: str
    redirect_host: str
    approval: str  # a fingerprint of what was asked and chosen, by which a repeat is known
    serial: int  # of the code or refresh token that counts now
    issued_at: int  # when that one was made

    @property
    def expires_at(self) -> int:
        kind = TokenKind.REFRESH if self.serial else TokenKind.CODE
        return self.issued_at + kind.lifetime


def issue(kind: TokenKind, claims: TokenClaims, origin: str, settings: Settings) -> str:
    return kind.prefix + keys.sign_claims(claims, _purpose(kind, origin), settings)


def claims_in(token: str, kind: TokenKind, origin: str, settings: Settings) -> TokenClaims | None:
    """None unless the relay at this origin issued it, as that kind. It may have expired."""
    if not (settings.identity_key and token.startswith(kind.prefix)):
        return None
    found = keys.verified_claims(token.removeprefix(kind.prefix), _purpose(kind, origin), settings)
    return TokenClaims(Grant(*found[0]), *found[1:]) if found else None


def grant_in_access_token(token: str, request: Request, settings: Settings, now: int) -> Grant:
    if request.path.removesuffix("/") != MCP_PATH:
        raise Unauthorized(f"A token from OAuth works only at {MCP_PATH}.", field="token")
    claims = claims_in(token, TokenKind.ACCESS, request.origin, settings)
    if claims is None:
        raise Unauthorized("This relay does not know that token.", field="token")
    if now >= claims.issued_at + TokenKind.ACCESS.lifetime:
        raise Unauthorized("That token has expired. Refresh it.", field="token")
    return claims.person


def _purpose(kind: TokenKind, origin: str) -> str:
    return f"{kind.prefix} at {origin}"
