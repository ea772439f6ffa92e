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
        # Apart, so that no crowd of strangers can push out, and so refill, a principal's bucket.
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
        now_us, bucket = now * 1000, TokenBucket(rate.held, math.ceil(1_000_000 / rate.per_second))
        full_at = pool.pop((name, write), now_us)
        short_us = bucket.next_token_at(full_at) - now_us
        pool[name, write] = (
            full_at if short_us > 0 else bucket.full_at_after_taking(full_at, now_us)
        )
        if len(pool) > MAX_BUCKETS:
            del pool[next(iter(pool))]
        if short_us > 0:
            wait_ms = -(-short_us // 1000)
            what = "writes (RELAY_WRITE_RATE)" if write else "reads (RELAY_READ_RATE)"
            raise TooManyRequests(f"Too many {what}. Try again in {wait_ms} ms.", wait_ms=wait_ms)
