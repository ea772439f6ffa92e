"""A count that holds across evictions, without a write for each thing counted.

The count is saved in whole steps, such as 64 rows. An eviction forgets what was counted since the
last step. To make up for that on average, the first step after each wake is saved early, at a
random point. Over a day of evictions the error is about 3% of a whole budget, either way, and a
larger share of a small account. So reserves, whose parts are small, take smaller steps.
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
        until_step = self._until_step.get(pool) or self._random.randrange(step) + 1
        if amount < until_step:
            self._until_step[pool] = until_step - amount
            return False
        further_steps, into_next_step = divmod(amount - until_step, step)
        self._until_step[pool] = step - into_next_step
        self.saved[pool][account] += (1 + further_steps) * step
        return True


def _counters(saved: Mapping[str, Mapping[str, int]]) -> defaultdict[str, Counter[str]]:
    return defaultdict(Counter, {pool: Counter(used) for pool, used in saved.items()})
