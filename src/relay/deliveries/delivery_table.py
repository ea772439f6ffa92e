"""The deliveries table. Only a ledger writes to it, since that keeps a subscription's tally."""

from collections.abc import Sequence
from typing import NamedTuple

from relay.base import jsontext
from relay.base.logs import Count, LogName
from relay.base.times import next_hour
from relay.deliveries.delivery import KEPT_FOR, Delivery, Range, Reason, Status, Tally
from relay.store.database import Database, Row, Value
from relay.store.meta import Meta

_COLUMNS = (
    *("id", "subscription", "app", "log", "seq", "span", "count", "count_more", "status"),
    *("attempt", "free_attempts", "next_at", "outcome_at", "last_error"),
)
# The plus keeps SQLite from choosing the index on status, which would read far more rows.
_UNDELIVERED = "+status IN ('pending', 'dead')"
_PENDING = "INDEXED BY deliveries_due WHERE status = 'pending' AND subscription = ?"
_GONE = "iif(span IS NULL, seq IS NULL, span -> '$[2][0]' = '[]')"  # as Delivery.is_gone
_RANGES = "INDEXED BY deliveries_ranges WHERE span IS NOT NULL"


class Place(NamedTuple):
    """Where a row stands in the order of outcomes."""

    outcome_at: int
    id: int


