"""Hooks' payloads. Each costs a row written, and another to erase it. Its event stays."""

import json
from collections.abc import Iterable

from relay.base import jsontext
from relay.base.bodies import Body
from relay.base.errors import Gone
from relay.base.records import Payload
from relay.base.settings import Settings
from relay.base.times import DAY, next_hour
from relay.store.database import Database

ERASED_AT_ONCE = 200


def erased(event_id: int) -> Gone:
    return Gone(f"The payload of event {event_id} was erased (RELAY_PAYLOAD_DAYS).", field="id")


class Payloads:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings

    def add(self, event_id: int, received_at: int, payload: Payload) -> None:
        self._db.execute(
            """INSERT INTO payloads (event, received_at, about, headers, body)
               VALUES (?, ?, ?, ?, coalesce(?, x''))""",
            *(event_id, received_at, payload.about(), jsontext.dump(payload.headers)),
            payload.body.native,
        )

    def get(self, event_id: int) -> Payload | None:
        rows = self._db.query("SELECT about, headers FROM payloads WHERE event = ?", event_id)
        if not rows:
            return None
        about, headers = map(json.loads, rows[0])
        return Payload(about["content_type"], headers, self.body(event_id))

    def body(self, event_id: int) -> Body:
        """The event must have a payload that is still stored."""
        return self._db.blob("SELECT body FROM payloads WHERE event = ?", event_id)

    def sizes(self, event_ids: Iterable[int]) -> dict[int, int]:
        rows = self._db.query(
            """SELECT event, length(body) FROM payloads
               WHERE event IN (SELECT value FROM json_each(?))""",
            jsontext.dump(sorted(event_ids)),
        )
        return {row[0]: row[1] for row in rows}

    def part(self, event_id: int, start: int, length: int) -> bytes | None:
        rows = self._db.query(
            "SELECT hex(substr(body, ?, ?)) FROM payloads WHERE event = ?",
            start + 1,
            length,
            event_id,
        )
        return bytes.fromhex(rows[0][0]) if rows else None

    def remove(self, event_ids: Iterable[int]) -> None:
        self._db.execute(
            "DELETE FROM payloads WHERE event IN (SELECT value FROM json_each(?))",
            jsontext.dump(sorted(event_ids)),
        )

    # Erasing. Times rise with ids, so the oldest come first.

    def expires_at(self, received_at: int) -> int:
        """On the hour, so that one wake erases many."""
        return next_hour(received_at + self._settings.payload_days * DAY)

    def due(self) -> int | None:
        oldest = self._db.query("SELECT received_at FROM payloads ORDER BY event LIMIT 1")
        return self.expires_at(oldest[0][0]) if oldest else None

    def first(self) -> int | None:
        """The first event that still has one."""
        first: int | None = self._db.query("SELECT min(event) FROM payloads")[0][0]
        return first

    def next_to_erase(self, now: int) -> int:
        """The last event whose payload the next step should erase, or 0 if none is due."""
        [(through,)] = self._db.query(
            """SELECT max(event)
               FROM (SELECT event, received_at FROM payloads ORDER BY event LIMIT ?)
               WHERE received_at <= ?""",
            *(ERASED_AT_ONCE, now - self._settings.payload_days * DAY),
        )
        return int(through or 0)

    def erase_through(self, event_id: int) -> None:
        self._db.execute("DELETE FROM payloads WHERE event <= ?", event_id)
