"""The event log. An event costs three rows written: itself, its topic and its `dedupe`."""

import json
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict
from itertools import accumulate

from relay.base import jsontext
from relay.base.logs import (
    BATCH_BYTES,
    EVERYTHING,
    Batch,
    Count,
    Entry,
    Filter,
    Head,
    LogName,
    by_topic,
)
from relay.base.records import Draft, Event
from relay.base.restoration import Restoration
from relay.base.times import DAY, format_time, next_hour
from relay.store.contents import STEP_BYTES, Contents
from relay.store.database import Database, Row
from relay.store.meta import Meta
from relay.store.payloads import Payloads
from relay.store.topics import Found, Span, TopicIndex

# The heads of this many of the newest events are kept in memory. The counters lag by no more.
TAIL = 1000
MAX_PRUNED_TOPICS = 1000  # Past this, any stream from before a pruning is told of a gap.
COUNTED_BYTES = STEP_BYTES // 8  # for one count with `q` or `where`, which screens ask for often

# An event's `payload` is not in its stored text, so that erasing one rewrites nothing.
_TEXT = """substr(events.json, 1, length(events.json) - 1) || ',"payload":'
           || coalesce((SELECT about FROM payloads WHERE event = events.id), 'null') || char(125)"""
_SIZE = "length(CAST(events.json AS BLOB))"
_ENTRY = f"SELECT id, received_at, {_TEXT} FROM events"
# This gives an event's text only if it is no larger than the first parameter, its even share of a
# batch. A larger text is read afterwards, once it is known to fit.
_SIZED = f"events.id, received_at, {_SIZE}, iif({_SIZE} <= ?, {_TEXT}, NULL)"
_IN_SPAN = f"""SELECT {_SIZED} FROM events
               WHERE id {{beyond}} ? AND id {{within}} ? ORDER BY id {{order}} LIMIT ?"""
_LISTED = "FROM json_each(?) AS listed CROSS JOIN events ON events.id = listed.value"


def prune_at(received_at: int, days: int) -> int:
    """On the hour, so that one wake prunes many."""
    return next_hour(received_at + days * DAY)


