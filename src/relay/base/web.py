"""HTTP requests and responses, as plain data."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from relay.base import records
from relay.base.bodies import Body, SmallBody
from relay.base.errors import Failure, Invalid

_EMPTY = SmallBody(b"")


class Request:
    __slots__ = ("content", "headers", "method", "origin", "path", "query")

    def __init__(self, method: str, url: str, headers: Mapping[str, str]) -> None:
        """`headers` has lowercase names."""
        scheme, host, self.path, self.query, _ = urlsplit(url)
        self.origin = f"{scheme}://{host}"
        self.method = method
        self.headers = headers
        self.content: Body = _EMPTY  # until the object has read it

    @property
    def body(self) -> bytes:
        return self.content.read()

    def header(self, name: str) -> str:
        return self.headers.get(name, "")

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def address(self) -> str:
        return self.header("cf-connecting-ip")

    @property
    def wants_websocket(self) -> bool:
        return self.header("upgrade").lower() == "websocket"

    @property
    def subprotocols(self) -> list[str]:
        return [offer.strip() for offer in self.header("sec-websocket-protocol").split(",")]

    @property
    def from_same_origin(self) -> bool:
        """Whether a browser vouches that one of relay's own pages sent this."""
        if origin := self.header("origin"):
            return origin == self.origin
        return self.header("sec-fetch-site") == "same-origin"

    def parameters(self) -> dict[str, str]:
        return _read_pairs(parse_qsl(self.query))

    def fields(self, lists: Collection[str]) -> dict[str, object]:
        """As `parameters`, but a name among `lists` may be repeated, and gives a list."""
        pairs = parse_qsl(self.query)
        given = {name for name, _ in pairs if name in lists}
        repeated = {name: [value for each, value in pairs if each == name] for name in given}
        return {**_read_pairs(pair for pair in pairs if pair[0] not in lists), **repeated}

    def form(self) -> dict[str, str]:
        return _read_pairs(parse_qsl(self.body.decode(errors="replace")))


def _read_pairs(given: Iterable[tuple[str, str]]) -> dict[str, str]:
    """An empty value counts as absent."""
    pairs: dict[str, str] = {}
    for name, value in given:
        if (value := value.strip()) and pairs.setdefault(name, value) != value:
            raise Invalid(f"{name} is given twice, with different values.", field=name)
    return pairs


@dataclass(slots=True)
class Response:
    status: int = 200
    body: str | Body | None = None
    headers: dict[str, str] = field(default_factory=dict)


def text_response(body: str | Body, media_type: str, status: int = 200) -> Response:
    headers = {
        "content-type": media_type,
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
    }
    return Response(status, body, headers)


def json_response(value: object, status: int = 200) -> Response:
    return text_response(SmallBody(records.to_json_bytes(value)), "application/json", status)


def failure_response(failure: Failure) -> Response:
    response = json_response(failure.describe(), failure.status)
    response.headers.update(failure.headers())
    return response
