"""Finding in Slack's history the messages that rang no bell, or whose bell has expired."""

import asyncio
import logging
from collections.abc import Callable
from decimal import Decimal
from itertools import product
from typing import NoReturn

from relay.sources.slack import bell_in
from relay_client.slack.dispatcher import Dispatcher
from relay_client.slack.history import Conversation
from relay_client.slack.names import types_heard
from relay_client.slack.progress import Progress
from relay_client.slack.reader import Reader
from relay_client.slack.web_api import Denied, Unavailable
from relay_client.streams.tasks import wait_until_set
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
        self.may_begin = asyncio.Event()  # set once it is known which events the app gets
        self.no_bell_waits = asyncio.Event()
        self.no_bell_waits.set()

    def soon(self) -> asyncio.Event:
        """Ask for a round. What this returns is set when that has ended."""
        self._done.clear()
        self._asked.set()
        return self._done

    async def keep_up(self, every_sec: float | None) -> NoReturn:
        wait: float | None = FIRST_WAIT_SEC
        await self.may_begin.wait()
        while True:
            await wait_until_set(self._asked, wait)
            await self._dispatcher.wait_for_turn(self.no_bell_waits)
            self._asked.clear()
            complete = await self._round()
            if not self._asked.is_set():
                self._done.set()
            wait = every_sec if complete else every_sec or AFTER_OUTAGE_SEC

    async def _round(self) -> bool:
        """Whether Slack answered for every conversation. Only then does the place move.

        What Slack refused to show keeps its own place, since it may go on refusing for good.
        """
        began, progress = self._clock(), self._progress
        behind: dict[str, Decimal] = {}
        outage: Exception | None = None
        try:
            for count, (where, since) in enumerate((await self._places(behind)).items()):
                await asyncio.sleep(0 if count < BURST else PACE_SEC)
                try:
                    await self._conversation(where, since)
                except Denied:
                    behind[where.id] = since
                except Unavailable as error:
                    outage = error
        except Unavailable as error:
            outage = error
        except Denied as denial:
            outage = Unavailable(f"Slack refuses to list the app's conversations ({denial}).")
        if outage:
            log.warning("%s Catching up will start from the same time again.", outage)
            return False
        progress.since = max(progress.since, Decimal(f"{began - OVERLAP_SEC:.6f}"))
        progress.behind = behind
        progress.save()
        return True

    async def _places(self, behind: dict[str, Decimal]) -> dict[Conversation, Decimal]:
        """Each conversation, and when to read it from. A refused list is added to `behind`."""
        progress, places = self._progress, dict[str, tuple[Conversation, Decimal]]()
        earliest = min([progress.since, *progress.behind.values()])
        types = types_heard(self._reader.selection.events_at(float(earliest)))
        for workspace, of_type in product(await self._reader.workspaces(), types):
            name = " ".join(filter(None, (workspace, of_type.listed_as)))
            since = progress.behind.get(name, progress.since)
            try:
                listed = await self._reader.conversations(of_type, workspace)
            except Denied as denial:
                if not (denial.needed or workspace):
                    raise
                behind[name] = since
                continue
            for where in listed:  # Two of an organisation's workspaces can share one.
                own_since = min(since, progress.behind.get(where.id, since))
                places.setdefault(where.id, (where, own_since))
        return dict(places.values())

    async def _conversation(self, where: Conversation, since: Decimal) -> None:
        while True:
            missed = await self._oldest_missed(where, since)
            for bell, message in missed:
                envelopes = self._reader.selection.envelopes(bell, message, where)
                await self._dispatcher.submit(bell, envelopes)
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
                and self._reader.selection.envelopes(bell, message, where)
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
