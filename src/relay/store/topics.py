"""Finds the events that a filter matches, in a bounded number of rows.

An event has one index row, under its topic: its exact `source/kind`. A filter covers some topics,
whose rows are merged as they are read. Where it covers too many, the log is scanned in steps.
"""

from typing import NamedTuple

from relay.base import jsontext
from relay.base.logs import EVERYTHING, Filter, topics_of
from relay.store.database import Database

MAX_MERGED = 100  # topics
MAX_SEEKS = 400  # in looking for them
MAX_REMEMBERED = 128  # filters
SCAN_STEP = 2000  # events
SHORT_RANGE = 32  # ids; scanning these is cheaper than seeking in each topic
# An event that was stored in format 3 is indexed under several topics. A merge can then find it
# more than once, and so needs further rounds to fill a page.
MERGE_ROUNDS = 8

# A recursive query with ORDER BY is a priority queue, which here holds each topic's next event.
_MERGE = """
    WITH RECURSIVE merged (topic, event) AS (
      SELECT value, (SELECT {next}(event) FROM event_topics
                     WHERE topic = value AND event {beyond} ?2 AND event {within} ?3)
      FROM json_each(?1)
      UNION ALL
      SELECT topic, (SELECT {next}(event) FROM event_topics AS rest
                     WHERE rest.topic = merged.topic
                       AND rest.event {beyond} merged.event AND rest.event {within} ?3)
      FROM merged WHERE event IS NOT NULL
      ORDER BY 2 {order} NULLS LAST LIMIT ?4)
    SELECT event FROM merged WHERE event IS NOT NULL"""
_SCAN = """SELECT id, source, kind FROM events
           WHERE id {beyond} ? AND id {within} ? ORDER BY id {order} LIMIT ?"""
_UP = {"next": "min", "beyond": ">", "within": "<=", "order": "ASC"}
_DOWN = {"next": "max", "beyond": "<", "within": ">=", "order": "DESC"}

_FIRST = "-"  # the least character that a source can start with
_LAST = "~"  # sorts after every character of a topic


class Span(NamedTuple):
    """The ids from just past `start` as far as `end`, upwards or downwards."""

    start: int
    end: int

    def sql(self, template: str) -> str:
        return template.format_map(_UP if self.start <= self.end else _DOWN)


class Found(NamedTuple):
    ids: list[int]
    through: int  # how far the search got


class TopicIndex:
    def __init__(self, db: Database) -> None:
        self._db = db
        # The topics that each recent filter covers, or None if it covers too many to merge.
        self._covered: dict[Filter, set[str] | None] = {}
        db.on_rollback(self._covered.clear)

    def add(self, event_id: int, source: str, kind: str) -> None:
        topic = f"{source}/{kind}"
        self._db.execute("INSERT INTO event_topics (topic, event) VALUES (?, ?)", topic, event_id)
        # A topic without events does no harm, so this need not wait for the commit.
        for wanted, topics in self._covered.items():
            if topics is not None and topic not in topics and wanted.matches(source, kind):
                self._covered[wanted] = topics | {topic} if len(topics) < MAX_MERGED else None

    def remove(self, event_ids: list[int], source: str, kind: str) -> None:
        among = "IN (SELECT value FROM json_each(?))"
        self._db.execute(
            f"DELETE FROM event_topics WHERE topic {among} AND event {among}",
            jsontext.dump(topics_of(source, kind)),  # Format 3 put an event under each.
            jsontext.dump(event_ids),
        )

    def find(self, wanted: Filter, span: Span, limit: int) -> Found:
        plain = wanted == EVERYTHING or abs(span.end - span.start) <= SHORT_RANGE
        if plain or (topics := self._topics(wanted)) is None:
            return self._scan(wanted, span, limit)
        ids: list[int] = []
        for _ in range(MERGE_ROUNDS):
            asked = limit - len(ids)
            rows = self._db.query(span.sql(_MERGE), jsontext.dump(sorted(topics)), *span, asked)
            ids += dict.fromkeys(row[0] for row in rows)
            if len(rows) < asked or ids[-1] == span.end:
                return Found(ids, span.end)
            if len(ids) == limit:
                break
            span = Span(ids[-1], span.end)
        return Found(ids, ids[-1])

    def _scan(self, wanted: Filter, span: Span, limit: int) -> Found:
        ids: list[int] = []
        step, left = limit, max(SCAN_STEP, limit)
        while left and span.start != span.end:
            asked = min(step, left)
            rows = self._db.query(span.sql(_SCAN), *span, asked)
            for event_id, source, kind in rows:
                if wanted.matches(source, kind):
                    ids.append(event_id)
                    if len(ids) == limit:
                        return Found(ids, event_id)
            span = Span(rows[-1][0] if len(rows) == asked else span.end, span.end)
            step, left = 4 * step, left - asked
        return Found(ids, span.start)

    def _topics(self, wanted: Filter) -> set[str] | None:
        if wanted not in self._covered:
            if len(self._covered) >= MAX_REMEMBERED:
                del self._covered[next(iter(self._covered))]
            self._covered[wanted] = self._seek_topics(wanted)
        return self._covered[wanted]

    def _seek_topics(self, wanted: Filter) -> set[str] | None:
        """Steps from each topic to the next that could match, reading one row for each step."""
        topics: set[str] = set()
        after = _next_candidate(wanted, "", "")
        for _ in range(MAX_SEEKS):
            [(topic,)] = self._db.query(
                "SELECT min(topic) FROM event_topics WHERE topic >= ?", after
            )
            if topic is None:
                return topics
            source, _, kind = topic.partition("/")
            if source and kind and wanted.matches(source, kind):
                topics.add(topic)
                if len(topics) > MAX_MERGED:
                    break
            after = _next_candidate(wanted, source, kind)
        return None


def _next_candidate(wanted: Filter, source: str, kind: str) -> str:
    """The least text after this topic that a match could start with.

    An empty source and kind stand for the start of the index.
    """
    if source and wanted.has_source(source):
        if wanted.matches(source, kind):
            return f"{source}/{kind} "  # A space sorts before every character of a topic.
        starts = (start for each in wanted.kinds or () for start in (each, f"{each}."))
        if later := [start for start in starts if start > kind]:
            return f"{source}/{min(later)}"
    # Nothing more of this source can match, so go on to the next.
    is_at_start = not (source or kind)
    if wanted.sources is None:
        return _FIRST if is_at_start else f"{source}/{_LAST}"
    past = "" if is_at_start else f"{source}/"
    return min((f"{each}/" for each in wanted.sources if f"{each}/" > past), default=_LAST)
