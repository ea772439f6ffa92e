"""The monitor machine: what a ping, a command or the time does to a monitor. It does no I/O.

Invariants:

- A monitor has an `outage` exactly while it is DOWN. Going down raises `monitor.down`, and so
  does each day of staying down. Only a success raises `monitor.up`, and only from DOWN.
- A late alarm changes no outcome. A ping first settles the deadlines that passed before it, so a
  success after a missed deadline raises both alerts. A report at the very deadline is in time.
- One missed run makes it down, whatever `failures` is. That counts only failures that the job
  reports, and the grace is what allows for lateness.
- A report moves the deadline, whether of success or failure. A start does not.
- PAUSED has no deadline and raises nothing. Its pings are recorded, and only `resume` ends it.
- Time never goes back: a `now` before `as_of` counts as `as_of`.
- An input that changes nothing returns an equal monitor, which need not be written.

    NEW ── success ──▶ UP ── a missed run, or `failures` in a row ──▶ DOWN
     │                  ▲───────────────── success ───────────────────┤
     └──────────────── a missed run, or `failures` in a row ──────────▶
    any ── pause ──▶ PAUSED ── resume ──▶ UP if its last run succeeded, or else NEW
"""

from dataclasses import replace
from typing import NamedTuple

from relay.base.times import DAY, MINUTE
from relay.monitors.monitor import KEPT_RUNS, JobRun, Monitor, MonitorState, Outage, RunOutcome
from relay.monitors.schedule import Every, JobSchedule
from relay.monitors.wording import down_alert, up_alert
from relay.store.alerts import Alert

EARLY = MINUTE  # how far a job's clock may be ahead of ours
REMIND_AFTER = DAY


class Transition(NamedTuple):
    monitor: Monitor
    alerts: tuple[Alert, ...] = ()  # in the order in which to raise them


# Commands


def create(
    monitor_id: str,
    schedule: JobSchedule,
    now: int,
    *,
    grace: int | None = None,
    failures: int | None = None,
) -> Monitor:
    """Its clock starts at once, so a job that never runs is noticed."""
    return Monitor(
        id=monitor_id,
        schedule=schedule,
        given_grace=grace,
        failures=failures or 1,
        state=MonitorState.NEW,
        as_of=now,
        expected_at=schedule.next_after(now),
    )


def define(
    monitor: Monitor,
    schedule: JobSchedule,
    now: int,
    *,
    grace: int | None = None,
    failures: int | None = None,
) -> Transition:
    """What is left out stays. Only another schedule starts the clock again."""
    grace = monitor.given_grace if grace is None else grace
    failures = failures or monitor.failures
    if replace(monitor, schedule=schedule, given_grace=grace, failures=failures) == monitor:
        return Transition(monitor)
    settled, alerts = _settle(monitor, now)
    defined = replace(settled, schedule=schedule, given_grace=grace, failures=failures)
    if schedule != monitor.schedule:
        defined = _expecting_after(defined, max(defined.as_of, defined.unwatched_until or 0))
    return Transition(defined, alerts)


def pause(monitor: Monitor) -> Monitor:
    return replace(
        monitor, state=MonitorState.PAUSED, outage=None, failures_in_a_row=0, unwatched_until=None
    )


def resume(monitor: Monitor, now: int) -> Monitor:
    if monitor.state is not MonitorState.PAUSED:
        return monitor
    is_working = bool(monitor.runs) and monitor.runs[-1].outcome is RunOutcome.SUCCEEDED
    state = MonitorState.UP if is_working else MonitorState.NEW
    resumed = replace(_at(monitor, now), state=state, started_at=None)
    return _expecting_after(resumed, resumed.as_of)


def unwatch(monitor: Monitor, until: int) -> Monitor:
    """The budget refuses its pings until `until`, so its silence says nothing about the job.

    Its clock starts again at that time, unless a ping is accepted sooner.
    """
    if monitor.state is MonitorState.PAUSED:
        return monitor
    until = max(until, monitor.as_of)
    return _excused_until(replace(monitor, unwatched_until=until), until)


