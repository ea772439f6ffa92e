"""What a ping, or the passing of time, does to a monitor."""

from contextlib import suppress

from relay.auth.callers import Tier
from relay.base.errors import NotConfigured, NotFound, TooManyRequests
from relay.base.times import next_midnight
from relay.budget.rule import PINGING, monitor_named, pings_of
from relay.hub import Hub
from relay.monitors import machine
from relay.monitors.machine import Transition
from relay.monitors.monitor import Monitor, MonitorState, RunOutcome
from relay.monitors.table import JobOutput, StoredMonitor
from relay.monitors.wording import UP
from relay.sources.pings import Ping, PingKind
from relay.store.alerts import Alert

# Monitors have daily limits on alerts of their own, so that no job can use up relay's other alerts.
MAX_ALERTS = 600
MAX_ALERTS_OF_AN_OWNER = 120
MAX_ALERTS_OF_A_MONITOR = 25

NO_SUCH_URL = "No monitor has this ping URL. It may have been rotated or removed."


def take_ping(hub: Hub, monitor_id: str, nonce: str, ping: Ping, output: str) -> None:
    stored, now = hub.monitors.get(monitor_id), hub.clock.now
    if stored is None or stored.nonce != nonce:
        raise NotFound(NO_SUCH_URL)
    caller = _limited_owner(hub, stored)
    try:
        hub.budget.admit(pings_of(caller) if caller else monitor_named(monitor_id), PINGING)
    except TooManyRequests:
        _note_refusal(hub, stored, ping, output)
        raise
    match ping.kind:
        case PingKind.START:
            transition = machine.start(stored.monitor, now)
        case PingKind.SUCCESS:
            transition = machine.succeed(stored.monitor, now)
        case PingKind.FAILURE:
            transition = machine.fail(stored.monitor, now, ping.exit_status)
        case PingKind.LOG:
            transition = Transition(stored.monitor)
    if output:
        apply(hub, stored, transition, JobOutput(now, output))
    elif ping.kind in (PingKind.SUCCESS, PingKind.FAILURE) and _has_old_output(hub, stored.monitor):
        apply(hub, stored, transition, JobOutput())
    else:
        apply(hub, stored, transition)


def _note_refusal(hub: Hub, stored: StoredMonitor, ping: Ping, output: str) -> None:
    """The job's silence must raise no false alert, and its failure must not be lost.

    This writes at most twice a day: for the first refusal, and for the first failure.
    """
    monitor, now = stored.monitor, hub.clock.now
    failed_last = bool(monitor.runs) and monitor.runs[-1].outcome is RunOutcome.FAILED
    is_noted = monitor.is_unwatched(now) or monitor.state is MonitorState.PAUSED
    if ping.kind is PingKind.FAILURE and not (is_noted and failed_last):
        failed, alerts = machine.fail(monitor, now, ping.exit_status)
        unwatched = Transition(machine.unwatch(failed, next_midnight(now)), alerts)
        apply(hub, stored, unwatched, JobOutput(now, output) if output else JobOutput())
    elif not is_noted:
        apply(hub, stored, Transition(machine.unwatch(monitor, next_midnight(now))))


def _limited_owner(hub: Hub, stored: StoredMonitor) -> str | None:
    """The app or agent that owns it, or None for an admin's.

    Such an owner can make new monitors, so all of its monitors share one set of limits.
    """
    principal = hub.registry.get(stored.owner)
    return principal.id if principal and principal.tier is not Tier.ADMIN else None


def _has_old_output(hub: Hub, monitor: Monitor) -> bool:
    """Whether the stored output belongs to an earlier run, and not to the one that is ending."""
    reported = (RunOutcome.SUCCEEDED, RunOutcome.FAILED)
    last_report = max((run.at for run in monitor.runs if run.outcome in reported), default=0)
    output_at = hub.monitors.output_at(monitor.id)
    return output_at is not None and output_at <= last_report


def apply(
    hub: Hub, stored: StoredMonitor, transition: Transition, output: JobOutput | None = None
) -> StoredMonitor:
    """Stores a change with its alerts, or neither. It writes nothing if nothing has changed."""

    def store() -> StoredMonitor:
        monitor = transition.monitor
        were_stored = [_post(hub, stored, alert) for alert in transition.alerts]
        if not all(were_stored):
            # The limits start afresh at midnight, so tell of it then if it is still down.
            monitor = machine.remind_by(monitor, next_midnight(hub.clock.now))
        changed = stored._replace(monitor=monitor)
        hub.monitors.save(changed, output)
        return changed

    is_same = transition.monitor == stored.monitor and output is None
    return stored if is_same else hub.db.transaction(store)


def _post(hub: Hub, stored: StoredMonitor, alert: Alert) -> bool:
    monitor_id, caller = stored.monitor.id, _limited_owner(hub, stored)
    allowances = {"monitors": MAX_ALERTS, f"the monitor {monitor_id}": MAX_ALERTS_OF_A_MONITOR}
    if caller:
        allowances[f"{caller}'s monitors"] = MAX_ALERTS_OF_AN_OWNER
    linked = alert._replace(link=f"{stored.origin}/monitors/{monitor_id}")
    # A `monitor.up` leaves room for one more alert. Otherwise the day's last alert about a job that
    # keeps failing could say that it works.
    return hub.alerts.post_within(allowances, linked, keep_free=1 if alert.kind == UP else 0)


def check_deadlines(hub: Hub) -> None:
    def check() -> None:
        wake_times = hub.monitors.wake_times()
        for monitor_id, at in wake_times.items():
            if at <= hub.clock.now and (stored := hub.monitors.get(monitor_id)):
                with suppress(NotConfigured):  # Without its packages, a cron schedule must wait.
                    changed = apply(hub, stored, machine.advance(stored.monitor, hub.clock.now))
                    wake_times[monitor_id] = machine.wake_at(changed.monitor) or at
        hub.monitors.note_checked(min(wake_times.values(), default=None))

    hub.db.transaction(check)