class DeliveryTable:
    def __init__(self, db: Database, meta: Meta) -> None:
        self._db = db
        self._stored = meta.claim("last_delivery")

    # Reading

    def get(self, delivery_id: int) -> Delivery | None:
        return next(iter(self._select(f"WHERE id = ? AND {_UNDELIVERED}", delivery_id)), None)

    def of_entries(self, log: LogName, first: int, last: int, limit: int = -1) -> list[Delivery]:
        """The records of single entries between two seqs. Ranges are not among them."""
        clause = f"WHERE log = ? AND seq BETWEEN ? AND ? AND {_UNDELIVERED} LIMIT ?"
        return self._select(clause, log.value, first, last, limit)

    def nth_seq(self, log: LogName, first: int, last: int, place: int) -> int | None:
        """Skip `place` of the records between two seqs, and return the seq of the next one."""
        rows = self._db.query(
            """SELECT seq FROM deliveries WHERE log = ? AND seq BETWEEN ? AND ?
               ORDER BY seq LIMIT 1 OFFSET ?""",
            *(log.value, first, last, place),
        )
        return rows[0][0] if rows else None

    def by_entry(
        self, log: LogName, after: tuple[int, int], last: int, limit: int
    ) -> list[Delivery]:
        """The records of single entries in order of seq and id, from past the pair `after`."""
        clause = "WHERE log = ? AND (seq, id) > (?, ?) AND seq <= ? ORDER BY seq, id LIMIT ?"
        return self._select(clause, log.value, *after, last, limit)

    def ranges_of(self, subscription: int, status: Status, limit: int) -> list[Delivery]:
        """Newest first."""
        clause = f"{_RANGES} AND subscription = ? AND status = ? ORDER BY id DESC LIMIT ?"
        return self._select(clause, subscription, status.value, limit)

    def ranges_between(
        self, log: LogName, first: int, last: int, subscription: int | None = None
    ) -> list[Delivery]:
        """The ranges that overlap `first` to `last`, and whose entries are not gone."""
        whose = "subscription = ?4" if subscription else "?4 IS NULL"
        clause = f"{_RANGES} AND {whose} AND log = ?1 AND span ->> 0 < ?2 AND span ->> 1 >= ?3"
        rows = self._select(clause, log.value, last, first, subscription)
        return [row for row in rows if not row.is_gone]

    def due(self, subscription: int, by: int, limit: int) -> list[Delivery]:
        clause = f"{_PENDING} AND next_at <= ? ORDER BY next_at LIMIT ?"
        return self._select(clause, subscription, by, limit)

    def not_due(self, subscription: int, now: int, failed_by: int, limit: int) -> list[Delivery]:
        clause = f"{_PENDING} AND next_at > ? AND outcome_at <= ? LIMIT ?"
        return self._select(clause, subscription, now, failed_by, limit)

    def beyond(
        self, place: Place, status: Status, app: str | None, limit: int, *, upwards: bool
    ) -> list[Delivery]:
        """The records past a place, in the order of outcomes.

        It takes two queries, since with one SQLite would walk a long run of equal times to find the
        id among them.
        """
        past, order = (">", "ASC") if upwards else ("<", "DESC")
        whose = "app = ? AND status = ?" if app else "status = ?"
        known = (app, status.value) if app else (status.value,)
        rows = self._select(
            f"WHERE {whose} AND outcome_at = ? AND id {past} ? ORDER BY id {order} LIMIT ?",
            *(*known, *place, limit),
        )
        return rows + self._select(
            f"""WHERE {whose} AND outcome_at {past} ?
                ORDER BY outcome_at {order}, id {order} LIMIT ?""",
            *(*known, place.outcome_at, limit - len(rows)),
        )

    def newest_dead(self, app: str, limit: int) -> list[Delivery]:
        clause = "WHERE app = ? AND status = ? ORDER BY outcome_at DESC, id DESC LIMIT ?"
        return self._select(clause, app, Status.DEAD.value, limit)

    def retry_candidates(
        self, app: str, subscriptions: Sequence[int], limit: int
    ) -> tuple[int, list[Delivery]]:
        """How many records can surely be retried, and the dead ones that need a closer look."""
        whose = f"""WHERE app = ?1 AND status IN ('pending', 'dead') AND NOT {_GONE}
                    AND +subscription IN (SELECT value FROM json_each(?2))"""
        has_reason = "(last_error GLOB ?3 || '*' OR last_error GLOB ?4 || '*')"
        known = (app, jsontext.dump(subscriptions), Reason.OUT_OF_SCOPE.value, Reason.ERASED.value)
        is_plain = f"span IS NULL AND {has_reason} IS NOT true"
        [(failed,)] = self._db.query(
            f"SELECT count(*) FROM deliveries {whose} AND {is_plain}", *known
        )
        clause = f"{whose} AND iif(span IS NULL, {has_reason}, status = 'dead') LIMIT ?5"
        return int(failed), self._select(clause, *known, limit)

    def count_gone(self, app: str) -> dict[int, Count]:
        """Entries that can never be sent, by subscription."""
        rows = self._db.query(
            f"""SELECT subscription, sum(count), max(count_more) FROM deliveries
                WHERE app = ? AND status = 'dead' AND {_GONE} GROUP BY 1""",
            app,
        )
        return {owner: Count(count, bool(more)) for owner, count, more in rows}

    def tallies(self, app: str) -> dict[int, tuple[int, Tally]]:
        """By subscription: how many rows it has, and what its tally should be."""
        rows = self._db.query(
            """SELECT subscription, count(*), sum(status = 'pending'),
                      sum(iif(status = 'dead', count, 0)), sum(status = 'dead' AND count_more)
               FROM deliveries WHERE app = ? GROUP BY 1""",
            app,
        )
        return {owner: (count, Tally(*tally)) for owner, count, *tally in rows}

    def stale(self, now: int, limit: int) -> list[Delivery]:
        return self._select(
            "WHERE status = 'dead' AND outcome_at <= ? LIMIT ?", now - KEPT_FOR, limit
        )

    def stale_at(self) -> int | None:
        """On the hour, so that a steady trickle of old rows wakes the object once an hour."""
        [(oldest,)] = self._db.query("SELECT min(outcome_at) FROM deliveries WHERE status = 'dead'")
        return None if oldest is None else next_hour(oldest + KEPT_FOR + 1)

    def last_id(self) -> int:
        """The highest id ever given out. `meta` holds it once that row has been deleted."""
        return max(self._stored["last_delivery"], self._highest_id())

    def _highest_id(self) -> int:
        return int(self._db.query("SELECT max(id) FROM deliveries")[0][0] or 0)

    def _select(self, clause: str, *parameters: Value) -> list[Delivery]:
        sql = f"SELECT {', '.join(_COLUMNS)} FROM deliveries {clause}"
        return list(map(_from_row, self._db.query(sql, *parameters)))

    # Writing

    def put(self, old: Delivery | None, new: Delivery | None) -> None:
        """Replace a row. No `old` inserts one with the next id, and no `new` deletes one."""
        if old and new:
            self._db.update("deliveries", old.id, _as_row(old), _as_row(new))
        elif new:
            values = _as_row(new._replace(id=self.last_id() + 1))
            # `unused` is a retired column. Dropping it would have written every row again.
            marks = ", ".join("?" * len(values))
            self._db.execute(
                f"INSERT INTO deliveries ({', '.join(values)}, unused) VALUES ({marks}, 0)",
                *values.values(),
            )
        elif old:
            self._db.execute("DELETE FROM deliveries WHERE id = ?", old.id)
            if old.id > self.last_id():
                self._stored.set(last_delivery=old.id)


def _as_row(row: Delivery) -> dict[str, Value]:
    return {
        "id": row.id,
        "subscription": row.subscription,
        "app": row.app,
        "log": row.log.value,
        "seq": row.seq,
        "span": row.span.dump() if row.span else None,
        "count": row.entries.matches,
        "count_more": int(row.entries.more),
        "status": row.status.value,
        "attempt": row.attempt,
        "free_attempts": row.free_attempts,
        "next_at": row.next_at,
        "outcome_at": row.outcome_at,
        "last_error": row.last_error,
    }


def _from_row(row: Row) -> Delivery:
    id, subscription, app, log, seq, span, count, more, status, *rest = row
    span = Range.load(span) if span else None
    entries = Count(count, bool(more))
    return Delivery(id, subscription, app, LogName(log), seq, span, entries, Status(status), *rest)
