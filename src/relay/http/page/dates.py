"""On the page, a date means that whole day in the reader's zone, which is how rows show times."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, timezone

# page.js sends the reader's offsets from UTC, in minutes, where the first day starts and where the
# last one ends. They differ across a change of the clocks. Without it, rows show UTC too.
_ZONE = re.compile(r"(-?[0-9]{1,3}),(-?[0-9]{1,3})")


def time_range(asked: Mapping[str, str]) -> dict[str, str | None]:
    """`since` and `until`, as the actions take them."""
    zone = _ZONE.fullmatch(asked.get("zone", ""))
    at_start, at_end = map(int, zone.groups()) if zone else (0, 0)
    return {
        "since": _midnight(asked.get("since"), at_start, days_later=0),
        "until": _midnight(asked.get("until"), at_end, days_later=1),
    }


def _midnight(typed: str | None, offset: int, *, days_later: int) -> str | None:
    """Anything but a date is left for the action to read, or to refuse."""
    try:
        day = date.fromisoformat(typed or "") + timedelta(days=days_later)
    except (ValueError, OverflowError):
        return typed
    return datetime.combine(day, time(), timezone(timedelta(minutes=offset))).isoformat()
