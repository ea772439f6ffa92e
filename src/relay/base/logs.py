"""What the two logs, bells and events, have in common.

An entry's `seq` is its position, and its time never falls as `seq` rises. Whoever reads a log
holds a cursor: a seq, and a filter.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

# What one read may return, in bytes of JSON. Text can take four times that in Python, several
# copies of it exist at once, and Python's heap never shrinks.
BATCH_BYTES = 128 * 1024


class Entry(NamedTuple):
    seq: int
    at: int
    json: str

    @property
    def size(self) -> int:
        return len(self.json) if self.json.isascii() else len(self.json.encode())


class Filter(NamedTuple):
    """Which entries a cursor wants. None stands for any. A bell's source is its channel."""

    sources: frozenset[str] | None = None
    kinds: frozenset[str] | None = None  # each with the kinds under it
    hidden: frozenset[str] = frozenset()  # sources that never match

    @classmethod
    def of(cls, source: str | None, kind: str | None) -> "Filter":
        return cls(frozenset([source]) if source else None, frozenset([kind]) if kind else None)

    def has_source(self, source: str) -> bool:
        return (self.sources is None or source in self.sources) and source not in self.hidden

    def matches(self, source: str, kind: str) -> bool:
        return self.has_source(source) and (
            self.kinds is None or not self.kinds.isdisjoint(kinds_above(kind))
        )


EVERYTHING = Filter()


@lru_cache(maxsize=256)
def kinds_above(kind: str) -> tuple[str, ...]:
    """`order.placed` is under `order`, and under itself."""
    return tuple(kind[:at] for at, letter in enumerate(f"{kind}.") if letter == ".")


def topics_of(source: str, kind: str) -> list[str]:
    """Every `source/kind` that matches an entry, where an empty half stands for any."""
    return [f"{half}/{above}" for half in ("", source) for above in ("", *kinds_above(kind))]


class Batch(NamedTuple):
    entries: Sequence[Entry]
    through: int  # It holds every match up to this seq, which is where to go on from.


class Count(NamedTuple):
    matches: int
    through: int  # how far the count got


class Log(Protocol):
    @property
    def name(self) -> str:
        """What a frame calls one entry."""

    @property
    def latest(self) -> int:
        """The highest seq ever given out."""

    @property
    def latest_at(self) -> int: ...

    @property
    def retention_sec(self) -> int | None: ...

    def expired_through(self, now: int) -> int:
        """Entries up to this seq are gone, and every later one is still to be had."""

    def missed(self, wanted: Filter, after: int, now: int) -> bool:
        """Whether an entry after `after` that could match is gone."""

    def readable_through(self, after: int) -> int:
        """How far a reader may go from `after`. Only an import makes that less than `latest`."""

    def get(self, seq: int) -> Entry | None: ...

    def read(self, wanted: Filter, after: int, limit: int, size: int = BATCH_BYTES) -> Batch:
        """Reads a bounded number of rows, so a batch can be short or empty before the end.

        It stops with the entry that takes it to `size` bytes.
        """

    def count(self, wanted: Filter, after: int, through: int, limit: int) -> Count:
        """Reads about `limit` rows at most."""

    def time_at(self, seq: int) -> int:
        """When the last stored entry up to `seq` came, or 0 if there is none."""


def last_before(log: Log, at: int) -> int:
    """The seq after which everything came at `at` or later. Times rise, so it needs no index."""
    low, high = 0, log.latest
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if log.time_at(middle) < at else (low, middle - 1)
    return low


def frame(log_name: str, entry: Entry) -> str:
    """An entry as a WebSocket carries it, which is also a delivery's body."""
    return f'{{"type":"{log_name}","seq":{entry.seq},"{log_name}":{entry.json}}}'
