"""A stream for a caller that may spend hours on one entry."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from relay_client.streams import READ_AHEAD, Position, Step, Stream


class PacedStream(Stream):
    """Once it has read as far ahead as it may, it hangs up until the caller has caught up.

    A connection that stayed would stop acking, and the relay would close it as stalled.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._untaken = 0  # steps that were received, and that the caller has not had yet
        self._caught_up = asyncio.Event()

    async def steps(self, start: Position) -> AsyncGenerator[Step]:
        async with aclosing(super().steps(start)) as steps:
            async for step in steps:
                self._untaken -= 1
                if not self._untaken:
                    self._caught_up.set()
                yield step

    async def connect_once(self, position: Position) -> AsyncGenerator[Step]:
        while True:
            async with aclosing(super().connect_once(position)) as steps:
                async for step in steps:
                    position = step.position
                    self._untaken += 1
                    self._caught_up.clear()
                    yield step
                    if self._untaken >= READ_AHEAD:
                        break
                else:  # The relay ended the connection, so the usual reconnecting takes over.
                    return
            await self._caught_up.wait()
