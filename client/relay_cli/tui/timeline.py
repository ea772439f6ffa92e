"""The newest events that match a search, kept up to date from the stream."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict, dataclass

from rich.text import Text
from textual import work
from textual.binding import Binding
from textual.message import Message

from relay.base.limits import MAX_PAGE
from relay_cli.display import Record, phrases, tables
from relay_cli.tui import details
from relay_cli.tui.dialogs import Ask
from relay_cli.tui.panes import Pane
from relay_cli.tui.search import HINT, Search
from relay_client import Gap, Refused, RelayError
from relay_client.retrying import reconnecting

REDRAW_SEC = 0.1  # A burst is drawn once, not once an event.


class Timeline(Pane):
    BINDINGS = [Binding("slash", "search", "Search"), Binding("m", "more", "Look further")]
    COLUMNS = {
        "Time": lambda event: phrases.local_time(event["received_at"], "%d %b %H:%M"),
        **{name: tables.EVENTS[name] for name in ("Source", "Kind", "Subject", "Summary")},
    }

    @dataclass
    class Connection(Message):
        state: str

    def on_mount(self) -> None:
        self._search = Search()
        self._events: list[Record] = []
        self._unsearched_below: int | None = None  # the id at which a search stopped early
        self.set_interval(REDRAW_SEC, self._redraw)
        self._follow(self._search)

    async def details(self, item: Record) -> Text:
        return await details.of_event(self.relay, item)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "more" or self._unsearched_below is not None

    def _redraw(self) -> None:
        self.show(self._events, stay_on_top=True)
        caption = f"Timeline: {self._search.typed}" if self._search.typed else "Timeline"
        if self._unsearched_below is not None:
            caption += " (m looks further back)"
        elif not self._events:
            caption += " (no events)"
        if caption != self.caption:
            self.describe(caption)

    def _take_page(self, page: Record, newer: list[Record]) -> None:
        self._events = (newer + page["events"])[:MAX_PAGE]
        self._unsearched_below = page["next"] if len(self._events) < MAX_PAGE else None
        self.refresh_bindings()

    @work(exclusive=True, group="follow")
    async def _follow(self, search: Search) -> None:
        loads = reconnecting(
            lambda: self._load_and_stream(search),
            on_loss=lambda error: self.post_message(self.Connection("reconnecting")),
        )
        try:
            async with aclosing(loads):
                async for _ in loads:
                    pass
        except RelayError as error:
            is_shut_out = isinstance(error, Refused) and error.status in (401, 403)
            self.post_message(self.Connection("signed out" if is_shut_out else "stopped"))
            self.complain(error)

    async def _load_and_stream(self, search: Search) -> AsyncGenerator[None]:
        """Yields once the list is loaded, and ends when it has to be loaded again."""
        connections = 0

        def on_connection(connected: bool, detail: str) -> None:
            nonlocal connections
            if connected:
                connections += 1
            self.post_message(self.Connection("live" if connected else "reconnecting"))

        filters = search.filters
        newest = await self.relay.latest_event_id()
        page = await self.relay.list_events(**filters, limit=MAX_PAGE, before=newest + 1)
        self._take_page(page, newer=[])
        yield
        stream = self.relay.events(
            q=filters.get("q"),
            where=filters.get("where"),
            source=filters.get("source"),
            kind=filters.get("kind"),
            after=newest,
            on_connection=on_connection,
        )
        async with aclosing(stream) as events:
            async for event in events:
                if isinstance(event, Gap):
                    # The first connection's gap is what was pruned before the list was loaded.
                    # Loading it again would only meet that gap again.
                    if connections > 1:
                        return
                elif search.spans(event.received_at):
                    self._events = [asdict(event), *self._events[: MAX_PAGE - 1]]

    @work
    async def action_search(self) -> None:
        typed = await self.app.push_screen_wait(Ask(HINT, self._search.typed))
        if typed is None:
            return
        search = Search.parse(typed)
        try:  # Below the first id there is nothing to read, so this only checks the filters.
            await self.relay.list_events(**search.filters, before=1)
        except RelayError as error:
            self.complain(error)
            return
        self.workers.cancel_group(self, "more")
        self._search, self._unsearched_below = search, None
        self._follow(search)

    @work(exclusive=True, group="more")
    async def action_more(self) -> None:
        try:
            page = await self.relay.list_events(
                **self._search.filters, limit=MAX_PAGE, before=self._unsearched_below
            )
        except RelayError as error:
            self.complain(error)
        else:
            self._take_page(page, self._events)
