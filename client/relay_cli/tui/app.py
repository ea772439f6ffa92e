"""The frame around the lists: who is asking, the connection, and moving between them."""

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import ContentSwitcher, Footer, Static

from relay_cli.display import Record, cell
from relay_cli.target import host_of
from relay_cli.tui.dialogs import Details
from relay_cli.tui.health import Warnings
from relay_cli.tui.panes import Deliveries, Pane, Polled, Registry
from relay_cli.tui.timeline import Timeline
from relay_client import Relay

ADMIN_KEYS = ("p", "d", "n", "r", "x")
CONNECTION_STYLES = {
    "live": "green",
    "reconnecting": "yellow",
    "signed out": "red",
    "stopped": "red",
}


class RelayApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        Binding("p", "registry", "Apps"),
        Binding("p,escape", "timeline", "Timeline"),
        Binding("d", "deliveries", "Deliveries"),
        Binding("w", "warnings", "Warnings"),
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False),
    ]
    CSS = """
    #bar { height: 1; padding: 0 1; background: $panel; }
    #caption { width: 1fr; text-style: bold; text-wrap: nowrap; text-overflow: ellipsis; }
    #who, #connection { width: auto; margin-left: 2; }
    Warnings { height: 1; padding: 0 1; color: $warning; }
    Warnings { text-wrap: nowrap; text-overflow: ellipsis; }
    ContentSwitcher, Pane { height: 1fr; }
    Ask, Confirm { align: center middle; }
    .dialog { width: 70; max-width: 100%; height: auto; padding: 1 2; background: $panel; }
    .dialog Input { margin-top: 1; }
    .whole { background: $background; }
    .whole > Static, .whole > VerticalScroll { margin: 1 2 0 2; }
    #key { color: $accent; }
    """

    def __init__(self, relay: Relay, me: Record) -> None:
        super().__init__()
        self._relay = relay
        self._me = me
        self._is_admin = me["tier"] == "admin"
        self._shown = "timeline"
        self._warnings = Warnings(relay, may_ask=me["tier"] in ("user", "admin"))

    def compose(self) -> ComposeResult:
        name, tier = self._me["name"], self._me["tier"]
        with Horizontal(id="bar"):
            yield Static(id="caption")
            who = tier if name in (None, tier) else f"{name} ({tier})"
            yield Static(cell(f"{who} at {host_of(self._relay.url)}"), id="who")
            yield Static("connecting", id="connection")
        with ContentSwitcher(initial=self._shown):
            yield Timeline(self._relay, "timeline")
            if self._is_admin:
                yield Registry(self._relay, "registry")
                yield Deliveries(self._relay, "deliveries")
        yield self._warnings
        yield Footer()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "registry":
                return self._is_admin and self._shown == "timeline"
            case "timeline":
                return self._shown != "timeline"
            case "deliveries":
                return self._is_admin and self._shown != "deliveries"
            case "warnings":
                return bool(self._warnings.sentences)
        return True

    def on_key(self, event: events.Key) -> None:
        if event.key in ADMIN_KEYS and not self._is_admin and len(self.screen_stack) == 1:
            self.notify(f"{event.key} is for admins.", severity="warning")

    def action_timeline(self) -> None:
        self._switch_to("timeline")

    def action_registry(self) -> None:
        self._switch_to("registry")

    def action_deliveries(self) -> None:
        self._switch_to("deliveries")

    def action_warnings(self) -> None:
        self.push_screen(Details(Text("\n\n").join(map(cell, self._warnings.sentences))))

    def _switch_to(self, name: str) -> None:
        self._shown = self.query_one(ContentSwitcher).current = name
        pane = self.query_one(f"#{name}", Pane).focus()
        if isinstance(pane, Polled):
            pane.reload()
        self.on_pane_changed()

    def on_pane_changed(self) -> None:
        caption = self.query_one(f"#{self._shown}", Pane).caption
        self.query_one("#caption", Static).update(cell(caption))

    def on_timeline_connection(self, change: Timeline.Connection) -> None:
        self.query_one("#connection", Static).update(
            Text(f"● {change.state}", CONNECTION_STYLES[change.state])
        )
