"""The rule applied to one day's rows, written or read."""

from typing import NamedTuple

from relay.base.times import DAY
from relay.budget.meter import SHARED, Meter
from relay.budget.rule import (
    DEFAULT_ROWS,
    OUTSIDE_SCALE,
    SLACK,
    SLACK_ALLOWANCE,
    Reserve,
    Resource,
    has_room,
)


class Quota(NamedTuple):
    resource: Resource
    limit: int
    meter: Meter
    kept: tuple[Reserve, ...]  # the reserves that something could need

    @property
    def shared(self) -> int:
        """What has been used outside the reserves, less Slack's allowance."""
        slack = self.meter.used[SHARED][SLACK]
        return self.meter.totals[SHARED] - min(slack, SLACK_ALLOWANCE[self.resource])

    @property
    def left(self) -> int:
        """What remains of the shared pool. It is negative once that is overdrawn."""
        return self.limit - self._scaled(sum(each.inside for each in self.kept)) - self.shared

    def _scaled(self, rows: int) -> int:
        """A size that is given for the default limit, in proportion to this one."""
        return rows * self.limit // DEFAULT_ROWS

    @property
    def _overdrawn(self) -> int:
        """What Slack, and work that is never refused, have had to take from the reserves."""
        slack_has_left = max(0, SLACK_ALLOWANCE[self.resource] - self.meter.used[SHARED][SLACK])
        return max(0, -self.left - slack_has_left)

    def used_by(self, account: str) -> int:
        return sum(used[account] for used in self.meter.used.values())

    def admits(self, account: str, factor: float) -> bool:
        return has_room(self.meter.used[SHARED][account], factor, self.left)

    def reserve_admits_from(self, reserve: Reserve, account: str, factor: float) -> int:
        """The time of day from which a reserve has room for an account, or DAY if it never has."""
        if reserve.only_under and self.used_by(account) >= self._scaled(reserve.only_under):
            return DAY
        size = self._scaled(reserve.outside) * OUTSIDE_SCALE[self.resource]
        if reserve in self.kept:
            size += max(0, self._scaled(reserve.inside) - self._overdrawn)
        used, total = self.meter.used[reserve.name][account], self.meter.totals[reserve.name]
        if has_room(used, factor, size * reserve.at_once - total):
            return 0
        if not has_room(used, factor, size - total):
            return DAY
        # It has room once this share of the reserve is released, which happens evenly over the day.
        needed = (used / factor + total) / size
        return int(DAY * (needed - reserve.at_once) / (1 - reserve.at_once)) + 1
