"""Slack's events, rebuilt from a relay's bells and from Slack's history. It needs slack_sdk.

async with Relay(url, token) as relay:
    await SlackEvents(relay, WebClient(bot_token)).run(handle)
"""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing
from pathlib import Path

from relay.base.records import BELL_KINDS
from relay.sources.slack import CHANNEL
from relay_client.api import Relay
from relay_client.errors import Misconfigured
from relay_client.slack import names
from relay_client.slack.apps import Handle
from relay_client.slack.catch_up import CatchUp
from relay_client.slack.dispatcher import Dispatcher
from relay_client.slack.held import HeldMessages
from relay_client.slack.history import History
from relay_client.slack.progress import Progress
from relay_client.slack.reader import Reader, identify
from relay_client.slack.selection import Selection, Wanted
from relay_client.slack.web_api import Client, WebApi, call_either
from relay_client.streams.cursor import Position
from relay_client.streams.stream import OnConnection, Stream
from relay_client.streams.tasks import side_by_side
from relay_client.types import Bell, Json

__all__ = ["SlackEvents"]

DEFAULT_CURSOR = "slack.cursor"
# Slack gives up on a relay that is down for 5 minutes, and no gap shows that.
DEFAULT_CATCH_UP_SEC = 900
DEFAULT_CONCURRENCY = 5  # as many listeners as Bolt runs at once

GAP = (
    "The relay no longer has some bells that this app had not received. Catching up will find "
    "their messages, but edits, deletions, reactions and replies in old threads may be lost. "
    "RELAY_RETENTION_SEC says how long bells are kept."
)

NEW_KIND = (
    "The relay has now seen Slack send %s, so catching up covers that too. An earlier one is lost "
    "if it came while both the relay and this app were down. The option `events` or --hear "
    "prevents that."
)

log = logging.getLogger(__name__)


class SlackEvents:
    """Slack's envelopes for one app: `client` is its WebClient or AsyncWebClient.

    `events` names the app's event subscriptions, which by default are those that the relay has seen
    Slack send. `channels` limits them, and `own` lets the app's own posts through. `concurrency`
    handlers run at once. Slack's history is read for what was missed every `catch_up_sec`. Raises
    Misconfigured for a value that it cannot use.
    """

    def __init__(
        self,
        relay: Relay,
        client: Client,
        *,
        cursor: str | Path | None = DEFAULT_CURSOR,
        events: Iterable[str] | None = None,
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
            events=None if events is None else names.chosen("events", events, names.BELL_EVENTS),
            channels=tuple(map(_channel_id, names.split(channels))),
            own=own,
        )
        self._concurrency = concurrency
        self._catch_up_sec = catch_up_sec
        self._clock = clock

    async def run(
        self,
        handle: Callable[[Json], object],
        on_connection: OnConnection | None = None,
    ) -> None:
        """Call `handle(envelope)` for each event, until cancelled. If it raises, it is retried.

        Raises a RelayError if Slack or the relay refuses its token, or the cursor is unusable.
        """
        await self.feed(lambda envelope, repeats: call_either(handle, envelope), on_connection)

    async def feed(self, handle: Handle, on_connection: OnConnection | None = None) -> None:
        """As `run`, for an async `handle(envelope, repeats)`, which is told of earlier tries."""
        began, wanted = self._clock(), self._wanted
        app = await identify(self._client)
        async with Progress.kept_in(self._cursor, app.user_id, began) as progress:
            history = History(WebApi(self._client), self._clock)
            reader = Reader(history, Selection(app, wanted, progress))
            held = HeldMessages(progress)
            dispatcher = Dispatcher(
                handle, reader.read, held, progress, self._concurrency, self._clock
            )
            catch_up = CatchUp(reader, dispatcher, held, progress, self._clock)

            def hear(heard: Sequence[str], bell: Bell | None = None) -> None:
                """Take the kinds of event that the app gets, and any bell that showed a new one."""
                now = self._clock()
                new_kinds = [kind for kind in heard if not progress.was_heard(kind, now)]
                if new_kinds and wanted.events is None and progress.heard_until is not None:
                    log.info(NEW_KIND, ", ".join(new_kinds))
                progress.hear(heard, now)
                catch_up.may_begin.set()
                if bell:  # A mention is two events, and the other may have been handled already.
                    dispatcher.reopen(bell)
                elif new_kinds:
                    dispatcher.reopen_caught_up()

            def note_connection(connected: bool, detail: str) -> None:
                progress.outages.note_try(connected, self._clock())
                if progress.outages.kept:
                    progress.save()
                if on_connection:
                    on_connection(connected, detail)

            if wanted.events is not None:
                hear(wanted.events)
            elif progress.heard_until is not None:  # The last run's kinds do until the hello.
                catch_up.may_begin.set()
            stream = Stream(
                self._session,
                "bell",
                kind=BELL_KINDS,
                channel=wanted.channels or None,
                on_connection=note_connection,
                on_heard=hear if wanted.events is None else None,
            )
            async with aclosing(dispatcher):
                await side_by_side(
                    _follow(stream, progress.position, dispatcher, catch_up),
                    catch_up.keep_up(self._catch_up_sec),
                    dispatcher.keep_retrying(),
                )


async def _follow(
    stream: Stream, start: Position, dispatcher: Dispatcher, catch_up: CatchUp
) -> None:
    """Dispatch the stream's bells, after the last run's jobs and after catching up on any gap."""
    is_first = True
    async with aclosing(stream.steps(start)) as steps:
        async for frame, position in steps:
            catch_up.no_bell_waits.clear()
            if is_first:
                await dispatcher.wait_for_turn(dispatcher.resumed)
                catch_up.request_round()  # The relay may have been down while this was not running.
                is_first = False
            if frame and frame["type"] == "bell":
                await dispatcher.submit(Bell.from_frame(frame))
            catch_up.no_bell_waits.set()
            if frame and frame["type"] == "gap":
                log.warning(GAP)
                await dispatcher.wait_for_turn(catch_up.request_round())
            dispatcher.reach(position)


def _channel_id(given: str) -> str:
    try:
        return str(CHANNEL.read(given))
    except ValueError as reason:
        raise Misconfigured(f"{given} cannot be used. A channel {reason}.") from None
