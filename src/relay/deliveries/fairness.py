"""Who sends next: round robin among the apps, and then among each app's subscriptions.

Each chat takes its turns as an app does, and so do one person's devices together.
"""

from collections.abc import Mapping
from itertools import count
from random import Random

from relay.base.times import MINUTE, SECOND
from relay.deliveries.attempts import Attempt

# For a minute after a slow request, an app rests: it sends only while no other has work.
# Otherwise each run that sends a healthy app's backlog would end by waiting for the slow one.
SLOW, REST = 3 * SECOND, MINUTE


class RoundRobin:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._order = count(1)
        self._last_served: dict[str | int, int] = {}  # by app, and by subscription
        self._rests_until: dict[str, int] = {}

    def note(self, app: str, attempt: Attempt) -> None:
        if attempt.duration_ms >= SLOW:
            self._rests_until[app] = attempt.at + REST

    def rests(self, app: str, now: int) -> bool:
        return now < self._rests_until.get(app, 0)

    def choose(self, ready: Mapping[int, str]) -> int:
        """Pick the subscription whose turn it is. `ready` gives each subscription's app.

        Chance decides among those not yet served, so that an object that is evicted between runs
        does not favour the same ones.
        """
        last, candidates = self._last_served, list(ready)
        offset = self._random.randrange(len(candidates)) if len(candidates) > 1 else 0
        chosen = min(
            candidates[offset:] + candidates[:offset],
            key=lambda key: (last.get(ready[key], 0), last.get(key, 0)),
        )
        last[chosen] = last[ready[chosen]] = next(self._order)
        return chosen
