"""The live socket: Slack's requests as they come, and the answers to them. Nothing is resumed."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import httpx
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from relay.base.limits import MAX_LIVE_ANSWER
from relay_client.errors import Refused, RelayError, Unreachable
from relay_client.retrying import NotAStream, reconnecting
from relay_client.session import Session
from relay_client.streams.stream import OnConnection
from relay_client.streams.transports import Frame, over_websocket
from relay_client.types import Json

MOST_AT_ONCE = 100  # Past this many unanswered requests, a new one is dropped.
OFF_WAIT_SEC = 300  # The relay's setting can be turned on while this runs.

log = logging.getLogger(__name__)


class LiveReply(NamedTuple):
    body: Json | str | None  # Slack gets JSON, text, or an empty 200.


class _TurnedOff(Unreachable):
    """For this relay, or for this token."""


@dataclass
class LiveSocket:
    session: Session
    # Given a request's payload. If it returns None, the relay says that the app is offline.
    respond: Callable[[Json], Awaitable[LiveReply | None]]
    on_connection: OnConnection = lambda connected, detail: None
    _answering: set[asyncio.Task[None]] = field(default_factory=set, init=False)
    _is_off: bool = field(default=False, init=False)

    async def run(self) -> None:
        """Until it is cancelled."""
        try:
            async with aclosing(reconnecting(self._hellos, self._report_loss)) as hellos:
                async for _ in hellos:
                    self._is_off = False
                    self.on_connection(True, "websocket")
        finally:
            for task in self._answering:
                task.cancel()

    def _report_loss(self, error: RelayError) -> None:
        was_off, self._is_off = self._is_off, isinstance(error, _TurnedOff)
        if not (was_off and self._is_off):
            self.on_connection(False, str(error))

    async def _hellos(self) -> AsyncGenerator[None]:
        """One connection. It yields once that is made, and goes on to answer requests."""
        url = httpx.URL(f"{self.session.endpoint.url}/ws?live=true")
        opened: list[ClientConnection] = []
        try:
            async with aclosing(over_websocket(self.session, url, opened.append)) as frames:
                async for frame in frames:
                    if frame["type"] == "hello":
                        yield
                    elif frame["type"] == "live":
                        self._take(frame, opened[0])
        except (ValueError, KeyError, TypeError):
            raise NotAStream("That is not a relay's stream. Check the URL.") from None
        except Refused as refusal:
            if refusal.code not in ("not_configured", "forbidden"):
                raise
            off = _TurnedOff(
                f"{refusal} Commands, interactions and events without a bell will not arrive."
            )
            off.retry_after_ms = round(OFF_WAIT_SEC * 1000)
            raise off from None

    def _take(self, frame: Frame, connection: ClientConnection) -> None:
        if len(self._answering) >= MOST_AT_ONCE:
            log.warning("Dropped a live %s: %d are unanswered.", frame["kind"], MOST_AT_ONCE)
            return
        self._answering.add(task := asyncio.create_task(self._answer(frame, connection)))
        task.add_done_callback(self._answering.discard)

    async def _answer(self, frame: Frame, connection: ClientConnection) -> None:
        answer = await self.respond(frame["payload"])
        if answer is None or frame["kind"] == "event":
            return
        reply = {"type": "answer", "id": frame["id"], "body": answer.body}
        encoded = json.dumps(reply, ensure_ascii=False).encode(errors="backslashreplace")
        if len(encoded) > MAX_LIVE_ANSWER:
            limit = f"The relay takes {MAX_LIVE_ANSWER:,}"
            log.error("An answer of %s bytes was not sent. %s.", f"{len(encoded):,}", limit)
            return
        with suppress(ConnectionClosed):  # The relay has told the person by now.
            await connection.send(encoded, text=True)
