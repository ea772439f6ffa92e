"""A model of Debian's cron daemon, which wakes each minute. It shares no code with relay.

As cron(8) has it, the daemon compares the wall clock with the last minute that it ran. After a
jump forward it runs the fixed-time jobs of the minutes that were skipped. After a jump back it runs
only wildcard jobs, until the clock has caught up.
"""

from datetime import datetime
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo


def _values(field, low, high):
    values = set()
    for term in field.split(","):
        span, _, step = term.partition("/")
        first, _, last = span.replace("*", f"{low}-{high}").partition("-")
        values.update(range(int(first), int(last or first) + 1, int(step or 1)))
    return values


@cache
def _wall_minutes(zone_name, start, end):
    """What the wall clock shows in each minute, as minutes since 1970."""
    with files("tzdata").joinpath("zoneinfo", zone_name).open("rb") as file:
        zone = ZoneInfo.from_file(file)
    shown = []
    for quarter in range(start, end, 15):  # Clocks change only on a quarter of an hour.
        wall = quarter + int(
            datetime.fromtimestamp(quarter * 60, zone).utcoffset().total_seconds() // 60
        )
        shown += range(wall, wall + 15)
    return shown


def runs_of(expression, zone_name, start, end):
    """When it runs a job, in milliseconds. Days of the month and months must be *."""
    minute, hour, day, month, weekday = expression.split()
    assert day == month == "*"
    of_day = {h * 60 + m for h in _values(hour, 0, 23) for m in _values(minute, 0, 59)}
    weekdays = _values(weekday, 0, 6)
    is_wild = minute.startswith("*") or hour.startswith("*")

    def matches(wall):
        return wall % 1440 in of_day and (wall // 1440 + 4) % 7 in weekdays  # from a Thursday

    first = start // 60_000
    shown = _wall_minutes(zone_name, first, end // 60_000)
    runs, ran_through = [], shown[0]
    for real, wall in enumerate(shown[1:], first + 1):
        if is_wild or wall == ran_through + 1:
            is_due = matches(wall)
        else:
            is_due = any(map(matches, range(ran_through + 1, wall + 1)))
        if wall > ran_through:
            ran_through = wall
        if is_due:
            runs.append(real * 60_000)
    return runs
