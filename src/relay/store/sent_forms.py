"""What each of the page's forms did, so that sending one again does nothing more."""

from asyncio import Lock
from typing import NamedTuple
from weakref import WeakValueDictionary

from relay.store.database import Database
from relay.store.expiring import Expiring


class SentForm(NamedTuple):
    key: str
    expires_at: int
    sent_at: int
    sender: str
    credential: str  # a digest of the cookie or token that it was sent with
    notice: str
    # Whose key or token it showed, if any. That can be derived again, and so is not stored.
    principal: str | None = None
    generation: int | None = None


class SentForms:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.expiring = Expiring(db, "sent_forms")
        self._locks: WeakValueDictionary[str, Lock] = WeakValueDictionary()

    def lock(self, key: str) -> Lock:
        """A second click can come while the first still waits for a receiver."""
        return self._locks.setdefault(key, Lock())

    def get(self, key: str) -> SentForm | None:
        columns = ", ".join(SentForm._fields)
        rows = self._db.query(f"SELECT {columns} FROM sent_forms WHERE key = ?", key)
        return SentForm(*rows[0]) if rows else None

    def add(self, sent: SentForm) -> None:
        self._db.execute("INSERT INTO sent_forms VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *sent)
