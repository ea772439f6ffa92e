"""Time zones, by their IANA names.

They are read from the tzdata package even where the system has its own, so that tests and the
Worker follow the same rules.
"""

from datetime import UTC, tzinfo
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

from relay.monitors import packages

DEFAULT_ZONE = "UTC"


def parse_zone(text: str) -> str:
    """The name as IANA spells it. Raises ValueError, with words that can follow a field's name."""
    typed = "_".join(text.lower().split())
    names = _names_by_lowercase()
    if typed in names:
        return names[typed]
    city = typed.rpartition("/")[2]
    for lowercase, name in names.items():
        if lowercase.endswith(f"/{city}"):
            raise ValueError(f"is not the name of a time zone, but {name} is")
    raise ValueError("must be the name of an IANA time zone, such as Europe/Berlin or UTC")


@cache
def zone_named(name: str) -> tzinfo:
    """`name` is one that `parse_zone` gave."""
    if name == DEFAULT_ZONE:
        return UTC
    with (_folder() / "zoneinfo" / name).open("rb") as file:
        return ZoneInfo.from_file(file, key=name)


@cache
def _names_by_lowercase() -> dict[str, str]:
    return {name.lower(): name for name in (_folder() / "zones").read_text("ascii").split()}


def _folder() -> Path:
    packages.require()
    return Path(packages.tzdata.__file__).parent
