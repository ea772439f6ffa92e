"""How many events each source, kind and hour has.

A post writes no counter. The log's tail is folded into them every TAIL events, and whoever reads
them adds what has come since.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from relay.base import jsontext
from relay.base.logs import Filter, Head, by_topic
from relay.base.times import DAY, HOUR, Time, format_time
from relay.store.database import Database, Row
from relay.store.events import TAIL, EventLog
from relay.store.meta import Meta
from relay.store.topics import Span

MAX_SOURCES = 50
MAX_KINDS = 10
MAX_SUMMED = 100  # kinds that are added up, to count what a filter on one kind finds

_AMONG = "source IN (SELECT value FROM json_each(?))"
# Hours are a ring of 24 rows, each overwritten a day later.
_ADD_HOUR = """VALUES ({}) ON CONFLICT DO UPDATE
               SET events = ?3 + iif(start = ?2, events, 0), start = ?2 WHERE start <= ?2"""
_LESS_IN_HOUR = "SET events = events - ? WHERE hour_of_day = ? AND start = ?"


@dataclass(frozen=True)
class KindCount:
    kind: str
    count: int


@dataclass(frozen=True)
class Matching(KindCount):
    at_least: bool  # The count stopped at MAX_SUMMED kinds, so there may be more.


@dataclass(frozen=True)
class Source:
    source: str
    count: int
    last_at: Time
    kinds: list[KindCount]
    more_kinds: int


@dataclass(frozen=True)
class HourCount:
    start: Time
    count: int


class Directory:
    def __init__(self, db: Database, meta: Meta, events: EventLog) -> None:
        self._db = db
        self._events = events
        self._stored = meta.claim("counted_through")

    @property
    def counted_through(self) -> int:
        return int(self._stored["counted_through"])

    def _tail(self) -> list[Head]:
        return self._events.heads_after(self.counted_through)

    # Keeping count

    @property
    def lags(self) -> bool:
        return self._events.latest - self.counted_through >= TAIL

    def checkpoint(self) -> None:
        """Add the log's tail to the counters. Call all that write in a transaction."""
        self.add(self._tail())
        self.restart_after(self._events.latest)

    def restart_after(self, through: int) -> None:
        self._stored.set(counted_through=through)

    def add(self, tail: list[Head]) -> None:
        db = self._db
        for source, heads in _by_source(tail).items():
            kinds = Counter(head.kind for head in heads)
            new_kinds = len(kinds) - len(self._stored_counts(source, kinds))
            db.execute(
                """INSERT INTO kinds (source, kind, events)
                   SELECT ?, key, value FROM json_each(?) WHERE true
                   ON CONFLICT DO UPDATE SET events = events + excluded.events""",
                *(source, jsontext.dump(kinds)),
            )
            db.execute(
                """INSERT INTO sources (source, events, kinds, last_event) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET events = events + ?2, kinds = kinds + ?3,
                                             last_event = max(last_event, ?4)""",
                *(source, len(heads), new_kinds, heads[-1].id),
            )
            for start, count in _last_hours(heads):
                db.execute(
                    f"INSERT INTO source_hours {_ADD_HOUR.format('?4, ?1, ?2, ?3')}",
                    *(start % DAY // HOUR, start, count, source),
                )
        for start, count in _last_hours(tail):
            db.execute(
                f"INSERT INTO hours {_ADD_HOUR.format('?1, ?2, ?3')}",
                start % DAY // HOUR,
                start,
                count,
            )

    def uncount(self, heads: Sequence[Head]) -> None:
        """Call it after the events have left the log."""
        db, counted = self._db, [head for head in heads if head.id <= self.counted_through]
        emptied: Counter[str] = Counter()  # by source, the kinds that have no events left
        for (source, kind), alike in by_topic(counted).items():
            numbers = (source, kind, len(alike))
            emptied[source] += db.execute(
                "DELETE FROM kinds WHERE (source, kind, events) = (?, ?, ?)", *numbers
            )
            db.execute(
                "UPDATE kinds SET events = events - ?3 WHERE (source, kind) = (?1, ?2)", *numbers
            )
        for source, own in _by_source(counted).items():
            self._uncount_source(source, own, emptied[source])
        for hour, count in _by_hour(counted).items():
            db.execute(f"UPDATE hours {_LESS_IN_HOUR}", count, hour % DAY // HOUR, hour)

    def _uncount_source(self, source: str, heads: list[Head], kinds: int) -> None:
        db, last = self._db, heads[-1].id
        db.execute("DELETE FROM sources WHERE source = ? AND events = ?", source, len(heads))
        db.execute(
            "UPDATE sources SET events = events - ?, kinds = kinds - ? WHERE source = ?",
            *(len(heads), kinds, source),
        )
        if db.query("SELECT 1 FROM sources WHERE (source, last_event) = (?, ?)", source, last):
            earlier = self._events.walk(Filter.of(source, None), Span(last, 0), 1)
            db.execute(
                "UPDATE sources SET last_event = ? WHERE source = ?", earlier.through, source
            )
        for hour, count in _by_hour(heads).items():
            db.execute(
                f"UPDATE source_hours {_LESS_IN_HOUR} AND source = ?",
                count,
                hour % DAY // HOUR,
                hour,
                source,
            )

    # Reading

    def sources(self, visible: Filter, limit: int = MAX_SOURCES) -> list[Source]:
        """The most recently active first."""
        fresh, names = _by_source(self._tail()), self.recent_names(visible, limit)
        return [self._describe(name, fresh.get(name, [])) for name in names]

    def recent_names(self, visible: Filter, limit: int) -> list[str]:
        if visible.sources is None:
            rows = self._db.query(
                "SELECT source, last_event FROM sources ORDER BY last_event DESC LIMIT ?",
                limit + len(visible.hidden),
            )
        else:
            rows = self._db.query(
                f"SELECT source, last_event FROM sources WHERE {_AMONG}", _listed(visible.sources)
            )
        last = {row[0]: row[1] for row in rows} | {head.source: head.id for head in self._tail()}
        return sorted(filter(visible.has_source, last), key=lambda name: -last[name])[:limit]

    def sources_after(self, visible: Filter, after: str, limit: int) -> list[Source]:
        """By name."""
        fresh = _by_source(self._tail())
        if visible.sources is None:
            rows = self._db.query(
                "SELECT source FROM sources WHERE source > ? ORDER BY source LIMIT ?",
                *(after, limit + len(visible.hidden)),
            )
        else:
            rows = self._db.query(
                f"SELECT source FROM sources WHERE {_AMONG}", _listed(visible.sources)
            )
        names = sorted(filter(visible.has_source, {row[0] for row in rows} | fresh.keys()))
        names = [name for name in names if name > after][:limit]
        return [self._describe(name, fresh.get(name, [])) for name in names]

    def kinds_after(self, source: str, after: str, limit: int) -> list[str]:
        rows = self._db.query(
            "SELECT kind FROM kinds WHERE source = ? AND kind > ? ORDER BY kind LIMIT ?",
            *(source, after, limit),
        )
        fresh = {head.kind for head in self._tail() if head.source == source and head.kind > after}
        return sorted(fresh | {row[0] for row in rows})[:limit]

    def matching(self, source: str, kinds: Iterable[str]) -> list[Matching]:
        """What a filter on each kind finds, which includes the kinds under it."""
        fresh = Counter(head.kind for head in self._tail() if head.source == source)
        found = []
        for kind in kinds:
            [(stored, rows)] = self._db.query(
                """SELECT total(events), count(*) FROM (
                     SELECT events FROM kinds WHERE source = ?1 AND kind = ?2 UNION ALL
                     SELECT events FROM kinds
                     WHERE source = ?1 AND kind > ?2 || '.' AND kind < ?2 || '/' LIMIT ?3)""",
                *(source, kind, MAX_SUMMED),
            )
            recent = sum(n for each, n in fresh.items() if f"{each}.".startswith(f"{kind}."))
            found.append(Matching(kind, int(stored) + recent, at_least=rows == MAX_SUMMED))
        return found

    def _describe(self, source: str, fresh: list[Head]) -> Source:
        """`fresh` is the source's events in the tail, which the counters do not have yet."""
        [(events, kinds, last_event)] = self._db.query(
            "SELECT events, kinds, last_event FROM sources WHERE source = ?", source
        ) or [(0, 0, 0)]
        counts = Counter(head.kind for head in fresh)
        stored = self._stored_counts(source, counts) if events and fresh else {}
        kinds += len(counts) - len(stored)
        busiest = self._db.query(
            "SELECT kind, events FROM kinds WHERE source = ? ORDER BY events DESC, kind LIMIT ?",
            *(source, MAX_KINDS),
        )
        counts.update(stored | {row[0]: row[1] for row in busiest})
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return Source(
            source,
            count=events + len(fresh),
            last_at=format_time(fresh[-1].at if fresh else self._events.time_at(last_event)),
            kinds=[KindCount(*item) for item in ranked[:MAX_KINDS]],
            more_kinds=max(0, kinds - MAX_KINDS),
        )

    def _stored_counts(self, source: str, kinds: Iterable[str]) -> dict[str, int]:
        rows = self._db.query(
            """SELECT kind, events FROM json_each(?) CROSS JOIN kinds
               ON source = ? AND kind = value""",
            *(jsontext.dump(list(kinds)), source),
        )
        return {row[0]: row[1] for row in rows}

    def hours(self, visible: Filter, now: int) -> list[HourCount]:
        """The last 24, ending with this one."""
        counts = _by_hour([head for head in self._tail() if visible.has_source(head.source)])
        if visible.sources is None:
            for start, events in self._db.query("SELECT start, events FROM hours"):
                counts[start] += events
            counts.subtract(self._stored_hours(visible.hidden))
        else:
            counts.update(self._stored_hours(visible.sources))
        starts = range(now - now % HOUR - 23 * HOUR, now + 1, HOUR)
        return [HourCount(format_time(start), counts[start]) for start in starts]

    def _stored_hours(self, sources: frozenset[str]) -> Counter[int]:
        """How many events these sources had together, by the start of each hour."""
        counts: Counter[int] = Counter()
        if sources:
            sql = f"SELECT start, events FROM source_hours WHERE {_AMONG}"
            for start, events in self._db.query(sql, _listed(sources)):
                counts[start] += events
        return counts

    # For a check of the counters

    def stored_kinds(self, after: tuple[str, str], limit: int) -> Sequence[Row]:
        """Each as its source, its kind and its events."""
        return self._db.query(
            """SELECT source, kind, events FROM kinds
               WHERE (source, kind) > (?, ?) ORDER BY source, kind LIMIT ?""",
            *(*after, limit),
        )

    def stored_sources(self, after: str, limit: int) -> Sequence[Row]:
        """Each as its name, its events and its kinds."""
        return self._db.query(
            "SELECT source, events, kinds FROM sources WHERE source > ? ORDER BY 1 LIMIT ?",
            *(after, limit),
        )


def _by_source(heads: list[Head]) -> dict[str, list[Head]]:
    grouped = defaultdict(list)
    for head in heads:
        grouped[head.source].append(head)
    return grouped


def _by_hour(heads: list[Head]) -> Counter[int]:
    return Counter(head.at - head.at % HOUR for head in heads)


def _last_hours(heads: list[Head]) -> list[tuple[int, int]]:
    return sorted(_by_hour(heads).items())[-24:]


def _listed(sources: Iterable[str]) -> str:
    return jsontext.dump(sorted(sources))
