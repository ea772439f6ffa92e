"""The budget's one rule, and the classes of work that it applies to. This does no I/O.

    An account may go on while what it has used is less than its factor times what is left.

Network switches share a buffer in this way (Choudhury and Hahne's dynamic threshold). With a factor
of 4, one account alone can use four fifths. The rest stays for those who have used little.

Some work has a reserve to go on with, once the rule stops it. The same rule divides each reserve.
"""

from enum import StrEnum
from typing import NamedTuple

from relay.base.records import OWN_SOURCE, SLACK_SOURCE
from relay.base.settings import Settings
from relay.base.times import SECOND


class Resource(StrEnum):
    """Its value is the setting that limits it."""

    WRITES = "RELAY_DAILY_ROWS"
    READS = "RELAY_DAILY_READS"
    BYTES = "RELAY_MAX_BYTES"


def has_room(used: float, factor: float, left: float) -> bool:
    return used < factor * left


# An account is the id of a principal or a hook, or one of these.
SLACK, ITSELF, ANONYMOUS = SLACK_SOURCE, OWN_SOURCE, ""
BACKGROUND, ERASER = "relay/background", "relay/erasing"
FAILURES = "failures"  # the operation under which a reserve counts an account's failed work


def deliveries_of(app: str) -> str:
    return f"{app}/deliveries"


def devices_of(person: str) -> str:
    return f"{person}/devices"


def notification_number(notification_id: int) -> str:
    """Each chat is an account, so that one that is flooded or broken holds up no other."""
    return f"{ITSELF}/notification-{notification_id}"


def pings_of(owner: str) -> str:
    return f"{owner}/pings"


def monitor_named(monitor_id: str) -> str:
    """Each of an admin's monitors is an account, so that one in a loop silences no other."""
    return f"{ITSELF}/monitor-{monitor_id}"


def part_of(account: str, operation: str) -> str:
    """The name under which a reserve counts one operation of an account."""
    return f"{account} {operation}"


def account_of(part: str) -> str:
    """The reverse of `part_of`. An account's own name comes back unchanged."""
    return part.partition(" ")[0]


def bells_of(principal: str) -> str:
    """Replays of bells are an account, so that a token's other reads cannot get them refused."""
    return f"{principal}/bells"


# Slack is never refused. It has these rows on top of the limits, and any more count against them.
SLACK_ALLOWANCE = {Resource.WRITES: 25_000, Resource.READS: 1_000_000}
# The free plan leaves more room above the limit on reads, so reserves take more of it.
OUTSIDE_SCALE = {Resource.WRITES: 1, Resource.READS: 2}


class Reserve(NamedTuple):
    """Rows that some work may still use once the rule has stopped it.

    The sizes are rows written under the default limit, and scale with each daily limit.
    """

    name: str
    factor: float
    inside: int = 0  # This much of the limit is kept for it, while anything could need it.
    outside: int = 0  # This much comes on top of the limit.
    only_under: int | None = None  # It is for accounts that have used less than this in all.
    at_once: float = 1  # This share is there from midnight, and the rest comes evenly over the day.
    every: int = 0  # Work that draws on it starts only at multiples of this time.
    by_operation: bool = False  # Each thing that an account does has a part of its own.
    failures_factor: float = 0  # Work that fails is a part of its own, and both must have room.


DEFAULT_ROWS = int(Settings.daily_rows.default)

# Some senders never retry, and nor do most jobs that ping. With a factor of 1, several floods at
# once still leave as much for the quiet ones as each of them got.
HOOKS_RESERVE = Reserve("hooks", factor=1, inside=10_000, only_under=3000)
# Fifty deliveries sent together cost as much as one sent alone. Batches are 7.5 minutes apart, so
# that none is ten minutes late even if the alarm is. One failure costs as much as five batches.
BATCHES_RESERVE = Reserve(
    "batches",
    factor=4,
    failures_factor=0.125,
    inside=6000,
    outside=4000,
    at_once=0.75,
    every=450 * SECOND,
)
# An alert is needed most on the day when the budget is spent. Its message costs about three rows.
ALERTS_RESERVE = Reserve("alerts", factor=1, failures_factor=0.125, inside=1500, outside=300)
# One operation of one account gets about 180 rows, so a script that rotates can still be paused.
SAFETY_RESERVE = Reserve("safety", factor=0.15, outside=1400, by_operation=True)
# One deletion can spend the whole safety reserve, and an admin must still sign in to revoke.
SIGN_IN_RESERVE = Reserve("sign-ins", factor=0.5, outside=300)
# A client that cannot refresh its OAuth token cannot read either. Once an hour is 24 rows a day.
REFRESH_RESERVE = Reserve("refreshes", factor=0.25, outside=500)


class WorkClass(NamedTuple):
    """Its factor for each resource. 0 stands for no limit."""

    writes: float = 0
    reads: float = 0
    bytes: float = 0
    reserve: Reserve | None = None


# Work that writes also reads a little. A high factor lets it go on when searches are refused.
_INCIDENTAL = 8

FREE = WorkClass()  # It reads a few rows, and either writes none or can be done only once.
READING = WorkClass(reads=4)
CHANGING = WorkClass(writes=4, reads=_INCIDENTAL)
POSTING = CHANGING._replace(bytes=4)
HOOK = POSTING._replace(reserve=HOOKS_RESERVE)
ERASING = CHANGING._replace(reserve=HOOKS_RESERVE)
PINGING = CHANGING._replace(reserve=HOOKS_RESERVE)
SAFETY = CHANGING._replace(reserve=SAFETY_RESERVE)
SIGNING_IN = CHANGING._replace(reserve=SIGN_IN_RESERVE)
REFRESHING = CHANGING._replace(reserve=REFRESH_RESERVE)
SAFETY_SCREEN = READING._replace(reserve=SAFETY_RESERVE)  # It leads to an operation of SAFETY.
BULK = WorkClass(writes=3, reads=3)
BULK_READING = WorkClass(reads=3)
IMPORTING = BULK._replace(bytes=3)
DELIVERING = WorkClass(writes=1, reads=_INCIDENTAL, reserve=BATCHES_RESERVE)
ALERTING = DELIVERING._replace(reserve=ALERTS_RESERVE)
