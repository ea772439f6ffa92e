"""A client's two requests: to be authorized, and then for tokens."""

import hashlib
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from relay.auth import keys, oauth_tokens
from relay.auth.oauth_tokens import MCP_PATH, TokenClaims, TokenKind
from relay.base import base64url
from relay.base.errors import OAuthError, OAuthRefusal
from relay.base.settings import Settings
from relay.base.web import Request
from relay.oauth import clients
from relay.oauth.redirects import RedirectUri, read_redirect_uri

MAX_QUERY = 5000  # characters. The sign-in form can lead back to a query of this length.

_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_VERIFIER = re.compile(r"[A-Za-z0-9._~-]{43,128}")


class Parameters(dict[str, str]):
    """Of a query or a form. Unlike what people type, they are taken exactly as they are sent."""

    def __init__(self, text: str) -> None:
        for name, value in parse_qsl(text):
            if self.setdefault(name, value) != value:
                raise _bad_request("A parameter is given twice, with different values.")

    def __missing__(self, name: str) -> str:
        raise _bad_request(f"{name} is required.")


class AuthorizationRequest(NamedTuple):
    client_id: str
    redirect: RedirectUri
    code_challenge: str
    state: str | None

    @property
    def query(self) -> str:
        """This request as a query string, without the parameters that relay ignores."""
        parameters = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": self.redirect.uri,
            "code_challenge": self.code_challenge,
            "code_challenge_method": "S256",
        }
        return urlencode(parameters | self._state)

    def answered(self, origin: str, **answer: str) -> str:
        """Where to send the browser. `iss` tells the client which server answered (RFC 9207)."""
        return self.redirect.with_answer(answer | self._state | {"iss": origin})

    @property
    def _state(self) -> dict[str, str]:
        return {"state": self.state} if self.state else {}


def read_authorization_request(query: str, origin: str) -> AuthorizationRequest:
    """`scope` is ignored, since the admin chooses what the client may do."""
    given = Parameters(query)
    client_id, redirect = given["client_id"], read_redirect_uri(given["redirect_uri"])
    if given["response_type"] != "code":
        raise _bad_request("response_type must be code.")
    if given.get("code_challenge_method") != "S256":
        raise _bad_request("PKCE is required, and code_challenge_method must be S256.")
    if not _CHALLENGE.fullmatch(given["code_challenge"]):
        raise _bad_request("code_challenge must be 43 characters of base64url.")
    _check_resource(given, origin)
    request = AuthorizationRequest(client_id, redirect, given["code_challenge"], given.get("state"))
    if len(request.query) > MAX_QUERY:
        raise _bad_request(f"The request's query is over {MAX_QUERY} characters.")
    return request


def read_token_request(request: Request, body: bytes, settings: Settings, now: int) -> TokenClaims:
    """Checks all that needs no storage, and returns the claims of the code or refresh token."""
    if body.lstrip().startswith(b"{"):
        raise _bad_request("The body must be a form (application/x-www-form-urlencoded), not JSON.")
    given = Parameters(body.decode(errors="replace"))
    if given["grant_type"] not in clients.GRANT_TYPES:
        raise OAuthRefusal(
            OAuthError.GRANT_TYPE, f"grant_type must be {' or '.join(clients.GRANT_TYPES)}."
        )
    if not clients.has_document(client_id := given["client_id"]):
        clients.registered(client_id, settings)
    _check_resource(given, request.origin)

    is_code = given["grant_type"] == "authorization_code"
    name, kind = ("code", TokenKind.CODE) if is_code else ("refresh_token", TokenKind.REFRESH)
    claims = oauth_tokens.claims_in(given[name], kind, request.origin, settings)
    if claims is None:
        raise bad_grant(f"This relay did not issue that {name}.")
    if claims.client != keys.fingerprint(client_id):
        raise bad_grant(f"That {name} was issued to another client.")
    if now >= claims.issued_at + kind.lifetime:
        raise bad_grant(f"That {name} has expired.")
    if is_code:
        _check_code(claims, given)
    return claims


def _check_code(claims: TokenClaims, given: Parameters) -> None:
    # OAuth 2.1 lets a client leave it out, since PKCE already ties the code to its request.
    if "redirect_uri" in given and keys.fingerprint(given["redirect_uri"]) != claims.redirect_uri:
        raise bad_grant("That code was sent to another redirect_uri.")
    verifier = given["code_verifier"]
    challenge = base64url.encode(hashlib.sha256(verifier.encode()).digest())
    if not (_VERIFIER.fullmatch(verifier) and keys.same(challenge, claims.code_challenge)):
        raise bad_grant("code_verifier does not match the code_challenge.")


def _check_resource(given: Parameters, origin: str) -> None:
    """Clients of MCP's 2025-03-26 revision name none, and there is only one that they can mean."""
    ours = origin + MCP_PATH
    if given.get("resource", ours).lower().removesuffix("/") != ours.lower():
        raise OAuthRefusal(OAuthError.TARGET, f"resource must be {ours}.")


def bad_grant(message: str) -> OAuthRefusal:
    return OAuthRefusal(OAuthError.GRANT, message)


def _bad_request(message: str) -> OAuthRefusal:
    return OAuthRefusal(OAuthError.REQUEST, message)
