"""How many streams may be open, and how much they may have on the way.

The runtime buffers whatever is sent to a socket and never says how much that is. So what a client
has not acked is bounded in bytes. An ack proves nothing, so what is sent from storage is bounded
in bytes a second too.
"""

from collections import Counter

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


class ConnectionLimits:
    """Bell streams may fill a limit. Event streams leave them a fifth of it, and one caller's
    leave the others a quarter of the rest.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: Counter[tuple[object, ...]] = Counter()

    def add(self, stream: Stream, change: int) -> None:
        for pool in _pools(stream):
            self._open[pool] += change

    def require_room(self, stream: Stream) -> None:
        if stream.principal:
            limits = self._settings.max_clients, MAX_SSE
            names = (
                "streams. Close some, or raise RELAY_MAX_CLIENTS",
                "SSE streams. Use a WebSocket",
            )
        else:
            limits = MAX_ANONYMOUS, MAX_ANONYMOUS_SSE
            names = "anonymous streams", "anonymous SSE streams. Use a WebSocket"
        for pool in _pools(stream):
            _, sse_only, *narrower = pool
            limit = limits[bool(sse_only)]
            limit -= limit // 5 if narrower else 0
            limit -= limit // 4 if narrower[1:] else 0
            if self._open[pool] >= limit:
                whose = ("The relay has", "Readers of events have", "You have")[len(narrower)]
                raise Unavailable(f"{whose} reached the limit of {limit} {names[bool(sse_only)]}.")


def _pools(stream: Stream) -> list[tuple[object, ...]]:
    """Each limit that a stream counts against."""
    narrowings: list[tuple[str, ...]] = [()]
    if stream.principal and stream.form.log == "event":
        narrowings += [("event",), ("event", stream.principal)]
    return [
        (bool(stream.principal), sse_only, *narrower)
        for sse_only in {False, stream.form.transport is Transport.SSE}
        for narrower in narrowings
    ]
