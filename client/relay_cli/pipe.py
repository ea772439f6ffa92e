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

# No event says that a pipe is empty, so it is polled, less and less often.
FIRST_POLL_SEC, LONGEST_POLL_SEC = 0.000_02, 0.2
_FINEST_ASYNC_SLEEP_SEC = 0.001

if sys.platform == "win32":  # which can poll only sockets

    def _readiness(fd: int) -> tuple[bool, bool]:
        return True, False

    def _unread_bytes(fd: int) -> int:
        return 0

    _ATOMIC_BYTES = 4096
else:
    import fcntl
    import termios

    def _readiness(fd: int) -> tuple[bool, bool]:
        """Whether a short write would go through at once, and whether the reader has left."""
        poll = select.poll()
        poll.register(fd, select.POLLOUT)
        events = sum(events for _, events in poll.poll(0))
        return bool(events), bool(events & (select.POLLERR | select.POLLHUP))

    def _unread_bytes(fd: int) -> int:
        return int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder)

    _ATOMIC_BYTES = select.PIPE_BUF


class Output:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self.is_pipe = stat.S_ISFIFO(os.fstat(fd).st_mode)

    @property
    def reader_left(self) -> bool:
        return _readiness(self._fd)[1]

    @property
    def all_taken(self) -> bool:
        return not (self.is_pipe and _unread_bytes(self._fd))

    async def write_line(self, line: str) -> None:
        rest = f"{line}\n".encode()
        while rest:
            await self.until(lambda: _readiness(self._fd)[0])
            rest = rest[os.write(self._fd, rest[:_ATOMIC_BYTES]) :]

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
                time.sleep(wait)  # noqa: ASYNC251 - or a backlog would go at 1,000 lines a second
            else:
                await asyncio.sleep(wait)
            wait = min(wait * 2, LONGEST_POLL_SEC)
