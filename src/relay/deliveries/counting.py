"""How many of a subscription's entries wait, and how many are dead.

No row holds the size of a backlog, so it is counted in the log on demand, within a bound.
"""

from typing import NamedTuple

from relay.base.logs import Count, Log
from relay.deliveries.delivery import Range
from relay.deliveries.ledger import RANGES_AT_ONCE, Ledger
from relay.deliveries.subscription import State
from relay.store.database import Database

MAX_COUNTED = 1000  # entries of one range
# For all the subscriptions in one answer together.
MAX_COUNTED_IN_ALL, MAX_ROWS_READ = 3000, 12_000


class Counts(NamedTuple):
    pending: Count = Count()
    dead: Count = Count()

    def plus(self, other: "Counts") -> "Counts":
        return Counts(self.pending.plus(other.pending), self.dead.plus(other.dead))


class BoundedCounter:
    """Counts entries for one API answer, whose bound is divided among `shares` ranges."""

    def __init__(self, db: Database, shares: int) -> None:
        self._db = db
        self._limit = max(1, min(MAX_COUNTED, MAX_COUNTED_IN_ALL // max(1, shares)))
        self._stop_at = db.rows_read + MAX_ROWS_READ
        self._known: dict[tuple[str, Range], Count] = {}

    def stop(self) -> None:
        """Read no more rows. Each further count says only that there may be some."""
        self._stop_at = 0

    def count(self, log: Log, span: Range) -> Count:
        if span.is_empty:
            return Count()
        key = (log.name, span)
        if key not in self._known:
            if self._db.rows_read >= self._stop_at:
                return Count(0, more=True)
            self._known[key] = log.count(span.wanted, span.after, span.through, self._limit)
        return self._known[key]

    def counts(self, ledger: Ledger) -> Counts:
        subscription, log, ranges = ledger.subscription, ledger.log, ledger.pending_ranges()
        tally = subscription.tally
        # The tally counts a pending range as one. Its entries are counted below instead.
        pending = Count(tally.pending - len(ranges), more=len(ranges) == RANGES_AT_ONCE)
        dead = Count(tally.dead, more=tally.uncounted > 0)
        spans = [row.span for row in ranges if row.span]
        if not ledger.backlog.is_empty:
            spans.append(ledger.backlog)
        for span in spans:  # What has expired since the last change is dead already.
            lost, kept, rest = ledger.expiry.divide(span)
            dead = dead.plus(self.count(log, lost))
            pending = pending.plus(self.count(log, kept)).plus(self.count(log, rest))
        if subscription.state is State.REVOKED:  # A job may have yet to mark its pending ones dead.
            return Counts(dead=dead.plus(pending))
        return Counts(pending, dead)
