"""Other people's text, made safe for a terminal, and the columns that lists of things have."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from rich.text import Text

from relay.base.times import format_duration

Record = Mapping[str, Any]  # any answer of the API
Columns = dict[str, Callable[[Record], object]]

# Escape codes, and the marks that would turn the rest of a line around.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z")
_RUN_MARKS = {"succeeded": "✓", "failed": "✗", "missed": "·", "unfinished": "…"}


def plain(value: object) -> str:
    return "" if value is None else _UNSAFE.sub("\ufffd", str(value))


def plain_lines(content: bytes) -> str:
    """Any bytes as text that keeps its lines and tabs."""
    text = content.decode(errors="replace").replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: found[0] if found[0] in "\n\t" else "\ufffd", text)


def cell(value: object) -> Text:
    """A Text, so that Rich does not read it as markup."""
    return Text(plain(value))


def safe_json(value: object, indent: int | None = None) -> str:
    """Equal JSON, in which nothing can act on a terminal."""
    text = json.dumps(
        value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":")
    )
    return _UNSAFE.sub(lambda found: "\n" if found[0] == "\n" else f"\\u{ord(found[0]):04x}", text)


def local_time(iso: str | None, style: str = "%Y-%m-%d %H:%M") -> str:
    try:
        return datetime.fromisoformat(iso).astimezone().strftime(style) if iso else ""
    except (ValueError, OverflowError, OSError):  # a year that this system's clock cannot hold
        return str(iso)


def with_local_times(sentence: str) -> str:
    return _TIME.sub(lambda found: local_time(found[0]), plain(sentence))


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def at_least(record: Record, count: str) -> str:
    """With a plus where counting stopped."""
    return f"{record[count]:,}+" if record[f"{count}_more"] else str(record[count])


def totals(record: Record) -> str:
    return f"{at_least(record, 'pending')} pending, {at_least(record, 'dead')} dead"


def retried(delivery: Record) -> str:
    if delivery["next_at"]:
        return f"Delivery {delivery['id']} is due now."
    return f"Delivery {delivery['id']} waits for its subscription to be resumed."


def _content(subscription: Record) -> str:
    words = [f'"{subscription["q"]}"'] if subscription["q"] else []
    return " and ".join([*words, *subscription["where"]])


def recipient(notification: Record) -> str:
    return f"{notification['owner']}'s device" if notification["owner"] else str(notification["to"])


def _sent_by(notification: Record) -> str:
    names = [f"{name} {notification[name]}" for name in ("source", "kind") if notification[name]]
    described = ", ".join(filter(None, [*names, _content(notification)]))
    return "every alert" if described == "source relay, alert=true" else described


def monitor_state(monitor: Record) -> str:
    if monitor["unwatched_until"]:
        return f"unwatched until {local_time(monitor['unwatched_until'])}"
    return f"down ({monitor['reason']})" if monitor["reason"] else str(monitor["state"])


def _schedule(monitor: Record) -> str:
    return (
        f"{monitor['cron']} in {monitor['tz']}" if monitor["cron"] else f"every {monitor['every']}"
    )


def next_times(monitor: Record) -> str:
    return ", ".join(local_time(at, "%a %Y-%m-%d %H:%M %Z") for at in monitor["next_times"])


def subscription_state(subscription: Record) -> str:
    state = subscription["state"]
    return "blocked" if subscription["blocked"] and state == "active" else str(state)


def _delivered(delivery: Record) -> object:
    if delivery["range"]:
        return f"{at_least(delivery, 'count')} in a range"
    return delivery["event_id"] or "bell"


def _next_attempt(delivery: Record) -> str:
    waits_for = delivery["waits_for"]
    return f"on {waits_for}" if waits_for else local_time(delivery["next_at"])


def _state(principal: Record) -> str:
    return "revoked" if principal["revoked_at"] else "active"


def scope(principal: Record) -> str:
    if principal.get("revoked_at"):
        return "nothing"
    if principal["sources"] is None:
        return "everything"
    return ", ".join(principal["sources"] + principal["channels"]) or "nothing"


def _hook_state(hook: Record) -> str:
    if hook["problem"] or not hook["scheme"]:
        return str(hook["problem"] or "removed")
    if refused := hook["refused"]:
        return f"refused a webhook at {local_time(refused['at'])} ({refused['status']})"
    return "rotating" if hook["rotating"] else "active"


EVENTS: Columns = {
    "Id": lambda event: event["id"],
    "Time": lambda event: local_time(event["received_at"]),
    "Source": lambda event: event["source"],
    "Kind": lambda event: event["kind"],
    "Subject": lambda event: event["subject"],
    "Summary": lambda event: event["summary"],
}
SOURCES: Columns = {
    "Source": lambda source: source["source"],
    "Events": lambda source: source["count"],
    "Last": lambda source: local_time(source["last_at"]),
    "Kinds": lambda source: ", ".join(
        [f"{kind['kind']} ({kind['count']})" for kind in source["kinds"]]
        + [f"{source['more_kinds']} more"] * bool(source["more_kinds"])
    ),
}
HOOKS: Columns = {
    "Id": lambda hook: hook["id"],
    "Scheme": lambda hook: hook["scheme"],
    "Last event": lambda hook: hook["last_event_id"] or "none",
    "Received": lambda hook: local_time(hook["last_event_at"]),
    "State": _hook_state,
    "URL": lambda hook: hook["url"],
}
APPS: Columns = {
    "Id": lambda app: app["id"],
    "State": _state,
    "Key issued": lambda app: local_time(app["rotated_at"] or app["created_at"]),
    "Reads": scope,
    "Name": lambda app: app["name"],
}
PEOPLE: Columns = {
    "Id": lambda person: person["id"],
    "State": _state,
    "Token issued": lambda person: local_time(person["rotated_at"] or person["created_at"]),
    "Tier": lambda person: person["tier"],
    "Reads": scope,
}
SUBSCRIPTIONS: Columns = {
    "Id": lambda subscription: subscription["id"],
    "App": lambda subscription: subscription["app"],
    "Source": lambda subscription: subscription["source"] or "any",
    "Kind": lambda subscription: subscription["kind"] or "any",
    "Only": _content,
    "State": subscription_state,
    "Pending": lambda subscription: at_least(subscription, "pending"),
    "Dead": lambda subscription: at_least(subscription, "dead"),
    "Format": lambda subscription: subscription["format"],
    "URL": lambda subscription: subscription["url"],
}
SUBSCRIPTION: Columns = {
    **SUBSCRIPTIONS,
    "Headers": lambda subscription: ", ".join(subscription["headers"]) or "none",
    "Last success": lambda subscription: local_time(subscription["last_success_at"]) or "none",
    "Last error": lambda subscription: subscription["last_error"] or "none",
}
NOTIFICATIONS: Columns = {
    "Id": lambda notification: notification["id"],
    "Name": lambda notification: notification["name"],
    "To": recipient,
    "Format": lambda notification: notification["format"],
    "Sends": _sent_by,
    "State": lambda notification: notification["state"],
    "Pending": lambda notification: at_least(notification, "pending"),
    "Dead": lambda notification: at_least(notification, "dead"),
}
NOTIFICATION: Columns = {
    **NOTIFICATIONS,
    **{name: SUBSCRIPTION[name] for name in ("Headers", "Last success", "Last error")},
}
MONITORS: Columns = {
    "Id": lambda monitor: monitor["id"],
    "State": monitor_state,
    "Schedule": _schedule,
    "Last success": lambda monitor: local_time(monitor["last_success_at"]) or "never",
    "Due by": lambda monitor: local_time(monitor["due_at"]),
    "Last runs": lambda monitor: "".join(_RUN_MARKS[outcome] for outcome in monitor["recent"]),
}
MONITOR: Columns = {
    **{name: read for name, read in MONITORS.items() if name != "Last runs"},
    "Grace": lambda monitor: monitor["grace"],
    "Down after": lambda monitor: counted(monitor["failures"], "failure"),
    "Expected": next_times,
    "Owner": lambda monitor: monitor["owner"],
    "Ping URL": lambda monitor: monitor["ping_url"] or "not shown to this token",
}
RUNS: Columns = {
    "Time": lambda run: local_time(run["at"], "%Y-%m-%d %H:%M:%S"),
    "Outcome": lambda run: run["outcome"],
    "Exit status": lambda run: run["exit_status"],
    "Took": lambda run: None if run["duration_ms"] is None else format_duration(run["duration_ms"]),
}
ATTEMPTS: Columns = {
    "Time": lambda attempt: local_time(attempt["at"], "%Y-%m-%d %H:%M:%S"),
    "Seq": lambda attempt: "test" if attempt["seq"] is None else attempt["seq"],
    "Status": lambda attempt: attempt["status"],
    "Took": lambda attempt: f"{attempt['duration_ms']:,} ms",
    "Error": lambda attempt: attempt["error"],
    "Response": lambda attempt: " ".join((attempt["response"] or "").split()),
}
DELIVERIES: Columns = {
    "Id": lambda delivery: delivery["id"],
    "App": lambda delivery: delivery["app"],
    "Sid": lambda delivery: delivery["subscription_id"],
    "Event": _delivered,
    "Status": lambda delivery: delivery["status"],
    "Tries": lambda delivery: delivery["attempt"],
    "Error": lambda delivery: delivery["last_error"],
    "Next": _next_attempt,
}
DELIVERY: Columns = {
    **DELIVERIES,
    "Time": lambda delivery: local_time(delivery["at"]),
    "Subject": lambda delivery: delivery["subject"],
    "URL": lambda delivery: delivery["url"],
}
