"""Finding in Slack's history the messages that rang no bell, or whose bell has expired."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from decimal import Decimal
from typing import NoReturn

from relay.sources.slack import bell_in
from relay_client.slack.dispatcher import Dispatcher
from relay_client.slack.history import Conversation
from relay_client.slack.progress import Progress
from relay_client.slack.reader import Reader
from relay_client.slack.web_api import Unavailable
from relay_client.types import Bell, Json

# Each round starts this long before the last began: history lags, and this clock may be wrong.
OVERLAP_SEC = 600
# The first round waits for the stream's hello, so that a gap there does not start a second.
FIRST_WAIT_SEC = 5
AFTER_OUTAGE_SEC = 900  # An incomplete round is repeated even where rounds are not regular.
MOST_HELD = 1000  # messages in memory, to be put in order. A conversation with more is read again.
# Slack allows about 50 reads a minute. After a burst, catching up leaves half of them to bells.
BURST, PACE_SEC = 25, 2.4

log = logging.getLogger(__name__)


class CatchUp:
    def __init__(
        self, reader: Reader, dispatcher: Dispatcher, progress: Progress, clock: Callable[[], float]
    ) -> None:
        self._reader = reader
        self._dispatcher = dispatcher
        self._progress = progress
        self._clock = clock
        self._asked, self._done = asyncio.Event(), asyncio.Event()

    async def soon(self, wait_sec: float) -> None:
        """Ask for a round, and wait at most this long for it to end."""
        self._done.clear()
        self._asked.set()
        await _within(wait_sec, self._done.wait)

    async def keep_up(self, every_sec: float | None) -> NoReturn:
        wait: float | None = FIRST_WAIT_SEC
        while True:
            await _within(wait, self._asked.wait)
            self._asked.clear()
            began = self._clock()
            if complete := await self._round():
                since = Decimal(f"{began - OVERLAP_SEC:.6f}")
                self._progress.since = max(self._progress.since, since)
                self._progress.save()
            if not self._asked.is_set():
                self._done.set()
            wait = every_sec if complete else every_sec or AFTER_OUTAGE_SEC

    async def _round(self) -> bool:
        """Whether Slack answered for every conversation."""
        outage = None
        try:
            for count, where in enumerate(await self._reader.conversations()):
                await asyncio.sleep(0 if count < BURST else PACE_SEC)
                try:
                    await self._conversation(where)
                except Unavailable as error:
                    outage = error
        except Unavailable as error:
            outage = error
        if outage:
            log.warning("%s Catching up will start from the same time again.", outage)
        return outage is None

    async def _conversation(self, where: Conversation) -> None:
        since = self._progress.since
        while True:
            missed = await self._oldest_missed(where, since)
            for bell, message in missed:
                await self._dispatcher.submit(bell, self._reader.envelopes(bell, message, where))
            if len(missed) < MOST_HELD:
                return
            since = Decimal(missed[-1][0].ts)

    async def _oldest_missed(self, where: Conversation, since: Decimal) -> list[tuple[Bell, Json]]:
        held: dict[Decimal, tuple[Bell, Json]] = {}
        async for message in self._reader.said_after(where, since):
            bell = _bell_for(message, where.id)
            if (
                bell
                and not self._progress.has_seen(bell)
                and self._reader.envelopes(bell, message, where)
            ):
                held[Decimal(bell.ts)] = bell, message
                if len(held) > MOST_HELD:
                    del held[max(held)]
        return [held[ts] for ts in sorted(held)]


def _bell_for(message: Json, channel: str) -> Bell | None:
    """The bell that the relay would have rung, by its own rules."""
    event = message | {"type": "message", "channel": channel}
    if not bell_in({"type": "event_callback", "event": event}):
        return None
    is_reply = message.get("thread_ts", message["ts"]) != message["ts"]
    return Bell(0, channel, message["ts"], message["thread_ts"] if is_reply else None)


async def _within(seconds: float | None, wait: Callable[[], Awaitable[object]]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wait()
