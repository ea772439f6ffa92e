"""A batch: a few requests for one subscription, whose outcomes are then stored in one write.

Nothing is written before sending. So a crash repeats the batches that were under way, and loses
nothing. An outcome moves an entry only if that is still where the batch found it. If an admin has
moved it meanwhile, it is sent again from there.
"""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from relay.base.fields import MAX_INTEGER
from relay.base.logs import Entry
from relay.base.times import MINUTE, SECOND
from relay.deliveries.attempts import GONE, REFUSALS, Attempt
from relay.deliveries.delivery import REQUESTED, Delivery, Range, Status
from relay.deliveries.ledger import Ledger
from relay.deliveries.queue import Queue
from relay.deliveries.subscription import LONGEST_PROBE_WAIT, State, Subscription, after_attempt

JITTER = 0.1  # so that deliveries that failed together do not return together
LAST_TRY_BEFORE = 2 * MINUTE  # a bell's expiry. An alarm can be a minute late.


class Item(NamedTuple):
    entry: Entry
    failed_before: Delivery | None = None

    @property
    def is_first_attempt(self) -> bool:
        row = self.failed_before
        return row is None or row.attempt == row.free_attempts


class _Part(NamedTuple):
    """What a batch takes from one record or, with None, from the backlog."""

    row: Delivery | None
    items: list[Item]
    through: int = 0  # Its items are all of a range's entries up to this seq.


