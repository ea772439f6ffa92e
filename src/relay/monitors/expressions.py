"""Cron expressions as people type them, and what is wrong with one."""

from datetime import datetime

from relay.monitors import packages

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# The name of each field, and the values that it takes.
_FIELDS = {
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day of the month": "1 to 31",
    "month": "1 to 12 or jan to dec",
    "day of the week": "0 to 7 or sun to sat",
}
ANY_TIME = datetime(2000, 1, 1)  # cronsim parses an expression only along with a time


def parse_expression(text: str) -> str:
    """The expression in lowercase, with single spaces.

    It raises ValueError, with a message that can follow a field's name.
    """
    fields = text.lower().split()
    tidy = " ".join(fields)
    if not (tidy.isascii() and tidy.isprintable()):
        raise ValueError("must be plain ASCII, such as 0 3 * * *")
    if tidy.startswith("@"):
        _check_nickname(tidy)
    else:
        _check_count(len(fields))
        for position, field in enumerate(fields):
            _check_field(position, field)
    return tidy


def _check_nickname(nickname: str) -> None:
    if nickname == "@reboot":
        raise ValueError("cannot be @reboot, which names no time at which to expect the job")
    if nickname not in NICKNAMES:
        raise ValueError(f"must be five fields, or one of {', '.join(NICKNAMES)}")


def _check_count(count: int) -> None:
    if count != len(_FIELDS):
        advice = ". Leave out any seconds, year or command" if count > len(_FIELDS) else ""
        raise ValueError(f"must have five fields ({', '.join(_FIELDS)}), not {count}{advice}")


def _check_field(position: int, field: str) -> None:
    """Each is tried alone, because cronsim also calls the 30th a bad day if the month lacks it."""
    packages.require()
    alone = ["*"] * len(_FIELDS)
    alone[position] = field
    try:
        packages.cronsim.CronSim(" ".join(alone), ANY_TIME)
    except packages.cronsim.CronSimError:
        name, values = list(_FIELDS.items())[position]
        raise ValueError(
            f"has {field} for the {name}, which takes *, {values}, "
            "and lists, rising ranges and steps of those"
        ) from None
