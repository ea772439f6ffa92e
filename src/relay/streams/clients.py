"""The clients. Each is an open stream, with its connection and its cursor."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from relay.base.jsontext import Json
from relay.streams import limits
from relay.streams.limits import Bandwidth, ConnectionLimits
from relay.streams.machine import Close, Cursor
from relay.streams.wire import Framing, Stream, Transport


class Connection(Protocol):
    """A method may raise once the other end has gone."""

    @property
    def key(self) -> Hashable: ...

    @property
    def send(self) -> Callable[[str], object]: ...

    def send_all(self, frames: Sequence[str]) -> None: ...

    def save(self, attachment: str) -> None: ...

    def pinged_at(self) -> int: ...

    def close(self, close: Close) -> None: ...


class Admission(NamedTuple):
    """A stream that may open, as soon as it has a connection."""

    stream: Stream
    hello: Json


@dataclass(slots=True, eq=False)
class Client:
    connection: Connection
    stream: Stream
    packed_stream: str
    cursor: Cursor
    bandwidth: Bandwidth = field(default_factory=lambda: Bandwidth(limits.ONE_CLIENT_BYTES_PER_SEC))
    age: int = 0  # SSE only; counted in beats, since the deployed clock stands still


class Clients:
    """Those that are connected, oldest first. One may leave while they are iterated over."""

    def __init__(self, connection_limits: ConnectionLimits) -> None:
        self._limits = connection_limits
        self.by_key: dict[Hashable, Client] = {}
        # Clients with the same framing get the same frames, so each frame is built once for them.
        self.audiences: dict[Framing, list[Client]] = {}

    def __iter__(self) -> Iterator[Client]:
        return iter(tuple(self.by_key.values()))

    def add(self, client: Client) -> None:
        self.by_key[client.connection.key] = client
        self.audiences.setdefault(client.stream.framing, []).append(client)
        self._limits.add(client.stream, 1)

    def remove(self, key: Hashable) -> Client | None:
        if (client := self.by_key.pop(key, None)) is None:
            return None
        self._limits.add(client.stream, -1)
        audience = self.audiences[client.stream.framing]
        audience.remove(client)
        if not audience:
            del self.audiences[client.stream.framing]
        return client

    def live_listeners(self) -> list[Client]:
        audiences = self.audiences.items()
        return [each for framing, clients in audiences if framing.is_live for each in clients]

    def replaceable_by(self, new: Stream) -> Client | None:
        """An SSE reader that has left goes unnoticed, so at a limit its caller's next one takes
        its place. That is the oldest on the same log, or else the oldest on a log without priority.
        """
        if new.framing.transport is not Transport.SSE:
            return None
        own = [
            client
            for client in self
            if client.stream.framing.transport is Transport.SSE
            and client.stream.principal == new.principal
            and client.stream.address == new.address
        ]
        on_same_log = [each for each in own if each.stream.framing.log == new.framing.log]
        without_priority = [each for each in own if not each.stream.framing.log.has_priority]
        return next(iter(on_same_log or without_priority), None)
