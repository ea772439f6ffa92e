"""A stream that outlives its connections: it reconnects, resumes, and says when it missed some."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import httpx

from relay_client.errors import TOO_OLD_FOR_SLACK, Misconfigured
from relay_client.retrying import NotAStream, reconnecting
from relay_client.session import Session
from relay_client.streams.cursor import CursorFile, Position
from relay_client.streams.filters import content_in, fixed_time, names_in
from relay_client.streams.transports import Frame, NoSocket, over_sse, over_websocket
from relay_client.types import Bell, OneOrMore

Transport = Literal["websocket", "sse"]
Log = Literal["bell", "event"]
# Called with (True, the transport) for each connection made, and (False, the cause) for each lost.
OnConnection = Callable[[bool, str], object]
# Called with the kinds of message event that the relay has seen Slack send, at each hello and each
# time that it sees a new kind. For a new kind, it also gets the bell that came as that kind.
OnHeard = Callable[[list[str], Bell | None], object]

_PATHS = {
    "bell": {"websocket": "/ws", "sse": "/stream"},
    "event": {"websocket": "/events", "sse": "/events"},
}
# How many frames may wait in memory for the caller. Any more wait at the relay, in its storage.
READ_AHEAD = 1000


class Step(NamedTuple):
    """An entry's frame or a gap, and the position after it.

    `frame` is None where only the position moves, as at a hello or past a filtered entry.
    """

    frame: Frame | None
    position: Position


class Stream:
    """One log of the relay whose `session` is given. The options are those of `Relay.events`."""

    def __init__(
        self,
        session: Session,
        log: Log,
        *,
        source: OneOrMore = None,
        kind: OneOrMore = None,
        q: str | None = None,
        where: OneOrMore = None,
        channel: OneOrMore = None,
        after: int | None = None,
        since: str | None = None,
        cursor: str | Path | None = None,
        transport: Transport | None = None,
        on_connection: OnConnection | None = None,
        on_heard: OnHeard | None = None,
    ) -> None:
        if transport not in (None, "websocket", "sse"):
            raise Misconfigured(f'transport must be "websocket" or "sse", and not {transport!r}.')
        self.cursor = cursor
        self._session = session
        self._log = log
        self._after = after
        self._query = {
            **names_in(source=source, kind=kind, channel=channel),
            **content_in(q, where),
            "since": fixed_time("since", since),
            "cursors": "true",
            "heard": "true" if on_heard else None,
        }
        # A WebSocket cannot go through an httpx transport, and would go around it.
        usual: list[Transport] = ["sse"] if session.has_own_transport else ["websocket", "sse"]
        self._transports = [transport] if transport else usual
        self._on_connection = on_connection or (lambda connected, detail: None)
        self._on_heard = on_heard

    async def frames(self) -> AsyncGenerator[Frame]:
        """Yield entries' frames and `{"type": "gap"}`, and save the cursor after each."""
        async with self.checkpoint() as (start, save), aclosing(self.steps(start)) as steps:
            async for frame, position in steps:
                if frame:
                    yield frame
                save(position)

    @asynccontextmanager
    async def checkpoint(self) -> AsyncIterator[tuple[Position, Callable[[Position], None]]]:
        """Lock the cursor's file, and give the position to start at and a function to save one."""
        if not self.cursor:
            yield Position(self._after), lambda position: None
            return
        file = CursorFile(Path(self.cursor), self._log)
        async with file.locked():
            start = file.load() if self._after is None else Position(self._after)
            yield start, file.save

    async def steps(self, start: Position) -> AsyncGenerator[Step]:
        """Yield every step from `start` on, through any number of connections. It saves nothing."""
        # A task of its own keeps the pings and acks going while the caller is busy.
        inbox: asyncio.Queue[Step | Exception] = asyncio.Queue(READ_AHEAD)
        self._session.require_open()
        pump = asyncio.create_task(self._pump(start, inbox))
        self._session.streaming.add(pump)

        def wake_the_reader(_: object) -> None:
            # Closing the session cancels the pump. The loop below must wake to find that out.
            if inbox.empty():
                inbox.put_nowait(EOFError())

        pump.add_done_callback(wake_the_reader)
        try:
            while True:
                step = await inbox.get()
                self._session.require_open()
                if isinstance(step, Exception):
                    raise step
                yield step
        finally:
            await self._session.end_stream(pump)

    async def connect_once(self, position: Position) -> AsyncGenerator[Step]:
        """Yield the steps of one connection, over the first transport that works."""
        for transport in self._transports:
            try:
                async with aclosing(self._over(transport, position)) as steps:
                    hello = await anext(steps, None)
                    if hello:
                        self._on_connection(True, transport)
                        yield hello
                    async for step in steps:
                        yield step
                return
            except NoSocket:
                if transport == self._transports[-1]:
                    raise

    async def _over(self, transport: Transport, position: Position) -> AsyncGenerator[Step]:
        fields = self._query | position._asdict()
        query = {name: value for name, value in fields.items() if value is not None}
        url = httpx.URL(self._session.endpoint.url + _PATHS[self._log][transport], params=query)
        over = over_websocket if transport == "websocket" else over_sse
        try:
            async with aclosing(over(self._session, url)) as frames:
                async for frame in frames:
                    if frame["type"] in ("hello", "heard"):
                        self._report_heard(frame)
                    if frame["type"] != "heard":
                        after_it = Position(frame.pop("cursor"))
                        yield Step(self._for_the_caller(frame), after_it)
        except (ValueError, KeyError, TypeError):
            raise NotAStream("That is not a relay's stream. Check the URL.") from None

    def _report_heard(self, frame: Frame) -> None:
        if not self._on_heard:
            return
        if "heard" not in frame:
            raise Misconfigured(TOO_OLD_FOR_SLACK)
        # The bell is not stored yet, so it has no seq.
        bell = Bell.from_frame(frame | {"seq": 0}) if frame.get("bell") else None
        self._on_heard(frame["heard"], bell)

    async def _pump(self, position: Position, inbox: asyncio.Queue[Step | Exception]) -> None:
        """Put each step in `inbox`, and last the error that ends the stream."""
        # The lambda reads `position` anew, so each connection resumes where the last one ended.
        connections = reconnecting(
            lambda: self.connect_once(position),
            on_loss=lambda error: self._on_connection(False, str(error)),
        )
        try:
            async with aclosing(connections) as steps:
                async for step in steps:
                    position = step.position
                    await inbox.put(step)
        except Exception as error:
            await inbox.put(error)

    def _for_the_caller(self, frame: Frame) -> Frame | None:
        if frame["type"] == "hello":
            return {"type": "gap"} if frame["gap"] else None
        return frame if frame["type"] == self._log else None
