"""Erases the rows of a table that has a `key` and an indexed `expires_at`."""

from relay.base.times import next_hour
from relay.store.database import Database

STEP = 100  # rows


class Expiring:
    def __init__(self, db: Database, table: str) -> None:
        self._db = db
        self._table = table

    def due(self) -> int | None:
        """On the hour, so that one wake erases many."""
        [(first,)] = self._db.query(f"SELECT min(expires_at) FROM {self._table}")
        return None if first is None else next_hour(first)

    def erase(self, now: int) -> None:
        self._db.execute(
            f"""DELETE FROM {self._table}
                WHERE key IN (SELECT key FROM {self._table} WHERE expires_at <= ? LIMIT ?)""",
            *(now, STEP),
        )
