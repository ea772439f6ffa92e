"""Subscriptions and deliveries as an admin sees them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from heapq import merge
from operator import itemgetter
from typing import Literal, NamedTuple, cast

from relay.base.fields import MAX_INTEGER
from relay.base.logs import Count, LogName
from relay.base.times import Time, format_optional_time, format_time
from relay.deliveries.attempts import Attempt
from relay.deliveries.counting import BoundedCounter, Counts
from relay.deliveries.delivery import REQUESTED, Delivery, Reason, Status, without_reason
from relay.deliveries.delivery_table import Place
from relay.deliveries.payers import payer_for_app
from relay.deliveries.queue import Queue
from relay.deliveries.subscription import State, Subscription
from relay.store.events import EventLog

LOOKED_AT = 1000  # records, in finding a page of one subscription's


@dataclass(frozen=True)
class Totals:
    pending: int
    pending_more: bool  # Counting stopped, so there may be more.
    dead: int
    dead_more: bool

    @staticmethod
    def fields_of(counts: Counts) -> tuple[int, bool, int, bool]:
        return (*counts.pending, *counts.dead)


@dataclass(frozen=True)
class SubscriptionView(Totals):
    id: int
    app: str
    source: str | None
    kind: str | None
    q: str | None
    where: list[str]
    url: str
    format: Literal["relay", "original"]
    headers: list[str]  # Only their names are ever shown.
    created_at: Time
    state: Literal[State.ACTIVE, State.FAILING, State.PAUSED, State.DISABLED]
    blocked: bool  # by its app's scope
    last_success_at: Time | None
    last_error: str | None
    notice: str | None  # what a person would otherwise not expect of it, or of this call


@dataclass(frozen=True)
class AttemptView:
    at: Time
    seq: int | None
    status: int | None
    error: str | None
    duration_ms: int
    response: str | None


@dataclass(frozen=True)
class SeqRange:
    after: int
    through: int


@dataclass(frozen=True)
class DeliveryView:
    id: int | None
    app: str
    subscription_id: int
    url: str
    event_id: int | None
    subject: str | None
    range: SeqRange | None
    count: int
    count_more: bool
    status: Status
    attempt: int
    at: Time  # of its last outcome
    next_at: Time | None
    waits_for: Literal["resume", "recovery"] | None  # of its subscription, in place of a time
    last_error: str | None
    retryable: bool


def describe_subscriptions(queue: Queue, stored: Sequence[Subscription]) -> list[SubscriptionView]:
    pairs = zip(stored, queue.count(stored), strict=True)
    return [_describe_subscription(queue, each, counts) for each, counts in pairs]


def _describe_subscription(queue: Queue, stored: Subscription, counts: Counts) -> SubscriptionView:
    assert not stored.recipient, "a notification's URL is a secret"
    is_revoked = stored.state is State.REVOKED
    blocked = not is_revoked and queue.wanted(stored).matches_nothing
    return SubscriptionView(
        *Totals.fields_of(counts),
        id=stored.id,
        app=stored.app,
        source=stored.topic.source,
        kind=stored.topic.kind,
        q=stored.topic.q,
        where=stored.topic.conditions,
        url=stored.destination.url,
        format=cast(Literal["relay", "original"], stored.destination.format),
        headers=[name for name, _ in stored.destination.headers],
        created_at=format_time(stored.created_at),
        state=State.DISABLED if stored.state is State.REVOKED else stored.state,
        blocked=blocked,
        last_success_at=format_optional_time(stored.history.last_success_at),
        last_error=Reason.REVOKED.value if is_revoked else last_error_of(queue, stored, counts),
        notice=why_blocked(stored) if blocked else _why_slow(queue, stored),
    )


def last_error_of(queue: Queue, stored: Subscription, counts: Counts) -> str | None:
    error = stored.history.last_error
    if counts.dead.matches > stored.tally.dead:  # Some have expired since its last change.
        return queue.expiry(stored).reason.beside(error)
    return error if counts.dead else without_reason(error)


def why_blocked(subscription: Subscription) -> str:
    word = subscription.topic.log.source_word
    noun = "notification" if subscription.recipient else "subscription"
    return (
        f"{subscription.app}'s scope blocks {noun} {subscription.id}, so it gets nothing. "
        f"Add a {word} that it asks for to that scope."
    )


def _why_slow(queue: Queue, subscription: Subscription) -> str | None:
    if subscription.state is not State.ACTIVE or not queue.is_slowed(subscription):
        return None
    return "Until midnight UTC, the budget sends its app's deliveries in batches, minutes apart."


def why_waiting(subscription: Subscription) -> str | None:
    """For someone who has just asked for something to be sent."""
    if not subscription.is_stopped:
        return None
    return (
        f"Subscription {subscription.id} is {subscription.state}, so its deliveries wait for "
        f"Resume (`relay subscriptions resume {subscription.id}`)."
    )


def describe_attempt(made: Attempt) -> AttemptView:
    began = format_time(made.at - made.duration_ms)
    return AttemptView(began, made.seq, made.status, made.error, made.duration_ms, made.response)


def describe_deliveries(
    queue: Queue, events: EventLog, rows: Sequence[Delivery]
) -> list[DeliveryView]:
    """Those of a notification, or of a subscription that was removed, are left out."""
    owner_of = cache(queue.subscriptions.get_of_an_app)
    ledger_of, probe_of = cache(queue.open), cache(partial(_next_probe, queue))
    subjects = events.subjects({seq for row in rows if (seq := _event_id(row))})
    counter = BoundedCounter(queue.db, shares=sum(row.span is not None for row in rows))
    described = []
    for row in rows:
        if not (owner := owner_of(row.subscription)):
            continue
        entries = row.entries if row.span else Count(1)
        if row.span and row.status is Status.PENDING:
            entries = counter.count(queue.logs[row.log], row.span)
        waits_for = _waits_for(row, owner, probe_of)
        view = DeliveryView(
            *(row.id or None, row.app, owner.id, owner.destination.url),
            event_id=_event_id(row),
            subject=subjects.get(_event_id(row) or 0),
            range=SeqRange(row.span.after, row.span.through) if row.span else None,
            count=entries.matches,
            count_more=entries.more,
            status=row.status,
            attempt=row.attempt,
            at=format_time(row.outcome_at),
            next_at=None if waits_for else format_optional_time(_next_at(queue, row, owner)),
            waits_for=waits_for,
            last_error=row.last_error,
            retryable=row.status is not Status.DONE and not ledger_of(owner).why_not_retryable(row),
        )
        described.append(view)
    return described


def _event_id(row: Delivery) -> int | None:
    return row.seq if row.log is LogName.EVENT else None


def _next_probe(queue: Queue, owner: Subscription) -> int | None:
    """The id of the record that it will send, unless it sends an untried entry."""
    first = queue.deliveries.due(owner.id, MAX_INTEGER, 1)
    return first[0].id if first and queue.open(owner).backlog.is_empty else None


def _waits_for(
    row: Delivery, owner: Subscription, probe_of: Callable[[Subscription], int | None]
) -> Literal["resume", "recovery"] | None:
    if row.status is not Status.PENDING:
        return None
    if owner.state is State.FAILING and row.next_at != REQUESTED and row.id != probe_of(owner):
        return "recovery"
    return "resume" if owner.is_stopped else None


def _next_at(queue: Queue, row: Delivery, owner: Subscription) -> int | None:
    """When it will really be tried, which the budget has a say in."""
    if row.status is not Status.PENDING or owner.state is State.REVOKED:
        return None
    is_probe = owner.state is State.FAILING and row.next_at != REQUESTED
    wanted_at = owner.history.probe_at if is_probe else row.next_at
    return max(queue.clock.now, queue.sends_at(payer_for_app(owner.app), wanted_at))


class Selection(NamedTuple):
    statuses: Sequence[Status]
    app: str | None = None
    subscription: int | None = None
    among: Sequence[str] | None = None  # apps, in place of all


def page(
    queue: Queue, chosen: Selection, limit: int, before: str
) -> tuple[list[Delivery], str | None]:
    """Latest outcome first, and the cursor for the rest, which is `<time>-<id>`.

    A page can be short, where many of the records that it passed are not to be shown.
    """
    start = Place(MAX_INTEGER, 0)
    if before:
        start = Place(*(min(int(part), MAX_INTEGER) for part in before.split("-")))
    owner_of = cache(queue.subscriptions.get_of_an_app)

    def is_shown(row: Delivery) -> bool:
        if chosen.subscription not in (None, row.subscription):
            return False
        owner = owner_of(row.subscription)
        hides_revoked = row.status is Status.PENDING or chosen.among is not None
        return owner is not None and not (owner.state is State.REVOKED and hides_revoked)

    rows: list[Delivery] = []
    for passed, (place, row) in enumerate(_newest_first(queue, chosen, start, limit + 1)):
        if len(rows) == limit or passed == LOOKED_AT:
            return rows, f"{start.outcome_at}-{start.id}"
        rows += [row] if is_shown(row) else []
        start = place
    return rows, None


def _newest_first(
    queue: Queue, chosen: Selection, start: Place, limit: int
) -> Iterator[tuple[Place, Delivery]]:
    if Status.DONE in chosen.statuses:
        return _successes(queue, chosen, start)
    apps = [chosen.app] if chosen.among is None else chosen.among
    step = limit if chosen.among is None else 1
    runs = (_records(queue, start, status, app, step) for status in chosen.statuses for app in apps)
    return merge(*runs, key=itemgetter(0), reverse=True)


def _records(
    queue: Queue, start: Place, status: Status, app: str | None, step: int
) -> Iterator[tuple[Place, Delivery]]:
    """In growing steps, so that merging many apps' reads little of each."""
    while True:
        rows = queue.deliveries.beyond(start, status, app, step, upwards=False)
        for row in rows:
            start = Place(row.outcome_at, row.id)
            yield start, row
        if len(rows) < step:
            return
        step = min(4 * step, LOOKED_AT)


def _successes(queue: Queue, chosen: Selection, start: Place) -> Iterator[tuple[Place, Delivery]]:
    """Those among each subscription's last attempts."""
    owner_of = cache(queue.subscriptions.get_of_an_app)
    found = queue.subscriptions.successes(start, chosen.app, chosen.subscription, LOOKED_AT + 1)
    for place, subscription_id, made in found:
        if owner := owner_of(subscription_id):
            row = Delivery(made.delivery or 0, owner.id, owner.app, owner.topic.log, made.seq)
            done = row._replace(status=Status.DONE, attempt=made.number, outcome_at=made.at)
            yield Place(made.at, place), done
