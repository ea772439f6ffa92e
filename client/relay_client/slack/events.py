"""Slack's events, rebuilt from a relay's bells and from Slack's history. It needs slack_sdk.

async with Relay(url, token) as relay:
    await SlackEvents(relay, WebClient(bot_token)).run(handle)
"""

import time
from collections.abc import Callable, Iterable
from contextlib import aclosing
from pathlib import Path

from relay.base.records import BELL_KINDS
from relay.sources.slack import CHANNEL
from relay_client.api import Relay
from relay_client.errors import Misconfigured
from relay_client.slack import names
from relay_client.slack.catch_up import CatchUp
from relay_client.slack.dispatcher import Dispatcher, Handler
from relay_client.slack.progress import Progress
from relay_client.slack.reader import Reader, Wanted
from relay_client.slack.web_api import Client
from relay_client.streams.cursor import Position
from relay_client.streams.stream import OnConnection, Stream
from relay_client.streams.tasks import side_by_side
from relay_client.types import Bell

__all__ = ["SlackEvents"]

DEFAULT_CURSOR = "slack.cursor"
# Slack gives up on a relay that is down for 5 minutes, and no gap shows that.
DEFAULT_CATCH_UP_SEC = 900
DEFAULT_CONCURRENCY = 5  # as many listeners as Bolt runs at once
# After a gap, bells wait this long for the older messages that catching up finds.
GAP_WAIT_SEC = 30


class SlackEvents:
    """Slack's envelopes for one app: `client` is its WebClient or AsyncWebClient.

    `events` names the app's event subscriptions, `channels` limits them, and `own` lets the app's
    own posts through. `concurrency` handlers run at once. Slack's history is read for what was
    missed every `catch_up_sec`. Raises Misconfigured for a value that it cannot use.
    """

    def __init__(
        self,
        relay: Relay,
        client: Client,
        *,
        cursor: str | Path | None = DEFAULT_CURSOR,
        events: Iterable[str] = names.BELL_EVENTS,
        channels: Iterable[str] = (),
        own: bool = False,
        concurrency: int = DEFAULT_CONCURRENCY,
        catch_up_sec: float | None = DEFAULT_CATCH_UP_SEC,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if concurrency < 1:
            raise Misconfigured("concurrency must be 1 or more.")
        if catch_up_sec is not None and catch_up_sec <= 0:
            raise Misconfigured("catch_up_sec must be more than 0, or None for no regular rounds.")
        self._session = relay.session
        self._client = client
        self._cursor = Path(cursor).expanduser().absolute() if cursor else None
        self._wanted = Wanted(
            names.chosen("events", events, names.BELL_EVENTS),
            tuple(map(_channel_id, names.split(channels))),
            own,
        )
        self._concurrency = concurrency
        self._catch_up_sec = catch_up_sec
        self._clock = clock

    async def run(
        self,
        handle: Handler,
        on_connection: OnConnection | None = None,
    ) -> None:
        """Call `handle(envelope)` for each event, until cancelled. If it raises, it is retried.

        Raises a RelayError if Slack or the relay refuses its token, or the cursor is unusable.
        """
        began = self._clock()
        reader = await Reader.open(self._client, self._wanted, self._clock)
        stream = Stream(
            self._session,
            "bell",
            kind=BELL_KINDS,
            channel=self._wanted.channels or None,
            on_connection=on_connection,
        )
        async with (
            Progress.kept_in(self._cursor, reader.app.user_id, began) as progress,
            aclosing(
                Dispatcher(handle, reader.read, progress, self._concurrency, self._clock)
            ) as dispatcher,
        ):
            catch_up = CatchUp(reader, dispatcher, progress, self._clock)
            await side_by_side(
                _follow(stream, progress.position, dispatcher, catch_up),
                catch_up.keep_up(self._catch_up_sec),
                dispatcher.keep_retrying(),
            )


async def _follow(
    stream: Stream, start: Position, dispatcher: Dispatcher, catch_up: CatchUp
) -> None:
    is_first = True
    async with aclosing(stream.steps(start)) as steps:
        async for frame, position in steps:
            if frame and frame["type"] == "gap":
                await catch_up.soon(GAP_WAIT_SEC)
            elif frame:
                await dispatcher.submit(Bell.from_frame(frame))
            elif is_first:  # The relay may have been down while this was not running.
                await catch_up.soon(0)
            is_first = False
            dispatcher.reach(position)


def _channel_id(given: str) -> str:
    try:
        return str(CHANNEL.read(given))
    except ValueError as reason:
        raise Misconfigured(f"channels cannot have {given}. Each {reason}.") from None
