"""When a job is expected: every so often, or at the times of a cron expression in a zone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import islice, pairwise
from typing import TYPE_CHECKING, ClassVar

from relay.base import fields
from relay.base.errors import Invalid
from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.monitors import packages
from relay.monitors.expressions import ANY_TIME, NICKNAMES, parse_expression
from relay.monitors.spans import YEAR, parse_span
from relay.monitors.zones import DEFAULT_ZONE, parse_zone, zone_named

if TYPE_CHECKING:
    from cronsim import CronSim

USUAL_GRACE = HOUR
MAX_EXPRESSION = 256  # characters, which is room to list every minute and every hour
# These two bound the work of one search. cronsim itself gives up after 50 years without a match.
SEARCHED = 50 * YEAR
# A clock change skips or repeats at most 120 matches, so this is enough to get past two of them.
MAX_MATCHES = 300


@dataclass(frozen=True)
class Every:
    span: int
    zone: ClassVar[str] = DEFAULT_ZONE  # in which its times are shown

    def next_after(self, moment: int) -> int:
        return moment + self.span

    def shortest_gap(self) -> int:
        return self.span

    def runs_per_day(self) -> int:
        """On its busiest day, since the budget is a daily one."""
        return math.ceil(DAY / self.span)


@dataclass(frozen=True)
class Cron:
    """It follows Debian's cron when the clocks change.

    A job at a fixed time runs once: at the change if its time is skipped, and the first time round
    if its time is repeated. A job whose minute or hour starts with * runs whenever the clock
    shows a time that matches.
    """

    expression: str
    zone: str = DEFAULT_ZONE

    def next_after(self, moment: int) -> int:
        """If a zone's new rules leave the expression no runs, it returns a time 50 years away."""
        return self.search(moment) or moment + SEARCHED

    def search(self, moment: int) -> int | None:
        """The first run after `moment`, if there is one."""
        local = datetime.fromtimestamp(moment // SECOND, zone_named(self.zone))
        minute, hour, *_ = self._five_fields().split()
        if minute.startswith("*") or hour.startswith("*"):
            return self._search_wall_clock(local, moment)
        # In the second pass of a repeated hour, cronsim starts with runs of the first pass.
        runs = map(_moment_of, islice(self._matches(local), MAX_MATCHES))
        return next((run for run in runs if run > moment), None)

    def _search_wall_clock(self, local: datetime, moment: int) -> int | None:
        """Have cronsim match times without a zone, and then place each in the zone.

        Given the zone itself, cronsim 2.9 skips runs after a clock change of half an hour, and
        invents one where midnight is skipped.
        """
        zone, wall_now = zone_named(self.zone), local.replace(tzinfo=None)
        # If the clock is about to go back, times that it has just shown will come again.
        goes_back_by = _moment_of(local.replace(fold=1)) - _moment_of(local)
        wall_start = wall_now - timedelta(milliseconds=goes_back_by)
        runs: list[int] = []
        for wall in islice(self._matches(wall_start), MAX_MATCHES):
            runs += [run for run in _moments_showing(wall, zone) if run > moment]
            if runs and wall > wall_now:
                break
        return min(runs, default=None)

    def shortest_gap(self) -> int:
        """The least time between two runs, as if it ran daily, which is the same all year."""
        times = self._times_of_day()
        return min(later - earlier for earlier, later in pairwise([*times, times[0] + DAY]))

    def runs_per_day(self) -> int:
        """On a day when it runs, since the budget is a daily one."""
        return len(self._times_of_day())

    def _times_of_day(self) -> list[int]:
        parsed = self._matches(ANY_TIME)
        return sorted(
            hour * HOUR + minute * MINUTE for hour in parsed.hours for minute in parsed.minutes
        )

    def _five_fields(self) -> str:
        return NICKNAMES.get(self.expression, self.expression)

    def _matches(self, after: datetime) -> "CronSim":
        packages.require()
        return packages.cronsim.CronSim(self._five_fields(), after)


JobSchedule = Every | Cron


def _moment_of(local: datetime) -> int:
    return int(local.timestamp()) * SECOND


def _moments_showing(wall: datetime, zone: tzinfo) -> Iterator[int]:
    """When the zone's clocks show `wall`: never if a change skips it, twice if one repeats it."""
    first = _moment_of(wall.replace(tzinfo=zone, fold=0))
    second = _moment_of(wall.replace(tzinfo=zone, fold=1))
    if first <= second:  # For a skipped time they are the other way round (PEP 495).
        yield from {first, second}


def next_times(schedule: JobSchedule, moment: int, count: int) -> list[int]:
    times = []
    for _ in range(count):
        moment = schedule.next_after(moment)
        times.append(moment)
    return times


def default_grace(schedule: JobSchedule) -> int:
    """It is at most the time between runs, or the next run's report would hide a missed one."""
    return min(USUAL_GRACE, schedule.shortest_gap())


def _parse_every(text: str) -> int:
    span = parse_span(text)
    if not MINUTE <= span <= YEAR:
        raise ValueError("must be from a minute (1m) to a year (366d)")
    return span


def _parse_grace(text: str) -> int:
    span = parse_span(text)
    if span > YEAR:
        raise ValueError("must be at most a year (366d)")
    return span


EVERY = (
    fields.text("every", 64, _parse_every)
    .optional()
    .about("The time between runs, such as 15m or 24h, from a minute to a year.")
)
CRON = (
    fields.text("cron", MAX_EXPRESSION, parse_expression)
    .optional()
    .about("When the job runs, as five fields of cron, or as @daily and its like.")
)
TZ = (
    fields.text("tz", 64, parse_zone)
    .optional()
    .about("The IANA time zone of cron, such as Europe/Berlin. It is UTC at first.")
)
GRACE = (
    fields.text("grace", 64, _parse_grace)
    .optional()
    .about("How late a report may be. By default an hour, or the time between runs if less.")
)


def choose_schedule(
    every: int | None,
    cron: str | None,
    tz: str | None,
    now: int,
    current: JobSchedule | None = None,
) -> JobSchedule:
    """Combine the fields of a call. What is left out stays as in `current`. Raises Invalid."""
    if every is not None and cron is not None:
        raise Invalid("Give either every or cron, and not both.", field="every")
    if every is not None:
        chosen: JobSchedule = Every(every)
    elif cron is not None:
        chosen = Cron(cron, current.zone if current else DEFAULT_ZONE)
    elif current is not None:
        chosen = current
    else:
        raise Invalid("A new monitor needs a schedule: give every or cron.", field="every")

    if isinstance(chosen, Cron):
        return _checked(Cron(chosen.expression, tz or chosen.zone), now)
    if tz is not None:
        raise Invalid("tz goes with cron. A span is the same in every zone.", field="tz")
    return chosen


def _checked(cron: Cron, now: int) -> Cron:
    packages.require()
    try:
        first_run = cron.search(now)
    except packages.cronsim.CronSimError:  # Each field is valid, so no month has such a day.
        first_run = None
    if first_run is None:
        raise Invalid(
            f"cron never fires: no time in {cron.zone} matches {cron.expression}.", field="cron"
        )
    return cron
