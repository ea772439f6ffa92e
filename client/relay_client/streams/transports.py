"""One connection to a stream, over either transport. Both yield the WebSocket's frames."""

import asyncio
import json
import math
import socket
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress
from typing import Any

import httpx
from httpx_sse import ServerSentEvent, aconnect_sse
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from relay.base.limits import PING, PONG
from relay_client.endpoint import Endpoint
from relay_client.errors import Unreachable
from relay_client.network import NETWORK_ERRORS, proxy_for
from relay_client.session import Session

Frame = dict[str, Any]

CONNECT_SEC = 15
CLOSE_SEC = 1  # for the relay to answer a close frame
PING_SEC = 25
SILENCE_SEC = 65  # two pings, or two keepalives, gone unanswered
LARGEST_FRAME_BYTES = 4 * 2**20  # Slack's largest request is 1 MiB, and grows as JSON.

_ENTRIES = ("bell", "event")
_KNOWN = ("hello", "cursor", "heard", "live", "open", *_ENTRIES)  # A newer relay may send others.


class NoSocket(Unreachable):
    """Something answers at that address, but not with a WebSocket. SSE may still work."""


class _Connection(ClientConnection):
    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # The library would wait for the server to hang up too, which the runtime is slow to do.
        if self.protocol.close_rcvd:
            self.transport.close()


class _connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # The library would follow it, and drop the credential on the way.


class _Acks:
    """Acks are billed as requests, so one is sent only at the first limit that the hello gives."""

    def __init__(self, connection: ClientConnection, limits: Mapping[str, int]) -> None:
        self._connection = connection
        self._limits = limits
        self._seq = self._count = self._bytes = 0
        self.due_at = math.inf

    def owe(self, seq: int, size: int, now: float) -> None:
        """Count a received entry, and work out when the ack is due."""
        self._seq = seq
        self._count += 1
        self._bytes += size
        full = self._count >= self._limits["count"] or self._bytes >= self._limits["bytes"]
        self.due_at = now if full else min(self.due_at, now + self._limits["ms"] / 1000)

    async def send(self) -> None:
        if self._count:
            self._count, self._bytes, self.due_at = 0, 0, math.inf
            await self._connection.send(json.dumps({"type": "ack", "seq": self._seq}))


async def over_websocket(
    session: Session,
    url: httpx.URL,
    on_open: Callable[[ClientConnection], object] = lambda connection: None,
) -> AsyncGenerator[Frame]:
    """Yield the frames of one connection, and send its pings and acks. Its end raises."""
    connection = await _open_socket(session.endpoint, url)
    on_open(connection)
    clock = asyncio.get_running_loop().time
    heard_at = pinged_at = clock()
    acks: _Acks | None = None  # until the hello
    try:
        while True:
            now = clock()
            if acks and now >= acks.due_at:
                await acks.send()
            if now >= pinged_at + PING_SEC:
                await connection.send(PING)
                pinged_at = now
            if now >= heard_at + SILENCE_SEC:
                raise Unreachable(f"The relay has been silent for {SILENCE_SEC} s.")
            ack_at = acks.due_at if acks else math.inf
            wake_at = min(ack_at, pinged_at + PING_SEC, heard_at + SILENCE_SEC)
            try:
                async with asyncio.timeout_at(wake_at):
                    message = await connection.recv(decode=False)
            except TimeoutError:
                continue
            heard_at = clock()
            if message == PONG.encode():
                continue
            frame = json.loads(message)
            if frame["type"] not in _KNOWN:
                continue
            if frame["type"] == "hello":
                acks = _Acks(connection, frame["ack"])
            elif acks and frame["type"] in _ENTRIES:
                acks.owe(frame["seq"], len(message), heard_at)
            yield frame
    except ConnectionClosed as closed:
        why = f"{closed.rcvd.code} {closed.rcvd.reason}".strip() if closed.rcvd else "cut off"
        raise Unreachable(f"The connection ended ({why}).") from None
    finally:
        with suppress(ConnectionClosed):
            if acks:
                await acks.send()
        await connection.close()


async def _open_socket(endpoint: Endpoint, url: httpx.URL) -> ClientConnection:
    try:
        return await _connect(
            "ws" + str(url).removeprefix("http"),
            additional_headers=endpoint.headers("GET", url),
            user_agent_header=None,
            proxy=proxy_for(endpoint.url),
            open_timeout=CONNECT_SEC,
            ping_interval=None,  # relay counts only its own text pings
            close_timeout=CLOSE_SEC,
            max_size=LARGEST_FRAME_BYTES,
            create_connection=_Connection,
        )
    except InvalidStatus as refusal:
        response = refusal.response
        headers = httpx.Headers(list(response.headers.raw_items()), encoding="latin-1")
        refused = endpoint.refused(response.status_code, bytes(response.body or b""), headers)
        # SSE would meet these refusals too. Any other may be a proxy's, of WebSockets alone.
        is_the_relays = bool(refused.code) and refused.status != 426
        if is_the_relays or "location" in headers or "retry-after" in headers:
            raise refused from None
        raise NoSocket(f"The WebSocket was refused with {refused.status}.") from None
    except (ConnectionRefusedError, socket.gaierror) as error:
        raise endpoint.unreachable(error) from None
    except (OSError, EOFError, WebSocketException) as error:
        raise NoSocket(str(endpoint.unreachable(error))) from None


async def over_sse(session: Session, url: httpx.URL) -> AsyncGenerator[Frame]:
    """Yield the messages of one SSE response, each as the frame that a WebSocket would give."""
    endpoint, timeout = session.endpoint, httpx.Timeout(CONNECT_SEC, read=SILENCE_SEC)
    # The connection is not reused, since a Bolt handler that restarts has another event loop.
    headers = endpoint.headers("GET", url) | {"connection": "close"}
    try:
        async with aconnect_sse(
            session.http, "GET", str(url), headers=headers, timeout=timeout
        ) as source:
            response = source.response
            if not response.headers.get("content-type", "").startswith("text/event-stream"):
                raise endpoint.refused(
                    response.status_code, await response.aread(), response.headers
                )
            async for message in source.aiter_sse():
                if message.event in _KNOWN:
                    yield _as_frame(message)
    except NETWORK_ERRORS as error:
        raise endpoint.unreachable(error) from None


def _as_frame(message: ServerSentEvent) -> Frame:
    frame = {"type": message.event, "seq": int(message.id.partition(".")[0]), "cursor": message.id}
    if message.event in ("hello", "heard"):
        return frame | dict(message.json())
    if message.event in _ENTRIES:
        return frame | {message.event: message.json()}
    return frame
