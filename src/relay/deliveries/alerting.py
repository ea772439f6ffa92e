"""Which alerts a change of a subscription calls for, and their words. This does no I/O."""

from enum import StrEnum

from relay.base.jsontext import Json
from relay.base.records import OWN_SOURCE
from relay.base.times import HOUR
from relay.deliveries.counting import Counts
from relay.deliveries.subscription import State, Subscription
from relay.store.alerts import Alert

DEATHS_ANNOUNCED_EVERY = HOUR


class Change(StrEnum):
    FAILING = "failing"
    RECOVERED = "recovered"
    DISABLED = "disabled"
    DEAD = "dead"


_SUMMARIES = {
    Change.FAILING: "has been failing for five minutes",
    Change.RECOVERED: "is delivering again",
    Change.DISABLED: "was disabled, and waits for an admin to resume it",
    Change.DEAD: "has dead deliveries",
}
# A notification's alert is itself read in a chat, so its subject says what has happened.
_SUBJECTS = {
    Change.FAILING: "is failing",
    Change.RECOVERED: "is working again",
    Change.DISABLED: "has stopped",
    Change.DEAD: "lost some events",
}


def with_changes_noted(
    old: Subscription, new: Subscription, now: int, *, any_died: bool
) -> tuple[Subscription, list[Change]]:
    """Returns `new` with its history saying what has been announced, and what to announce."""
    changes = []
    succeeded = new.history.last_success_at != old.history.last_success_at
    if new.state is State.DISABLED and old.state is not State.DISABLED:
        changes.append(Change.DISABLED)
        new = new.noting(outage_announced=True)
    elif new.outage_alert_at is not None and new.outage_alert_at <= now:
        changes.append(Change.FAILING)
        new = new.noting(outage_announced=True)
    elif new.history.outage_announced and succeeded and not new.history.failures:
        changes.append(Change.RECOVERED)
        new = new.noting(outage_announced=False)
    if any_died and now - new.history.death_announced_at >= DEATHS_ANNOUNCED_EVERY:
        changes.append(Change.DEAD)
        new = new.noting(death_announced_at=now)
    # An alert that could not be delivered must not cause another, each with its day of retries.
    # A notification has no such retries, and a second channel must hear that it is broken.
    carries_alerts = OWN_SOURCE in new.topic.sources and not new.recipient
    if carries_alerts or new.state is State.REVOKED:
        return new, []
    return new, changes


def alert_about(about: Subscription, change: Change, counts: Counts) -> Alert:
    facts: Json = {
        "state": about.state.value,
        "pending": counts.pending.matches,
        "dead": counts.dead.matches,
        "last_error": about.history.last_error,
    }
    if about.recipient:
        subject = f"Notification {about.id} {_SUBJECTS[change]}"
        link = f"{about.recipient.origin}/notifications"
        data = {"notification_id": about.id} | facts
        return Alert(f"notification.{change}", subject, _summary_for(about, change), data, link)
    kind = "delivery.dead" if change is Change.DEAD else f"subscription.{change}"
    data = {"app": about.app, "subscription_id": about.id} | facts
    return Alert(kind, f"Subscription {about.id}", f"{about.label} {_SUMMARIES[change]}", data)


def _summary_for(notification: Subscription, change: Change) -> str:
    words = _SUMMARIES[change]
    if change is Change.DEAD:
        words = "gave up on a message"
    elif change is Change.DISABLED and notification.is_device:
        words = "has ended"
    summary, error = f"{notification.label} {words}", notification.history.last_error
    if error and change is not Change.RECOVERED:
        return f"{summary}: {error}"
    return summary
