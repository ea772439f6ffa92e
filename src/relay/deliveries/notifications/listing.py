"""A notification as its owner or an admin sees it, which is never with its URL."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

from relay.base.times import Time, format_optional_time, format_time
from relay.deliveries.counting import Counts
from relay.deliveries.listing import Totals, last_error_of, why_blocked
from relay.deliveries.queue import Queue
from relay.deliveries.subscription import State, Subscription

FormatName = Literal["slack", "discord", "telegram", "text", "push"]


@dataclass(frozen=True)
class NotificationView(Totals):
    id: int
    name: str | None
    to: str  # its URL's host
    format: FormatName
    owner: str | None  # of a device
    source: str | None
    kind: str | None
    q: str | None
    where: list[str]
    headers: list[str]  # Only their names are ever shown.
    created_at: Time
    state: Literal[State.ACTIVE, State.FAILING, State.PAUSED, State.DISABLED]
    last_success_at: Time | None
    last_error: str | None
    notice: str | None  # for a person, if it or this call does not do what they would expect


def describe_notifications(queue: Queue, stored: Sequence[Subscription]) -> list[NotificationView]:
    pairs = zip(stored, queue.count(stored), strict=True)
    return [_describe(queue, each, counts) for each, counts in pairs]


def _describe(queue: Queue, stored: Subscription, counts: Counts) -> NotificationView:
    assert stored.recipient and stored.state is not State.REVOKED
    return NotificationView(
        *Totals.fields_of(counts),
        id=stored.id,
        name=stored.recipient.name,
        to=stored.destination.host,
        format=cast(FormatName, stored.destination.format),
        owner=stored.app if stored.is_device else None,
        source=stored.topic.source,
        kind=stored.topic.kind,
        q=stored.topic.q,
        where=stored.topic.conditions,
        headers=[name for name, _ in stored.destination.headers],
        created_at=format_time(stored.created_at),
        state=stored.state,
        last_success_at=format_optional_time(stored.history.last_success_at),
        last_error=last_error_of(queue, stored, counts),
        notice=_notice(queue, stored),
    )


def _notice(queue: Queue, stored: Subscription) -> str | None:
    if queue.wanted(stored).matches_nothing:
        return why_blocked(stored)
    if stored.state is State.ACTIVE and queue.is_slowed(stored):
        return "Until midnight UTC, the budget sends its messages several minutes apart."
    return None
