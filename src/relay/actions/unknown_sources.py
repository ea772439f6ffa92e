"""Telling a misspelt source from a quiet one. A filter on either matches nothing."""

from dataclasses import dataclass
from difflib import get_close_matches

from relay.actions.action import action
from relay.auth.callers import READERS, Caller, Tier
from relay.base.fields import several
from relay.base.logs import Filter
from relay.budget.rule import READING
from relay.hub import Hub
from relay.sources.api import RESERVED_SOURCES, identifier

MAX_COMPARED = 50  # of the sources that posted last, and of the oldest apps and people
LIKENESS = 0.4  # low enough for `github` to find `gh`


@dataclass(frozen=True)
class UnknownSource:
    source: str
    nearest: str | None
    message: str


@dataclass(frozen=True)
class UnknownSources:
    unknown: list[UnknownSource]


@action(
    READERS, READING, several(identifier("source")).about("The sources to look for, with commas.")
)
def find_unknown_sources(hub: Hub, who: Caller, *, source: frozenset[str]) -> UnknownSources:
    """Say which of some sources have no events and are no hook, app or person, and what is nearest.

    A source that the caller may not read counts as unknown.
    """
    visible = hub.scopes.narrow(who, hub.events.name)
    asked = hub.scopes.narrow(who, hub.events.name, Filter(source))
    known = hub.directory.recent_names(asked, len(source))
    unknown = [
        name
        for name in sorted(source.difference(known, RESERVED_SOURCES))
        if not (visible.has_source(name) and _is_expected(hub, who, name))
    ]
    if not unknown:
        return UnknownSources([])
    others = hub.directory.recent_names(visible, MAX_COMPARED)
    schemes = _hooks_by_scheme(hub, visible) if who.tier is not Tier.ANON else {}
    others += schemes.values()
    if who.tier is Tier.ADMIN:  # Only they may list apps and people.
        others += [each.id for each in hub.registry.oldest_first(0, MAX_COMPARED)]
    described = []
    for name in unknown:
        # Someone who types a scheme, such as `github`, most likely means the hook that has it.
        nearest = schemes.get(name) or _most_alike(name, others)
        advice = f" Did you mean {nearest}?" if nearest else ""
        described.append(UnknownSource(name, nearest, f"No source {name} has posted.{advice}"))
    return UnknownSources(described)


def _most_alike(name: str, others: list[str]) -> str | None:
    matches = get_close_matches(name, others, n=1, cutoff=LIKENESS)
    return matches[0] if matches else None


def _is_expected(hub: Hub, who: Caller, name: str) -> bool:
    """Whether it is set up to post. Strangers are not told who is."""
    return who.tier is not Tier.ANON and (
        name in hub.hook_sources.reserved or hub.registry.get(name) is not None
    )


def _hooks_by_scheme(hub: Hub, visible: Filter) -> dict[str, str]:
    hooks = hub.settings.hooks.values()
    return {hook.scheme: hook.id for hook in hooks if visible.has_source(hook.id)}
