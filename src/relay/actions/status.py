"""Actions that report on the relay itself."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from relay import __version__
from relay.actions.action import action
from relay.actions.bells import last_rate_limit
from relay.auth.callers import MEMBERS, Caller
from relay.base.errors import Failure
from relay.base.setting_values import Public
from relay.base.settings import Settings, hook_variable
from relay.base.times import DAY, Time, format_time
from relay.deliveries.lifecycle import State, Subscription
from relay.deliveries.listing import describe_subscription
from relay.hub import Hub
from relay.store.budget import Usage
from relay.streams.wire import Stream, Transport

WARN_FROM = 0.8  # of a budget
MAX_WARNED_OF = 10  # subscriptions
DEATHS_WARNED_OF_FOR = 3 * DAY  # An expired bell cannot be retried, and must not warn for a month.


@dataclass(frozen=True)
class Endpoints:
    slack: bool
    admin: bool
    apps: bool


@dataclass(frozen=True)
class PublicEvents:
    """What strangers may read."""

    everything: bool  # but hooks' events and relay's own
    sources: list[str]


@dataclass(frozen=True)
class Health:
    ok: bool
    version: str
    epoch: str
    latest: int
    oldest: int | None
    last_bell_at: Time | None
    retention_sec: int | None
    clients: int
    websocket_clients: int
    sse_clients: int
    doors: Endpoints
    public: PublicEvents
    daily_rows: Usage
    daily_reads: Usage
    storage: Usage
    problems: dict[str, str]
    warnings: list[str]


@action(MEMBERS)
def health(hub: Hub, who: Caller) -> Health:
    """Tell a quiet relay from a broken one."""
    settings, bells, budget = hub.settings, hub.bells, hub.budget
    retention_sec = settings.if_readable(Settings.retention_sec)
    oldest = bells.expired_through(hub.clock.now) + 1 if retention_sec else None
    kept = oldest is not None and oldest <= bells.latest and not who.scope
    transports = [stream.form.transport for stream in _streams_shown_to(hub, who)]
    usages = {
        "RELAY_DAILY_ROWS": budget.writes(),
        "RELAY_DAILY_READS": budget.reads(),
        "RELAY_MAX_BYTES": (storage := budget.storage()),
    }
    clashes = {hook_variable(hook): why for hook, why in hub.hook_sources.clashes.items()}
    problems = settings.problems | clashes | _key_problems(hub) | _storage_problems(hub, storage)
    public = settings.if_readable(Settings.public) or Public(everything=False, sources=frozenset())
    if who.scope:  # They are told nothing of other sources, channels or apps.
        problems = {name: why for name, why in problems.items() if "HOOK" not in name.upper()}
    return Health(
        ok=not problems,
        version=__version__,
        epoch=hub.epochs.of_logs,
        latest=0 if who.scope and not who.scope.channels else bells.latest,
        oldest=oldest if kept else None,
        last_bell_at=format_time(bells.latest_at) if kept else None,
        retention_sec=retention_sec,
        clients=len(transports),
        websocket_clients=transports.count(Transport.WEBSOCKET),
        sse_clients=transports.count(Transport.SSE),
        doors=Endpoints(
            slack=bool(settings.slack_signing_secret),
            admin=bool(settings.admin_token),
            apps=bool(settings.identity_key),
        ),
        public=PublicEvents(public.everything, sorted(public.sources)),
        daily_rows=usages["RELAY_DAILY_ROWS"],
        daily_reads=usages["RELAY_DAILY_READS"],
        storage=storage,
        problems=problems,
        warnings=[
            *_budget_warnings(usages),
            *_slack_warnings(hub),
            *_import_warnings(hub),
            *(() if who.scope else _subscription_warnings(hub)),
        ],
    )


def _key_problems(hub: Hub) -> dict[str, str]:
    if hub.settings.identity_key or not hub.registry.has_active():
        return {}
    return {
        "RELAY_IDENTITY_KEY": "RELAY_IDENTITY_KEY is unset, so the keys and tokens of apps and "
        "people are refused, and deliveries wait. Set it to the value that it had."
    }


def _storage_problems(hub: Hub, storage: Usage) -> dict[str, str]:
    try:
        hub.db.require_writable(for_real=hub.db.write_failed)
    except Failure as failure:
        return {"storage": f"Writes are failing. {failure.message}"}
    if storage.share >= 1:
        return {"storage": "The storage has reached RELAY_MAX_BYTES, so events are refused."}
    return {}


def _budget_warnings(usages: dict[str, Usage]) -> Iterator[str]:
    for name, usage in usages.items():
        if usage.share >= WARN_FROM:
            yield f"{usage.share:.0%} of {name} is used: {usage.used:,} of {usage.limit:,}."


def _slack_warnings(hub: Hub) -> Iterator[str]:
    if hub.clock.now - (at := last_rate_limit(hub)) < DAY:
        yield f"Slack dropped events at {format_time(at)}, past its limit of 30,000 an hour."


def _import_warnings(hub: Hub) -> Iterator[str]:
    if hub.events.restoration.under_way:
        yield (
            "An import has not ended, and streams that are owed its events wait for it. If it has "
            "stopped, run `relay import` again, or give it up with `relay import --abandon`."
        )


def _subscription_warnings(hub: Hub) -> Iterator[str]:
    """A paused subscription is looked at too, since its bells expire without its row changing."""
    stored = hub.queue.subscriptions
    found = [*stored.troubled(MAX_WARNED_OF + 1), *stored.stopped_on_bells(MAX_WARNED_OF)]
    for each in list({each.id: each for each in found}.values())[:MAX_WARNED_OF]:
        yield from _warnings_about(hub.queue.current(each, count=0), hub.clock.now)
    if len(found) > MAX_WARNED_OF and found[MAX_WARNED_OF].troubled:
        yield "More subscriptions may need attention. `relay subscriptions` lists them."


def _warnings_about(current: Subscription, now: int) -> Iterator[str]:
    which, described = f"{current.app}'s subscription {current.id}", describe_subscription(current)
    if current.state is State.FAILING:
        since = format_time(current.failing_since)
        yield f"{which} has been failing since {since} ({current.last_error})."
    elif current.state is State.DISABLED:
        yield f"{which} is disabled ({current.last_error}), until an admin resumes it."
    if described.dead and now - current.died_at < DEATHS_WARNED_OF_FOR:
        why = f": {described.last_error}" if described.last_error else ""
        noun = "delivery" if described.dead == 1 else "deliveries"
        yield f"{which} has {described.dead:,} dead {noun}{why}."


@dataclass(frozen=True)
class Connected:
    name: str  # empty for anonymous readers
    log: str
    count: int


@action(MEMBERS)
def list_connected(hub: Hub, who: Caller) -> list[Connected]:
    """Count the open streams of each principal on each log."""
    counts = Counter((each.principal, each.form.log) for each in _streams_shown_to(hub, who))
    return [Connected(*whose, count) for whose, count in sorted(counts.items())]


def _streams_shown_to(hub: Hub, who: Caller) -> list[Stream]:
    return [each for each in hub.streams.streams() if not who.scope or each.principal == who.name]


@dataclass(frozen=True)
class Measures:
    ok: bool
    latest: dict[str, int]
    connections: dict[str, int]
    deliveries: dict[str, int]
    subscriptions: dict[str, int]
    budgets: dict[str, Usage]


@action(MEMBERS)
def measure(hub: Hub, who: Caller) -> Measures:
    """Get the relay's gauges, in Prometheus's text format."""
    hub.budget.require_reads(who.name)
    report = health(hub, who)
    transports = [stream.form.transport for stream in _streams_shown_to(hub, who)]
    latest, deliveries, states = {"bell": report.latest}, {}, {}
    if not who.scope:
        subscriptions = [hub.queue.current(each) for each in hub.queue.subscriptions.all()]
        latest["event"] = hub.events.latest
        deliveries["pending"] = sum(each.tally[0] for each in subscriptions)
        deliveries["dead"] = sum(each.tally[1] for each in subscriptions)
        shown = (state for state in State if state is not State.REVOKED)
        states = {
            state.value: sum(each.state is state for each in subscriptions) for state in shown
        }
    return Measures(
        report.ok,
        latest,
        {transport.value: transports.count(transport) for transport in Transport},
        deliveries,
        states,
        {
            "rows_written": report.daily_rows,
            "rows_read": report.daily_reads,
            "bytes": report.storage,
        },
    )
