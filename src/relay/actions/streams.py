"""Opening a stream on either log."""

from typing import Any

from relay.actions.action import action
from relay.auth.callers import MEMBERS, READERS, Caller
from relay.base.conditions import Condition
from relay.base.content import Content
from relay.base.errors import Forbidden, Invalid, NotConfigured, Unavailable
from relay.base.fields import Field, Moment, choice, flag, moment, several
from relay.base.logs import Filter, Log, last_before
from relay.base.records import MESSAGE
from relay.base.times import format_time
from relay.budget.rule import FREE
from relay.hub import Hub
from relay.sources.api import KIND_FILTER, SOURCE_FILTER, WHERE, Q
from relay.sources.slack import BELL_KIND_FILTER, CHANNEL
from relay.streams.clients import Admission
from relay.streams.wire import LIVE, Framing, Position, Stream, Transport

Names = frozenset[str] | None

_RESUMING = (
    choice("transport", Transport.WEBSOCKET, Transport.SSE),
    Field("after", {"type": "string"}, Position.parse)
    .optional()
    .about("The last cursor or seq received. Without it or `since`, the stream starts from now."),
    Field("epoch", {"type": "string"}, str).optional().about("From the hello, beside a bare seq."),
    moment("since").optional().about("Without `after`: start at this time, date or age."),
    flag("cursors").optional(False).about("Whether each frame carries a cursor to resume with."),
)


@action(
    MEMBERS,
    FREE,
    *_RESUMING,
    BELL_KIND_FILTER,
    several(CHANNEL).optional().about("Only these channels' bells, with commas."),
    flag("live")
    .optional(False)
    .about("Slack's commands, interactions and other events, and no bells."),
    flag("acks").optional(False).about("With `live`: whether the listener answers events too."),
    flag("heard")
    .optional(False)
    .about("Whether to be told which kinds of message event Slack sends to the app."),
)
def stream_bells(
    hub: Hub,
    who: Caller,
    *,
    kind: Names,
    channel: Names,
    live: bool,
    acks: bool,
    heard: bool,
    **resuming: Any,
) -> Admission:
    """Stream bells: a hello, the backlog, and then live."""
    if live:
        return _admit_live(hub, who, Transport(resuming["transport"]), acks)
    asked = Filter(channel, kind or frozenset([MESSAGE]))
    stream, hello = _admit(hub, who, hub.bells, asked, **resuming)
    if heard:
        stream = stream._replace(framing=stream.framing._replace(heard=True))
        hello["heard"] = hub.slack_notes.heard()
    return Admission(stream, hello)


@action(
    READERS,
    FREE,
    *_RESUMING,
    SOURCE_FILTER,
    KIND_FILTER,
    Q,
    WHERE,
    flag("deletions").optional(False).about("Whether to be told when events are deleted."),
)
def stream_events(
    hub: Hub,
    who: Caller,
    *,
    source: Names,
    kind: Names,
    q: str | None,
    where: tuple[Condition, ...] | None,
    deletions: bool,
    **resuming: Any,
) -> Admission:
    """Stream events: a hello, the backlog, and then live."""
    resuming["cursors"] |= resuming["transport"] == Transport.SSE  # EventSource sends only the id.
    asked = Filter(source, kind, content=Content.of(q, where))
    stream, hello = _admit(hub, who, hub.events, asked, **resuming)
    if deletions:
        stream = stream._replace(framing=stream.framing._replace(deletions=True))
        hello["deletions"] = hub.events.deletions()
    return Admission(stream, hello)


def _admit(
    hub: Hub,
    who: Caller,
    log: Log,
    asked: Filter,
    *,
    transport: str,
    after: Position | None,
    epoch: str | None,
    since: Moment | None,
    cursors: bool,
) -> Admission:
    framing = Framing(
        log.name, hub.scopes.require(who, log.name, asked), Transport(transport), cursors
    )
    if after:
        after = after._replace(epoch=after.epoch or epoch)
    elif since:
        now = hub.clock.now
        after = Position(max(last_before(log, since(now)), log.expired_through(now)))
        if log.restoration.hides_time_at(after.seq):
            raise Unavailable("An import is under way, and has not got as far as that time yet.")
    return hub.streams.admit(stream_for(who, framing), after)


def _admit_live(hub: Hub, who: Caller, transport: Transport, acks: bool) -> Admission:
    if who.scope:
        raise Forbidden("Only an admin, or a user without a scope, may listen live.", field="live")
    if transport is not Transport.WEBSOCKET:
        raise Invalid("A live listener must answer, so it needs a WebSocket at /ws.", field="live")
    if not hub.settings.slack_live:
        raise NotConfigured("Listening live needs RELAY_SLACK_LIVE to be true.")
    framing = Framing(hub.bells.name, LIVE, transport, cursors=False, acks=acks)
    stream, hello = hub.streams.admit(stream_for(who, framing), None)
    dropped_at = hub.slack_notes.take_dropped_at()
    about = {"acks": acks, "dropped_since": format_time(dropped_at) if dropped_at else None}
    return Admission(stream, hello | about)


def stream_for(who: Caller, framing: Framing) -> Stream:
    stream, session = Stream(framing, who.name, who.fingerprint, who.address), who.session
    return (
        stream._replace(session=session.key, expires_at=session.expires_at) if session else stream
    )


def recheck(hub: Hub, stream: Stream) -> Stream | None:
    """For a socket that slept through an eviction, and so perhaps through a change of settings."""
    who = hub.sessions.still_counts(stream.principal, stream.fingerprint, stream.session)
    if who is None:
        return None
    wanted = hub.scopes.narrow(who, stream.framing.log, stream.framing.wanted)
    return stream._replace(framing=stream.framing._replace(wanted=wanted))
