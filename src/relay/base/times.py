"""Times are whole milliseconds since 1970 inside relay, and ISO 8601 on the wire."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NewType

Time = NewType("Time", str)  # as it goes out

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_NAMED_UTC = re.compile(r" ?(Z|UTC|GMT)\Z")
_SPACE_BEFORE_OFFSET = re.compile(r" (?=[+-][0-9:]+\Z)")
_EXAMPLE = "2026-12-30T09:15:00Z"
_AGE = re.compile(r"([0-9]{1,6}) ?(s|m|h|d|w)")
_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}


class Clock:
    """Read once for each input, and never set back.

    Cloudflare's clock moves only after I/O and can step back, so no rule may depend on the
    difference between two readings.
    """

    def __init__(self, read: Callable[[], int]) -> None:
        self._read = read
        self.now = 0

    def tick(self) -> int:
        self.now = max(self.now, self._read())
        return self.now


def next_midnight(now: int) -> int:
    return (now // DAY + 1) * DAY


def next_hour(at: int) -> int:
    """Rounds up to a whole hour."""
    return -(-at // HOUR) * HOUR


def format_time(at: int) -> Time:
    moment = _EPOCH + at * _MILLISECOND
    return Time(moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"))


def format_optional_time(at: int | None) -> Time | None:
    return None if at is None else format_time(at)


def format_duration(duration: int) -> str:
    """For a person: 1.5 s, or 1:02:03."""
    if duration < MINUTE:
        return f"{duration / SECOND:.1f} s"
    return str(timedelta(seconds=duration // SECOND))


def parse_time(text: str) -> int:
    """Raises ValueError, with words that can follow a field's name."""
    tidy = _SPACE_BEFORE_OFFSET.sub("", _NAMED_UTC.sub("Z", text.strip().upper()))
    try:
        moment = datetime.fromisoformat(tidy)
        if moment.tzinfo is not None:
            return (moment.astimezone(UTC) - _EPOCH) // _MILLISECOND
    except (ValueError, OverflowError):
        raise ValueError(f"must be an ISO 8601 time, such as {_EXAMPLE}") from None
    raise ValueError(f"is ambiguous without a time zone: add Z or an offset, as in {_EXAMPLE}")


def parse_moment(text: str) -> Callable[[int], int]:
    """A time, a date in UTC, or an age such as 7d. The result turns now into that moment."""
    tidy = text.strip().lower()
    if age := _AGE.fullmatch(tidy):
        return lambda now: now - int(age[1]) * _UNITS[age[2]]
    with suppress(ValueError):
        midnight = (date.fromisoformat(tidy) - _EPOCH.date()).days * DAY
        return lambda now: midnight
    if not re.match(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}", tidy):
        raise ValueError(f"must be an age such as 2d or 90m, a date, or a time such as {_EXAMPLE}")
    at = parse_time(text)
    return lambda now: at
