"""OAuth's endpoints for programs. The Worker alone answers all but a valid request for tokens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from relay.actions import tokens
from relay.auth.oauth_tokens import MCP_PATH
from relay.base.errors import NotFound, OAuthRefusal, Unauthorized, Unavailable
from relay.base.jsontext import Json
from relay.base.settings import Settings
from relay.base.web import Request, Response, json_response
from relay.http.handler import RESTARTING, Forwarded, Handler, InObject, InWorker, Route
from relay.oauth import clients
from relay.oauth.requests import read_token_request

AUTHORIZE_PATH = "/oauth/authorize"
_RESOURCE_METADATA = "/.well-known/oauth-protected-resource"


def require_oauth(settings: Settings) -> None:
    if not settings.offers_oauth:
        raise NotFound("This relay has no OAuth, which needs RELAY_IDENTITY_KEY and an admin.")


@contextmanager
def inviting_to_authorize(request: Request, settings: Settings) -> Iterator[None]:
    """A 401 that is raised within it says where OAuth begins."""
    try:
        yield
    except Unauthorized as refusal:
        if settings.offers_oauth:
            error = 'error="invalid_token", ' if request.header("authorization") else ""
            metadata = f"{request.origin}{_RESOURCE_METADATA}{request.path}"
            refusal.challenge = f'Bearer {error}resource_metadata="{metadata}"'
        raise


def _resource_metadata(request: Request) -> Json:
    """RFC 9728. A client compares `resource` with the URL that was typed, final slash and all."""
    typed = request.path.removeprefix(_RESOURCE_METADATA)
    return {
        "resource": request.origin + (typed if typed.startswith(MCP_PATH) else MCP_PATH),
        "resource_name": "relay",
        "authorization_servers": [request.origin],
        "bearer_methods_supported": ["header"],
    }


def _server_metadata(request: Request) -> Json:
    """RFC 8414."""
    return {
        "issuer": request.origin,
        "authorization_endpoint": request.origin + AUTHORIZE_PATH,
        "token_endpoint": f"{request.origin}/oauth/token",
        "registration_endpoint": f"{request.origin}/oauth/register",
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": clients.GRANT_TYPES,
        "token_endpoint_auth_methods_supported": ["none"],
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": True,
    }


class OAuthEndpoint(Handler):
    """It takes no credential in a header."""

    body_limit = clients.MAX_METADATA

    def screen(self, call: InWorker) -> None:
        require_oauth(call.settings)


class Discovery(OAuthEndpoint):
    def __init__(self, metadata: Callable[[Request], Json]) -> None:
        self._metadata = metadata

    async def answer(self, call: InWorker) -> Response:
        return json_response(self._metadata(call.request))


class ClientRegistration(OAuthEndpoint):
    async def answer(self, call: InWorker) -> Response:
        body = await call.exchange.read_body(self.body_limit)
        return json_response(clients.register(body.read(), call.settings), 201)


class TokenEndpoint(OAuthEndpoint):
    async def answer(self, call: InWorker) -> Response | Forwarded:
        body = await call.exchange.read_body(self.body_limit)
        read_token_request(call.request, body.read(), call.settings, call.now)
        # After a reset in mid-call, only the client can know whether to try again.
        return await call.exchange.forward(self.body_limit, idempotent=False)

    async def serve(self, call: InObject) -> Response:
        hub, request = call.hub, call.request
        try:
            claims = read_token_request(request, request.body, hub.settings, hub.clock.now)
        except OAuthRefusal:  # The Worker accepted it, so this object has an older identity key.
            raise Unavailable(RESTARTING) from None
        return json_response(tokens.exchange(hub, claims, request))


ROUTES = (
    Route("GET", _RESOURCE_METADATA, Discovery(_resource_metadata)),
    Route("GET", _RESOURCE_METADATA + MCP_PATH, Discovery(_resource_metadata)),
    Route("GET", "/.well-known/oauth-authorization-server", Discovery(_server_metadata)),
    Route("POST", "/oauth/register", ClientRegistration()),
    Route("POST", "/oauth/token", TokenEndpoint()),
)
