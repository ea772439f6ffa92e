"""Which alerts a change of a subscription calls for, and their words. This does no I/O."""

from enum import StrEnum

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
_OF_A_CHAT = _SUMMARIES | {Change.DEAD: "could not tell of some events"}
_OF_A_DEVICE = _OF_A_CHAT | {Change.DISABLED: "has ended"}


def with_changes_noted(
    old: Subscription, new: Subscription, now: int, *, any_died: bool
) -> tuple[Subscription, list[Change]]:
    """What is to be announced, and `new` with that noted."""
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
    return new, [] if carries_alerts or new.state is State.REVOKED else changes


def alert_about(about: Subscription, change: Change, counts: Counts) -> Alert:
    noun = "notification" if about.recipient else "subscription"
    kind = "delivery.dead" if change is Change.DEAD and not about.recipient else f"{noun}.{change}"
    error = about.history.last_error
    data = {
        **({} if about.recipient else {"app": about.app}),
        f"{noun}_id": about.id,
        "state": about.state.value,
        "pending": counts.pending.matches,
        "dead": counts.dead.matches,
        "last_error": error,
    }
    summary = f"{about.label} {_SUMMARIES[change]}"
    if about.recipient:
        words = (_OF_A_DEVICE if about.is_device else _OF_A_CHAT)[change]
        why = f": {error}" if error and change is not Change.RECOVERED else ""
        summary = f"{about.label} {words}{why}"
    return Alert(kind, f"{noun.capitalize()} {about.id}", summary, data)
