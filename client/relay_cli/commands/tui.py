"""`relay tui`: opening the terminal UI."""

import sys

from relay_cli.app import app, connected
from relay_cli.context import Context
from relay_client import Misconfigured


@connected(app, admin=True, signs="last")
async def tui(context: Context) -> None:
    """Open a terminal UI that shows events live, and manages apps and deliveries.

    Move with the arrows or j and k, open a row with Enter, and go back with Escape. / searches, and
    q leaves. For an admin, p shows the apps and d the deliveries. The bottom line lists the other
    keys.
    """
    from relay_cli.tui.app import RelayApp  # Textual is slow to import.

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Misconfigured("relay tui needs a terminal. In a script, use `relay listen --events`.")
    await RelayApp(context.relay, await context.relay.me()).run_async()
