"""The screens and forms for monitors."""

import re
from collections.abc import Mapping
from contextlib import suppress

from relay.actions import monitors
from relay.base.errors import Conflict, NotFound
from relay.base.jsontext import Json
from relay.base.web import Response
from relay.http.page.confirming import ask
from relay.http.page.context import PageContext
from relay.http.page.submitting import Form, as_typed
from relay.monitors.listing import MonitorWithRuns

_LOOKS_LIKE_CRON = re.compile(r"[*@]|^(\S+\s+){4}")  # It has a * or an @, or at least five fields.


def listing(page: PageContext) -> Response:
    listed = page.call(monitors.list_monitors)
    return page.render("monitors.html", listed=listed, manages=page.may(monitors.put_monitor))


def one(page: PageContext) -> Response:
    found = page.call(monitors.get_monitor, page.in_path)
    return page.render("monitor.html", monitor=found, manages=page.may(monitors.put_monitor))


def _confirm_rotation(page: PageContext) -> Response:
    page.require(monitors.rotate_monitor)
    found = page.call(monitors.get_monitor, page.in_path)
    return ask(page, "Rotate", f"the ping URL of {found.id}", "The old one stops working at once.")


def _confirm_removal(page: PageContext) -> Response:
    page.require(monitors.remove_monitor)
    found = page.call(monitors.get_monitor, page.in_path)
    consequence = "Its runs and its output are deleted, and no one is told if its job fails."
    return ask(page, "Remove", f"the monitor {found.id}", consequence)


def _definition(typed: Mapping[str, str]) -> Json:
    """The form has one field for either kind of schedule, and its zone is filled in for both."""
    given = as_typed(typed)
    schedule = given.pop("schedule", "")
    if _LOOKS_LIKE_CRON.search(schedule):
        return given | {"cron": schedule}
    given.pop("tz", None)
    return given | {"every": schedule or None}


def _require_new(page: PageContext, given: Json) -> None:
    """The same action changes a monitor, which Add must not do by a slip."""
    page.require(monitors.put_monitor)
    with suppress(NotFound):
        found = page.call(monitors.get_monitor, {"id": given.get("id")})
        raise Conflict(f"{found.id} exists already. Open it to change it.", field="id")


def _defined(monitor: MonitorWithRuns) -> str:
    first, second, third = monitor.next_times
    expected = f"{monitor.id} is expected at {first}, {second} and {third}."
    return f"{expected} {monitor.notice}" if monitor.notice else expected


ADD = Form(monitors.put_monitor, _defined, listing, _definition, _require_new)
DEFINE = Form(monitors.put_monitor, _defined, one, _definition)
PAUSE = Form(monitors.pause_monitor, lambda monitor: f"{monitor.id} is {monitor.state}.")
ROTATE = Form(
    monitors.rotate_monitor, lambda monitor: f"{monitor.id} has a new ping URL.", _confirm_rotation
)
REMOVE = Form(monitors.remove_monitor, lambda _: "Removed the monitor.", _confirm_removal)
