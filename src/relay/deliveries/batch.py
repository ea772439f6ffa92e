"""A batch: a few requests for one subscription, whose outcomes are then stored in one write.

Nothing is written before sending. So a crash repeats the batches that were under way, and loses
nothing. An outcome moves an entry only if that is still where the batch found it. If an admin has
moved it meanwhile, it is sent again from there.
"""

from random import Random
from typing import NamedTuple

from relay.base.fields import MAX_INTEGER
from relay.base.logs import Entry
from relay.base.times import MINUTE, SECOND
from relay.deliveries.attempts import GONE, REFUSALS, Attempt
from relay.deliveries.delivery import REQUESTED, Delivery, Range, Status
from relay.deliveries.formats import Courier
from relay.deliveries.ledger import Ledger
from relay.deliveries.queue import Queue
from relay.deliveries.subscription import LONGEST_PROBE_WAIT, State, Subscription, after_attempt

JITTER = 0.1  # so that deliveries that failed together do not return together
# A bell gets a last try this long before it expires, since an alarm can be a minute late.
LAST_TRY_BEFORE = 2 * MINUTE


class Item(NamedTuple):
    """An entry to send, with its record if this is a retry."""

    entry: Entry
    failed_before: Delivery | None = None

    @property
    def is_first_attempt(self) -> bool:
        row = self.failed_before
        return row is None or row.attempt == row.free_attempts


class _Stretch(NamedTuple):
    """Consecutive untried entries, from the start of a pending range or of the backlog."""

    row: Delivery | None  # the pending range, or None for the backlog
    items: list[Item]
    through: int  # Its items are all that match up to this seq.


class _Outcome(NamedTuple):
    attempt: Attempt
    is_probe: bool


