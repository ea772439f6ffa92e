"""A delivery's `webhook-id`, which is the same on every attempt and on a replay."""

from functools import cached_property

from relay.store.database import Database
from relay.store.epochs import Epochs

SLICE = 10_000  # seqs in a row of `webhook_ids`


class WebhookIds:
    """An id is made of the subscription and the seq.

    Storage format 3 made ids in another way. Those that it gave out are stored and still used,
    since a receiver knows a repeat by its id.
    """

    def __init__(self, db: Database, epochs: Epochs) -> None:
        self._db = db
        self._epochs = epochs

    def of(self, subscription: int, seq: int) -> str:
        ending = self._stored(subscription, seq) or f"{subscription}_{seq}"
        return f"msg_{self._epochs.of_logs}_{ending}"

    def _stored(self, subscription: int, seq: int) -> int | None:
        if not self._any_are_stored:
            return None
        rows = self._db.query(
            "SELECT ids ->> ? FROM webhook_ids WHERE subscription = ? AND slice = ?",
            *(f'$."{seq}"', subscription, seq // SLICE),
        )
        return rows[0][0] if rows else None

    @cached_property
    def _any_are_stored(self) -> bool:
        return bool(self._db.query("SELECT 1 FROM webhook_ids LIMIT 1"))
