"""Ringing and erasing. Slack's signature, checked in the Worker, is what authorises a ring."""

from relay.actions.announcing import announce
from relay.base.records import OWN_SOURCE, Bell, Draft
from relay.base.schedule import LONGEST_WAIT
from relay.base.times import HOUR
from relay.hub import Hub


def ring(hub: Hub, bell: Bell) -> bool:
    """False for a repeat."""
    now = hub.clock.now
    erase_by = hub.bells.erase_by(now)  # first, so that nothing is kept for an unreadable time
    if rang := hub.append(bell) is not None:
        hub.schedule.need(min(erase_by, now + LONGEST_WAIT))
    return rang


def erase_expired(hub: Hub) -> None:
    if (through := hub.bells.expired_through(hub.clock.now)) <= hub.bells.erased_through():
        return

    def erase() -> None:
        hub.queue.before_erasing_bells(through)
        hub.bells.erase_through(through)

    hub.db.transaction(erase)


def note_rate_limit(hub: Hub) -> None:
    """Slack says each minute that it is dropping this workspace's events."""
    if hub.clock.now - last_rate_limit(hub) >= HOUR:
        summary = "Slack dropped events, since this workspace sent over 30,000 in an hour"
        announce(hub, Draft(OWN_SOURCE, "slack.rate_limited", "Slack", summary))
        hub.db.execute("UPDATE meta SET slack_rate_limited_at = ?", hub.clock.now)


def last_rate_limit(hub: Hub) -> int:
    return int(hub.db.query("SELECT slack_rate_limited_at FROM meta")[0][0])
