"""Defining and operating monitors. Admins manage them all, and an app or an agent its own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from relay.actions.action import Created, action
from relay.actions.announcing import announce
from relay.actions.watching import apply
from relay.auth import keys
from relay.auth.callers import NAMED, POSTERS, Caller, Tier
from relay.base.errors import Conflict, Forbidden, NotConfigured, NotFound
from relay.base.fields import flag
from relay.base.records import OWN_SOURCE, Draft
from relay.budget.rule import CHANGING, FREE, SAFETY, SAFETY_SCREEN
from relay.deliveries.listing import join_notices
from relay.deliveries.subscription import Topic
from relay.hub import Hub
from relay.monitors import machine
from relay.monitors.coverage import covers
from relay.monitors.listing import (
    MonitorView,
    MonitorWithRuns,
    describe_monitor,
    describe_with_runs,
)
from relay.monitors.machine import Transition
from relay.monitors.monitor import Monitor, MonitorState
from relay.monitors.schedule import CRON, EVERY, GRACE, TZ, choose_schedule
from relay.monitors.table import JobOutput, StoredMonitor
from relay.monitors.wording import DOWN
from relay.sources.pings import FAILURES, MONITOR_ID, NONCE_BYTES

MAX_MONITORS = 200
MAX_MONITORS_EACH = 20  # of an app or an agent
WARN_ABOVE_ROWS = 15_000  # a day, for all the schedules together
MAX_NAMED = 3  # monitors in one notice


@dataclass(frozen=True)
class Monitors:
    monitors: list[MonitorView]
    notice: str | None  # names the monitors whose alerts would reach no one


# The budget applies only if it changes something. `relay run` calls it before each run to learn the
# ping URL, so a refusal would lose that run's report.
@action(POSTERS, FREE, MONITOR_ID, EVERY, CRON, TZ, GRACE, FAILURES)
def put_monitor(
    hub: Hub,
    who: Caller,
    *,
    id: str,
    every: int | None,
    cron: str | None,
    tz: str | None,
    grace: int | None,
    failures: int | None,
) -> Created[MonitorWithRuns] | MonitorWithRuns:
    """Create a monitor with `every` or `cron`, or change one. What is left out stays as it is."""
    hub.settings.require_identity_key()
    stored, now = hub.monitors.get(id), hub.clock.now
    if stored and not _manages(who, stored):
        raise Conflict(
            f"The id {id} is another owner's monitor. Choose another id, report with its ping URL, "
            f"or have an admin run `relay monitors remove {id}`.",
            field="id",
        )
    schedule = choose_schedule(every, cron, tz, now, stored.monitor.schedule if stored else None)
    if stored is None:
        return _create(hub, who, machine.create(id, schedule, now, grace=grace, failures=failures))
    transition = machine.define(stored.monitor, schedule, now, grace=grace, failures=failures)
    if transition.monitor == stored.monitor:
        return _describe(hub, who, stored)
    hub.budget.admit(who.name, CHANGING)
    return _describe(hub, who, apply(hub, stored, transition), *_warnings(hub, transition.monitor))


def _create(hub: Hub, who: Caller, monitor: Monitor) -> Created[MonitorWithRuns]:
    hub.budget.admit(who.name, CHANGING)
    if hub.monitors.summary.total >= MAX_MONITORS:
        raise Conflict(f"There are {MAX_MONITORS} monitors already. Remove one first.")
    if who.tier is not Tier.ADMIN and len(hub.monitors.all(who.name)) >= MAX_MONITORS_EACH:
        raise Conflict(f"{who.name} has {MAX_MONITORS_EACH} monitors already. Remove one first.")
    new = StoredMonitor(monitor, who.name, _new_nonce(hub), who.origin, hub.clock.now)
    hub.db.transaction(lambda: hub.monitors.add(new))
    _announce(hub, who, "added", new)
    silence = _warning_of_silence(hub, who, [monitor.id])
    return Created(_describe(hub, who, new, *_warnings(hub, monitor), silence))


def _warnings(hub: Hub, defined: Monitor) -> Iterator[str]:
    if defined.grace == 0:
        yield "With no grace, a job that starts on time and takes even a second is late."
    rows = sum(_rows_a_day(each.monitor) for each in hub.monitors.all())
    if rows > WARN_ABOVE_ROWS and hub.settings.daily_rows:
        yield (
            f"Together, the monitors' pings now write about {rows:,} rows a day, "
            f"of the {hub.settings.daily_rows:,} that RELAY_DAILY_ROWS allows."
        )


def _rows_a_day(monitor: Monitor) -> int:
    pings_its_start = monitor.started_at or any(run.started_at for run in monitor.runs)
    return monitor.schedule.runs_per_day() * (2 if pings_its_start else 1)


def _warning_of_silence(hub: Hub, who: Caller, monitor_ids: list[str]) -> str | None:
    if who.scope:  # Someone with a scope is told nothing of how the relay is set up.
        return None
    uncovered = _uncovered(hub, monitor_ids)
    if not uncovered:
        return None
    names = ", ".join(uncovered[:MAX_NAMED])
    if len(uncovered) > MAX_NAMED:
        names += f" and {len(uncovered) - MAX_NAMED} more"
    return (
        f"Nothing takes the alerts of {names}, so no one is told when a job fails. "
        "Add a chat with `relay notify add URL`, or press Notify this device on the timeline."
    )


def _uncovered(hub: Hub, monitor_ids: list[str]) -> list[str]:
    """Those of the monitors whose `monitor.down` no notification or subscription would send."""
    queue, uncovered = hub.queue, monitor_ids
    if not uncovered:
        return []
    for registration in queue.dispatchers[hub.events.name].registrations():
        asked = Topic.parse(registration.topic).filter
        if not asked.matches(OWN_SOURCE, DOWN):
            continue
        others = [each for each in uncovered if not covers(asked.content, each)]
        # Its row is read last, and only if its filter takes the alerts of one that is left.
        if len(others) < len(uncovered) and _sends_own_events(hub, registration.id):
            uncovered = others
    return uncovered


def _sends_own_events(hub: Hub, subscription_id: int) -> bool:
    subscription = hub.queue.subscriptions.get(subscription_id)
    if subscription is None or subscription.is_stopped:
        return False
    return hub.queue.wanted(subscription).has_source(OWN_SOURCE)


@action(NAMED, SAFETY_SCREEN)
def list_monitors(hub: Hub, who: Caller) -> Monitors:
    """List the monitors, those that are down first. An app or an agent gets only its own."""
    _require_sight(who)
    found = hub.monitors.all(who.name if who.tier in (Tier.APP, Tier.AGENT) else None)
    found.sort(key=lambda each: each.monitor.state is not MonitorState.DOWN)
    described = [
        describe_monitor(_as_shown(hub, each), _ping_url(hub, who, each), hub.clock.now)
        for each in found
    ]
    return Monitors(described, _warning_of_silence(hub, who, [each.id for each in described]))


@action(NAMED, FREE, MONITOR_ID)
def get_monitor(hub: Hub, who: Caller, *, id: str) -> MonitorWithRuns:
    """Get a monitor, with its last 20 runs and the end of its last output."""
    return _describe(hub, who, _require(hub, who, id))


@action(POSTERS, SAFETY, MONITOR_ID, flag("paused").about("Resuming starts its clock afresh."))
def pause_monitor(hub: Hub, who: Caller, *, id: str, paused: bool) -> MonitorWithRuns:
    """Pause a monitor, or resume it. A ping does not end a pause."""
    stored = _require(hub, who, id)
    monitor = stored.monitor
    changed = machine.pause(monitor) if paused else machine.resume(monitor, hub.clock.now)
    saved = apply(hub, stored, Transition(changed))
    if saved != stored:
        _announce(hub, who, "paused" if paused else "resumed", saved)
    return _describe(hub, who, saved)


@action(POSTERS, SAFETY, MONITOR_ID)
def rotate_monitor(hub: Hub, who: Caller, *, id: str) -> MonitorWithRuns:
    """Give a monitor a new ping URL. The old one stops working at once."""
    stored = _require(hub, who, id)
    rotated = hub.db.transaction(lambda: _rotate(hub, stored))
    _announce(hub, who, "rotated", rotated)
    return _describe(hub, who, rotated)


@action(POSTERS, SAFETY, MONITOR_ID)
def remove_monitor(hub: Hub, who: Caller, *, id: str) -> None:
    """Remove a monitor, with its runs and its output."""
    stored = _require(hub, who, id)
    hub.db.transaction(lambda: hub.monitors.remove(stored))
    _announce(hub, who, "removed", stored)


def rotate_all_of(hub: Hub, owner: str) -> None:
    """Call it in the transaction that revokes their owner.

    The monitors are not removed, so a job that stops with its owner is noticed.
    """
    for stored in hub.monitors.all(owner):
        _rotate(hub, stored)


def _rotate(hub: Hub, stored: StoredMonitor) -> StoredMonitor:
    rotated = stored._replace(nonce=_new_nonce(hub))
    hub.monitors.save(rotated)
    return rotated


def _new_nonce(hub: Hub) -> str:
    return hub.random.randbytes(NONCE_BYTES).hex()


def _manages(who: Caller, stored: StoredMonitor) -> bool:
    return who.tier is Tier.ADMIN or (who.tier in POSTERS and stored.owner == who.name)


def _require_sight(who: Caller) -> None:
    if who.tier is Tier.USER and who.scope:
        raise Forbidden(f"Monitors are outside {who.name}'s scope.")


def _require(hub: Hub, who: Caller, monitor_id: str) -> StoredMonitor:
    _require_sight(who)
    stored = hub.monitors.get(monitor_id)
    if not (stored and (who.tier is Tier.USER or _manages(who, stored))):
        raise NotFound(
            f"There is no monitor {monitor_id}. Giving it a schedule creates it.", field="id"
        )
    return stored


def _ping_url(hub: Hub, who: Caller, stored: StoredMonitor) -> str | None:
    if not (_manages(who, stored) and hub.settings.identity_key):
        return None
    monitor_id = stored.monitor.id
    return f"{who.origin}/ping/{keys.ping_key(monitor_id, stored.nonce, hub.settings)}/{monitor_id}"


def _describe(
    hub: Hub, who: Caller, stored: StoredMonitor, *notices: str | None
) -> MonitorWithRuns:
    output = hub.monitors.output(stored.monitor.id) if _manages(who, stored) else JobOutput()
    notice, ping_url = join_notices(*notices), _ping_url(hub, who, stored)
    return describe_with_runs(_as_shown(hub, stored), ping_url, output, notice, hub.clock.now)


def _as_shown(hub: Hub, stored: StoredMonitor) -> StoredMonitor:
    with suppress(NotConfigured):  # Without its packages, a cron schedule's runs cannot be counted.
        return stored._replace(monitor=machine.as_shown(stored.monitor, hub.clock.now))
    return stored


def _announce(hub: Hub, who: Caller, verb: str, stored: StoredMonitor) -> None:
    monitor_id = stored.monitor.id
    summary, data = f"{who.name} {verb} the monitor {monitor_id}", {"monitor": monitor_id}
    announce(hub, Draft(OWN_SOURCE, f"monitor.{verb}", monitor_id, summary, data=data))