class DeliveryBatch:
    """The sender calls `plan`, then `send_next` until that gives None, and then `store`."""

    def __init__(
        self, queue: Queue, stored: Subscription, courier: Courier, random: Random
    ) -> None:
        self._queue = queue
        self._courier = courier
        self._waits = courier.settings.retry_waits
        self._random = random
        self._log = queue.logs[stored.topic.log]
        self._retention = (self._log.retention_sec or 0) * SECOND
        self._longest_wait = LONGEST_PROBE_WAIT
        if self._retention:  # Several probes must fit in before a bell expires.
            self._longest_wait = min(LONGEST_PROBE_WAIT, self._retention // 4)
        self._as_planned = queue.open(stored)
        self._expiry = self._as_planned.expiry
        self._stretches: list[_Stretch] = []
        self._retries: list[Item] = []
        self._unsendable: list[Delivery] = []
        self._attempts: dict[int, tuple[Item, Attempt]] = {}  # by seq, in order of ending
        self._interrupted = False
        self.subscription = self._as_planned.subscription  # Each attempt updates this copy.
        self._items: list[Item] = []
        self.started = 0

    # Planning

    def plan(self, now: int, limit: int) -> None:
        subscription, backlog = self.subscription, self._as_planned.backlog
        if subscription.state is State.ACTIVE:
            # Retries get half of the batch at most, so that they cannot hold up new entries.
            most_retries = limit if backlog.is_empty else max(1, limit // 2)
            self._take_records(due_by=now, limit=most_retries)
            self._take_stretch(None, backlog, limit)
        elif subscription.state is State.FAILING:
            # It sends one entry: an admin's retry, or else an untried one, or else a failed one.
            self._take_records(due_by=REQUESTED, limit=1)
            if subscription.history.probe_at <= now and not (self._stretches or self._unsendable):
                self._take_stretch(None, backlog, limit=1)
                self._take_records(due_by=MAX_INTEGER, limit=1)

    def _take_records(self, due_by: int, limit: int) -> None:
        if len(self._items) >= limit or not self.subscription.tally.pending:
            return
        for row in self._queue.deliveries.due(self.subscription.id, due_by, limit):
            has_expired = row.span is None and self._expiry.covers(row.seq)
            if has_expired or not self._as_planned.is_within_scope(row):
                self._unsendable.append(row)
            elif row.span:
                self._take_stretch(row, row.span, limit)
            elif len(self._items) < limit and (entry := self._log.get(row.seq or 0)):
                retry = Item(entry, row)
                self._retries.append(retry)
                self._add_items([retry])

    def _take_stretch(self, row: Delivery | None, span: Range, limit: int) -> None:
        if len(self._items) >= limit or span.is_empty:
            return
        after = self._expiry.divide(span).rest.after
        entries, through = self._log.read(span.wanted, after, limit - len(self._items))
        items = [Item(entry) for entry in entries if entry.seq <= span.through]
        self._stretches.append(_Stretch(row, items, min(through, span.through)))
        self._add_items(items)

    def _add_items(self, items: list[Item]) -> None:
        """Each entry is added once, though it can be in two records until a replay's job ends."""
        planned = {item.entry.seq for item in self._items}
        self._items += [item for item in items if item.entry.seq not in planned]

    # Sending

    def interrupt(self) -> None:
        self._interrupted = True

    @property
    def planned(self) -> int:
        return len(self._items)

    async def send_next(self) -> Attempt | None:
        changed_state = self.subscription.state is not self._as_planned.subscription.state
        if self.started == self.planned or self._interrupted or changed_state:
            return None
        item = self._items[self.started]
        self.started += 1
        attempt = await self._courier.deliver(self._as_planned.subscription, item.entry)
        self._record(item, attempt)
        return attempt

    def _record(self, item: Item, attempt: Attempt) -> None:
        if row := item.failed_before:
            attempt = attempt._replace(delivery=row.id, number=row.attempt + 1)
        self._attempts[item.entry.seq] = (item, attempt)
        self.subscription = self._after(self.subscription, item, attempt)

    @property
    def has_failures(self) -> bool:
        return any(attempt.error for _, attempt in self._attempts.values())

    @property
    def recovered(self) -> bool:
        was_failing = self._as_planned.subscription.state is State.FAILING
        return was_failing and self.subscription.state is State.ACTIVE

    def _after(self, subscription: Subscription, item: Item, attempt: Attempt) -> Subscription:
        return after_attempt(
            subscription, attempt, first=item.is_first_attempt, longest_wait=self._longest_wait
        )

    # Storing

    def store(self, ledger: Ledger) -> None:
        """Store the outcomes. `Queue.change` calls this with the subscription as it is by now."""
        if ledger.subscription.state is State.REVOKED:
            return
        outcomes = self._note_attempts(ledger)
        for row in filter(None, map(self._as_it_is_now, self._unsendable)):
            if row.status is Status.PENDING:
                ledger.give_up_unsendable(row)
        for item in self._retries:
            if outcome := outcomes.get(item.entry.seq):
                self._store_retry(ledger, item, outcome)
        for stretch in self._stretches:
            if stretch.row is None:
                self._store_backlog(ledger, stretch, outcomes)
            elif pending := self._as_it_is_now(stretch.row):
                through = self._store_failures(ledger, stretch, outcomes, after=0)
                ledger.shorten(pending, self._expiry, through)

    def _note_attempts(self, ledger: Ledger) -> dict[int, _Outcome]:
        """Add the attempts to the subscription's history, and return their outcomes by seq.

        A failure is left out if the destination has changed since, so its entry goes to the new
        one.
        """
        is_redirected = ledger.subscription.destination != self.subscription.destination
        outcomes = {}
        for seq, (item, attempt) in self._attempts.items():
            if not (attempt.error and is_redirected):
                outcomes[seq] = _Outcome(attempt, ledger.subscription.state is State.FAILING)
                ledger.subscription = self._after(ledger.subscription, item, attempt)
                ledger.attempts.append(self._without_stale_quote(ledger, attempt, seq))
        return outcomes

    def _without_stale_quote(self, ledger: Ledger, attempt: Attempt, seq: int) -> Attempt:
        """An answer can quote its entry, so drop it if that was deleted or erased meanwhile."""
        if attempt.response and (self._log.get(seq) is None or ledger.expiry.covers(seq)):
            return attempt._replace(response=None)
        return attempt

    def _as_it_is_now(self, planned: Delivery) -> Delivery | None:
        """Read a record again. Returns None if it no longer holds the same entries."""
        row = self._queue.deliveries.get(planned.id)
        return row if row and (row.seq, row.span) == (planned.seq, planned.span) else None

    def _store_retry(self, ledger: Ledger, item: Item, outcome: _Outcome) -> None:
        assert item.failed_before
        row = self._as_it_is_now(item.failed_before)
        if row is None:
            return
        if outcome.attempt.error:
            self._store_failure(ledger, row, item, outcome)
        else:
            ledger.put(row, None)

    def _store_backlog(
        self, ledger: Ledger, stretch: _Stretch, outcomes: dict[int, _Outcome]
    ) -> None:
        cursor = ledger.subscription.cursor
        for seq in (item.entry.seq for item in stretch.items if item.entry.seq <= cursor):
            # A change of scope has moved the cursor past this entry, and put it in a range.
            if seq in outcomes and not outcomes[seq].attempt.error:
                ledger.release_from_ranges(Range(seq - 1, seq, self._as_planned.wanted))
        through = self._store_failures(ledger, stretch, outcomes, after=cursor)
        ledger.expire_backlog(self._expiry)
        ledger.move_cursor(through)

    def _store_failures(
        self, ledger: Ledger, stretch: _Stretch, outcomes: dict[int, _Outcome], after: int
    ) -> int:
        """Give each failed entry past `after` a record of its own.

        Returns the seq up to which every entry of the stretch has now arrived or has a record.
        """
        for item in stretch.items:
            seq, outcome = item.entry.seq, outcomes.get(item.entry.seq)
            if outcome is None or self._expires_first(ledger, item, outcome):
                return seq - 1
            if outcome.attempt.error and seq > after and not self._was_removed(seq):
                self._store_failure(ledger, None, item, outcome)
        return stretch.through

    def _store_failure(
        self, ledger: Ledger, old: Delivery | None, item: Item, outcome: _Outcome
    ) -> None:
        new = self._failed(old or ledger.new_record(seq=item.entry.seq), item, outcome)
        if new.status is Status.DEAD:
            ledger.put_dead(old, new)
        else:
            ledger.put(old, new)

    def _expires_first(self, ledger: Ledger, item: Item, outcome: _Outcome) -> bool:
        """Whether a failed probe's entry expires before the next probe.

        It then stays in the backlog and expires with the rest, which saves writing its record.
        """
        expires_at = self._log.expires_at(item.entry.at)
        if not (outcome.is_probe and outcome.attempt.error) or expires_at is None:
            return False
        return expires_at <= ledger.subscription.history.probe_at

    def _was_removed(self, seq: int) -> bool:
        """Whether the event was deleted or pruned meanwhile, and so is accounted for already."""
        return not self._log.name.expires and self._log.get(seq) is None

    def _failed(self, row: Delivery, item: Item, outcome: _Outcome) -> Delivery:
        """The record after a failed attempt: dead, or pending with the time of its next one."""
        attempt, now = outcome.attempt, outcome.attempt.at
        # An outage is no fault of this entry's, so it uses up none of the entry's attempts.
        is_free = outcome.is_probe or attempt.status == GONE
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
            if now < last_try:
                next_at = min(next_at, last_try)
        return row._replace(next_at=next_at)
