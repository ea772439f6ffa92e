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
NEWEST_DEAD_READ = 3  # rows, for each of those
DEATHS_WARNED_OF_FOR = 3 * DAY  # An expired bell cannot be retried, and must not warn for a month.


def warnings_for(hub: Hub, who: Caller) -> Iterator[str]:
    """Someone with a scope is told nothing of other sources or apps."""
    for resource in Resource:
        usage = hub.budget.usage(resource)
        if usage.share >= WARN_FROM:
            yield f"{usage.share:.0%} of {resource} is used: {usage.used:,} of {usage.limit:,}."
    at = last_rate_limit(hub)
    if hub.clock.now - at < DAY:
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
    held = {hold.account for hold in hub.budget.holds()}  # /health gives those reasons too.
    for hook in sorted(hub.settings.hook_ids):
        if refused := current_refusal(hub, hook):
            reason = "" if hook in held else f" {refused.reason}"
            yield (
                f"The hook {hook} refused a webhook at {refused.at} with {refused.status}, and its "
                f"sender may not try again.{reason}"
            )


def _about_subscriptions(hub: Hub) -> Iterator[str]:
    by_subscription = [list(_about_one(hub, each)) for each in _in_trouble(hub, MAX_WARNED_OF + 1)]
    warned_of = [warnings for warnings in by_subscription if warnings]
    for warnings in warned_of[:MAX_WARNED_OF]:
        yield from warnings
    if len(warned_of) > MAX_WARNED_OF:
        yield "More subscriptions may need attention. See `relay subscriptions` and `relay notify`."


def _in_trouble(hub: Hub, most: int) -> list[Subscription]:
    """Up to `most` subscriptions with each kind of trouble, without reading them all.

    Each search finds only those that have a warning, so a healthy one cannot crowd out another.
    """
    table = hub.queue.subscriptions
    lately = hub.clock.now - DEATHS_WARNED_OF_FOR
    found = {each.id: each for each in (*table.stuck(most), *table.with_deaths_since(lately, most))}
    for dispatcher in hub.queue.dispatchers.values():
        behind = (each for each in dispatcher.registrations() if not each.listens)
        for key in (*_first_ids(dispatcher.blocked(), most), *_first_ids(behind, most)):
            if key in found or len(found) >= 2 * most:
                continue
            if stored := table.get(key):
                found[key] = stored
    return list(found.values())


def _first_ids(registrations: Iterable[Registration], most: int) -> Iterator[int]:
    """Users' devices are left out. Their own page warns of them, and others' checks should pass."""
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
        reason = _why_the_last_died(hub, stored)
        why = f": {reason}" if reason else ""
        more = stored.tally.uncounted or (stored.is_stopped and _is_expiring(ledger))
        noun = "delivery" if stored.tally.dead == 1 and not more else "deliveries"
        yield f"{which} has {Count(stored.tally.dead, bool(more))} dead {noun}{why}."


def _why_the_last_died(hub: Hub, stored: Subscription) -> str | None:
    """Its own last error may be of another delivery, which still waits or has since arrived.

    No index finds its dead ones, so it then looks only among its app's newest.
    """
    history = stored.history
    has_arrivals_since = (history.last_success_at or 0) >= history.death_announced_at
    if not (stored.tally.pending or has_arrivals_since):
        return history.last_error
    newest = hub.queue.deliveries.newest_dead(stored.app, NEWEST_DEAD_READ)
    return next((row.last_error for row in newest if row.subscription == stored.id), None)


def _is_expiring(ledger: Ledger) -> bool:
    return not ledger.expiry.divide(ledger.backlog).lost.is_empty


def _expiring(hub: Hub, ledger: Ledger) -> str:
    at = hub.queue.expires_at(ledger)
    if at is None:
        return ""
    if at <= hub.clock.now:
        return ", which is expiring"
    return f", which begins to expire at {format_time(at)}"
