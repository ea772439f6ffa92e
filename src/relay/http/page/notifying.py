"""The screens and forms for notifications. A URL that was typed is never shown again."""

from relay.actions import notifications
from relay.base.web import Response
from relay.deliveries.notifications.listing import NotificationView
from relay.http.page.confirming import ask
from relay.http.page.context import PageContext
from relay.http.page.forms import tested, with_headers
from relay.http.page.submitting import Form


def listing(page: PageContext) -> Response:
    found = page.call(notifications.list_notifications).notifications
    return page.render("notifications.html", notifications=found)


def one(page: PageContext) -> Response:
    found = page.call(notifications.get_notification, page.in_path)
    return page.render("notification.html", notification=found)


def _confirm_removal(page: PageContext) -> Response:
    found = page.call(notifications.get_notification, page.in_path)
    to = f"{found.owner}'s device" if found.owner else found.to
    return ask(page, "Remove", f"notification {found.id}", f"Nothing more is sent to {to}.")


def _added(new: NotificationView) -> str:
    return new.notice or f"Added notification {new.id}. Send a test, to see that it arrives."


def _edited(edited: NotificationView) -> str:
    return edited.notice or f"Notification {edited.id} is {edited.state}, and goes to {edited.to}."


ADD = Form(notifications.add_notification, _added, listing, with_headers)
EDIT = Form(notifications.edit_notification, _edited, one, with_headers)
TEST = Form(notifications.test_notification, tested)
REMOVE = Form(
    notifications.remove_notification, lambda _: "Removed the notification.", _confirm_removal
)
