"""Accounts for each of one subscription's entries, while that subscription is being changed.

Every method here moves entries from one place to another, and none loses any:

    waiting: in the backlog, or in a pending record ──▶ delivered
        │  ▲                          │
        │  └─ retry ─┐                ▼
        └──────────▶ dead ──────────▶ lost: dead for good, since it can no longer be sent

A stored range always begins just before an entry that it matches. Erased bells cannot be counted,
but if the start of a range has been erased, at least one of its entries is known to be lost.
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

COUNTED_AT_DEATH = 2000  # entries, at most, when a range dies
# One change looks at this many pending ranges. Any others are expired when they come to be sent.
RANGES_AT_ONCE = 20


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
        self.wanted = wanted  # its filter, narrowed by its app's present scope
        self.log = log
        self.attempts: list[Attempt] = []  # to be saved with it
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
        """The matches past the cursor. A revoked subscription is owed none."""
        cursor = self.subscription.cursor
        is_revoked = self.subscription.state is State.REVOKED
        return Range(cursor, cursor if is_revoked else self.log.latest, self.wanted)

    def pending_ranges(self) -> list[Delivery]:
        if not self.subscription.tally.pending:
            return []
        return self._table.ranges_of(self.subscription.id, Status.PENDING, RANGES_AT_ONCE)

    def last_dead_range(self, reason: Reason) -> Delivery | None:
        """The newest dead range, if it died for this reason."""
        rows = self._table.ranges_of(self.subscription.id, Status.DEAD, 1)
        return next((row for row in rows if (row.last_error or "").startswith(reason)), None)

    def count(self, span: Range, limit: int = COUNTED_AT_DEATH) -> Count:
        counts = (
            self.log.count(each.wanted, each.after, each.through, limit)
            for each in self._countable(span)
        )
        return reduce(Count.plus, counts)

    def _countable(self, span: Range) -> Sequence[Range]:
        """The parts to count. An event that a `where` can no longer judge may have matched."""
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
        if not self._is_partly_within_scope(row):
            return "it is outside the app's scope, which must be widened first"
        return None

    def _is_partly_within_scope(self, row: Delivery) -> bool:
        if self.wanted == self.subscription.topic.filter:
            return True  # No scope narrows the filter, so the entry need not be read.
        if row.span and not row.span.wanted.within(self.wanted).matches_nothing:
            return True
        return self.is_within_scope(row)

    def _has_expired(self, row: Delivery) -> bool:
        if row.span:
            return not self.expiry.divide(row.span).sendable
        return self.expiry.covers(row.seq)

    def unjudged_in(self, span: Range) -> Range | None:
        """The part of a range that its `where` can no longer judge, if there is one."""
        if not span.wanted.where:
            return None
        lost = self.expiry.divide(span).lost
        return None if lost.is_empty else lost

    def from_first_match(self, span: Range) -> Range:
        """Move a range's start up to its first match, or as far as one read finds none."""
        if span.is_empty:
            return span
        if not self.expiry.divide(span).lost.is_empty:
            return span  # A read would pass over what has expired, and leave no record of it.
        entries, read_through = self.log.read(span.wanted, span.after, 1)
        before_first = entries[0].seq - 1 if entries else read_through
        return span._replace(after=min(span.through, before_first))

    def first_to_expire(self) -> int | None:
        """The seq of the oldest untried entry that the expiry can reach."""
        ranges = [row.span for row in self.pending_ranges() if row.span]
        spans = [span for span in (self.backlog, *ranges) if not span.is_empty]
        if spans and self.expiry.hooks is not None:
            # Any event of those hooks is lost with its payload, whether it matched or not.
            of_hooks = Filter(self.expiry.hooks)
            spans = [span._replace(wanted=span.wanted.by_topic.within(of_hooks)) for span in spans]
            spans = [self.from_first_match(span) for span in spans]
        return min((span.after + 1 for span in spans if not span.is_empty), default=None)

    # Writing records

    def new_record(self, **fields: Any) -> Delivery:
        """A record of this subscription, which is not stored until it is given to `put`."""
        subscription, now = self.subscription, self._now
        blank = Delivery(0, subscription.id, subscription.app, self.log.name)
        return blank._replace(next_at=now, outcome_at=now)._replace(**fields)

    def put(self, old: Delivery | None, new: Delivery | None) -> None:
        """Replace a record, and keep the tally. No `old` adds one, and no `new` deletes one."""
        self._table.put(old, new)
        removed = old.tally if old else Tally()
        added = new.tally if new else Tally()
        columns = zip(self.subscription.tally, removed, added, strict=True)
        tally = Tally(*(total - less + more for total, less, more in columns))
        self.subscription = self.subscription._replace(tally=tally)

    def put_dead(self, old: Delivery | None, new: Delivery) -> None:
        """As `put`, for entries that have just died."""
        self.put(old, new)
        self.any_died |= new.entries.matches > 0
        self.subscription = self.subscription.noting(last_error=new.last_error)

    def add_pending(self, span: Range) -> None:
        span = self.from_first_match(span)
        if not span.is_empty:
            self.put(None, self.new_record(span=span))

    def add_dead(self, span: Range, reason: Reason) -> None:
        """Record entries as dead. They are still in the log, so an admin can retry them."""
        span = self.from_first_match(span)
        if entries := self.count(span):
            self.put_dead(None, self._dead_range(span, entries, reason))

    def add_lost(self, span: Range, reason: Reason, entries: Count | None = None) -> None:
        """Record entries as dead for good.

        Successive losses for one reason share a record, so that a long expiry adds one row.
        """
        if entries is None:
            entries = self.count(span)
        if not entries:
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
        """Record that the single entry of this record has left the log."""
        if row.status is Status.PENDING:
            self.put_dead(row, row.expired(self._now))
        else:
            self.put(row, row.expired(self._now))

    # Sending and expiring

    def move_cursor(self, to: int) -> None:
        """A cursor never goes back. A replay adds a pending range instead."""
        self.subscription = self.subscription._replace(cursor=max(self.subscription.cursor, to))

    def expire(self) -> None:
        self.expire_backlog(self.expiry)
        for row in self.pending_ranges():
            self.shorten(row, self.expiry)

    def expire_backlog(self, expiry: Expiry) -> None:
        self.move_cursor(self._without_expired(self.backlog, expiry).after)

    def shorten(self, row: Delivery, expiry: Expiry, sent_through: int = 0) -> None:
        """Take out of a pending range what has expired, and then what has been sent."""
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
        """Record what has expired at the start of a range, and return the range that is left."""
        lost, kept, rest = expiry.divide(span)
        if lost.is_empty:
            return rest
        if expiry.keeps_order:
            kept = self.from_first_match(kept)
            if not kept.is_empty:  # What is lost beyond it is recorded once it has been sent.
                lost, rest = lost._replace(through=kept.after), span._replace(after=kept.after)
            self.add_lost(lost, expiry.reason)
        else:
            self.add_lost(lost, expiry.reason)
            self.add_pending(kept)
        return rest

    def give_up_unsendable(self, row: Delivery) -> None:
        """For a pending record that a batch found to be expired, or outside the scope."""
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
        """Kill those entries of a pending record that are outside the app's scope."""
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
        """Take out of a record the entries in `taken`, which are being replayed or have arrived."""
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
        """Account for events that are about to leave the log. `rows` may hold some of them.

        Pruned events `are_lost`, and count as dead. Deleted events leave no record.
        """
        untried = self._count_unexpired(heads, self.backlog)
        for row in rows:
            if row.span is None and are_lost:
                self.mark_lost(row)
            elif row.span is None:
                self.put(row, None)
            elif row.status is Status.PENDING:
                untried += self._count_unexpired(heads, row.span)
            else:
                untried += self._deduct_from_dead_range(heads, row)
        if are_lost:
            span = Range(heads[0].id - 1, heads[-1].id, NOTHING)
            self.add_lost(span, Reason.EXPIRED, Count(untried))

    def _count_held(self, heads: Sequence[Head], span: Range) -> int:
        return sum(span.holds(head) and self.log.matches(span.wanted, head) for head in heads)

    def _count_unexpired(self, heads: Sequence[Head], span: Range) -> int:
        """Those that have expired are left out, since every change ends by recording them."""
        return sum(self._count_held(heads, part) for part in self.expiry.divide(span).sendable)

    def _deduct_from_dead_range(self, heads: Sequence[Head], row: Delivery) -> int:
        """Lower a dead range's count by the events that it holds, and return how many that is."""
        assert row.span
        held = sum(self._count_held(heads, part) for part in self._countable(row.span))
        # Payloads may have been erased since it was counted, and more of its events count then.
        had = self.count(row.span) if self.unjudged_in(row.span) else row.entries
        left = had._replace(matches=max(0, had.matches - held))
        self.put(row, row._replace(entries=left) if left else None)
        return held
