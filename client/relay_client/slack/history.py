"""Reading from Slack what a bell points at, and what was said while no bell rang."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import NamedTuple

from relay_client.slack.names import IM, MPIM, PRIVATE, PUBLIC, ConversationType
from relay_client.slack.web_api import Denied, WebApi
from relay_client.types import Bell, Json

# A bell can outrun Slack's own history. A message that never shows was deleted.
NOT_YET_WAITS_SEC = (0.5, 1, 2, 4)
NOT_YET_AGE_SEC = 60  # Anything older shows at once or never, so a backlog does not wait.
EDIT_MARK_ERROR_SEC = 2  # how much earlier than its event an edit may be marked
# History lists a thread where it began, so replies are found only in threads this recent.
THREADS_SEC = 7 * 86_400
CLOCK_ERROR_SEC = 86_400  # how slow this machine's clock may be
# Conversations are looked up again, and a problem is reported again, after this long.
FORGET_SEC = 3600
MOST_REMEMBERED = 2000  # conversations, and problems

log = logging.getLogger(__name__)


class Conversation(NamedTuple):
    id: str
    type: ConversationType
    is_ext_shared: bool = False
    team_id: str | None = None
    is_guess: bool = False  # True if Slack did not say whether it is public or private

    @classmethod
    def of(cls, channel: Json) -> "Conversation":
        """Read Slack's description of a channel, which may be no more than its id.

        The type is then a guess, since a private channel's id can start with C too.
        """
        initial = channel["id"][0]
        if channel.get("is_mpim"):
            found = MPIM
        elif initial == "D":
            found = IM
        else:
            found = PRIVATE if channel.get("is_private", initial == "G") else PUBLIC
        is_ext_shared, team_id = bool(channel.get("is_ext_shared")), channel.get("context_team_id")
        is_guess = found in (PUBLIC, PRIVATE) and "is_private" not in channel
        return cls(channel["id"], found, is_ext_shared, team_id, is_guess)


class History:
    """Reads Slack, and logs whatever it refuses to show.

    After a refusal, `message` returns None and `conversation` guesses. The other methods, which
    are for catching up, raise Denied.
    """

    def __init__(self, api: WebApi, clock: Callable[[], float], *, is_quiet: bool = False) -> None:
        self._api = api
        self._clock = clock
        self._is_quiet = is_quiet
        self._conversations: dict[str, Conversation] = {}
        self._reported: set[str] = set()
        self._forgot_at = clock()

    def quiet(self) -> "History":
        return History(self._api, self._clock, is_quiet=True)

    async def message(self, bell: Bell) -> Json | None:
        """Return the message as it is now, or None if Slack does not show it."""
        age = self._clock() - float(bell.event_ts or bell.ts)
        is_new = age < NOT_YET_AGE_SEC and bell.kind != "reaction"
        waits = NOT_YET_WAITS_SEC if is_new else ()
        with suppress(Denied), self._reporting(f"read {bell.channel}"):
            found = await self._read(bell)
            for wait in waits:
                if found and not _predates_edit(found, bell):
                    break
                await asyncio.sleep(wait)
                found = await self._read(bell)
            if not found:
                log.info("Slack does not show %s in %s. It may be deleted.", bell.ts, bell.channel)
            return found
        return None

    async def conversation(self, channel: str) -> Conversation:
        self._forget_when_due()
        if channel not in self._conversations:
            found = {"id": channel}
            if not channel.startswith("D"):
                with suppress(Denied), self._reporting(f"look up {channel}"):
                    found = (await self._api.call("conversations.info", channel=channel))["channel"]
            self._conversations[channel] = Conversation.of(found)
        return self._conversations[channel]

    async def workspaces(self) -> list[str]:
        """Return the ids of the workspaces that an organisation's token covers."""
        with self._reporting("list its workspaces, to catch up"):
            return [team["id"] async for team in self._api.items("auth.teams.list", "teams")]

    async def conversations(
        self, of_type: ConversationType, workspace: str | None
    ) -> list[Conversation]:
        """List the bot's conversations of one type, since each type needs a scope of its own."""
        only = {"types": of_type.listed_as, "exclude_archived": "true"}
        if workspace:
            only["team_id"] = workspace
        with self._reporting(f"list its conversations of type {of_type.listed_as}, to catch up"):
            channels = self._api.items("users.conversations", "channels", **only)
            return [Conversation.of(channel) async for channel in channels]

    async def said_after(self, channel: str, since: Decimal, bot: str) -> AsyncIterator[Json]:
        """Yield messages and replies, in no order, and none from before the user `bot` joined."""
        with self._reporting(f"read {channel}"):
            oldest = str(max(since - THREADS_SEC, Decimal(0)))
            # Given `oldest` alone, Slack would page from the old end, and not from the new.
            latest = f"{self._clock() + CLOCK_ERROR_SEC:.6f}"
            period = {"channel": channel, "oldest": oldest, "latest": latest}
            async for top in self._messages("history", **period):
                if top.get("subtype") in ("channel_join", "group_join") and top.get("user") == bot:
                    since = max(since, Decimal(top["ts"]))  # Older messages come after this one.
                if Decimal(top["ts"]) > since:
                    yield top
                if Decimal(top.get("latest_reply", 0)) > since:
                    thread = {"channel": channel, "ts": top["ts"], "oldest": str(since)}
                    async for reply in self._messages("replies", **thread):
                        if reply["ts"] != top["ts"]:
                            yield reply

    async def _read(self, bell: Bell) -> Json | None:
        where = {"channel": bell.channel, "oldest": bell.ts, "latest": bell.ts, "inclusive": "true"}
        # Only `replies` finds a reply, and a reaction's bell does not say whether it is on one.
        if bell.thread_ts or bell.kind != "message":
            messages = self._messages("replies", ts=bell.thread_ts or bell.ts, **where)
        else:
            messages = self._messages("history", **where)
        found = [each async for each in messages if each["ts"] == bell.ts]
        return found[0] if found else None

    async def _messages(self, method: str, **arguments: str) -> AsyncIterator[Json]:
        arguments["include_all_metadata"] = "true"
        try:
            async for each in self._api.items(f"conversations.{method}", "messages", **arguments):
                yield each
        except Denied as denial:
            if denial.code != "thread_not_found":  # deleted, or not shown yet
                raise

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except Denied as denial:
            if not self._is_quiet:
                self._report(action, denial)
            raise

    def _report(self, action: str, denial: Denied) -> None:
        self._forget_when_due()
        # A missing scope is one problem, however many conversations it hides.
        problem = denial.needed or f"{action} {denial}"
        if problem in self._reported:
            return
        self._reported.add(problem)
        if denial.needed:
            advice = "Add it to the app's bot scopes, and reinstall the app."
            log.warning("The app needs the scope %s to %s. %s", denial.needed, action, advice)
        else:
            log.warning("The app cannot %s (%s), and carries on without.", action, denial)

    def _forget_when_due(self) -> None:
        is_full = max(len(self._conversations), len(self._reported)) >= MOST_REMEMBERED
        if is_full or self._clock() > self._forgot_at + FORGET_SEC:
            self._conversations.clear()
            self._reported.clear()
            self._forgot_at = self._clock()


def _predates_edit(message: Json, bell: Bell) -> bool:
    """Whether Slack still shows the message as it was before the bell's edit.

    Slack marks an edit in whole seconds, and need not mark a bot's update at all.
    """
    if bell.kind != "edit" or "bot_id" in message or message.get("subtype") == "tombstone":
        return False
    shown_edit_at = float(message.get("edited", {}).get("ts", 0))
    return shown_edit_at < float(bell.event_ts or 0) - EDIT_MARK_ERROR_SEC
