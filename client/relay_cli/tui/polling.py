"""When to poll for what no stream carries. Each poll costs the relay rows and a request."""

SOONEST_SEC, LATEST_SEC = 2.0, 300.0


class Polling:
    """The wait doubles after each poll, until the user does something."""

    def __init__(self) -> None:
        self._wait_sec = SOONEST_SEC
        self._refused_until = 0.0

    def hurry(self) -> bool:
        """Go back to the shortest wait, and return whether the next poll should be moved up."""
        was_slow = self._wait_sec > 2 * SOONEST_SEC
        self._wait_sec = SOONEST_SEC
        return was_slow

    def obey(self, retry_after_ms: int | None, now: float) -> None:
        """Poll no sooner than a refusal asks."""
        self._refused_until = now + (retry_after_ms or 0) / 1000

    def next_wait(self, now: float) -> float:
        wait_sec = self._wait_sec
        self._wait_sec = min(2 * wait_sec, LATEST_SEC)
        return max(wait_sec, self._refused_until - now)
