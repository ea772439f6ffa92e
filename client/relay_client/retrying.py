"""The one way to wait before trying again, and the one loop that keeps a connection up."""

import asyncio
import math
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TypeVar

from relay_client.errors import Refused, RelayError, Unreachable

__all__ = ["Backoff", "NotAStream", "reconnecting"]

T = TypeVar("T")

FIRST_WAIT_SEC, LONGEST_WAIT_SEC = 0.25, 30
# Asked to wait until midnight, a caller still looks in now and then: a limit can be raised.
LONGEST_RETRY_AFTER_SEC = 300
JITTER = 0.25  # so that clients that were cut off together do not return together
# A relay that says hello and then fails has not recovered, so only this resets the backoff.
LASTED_SEC = 30


class NotAStream(Unreachable):
    """What answered is no relay, so connecting again would not help."""


class Backoff:
    """Waits that double from `first_sec` to `longest_sec`. `failures` counts them."""

    def __init__(self, first_sec: float | None = None, longest_sec: float | None = None) -> None:
        self.failures = 0
        self._step = first_sec or FIRST_WAIT_SEC
        self._longest = longest_sec or LONGEST_WAIT_SEC

    def next_wait(self, error: RelayError | None = None) -> float:
        """Return the seconds to wait: no less than the error's Retry-After, up to five minutes."""
        wait = self._step * random.uniform(1, 1 + JITTER)
        if error and error.retry_after_ms:
            wait = max(wait, error.retry_after_ms / 1000)
        self.failures += 1
        self._step = min(2 * self._step, self._longest)
        return min(wait, LONGEST_RETRY_AFTER_SEC)


async def reconnecting(
    connect: Callable[[], AsyncGenerator[T]],
    on_loss: Callable[[RelayError], object],
    deadline: float = math.inf,
) -> AsyncGenerator[T]:
    """Yield what each connection does, and call `connect` again whenever one ends.

    A connection counts as made with its first item. `on_loss` hears of each failure that is waited
    out, and any other is raised. None is begun after `deadline`, a time of `time.monotonic`.
    """
    backoff, ever_connected = Backoff(), False
    while True:
        connected_at, failure = math.inf, None
        try:
            async with aclosing(connect()) as items:
                async for item in items:
                    connected_at = min(connected_at, time.monotonic())
                    ever_connected = True
                    yield item
        except (Unreachable, Refused) as error:
            if _is_final(error, ever_connected):
                raise
            failure = error
            on_loss(error)
        if time.monotonic() - connected_at >= LASTED_SEC:
            backoff = Backoff()
        wait, left = backoff.next_wait(failure), deadline - time.monotonic()
        await asyncio.sleep(min(wait, left))
        if left <= wait:
            return


def _is_final(error: Unreachable | Refused, ever_connected: bool) -> bool:
    """Whether connecting again would not help."""
    if not isinstance(error, Refused):
        return isinstance(error, NotAStream)
    if error.is_temporary:
        return False
    # An answer that is not the relay's own means a wrong URL at the start. Once a connection has
    # worked, it is more likely a proxy's passing fault.
    is_the_relays = error.code is not None
    return is_the_relays or not ever_connected
