"""How many bytes each source holds, in its events and their payloads.

That matters only once storage is nearly full. So this is a cursor in the event log that begins to
move when storage is half full, and a relay that never gets there pays nothing for it.
"""

from collections import Counter
from collections.abc import Sequence

from relay.base import jsontext
from relay.base.logs import Head
from relay.store.database import Database, Value
from relay.store.events import EventLog
from relay.store.meta import Meta

STEP = 1000  # events
UNSAVED = 32  # events. Measuring so few again is cheaper than writing a row about them.

# An event's other columns and its index entries add about 100 bytes to its text.
_EVENT = "length(CAST(json AS BLOB)) + 100"
_PAYLOAD = """coalesce(
    (SELECT (about ->> 'bytes') + length(headers) FROM payloads WHERE event = id), 0)"""


class Holdings:
    def __init__(self, db: Database, meta: Meta, events: EventLog) -> None:
        self._db = db
        self._stored = meta.claim("weighed_through")
        self._events = events
        self._known: dict[str, int] = {}
        self._known_for = (0, 0)  # the log's latest event, and its count of deletions

    @property
    def _through(self) -> int:
        return int(self._stored["weighed_through"])

    @property
    def lag(self) -> int:
        return self._events.readable_through(self._through) - self._through

    def of(self, source: str, *, may_catch_up: bool) -> int:
        """Unless it `may_catch_up`, it measures no further while it is over one step behind.

        The answer is cached, because /health asks for it and the budget never refuses that.
        """
        state = (self._events.latest, self._events.deletions())
        if self._known_for != state:
            self._known, self._known_for = {}, state
        if source not in self._known:
            if self.lag >= UNSAVED and (self.lag <= STEP or may_catch_up):
                self.advance()
            self._known[source] = self._weigh(source)
        return self._known[source]

    def _weigh(self, source: str) -> int:
        rows = self._db.query("SELECT bytes FROM holdings WHERE source = ?", source)
        _, recent = self._next(UNSAVED)
        return (int(rows[0][0]) if rows else 0) + recent[source]

    def advance(self) -> None:
        through, sizes = self._next(STEP)

        def store() -> None:
            self._add(sizes, 1)
            self._stored.set(weighed_through=through)

        self._db.transaction(store)

    def restart(self) -> None:
        """The log is empty, and an import will fill it from its start."""
        self._stored.set(weighed_through=0)

    def _next(self, limit: int) -> tuple[int, Counter[str]]:
        """Measure the next events. Returns the id that it reached, and their bytes by source."""
        end = self._events.readable_through(self._through)
        rows = self._db.query(
            f"""SELECT id, source, {_EVENT} + {_PAYLOAD} FROM events
                WHERE id > ? AND id <= ? ORDER BY id LIMIT ?""",
            *(self._through, end, limit),
        )
        sizes: Counter[str] = Counter()
        for _, source, size in rows:
            sizes[source] += size
        return rows[-1][0] if len(rows) == limit else end, sizes

    # Call these in the transaction that removes the events or payloads, before they are removed.

    def release_events(self, heads: Sequence[Head]) -> None:
        if weighed := [head.id for head in heads if head.id <= self._through]:
            listed = "SELECT value FROM json_each(?)"
            self._release(f"{_EVENT} + {_PAYLOAD}", listed, jsontext.dump(weighed))

    def release_payloads(self, through: int) -> None:
        if self._through:
            listed = "SELECT event FROM payloads WHERE event <= ?"
            self._release(_PAYLOAD, listed, min(through, self._through))

    def _release(self, size: str, listed: str, parameter: Value) -> None:
        sizes: Counter[str] = Counter()
        for source, each in self._db.query(
            f"SELECT source, {size} FROM events WHERE id IN ({listed})", parameter
        ):
            sizes[source] += each
        self._add(sizes, -1)

    def _add(self, sizes: Counter[str], sign: int) -> None:
        self._known.clear()
        self._db.execute(
            """INSERT INTO holdings (source, bytes) SELECT key, value FROM json_each(?) WHERE true
               ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes""",
            jsontext.dump({source: sign * size for source, size in sizes.items()}),
        )
