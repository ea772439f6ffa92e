"""A count that holds across evictions, without a write for each thing counted.

It is saved a whole step at a time. An eviction forgets what came after the last step, so each
life of the object takes its first step early, at a random point. What that adds makes up, on
average, for what is forgotten: the error over a day of evictions is about 3% of a whole budget,
either way, and a larger share of a small account. So reserves, whose parts are small, take smaller
steps.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from random import Random

SHARED = ""  # the pool that is no reserve


class Meter:
    """It counts by pool and account."""

    def __init__(self, step: int, saved: Mapping[str, Mapping[str, int]], random: Random) -> None:
        self._step = step
        self._random = random
        self._until_step: dict[str, int] = {}  # by pool
        self.saved = _counters(saved)  # as storage should have it
        self.used = _counters(saved)  # the same, but exact since the object woke
        self.totals = Counter({pool: used.total() for pool, used in self.used.items()})

    def add(self, pool: str, account: str, amount: int) -> bool:
        """True if `saved` changed."""
        if not amount:
            return False
        self.used[pool][account] += amount
        self.totals[pool] += amount
        step = self._step if pool == SHARED else self._step // 4
        left = (self._until_step.get(pool) or self._random.randrange(step) + 1) - amount
        stepped = 0 if left > 0 else (1 + -left // step) * step
        self._until_step[pool] = left + stepped
        if stepped:
            self.saved[pool][account] += stepped
        return stepped > 0


def _counters(saved: Mapping[str, Mapping[str, int]]) -> defaultdict[str, Counter[str]]:
    return defaultdict(Counter, {pool: Counter(used) for pool, used in saved.items()})
