"""The status line: what /health has to warn of. It takes no room while all is well."""

from contextlib import suppress

from textual import work
from textual.widgets import Static

from relay_cli.display import cell
from relay_client import Relay, RelayError

POLL_SEC = 120  # Each call wakes the Durable Object, so they are far apart.


class Warnings(Static):
    def __init__(self, relay: Relay, *, may_ask: bool) -> None:
        super().__init__()
        self._relay = relay
        self._may_ask = may_ask
        self.sentences: list[str] = []
        self.display = False

    def on_mount(self) -> None:
        if self._may_ask:
            self.reload()
            self.set_interval(POLL_SEC, self._reload_if_focused)

    def _reload_if_focused(self) -> None:
        if self.app.app_focus:
            self.reload()

    @work(exclusive=True)
    async def reload(self) -> None:
        with suppress(RelayError):  # The bar above shows an outage.
            report = await self._relay.health()
            self.sentences = [*report["problems"].values(), *report["warnings"]]
            count = len(self.sentences)
            prefix = f"{count} warnings: " if count > 1 else ""
            self.update(cell(prefix + " ".join(self.sentences)))
            self.display = bool(count)
            self.refresh_bindings()
