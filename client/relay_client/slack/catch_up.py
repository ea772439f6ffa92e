"""Finding in Slack's history the messages that rang no bell, or whose bell has expired.

A round lists the bot's conversations and reads each from `Progress.since`. That time moves on only
after a round in which Slack never failed. What Slack refuses to show keeps an earlier time of its
own, in `Progress.behind`, since the refusal may last for good.
"""

import asyncio
import logging
from collections.abc import Callable
from decimal import Decimal
from itertools import product
from typing import NamedTuple, NoReturn

from relay.sources.slack import bell_in
from relay_client.slack.dispatcher import Dispatcher
from relay_client.slack.held import HeldMessages
from relay_client.slack.history import Conversation
from relay_client.slack.names import CONVERSATION_TYPES, ConversationType, types_heard
from relay_client.slack.progress import Progress
from relay_client.slack.reader import Reader
from relay_client.slack.web_api import Denied, Unavailable
from relay_client.streams.tasks import wait_until_set
from relay_client.types import Bell, Json

# Each round starts this long before the last began: history lags, and this clock may be wrong.
OVERLAP_SEC = 600
# The first round waits for the stream's hello, so that a gap there does not start a second.
FIRST_WAIT_SEC = 5
AFTER_FAILURE_SEC = 900  # An incomplete round is repeated even where rounds are not regular.
# Messages are put in order in memory. A conversation with more than this is read again.
MOST_SORTED = 1000
# Slack allows about 50 reads a minute. After a burst, catching up leaves half of them to bells.
BURST_CONVERSATIONS = 25
PACE_SEC = 2.4

log = logging.getLogger(__name__)


class _Missed(NamedTuple):
    bell: Bell
    message: Json


class CatchUp:
    def __init__(
        self,
        reader: Reader,
        dispatcher: Dispatcher,
        held: HeldMessages,
        progress: Progress,
        clock: Callable[[], float],
    ) -> None:
        self._reader = reader
        self._selection = reader.selection
        self._dispatcher = dispatcher
        self._held = held
        self._progress = progress
        self._clock = clock
        self._asked = asyncio.Event()
        self._done = asyncio.Event()
        self.may_begin = asyncio.Event()  # set once it is known which events the app gets
        self.no_bell_waits = asyncio.Event()  # cleared while the stream's next step is handled
        self.no_bell_waits.set()

    def request_round(self) -> asyncio.Event:
        """Ask for a round. The event that this returns is set when that round has ended."""
        self._done.clear()
        self._asked.set()
        return self._done

    async def keep_up(self, every_sec: float | None) -> NoReturn:
        """Run a round whenever one is asked for, and every `every_sec` unless that is None."""
        wait: float | None = FIRST_WAIT_SEC
        await self.may_begin.wait()
        while True:
            await wait_until_set(self._asked, wait)
            await self._dispatcher.wait_for_turn(self.no_bell_waits)
            self._asked.clear()
            is_complete = await self._round()
            if not self._asked.is_set():
                self._done.set()
            wait = AFTER_FAILURE_SEC if every_sec is None and not is_complete else every_sec

    async def _round(self) -> bool:
        """Run one round, and return whether it was complete."""
        began, progress = self._clock(), self._progress
        earliest = min([progress.since, *progress.behind.values()])
        heard = types_heard(self._selection.events_at(float(earliest)))
        try:
            behind = await self._read_all(self._reader, heard)
            if progress.outages.kept and self._selection.wanted.events is None:
                # The first message of any other type may have come during an outage. An app that
                # lacks a type's scopes does not subscribe to it, so refusals are no problem here.
                others = [each for each in CONVERSATION_TYPES if each not in heard]
                await self._read_all(self._reader.quiet(), others)
        except Unavailable as failure:
            log.warning("%s Catching up will start from the same time again.", failure)
            return False
        finally:
            self._held.report()
        progress.since = max(progress.since, Decimal(f"{began - OVERLAP_SEC:.6f}"))
        progress.behind = behind
        progress.outages.forget_before(float(progress.since))
        progress.save()
        return True

    async def _read_all(self, reader: Reader, types: list[ConversationType]) -> dict[str, Decimal]:
        """Read the conversations of these types, and return what Slack refused to show.

        If Slack fails on one, the rest are read before Unavailable is raised.
        """
        behind: dict[str, Decimal] = {}
        try:
            starts = await self._list(reader, types, behind)
        except Denied as denial:
            raise Unavailable(
                f"Slack refuses to list the app's conversations ({denial})."
            ) from None
        failure = None
        for count, (where, since) in enumerate(starts.items()):
            await asyncio.sleep(0 if count < BURST_CONVERSATIONS else PACE_SEC)
            try:
                await self._read(reader, where, since)
            except Denied:
                behind[where.id] = since
            except Unavailable as error:
                failure = error
        if failure:
            raise failure
        return behind

    async def _list(
        self, reader: Reader, types: list[ConversationType], behind: dict[str, Decimal]
    ) -> dict[Conversation, Decimal]:
        """Return each conversation, and when to read it from. A refused list goes in `behind`."""
        progress = self._progress
        starts: dict[Conversation, Decimal] = {}
        listed_ids: set[str] = set()  # Two of an organisation's workspaces can share a channel.
        for workspace, of_type in product(await reader.workspaces(), types):
            list_name = f"{workspace} {of_type.listed_as}" if workspace else of_type.listed_as
            since = progress.behind.get(list_name, progress.since)
            try:
                listed = await reader.conversations(of_type, workspace)
            except Denied as denial:
                # A missing scope, or one workspace's refusal, leaves the other lists readable.
                if not (denial.needed or workspace):
                    raise
                behind[list_name] = since
                continue
            for where in listed:
                if where.id not in listed_ids:
                    listed_ids.add(where.id)
                    starts[where] = min(since, progress.behind.get(where.id, since))
        return starts

    async def _read(self, reader: Reader, where: Conversation, since: Decimal) -> None:
        while True:
            missed = await self._oldest_missed(reader, where, since)
            for bell, message in missed:
                envelopes = self._selection.envelopes(bell, message, where)
                held_for = self._held.admit(self._selection.in_doubt(bell, message, where))
                await self._dispatcher.submit(bell, envelopes, held_for)
            if len(missed) < MOST_SORTED:
                return
            since = Decimal(missed[-1].bell.ts)

    async def _oldest_missed(
        self, reader: Reader, where: Conversation, since: Decimal
    ) -> list[_Missed]:
        """Return up to MOST_SORTED of the messages that the app has not had, oldest first."""
        selection = self._selection
        by_time: dict[Decimal, _Missed] = {}
        async for message in reader.said_after(where, since):
            bell = _bell_for(message, where.id)
            if bell is None or self._progress.has_seen(bell):
                continue
            is_wanted = bool(selection.envelopes(bell, message, where))
            if is_wanted or selection.in_doubt(bell, message, where):
                by_time[Decimal(bell.ts)] = _Missed(bell, message)
                if len(by_time) > MOST_SORTED:
                    del by_time[max(by_time)]
        return [by_time[ts] for ts in sorted(by_time)]


def _bell_for(message: Json, channel: str) -> Bell | None:
    """Return the bell that the relay would have rung, if any. Its seq is 0, since none rang."""
    event = message | {"type": "message", "channel": channel}
    if not bell_in({"type": "event_callback", "event": event}):
        return None
    is_reply = message.get("thread_ts", message["ts"]) != message["ts"]
    return Bell(0, channel, message["ts"], message["thread_ts"] if is_reply else None)
