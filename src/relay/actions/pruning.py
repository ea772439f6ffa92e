"""Deleting old events in steps, for an admin and for RELAY_EVENT_DAYS."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from relay.actions.action import action
from relay.auth.callers import ADMINS, Caller
from relay.base.fields import Moment, flag, moment, whole
from relay.base.logs import EVERYTHING, Filter, Head, last_before
from relay.base.times import DAY
from relay.budget.rule import BULK
from relay.deliveries import upkeep
from relay.hub import Hub
from relay.sources.api import SOURCE_FILTER
from relay.store.contents import STEP_BYTES
from relay.store.topics import SCAN_STEP, Span

STEP = 250  # events
LEAST_JUDGED = 8 * 1024  # Judging an event by `q` or `where` counts as at least so many bytes read.


@dataclass(frozen=True)
class Pruned:
    pruned: int
    next: int | None


@action(
    ADMINS,
    BULK,
    moment("older_than").about("An age such as 90d, a date or a time."),
    SOURCE_FILTER,
    flag("dry_run").optional(False).about("Only count them."),
    whole("after").optional(0).about("The `next` of the step before."),
)
def prune_events(
    hub: Hub,
    who: Caller,
    *,
    older_than: Moment,
    source: frozenset[str] | None,
    dry_run: bool,
    after: int,
) -> Pruned:
    """Delete a step's worth of old events. Go on with `next` until it is null."""
    last = last_before(hub.events, older_than(hub.clock.now))
    if last <= after:
        return Pruned(0, None)
    heads, through = hub.events.heads(
        Filter(source), Span(after, last), SCAN_STEP if dry_run else STEP
    )
    if not dry_run:
        affordable = _affordable(hub, heads)
        if len(affordable) < len(heads):
            heads, through = affordable, affordable[-1].id
        _prune(hub, heads)
    return Pruned(len(heads), None if through == last else through)


def prune_expired(hub: Hub) -> None:
    cutoff = hub.clock.now - hub.settings.event_days * DAY
    heads, _ = hub.events.heads(EVERYTHING, Span(0, hub.events.latest), STEP)
    _prune(hub, _affordable(hub, [head for head in heads if head.at <= cutoff]))


def _affordable(hub: Hub, heads: list[Head]) -> list[Head]:
    """As many of the first of these events as one step can prune, in bounded rows and bytes."""
    last = upkeep.end_of_step(hub.queue, heads[0].id, heads[-1].id) if heads else 0
    heads = [head for head in heads if head.id <= last]
    if judges := hub.queue.dispatchers[hub.events.name].count_on_content():
        # Each of those subscriptions may have to read an event, to know whether it loses it.
        sizes = hub.payloads.sizes(head.id for head in heads)
        work = accumulate(judges * max(LEAST_JUDGED, sizes.get(head.id, 0)) for head in heads)
        return heads[: max(1, bisect_right(list(work), STEP_BYTES))]
    return heads


def _prune(hub: Hub, heads: list[Head]) -> None:
    def store() -> None:
        hub.remove(heads, are_lost=True)
        hub.events.note_pruned(heads)

    if heads:
        hub.db.transaction(store)
        hub.streams.cut_off_behind(hub.events)