def remind_by(monitor: Monitor, at: int) -> Monitor:
    """If it is down, bring its next reminder forward to `at`."""
    if monitor.outage is None:
        return monitor
    outage = replace(monitor.outage, remind_at=min(monitor.outage.remind_at, at))
    return replace(monitor, outage=outage)


# Pings


def start(monitor: Monitor, now: int) -> Transition:
    """Of runs that overlap, only the last to start is timed."""
    monitor, alerts = _settle(_watched(monitor, now), now)
    return Transition(replace(monitor, started_at=monitor.as_of), alerts)


def succeed(monitor: Monitor, now: int) -> Transition:
    monitor, alerts = _settle(_watched(monitor, now), now)
    if monitor.outage:
        alerts += (up_alert(monitor, monitor.outage),)
    succeeded = replace(
        _reported(monitor, RunOutcome.SUCCEEDED, exit_status=0),
        state=MonitorState.PAUSED if monitor.state is MonitorState.PAUSED else MonitorState.UP,
        last_success_at=monitor.as_of,
        failures_in_a_row=0,
        outage=None,
    )
    return Transition(succeeded, alerts)


def fail(monitor: Monitor, now: int, exit_status: int | None = None) -> Transition:
    monitor, alerts = _settle(_watched(monitor, now), now)
    failed = _reported(monitor, RunOutcome.FAILED, exit_status)
    if failed.state is MonitorState.PAUSED:
        return Transition(failed)
    failed = replace(failed, failures_in_a_row=failed.failures_in_a_row + 1)
    if failed.failures_in_a_row < failed.failures and not failed.outage:
        return Transition(failed)
    down = _down(failed, RunOutcome.FAILED, failed.as_of, exit_status)
    return Transition(down.monitor, alerts + down.alerts)


# The alarm


def wake_at(monitor: Monitor) -> int | None:
    """When `advance` is next needed. One that is down costs an alarm a day, and not one a run."""
    return monitor.outage.remind_at if monitor.outage else monitor.due_at


def advance(monitor: Monitor, now: int) -> Transition:
    needed_at = wake_at(monitor)
    if needed_at is None or max(now, monitor.as_of) < needed_at:
        return Transition(monitor)
    monitor = _at(monitor, now)
    monitor, alerts = _miss_through(monitor, monitor.as_of)
    if monitor.outage and monitor.outage.remind_at <= monitor.as_of:
        outage = replace(monitor.outage, remind_at=monitor.as_of + REMIND_AFTER)
        return Transition(replace(monitor, outage=outage), (down_alert(monitor, outage),))
    return Transition(monitor, alerts)


# Reading


def as_shown(monitor: Monitor, now: int) -> Monitor:
    """The monitor with the runs that it has missed while down. The result need not be stored.

    The alarm visits a monitor that is down only daily, so its stored runs can be a day behind.
    """
    return _settle(monitor, now).monitor if monitor.outage else monitor


# Shared steps


def _at(monitor: Monitor, now: int) -> Monitor:
    return replace(monitor, as_of=max(now, monitor.as_of))


def _expecting_after(monitor: Monitor, moment: int) -> Monitor:
    return replace(monitor, expected_at=monitor.schedule.next_after(moment), first_missed_at=None)


def _excused_until(monitor: Monitor, moment: int) -> Monitor:
    """No ping could arrive before `moment`, so nothing that is due earlier counts against it."""
    monitor = replace(_expecting_after(monitor, moment), started_at=None)
    if monitor.outage:
        return replace(monitor, outage=replace(monitor.outage, remind_at=moment + REMIND_AFTER))
    return monitor


