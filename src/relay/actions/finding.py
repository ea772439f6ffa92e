"""Listing, searching and waiting for events."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from relay.actions.action import action
from relay.actions.streams import stream_for
from relay.auth.callers import READERS, Caller
from relay.base.conditions import Condition
from relay.base.content import Content
from relay.base.errors import Invalid, Unavailable
from relay.base.fields import LIMIT, Moment, flag, moment, whole
from relay.base.limits import LONGEST_WAIT_SEC
from relay.base.logs import Filter, last_before
from relay.base.records import Event, StoredEvent, to_json
from relay.base.times import SECOND
from relay.budget.rule import READING
from relay.hub import Hub
from relay.sources.api import KIND_FILTER, SOURCE_FILTER, WHERE, Q
from relay.store.directory import Source
from relay.store.topics import Span
from relay.streams.wire import Framing, Transport

STEPS_FOR_A_PAGE = 10
# About how much JSON an answer for a model may hold. MCP sends it twice, as data and as text.
MODEL_CHARACTERS = 8000

_WHICH = (SOURCE_FILTER, KIND_FILTER, Q, WHERE)
_WHEN = (
    moment("since").optional().about("Received from this time, date (UTC) or age, such as 7d."),
    moment("until").optional().about("Received before this time, date or age."),
    whole("before").optional().about("Only ids below this. Pass `next` here for older events."),
    whole("after").optional().about("Only ids above this, oldest first. Pass `next` to go on."),
)


@dataclass(frozen=True)
class EventPage:
    events: list[StoredEvent]
    next: int | None


@dataclass(frozen=True)
class BriefEvent(Event):
    has_data: bool = False  # where `data` was left out


@dataclass(frozen=True)
class BriefPage:
    events: list[BriefEvent]
    next: int | None


@dataclass(frozen=True)
class Awaited:
    event: BriefEvent | None
    after: int


@dataclass(frozen=True)
class Sources:
    sources: list[Source]


class Query(NamedTuple):
    source: frozenset[str] | None
    kind: frozenset[str] | None
    q: str | None
    where: tuple[Condition, ...] | None
    since: Moment | None = None
    until: Moment | None = None
    before: int | None = None
    after: int | None = None

    @property
    def filter(self) -> Filter:
        return Filter(self.source, self.kind, content=Content.of(self.q, self.where))


@action(READERS, READING, *_WHICH, *_WHEN, LIMIT)
def fill_page(hub: Hub, who: Caller, *, limit: int, **query: Any) -> BriefPage:
    """List events, going on past short pages for up to ten steps.

    Their data is left out, since a page of it can take 10 MB once it is parsed.
    """
    onwards = "before" if query["after"] is None else "after"
    events: list[BriefEvent] = []
    for _ in range(STEPS_FOR_A_PAGE):
        page = _find(hub, who, Query(**query), limit - len(events))
        events += (_brief(stored, with_data=False) for stored in page.events)
        query[onwards] = page.next
        if page.next is None or len(events) == limit:
            break
    return BriefPage(events, page.next)


@action(
    READERS,
    READING,
    *_WHICH,
    *_WHEN,
    LIMIT,
    whole("wait", 0, LONGEST_WAIT_SEC)
    .optional(0)
    .about("Seconds to wait for one after `after`, or from now."),
)
async def list_events(hub: Hub, who: Caller, *, limit: int, wait: int, **query: Any) -> EventPage:
    """List events, newest first, or oldest first with `after`.

    A page can be short or empty before the end. `next` is null on the last one, unless you wait.
    """
    if wait:
        return await _wait(hub, who, Query(**query), limit, wait)
    return _find(hub, who, Query(**query), limit)


@action(
    READERS,
    READING,
    *_WHICH,
    *_WHEN,
    LIMIT.optional(20),
    flag("data").optional(False).about("Whether to include each event's data, which can be long."),
)
def list_briefly(hub: Hub, who: Caller, *, limit: int, data: bool, **query: Any) -> BriefPage:
    """List or search events, newest first, or oldest first with `after`. get_event has one whole.

    A page can be short or empty before the end. Go on with `next` until it is null.
    """
    page, room = _find(hub, who, Query(**query), limit), MODEL_CHARACTERS
    events: list[BriefEvent] = []
    for stored in page.events:
        event = _brief(stored, with_data=data)
        if not data:  # A caller who asks for the data gets the whole page, however long.
            room -= len(to_json(event))
        if room < 0 and events:
            return BriefPage(events, events[-1].id)
        events.append(event)
    return BriefPage(events, page.next)


@action(
    READERS,
    READING,
    *_WHICH,
    whole("after")
    .optional()
    .about("The `after` of the last answer, or an event's id. By default, it waits from now."),
    whole("timeout_sec", 1, LONGEST_WAIT_SEC).optional(30).about("How long to wait."),
)
async def wait_for_event(hub: Hub, who: Caller, *, timeout_sec: int, **query: Any) -> Awaited:
    """Wait for the next matching event. On a timeout `event` is null.

    Call it again with the `after` that it returned, and nothing falls between two calls.
    """
    page = await _wait(hub, who, Query(**query), 1, timeout_sec)
    if not page.events:
        return Awaited(None, page.next or 0)
    [found] = page.events
    event = _brief(found, with_data=len(found.json) <= MODEL_CHARACTERS // 2)
    return Awaited(event, event.id)


@action(READERS, READING)
def list_sources(hub: Hub, who: Caller) -> Sources:
    """List the 50 most recently active sources, each with its 10 busiest kinds."""
    return Sources(hub.directory.sources(hub.scopes.narrow(who, hub.events.name)))


@action(READERS, READING)
def list_sources_briefly(hub: Hub, who: Caller) -> Sources:
    """List the 50 most recently active sources, each with its busiest kinds."""
    sources = list_sources(hub, who).sources
    for most in (10, 5, 2, 0):
        sources = [
            replace(
                each, kinds=each.kinds[:most], more_kinds=each.more_kinds + len(each.kinds[most:])
            )
            for each in sources
        ]
        if len(to_json(sources)) <= MODEL_CHARACTERS:
            break
    return Sources(sources)


def _brief(stored: StoredEvent, *, with_data: bool) -> BriefEvent:
    event = BriefEvent(**vars(stored.parse()))
    return event if with_data or event.data is None else replace(event, data=None, has_data=True)


def _find(hub: Hub, who: Caller, query: Query, limit: int, *, waits: bool = False) -> EventPage:
    log, now = hub.events, hub.clock.now
    hub.budget.admit(who.name, READING)  # again, since a call can take many steps
    wanted = hub.scopes.require(who, log.name, query.filter)
    # The events that are asked for have ids above `low`, up to and including `high`.
    low = max(query.after or 0, last_before(log, query.since(now)) if query.since else 0)
    high = last_before(log, query.until(now)) if query.until else log.latest
    high = high if query.before is None else min(high, query.before - 1)
    # Oldest first, it must not pass the ids that an import has yet to fill.
    end = high if query.after is None else min(high, log.readable_through(query.after))
    if end <= low:
        if end < high and not waits:
            raise Unavailable("An import is under way, and has not got to those events yet.")
        return EventPage([], None)
    span = Span(high + 1, low + 1) if query.after is None else Span(low, end)
    entries, through = log.walk(wanted, span, limit + 1)
    events = [StoredEvent(entry.json) for entry in entries[:limit]]
    if len(entries) > limit:
        return EventPage(events, entries[limit - 1].seq)
    return EventPage(events, None if through == span.end and end == high else through)


async def _wait(hub: Hub, who: Caller, query: Query, limit: int, seconds: int) -> EventPage:
    """Wait for matching events. The page's `next` is never None, and says where to go on from."""
    if query.before is not None or query.until:
        raise Invalid("wait is for new events, so it cannot go with before or until.", field="wait")
    log, deadline = hub.events, hub.clock.now + seconds * SECOND
    wanted = hub.scopes.require(who, log.name, query.filter)
    stream = stream_for(who, Framing(log.name, wanted, Transport.WAITING, cursors=False))
    after = query.after
    if after is None:
        after = 0 if query.since else log.latest
    # An age such as 5m is turned into a time once, so that it does not move during the wait.
    since = query.since(hub.clock.now) if query.since else None
    query = query._replace(since=(lambda now: since) if since else None)
    while True:
        page = _find(hub, who, query._replace(after=after), limit, waits=True)
        after = page.next or log.readable_through(after)
        if page.events or page.next or hub.clock.now >= deadline:
            return EventPage(page.events, after)
        if not await hub.streams.waiters.wait(stream, deadline - hub.clock.now):
            deadline = 0  # One more look, for what came with the timeout.
        hub.clock.tick()
