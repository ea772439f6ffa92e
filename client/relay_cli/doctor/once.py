"""Single connections that must work the first time, for the demo and for `relay doctor`."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple

from relay_cli.slack import posting
from relay_client import Relay, RelayError, Unreachable
from relay_client.streams import Frame, Log, Position, Stream, Transport

TIMEOUT_SEC = 20


class NothingRang(RelayError):
    """The relay took a Slack event, but made no bell of it."""


class OpenStream(NamedTuple):
    has_gap: bool
    next_entry: Callable[[], Awaitable[Frame]]


@asynccontextmanager
async def connection(
    relay: Relay, log: Log, transport: Transport, after: int | None = None
) -> AsyncIterator[OpenStream]:
    """Open a stream that does not reconnect. The whole block must end within TIMEOUT_SEC."""
    steps = Stream(relay.session, log, transport=transport).connect_once(Position(after))

    async def next_entry() -> Frame:
        while True:
            step = await anext(steps)
            if step.frame:  # The other steps only move the cursor.
                return step.frame

    try:
        async with asyncio.timeout(TIMEOUT_SEC), aclosing(steps):
            hello = await anext(steps)  # It carries a frame only to tell of a gap.
            yield OpenStream(has_gap=hello.frame is not None, next_entry=next_entry)
    except TimeoutError:
        raise Unreachable(
            f"The stream did not send the expected frame within {TIMEOUT_SEC} s."
        ) from None
    except StopAsyncIteration:
        raise Unreachable("The stream ended before it sent the expected frame.") from None


async def ring_and_hear(relay: Relay, secret: str, body: bytes) -> Frame:
    """Post a Slack event, and return the frame in which its bell comes out of /ws."""
    ts = json.loads(body)["event"]["ts"]
    async with connection(relay, "bell", "websocket") as stream:
        if not await posting.ring(relay.url, secret, body):
            raise NothingRang("The relay's SLACK_TEAM_ID names another workspace.")
        while True:
            frame = await stream.next_entry()
            if frame["bell"]["ts"] == ts:  # Real messages from Slack may ring in between.
                return frame
