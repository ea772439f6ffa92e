"""The rule applied to one day's rows, written or read."""

from typing import NamedTuple

from relay.base.times import DAY
from relay.budget.meter import SHARED, Meter
from relay.budget.rule import SLACK, Reserve, has_room


class Quota(NamedTuple):
    limit: int
    meter: Meter
    slack_allowance: int
    kept: tuple[Reserve, ...]  # the reserves that something could need

    @property
    def shared(self) -> int:
        """What has been used outside the reserves, less Slack's allowance."""
        slack = self.meter.used[SHARED][SLACK]
        return self.meter.totals[SHARED] - min(slack, self.slack_allowance)

    @property
    def left(self) -> int:
        kept = sum(reserve.inside for reserve in self.kept) * self.limit
        return round(self.limit - kept) - self.shared

    @property
    def _overdrawn(self) -> int:
        """What Slack, and work that is never refused, have had to take from the reserves."""
        slack_has_left = max(0, self.slack_allowance - self.meter.used[SHARED][SLACK])
        return max(0, -self.left - slack_has_left)

    def used_by(self, account: str) -> int:
        return sum(used[account] for used in self.meter.used.values())

    def admits(self, account: str, factor: float) -> bool:
        return has_room(self.meter.used[SHARED][account], factor, self.left)

    def reserve_admits_from(self, reserve: Reserve, account: str) -> int:
        """The time of day from which a reserve has room for an account, or DAY if it never has."""
        if self.used_by(account) >= reserve.light * self.limit:
            return DAY
        size = reserve.outside * self.limit
        if reserve in self.kept:
            size += max(0, reserve.inside * self.limit - self._overdrawn)
        used, total = self.meter.used[reserve.name][account], self.meter.totals[reserve.name]
        if has_room(used, reserve.factor, size * reserve.at_once - total):
            return 0
        if not has_room(used, reserve.factor, size - total):
            return DAY
        needed = (used / reserve.factor + total) / size
        return int(DAY * (needed - reserve.at_once) / (1 - reserve.at_once)) + 1
