"""One app's view of Slack: who it is, and what its bells and its conversations hold."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from relay_client.retrying import Backoff
from relay_client.slack.envelopes import Installation
from relay_client.slack.history import Conversation, History
from relay_client.slack.names import ConversationType
from relay_client.slack.selection import Selection
from relay_client.slack.web_api import Client, Denied, Unavailable, WebApi
from relay_client.types import Bell, Json


@dataclass(frozen=True)
class Reader:
    history: History
    selection: Selection

    def quiet(self) -> "Reader":
        """Return a reader that does not log what Slack refuses to show."""
        return Reader(self.history.quiet(), self.selection)

    async def read(self, bell: Bell) -> dict[str, Json]:
        """Return the envelopes that the app should get for a bell. Raises Unavailable."""
        actor = bell.user if bell.kind == "reaction" else bell.own_bot
        if actor == self.selection.app.user_id and not self.selection.wanted.own:
            return {}  # without spending one of Slack's reads
        message = None if bell.kind == "delete" else await self.history.message(bell)
        if message is None and bell.kind in ("message", "edit"):
            return {}
        where = await self.history.conversation(bell.channel)
        return self.selection.envelopes(bell, message, where)

    async def workspaces(self) -> list[str | None]:
        """Return the workspaces to list conversations in. None stands for the token's own."""
        is_needed = self.selection.app.is_enterprise_install and not self.selection.wanted.channels
        return [*await self.history.workspaces()] if is_needed else [None]

    async def conversations(
        self, of_type: ConversationType, workspace: str | None
    ) -> list[Conversation]:
        """Return the conversations of one type to catch up on. Raises Denied."""
        channels = self.selection.wanted.channels
        if not channels:
            return await self.history.conversations(of_type, workspace)
        named = [await self.history.conversation(channel) for channel in channels]
        return [where for where in named if where.type == of_type]

    def said_after(self, where: Conversation, since: Decimal) -> AsyncIterator[Json]:
        return self.history.said_after(where.id, since, self.selection.app.user_id)


async def identify(client: Client) -> Installation:
    """Ask Slack whose token the client has, and wait for as long as Slack is down."""
    api, backoff = WebApi(client), Backoff()
    while True:
        with suppress(Unavailable):
            return await _identify(api)
        await asyncio.sleep(backoff.next_wait())


async def _identify(api: WebApi) -> Installation:
    me = await api.call("auth.test")
    app_id = me.get("app_id")
    if not app_id and me.get("bot_id"):
        with suppress(Denied):  # It needs users:read, which is too much to ask for one field.
            app_id = (await api.call("bots.info", bot=me["bot_id"]))["bot"].get("app_id")
    return Installation(
        user_id=me["user_id"],
        bot_id=me.get("bot_id"),
        team_id=me.get("team_id"),
        enterprise_id=me.get("enterprise_id"),
        is_enterprise_install=bool(me.get("is_enterprise_install")),
        app_id=app_id,
    )
