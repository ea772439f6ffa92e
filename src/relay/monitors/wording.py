"""A monitor's two alerts. Many can read them, so they hold nothing of the job's output."""

from datetime import datetime

from relay.base.times import SECOND
from relay.monitors.monitor import Monitor, Outage, RunOutcome
from relay.monitors.zones import zone_named
from relay.store.alerts import Alert

DOWN, UP = "monitor.down", "monitor.up"


def down_alert(monitor: Monitor, outage: Outage) -> Alert:
    if monitor.last_success_at is None:
        success = "It has never succeeded."
    else:
        success = f"It last succeeded on {_local(monitor, monitor.last_success_at)}."
    return Alert(
        DOWN,
        down_subject(monitor.id, outage.reason, outage.exit_status),
        _summary(monitor, outage, success),
        {"monitor": monitor.id, "reason": outage.reason.value},
    )


def up_alert(monitor: Monitor, outage: Outage) -> Alert:
    """`monitor` is as it was before its success, and `reason` is why it was down."""
    success = f"It succeeded on {_local(monitor, monitor.as_of)}, for the first time"
    if monitor.last_success_at is not None:
        success += f" since {_local(monitor, monitor.last_success_at)}"
    return Alert(
        UP,
        f"{monitor.id} is working again",
        _summary(monitor, outage, f"{success}."),
        {"monitor": monitor.id, "reason": outage.reason.value},
    )


def down_subject(monitor_id: str, reason: RunOutcome, exit_status: int | None = None) -> str:
    if reason is RunOutcome.MISSED:
        return f"{monitor_id} did not run"
    if reason is RunOutcome.UNFINISHED:
        return f"{monitor_id} has not finished"
    if exit_status is None:
        return f"{monitor_id} failed"
    return f"{monitor_id} failed with exit status {exit_status}"


def _summary(monitor: Monitor, outage: Outage, success: str) -> str:
    what = "failed" if outage.reason is RunOutcome.FAILED else "was due"
    when = _local(monitor, outage.at)
    return f"It {what} on {when}. {success} Times are in {monitor.schedule.zone}."


def _local(monitor: Monitor, at: int) -> str:
    local = datetime.fromtimestamp(at // SECOND, zone_named(monitor.schedule.zone))
    return f"{local:%a} {local.day} {local:%b %Y at %H:%M}"
