"""The columns that each kind of record is shown with, by the command and by the terminal UI.

A column is a heading, and a function that reads its value from a record. Whoever draws the value
makes it safe for a terminal.
"""

from collections.abc import Callable

from relay.base.times import format_duration
from relay_cli.display.phrases import (
    at_least,
    counted,
    local_time,
    monitor_state,
    next_times,
    recipient,
    scope,
    subscription_state,
)
from relay_cli.display.text import Record

Columns = dict[str, Callable[[Record], object]]

_RUN_MARKS = {"succeeded": "✓", "failed": "✗", "missed": "·", "unfinished": "…"}


def _content_filter(subscription: Record) -> str:
    words = [f'"{subscription["q"]}"'] if subscription["q"] else []
    return " and ".join([*words, *subscription["where"]])


def _what_it_sends(notification: Record) -> str:
    names = [f"{name} {notification[name]}" for name in ("source", "kind") if notification[name]]
    described = ", ".join(filter(None, [*names, _content_filter(notification)]))
    # This is the filter that a notification gets when it is given none.
    return "every alert" if described == "source relay, alert=true" else described


def _schedule(monitor: Record) -> str:
    if monitor["cron"]:
        return f"{monitor['cron']} in {monitor['tz']}"
    return f"every {monitor['every']}"


def _kinds(source: Record) -> str:
    kinds = [f"{kind['kind']} ({kind['count']})" for kind in source["kinds"]]
    if source["more_kinds"]:
        kinds.append(f"{source['more_kinds']} more")
    return ", ".join(kinds)


def _oauth_client(person: Record) -> str:
    """A client chooses its own name, so the host that its access went to stands beside it."""
    client = person["oauth"]
    if not client:
        return ""
    expired = ", expired" if client["expired"] and not person["revoked_at"] else ""
    return f"{client['client_name']} at {client['redirect_host']}{expired}"


def _delivered(delivery: Record) -> object:
    if delivery["range"]:
        return f"{at_least(delivery, 'count')} in a range"
    return delivery["event_id"] or "bell"


def _next_attempt(delivery: Record) -> str:
    waits_for = delivery["waits_for"]
    return f"on {waits_for}" if waits_for else local_time(delivery["next_at"])


def _state(principal: Record) -> str:
    return "revoked" if principal["revoked_at"] else "active"


def _hook_state(hook: Record) -> str:
    if hook["problem"]:
        return str(hook["problem"])
    if not hook["scheme"]:
        return "removed"
    refusal = hook["refused"]
    if refusal:
        return f"refused a webhook at {local_time(refusal['at'])} ({refusal['status']})"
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
    "Kinds": _kinds,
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
PEOPLE_WITH_CLIENTS: Columns = {**PEOPLE, "OAuth client": _oauth_client}
SUBSCRIPTIONS: Columns = {
    "Id": lambda subscription: subscription["id"],
    "App": lambda subscription: subscription["app"],
    "Source": lambda subscription: subscription["source"] or "any",
    "Kind": lambda subscription: subscription["kind"] or "any",
    "Only": _content_filter,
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
    "Sends": _what_it_sends,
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
