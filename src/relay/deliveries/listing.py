"""Subscriptions and deliveries as an admin sees them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, cast

from relay.base.fields import MAX_INTEGER
from relay.base.logs import Count, LogName
from relay.base.times import Time, format_optional_time, format_time
from relay.deliveries.attempts import Attempt
from relay.deliveries.counting import BoundedCounter, Counts
from relay.deliveries.delivery import REQUESTED, Delivery, Reason, Status, without_reason
from relay.deliveries.payers import payer_for_app
from relay.deliveries.queue import Queue
from relay.deliveries.subscription import State, Subscription
from relay.store.events import EventLog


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
    notice: str | None  # for a person, if it or this call does not do what they would expect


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
    last_error = Reason.REVOKED.value if is_revoked else last_error_of(queue, stored, counts)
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
        last_error=last_error,
        notice=why_blocked(stored) if blocked else _why_slow(queue, stored),
    )


def last_error_of(queue: Queue, stored: Subscription, counts: Counts) -> str | None:
    """The last error, with the reason why entries died for as long as any are dead."""
    error = stored.history.last_error
    if counts.dead.matches > stored.tally.dead:  # Some have expired since its last change.
        return queue.expiry(stored).reason.beside(error)
    return error if counts.dead else without_reason(error)


def join_notices(*notices: str | None) -> str | None:
    """One `notice` for an answer, out of the sentences that apply."""
    return " ".join(notice for notice in notices if notice) or None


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
    """Tells someone who asked for something to be sent that a stopped subscription will not."""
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
    """The records of a notification, or of a subscription that was removed, are left out."""
    owner_of = cache(queue.subscriptions.get_of_an_app)
    ledger_of, probe_of = cache(queue.open), cache(partial(_next_probe, queue))
    subjects = events.subjects(set(filter(None, map(_event_id, rows))))
    counter = BoundedCounter(queue.db, shares=sum(row.span is not None for row in rows))
    described = []
    for row in rows:
        owner = owner_of(row.subscription)
        if owner is None:
            continue
        entries = row.entries if row.span else Count(1)
        if row.span and row.status is Status.PENDING:
            entries = counter.count(queue.logs[row.log], row.span)
        waits_for = _waits_for(row, owner, probe_of)
        view = DeliveryView(
            id=row.id or None,  # A success at the first attempt never had a record.
            app=row.app,
            subscription_id=owner.id,
            url=owner.destination.url,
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
    """The id of the record that the next probe will send. An untried entry would go first."""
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
    """When a pending record will really be tried, which the budget can put off."""
    if row.status is not Status.PENDING or owner.state is State.REVOKED:
        return None
    is_probe = owner.state is State.FAILING and row.next_at != REQUESTED
    wanted_at = owner.history.probe_at if is_probe else row.next_at
    return max(queue.clock.now, queue.sends_at(payer_for_app(owner.app), wanted_at))
