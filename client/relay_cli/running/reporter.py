"""Telling the monitor of one run, from a thread, so that no wait for the relay holds up the job."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from relay_client import Refused, RelayError, Unreachable
from relay_client.pings import PingUrl
from relay_client.retrying import Backoff

T = TypeVar("T")


@dataclass(frozen=True)
class Waits:
    """In seconds."""

    before_job: float = 3  # With Python's own start, the job is then under 5 s late.
    one_try: float = 10
    first_retry: float = 0.5
    longest_retry: float = 8
    last_ping: float = 60
    last_ping_when_stopped: float = 5  # Docker sends SIGKILL 10 s after SIGTERM.


class Reporter:
    """`find_url` may block, and raises RelayError. It is called again until it gives the URL."""

    def __init__(self, find_url: Callable[[], PingUrl], waits: Waits) -> None:
        self._find_url, self._waits = find_url, waits
        self._url: PingUrl | None = None
        self._trouble: RelayError | None = None
        self._starting = threading.Thread(target=self._send_start, daemon=True)

    def start(self) -> None:
        """Ping the start, and wait only briefly. If it fails, only the duration is lost."""
        self._starting.start()
        self._starting.join(self._waits.before_job)

    def finish(self, exit_status: int, output: bytes, *, in_haste: bool) -> RelayError | None:
        """Ping the end, and return why that did not arrive, or None if it did.

        `in_haste` means that we were asked to stop, and so may soon be killed.
        """
        wait = self._waits.last_ping_when_stopped if in_haste else self._waits.last_ping
        arrived = threading.Event()
        deadline = time.monotonic() + wait

        def report() -> None:
            self._starting.join()  # A start that came after the end would look like a new run.
            if self._send_end(exit_status, output, deadline):
                arrived.set()

        finishing = threading.Thread(target=report, daemon=True)
        finishing.start()
        finishing.join(wait)
        if arrived.is_set():
            return None
        return self._trouble or _no_answer()

    def _send_start(self) -> None:
        try:
            self._ping(PingUrl.start)
        except RelayError as error:
            self._trouble = error

    def _send_end(self, exit_status: int, output: bytes, deadline: float) -> bool:
        backoff = Backoff(self._waits.first_retry, self._waits.longest_retry)
        while True:
            try:
                self._ping(lambda url: url.finish(exit_status, output))
                return True
            except RelayError as error:
                self._trouble = error
                wait = backoff.next_wait(error)
                if not is_temporary(error) or time.monotonic() + wait > deadline:
                    return False
            time.sleep(wait)

    def _ping(self, send: Callable[[PingUrl], Coroutine[Any, Any, None]]) -> None:
        try:
            self._url = self._url or self._find_url()
            asyncio.run(within(self._waits.one_try, send(self._url)))
        except OSError as error:  # such as a certificate file or a working folder that is gone
            raise RelayError(
                f"Cannot use {error.filename or 'a file'}: {error.strerror}."
            ) from None


async def within(seconds: float, call: Coroutine[Any, Any, T]) -> T:
    """Limit a whole call. httpx limits only each read, which a slow trickle would outlast."""
    try:
        return await asyncio.wait_for(call, seconds)
    except TimeoutError:
        raise _no_answer() from None


def is_temporary(error: RelayError) -> bool:
    if isinstance(error, Refused):
        return error.is_temporary and error.code != "not_configured"
    return isinstance(error, Unreachable)


def _no_answer() -> Unreachable:
    return Unreachable("The relay did not answer in time.")
