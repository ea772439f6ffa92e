"""Actions that report on the relay itself."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce

from relay import __version__
from relay.actions.action import action
from relay.actions.warnings import warnings_for
from relay.auth.callers import MEMBERS, Caller, Tier
from relay.base.errors import Failure
from relay.base.setting_values import Public
from relay.base.settings import Settings, hook_variable
from relay.base.times import Time, format_optional_time, format_time
from relay.budget.budget import Usage
from relay.budget.holds import Effect, name_of
from relay.budget.rule import FREE, READING, Resource
from relay.deliveries.counting import Counts
from relay.deliveries.subscription import State
from relay.hub import Hub
from relay.monitors.monitor import MonitorState
from relay.streams.wire import Stream, Transport

MAX_ACCOUNTS_SHOWN = 5  # for each of the day's two budgets
# Figures are rounded down to these, since an eviction can give an account a meter's whole step.
_SHOWN_IN = {Resource.WRITES: 100, Resource.READS: 10_000}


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
class AccountUsage:
    account: str
    name: str  # in words
    rows_written: int
    rows_read: int


@dataclass(frozen=True)
class Held:
    """An account that the budget is holding back."""

    account: str | None
    effect: Effect
    setting: Resource
    until: Time | None
    message: str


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
    accounts: list[AccountUsage]  # those that have used most today
    held: list[Held]
    problems: dict[str, str]
    warnings: list[str]


@action(MEMBERS, FREE)
def health(hub: Hub, who: Caller) -> Health:
    """Tell a quiet relay from a broken one."""
    settings, bells, budget = hub.settings, hub.bells, hub.budget
    retention_sec = settings.if_readable(Settings.retention_sec)
    oldest = bells.expired_through(hub.clock.now) + 1 if retention_sec else None
    kept = oldest is not None and oldest <= bells.latest and not who.scope
    transports = [stream.framing.transport for stream in _streams_shown_to(hub, who)]
    storage = budget.usage(Resource.BYTES)
    holds = _holds_shown_to(hub, who)
    clashes = {hook_variable(hook): why for hook, why in hub.hook_sources.clashes.items()}
    problems = settings.problems | clashes | _key_problems(hub) | _storage_problems(hub, storage)
    public = settings.if_readable(Settings.public) or Public(everything=False, sources=frozenset())
    if who.scope:  # A caller with a scope must not learn of other sources, such as hooks.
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
        daily_rows=budget.usage(Resource.WRITES),
        daily_reads=budget.usage(Resource.READS),
        storage=storage,
        accounts=_accounts_shown_to(hub, who),
        held=holds,
        problems=problems,
        warnings=[*(each.message for each in holds), *warnings_for(hub, who)],
    )


def _is_named_to(who: Caller, account: str) -> bool:
    """Whether the caller may see an account's name. Only an admin sees those of others."""
    return who.tier is Tier.ADMIN or account.partition("/")[0] == who.name


def _is_revoked(hub: Hub, account: str) -> bool:
    principal = hub.registry.get(account.partition("/")[0])
    return bool(principal and principal.revoked_at)


def _holds_shown_to(hub: Hub, who: Caller) -> list[Held]:
    shown = []
    for hold in sorted(hub.budget.holds(), key=lambda each: each.effect is not Effect.REFUSED):
        # A revoked caller's rows no longer matter. Its bytes, whose hold has no `until`, still do.
        if hold.until and _is_revoked(hub, hold.account):
            continue
        named = _is_named_to(who, hold.account)
        if named or not who.scope:
            held = Held(
                account=(hold.account or "anonymous") if named else None,
                effect=hold.effect,
                setting=hold.resource,
                until=format_optional_time(hold.until),
                message=hold.in_words(named=named),
            )
            shown.append(held)
    return shown


def _accounts_shown_to(hub: Hub, who: Caller) -> list[AccountUsage]:
    def rounded(resource: Resource) -> Counter[str]:
        used, unit = hub.budget.by_account(resource), _SHOWN_IN[resource]
        shown = (each for each in used if used[each] >= unit and _is_named_to(who, each))
        return Counter({each: used[each] // unit * unit for each in shown})

    written, read = rounded(Resource.WRITES), rounded(Resource.READS)
    busiest = (each for used in (written, read) for each, _ in used.most_common(MAX_ACCOUNTS_SHOWN))
    return [
        AccountUsage(each or "anonymous", name_of(each), written[each], read[each])
        for each in dict.fromkeys(busiest)
    ]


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
        # An eviction forgets that a write failed. Overdue deliveries are then the only sign of it.
        if due := hub.queue.due():
            hub.sender.require_storage(due.at)
    except Failure as failure:
        return {"storage": f"Writes are failing. {failure.message}"}
    if storage.share >= 1:
        return {"storage": "The storage has reached RELAY_MAX_BYTES, so events are refused."}
    return {}


@dataclass(frozen=True)
class Connected:
    name: str  # empty for anonymous readers
    log: str
    count: int


@action(MEMBERS, FREE)
def list_connected(hub: Hub, who: Caller) -> list[Connected]:
    """Count the open streams of each principal on each log."""
    counts = Counter((each.principal, each.framing.log) for each in _streams_shown_to(hub, who))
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
    monitors: dict[str, int]
    budgets: dict[str, Usage]


@action(MEMBERS, READING)
def measure(hub: Hub, who: Caller) -> Measures:
    """Get the relay's gauges, in Prometheus's text format."""
    report = health(hub, who)
    transports = [stream.framing.transport for stream in _streams_shown_to(hub, who)]
    latest, deliveries, states, monitors = {"bell": report.latest}, {}, {}, {}
    if not who.scope:
        subscriptions = hub.queue.subscriptions.all()
        pending, dead = reduce(Counts.plus, hub.queue.count(subscriptions), Counts())
        latest["event"] = hub.events.latest
        deliveries = {"pending": pending.matches, "dead": dead.matches}
        shown = (state for state in State if state is not State.REVOKED)
        states = {
            state.value: sum(each.state is state for each in subscriptions) for state in shown
        }
        by_state = hub.monitors.count_by_state()
        monitors = {state.value: by_state[state] for state in MonitorState}
    return Measures(
        report.ok,
        latest,
        {transport.value: transports.count(transport) for transport in Transport},
        deliveries,
        states,
        monitors,
        {
            "rows_written": report.daily_rows,
            "rows_read": report.daily_reads,
            "bytes": report.storage,
        },
    )
