"""The object has one alarm. Everyone says when they next need it, and the earliest wins.

Setting it is a row written, so it is set only when it must come sooner.
"""

from asyncio import Future
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from relay.base.times import HOUR, MINUTE, Clock

# While any work waits, the object wakes this often, to notice a changed setting or a lost alarm.
LONGEST_WAIT = HOUR
# Cloudflare runs an alarm up to a minute late. Later than this, it has given up on it.
GIVEN_UP_AFTER = 5 * MINUTE

# Returns once the future is done or the time is up, and leaves no timer behind. asyncio's own
# timeouts do: under Pyodide a cancelled one still runs its course, which keeps the object awake.
WaitFor = Callable[[Future[Any], int], Awaitable[object]]


class Schedule:
    def __init__(
        self,
        set_alarm: Callable[[int], object],
        call_later: Callable[[int, Callable[[], None]], object],
        wait_for: WaitFor,
        clock: Clock,
    ) -> None:
        # A timer in memory writes nothing, but keeps the object awake. These are for short waits.
        self.call_later, self.wait_for = call_later, wait_for
        self._set_alarm = set_alarm
        self._clock = clock
        self._armed: int | None = None
        self._is_ringing = False
        self._nudge: Callable[[], object] | None = None

    def found(self, armed: int | None) -> None:
        """Take note of the alarm that an earlier life of the object left."""
        self._armed = armed

    def need(self, at: int) -> None:
        """Have the alarm ring no later than this."""
        if self.nudge():
            return
        now, armed = self._clock.now, self._armed
        if armed is not None and armed < now - GIVEN_UP_AFTER:
            at = now
        elif armed is not None and armed <= max(at, now):
            return
        self._set_alarm(at)
        self._armed = at

    def nudge(self) -> bool:
        """If the alarm's handler is running, tell it of a change, and return True."""
        if self._nudge:
            self._nudge()
        return self._is_ringing

    @contextmanager
    def ringing(self) -> Iterator[None]:
        """While the alarm's handler runs, no alarm is set. It must plan again afterwards."""
        self._is_ringing = True
        try:
            yield
        finally:
            self._is_ringing, self._armed = False, None

    @contextmanager
    def nudging(self, nudge: Callable[[], object]) -> Iterator[None]:
        """Within it, `nudge` is called whenever someone needs the alarm."""
        self._nudge = nudge
        try:
            yield
        finally:
            self._nudge = None
