"""One subscription's accounts, while it is being changed.

Every method here moves entries from one place to another, and none loses any:

    waiting: in the backlog, or in a pending record ──▶ delivered
        │  ▲                          │
        │  └─ retry ─┐                ▼
        └──────────▶ dead ──────────▶ lost: dead for good, since it can no longer be sent

A range begins just before a match. So if its start expires unseen, an entry is known to be lost.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

from relay.base.fields import MAX_INTEGER
from relay.base.logs import NOTHING, Count, Filter, Head, Log
from relay.deliveries.attempts import Attempt
from relay.deliveries.delivery import REQUESTED, Delivery, Range, Reason, Status, Tally
from relay.deliveries.delivery_table import DeliveryTable
from relay.deliveries.expiry import Expiry
from relay.deliveries.subscription import State, Subscription

COUNTED_AT_DEATH = 2000  # entries of a range
RANGES_AT_ONCE = 20  # of one subscription. Any others are dealt with when they are sent.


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

    # Reading

    @cached_property
    def expiry(self) -> Expiry:
        return self._find_expiry()

    @property
    def backlog(self) -> Range:
        cursor, is_revoked = self.subscription.cursor, self.subscription.state is State.REVOKED
        return Range(cursor, cursor if is_revoked else self.log.latest, self.wanted)

    def pending_ranges(self) -> list[Delivery]:
        if not self.subscription.tally.pending:
            return []
        return self._table.ranges_of(self.subscription.id, Status.PENDING, RANGES_AT_ONCE)

    def last_dead_range(self, reason: Reason) -> Delivery | None:
        """If that was its reason."""
        rows = self._table.ranges_of(self.subscription.id, Status.DEAD, 1)
        return next((row for row in rows if (row.last_error or "").startswith(reason)), None)

    def count(self, span: Range, limit: int = COUNTED_AT_DEATH) -> Count:
        counts = (
            self.log.count(each.wanted, each.after, each.through, limit)
            for each in self._countable(span)
        )
        return reduce(Count.plus, counts)

    def _countable(self, span: Range) -> Sequence[Range]:
        """What a `where` can no longer judge counts, since it may have matched."""
        return self.expiry.divide(span) if span.wanted.where else [span]

    def is_within_scope(self, row: Delivery) -> bool:
        if row.span:
            return row.span.wanted.without(self.wanted).matches_nothing
        return self.log.has(self.wanted, row.seq or 0)

    def why_not_retryable(self, row: Delivery) -> str | None:
        if self.subscription.state is State.REVOKED:
            return "its app was revoked"
        if row.is_gone or self._has_expired(row):
            return "its bell expired, its event was pruned, or its payload was erased"
        is_unscoped = self.wanted == self.subscription.topic.filter  # That spares reading it.
        partly_within = row.span and not row.span.wanted.within(self.wanted).matches_nothing
        if not (is_unscoped or partly_within or self.is_within_scope(row)):
            return "it is outside the app's scope, which must be widened first"
        return None

    def _has_expired(self, row: Delivery) -> bool:
        if row.span:
            return not self.expiry.divide(row.span).sendable
        return self.expiry.covers(row.seq)

    def unjudged_in(self, span: Range) -> Range | None:
        """What its `where` can no longer judge."""
        lost = self.expiry.divide(span).lost if span.wanted.where else None
        return None if lost is None or lost.is_empty else lost

    def from_first_match(self, span: Range) -> Range:
        if span.is_empty or not self.expiry.divide(span).lost.is_empty:
            return span
        entries, through = self.log.read(span.wanted, span.after, 1)
        return span._replace(after=min(span.through, entries[0].seq - 1 if entries else through))

    # Writing records

    def new_record(self, **fields: Any) -> Delivery:
        """For `put`."""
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
        self.any_died |= new.entries.matches > 0
        self.subscription = self.subscription.noting(last_error=new.last_error)

    def add_pending(self, span: Range) -> None:
        if not (span := self.from_first_match(span)).is_empty:
            self.put(None, self.new_record(span=span))

    def add_dead(self, span: Range, reason: Reason) -> None:
        span = self.from_first_match(span)
        if entries := self.count(span):
            self.put_dead(None, self._dead_range(span, entries, reason))

    def add_lost(self, span: Range, reason: Reason, entries: Count | None = None) -> None:
        """All that were lost for one reason in a row share a record."""
        if not (entries := self.count(span) if entries is None else entries):
            return
        old = self.last_dead_range(reason)
        if not (old and old.span and old.is_gone):
            self.put_dead(None, self._dead_range(span._replace(wanted=NOTHING), entries, reason))
            return
        after, through = min(old.span.after, span.after), max(old.span.through, span.through)
        both = self._dead_range(Range(after, through, NOTHING), old.entries.plus(entries), reason)
        self.put_dead(old, both._replace(id=old.id, next_at=old.next_at))

    def _dead_range(self, span: Range, entries: Count, reason: Reason) -> Delivery:
        error = reason.beside(self.subscription.history.last_error)
        return self.new_record(span=span, entries=entries, status=Status.DEAD, last_error=error)

    def mark_dead(self, row: Delivery, reason: Reason) -> None:
        if row.span:
            self.put(row, None)
            self.add_dead(row.span, reason)
        else:
            self.put_dead(row, row.killed(reason, self._now))

    def mark_lost(self, row: Delivery) -> None:
        """Its one entry has left the log."""
        put = self.put_dead if row.status is Status.PENDING else self.put
        put(row, row.expired(self._now))

    # Sending and expiring

    def move_cursor(self, to: int) -> None:
        """It never goes back."""
        self.subscription = self.subscription._replace(cursor=max(self.subscription.cursor, to))

    def expire(self) -> None:
        self.expire_backlog(self.expiry)
        for row in self.pending_ranges():
            self.shorten(row, self.expiry)

    def expire_backlog(self, expiry: Expiry) -> None:
        self.move_cursor(self._without_expired(self.backlog, expiry).after)

    def shorten(self, row: Delivery, expiry: Expiry, sent_through: int = 0) -> None:
        """A pending range gives up what has expired, and then what has been sent."""
        assert row.span
        rest = self._without_expired(row.span, expiry)
        rest = rest._replace(after=max(rest.after, sent_through))
        if rest == row.span:
            return
        rest = self.from_first_match(rest)
        # An admin's request has been met once any of it is sent.
        next_at = self._now if row.next_at == REQUESTED and sent_through else row.next_at
        self.put(row, None if rest.is_empty else row._replace(span=rest, next_at=next_at))

    def _without_expired(self, span: Range, expiry: Expiry) -> Range:
        lost, kept, rest = expiry.divide(span)
        if lost.is_empty:
            return rest
        if self.subscription.recipient:
            # A notification has no pending records, so its cursor stops before what is kept.
            kept = self.from_first_match(kept)
            stop = lost.through if kept.is_empty else kept.after
            self.add_lost(lost._replace(through=stop), expiry.reason)
            return span._replace(after=stop)
        self.add_lost(lost, expiry.reason)
        self.add_pending(kept)
        return rest

    def give_up_unsendable(self, row: Delivery) -> None:
        if row.span is None and self.log.get(row.seq or 0) is None:
            self.mark_lost(row)
        elif row.span is None and self.expiry.covers(row.seq):
            self.mark_dead(row, self.expiry.reason)
        else:
            self.restrict_to_scope(row)

    # A change of scope

    def rescope(self, wanted_before: Filter) -> None:
        """The backlog was matched by the old scope, so it becomes a range with that filter."""
        backlog = self.backlog._replace(wanted=wanted_before)
        self.move_cursor(backlog.through)
        self._divide_by_scope(backlog)

    def restrict_to_scope(self, row: Delivery) -> None:
        """What a pending record has outside the scope dies."""
        if self.is_within_scope(row):
            return
        if row.span:
            self.put(row, None)
            self._divide_by_scope(row.span)
        elif self.log.get(row.seq or 0):
            self.mark_dead(row, Reason.OUT_OF_SCOPE)

    def _divide_by_scope(self, span: Range) -> None:
        unexpired = self._without_expired(span, self.expiry)
        inside, outside = unexpired.split(Range(0, MAX_INTEGER, self.wanted))
        self.add_pending(inside)
        for part in outside:
            self.add_dead(part, Reason.OUT_OF_SCOPE)

    # Entries that something else now accounts for

    def release(self, row: Delivery, taken: Range) -> None:
        """A record gives up its entries in a range, which a replay has or which have arrived."""
        if row.span is None:
            seq = row.seq or 0
            if taken.after < seq <= taken.through and self.log.has(taken.wanted, seq):
                self.put(row, None)
            return
        inside, outside = row.span.split(taken)
        if inside.is_empty:
            return
        self.put(row, None)
        for part in map(self.from_first_match, outside):
            if entries := self.count(part):
                self.put(None, row._replace(span=part, entries=entries))

    def release_from_ranges(self, taken: Range) -> None:
        owner = self.subscription.id
        for row in self._table.ranges_between(self.log.name, taken.after + 1, taken.through, owner):
            self.release(row, taken)

    def before_removing(
        self, heads: Sequence[Head], rows: Sequence[Delivery], *, are_lost: bool
    ) -> None:
        """These events are about to leave the log. `rows` are the records that may hold some."""

        def among(span: Range) -> int:
            return sum(span.holds(head) and self.log.matches(span.wanted, head) for head in heads)

        def unexpired_among(span: Range) -> int:
            """The others are recorded as expired, as in any change."""
            return sum(map(among, self.expiry.divide(span).sendable))

        untried = unexpired_among(self.backlog)
        for row in rows:
            if row.span is None:
                self.mark_lost(row) if are_lost else self.put(row, None)
            elif row.status is Status.PENDING:
                untried += unexpired_among(row.span)
            else:
                held, had = sum(map(among, self._countable(row.span))), row.entries
                if self.unjudged_in(row.span):  # Those may have been erased since its count.
                    had = self.count(row.span)
                left = had._replace(matches=max(0, had.matches - held))
                self.put(row, row._replace(entries=left) if left else None)
                untried += held
        if are_lost:
            span = Range(heads[0].id - 1, heads[-1].id, NOTHING)
            self.add_lost(span, Reason.EXPIRED, Count(untried))
