"""Reads inside events, for `q` and `where`. It scans, since an index would cost rows to write."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from relay.base import jsontext
from relay.base.bodies import Body
from relay.base.content import Content, Excerpt, folded
from relay.base.logs import EVERYTHING, Filter
from relay.store import json_fields
from relay.store.database import Database, Row, Value
from relay.store.json_fields import LookUp
from relay.store.payloads import Payloads
from relay.store.topics import SCAN_STEP, Found, Span, TopicIndex

STEP_BYTES = 8 * 1024 * 1024  # A step ends soon after these, or after SCAN_STEP events.
SEARCHED_AT_ONCE, PARSED_AT_ONCE = 250, 64  # events in one statement, for `q` alone and for `where`
# An event or a payload over these sizes is left out of its chunk and read alone, to bound memory.
# An event's text enters Python, but a payload stays in SQLite, so its limit can be higher.
SMALL_EVENT, SMALL_PAYLOAD = 2 * 1024, 64 * 1024
_ANY_SIZE = 2**31

_GITHUBS_FIELD = "payload"  # which holds the JSON, where a webhook is sent as a form

_COLUMNS = "id, source, size, searched, payload_size"
_SIZE = "length(CAST(events.json AS BLOB))"
_SEARCHED = """source || ' ' || kind || ' ' || (events.json ->> 'subject') || ' '
               || (events.json ->> 'summary') || ' '
               || coalesce(events.json ->> '$.data.text', '')"""
# ?1 is the largest event whose text is wanted, and ?2 the largest payload.
_TEXT = f"events.id, source, {_SIZE} AS size, iif({_SIZE} <= ?1, {_SEARCHED}, NULL) AS searched"
_DOCUMENT = """length(body) AS payload_size,
               CASE WHEN length(body) <= ?2 THEN body
                    WHEN payloads.event IS NULL THEN events.json -> 'data' END AS raw"""


class _Events(NamedTuple):
    """A way to choose events, whose parameters start at ?3."""

    tables: str
    clause: str = ""

    def select(self, *, documents: bool) -> str:
        if not documents:
            return f"SELECT {_TEXT}, NULL AS payload_size FROM {self.tables} {self.clause}"
        payloads = "LEFT JOIN payloads ON payloads.event = events.id"
        return f"SELECT {_TEXT}, {_DOCUMENT} FROM {self.tables} {payloads} {self.clause}"


_ONE = _Events("events", "WHERE events.id = ?3")
_LISTED = _Events("json_each(?3) AS listed CROSS JOIN events ON events.id = listed.value")
_IN_SPAN = """WHERE events.id {beyond} ?3 AND events.id {within} ?4
              ORDER BY events.id {order} LIMIT ?5"""


class _Needs(NamedTuple):
    """What must be read of an event, to judge it by some filters."""

    text: bool
    look_ups: list[LookUp]

    @classmethod
    def of(cls, contents: Collection[Content]) -> "_Needs":
        paths = (condition.path for each in contents for condition in each.where)
        return cls(any(each.words for each in contents), json_fields.look_ups_for(paths))


class Contents:
    def __init__(
        self,
        db: Database,
        index: TopicIndex,
        payloads: Payloads,
        hook_sources: Callable[[], Collection[str]],
    ) -> None:
        self._db = db
        self._index = index
        self._payloads = payloads
        self._hook_sources = hook_sources
        self._last: Excerpt | None = None  # so that all who wait for an event share one reading

    def forget(self) -> None:
        self._last = None

    # One event

    def excerpt(self, event_id: int, contents: Collection[Content]) -> Excerpt:
        """What these filters need to know of an event, which must be stored."""
        last = self._last
        if not (last and last.id == event_id and all(map(last.suffices_for, contents))):
            last = self._last = self._read_alone(event_id, _Needs.of(contents))
        return last

    def _read_alone(self, event_id: int, needs: _Needs) -> Excerpt:
        sql = f"SELECT {_COLUMNS} FROM ({_ONE.select(documents=bool(needs.look_ups))})"
        [row] = self._db.query(sql, _ANY_SIZE if needs.text else 0, 0, event_id)
        excerpt = self._excerpt_in(row)
        if not needs.look_ups:
            return excerpt
        *_, payload_size = row
        document = self._document(event_id, has_payload=payload_size is not None)
        return excerpt._replace(fields=json_fields.fields_of(self._db, document, needs.look_ups))

    def _document(self, event_id: int, *, has_payload: bool) -> Body:
        if has_payload:
            payload = self._payloads.body(event_id)
            document = payload.unwrapped(_GITHUBS_FIELD)
            # Decoding a form makes it larger only if it is not UTF-8, and the result could then
            # be too large for SQL.
            return document if document.size <= payload.size else payload
        return self._db.blob(
            "SELECT CAST(json -> 'data' AS BLOB) FROM events WHERE id = ?", event_id
        )

    def _excerpt_in(self, row: Row) -> Excerpt:
        event_id, source, size, searched, payload_size = row[:5]
        is_erased = payload_size is None and source in self._hook_sources()
        text = searched and folded(searched)
        return Excerpt(event_id, size + (payload_size or 0), text, {}, is_erased)

    # Many

    def search(self, wanted: Filter, span: Span, limit: int, size: int = STEP_BYTES) -> Found:
        """One bounded step of a search. The bytes that it reads are charged as rows."""
        content, topics = wanted.content, wanted.by_topic
        assert content
        if content.shuns_hooks:
            topics = topics.without(Filter(frozenset(self._hook_sources())))
        ids: list[int] = []
        reached, bytes_read = span.start, 0
        for reached, event in self._candidates(topics, content, span, first_chunk=limit):
            if event:
                bytes_read += event.size
                if content.accepts(event):
                    ids.append(reached)
            if len(ids) == limit or bytes_read >= size:
                break
        self._db.count_scanned(bytes_read)
        return Found(ids, reached)

    def _candidates(
        self, topics: Filter, content: Content, span: Span, first_chunk: int
    ) -> Iterator[tuple[int, Excerpt | None]]:
        """Yield each event's id with its excerpt, and after each chunk the id reached with None.

        Chunks start small and grow, so that a search for one match parses little.
        """
        most = PARSED_AT_ONCE if content.where else SEARCHED_AT_ONCE
        asked, left = min(first_chunk, most), SCAN_STEP
        while left and span.start != span.end:
            chunk, through = self._chunk(topics, content, span, asked)
            for each in chunk:
                is_whole = each.suffices_for(content)
                yield each.id, each if is_whole else self.excerpt(each.id, [content])
            yield through, None
            if len(chunk) < asked:  # The span has ended, or the index has read all that it may.
                return
            span, left = Span(through, span.end), left - asked
            asked = min(4 * asked, most, left)

    def _chunk(
        self, topics: Filter, content: Content, span: Span, limit: int
    ) -> tuple[list[Excerpt], int]:
        """The next events that match `topics`, and the id that the search for them reached."""
        if topics == EVERYTHING and abs(span.end - span.start) > 1:
            chunk = self._read_together(
                content, _Events("events", span.sql(_IN_SPAN)), *span, limit
            )
            return chunk, chunk[-1].id if len(chunk) == limit else span.end
        ids, through = self._index.find(topics, span, limit)
        if self._last and ids == [self._last.id]:
            return [self._last], through
        return self._read_together(content, _LISTED, jsontext.dump(ids)) if ids else [], through

    def _read_together(self, content: Content, events: _Events, *which: Value) -> list[Excerpt]:
        """The excerpt of a large event, or of a payload that is large or is a form, lacks parts."""
        needs = _Needs.of([content])
        sizes = (SMALL_EVENT if needs.text else 0, SMALL_PAYLOAD)
        sql = events.select(documents=bool(needs.look_ups))
        if not needs.look_ups:
            return list(map(self._excerpt_in, self._db.query(sql, *sizes, *which)))
        sql = json_fields.select(_COLUMNS, sql, 3 + len(which), len(needs.look_ups))
        chunk = []
        for row in self._db.query(sql, *sizes, *which, *(each for _, each in needs.look_ups)):
            is_json, found = row[5], row[6:]
            fields = json_fields.fields_in(found, needs.look_ups) if is_json else {}
            chunk.append(self._excerpt_in(row)._replace(fields=fields))
        return chunk
