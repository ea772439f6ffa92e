"""The options that define a monitor. The relay judges their values."""

import logging
import time
from typing import Annotated, TypedDict

import typer
import tzlocal

from relay_client import Misconfigured

Every = Annotated[
    str | None,
    typer.Option(
        metavar="SPAN",
        help="Expect the job this often, such as 15m, 1h30m or 7d, from its last report.",
    ),
]
Cron = Annotated[
    str | None,
    typer.Option(
        metavar="EXPR", help="Expect the job at these times, such as '0 3 * * *' or @daily."
    ),
]
Zone = Annotated[
    str | None,
    typer.Option(
        "--tz",
        metavar="ZONE",
        help="The time zone of --cron, such as Europe/Berlin. By default, this machine's.",
    ),
]
Grace = Annotated[
    str | None,
    typer.Option(
        metavar="SPAN",
        help="How late the report may be, which includes the time that the job takes. By default, "
        "an hour, or the time between runs if that is less.",
    ),
]
# Text, because Typer would refuse a mistyped number before `relay run` could start its job.
Failures = Annotated[
    str | None,
    typer.Option(metavar="COUNT", help="How many failures in a row raise an alert. By default, 1."),
]


class Definition(TypedDict):
    """The arguments of `Relay.put_monitor`."""

    every: str | None
    cron: str | None
    tz: str | None
    grace: str | None
    failures: int | None


def read_definition(
    every: str | None, cron: str | None, tz: str | None, grace: str | None, failures: str | None
) -> Definition:
    """Raises Misconfigured for a mistyped --failures, or a time zone that cannot be found."""
    try:
        count = None if failures is None else int(failures)
    except ValueError:
        raise Misconfigured("--failures must be a whole number, such as 3.") from None
    if cron is not None and tz is None:
        tz = own_zone()
    return Definition(every=every, cron=cron, tz=tz, grace=grace, failures=count)


def own_zone() -> str:
    """This machine's time zone, by its IANA name. A guess would give false alerts."""
    # tzlocal warns of a stale /etc/timezone, and ignores it. Cron would mail that at each run.
    logging.getLogger("tzlocal").setLevel(logging.ERROR)
    try:
        name = tzlocal.get_localzone_name()
    except (LookupError, ValueError, OSError):
        name = None
    if name:
        return name
    if time.timezone == 0 and not time.daylight:  # as in a container that names no zone
        return "UTC"
    raise Misconfigured("This machine does not name its time zone. Give --tz, as in Europe/Berlin.")
