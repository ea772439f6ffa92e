"""Each caller's token buckets, in memory."""

import math

from relay.auth.callers import Caller
from relay.base.buckets import TokenBucket
from relay.base.errors import TooManyRequests
from relay.base.settings import Settings

MAX_BUCKETS = 4096  # in each pool; the one longest unused is forgotten


class RateLimits:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # A forgotten bucket starts full again, so strangers must not push out a principal's.
        self._principals: dict[tuple[str, bool], int] = {}
        self._strangers: dict[tuple[str, bool], int] = {}

    def spend(self, who: Caller, address: str, now: int, *, write: bool) -> None:
        pool = self._principals if who.name else self._strangers
        self._take(pool, who.name or f"anon {address}", write, now)

    def spend_failure(self, address: str, now: int, *, write: bool) -> None:
        self._take(self._strangers, f"failed {address}", write, now)

    def _take(self, pool: dict[tuple[str, bool], int], name: str, write: bool, now: int) -> None:
        rate = self._settings.write_rate if write else self._settings.read_rate
        # Whole microseconds, so that the wait that is named is exactly enough.
        now_us = now * 1000
        bucket = TokenBucket(rate.held, math.ceil(1_000_000 / rate.per_second))
        full_at = pool.pop((name, write), now_us)  # It is put back last, as the most recently used.
        short_us = bucket.next_token_at(full_at) - now_us
        if short_us <= 0:
            full_at = bucket.full_at_after_taking(full_at, now_us)
        pool[name, write] = full_at
        if len(pool) > MAX_BUCKETS:
            del pool[next(iter(pool))]
        if short_us > 0:
            wait_ms = math.ceil(short_us / 1000)
            what = "writes (RELAY_WRITE_RATE)" if write else "reads (RELAY_READ_RATE)"
            raise TooManyRequests(f"Too many {what}. Try again in {wait_ms} ms.", wait_ms=wait_ms)
