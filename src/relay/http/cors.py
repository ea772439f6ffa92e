"""Other origins may call the API with credentials of their own. They never get the cookie's."""

from relay.base.messages import HEADER_RULES
from relay.base.web import Request, Response

_SHARED = ("/api/", "/client/", "/openapi.json", "/.well-known/", "/oauth/register", "/oauth/token")
_HEADERS = ("authorization", "content-type", "last-event-id", "mcp-protocol-version", *HEADER_RULES)


def _is_shared(request: Request) -> bool:
    return request.path.startswith(_SHARED) or request.path == "/events"


def preflight(request: Request) -> Response | None:
    if request.method != "OPTIONS" or not _is_shared(request):
        return None
    headers = {
        "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
        "access-control-allow-headers": ", ".join(_HEADERS),
        "access-control-max-age": "86400",
    }
    return Response(204, None, headers)


def share(request: Request, response: Response) -> Response:
    if _is_shared(request):
        response.headers["access-control-allow-origin"] = "*"
        response.headers["access-control-expose-headers"] = "retry-after, relay-headers"
    return response
