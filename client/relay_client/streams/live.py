"""The live socket: Slack's requests as they come, and the answers to them. Nothing is resumed.

A request can lie unread for any time, as it does while this process is frozen, and by then the
person has been told that it failed. So the relay is asked whether it is still open before it runs.
"""

import asyncio
import json
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import httpx
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from relay.base.limits import MAX_LIVE_ANSWER
from relay.sources.slack_live import EVENT, is_workflow_step
from relay_client.errors import TOO_OLD_FOR_SLACK, Misconfigured, Refused, RelayError, Unreachable
from relay_client.retrying import NotAStream, reconnecting
from relay_client.session import Session
from relay_client.streams.stream import OnConnection
from relay_client.streams.transports import Frame, over_websocket
from relay_client.types import Json

MOST_AT_ONCE = 100  # Past this many unanswered requests, a new one is declined.
OFF_WAIT_SEC = 300  # The relay's setting can be turned on while this runs.
OPEN_SEC = 2.5  # how long the relay waits for an answer
TIME_TO_ANSWER_SEC = 0.2  # With less than this left, an app's answer would hardly be in time.

log = logging.getLogger(__name__)


class Deadline:
    """The last moment at which a request may begin. It counts from when it is made."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._began = time.monotonic(), time.time()

    def left(self) -> float:
        # The monotonic clock stands still while a laptop sleeps, and the other can be set back.
        monotonic, wall = self._began
        return self.seconds - max(time.monotonic() - monotonic, time.time() - wall)


class LiveRequest(NamedTuple):
    kind: str  # command, interactive or event
    payload: Json
    deadline: Deadline | None  # None for an event that is as good late as on time


class LiveReply(NamedTuple):
    body: Json | str | None  # Slack gets JSON, text, or an empty 200.

    @classmethod
    def of(cls, text: str, content_type: str) -> "LiveReply":
        if content_type.lower().startswith("application/json"):
            with suppress(ValueError):  # Bolt takes any text that starts with a brace for JSON.
                return cls(json.loads(text))
        return cls(text or None)


class Declined(RelayError):
    """A request has not run and will not, so the relay may ask another listener. It says why."""


class TooLate(Declined):
    def __init__(self) -> None:
        super().__init__("Its deadline has passed, so Slack has been told that it failed.")


class _TurnedOff(Unreachable):
    """The relay has live requests turned off, or does not give them to this token."""


@dataclass
class LiveSocket:
    session: Session
    # If it returns None, the relay tells Slack that the app is offline. It may raise Declined.
    respond: Callable[[LiveRequest], Awaitable[LiveReply | None]]
    on_connection: OnConnection = lambda connected, detail: None
    _answering: set[asyncio.Task[None]] = field(default_factory=set, init=False)
    # By a request's id, the relay's awaited answer to a check: the seconds that are left.
    _checks: dict[str, asyncio.Future[float]] = field(default_factory=dict, init=False)
    _is_off: bool = field(default=False, init=False)
    _is_stopping: bool = field(default=False, init=False)

    async def run(self) -> None:
        """Run until cancelled. Requests that have begun by then still get their answers sent."""
        listening = asyncio.create_task(self._listen())
        try:
            await asyncio.shield(listening)
        finally:
            self._is_stopping = True
            try:
                if self._answering:
                    await asyncio.wait(self._answering, timeout=OPEN_SEC)
            finally:
                for task in (listening, *self._answering):
                    task.cancel()
                await asyncio.wait([listening])

    async def _listen(self) -> None:
        async with aclosing(reconnecting(self._hellos, self._report_loss)) as hellos:
            async for hello in hellos:
                if not hello.get("acks"):  # Such a relay would answer no check.
                    raise Misconfigured(TOO_OLD_FOR_SLACK)
                self._is_off = False
                self.on_connection(True, "websocket")
                if since := hello.get("dropped_since"):
                    log.warning(
                        "The relay dropped live events from %s on, which may be lost.", since
                    )

    def _report_loss(self, error: RelayError) -> None:
        """Report each lost connection, but only once that live requests are turned off."""
        was_off = self._is_off
        self._is_off = isinstance(error, _TurnedOff)
        if not (was_off and self._is_off):
            self.on_connection(False, str(error))

    async def _hellos(self) -> AsyncGenerator[Frame]:
        """Make one connection, yield its hello, and answer its requests until it ends."""
        url = httpx.URL(f"{self.session.endpoint.url}/ws?live=true&acks=true")
        opened: list[ClientConnection] = []
        try:
            async with aclosing(over_websocket(self.session, url, opened.append)) as frames:
                async for frame in frames:
                    if frame["type"] == "hello":
                        yield frame
                    elif frame["type"] == "live":
                        self._take(frame, opened[0])
                    elif frame["type"] == "open":
                        self._note_open(frame["id"], frame["left_ms"] / 1000)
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
        task = asyncio.create_task(self._answer(frame, connection))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)

    def _note_open(self, request_id: str, left_sec: float) -> None:
        check = self._checks.get(request_id)
        if check and not check.done():
            check.set_result(left_sec)

    async def _answer(self, frame: Frame, connection: ClientConnection) -> None:
        try:
            request = await self._admit(frame, connection)
            reply = await self.respond(request)
        except Declined as reason:
            log.warning("A live request (%s) was not run. %s", frame["kind"], reason)
            await _send(connection, {"type": "decline", "id": frame["id"]})
            return
        if reply is None:
            return
        if request.deadline and request.deadline.left() < -TIME_TO_ANSWER_SEC:
            log.warning("A live request (%s) ran, but its answer may be too late.", request.kind)
        await _send(connection, {"type": "answer", "id": frame["id"], "body": reply.body})

    async def _admit(self, frame: Frame, connection: ClientConnection) -> LiveRequest:
        """Return the frame's request with its deadline, or raise Declined if it may not run."""
        if self._is_stopping:
            raise Declined("The app is stopping.")
        if len(self._answering) > MOST_AT_ONCE:
            raise Declined(f"{MOST_AT_ONCE} others are unanswered.")
        kind, payload = frame["kind"], frame["payload"]
        if kind == EVENT and not is_workflow_step(payload):
            return LiveRequest(kind, payload, None)
        # It counts from before the relay is asked, so it errs on the early side.
        deadline = Deadline(OPEN_SEC)
        deadline.seconds = await self._check(frame["id"], connection) - TIME_TO_ANSWER_SEC
        if deadline.left() <= 0:
            raise TooLate
        return LiveRequest(kind, payload, deadline)

    async def _check(self, request_id: str, connection: ClientConnection) -> float:
        """Ask how many seconds are left. The relay does not answer for a request it has closed."""
        self._checks[request_id] = check = asyncio.get_running_loop().create_future()
        try:
            await _send(connection, {"type": "check", "id": request_id})
            await asyncio.wait([check], timeout=OPEN_SEC)
        finally:
            del self._checks[request_id]
        return check.result() if check.done() else 0


async def _send(connection: ClientConnection, frame: Frame) -> None:
    encoded = json.dumps(frame, ensure_ascii=False).encode(errors="backslashreplace")
    if len(encoded) > MAX_LIVE_ANSWER:
        limit = f"The relay takes {MAX_LIVE_ANSWER:,}"
        log.error("An answer of %s bytes was not sent. %s.", f"{len(encoded):,}", limit)
        return
    with suppress(ConnectionClosed):  # The relay tells Slack itself.
        await connection.send(encoded, text=True)
