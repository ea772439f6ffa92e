"""What the queue does when something outside it changes: a scope, an app, or what a log holds.

Call each function that writes from within the transaction that makes the outside change.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from relay.auth.callers import Scope
from relay.base.fields import MAX_INTEGER
from relay.base.logs import Count, Filter, Head, LogName
from relay.deliveries.counting import MAX_COUNTED, BoundedCounter
from relay.deliveries.delivery import Delivery, Reason, Status
from relay.deliveries.formats import sends_payloads
from relay.deliveries.jobs import Jobs, Verb
from relay.deliveries.ledger import Ledger
from relay.deliveries.queue import Queue
from relay.deliveries.subscription import State, Subscription

RECORDS_IN_A_STEP = 200


def rescope(queue: Queue, jobs: Jobs, app: str, save_scope: Callable[[], None]) -> None:
    """Change an app's scope by calling `save_scope`, and kill what waits outside the new one."""
    own = queue.subscriptions.of(app)
    before = {each.id: queue.open(each).wanted for each in own}

    def apply(wanted_before: Filter, ledger: Ledger) -> None:
        if ledger.wanted != wanted_before:
            ledger.rescope(wanted_before)

    save_scope()
    for each in own:
        queue.change(each.id, partial(apply, before[each.id]))
    if any(each.tally.pending for each in own):
        jobs.start(Verb.RESTRICT, app)
    # A device's backlog is judged by the scope as it is when the message is sent.
    for device in queue.subscriptions.notifications(app):
        queue.change(device.id, lambda ledger: None)


def remove(queue: Queue, jobs: Jobs, subscription: Subscription) -> None:
    queue.remove(subscription)
    if any(subscription.tally):
        jobs.start(Verb.REMOVE, subscription.app, subscription.id)


def remove_if_ended(queue: Queue, jobs: Jobs, saved: Subscription) -> None:
    """Remove a device that has been disabled, since only its browser could mend it."""
    if saved.is_device and saved.state is State.DISABLED:
        remove(queue, jobs, saved)


def end_devices(queue: Queue, jobs: Jobs, owner: str, session: str | None = None) -> None:
    """Remove all of a person's devices, or only those of the browser that has this sign-in."""
    for each in queue.subscriptions.notifications(owner):
        device = each.recipient and each.recipient.device
        if device and session in (None, device.session):
            remove(queue, jobs, each)


def count_outside(queue: Queue, app: str, scope: Scope | None) -> Count:
    """How many of an app's waiting entries `rescope` would kill."""
    if scope is None:
        return Count()
    ledgers = [queue.open(each) for each in queue.subscriptions.of(app)]
    shares = sum(not each.backlog.is_empty for each in ledgers)
    counter = BoundedCounter(queue.db, shares)
    total, rows_left = Count(), MAX_COUNTED
    for ledger in ledgers:
        allowed = Filter(scope.in_log(ledger.log.name))
        rows = queue.deliveries.due(ledger.subscription.id, MAX_INTEGER, rows_left)
        rows_left -= len(rows)
        singles = sum(not ledger.log.has(allowed, row.seq) for row in rows if row.seq)
        has_unread_rows = len(rows) < ledger.subscription.tally.pending
        total = total.plus(Count(singles, more=has_unread_rows))
        for span in (ledger.backlog, *(row.span for row in rows if row.span)):
            outside = span._replace(wanted=span.wanted.without(allowed))
            for part in ledger.expiry.divide(outside).sendable:
                total = total.plus(counter.count(ledger.log, part))
    return total


def revoke(queue: Queue, jobs: Jobs, app: str) -> None:
    """Kill all that waits for an app, and erase what its receivers answered."""

    def apply(ledger: Ledger) -> None:
        ledger.add_lost(ledger.backlog, Reason.REVOKED)
        ledger.move_cursor(ledger.backlog.through)
        ledger.subscription = ledger.subscription._replace(state=State.REVOKED)

    own = queue.subscriptions.of(app)
    for each in own:
        queue.change(each.id, apply)
        queue.subscriptions.erase_responses(each.id, range(MAX_INTEGER))
    if any(each.tally.pending for each in own):
        jobs.start(Verb.REVOKE, app)


def end_of_step(queue: Queue, first: int, last: int) -> int:
    """The last event that one step of pruning or erasing may take.

    Each record of those events has to be written, so this bounds the rows of a step.
    """
    return queue.deliveries.nth_seq(LogName.EVENT, first, last, RECORDS_IN_A_STEP) or last


def before_removing_events(queue: Queue, heads: Sequence[Head], *, are_lost: bool) -> None:
    """Pruned events are lost. Deleted ones are meant to reach no one, and leave no record."""
    if not heads:
        return
    log, first, last = LogName.EVENT, heads[0].id, heads[-1].id

    affected: dict[int, list[Delivery]] = defaultdict(list)
    for head in heads:
        for row in queue.deliveries.of_entries(log, head.id, head.id):
            affected[row.subscription].append(row)
    for row in queue.deliveries.ranges_between(log, first, last):
        if row.span and any(map(row.span.holds, heads)):
            affected[row.subscription].append(row)
    for ledger in queue.with_backlogs(log):
        if any(map(ledger.backlog.holds, heads)):
            affected.setdefault(ledger.subscription.id, [])

    for subscription_id, rows in affected.items():
        if queue.subscriptions.get(subscription_id):
            withdraw = partial(Ledger.before_removing, heads=heads, rows=rows, are_lost=are_lost)
            queue.change(subscription_id, withdraw)
    for quoting in queue.subscriptions.quoting(log, last):
        # A notification's attempt names only the first of the events in its message.
        quoted = range(last + 1) if quoting.recipient else {head.id for head in heads}
        queue.subscriptions.erase_responses(quoting.id, quoted)


def before_erasing_bells(queue: Queue, through: int) -> None:
    queue.dispatchers[LogName.BELL].before_erasing(through)
    for each in queue.subscriptions.quoting(LogName.BELL, through):
        with queue.charging(each.app):
            queue.subscriptions.erase_responses(each.id, range(1, through + 1))


def before_erasing_payloads(queue: Queue, through: int) -> None:
    queue.dispatchers[LogName.EVENT].before_erasing_payloads(through)


def after_erasing_payloads(queue: Queue, first: int, last: int) -> None:
    """Kill the retries that would have sent these payloads, and erase answers that quote them."""
    rows = queue.deliveries.of_entries(LogName.EVENT, first, last)
    pending = [row for row in rows if row.status is Status.PENDING]
    owners = map(queue.subscriptions.get, {row.subscription for row in pending})
    need_payloads = {each.id for each in owners if each and sends_payloads(each)}
    unsendable = [row for row in pending if row.subscription in need_payloads]
    queue.change_records(unsendable, lambda ledger, row: ledger.mark_dead(row, Reason.ERASED))
    for each in filter(sends_payloads, queue.subscriptions.quoting(LogName.EVENT, last)):
        queue.subscriptions.erase_responses(each.id, range(1, last + 1))
