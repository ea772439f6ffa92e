"""The two kinds of `Connection`: a hibernating WebSocket, and an SSE response."""

import asyncio
from collections.abc import Sequence
from typing import Any

import js

from relay.base.times import SECOND
from relay.streams.machine import Close
from relay.streams.manager import SSE_BEAT, StreamManager


class SocketConnection:
    def __init__(self, socket: Any, ctx: Any) -> None:
        self._socket = socket
        self._ctx = ctx
        self.key: int = socket.js_id
        self.send = socket.send
        self.save = socket.serializeAttachment

    def send_all(self, frames: Sequence[str]) -> None:
        """It crosses into JavaScript as one string. No frame holds a line end, as each is JSON."""
        split = js.String.prototype.split  # A deploy's snapshot could not hold this at the top.
        split.call("\n".join(frames), "\n").forEach(self.send, self._socket)

    def pinged_at(self) -> int:
        moment = self._ctx.getWebSocketAutoResponseTimestamp(self._socket)
        return int(moment.getTime()) if moment else 0

    def close(self, close: Close) -> None:
        # A closing socket can stay listed. Without an attachment, no later wake takes it back.
        self.save("")
        self._socket.close(close.value, close.name.lower())


class SseConnection:
    """A write completes when the reader has taken it, which serves as that reader's ack."""

    def __init__(self, streams: StreamManager) -> None:
        stream = js.IdentityTransformStream.new()
        self.readable = stream.readable
        self.key = object()
        self._streams = streams
        self._writer = stream.writable.getWriter()
        self._encode = js.TextEncoder.new().encode
        self._unwritten = 0
        self._next_beat = self._schedule_beat()

    def _schedule_beat(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(SSE_BEAT / SECOND, self._beat)

    def _beat(self) -> None:
        self._next_beat = self._schedule_beat()
        self._streams.beat(self.key)

    def send(self, frame: str) -> None:
        self._unwritten += 1
        self._writer.write(self._encode(frame)).add_done_callback(self._written)

    def send_all(self, frames: Sequence[str]) -> None:
        self.send("".join(frames))

    def _written(self, write: Any) -> None:
        self._unwritten -= 1
        if write.exception():
            self._streams.left(self.key)
            self._next_beat.cancel()
        elif not self._unwritten:
            self._streams.ack(self.key)

    def save(self, attachment: str) -> None:
        """It keeps the object awake, so its cursor need not outlive memory."""

    def pinged_at(self) -> int:
        return 0

    def close(self, close: Close) -> None:
        self._next_beat.cancel()
        ending = self._writer.abort() if close is Close.STALLED else self._writer.close()
        ending.add_done_callback(lambda done: done.exception())
