"""Single connections that must work the first time, for the demo and for `relay doctor`."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager

from relay_cli.slack import posting
from relay_client import Relay, RelayError, Unreachable
from relay_client.streams import Frame, Log, Position, Stream, Transport

TIMEOUT_SEC = 20


class NothingRang(RelayError):
    pass


@asynccontextmanager
async def connection(
    relay: Relay, log: Log, transport: Transport, after: int | None = None
) -> AsyncIterator[tuple[bool, Callable[[], Awaitable[Frame]]]]:
    """Whether there is a gap, and a call that gives the next entry. It all has a time limit."""
    steps = Stream(relay.session, log, transport=transport).connect_once(Position(after))

    async def next_entry() -> Frame:
        while not (frame := (await anext(steps)).frame):
            pass
        return frame

    try:
        async with asyncio.timeout(TIMEOUT_SEC), aclosing(steps):
            yield (await anext(steps)).frame is not None, next_entry
    except TimeoutError:
        raise Unreachable(
            f"The stream did not send the expected frame within {TIMEOUT_SEC} s."
        ) from None
    except StopAsyncIteration:
        raise Unreachable("The stream ended before it sent the expected frame.") from None


async def ring_and_hear(relay: Relay, secret: str, body: bytes) -> Frame:
    """Post a Slack event, and return the frame in which its bell comes out of /ws."""
    ts = json.loads(body)["event"]["ts"]
    async with connection(relay, "bell", "websocket") as (_, next_bell):
        if not await posting.ring(relay.url, secret, body):
            raise NothingRang("The relay's SLACK_TEAM_ID names another workspace.")
        while (frame := await next_bell())["bell"]["ts"] != ts:
            pass  # a real one, from Slack
        return frame
