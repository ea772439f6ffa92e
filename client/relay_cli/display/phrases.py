"""Times, counts and states in words, for both sentences and tables."""

import re
from datetime import datetime

from relay_cli.display.text import Record, plain

_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z")  # as the relay writes one
# Only an admin also reads hooks' payloads.
_READS_WITHOUT_A_SCOPE = {"admin": "everything", "user": "all events and bells"}


def local_time(iso: str | None, style: str = "%Y-%m-%d %H:%M") -> str:
    if not iso:
        return ""
    try:
        return datetime.fromisoformat(iso).astimezone().strftime(style)
    except (ValueError, OverflowError, OSError):  # a year that this system's clock cannot hold
        return iso


def with_local_times(sentence: str) -> str:
    return _TIME.sub(lambda found: local_time(found[0]), plain(sentence))


def counted(count: int, one: str, many: str = "") -> str:
    plural = many or f"{one}s"
    return f"{count:,} {one if count == 1 else plural}"


def at_least(record: Record, count: str) -> str:
    """The record's field `count`, with a plus if the relay stopped counting there."""
    return f"{record[count]:,}+" if record[f"{count}_more"] else str(record[count])


def totals(record: Record) -> str:
    return f"{at_least(record, 'pending')} pending, {at_least(record, 'dead')} dead"


def retried(delivery: Record) -> str:
    if delivery["next_at"]:
        return f"Delivery {delivery['id']} is due now."
    return f"Delivery {delivery['id']} waits for its subscription to be resumed."


def recipient(notification: Record) -> str:
    return f"{notification['owner']}'s device" if notification["owner"] else str(notification["to"])


def monitor_state(monitor: Record) -> str:
    if monitor["unwatched_until"]:
        return f"unwatched until {local_time(monitor['unwatched_until'])}"
    return f"down ({monitor['reason']})" if monitor["reason"] else str(monitor["state"])


def next_times(monitor: Record) -> str:
    return ", ".join(local_time(at, "%a %Y-%m-%d %H:%M %Z") for at in monitor["next_times"])


def subscription_state(subscription: Record) -> str:
    state = subscription["state"]
    return "blocked" if subscription["blocked"] and state == "active" else str(state)


def scope(principal: Record) -> str:
    """What an app or a person may read."""
    if principal.get("revoked_at"):
        return "nothing"
    tier = principal.get("tier", "app")  # The list of apps leaves it out.
    if principal["sources"] is None:
        return _READS_WITHOUT_A_SCOPE.get(tier, "all events")
    # An agent gets no bells, whichever channels its scope names.
    channels = [] if tier == "agent" else principal["channels"]
    return ", ".join(principal["sources"] + channels) or "nothing"
