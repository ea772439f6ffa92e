"""One subscription's accounts, while it is being changed.

Every method here moves entries from one place to another, and none loses any:

    backlog, after the cursor ──▶ a pending record ──▶ a dead record
                  └───────────────────┴──▶ delivered
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from relay.base.fields import MAX_INTEGER
from relay.base.logs import NOTHING, Count, Filter, Head, Log
from relay.deliveries.attempts import Attempt
from relay.deliveries.delivery import REQUESTED, Delivery, Range, Reason, Status, Tally
from relay.deliveries.delivery_table import DeliveryTable
from relay.deliveries.subscription import State, Subscription

COUNTED_AT_DEATH = 2000  # entries of a range
RANGES_AT_ONCE = 20  # of one subscription. Any others are dealt with when they are sent.


class Expiry(NamedTuple):
    """No entry up to `through` can be sent any more."""

    through: int
    reason: Reason


class Ledger:
    def __init__(
        self,
        subscription: Subscription,
        wanted: Filter,
        log: Log,
        find_expiry: Callable[[], Expiry],
        table: DeliveryTable,
        now: int,
    ) -> None:
        self.subscription = subscription
        self.wanted = wanted  # by its app's scope of today
        self.log = log
        self.attempts: list[Attempt] = []
        self.any_died = False
        self._find_expiry = find_expiry
        self._table = table
        self._now = now

    @cached_property
    def expiry(self) -> Expiry:
        return self._find_expiry()

    @property
    def backlog(self) -> Range:
        cursor, is_revoked = self.subscription.cursor, self.subscription.state is State.REVOKED
        return Range(cursor, cursor if is_revoked else self.log.latest, self.wanted)

    def move_cursor(self, to: int) -> None:
        """It never goes back."""
        self.subscription = self.subscription._replace(cursor=max(self.subscription.cursor, to))

    def pending_ranges(self) -> list[Delivery]:
        if not self.subscription.tally.pending:
            return []
        return self._table.ranges_of(self.subscription.id, Status.PENDING, RANGES_AT_ONCE)

    # Records

    def record(self, **fields: Any) -> Delivery:
        """A new one, for `put`."""
        subscription, now = self.subscription, self._now
        blank = Delivery(0, subscription.id, subscription.app, self.log.name)
        return blank._replace(next_at=now, outcome_at=now)._replace(**fields)

    def put(self, old: Delivery | None, new: Delivery | None) -> None:
        """None stands for no record."""
        self._table.put(old, new)
        less, more = (row.tally if row else Tally() for row in (old, new))
        columns = zip(self.subscription.tally, less, more, strict=True)
        tally = Tally(*(had - gone + come for had, gone, come in columns))
        self.subscription = self.subscription._replace(tally=tally)

    def put_dead(self, old: Delivery | None, new: Delivery) -> None:
        """As `put`, for entries that have just died."""
        self.put(old, new)
        self.any_died = True
        self.subscription = self.subscription.noting(last_error=new.last_error)

    def owe(self, span: Range) -> None:
        if self.count(span, limit=1):
            self.put(None, self.record(span=span))

    def bury(self, span: Range, reason: Reason) -> None:
        """They could be sent again."""
        if entries := self.count(span):
            self.put_dead(None, self._dead(span, entries, reason))

    def lose(self, span: Range, reason: Reason, entries: Count | None = None) -> None:
        """They can never be sent. All that were lost for one reason in a row share a record."""
        if not (entries := self.count(span) if entries is None else entries):
            return
        new = self._dead(span._replace(wanted=NOTHING), entries, reason)
        old = self.last_dead_range(reason)
        if not (old and old.span and old.is_gone):
            self.put_dead(None, new)
            return
        after, through = min(old.span.after, span.after), max(old.span.through, span.through)
        merged = self._dead(Range(after, through, NOTHING), old.entries.plus(entries), reason)
        self.put_dead(old, merged._replace(id=old.id, next_at=old.next_at))

    def last_dead_range(self, reason: Reason) -> Delivery | None:
        """If that was its reason."""
        rows = self._table.ranges_of(self.subscription.id, Status.DEAD, 1)
        return next((row for row in rows if (row.last_error or "").startswith(reason)), None)

    def _dead(self, span: Range, entries: Count, reason: Reason) -> Delivery:
        error = reason.beside(self.subscription.history.last_error)
        return self.record(span=span, entries=entries, status=Status.DEAD, last_error=error)

    def count(self, span: Range, limit: int = COUNTED_AT_DEATH) -> Count:
        return self.log.count(span.wanted, span.after, span.through, limit)

    # What happens to them

    def expire(self) -> None:
        for row in (None, *self.pending_ranges()):
            self.advance(row, self.expiry, sent_through=0)

    def advance(self, row: Delivery | None, expiry: Expiry, sent_through: int) -> None:
        """Past what has expired and what has been sent, in a range or, with None, the backlog."""
        if row is None:
            self.move_cursor(max(self._without_expired(self.backlog, expiry).after, sent_through))
            return
        assert row.span
        rest = self._without_expired(row.span, expiry)
        rest = rest._replace(after=max(rest.after, sent_through))
        # An admin's request has been met once any of it is sent.
        next_at = self._now if row.next_at == REQUESTED and sent_through else row.next_at
        self.put(row, None if rest.is_empty else row._replace(span=rest, next_at=next_at))

    def _without_expired(self, span: Range, expiry: Expiry) -> Range:
        through = min(span.through, expiry.through)
        if through <= span.after:
            return span
        self.lose(span._replace(through=through), expiry.reason)
        return span._replace(after=through)

    def can_retry(self, row: Delivery) -> bool:
        last = row.span.through if row.span else row.seq or 0
        is_revoked = self.subscription.state is State.REVOKED
        return not (is_revoked or row.is_gone) and last > self.expiry.through

    def kill(self, row: Delivery, reason: Reason) -> None:
        if row.span:
            self.put(row, None)
            self.bury(row.span, reason)
        else:
            self.put_dead(row, row.killed(reason, self._now))

    def lose_entry(self, row: Delivery) -> None:
        """Its one entry has left the log."""
        put = self.put_dead if row.status is Status.PENDING else self.put
        put(row, row.expired(self._now))

    def rescope(self, wanted_before: Filter) -> None:
        """The backlog was matched by the old scope, so it becomes a range with that filter."""
        backlog = self._without_expired(self.backlog._replace(wanted=wanted_before), self.expiry)
        self.move_cursor(backlog.through)
        self._divide_by_scope(backlog)

    def confine(self, row: Delivery) -> None:
        """What a pending record has outside the scope dies."""
        if self.is_within_scope(row):
            return
        if row.span:
            self.put(row, None)
            self._divide_by_scope(row.span)
        elif self.log.get(row.seq or 0):
            self.kill(row, Reason.OUT_OF_SCOPE)

    def settle(self, row: Delivery) -> None:
        """For a pending record that turned out not to be sendable as it is."""
        if row.span is None and self.log.get(row.seq or 0) is None:
            self.lose_entry(row)
        elif row.span is None and (row.seq or 0) <= self.expiry.through:
            self.kill(row, self.expiry.reason)
        else:
            self.confine(row)

    def is_within_scope(self, row: Delivery) -> bool:
        if row.span:
            return row.span.wanted.without(self.wanted).matches_nothing
        return self._holds(Range(0, MAX_INTEGER, self.wanted), row)

    def _divide_by_scope(self, span: Range) -> None:
        inside, outside = span.split(Range(0, MAX_INTEGER, self.wanted))
        self.owe(inside)
        for part in outside:
            self.bury(part, Reason.OUT_OF_SCOPE)

    def supersede(self, row: Delivery, replayed: Range) -> None:
        """A replay's range now accounts for its entries, so older records give them up."""
        if row.span is None:
            if self._holds(replayed, row):
                self.put(row, None)
            return
        inside, outside = row.span.split(replayed)
        if inside.is_empty:
            return
        self.put(row, None)
        for part in outside:
            if entries := self.count(part):
                self.put(None, row._replace(span=part, entries=entries))

    def _holds(self, span: Range, row: Delivery) -> bool:
        seq = row.seq or 0
        return span.after < seq <= span.through and self.log.has(span.wanted, seq)

    def withdraw(self, heads: Sequence[Head], rows: Sequence[Delivery], *, are_lost: bool) -> None:
        """These events are about to leave the log. `rows` are the records that may hold some."""

        def unexpired_among(span: Range) -> int:
            """The others are recorded as expired, as in any change."""
            return sum(head.id > self.expiry.through and span.holds(head) for head in heads)

        untried = unexpired_among(self.backlog)
        for row in rows:
            if row.span is None:
                self.lose_entry(row) if are_lost else self.put(row, None)
            elif row.status is Status.PENDING:
                untried += unexpired_among(row.span)
            else:
                held = sum(map(row.span.holds, heads))
                left = row.entries._replace(matches=max(0, row.entries.matches - held))
                self.put(row, row._replace(entries=left) if left else None)
                untried += held
        if are_lost:
            span = Range(heads[0].id - 1, heads[-1].id, NOTHING)
            self.lose(span, Reason.EXPIRED, Count(untried))
