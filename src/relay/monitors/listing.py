"""A monitor as a caller sees it."""

from dataclasses import dataclass

from relay.base.times import Time, format_optional_time, format_time
from relay.monitors.monitor import JobRun, MonitorState, RunOutcome
from relay.monitors.schedule import Cron, Every, next_times
from relay.monitors.spans import format_span
from relay.monitors.table import JobOutput, StoredMonitor


@dataclass(frozen=True)
class MonitorView:
    id: str
    owner: str
    every: str | None
    cron: str | None
    tz: str | None
    grace: str
    failures: int
    state: MonitorState
    reason: RunOutcome | None  # why it is down
    due_at: Time | None
    unwatched_until: Time | None  # while the budget refuses its pings
    last_success_at: Time | None
    recent: list[RunOutcome]  # of its last runs, oldest first
    ping_url: str | None  # for those who manage it


@dataclass(frozen=True)
class RunView:
    at: Time  # when it reported, or when it was expected if it did not
    outcome: RunOutcome
    exit_status: int | None
    duration_ms: int | None


@dataclass(frozen=True)
class MonitorWithRuns(MonitorView):
    next_times: list[Time]  # the next three at which its job is expected
    started_at: Time | None  # of a run that has not ended
    runs: list[RunView]  # newest first
    output: str | None  # for those who manage it
    output_at: Time | None
    notice: str | None  # any warnings about the definition that was just given


def describe_monitor(stored: StoredMonitor, ping_url: str | None, now: int) -> MonitorView:
    monitor, schedule = stored.monitor, stored.monitor.schedule
    unwatched_until = monitor.unwatched_until if monitor.is_unwatched(now) else None
    return MonitorView(
        id=monitor.id,
        owner=stored.owner,
        every=format_span(schedule.span) if isinstance(schedule, Every) else None,
        cron=schedule.expression if isinstance(schedule, Cron) else None,
        tz=schedule.zone if isinstance(schedule, Cron) else None,
        grace=format_span(monitor.grace),
        failures=monitor.failures,
        state=monitor.state,
        reason=monitor.outage.reason if monitor.outage else None,
        due_at=format_optional_time(monitor.due_at),
        unwatched_until=format_optional_time(unwatched_until),
        last_success_at=format_optional_time(monitor.last_success_at),
        recent=[run.outcome for run in monitor.runs],
        ping_url=ping_url,
    )


def describe_with_runs(
    stored: StoredMonitor, ping_url: str | None, output: JobOutput, notice: str | None, now: int
) -> MonitorWithRuns:
    monitor = stored.monitor
    first = monitor.expected_at if monitor.expected_at > now else monitor.schedule.next_after(now)
    upcoming = [first, *next_times(monitor.schedule, first, 2)]
    return MonitorWithRuns(
        **vars(describe_monitor(stored, ping_url, now)),
        next_times=[format_time(at) for at in upcoming],
        started_at=format_optional_time(monitor.started_at),
        runs=[_describe_run(run) for run in reversed(monitor.runs)],
        output=output.text,
        output_at=format_optional_time(output.at),
        notice=notice,
    )


def _describe_run(run: JobRun) -> RunView:
    return RunView(format_time(run.at), run.outcome, run.exit_status, run.duration)