def _watched(monitor: Monitor, now: int) -> Monitor:
    """A ping has got through, so the monitor is no longer unwatched."""
    if monitor.is_unwatched(now):
        monitor = _excused_until(monitor, max(now, monitor.as_of))
    return replace(monitor, unwatched_until=None)


def _settle(monitor: Monitor, now: int) -> Transition:
    """Count the runs that were missed before now, as the alarm would have, but send no reminder."""
    monitor = _at(monitor, now)
    return _miss_through(monitor, monitor.as_of - 1)


def _miss_through(monitor: Monitor, moment: int) -> Transition:
    """Count as missed each run whose deadline is at or before `moment`."""
    latest_missed = moment - monitor.grace
    if monitor.state is MonitorState.PAUSED or monitor.expected_at > latest_missed:
        return Transition(monitor)
    first_missed_at = monitor.owed_since
    # Only KEPT_RUNS are kept, so the rest of a long silence is passed over in one step.
    for _ in range(KEPT_RUNS):
        monitor = _expecting_after(_with_run(monitor, _missed_run(monitor)), monitor.expected_at)
        if monitor.expected_at > latest_missed:
            break
    else:
        monitor = _expecting_after(monitor, latest_missed)
    reason = RunOutcome.MISSED if monitor.started_at is None else RunOutcome.UNFINISHED
    return _down(replace(monitor, first_missed_at=first_missed_at), reason, first_missed_at)


def _missed_run(monitor: Monitor) -> JobRun:
    """A run that has started is shown as unfinished once, however many deadlines it passes."""
    is_shown = any(_is_its_unfinished_run(run, monitor) for run in monitor.runs)
    if monitor.started_at is None or is_shown:
        return JobRun(RunOutcome.MISSED, monitor.expected_at)
    return JobRun(RunOutcome.UNFINISHED, monitor.expected_at, monitor.started_at)


def _is_its_unfinished_run(run: JobRun, monitor: Monitor) -> bool:
    return run.outcome is RunOutcome.UNFINISHED and run.started_at == monitor.started_at


def _with_run(monitor: Monitor, run: JobRun) -> Monitor:
    return replace(monitor, runs=(*monitor.runs, run)[-KEPT_RUNS:])


def _down(
    monitor: Monitor, reason: RunOutcome, at: int, exit_status: int | None = None
) -> Transition:
    """If it is down already, only the reason changes, which the next reminder gives."""
    remind_at = monitor.outage.remind_at if monitor.outage else monitor.as_of + REMIND_AFTER
    outage = Outage(reason, at, remind_at, exit_status)
    alerts = () if monitor.outage else (down_alert(monitor, outage),)
    return Transition(replace(monitor, state=MonitorState.DOWN, outage=outage), alerts)


def _reported(monitor: Monitor, outcome: RunOutcome, exit_status: int | None) -> Monitor:
    """Record that a run has ended. If it was recorded as unfinished, this replaces that entry."""
    others = tuple(run for run in monitor.runs if not _is_its_unfinished_run(run, monitor))
    ended = JobRun(outcome, monitor.as_of, monitor.started_at, exit_status)
    return replace(
        _with_run(replace(monitor, runs=others), ended),
        expected_at=_expected_after_report(monitor),
        first_missed_at=None,
        started_at=None,
    )


def _expected_after_report(monitor: Monitor) -> int:
    """When the next run is expected, given that one has just reported."""
    schedule, now = monitor.schedule, monitor.as_of
    if isinstance(schedule, Every):
        return schedule.next_after(now)
    # A report just after the expected time is of that run, and is not an early one of the next.
    if 0 <= now - monitor.expected_at < EARLY:
        return schedule.next_after(monitor.expected_at)
    # A frequent job may be less early, or each of its reports would pass for the next run's.
    early = min(EARLY, schedule.shortest_gap() // 4)
    # The allowance applies to the run's start. A long run may end just before the next is due.
    began = now if monitor.started_at is None else monitor.started_at
    return schedule.next_after(max(now, began + early))
