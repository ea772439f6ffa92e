"""Screens that ask or show one thing. Text goes in as Text, so that none of it is markup."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Static

from relay_cli.display import Record, cell, plain


class Ask(ModalScreen[str | None]):
    BINDINGS = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, question: str, value: str = "") -> None:
        super().__init__()
        self.question, self._value = question, value

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(cell(self.question))
            yield Input(self._value)
        yield Footer()

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self.dismiss(message.value.strip())


class Confirm(ModalScreen[bool]):
    BINDINGS = [
        Binding("y,Y", "dismiss(True)", "Yes"),
        Binding("n,N,escape", "dismiss(False)", "No"),
    ]

    def __init__(self, question: str) -> None:
        super().__init__()
        self.question = f"{question} y/n"

    def compose(self) -> ComposeResult:
        yield Static(cell(self.question), classes="dialog")
        yield Footer()


class NewKey(ModalScreen[None]):
    BINDINGS = [Binding("c", "copy", "Copy"), Binding("escape,q", "dismiss", "Done")]

    def __init__(self, app: Record) -> None:
        super().__init__(classes="whole")
        self._title, self._key = f"The key for {app['name']} ({app['id']})", app["key"]

    def compose(self) -> ComposeResult:
        yield Static(Text(plain(self._title), "bold"))
        yield Static(cell(self._key), id="key")
        yield Static("relay does not store it. Once you leave this screen, it is gone.")
        yield Footer()

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._key)
        self.notify("Copied, if your terminal allows it. Else select it with Shift held.")

    def on_unmount(self) -> None:
        self.app._clipboard = ""  # Textual's own copy, which any input could paste


class Details(ModalScreen[None]):
    BINDINGS = [
        Binding("escape,q,enter", "dismiss", "Back"),
        Binding("j", "scroll(1)", show=False),
        Binding("k", "scroll(-1)", show=False),
    ]

    def __init__(self, text: Text) -> None:
        super().__init__(classes="whole")
        self._text = text

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(self._text)
        yield Footer()

    def action_scroll(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)