class DeliveryBatch:
    def __init__(
        self, queue: Queue, stored: Subscription, waits: Sequence[int], random: Random
    ) -> None:
        self._queue = queue
        self._waits = waits
        self._random = random
        self._log = queue.logs[stored.topic.log]
        self._retention = (self._log.retention_sec or 0) * SECOND
        self._as_planned = queue.open(stored)
        self._expiry = self._as_planned.expiry
        self._parts: list[_Part] = []
        self._attempts: dict[int, tuple[Item, Attempt]] = {}  # by seq, in order of ending
        self._interrupted = False
        self.subscription = self._as_planned.subscription  # It follows the batch's attempts.
        self.items: list[Item] = []
        self.started = 0

    # Planning

    def plan(self, now: int, limit: int) -> None:
        subscription, backlog = self.subscription, self._as_planned.backlog
        if subscription.state is State.ACTIVE:
            self._take_records(now, limit if backlog.is_empty else max(1, limit // 2))
            self._take_range(None, backlog, limit)
        elif subscription.state is State.FAILING:
            self._take_records(REQUESTED, 1)
            if subscription.history.probe_at <= now:  # A probe is an untried entry, if any is.
                self._take_range(None, backlog, 1)
                self._take_records(MAX_INTEGER, 1)

    def _take_records(self, due_by: int, limit: int) -> None:
        if len(self.items) >= limit or not self.subscription.tally.pending:
            return
        taken = {part.row.id for part in self._parts if part.row}
        for row in self._queue.deliveries.due(self.subscription.id, due_by, limit):
            if row.id in taken:
                continue
            if not self._as_planned.is_within_scope(row) or self._has_expired(row):
                self._add(_Part(row, []))
            elif row.span:
                self._take_range(row, row.span, limit)
            elif len(self.items) < limit and (entry := self._log.get(row.seq or 0)):
                self._add(_Part(row, [Item(entry, row)]))

    def _has_expired(self, row: Delivery) -> bool:
        return row.span is None and (row.seq or 0) <= self._expiry.through

    def _take_range(self, row: Delivery | None, span: Range, limit: int) -> None:
        if len(self.items) >= limit or span.is_empty:
            return
        after = min(span.through, max(span.after, self._expiry.through))
        entries, through = self._log.read(span.wanted, after, limit - len(self.items))
        items = [Item(entry) for entry in entries if entry.seq <= span.through]
        self._add(_Part(row, items, min(through, span.through)))

    def _add(self, part: _Part) -> None:
        """Until a replay's job has run, an entry can be in two records. It is sent once."""
        self._parts.append(part)
        planned = {item.entry.seq for item in self.items}
        self.items += [item for item in part.items if item.entry.seq not in planned]

    # Sending

    def interrupt(self) -> None:
        self._interrupted = True

    def next_item(self) -> Item | None:
        """None once the batch is over."""
        changed_state = self.subscription.state is not self._as_planned.subscription.state
        if self.started == len(self.items) or self._interrupted or changed_state:
            return None
        self.started += 1
        return self.items[self.started - 1]

    def record(self, item: Item, attempt: Attempt) -> None:
        if row := item.failed_before:
            attempt = attempt._replace(delivery=row.id, number=row.attempt + 1)
        self._attempts[item.entry.seq] = (item, attempt)
        self.subscription = self._after(self.subscription, item, attempt)

    @property
    def recovered(self) -> bool:
        states = (self._as_planned.subscription.state, self.subscription.state)
        return states == (State.FAILING, State.ACTIVE)

    def _after(self, subscription: Subscription, item: Item, attempt: Attempt) -> Subscription:
        longest = min(LONGEST_PROBE_WAIT, self._retention // 4 or MAX_INTEGER)
        return after_attempt(
            subscription, attempt, first=item.is_first_attempt, longest_wait=longest
        )

    # Storing

    def store(self, ledger: Ledger) -> None:
        """A change for the queue to apply."""
        if ledger.subscription.state is State.REVOKED:
            return
        is_redirected = ledger.subscription.destination != self.subscription.destination
        outcomes, probes = {}, set()
        for seq, (item, attempt) in self._attempts.items():
            if attempt.error and is_redirected:
                continue  # The old destination's failure counts for nothing.
            if ledger.subscription.state is State.FAILING:
                probes.add(seq)
            ledger.subscription = self._after(ledger.subscription, item, attempt)
            ledger.attempts.append(self._without_stale_quote(ledger, attempt, seq))
            outcomes[seq] = attempt
        for part in self._parts:
            self._store_part(ledger, part, outcomes, probes)

    def _without_stale_quote(self, ledger: Ledger, attempt: Attempt, seq: int) -> Attempt:
        """Its entry may have been deleted or erased while it was in flight."""
        if attempt.response and (self._log.get(seq) is None or seq <= ledger.expiry.through):
            return attempt._replace(response=None)
        return attempt

    def _store_part(
        self, ledger: Ledger, part: _Part, outcomes: dict[int, Attempt], probes: set[int]
    ) -> None:
        row = part.row and self._queue.deliveries.get(part.row.id)
        if part.row and (row is None or (row.seq, row.span) != (part.row.seq, part.row.span)):
            return
        if row and not (part.items or part.through):
            if row.status is Status.PENDING:
                ledger.settle(row)
            return

        through, already_through = part.through, 0 if row else ledger.subscription.cursor
        for item in part.items:
            seq, attempt = item.entry.seq, outcomes.get(item.entry.seq)
            if attempt is None or (seq in probes and self._expires_first(ledger, item, attempt)):
                through = seq - 1
                break
            if item.failed_before and not attempt.error:
                ledger.put(row, None)
            elif attempt.error and seq > already_through and not self._was_removed(seq):
                old = row if item.failed_before else None
                new = self._failed(old or ledger.record(seq=seq), item, attempt, seq in probes)
                (ledger.put_dead if new.status is Status.DEAD else ledger.put)(old, new)

        if row is None or row.span:
            ledger.advance(row, self._expiry, through)

    def _expires_first(self, ledger: Ledger, item: Item, attempt: Attempt) -> bool:
        """A probe that is about to expire stays where it is, which costs no record."""
        expires_at = self._log.expires_at(item.entry.at)
        if not attempt.error or item.failed_before or expires_at is None:
            return False
        return expires_at <= ledger.subscription.history.probe_at

    def _was_removed(self, seq: int) -> bool:
        """Whatever deleted or pruned it has accounted for it."""
        return not self._log.name.expires and self._log.get(seq) is None

    def _failed(self, row: Delivery, item: Item, attempt: Attempt, is_probe: bool) -> Delivery:
        now, is_free = attempt.at, is_probe or attempt.status == GONE
        row = row._replace(
            attempt=row.attempt + 1,
            free_attempts=row.free_attempts + is_free,
            outcome_at=now,
            last_error=attempt.error,
        )
        scheduled = row.attempt - row.free_attempts
        if attempt.unsendable or attempt.status in REFUSALS or scheduled > len(self._waits):
            return row._replace(status=Status.DEAD)
        wait = 0 if is_free else self._waits[scheduled - 1]
        next_at = max(now + int(wait * (1 + JITTER * self._random.random())), attempt.retry_at)
        if expires_at := self._log.expires_at(item.entry.at):
            last_try = expires_at - min(LAST_TRY_BEFORE, self._retention // 4)
            next_at = min(next_at, last_try) if now < last_try else next_at
        return row._replace(next_at=next_at)
