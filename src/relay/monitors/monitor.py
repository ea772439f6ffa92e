"""A monitor's record: all that changes as its job reports, or does not."""

from dataclasses import dataclass
from enum import StrEnum

from relay.monitors.schedule import JobSchedule, default_grace

KEPT_RUNS = 20  # enough to show a pattern, and few enough to share the monitor's one row


class MonitorState(StrEnum):
    NEW = "new"
    UP = "up"
    DOWN = "down"
    PAUSED = "paused"


class RunOutcome(StrEnum):
    """All but the first are also the reasons for being down."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    MISSED = "missed"
    UNFINISHED = "unfinished"


@dataclass(frozen=True)
class JobRun:
    outcome: RunOutcome
    at: int  # when its report came, or when it was expected if none did
    started_at: int | None = None
    exit_status: int | None = None

    @property
    def duration(self) -> int | None:
        if self.started_at is None or self.outcome is RunOutcome.UNFINISHED:
            return None
        return self.at - self.started_at


@dataclass(frozen=True)
class Outage:
    """Why a monitor is down. A later failure or missed run updates it."""

    reason: RunOutcome
    at: int  # when the job failed, or when the first run that it missed was expected
    remind_at: int
    exit_status: int | None = None


@dataclass(frozen=True)
class Monitor:
    id: str
    schedule: JobSchedule
    given_grace: int | None  # without one, the grace follows the schedule
    failures: int  # how many in a row make it down
    state: MonitorState
    as_of: int  # the latest time that it has acted on
    expected_at: int  # the first run that is neither reported nor missed
    first_missed_at: int | None = None  # of the runs since the last report
    unwatched_until: int | None = None  # while the budget refuses its pings
    started_at: int | None = None  # of a run that has not ended
    last_success_at: int | None = None
    failures_in_a_row: int = 0
    outage: Outage | None = None
    runs: tuple[JobRun, ...] = ()  # oldest first

    @property
    def grace(self) -> int:
        return default_grace(self.schedule) if self.given_grace is None else self.given_grace

    @property
    def owed_since(self) -> int:
        """When the first run after the last report was, or will be, expected."""
        return self.expected_at if self.first_missed_at is None else self.first_missed_at

    @property
    def due_at(self) -> int | None:
        return None if self.state is MonitorState.PAUSED else self.owed_since + self.grace

    def is_unwatched(self, now: int) -> bool:
        return self.unwatched_until is not None and now < self.unwatched_until