class EventLog:
    name = LogName.EVENT
    retention_sec = None
    cheap_tail = 32

    def __init__(
        self,
        db: Database,
        meta: Meta,
        payloads: Payloads,
        hook_sources: Callable[[], Collection[str]],
    ) -> None:
        self._db = db
        self._payloads = payloads
        self._hook_sources = hook_sources
        self._index = TopicIndex(db)
        self.contents = Contents(db, self._index, payloads, hook_sources)
        self._stored = meta.claim("last_event", "deletions", "pruned_through", "restoration")
        newest = db.query("SELECT id, received_at FROM events ORDER BY id DESC LIMIT 1")
        [(newest_id, newest_at)] = newest or [(0, 0)]
        self.latest: int = max(self._stored["last_event"], newest_id)
        self.latest_at: int = newest_at
        self.restoration = Restoration(**json.loads(self._stored["restoration"]))
        self._last_appended = 0  # which is past `latest` until its transaction commits
        self._tail: list[Head] = []
        self._tail_after = self.latest  # `_tail` has the head of every event after this id.
        db.on_rollback(self._forget_tail)

    # Writing

    def append(self, draft: Draft, now: int) -> Entry:
        """Call it, and the others that write, in a transaction."""
        event_id = max(self.latest, self._last_appended) + 1
        head = Head(event_id, max(now, self.latest_at), draft.source, draft.kind)
        text, about = self._insert(head, draft, draft.dedupe), "null"
        self._last_appended = event_id
        if draft.payload:
            self._payloads.add(head.id, head.at, draft.payload)
            about = draft.payload.about()
        self._db.after_commit(lambda: self._appended(head))
        return Entry(head.id, head.at, f'{text[:-1]},"payload":{about}}}')

    def restore(self, event_id: int, received_at: int, draft: Draft) -> Head:
        """An imported event. One posted since the import began may have taken its `dedupe`."""
        head = Head(event_id, received_at, draft.source, draft.kind)
        is_taken = draft.dedupe and self.find(draft.source, draft.dedupe)
        self._insert(head, draft, None if is_taken else draft.dedupe)
        self._db.after_commit(self._forget_tail)
        return head

    def restart_after(self, last_id: int) -> None:
        """The log is empty, and ids up to this one are left to an import."""

        def remember() -> None:
            self.latest = last_id
            self._forget_tail()

        self._stored.set(last_event=last_id, pruned_through=0)
        self._db.execute("DELETE FROM pruned")
        self._db.after_commit(remember)

    def note_restoration(self, restoration: Restoration) -> None:
        self._stored.set(restoration=jsontext.dump(asdict(restoration)))
        self._db.after_commit(lambda: setattr(self, "restoration", restoration))

    def _insert(self, head: Head, draft: Draft, dedupe: str | None) -> str:
        occurred_at = head.at if draft.occurred_at is None else draft.occurred_at
        event = Event(
            head.id,
            draft.source,
            draft.kind,
            draft.subject,
            draft.summary,
            draft.link,
            draft.data,
            format_time(occurred_at),
            format_time(head.at),
            draft.dedupe,
        )
        text = jsontext.dump(
            {name: value for name, value in vars(event).items() if name != "payload"}
        )
        self._db.execute(
            """INSERT INTO events (id, received_at, source, kind, dedupe, json)
               VALUES (?, ?, ?, ?, ?, ?)""",
            *(*head, dedupe, text),
        )
        self._index.add(head.id, head.source, head.kind)
        return text

    def _forget_tail(self) -> None:
        self._tail, self._tail_after, self._last_appended = [], self.latest, 0
        self.contents.forget()

    def _appended(self, head: Head) -> None:
        self.latest, self.latest_at = head.id, head.at
        self._tail.append(head)
        if len(self._tail) > 2 * TAIL:
            self._tail_after = self._tail[-TAIL - 1].id
            del self._tail[:-TAIL]

    def remove(self, heads: Sequence[Head]) -> None:
        if not heads:
            return
        gone, among = {head.id for head in heads}, "IN (SELECT value FROM json_each(?))"
        self._db.execute(f"DELETE FROM events WHERE id {among}", jsontext.dump(sorted(gone)))
        self._payloads.remove(gone)
        for (source, kind), alike in by_topic(heads).items():
            self._index.remove([head.id for head in alike], source, kind)
        self._stored.set(last_event=self.latest, deletions=self.deletions() + 1)
        self._db.after_commit(lambda: self._removed(gone))

    def _removed(self, gone: set[int]) -> None:
        self._tail = [head for head in self._tail if head.id not in gone]

    def deletions(self) -> int:
        """Rises whenever any events are removed."""
        return int(self._stored["deletions"])

    # Pruning

    def prune_due(self, days: int | None) -> int | None:
        if days and (rows := self._db.query("SELECT received_at FROM events ORDER BY id LIMIT 1")):
            return prune_at(rows[0][0], days)
        return None

    def note_pruned(self, heads: Sequence[Head]) -> None:
        last = {"/".join(topic): alike[-1].id for topic, alike in by_topic(heads).items()}
        self._db.execute(
            """INSERT INTO pruned (topic, through) SELECT key, value FROM json_each(?) WHERE true
               ON CONFLICT DO UPDATE SET through = max(through, excluded.through)""",
            jsontext.dump(last),
        )
        self._stored.set(pruned_through=max(self.pruned_through(), heads[-1].id))

    def pruned_through(self) -> int:
        return int(self._stored["pruned_through"])

    def missed(self, wanted: Filter, after: int, now: int) -> bool:
        """Whether a matching event after `after` is gone, so that a reader must be told of a gap.

        An event that an admin deleted does not count, since it is meant to reach no one.
        """
        if after < self.restoration.missing_through or self.last_unjudged(wanted, after) > after:
            return True
        if after >= self.pruned_through():
            return False
        rows = self._db.query("SELECT topic, through FROM pruned LIMIT ?", MAX_PRUNED_TOPICS)
        matching = (
            through > after and wanted.matches(*topic.split("/")) for topic, through in rows
        )
        return len(rows) == MAX_PRUNED_TOPICS or any(matching)

    def last_unjudged(self, wanted: Filter, after: int = 0) -> int:
        """The last event that a `where` cannot judge, its payload being erased, or else `after`.

        Payloads are erased oldest first, so such an event lies before the first that is kept.
        """
        if not (wanted.content and wanted.where and wanted.content.sees_payloads):
            return after
        of_hooks = wanted.by_topic.within(Filter(frozenset(self._hook_sources())))
        if of_hooks.matches_nothing:
            return after
        first_kept = self._payloads.first() or self.latest + 1
        if first_kept <= after:
            return after
        ids, through = self._index.find(of_hooks, Span(first_kept, after + 1), 1)
        return ids[0] if ids else through - 1  # A search that stopped short may have missed one.

    # One event

    def get(self, seq: int) -> Entry | None:
        rows = self._db.query(f"{_ENTRY} WHERE id = ?", seq)
        return Entry(*rows[0]) if rows else None

    def has(self, wanted: Filter, seq: int) -> bool:
        head = self.head(seq)
        return head is not None and wanted.matches(head.source, head.kind)

    def matches(self, wanted: Filter, head: Head) -> bool:
        if not self._could_match(wanted, head):
            return False
        content = wanted.content
        return not content or content.accepts(self.contents.excerpt(head.id, [content]))

    def read_ahead(self, head: Head, filters: Collection[Filter]) -> int:
        contents = [
            each.content for each in filters if each.content and self._could_match(each, head)
        ]
        return self.contents.excerpt(head.id, contents).size if contents else 0

    def _could_match(self, wanted: Filter, head: Head) -> bool:
        if wanted.content and wanted.content.shuns_hooks and head.source in self._hook_sources():
            return False
        return wanted.matches(head.source, head.kind)

    def head(self, seq: int) -> Head | None:
        rows = self._db.query("SELECT id, received_at, source, kind FROM events WHERE id = ?", seq)
        return Head(*rows[0]) if rows else None

    def subjects(self, seqs: Iterable[int]) -> dict[int, str]:
        rows = self._db.query(
            f"SELECT events.id, events.json ->> 'subject' {_LISTED}", jsontext.dump(sorted(seqs))
        )
        return {row[0]: row[1] for row in rows}

    def find(self, source: str, dedupe: str) -> Entry | None:
        rows = self._db.query(f"{_ENTRY} WHERE source = ? AND dedupe = ?", source, dedupe)
        return Entry(*rows[0]) if rows else None

    def time_at(self, seq: int) -> int:
        rows = self._db.query(
            "SELECT received_at FROM events WHERE id <= ? ORDER BY id DESC LIMIT 1", seq
        )
        return rows[0][0] if rows else 0

    # Many

    def expired_through(self, now: int) -> int:
        return 0

    def expires_at(self, arrived_at: int) -> None:
        return None

    def readable_through(self, after: int) -> int:
        if self.restoration.holds_back(after):
            return max(after, self.restoration.restored_through)
        return self.latest

    def read(self, wanted: Filter, after: int, limit: int, size: int = BATCH_BYTES) -> Batch:
        end = self.readable_through(after)
        return self.walk(wanted, Span(min(after, end), end), limit, size)

    def walk(self, wanted: Filter, span: Span, limit: int, size: int = BATCH_BYTES) -> Batch:
        """As `read`, in either direction."""
        if span.start == span.end:
            return Batch([], span.end)
        if wanted == EVERYTHING:
            rows = self._db.query(span.sql(_IN_SPAN), size // limit, *span, limit)
            through = rows[-1][0] if len(rows) == limit else span.end
        else:
            ids, through = self._find(wanted, span, limit)
            if not ids:
                return Batch([], through)
            sized = f"SELECT {_SIZED} {_LISTED}"
            rows = self._db.query(sized, size // len(ids), jsontext.dump(ids))
        # The batch ends with the event that fills it, so it always holds at least one.
        fitting = 1 + bisect_right(list(accumulate(row[2] for row in rows)), size - 1)
        if fitting < len(rows):
            rows, through = rows[:fitting], rows[fitting - 1][0]
        return Batch(self._with_texts(rows), through)

    def _find(self, wanted: Filter, span: Span, limit: int, size: int = STEP_BYTES) -> Found:
        if wanted.content:
            return self.contents.search(wanted, span, limit, size)
        return self._index.find(wanted, span, limit)

    def _with_texts(self, rows: Sequence[Row]) -> list[Entry]:
        """Entries from rows of `_SIZED`, reading the texts that those left out."""
        texts: dict[int, str] = {}
        if large := [row[0] for row in rows if row[3] is None]:
            found = self._db.query(f"SELECT events.id, {_TEXT} {_LISTED}", jsontext.dump(large))
            texts = {row[0]: row[1] for row in found}
        return [Entry(seq, at, text or texts[seq]) for seq, at, _, text in rows]

    def count(self, wanted: Filter, after: int, through: int, limit: int) -> Count:
        if after >= through or wanted.matches_nothing:
            return Count()
        ids, reached = self._find(wanted, Span(after, through), limit + 1, COUNTED_BYTES)
        return Count(min(len(ids), limit), more=len(ids) > limit or reached < through)

    def heads(self, wanted: Filter, span: Span, limit: int) -> tuple[list[Head], int]:
        """The heads that match by source and kind, and the id that the search reached."""
        ids, through = self._index.find(wanted, span, limit)
        rows = self._db.query(
            f"SELECT events.id, received_at, source, kind {_LISTED}", jsontext.dump(ids)
        )
        return list(map(Head._make, rows)), through

    def heads_after(self, after: int) -> list[Head]:
        if after < self._tail_after:
            rows = self._db.query(
                """SELECT id, received_at, source, kind FROM events
                   WHERE id > ? AND id <= ? ORDER BY id""",
                *(after, self._tail_after),
            )
            self._tail[:0] = map(Head._make, rows)
            self._tail_after = after
        return self._tail[bisect_right(self._tail, after, key=lambda head: head.id) :]

    def inspect(self, after: int, limit: int) -> Sequence[Row]:
        """Each as its id, source and kind, whether it is readable, and whether it is indexed."""
        return self._db.query(
            """SELECT id, source, kind, json_valid(json), EXISTS (
                 SELECT 1 FROM event_topics WHERE topic = source || '/' || kind AND event = id)
               FROM events WHERE id > ? ORDER BY id LIMIT ?""",
            *(after, limit),
        )
