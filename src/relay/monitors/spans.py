"""Spans of time as people write them, such as 15m, 1h30m or 2 days."""

import re

from relay.base.times import DAY, HOUR, MINUTE, SECOND

YEAR = 366 * DAY  # the longer kind, so that a yearly job is never late in a leap year

_UNITS = {
    name: length
    for length, names in {
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
        YEAR: "y year years",
    }.items()
    for name in names.split()
}
_PART = re.compile(r"([0-9]{1,9})\s*([a-z]+)\s*")
_PARTS = re.compile(f"(?:{_PART.pattern})+")


def parse_span(text: str) -> int:
    """Raises ValueError, with words that can follow a field's name."""
    tidy = text.strip().lower()
    if tidy == "0":
        return 0
    parts = _PART.findall(tidy)
    if not _PARTS.fullmatch(tidy) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError("must be a whole number with a unit, such as 90s, 15m, 1h30m or 7d")
    return sum(int(count) * _UNITS[unit] for count, unit in parts)


def format_span(span: int) -> str:
    """In the largest unit, up to days, that needs no fraction."""
    for unit in "dhm":
        if span and span % _UNITS[unit] == 0:
            return f"{span // _UNITS[unit]}{unit}"
    return f"{span // SECOND}s"
