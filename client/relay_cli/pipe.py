"""Standard output for a command that runs until it is stopped.

A write that succeeds says nothing of the reader: a pipe takes 64 KiB whether or not anyone ever
reads it. This can tell when a line has been taken and when the reader has left, and it never
blocks the event loop, so signals and pings are still handled.
"""

import asyncio
import errno
import os
import select
import stat
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

# No event says that a pipe is empty, so it is polled, less and less often.
FIRST_POLL_SEC, LONGEST_POLL_SEC = 0.000_02, 0.2
_FINEST_ASYNC_SLEEP_SEC = 0.001


class _Readiness(NamedTuple):
    can_write: bool  # A short write would go through, or fail, at once.
    reader_left: bool


if sys.platform == "win32":  # Windows can poll only sockets, so there a write is taken on trust.

    def _readiness(fd: int) -> _Readiness:
        return _Readiness(can_write=True, reader_left=False)

    def _unread_bytes(fd: int) -> int:
        return 0

    _ATOMIC_BYTES = 4096
else:
    import fcntl
    import termios

    def _readiness(fd: int) -> _Readiness:
        poll = select.poll()
        poll.register(fd, select.POLLOUT)
        events = sum(events for _, events in poll.poll(0))
        reader_left = bool(events & (select.POLLERR | select.POLLHUP))
        return _Readiness(can_write=bool(events), reader_left=reader_left)

    def _unread_bytes(fd: int) -> int:
        return int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder)

    _ATOMIC_BYTES = select.PIPE_BUF


class Output:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self.is_pipe = stat.S_ISFIFO(os.fstat(fd).st_mode)

    @property
    def reader_left(self) -> bool:
        return _readiness(self._fd).reader_left

    @property
    def all_taken(self) -> bool:
        return not (self.is_pipe and _unread_bytes(self._fd))

    async def write_line(self, line: str) -> None:
        rest = f"{line}\n".encode()
        while rest:
            await self.until(lambda: _readiness(self._fd).can_write)
            written = os.write(self._fd, rest[:_ATOMIC_BYTES])  # A longer write could block.
            rest = rest[written:]

    async def until(self, condition: Callable[[], bool]) -> None:
        """Raises BrokenPipeError if the reader leaves first."""
        wait = FIRST_POLL_SEC
        while True:
            left = self.reader_left  # first, since a reader may take a line and leave at once
            if condition():
                return
            if left:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
            if wait < _FINEST_ASYNC_SLEEP_SEC:
                # asyncio sleeps for at least 1 ms, which would allow only 1,000 lines a second.
                time.sleep(wait)  # noqa: ASYNC251
            else:
                await asyncio.sleep(wait)
            wait = min(wait * 2, LONGEST_POLL_SEC)
