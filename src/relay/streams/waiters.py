"""Calls that wait for the next matching entry. Each counts as a stream."""

import asyncio
from collections.abc import Callable

from relay.base.errors import Unauthorized
from relay.base.logs import LogName
from relay.base.schedule import WaitFor
from relay.streams.limits import ConnectionLimits
from relay.streams.wire import Stream


class Waiters:
    def __init__(self, limits: ConnectionLimits, wait_for: WaitFor) -> None:
        self._wait_for = wait_for
        self._limits = limits
        # Each future becomes True when something comes, and False if its caller is shut out.
        self.waiting: dict[asyncio.Future[bool], Stream] = {}

    async def wait(self, stream: Stream, longest: int) -> bool:
        """False if nothing came in time."""
        self._limits.require_room(stream)
        still_allowed: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self.waiting[still_allowed] = stream
        self._limits.add(stream, 1)
        try:
            await self._wait_for(still_allowed, longest)
        finally:
            del self.waiting[still_allowed]
            self._limits.add(stream, -1)
        if still_allowed.done() and not still_allowed.result():
            raise Unauthorized("That token was rotated or revoked, or its scope has changed.")
        return still_allowed.done()

    def publish(self, log: LogName, source: str, kind: str) -> None:
        for waiter, stream in self.waiting.items():
            framing = stream.framing
            if not waiter.done() and framing.log == log and framing.wanted.matches(source, kind):
                waiter.set_result(True)

    def wake_all(self) -> None:
        for waiter in self.waiting:
            if not waiter.done():
                waiter.set_result(True)

    def dismiss(self, ends: Callable[[Stream], bool]) -> None:
        for waiter, stream in self.waiting.items():
            if not waiter.done() and ends(stream):
                waiter.set_result(False)
