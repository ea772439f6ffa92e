"""A count that holds across evictions, without a write for each thing counted.

It is saved a whole step at a time. An eviction forgets what came after the last step, so each
life of the object takes its first step early, at a random point. What that adds makes up, on
average, for what is forgotten: the error over a day of evictions is about 3%, either way.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from random import Random

SHARED = ""  # the pool that is no reserve


class Meter:
    """It counts by pool and account."""

    def __init__(self, step: int, saved: Mapping[str, Mapping[str, int]], random: Random) -> None:
        self._step = step
        self._until_step = random.randrange(step) + 1
        self.saved = _counters(saved)  # as storage should have it
        self.used = _counters(saved)  # the same, but exact since the object woke
        self.totals = Counter({pool: used.total() for pool, used in self.used.items()})

    def add(self, pool: str, account: str, amount: int) -> bool:
        """True if `saved` changed."""
        if not amount:
            return False
        self.used[pool][account] += amount
        self.totals[pool] += amount
        self._until_step -= amount
        if self._until_step > 0:
            return False
        stepped = (1 + -self._until_step // self._step) * self._step
        self.saved[pool][account] += stepped
        self._until_step += stepped
        return True


def _counters(saved: Mapping[str, Mapping[str, int]]) -> defaultdict[str, Counter[str]]:
    return defaultdict(Counter, {pool: Counter(used) for pool, used in saved.items()})
