"""When a notification may send its next message, and what an answer does to it. This does no I/O.

It has a bucket of five messages, which gains one a minute. Only a message that a service has taken
or refused draws on it.
"""

from relay.base.buckets import TokenBucket
from relay.base.times import MINUTE, SECOND
from relay.deliveries.attempts import GONE, NOT_FOUND, REFUSALS, TOO_MANY, Attempt
from relay.deliveries.subscription import (
    FAILING_AFTER,
    LONGEST_PROBE_WAIT,
    OUTAGE_ANNOUNCED_AFTER,
    SHORTEST_PROBE_WAIT,
    State,
    Subscription,
    after_attempt,
)

BUCKET = TokenBucket(held=5, refilled_every=MINUTE)
SHORTEST_GAP = SECOND  # Slack, Google Chat and Telegram each allow one message a second.


def is_settled(attempt: Attempt) -> bool:
    """Whether the message was taken or refused for good. If not, its events stay in the backlog."""
    return attempt.error is None or attempt.status in REFUSALS


def after_message(notification: Subscription, attempt: Attempt) -> Subscription:
    now = attempt.at
    if attempt.retry_at - now >= OUTAGE_ANNOUNCED_AFTER:
        # So long a wait must raise an alert, so this one failure is made enough for FAILING.
        failures = max(notification.history.failures, FAILING_AFTER - 1)
        notification = notification.noting(failures=failures)
    after = after_attempt(notification, attempt, first=True, longest_wait=LONGEST_PROBE_WAIT)
    if attempt.status in (NOT_FOUND, GONE) and not after.is_stopped:
        after = after._replace(state=State.DISABLED)
    if not is_settled(attempt):
        return after.noting(not_before=max(now + SHORTEST_PROBE_WAIT, attempt.retry_at))
    full_at = BUCKET.full_at_after_taking(after.history.bucket_full_at, now)
    return after.noting(bucket_full_at=full_at, not_before=_next_message_at(full_at, now))


def after_test(notification: Subscription, attempt: Attempt) -> Subscription:
    """A test draws nothing from the bucket. One that arrives ends any wait after a failure."""
    history, now = notification.history, attempt.at
    if attempt.status in (NOT_FOUND, GONE, TOO_MANY):  # A real message would get the same.
        return after_message(notification, attempt)
    if attempt.error:
        not_before = max(history.not_before, now + SHORTEST_GAP)
        return notification.noting(not_before=not_before, last_error=attempt.error)
    next_at = _next_message_at(history.bucket_full_at, now)
    return notification.noting(not_before=next_at).probed_by(next_at)


def afresh(notification: Subscription, now: int) -> Subscription:
    """Once it has a new URL or is resumed, a wait that followed a failure no longer holds."""
    next_at = _next_message_at(notification.history.bucket_full_at, now)
    return notification.noting(not_before=next_at)


def _next_message_at(full_at: int, now: int) -> int:
    return max(now + SHORTEST_GAP, BUCKET.next_token_at(full_at))
