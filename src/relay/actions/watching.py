"""What a ping, or the passing of time, does to a monitor."""

from contextlib import suppress

from relay.auth.callers import Tier
from relay.base.errors import NotConfigured, NotFound, TooManyRequests
from relay.base.times import next_midnight
from relay.budget.rule import PINGING, monitor_named, pings_of
from relay.hub import Hub
from relay.monitors import machine
from relay.monitors.machine import Transition
from relay.monitors.monitor import Monitor, RunOutcome
from relay.monitors.table import JobOutput, StoredMonitor
from relay.sources.pings import Ping, PingKind

NO_SUCH_URL = "No monitor has this ping URL. It may have been rotated or removed."


def take_ping(hub: Hub, monitor_id: str, nonce: str, ping: Ping, output: str) -> None:
    stored, now = hub.monitors.get(monitor_id), hub.clock.now
    if stored is None or stored.nonce != nonce:
        raise NotFound(NO_SUCH_URL)
    _admit(hub, stored)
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


def _admit(hub: Hub, stored: StoredMonitor) -> None:
    """A refusal writes a row once a day, so that the job's silence raises no false alert."""
    caller, monitor, now = _limited_owner(hub, stored), stored.monitor, hub.clock.now
    try:
        hub.budget.admit(pings_of(caller) if caller else monitor_named(monitor.id), PINGING)
    except TooManyRequests:
        if not monitor.is_unwatched(now):
            apply(hub, stored, Transition(machine.unwatch(monitor, next_midnight(now))))
        raise


def _limited_owner(hub: Hub, stored: StoredMonitor) -> str | None:
    """An app or an agent can make new monitors, so all of its monitors share its limits."""
    principal = hub.registry.get(stored.owner)
    return principal.id if principal and principal.tier is not Tier.ADMIN else None


def _has_old_output(hub: Hub, monitor: Monitor) -> bool:
    """Whether it is an earlier run's, which must not pass for that of the run that is ending."""
    reported = (RunOutcome.SUCCEEDED, RunOutcome.FAILED)
    last_report = max((run.at for run in monitor.runs if run.outcome in reported), default=0)
    output_at = hub.monitors.output_at(monitor.id)
    return output_at is not None and output_at <= last_report


def apply(
    hub: Hub, stored: StoredMonitor, transition: Transition, output: JobOutput | None = None
) -> StoredMonitor:
    """Stores a change with its alerts, or neither. It writes nothing if nothing has changed."""
    changed = stored._replace(monitor=transition.monitor)

    def store() -> None:
        hub.monitors.save(changed, output)
        for alert in transition.alerts:
            monitor_id, caused_by = changed.monitor.id, _limited_owner(hub, changed)
            link = f"{changed.origin}/monitors/{monitor_id}"
            hub.alerts.post(alert._replace(link=link, about=monitor_id, caused_by=caused_by))

    if changed != stored or output is not None:
        hub.db.transaction(store)
    return changed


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
