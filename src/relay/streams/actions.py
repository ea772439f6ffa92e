"""Opening a stream on either log."""

import re

from relay.action import action
from relay.bells.log import TOPIC
from relay.events.model import KIND_FILTER, SOURCE_FILTER
from relay.fields import MAX_INTEGER, Field, choice
from relay.hub import Hub
from relay.identity.callers import MEMBERS, READERS, Caller
from relay.logs import topic_for
from relay.streams.switchboard import Admission
from relay.streams.wire import Seat, Transport


def _read_cursor(value: object) -> int:
    """A number of any length is a cursor: one that is too large is a gap, not a mistake."""
    if not (isinstance(value, str) and re.fullmatch(r"[0-9]+", value)):
        raise ValueError("(or Last-Event-ID) must be a whole number")
    return min(int(value.lstrip("0")[:17] or 0), MAX_INTEGER)


_RESUMING = (
    choice("transport", *Transport),
    Field("after", {"type": "integer", "minimum": 0}, _read_cursor)
    .optional()
    .about("The last seq received. Without it, the stream starts from now."),
    Field("epoch", {"type": "string"}, str).optional().about("From the last hello."),
)


@action(MEMBERS, *_RESUMING)
def stream_bells(
    hub: Hub, who: Caller, *, transport: str, after: int | None, epoch: str | None
) -> Admission:
    """Stream bells: a hello, the backlog, and then live."""
    seat = Seat(Transport(transport), hub.bells.name, TOPIC, who.name, who.fingerprint)
    return hub.streams.admit(seat, after, epoch)


@action(READERS, *_RESUMING, SOURCE_FILTER, KIND_FILTER)
def stream_events(
    hub: Hub,
    who: Caller,
    *,
    transport: str,
    after: int | None,
    epoch: str | None,
    source: str | None,
    kind: str | None,
) -> Admission:
    """Stream events: a hello, the backlog, and then live."""
    topic = topic_for(source, kind)
    seat = Seat(Transport(transport), hub.events.name, topic, who.name, who.fingerprint)
    return hub.streams.admit(seat, after, epoch)
