"""The lists of sources and kinds on the page.

A kind links to a filter, which also finds the kinds under it. So its count includes those.
"""

from dataclasses import dataclass, replace

from relay.actions.action import action
from relay.auth.callers import READERS, Caller
from relay.base.fields import LIMIT, whole
from relay.budget.rule import READING
from relay.hub import Hub
from relay.sources.api import KIND, identifier
from relay.store.directory import HourCount, Matching, Source

KINDS_SHOWN = 4  # of each source in a list


@dataclass(frozen=True)
class SourcePage:
    sources: list[Source]
    next: str | None


@dataclass(frozen=True)
class KindPage:
    kinds: list[Matching]
    next: str | None


@action(READERS, READING)
def count_recent_events(hub: Hub, who: Caller) -> list[HourCount]:
    """Count the events received in each of the last 24 hours."""
    return hub.directory.hours(hub.scopes.narrow(who, hub.events.name), hub.clock.now)


@action(READERS, READING, whole("limit", 1, 50))
def list_active_sources(hub: Hub, who: Caller, *, limit: int) -> list[Source]:
    """List the most recently active sources."""
    visible = hub.scopes.narrow(who, hub.events.name)
    return [_as_linked(hub, each) for each in hub.directory.sources(visible, limit)]


@action(READERS, READING, identifier("after").optional(""), LIMIT)
def page_sources(hub: Hub, who: Caller, *, after: str, limit: int) -> SourcePage:
    """List every source, by name."""
    found = hub.directory.sources_after(hub.scopes.narrow(who, hub.events.name), after, limit + 1)
    shown = [_as_linked(hub, each) for each in found[:limit]]
    return SourcePage(shown, shown[-1].source if len(found) > limit else None)


@action(READERS, READING, identifier("source"), replace(KIND, name="after").optional(""), LIMIT)
def page_kinds(hub: Hub, who: Caller, *, source: str, after: str, limit: int) -> KindPage:
    """List every kind of a source, by name. One that the caller may not see has none."""
    visible = hub.scopes.narrow(who, hub.events.name).has_source(source)
    found = hub.directory.kinds_after(source, after, limit + 1) if visible else []
    more = found[limit - 1] if len(found) > limit else None
    return KindPage(hub.directory.matching(source, found[:limit]), more)


def _as_linked(hub: Hub, source: Source) -> Source:
    """The source with only its busiest kinds, each counted as its link would find it."""
    shown = [each.kind for each in source.kinds[:KINDS_SHOWN]]
    more = source.more_kinds + len(source.kinds) - len(shown)
    return replace(source, kinds=[*hub.directory.matching(source.source, shown)], more_kinds=more)
