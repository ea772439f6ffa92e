"""One app's view of Slack: who it is, and which envelopes it is to get."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from relay_client.retrying import Backoff
from relay_client.slack.envelopes import Installation, rebuild
from relay_client.slack.history import Conversation, History
from relay_client.slack.names import types_heard
from relay_client.slack.web_api import Client, Denied, Unavailable, WebApi
from relay_client.types import Bell, Json


@dataclass(frozen=True)
class Wanted:
    events: tuple[str, ...]
    channels: tuple[str, ...]  # Empty means all.
    own: bool


@dataclass(frozen=True)
class Reader:
    app: Installation
    history: History
    wanted: Wanted

    @classmethod
    async def open(cls, client: Client, wanted: Wanted, clock: Callable[[], float]) -> "Reader":
        """Waits for as long as Slack is down."""
        api, backoff = WebApi(client), Backoff()
        while True:
            with suppress(Unavailable):
                return cls(await _identify(api), History(api, clock), wanted)
            await asyncio.sleep(backoff.next_wait())

    async def read(self, bell: Bell) -> dict[str, Json]:
        actor = bell.user if bell.kind == "reaction" else bell.own_bot
        if actor == self.app.user_id and not self.wanted.own:
            return {}  # without spending one of Slack's reads
        message = None if bell.kind == "delete" else await self.history.message(bell)
        if message is None and bell.kind in ("message", "edit"):
            return {}
        return self.envelopes(bell, message, await self.history.conversation(bell.channel))

    def envelopes(self, bell: Bell, message: Json | None, where: Conversation) -> dict[str, Json]:
        if message and bell.kind != "reaction" and self.app.wrote(message) and not self.wanted.own:
            return {}
        rebuilt = rebuild(bell, message, where, self.app)
        return {name: each for name, each in rebuilt.items() if name in self.wanted.events}

    async def conversations(self) -> list[Conversation]:
        """Those to catch up on."""
        types = types_heard(self.wanted.events)
        if not self.wanted.channels:
            return await self.history.conversations(types)
        named = [await self.history.conversation(channel) for channel in self.wanted.channels]
        return [where for where in named if where.type in types]

    def said_after(self, where: Conversation, since: Decimal) -> AsyncIterator[Json]:
        return self.history.said_after(where.id, since, self.app.user_id)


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
