"""The lists. Each is a table with the keys that act on it."""

import time

from rich.text import Text
from textual import work
from textual.binding import Binding
from textual.message import Message
from textual.timer import Timer

from relay.sources.api import identifier
from relay_cli import display
from relay_cli.display import Record, phrases, tables
from relay_cli.display.tables import Columns
from relay_cli.target import host_of
from relay_cli.tui import details
from relay_cli.tui.dialogs import Ask, Confirm, Details, NewKey
from relay_cli.tui.polling import Polling
from relay_cli.tui.table import Rows
from relay_client import Relay, RelayError


def _fault_in_id(text: str) -> str | None:
    """By the relay's own rule for a source, which is also the rule for an app's id."""
    try:
        identifier("id").read(text)
    except ValueError as reason:
        return str(reason)
    return None


class Pane(Rows):
    BINDINGS = [Binding("enter", "select_cursor", "Open")]
    COLUMNS: Columns
    caption = ""

    class Changed(Message):
        """The caption has changed."""

    def __init__(self, relay: Relay, name: str) -> None:
        super().__init__(self.COLUMNS)
        self.relay = relay
        self.id = name

    def describe(self, caption: str) -> None:
        self.caption = caption
        self.post_message(self.Changed())

    def complain(self, error: object) -> None:
        self.notify(display.plain(error), severity="error", markup=False)

    def on_data_table_row_selected(self) -> None:
        if self.chosen:
            self._open(self.chosen)

    @work(exclusive=True, group="open")
    async def _open(self, item: Record) -> None:
        try:
            self.app.push_screen(Details(await self.details(item)))
        except RelayError as error:
            self.complain(error)

    async def details(self, item: Record) -> Text:
        raise NotImplementedError


class Polled(Pane):
    """A list that no stream carries, and so is read again while it is on show."""

    def __init__(self, relay: Relay, name: str) -> None:
        super().__init__(relay, name)
        self._polling = Polling()
        self._next_poll: Timer | None = None

    def on_key(self) -> None:
        if self._polling.hurry():
            self._poll_later()

    def reload(self) -> None:
        self._polling.hurry()
        self._poll()

    def _poll_later(self) -> None:
        if self._next_poll:
            self._next_poll.stop()
        self._next_poll = self.set_timer(self._polling.next_wait(time.time()), self._poll_if_shown)

    def _poll_if_shown(self) -> None:
        if self.display and self.app.app_focus:
            self._poll()
        elif self.display:
            self._poll_later()

    @work(exclusive=True, group="reload")
    async def _poll(self) -> None:
        try:
            await self.read()
        except RelayError as error:
            self._polling.obey(error.retry_after_ms, time.time())
            self.describe(f"{self.caption.removesuffix(' (stale)')} (stale)")
        self._poll_later()

    async def read(self) -> None:
        raise NotImplementedError


class Registry(Polled):
    BINDINGS = [
        Binding("n", "register", "Register"),
        Binding("r", "change('Rotate')", "Rotate"),
        Binding("x", "change('Revoke')", "Revoke"),
    ]
    COLUMNS = tables.APPS
    caption = "Apps"

    async def read(self) -> None:
        self.show((await self.relay.list_apps())["apps"])
        self.describe("Apps")

    async def details(self, item: Record) -> Text:
        return await details.of_app(self.relay, item)

    async def _ask_for_id(self) -> str | None:
        """Ask until the id is valid. None means that the user gave up."""
        question, app_id = "The new app's id: lowercase letters, digits, hyphens", ""
        while True:
            typed = await self.app.push_screen_wait(Ask(question, app_id))
            if not typed:
                return None
            app_id = typed.lower()
            fault = _fault_in_id(app_id)
            if not fault:
                return app_id
            question = f"The id {fault}."

    @work
    async def action_register(self) -> None:
        app_id = await self._ask_for_id()
        if app_id is None:
            return
        name = await self.app.push_screen_wait(Ask("Its name", app_id))
        if name is None:
            return
        try:
            self.app.push_screen(NewKey(await self.relay.register_app(app_id, name or None)))
        except RelayError as error:
            self.complain(error)
        self.reload()

    @work
    async def action_change(self, verb: str) -> None:
        app = self.chosen
        if app is None:
            return
        if app["revoked_at"]:
            self.complain(f"{app['id']} was revoked, which is for good.")
            return
        question = f"{host_of(self.relay.url)}: {verb} {app['name']} ({app['id']})?"
        if not await self.app.push_screen_wait(Confirm(question)):
            return
        try:
            if verb == "Rotate":
                self.app.push_screen(NewKey(await self.relay.rotate_app(app["id"])))
            else:
                await self.relay.revoke_app(app["id"])
        except RelayError as error:
            self.complain(error)
        self.reload()


class Deliveries(Polled):
    BINDINGS = [Binding("r", "retry", "Retry")]
    COLUMNS = tables.DELIVERIES
    caption = "Deliveries"

    async def read(self) -> None:
        page = await self.relay.list_deliveries(limit=100)
        self.show(page["deliveries"])
        self.describe(f"Deliveries: {phrases.totals(page)}")

    async def details(self, item: Record) -> Text:
        return await details.of_delivery(self.relay, item)

    @work
    async def action_retry(self) -> None:
        delivery = self.chosen
        if delivery is None:
            return
        try:
            retried = await self.relay.retry_delivery(delivery["id"])
            self.notify(phrases.retried(retried))
        except RelayError as error:
            self.complain(error)
        self.reload()
