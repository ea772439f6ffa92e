"""Waiting between tries at one entry."""

import asyncio
from collections.abc import Callable

from relay_client import RelayError
from relay_client.retrying import Backoff

Say = Callable[[str], object]

# The wait is short, since someone who has just restarted their server is waiting for the next try.
LONGEST_WAIT_SEC = 10
ADVICE_AFTER = 5  # failures of one entry

GAP = "There is a gap: the relay no longer has some of what came since the last run."


class Retries:
    def __init__(self, say: Say) -> None:
        self._say = say
        self._backoff = Backoff(longest_sec=LONGEST_WAIT_SEC)
        self._said = ""

    async def wait(self, failure: RelayError) -> None:
        """Wait, and say why only if the cause is new. A night's outage would fill the terminal."""
        if str(failure) != self._said:
            self._said = str(failure)
            self._say(f"{failure} Retrying.")
        await asyncio.sleep(self._backoff.next_wait(failure))
