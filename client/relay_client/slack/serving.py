"""Running a Slack app on a relay: its events from bells, beside its live requests.

`RelayHandler` and `relay forward --slack` are both this, each with a `SlackApp` of its own.
"""

import logging
from collections.abc import Callable
from contextlib import aclosing
from functools import partial

from relay_client.api import Relay
from relay_client.slack.apps import AppDown, AppFailed, SlackApp
from relay_client.slack.dispatcher import STOP_SEC
from relay_client.slack.events import SlackEvents
from relay_client.slack.live_requests import LiveDispatcher
from relay_client.slack.reader import identify
from relay_client.slack.web_api import Client
from relay_client.streams.live import (
    Deadline,
    Declined,
    LiveReply,
    LiveRequest,
    LiveSocket,
    TooLate,
)
from relay_client.streams.tasks import side_by_side

__all__ = [
    "STOP_SEC",
    "AppDown",
    "AppFailed",
    "Deadline",
    "Declined",
    "LiveReply",
    "LiveRequest",
    "SlackApp",
    "SlackEvents",
    "TooLate",
    "serve",
]

_LIVE, _BELLS = "live requests", "bells"

log = logging.getLogger(__name__)


async def serve(
    relay: Relay,
    app: SlackApp,
    events: SlackEvents | None,
    client: Client | None,
    on_tried: Callable[[], object] = lambda: None,
) -> None:
    """Run until cancelled, and then give the app STOP_SEC to finish.

    The app gets the live requests of the installation whose token `client` has. Without a client
    it gets every installation's, and without `events` it gets nothing from bells. `on_tried` is
    called once, when each stream has connected or been found down.
    """
    untried = {_LIVE, _BELLS} if events else {_LIVE}

    def report(stream: str, connected: bool, detail: str) -> None:
        if connected:
            log.info("Connected to %s for %s.", relay.url, stream)
        else:
            log.warning("Not connected for %s. %s", stream, detail)
        if untried == {stream}:
            on_tried()
        untried.discard(stream)

    async def answer_live() -> None:
        installation = await identify(client) if client else None
        async with aclosing(LiveDispatcher(app, installation)) as requests:
            await LiveSocket(relay.session, requests.respond, partial(report, _LIVE)).run()

    loops = [answer_live()]
    if events:
        loops.append(events.feed(app.handle, partial(report, _BELLS)))
    await side_by_side(*loops)
