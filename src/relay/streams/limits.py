"""How many streams may be open, and how much they may have on the way.

The runtime buffers whatever is sent to a socket and never says how much that is. So what a client
has not acked is bounded in bytes. An ack proves nothing, so what is sent from storage is bounded
in bytes a second too.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from relay.base.conditions import Path, is_number
from relay.base.errors import Unavailable
from relay.base.settings import Settings
from relay.base.times import SECOND
from relay.streams.wire import Stream, Transport

MAX_SSE = 16  # an open SSE stream keeps the object awake, and billed
MAX_ANONYMOUS, MAX_ANONYMOUS_SSE = 50, 4

ALL_WINDOWS_BYTES = 24_000_000
SMALLEST_WINDOW, LARGEST_WINDOW = 16_000, 160_000  # 64 bells fit in half of the smallest
ONE_CLIENT_BYTES_PER_SEC, ALL_CLIENTS_BYTES_PER_SEC = 1_000_000, 4_000_000
BURST = 2 * SECOND
# The most fields that one caller's streams may name in `where`. A post waits while each is read.
MAX_FIELDS = 100


def window_bytes(settings: Settings) -> int:
    clients = (settings.if_readable(Settings.max_clients) or 0) + MAX_ANONYMOUS
    return max(SMALLEST_WINDOW, min(LARGEST_WINDOW, ALL_WINDOWS_BYTES // clients))


class Bandwidth:
    """A token bucket, kept as the time by which all that was sent is paid for."""

    __slots__ = ("_bytes_per_sec", "_paid_at")

    def __init__(self, bytes_per_sec: int) -> None:
        self._bytes_per_sec = bytes_per_sec
        self._paid_at = 0.0

    def wait(self, now: int) -> int:
        return max(0, round(self._paid_at) - BURST - now)

    def spend(self, size: int, now: int) -> None:
        self._paid_at = max(self._paid_at, now) + size * SECOND / self._bytes_per_sec


class _Limit(NamedTuple):
    """One count of open streams that a new stream must fit into."""

    counted: tuple[str, ...]  # the name of the count
    most: int
    refusal: str


class ConnectionLimits:
    """Bell streams may fill a limit. Event streams leave them a fifth of it, and one caller's
    leave the others a quarter of the rest.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: Counter[tuple[str, ...]] = Counter()
        self._fields: dict[str, Counter[Path]] = {}  # by principal

    def add(self, stream: Stream, change: int) -> None:
        for limit in _limits(stream, max_clients=0):
            self._open[limit.counted] += change
        if stream.framing.wanted.where:
            self._fields[stream.principal] = self._fields_with(stream, change)

    def _fields_with(self, stream: Stream, change: int) -> Counter[Path]:
        own = Counter({each.path: change for each in stream.framing.wanted.where})
        return self._fields.get(stream.principal, Counter()) + own

    def require_room(self, stream: Stream) -> None:
        max_clients = self._settings.max_clients if stream.principal else 0
        for limit in _limits(stream, max_clients):
            if self._open[limit.counted] >= limit.most:
                raise Unavailable(limit.refusal)
        fields = self._fields_with(stream, 1) if stream.framing.wanted.where else ()
        if sum(map(_lookups_for, fields)) > MAX_FIELDS:
            raise Unavailable(
                f"Your streams have reached the limit of {MAX_FIELDS} fields in `where`, "
                "of which one with numbers counts as several. Close some."
            )


def _lookups_for(path: Path) -> int:
    """Each number in a path is tried both as a place in a list and as a key."""
    return 1 << sum(map(is_number, path))


def _limits(stream: Stream, max_clients: int) -> Iterator[_Limit]:
    is_sse = stream.framing.transport is Transport.SSE
    if stream.principal:
        yield from _shares(stream, max_clients, "streams. Close some, or raise RELAY_MAX_CLIENTS")
        if is_sse:
            yield from _shares(stream, MAX_SSE, "SSE streams. Use a WebSocket")
    else:
        yield from _shares(stream, MAX_ANONYMOUS, "anonymous streams")
        if is_sse:
            yield from _shares(stream, MAX_ANONYMOUS_SSE, "anonymous SSE streams. Use a WebSocket")


def _shares(stream: Stream, total: int, what: str) -> Iterator[_Limit]:
    """The total itself, and the parts of it that a named reader of events must also keep within."""
    yield _Limit((what,), total, f"The relay has reached the limit of {total} {what}.")
    if stream.principal and not stream.framing.log.has_priority:
        for_events = total - total // 5
        refusal = f"Readers of events have reached the limit of {for_events} {what}."
        yield _Limit((what, "events"), for_events, refusal)
        for_one = for_events - for_events // 4
        refusal = f"You have reached the limit of {for_one} {what}."
        yield _Limit((what, "events", stream.principal), for_one, refusal)
