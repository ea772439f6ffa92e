"""Passing a job's output on as it comes, and keeping the end of it."""

import os
import select
import shutil
import subprocess
import sys
import threading
from contextlib import suppress

from relay.base.limits import KEPT_OUTPUT

STDIN, STDOUT, STDERR = 0, 1, 2
CHUNK = 64 * 1024  # bytes, which is what a pipe usually holds
LARGEST_PIPE = 1024 * 1024  # bytes, and so the most that a job can leave unread as it ends
CAT = shutil.which("cat") or "/bin/cat"  # A crontab can set a PATH that lacks it.


class Tail:
    """The end of both streams together."""

    def __init__(self) -> None:
        self.content = b""
        self._lock = threading.Lock()

    def add(self, chunk: bytes) -> None:
        with self._lock:
            self.content = (self.content + chunk[-KEPT_OUTPUT:])[-KEPT_OUTPUT:]


class Copier:
    """A pipe for the job to write to, and a thread that copies from it to one of our streams.

    Each stream has its own, so that a slow reader of one does not hold up the other.
    """

    def __init__(self, destination: int, tail: Tail) -> None:
        self.lost: OSError | None = None  # why output could not be written
        self._destination, self._tail = destination, tail
        self._source, self.job_end = os.pipe()
        # Closing this second pipe wakes the thread, which may be waiting for output.
        self._job_ended, self._announce_end = os.pipe()
        self._thread = threading.Thread(target=self._copy, daemon=True)

    def begin(self) -> None:
        """Call it once the job has its own copy of `job_end`."""
        os.close(self.job_end)
        self._thread.start()

    def finish(self) -> None:
        """Call it once the job has ended. It returns when all that the job wrote is passed on."""
        os.close(self._announce_end)
        self._thread.join()
        os.close(self._job_ended)

    def _copy(self) -> None:
        try:
            if self._copy_while_job_runs() and self._copy_what_is_left():
                self._hand_over()
        except BrokenPipeError:
            pass  # The reader has left. The job learns of it as usual, at its next write.
        except OSError as error:
            self.lost = error
        finally:
            os.close(self._source)

    def _copy_while_job_runs(self) -> bool:
        """Copy until the job ends, and return whether the pipe is still open."""
        while True:
            ready, _, _ = select.select([self._source, self._job_ended], [], [])
            if self._job_ended in ready:
                return True
            if not self._copy_chunk():
                return False

    def _copy_what_is_left(self) -> bool:
        """Empty the pipe, and return whether a process that the job left still has it open."""
        copied = 0
        while copied <= LARGEST_PIPE and _is_readable(self._source):
            size = self._copy_chunk()
            if not size:
                return False
            copied += size
        return True

    def _copy_chunk(self) -> int:
        """Return how many bytes were copied, which is 0 once the pipe is closed."""
        chunk = os.read(self._source, CHUNK)
        self._tail.add(chunk)
        rest = memoryview(chunk)
        while rest:
            try:
                rest = rest[os.write(self._destination, rest) :]
            except BlockingIOError:  # Whoever shares the stream has made it non-blocking.
                select.select([], [self._destination], [])
        return len(chunk)

    def _hand_over(self) -> None:
        """Let `cat` copy for a process that the job left behind, until that process ends.

        Waiting for it could take for ever, and closing the pipe would kill it at its next write.
        """
        with suppress(OSError):
            subprocess.Popen(
                [CAT],
                stdin=self._source,
                stdout=self._destination,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )


def _is_readable(fd: int) -> bool:
    ready, _, _ = select.select([fd], [], [], 0)
    return bool(ready)


def copiers_for(tail: Tail) -> dict[int, Copier]:
    """The copier for each of the job's streams. One that is closed for us stays so for the job."""
    if sys.platform == "win32":  # where `select` takes no pipes
        return {}
    streams = {STDOUT: sys.__stdout__, STDERR: sys.__stderr__}
    are_open = [number for number, stream in streams.items() if stream]
    if len(are_open) == 2 and os.path.sameopenfile(STDOUT, STDERR):
        # After 2>&1, only a single pipe keeps the job's lines in their order.
        return dict.fromkeys(are_open, Copier(STDOUT, tail))
    return {number: Copier(number, tail) for number in are_open}
