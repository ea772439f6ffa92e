"""Ringing and erasing. Slack's signature, checked in the Worker, is what authorises a ring."""

from relay.base.records import Bell
from relay.base.schedule import LONGEST_WAIT
from relay.deliveries import upkeep
from relay.hub import Hub


def ring(hub: Hub, bell: Bell) -> bool:
    """False for a repeat."""
    now = hub.clock.now
    erase_by = hub.bells.erase_by(now)  # first, so that nothing is kept for an unreadable time
    # Before the bell, so that a client knows what to make of it. A repeat counts too, since a
    # mention comes as two events.
    if bell.subscription and hub.slack_notes.note_heard(bell.subscription):
        hub.streams.publish_heard(hub.slack_notes.heard(), bell)
    if rang := hub.ring(bell) is not None:
        hub.schedule.need(min(erase_by, now + LONGEST_WAIT))
    return rang


def erase_expired(hub: Hub) -> None:
    if (through := hub.bells.expired_through(hub.clock.now)) <= hub.bells.erased_through():
        return

    def erase() -> None:
        upkeep.before_erasing_bells(hub.queue, through)
        hub.bells.erase_through(through)

    hub.db.transaction(erase)
