"""Reads requests' bodies, which anyone can send: outside Python, and bounded in time and in all.

A request whose connection is reset never resumes: its timers stop, and no `finally` runs. So what
a body holds is never left to its own request to give back. Other requests take it, by the clock.
"""

from asyncio import Future
from typing import Any

import js
from pyodide.ffi import JsException, create_proxy

from durable.bridge import js_value, read_clock
from durable.js_body import JsBody
from relay.base.bodies import Body, SmallBody
from relay.base.errors import Invalid, TooLarge, Unavailable
from relay.base.times import SECOND
from relay.base.web import Request

# Python hashes and parses one of this size in less time than it takes to ask WebCrypto. It is
# copied only once it is whole, and is let go of before the next request is looked at.
SMALL = 16 * 1024
BLOCK = 256 * 1024  # The runtime fills one from however many chunks, without entering Python.
ALL_UNFINISHED = 16 * 1024 * 1024
LONGEST_SEC = 10
STALLED_AFTER = SECOND  # without a block arriving
ROOM_WAIT = 25  # ms between two looks for room
# A deadline's timer costs a tenth of a post, so up to this many small bodies are read without one.
UNTIMED = 64

_set_interval, _clear_interval = js.setInterval, js.clearInterval


class _Reading:
    """One body on its way in."""

    unfinished: dict["_Reading", None] = {}  # oldest first
    total = 0

    def __init__(self, now: int) -> None:
        self.blocks = js.Array.new()
        self._held = self._seconds = 0
        self._resumed_at = now
        self._dropped = False
        self._waiting: Any = None

    def __enter__(self) -> "_Reading":
        for abandoned in self._silent_since(self._resumed_at - 2 * LONGEST_SEC * SECOND):
            abandoned._drop()
        self._check = create_proxy(self._each_second)
        self._timer = _set_interval(self._check, SECOND)
        self.unfinished[self] = None
        return self

    def __exit__(self, *exception: object) -> None:
        _clear_interval(self._timer)
        self._check.destroy()
        self._release()

    async def make_room(self, size: int) -> None:
        """Count a block that is about to be read against ALL_UNFINISHED.

        At that limit, the oldest body that has stalled is dropped. If none has, a large body waits
        for room, since a sender such as GitHub never tries again. A small one never waits.
        """
        while _Reading.total + size > ALL_UNFINISHED and not self._dropped:
            oldest = next(iter(self.unfinished))
            if stalled := self._silent_since(self._resumed_at - STALLED_AFTER):
                stalled[0]._drop()
            elif size <= SMALL and oldest._held <= SMALL and oldest is not self:
                oldest._drop()
            elif size <= SMALL or oldest is self:
                break
            else:
                await self.wait_for(js.scheduler.wait(ROOM_WAIT))
        if not self._dropped:
            self._held += size
            _Reading.total += size

    async def wait_for(self, read: Future[Any]) -> Any:
        self._waiting = read
        result = await read
        self._resumed_at = read_clock()
        if self._dropped:
            raise self._refusal()
        return result

    def _silent_since(self, moment: int) -> list["_Reading"]:
        return [each for each in self.unfinished if each._resumed_at <= moment]

    def _drop(self) -> None:
        """Another request calls this, and may touch only memory. The timer does the rest."""
        self._dropped = True
        self.blocks.length = 0
        self._release()

    def _release(self) -> None:
        self.unfinished.pop(self, None)
        _Reading.total -= self._held
        self._held = 0

    def _each_second(self) -> None:
        self._seconds += 1
        if (self._dropped or self._seconds >= LONGEST_SEC) and not self._waiting.done():
            self._waiting.set_exception(self._refusal())

    def _refusal(self) -> Exception:
        if self._dropped:
            return Unavailable("Too many bodies are arriving at once, and this was the slowest.")
        return Invalid(f"The body did not arrive within {LONGEST_SEC} s.", field="body")


class _Untimed:
    """One small body on its way in. Should it stall, it holds little."""

    began: dict["_Untimed", int] = {}  # oldest first

    def __init__(self, now: int) -> None:
        self.began[self] = now

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self.began.pop(self, None)

    @classmethod
    def has_room(cls, now: int) -> bool:
        if len(cls.began) < UNTIMED:
            return True
        cls.began = {each: at for each, at in cls.began.items() if now - at < LONGEST_SEC * SECOND}
        return len(cls.began) < UNTIMED


async def read_body(request: Any, head: Request, limit: int, now: int) -> Body:
    text = head.header("content-length")
    known = text.isascii() and text.isdigit() and not head.header("transfer-encoding")
    declared = float(text) if known else None
    if declared is not None and declared > limit:
        raise TooLarge(limit)
    try:
        if declared is not None and declared <= SMALL and _Untimed.has_room(now):
            with _Untimed(now):
                return SmallBody((await request.arrayBuffer()).to_bytes())
        with _Reading(now) as reading:
            size = await _read_stream(reading, request.body, int(declared or limit))
    except JsException:
        raise Invalid(
            "The connection ended before the whole body had arrived.", field="body"
        ) from None
    if size > limit:
        raise TooLarge(limit)
    if size > SMALL:
        return JsBody(await js.Blob.new(reading.blocks).arrayBuffer())
    return SmallBody(b"".join(block.to_bytes() for block in reading.blocks))


async def _read_stream(reading: _Reading, stream: Any, limit: int) -> int:
    """Stops a byte past `limit`. Blocks grow, so that a stalled sender holds little."""
    if not stream:
        return 0
    reader, size, block = stream.getReader(js_value({"mode": "byob"})), 0, SMALL
    while size <= limit:
        block = min(block, limit + 1 - size)
        await reading.make_room(block)
        read = await reading.wait_for(reader.readAtLeast(block, js.Uint8Array.new(block)))
        got = read.value.byteLength if read.value else 0
        if got:
            reading.blocks.push(read.value)
            size += got
        if got < block:
            break
        block = min(4 * block, BLOCK)
    return size
