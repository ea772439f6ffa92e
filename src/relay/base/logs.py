"""What the two logs, bells and events, have in common.

An entry's `seq` is its position, and its time never falls as `seq` rises. Whoever reads a log
holds a cursor: a seq, and a filter.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, Self

from relay.base.conditions import Condition
from relay.base.content import Content
from relay.base.restoration import Restoration

# What one read may return, in bytes of JSON. Text can take four times that in Python, several
# copies of it exist at once, and Python's heap never shrinks.
BATCH_BYTES = 128 * 1024


class LogName(StrEnum):
    """Its value is what a frame calls one entry."""

    source_word: str  # what a filter on it calls an entry's source
    expires: bool  # whether entries go when their time is up, without anyone asking
    has_priority: bool  # whether its streams come first, for connections and for rows

    BELL = "bell", "channel", True, True
    EVENT = "event", "source", False, False

    def __new__(cls, name: str, *traits: Any) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        member.source_word, member.expires, member.has_priority = traits
        return member


class Head(NamedTuple):
    """All of an entry that filters and counters need."""

    id: int
    at: int
    source: str
    kind: str


def by_topic(heads: Iterable[Head]) -> dict[tuple[str, str], list[Head]]:
    grouped = defaultdict(list)
    for head in heads:
        grouped[head.source, head.kind].append(head)
    return grouped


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
    content: Content | None = None  # Only a log can judge this. The methods here keep it as it is.

    @classmethod
    def of(cls, source: str | None, kind: str | None) -> "Filter":
        return cls(frozenset([source]) if source else None, frozenset([kind]) if kind else None)

    @property
    def has_every_source(self) -> bool:
        return self.sources is None and not self.hidden

    def has_source(self, source: str) -> bool:
        return (self.sources is None or source in self.sources) and source not in self.hidden

    def matches(self, source: str, kind: str) -> bool:
        return self.has_source(source) and (
            self.kinds is None or not self.kinds.isdisjoint(kinds_above(kind))
        )

    @property
    def by_topic(self) -> "Filter":
        return self._replace(content=None) if self.content else self

    @property
    def where(self) -> tuple[Condition, ...]:
        return self.content.where if self.content else ()

    @property
    def matches_nothing(self) -> bool:
        return self.sources is not None and self.sources <= self.hidden

    def within(self, other: "Filter") -> "Filter":
        """Only the sources that `other` has too."""
        if other.sources is None:
            return self._with_sources(self.sources, self.hidden | other.hidden)
        sources = other.sources if self.sources is None else self.sources & other.sources
        return self._with_sources(sources, self.hidden | other.hidden)

    def without(self, other: "Filter") -> "Filter":
        """Only the sources that `other` lacks."""
        if other.sources is None:  # It lacks just those that it hides.
            return self.within(Filter(other.hidden))
        return self.within(Filter(hidden=other.sources - other.hidden))

    def _with_sources(self, sources: frozenset[str] | None, hidden: frozenset[str]) -> "Filter":
        if sources is None:
            return self._replace(hidden=hidden)
        return self._replace(sources=sources - hidden, hidden=frozenset())

    def as_lists(self) -> list[Any]:
        """For JSON."""
        names = [None if each is None else sorted(each) for each in self[:3]]
        return [*names, self.content.as_list()] if self.content else names

    @classmethod
    def from_lists(cls, lists: Sequence[Any]) -> "Filter":
        names = (None if each is None else frozenset(each) for each in lists[:3])
        return cls._make([*names, Content.from_list(*lists[3]) if lists[3:] else None])


EVERYTHING, NOTHING = Filter(), Filter(frozenset())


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
    matches: int = 0
    more: bool = False  # Counting stopped, or some entries could not be looked at.

    def plus(self, other: "Count") -> "Count":
        return Count(self.matches + other.matches, self.more or other.more)

    def __bool__(self) -> bool:
        return bool(self.matches or self.more)

    def __str__(self) -> str:
        """With a plus where counting stopped."""
        return f"{self.matches:,}{'+' if self.more else ''}"


class Log(Protocol):
    @property
    def name(self) -> LogName: ...

    @property
    def restoration(self) -> Restoration: ...

    @property
    def latest(self) -> int:
        """The highest seq ever given out."""

    @property
    def latest_at(self) -> int: ...

    @property
    def cheap_tail(self) -> int:
        """Reading this many of its last entries again costs less than writing a checkpoint."""

    @property
    def retention_sec(self) -> int | None: ...

    def expired_through(self, now: int) -> int:
        """Entries up to this seq are gone, and every later one is still to be had."""

    def expires_at(self, arrived_at: int) -> int | None: ...

    def missed(self, wanted: Filter, after: int, now: int) -> bool:
        """Whether an entry after `after` that could match is gone."""

    def readable_through(self, after: int) -> int:
        """How far a reader may go from `after`. Only an import makes that less than `latest`."""

    def get(self, seq: int) -> Entry | None: ...

    def has(self, wanted: Filter, seq: int) -> bool:
        """Whether that entry is stored, and has a source and a kind that match."""

    def matches(self, wanted: Filter, head: Head) -> bool:
        """For an entry that is stored. It judges the content too."""

    def read_ahead(self, head: Head, filters: Collection[Filter]) -> int:
        """Read once all that `matches` needs for these filters. Returns how many bytes that was."""

    def last_unjudged(self, wanted: Filter, after: int = 0) -> int:
        """The last entry that a `where` cannot judge since its payload is erased, or `after`."""

    def read(self, wanted: Filter, after: int, limit: int, size: int = BATCH_BYTES) -> Batch:
        """Reads a bounded number of rows, so a batch can be short or empty before the end.

        It stops with the entry that takes it to `size` bytes.
        """

    def count(self, wanted: Filter, after: int, through: int, limit: int) -> Count:
        """It stops at `limit` matches, or after a bounded number of rows."""

    def heads_after(self, after: int) -> list[Head]:
        """It has no limit, so `after` must be near the end."""

    def time_at(self, seq: int) -> int:
        """When the last stored entry up to `seq` came, or 0 if there is none."""


def last_before(log: Log, at: int) -> int:
    """The seq after which everything came at `at` or later. Times rise, so it needs no index."""
    low, high = 0, log.latest
    while low < high:
        middle = (low + high + 1) // 2
        if log.time_at(middle) < at:
            low = middle
        else:
            high = middle - 1
    return low


def frames(log_name: str, entries: Iterable[Entry]) -> list[str]:
    """Each entry as a WebSocket carries it, which is also a delivery's body."""
    start, middle = f'{{"type":"{log_name}","seq":', f',"{log_name}":'
    return [f"{start}{seq}{middle}{json}}}" for seq, _, json in entries]


def frame(log_name: str, entry: Entry) -> str:
    return frames(log_name, [entry])[0]
