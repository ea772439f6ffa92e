"""What /health warns of: all that is being refused, dropped or held back."""

from collections.abc import Iterable, Iterator
from itertools import islice

from relay.actions.announcing import last_rate_limit
from relay.actions.hooks import current_refusal
from relay.auth.callers import Caller
from relay.base.logs import Count
from relay.base.times import DAY, format_time
from relay.budget.rule import READING, Resource
from relay.deliveries.dispatcher import Registration
from relay.deliveries.ledger import Ledger
from relay.deliveries.listing import why_blocked
from relay.deliveries.subscription import Audience, State, Subscription
from relay.hub import Hub

WARN_FROM = 0.8  # of a budget
MAX_WARNED_OF = 10  # subscriptions
DEATHS_WARNED_OF_FOR = 3 * DAY  # An expired bell cannot be retried, and must not warn for a month.


def warnings_for(hub: Hub, who: Caller) -> Iterator[str]:
    """Someone with a scope is told nothing of other sources or apps."""
    for resource in Resource:
        if (usage := hub.budget.usage(resource)).share >= WARN_FROM:
            yield f"{usage.share:.0%} of {resource} is used: {usage.used:,} of {usage.limit:,}."
    if hub.clock.now - (at := last_rate_limit(hub)) < DAY:
        yield f"Slack dropped events at {format_time(at)}, past its limit of 30,000 an hour."
    if hub.events.restoration.under_way:
        yield (
            "An import has not ended, and streams that are owed its events wait for it. If it has "
            "stopped, run `relay import` again, or give it up with `relay import --abandon`."
        )
    if who.scope:
        return
    if hub.alerts.were_held_back():
        yield "There were too many alerts today, so some were not stored."
    for monitor_id in hub.monitors.summary.down:
        yield f"The monitor {monitor_id} is down. `relay monitors get {monitor_id}` says why."
    if not hub.budget.would_admit(READING):
        yield "Hooks and subscriptions were not looked at, since your reads for today are spent."
        return
    yield from _about_hooks(hub)
    yield from _about_subscriptions(hub)


def _about_hooks(hub: Hub) -> Iterator[str]:
    held = {hold.account for hold in hub.budget.holds()}  # Those reasons are given already.
    for hook in sorted(hub.settings.hook_ids):
        if refused := current_refusal(hub, hook):
            reason = "" if hook in held else f" {refused.reason}"
            yield (
                f"The hook {hook} refused a webhook at {refused.at} with {refused.status}, and its "
                f"sender may not try again.{reason}"
            )


def _about_subscriptions(hub: Hub) -> Iterator[str]:
    """Each of these candidates has a warning, so none can crowd out another in silence."""
    queue, table, most = hub.queue, hub.queue.subscriptions, MAX_WARNED_OF + 1
    lately = hub.clock.now - DEATHS_WARNED_OF_FOR
    found = {each.id: each for each in (*table.stuck(most), *table.with_deaths_since(lately, most))}
    for dispatcher in queue.dispatchers.values():
        behind = (each for each in dispatcher.registrations() if not each.listens)
        for key in (*_first_ids(dispatcher.blocked(), most), *_first_ids(behind, most)):
            if key not in found and len(found) < 2 * most and (stored := table.get(key)):
                found[key] = stored
    warnings = [about for each in found.values() if (about := list(_about_one(hub, each)))]
    for about in warnings[:MAX_WARNED_OF]:
        yield from about
    if len(warnings) > MAX_WARNED_OF:
        yield "More subscriptions may need attention. See `relay subscriptions` and `relay notify`."


def _first_ids(registrations: Iterable[Registration], most: int) -> Iterator[int]:
    """A user's own page says what is wrong with their device. It must not fail others' checks."""
    ids = (each.id for each in registrations if not each.topic.startswith(Audience.USER))
    return islice(ids, most)


def _about_one(hub: Hub, stored: Subscription) -> Iterator[str]:
    """It counts no backlog, since every screen of the page asks for these."""
    which, history = stored.label, stored.history
    error = f" ({history.last_error})" if history.last_error else ""
    ledger = hub.queue.open(stored)
    if ledger.wanted.matches_nothing:
        yield why_blocked(stored)
    if stored.state is State.FAILING:
        yield f"{which} has been failing since {format_time(history.failing_since)}{error}."
    elif stored.state is State.DISABLED:
        yield f"{which} is disabled{error}, until an admin resumes it."
    elif stored.state is State.PAUSED and (stored.tally.pending or not ledger.backlog.is_empty):
        yield f"{which} is paused, and has a backlog{_expiring(hub, ledger)}."
    if stored.tally.dead and hub.clock.now - history.death_announced_at < DEATHS_WARNED_OF_FOR:
        why = f": {history.last_error}" if history.last_error else ""
        more = stored.tally.uncounted or (stored.is_stopped and _is_expiring(ledger))
        noun = "delivery" if stored.tally.dead == 1 and not more else "deliveries"
        yield f"{which} has {Count(stored.tally.dead, bool(more))} dead {noun}{why}."


def _is_expiring(ledger: Ledger) -> bool:
    return not ledger.expiry.divide(ledger.backlog).lost.is_empty


def _expiring(hub: Hub, ledger: Ledger) -> str:
    if (at := hub.queue.expires_at(ledger)) is None:
        return ""
    return (
        ", which is expiring"
        if at <= hub.clock.now
        else f", which begins to expire at {format_time(at)}"
    )
