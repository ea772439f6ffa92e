"""The times when the relay could not be reached for so long that Slack may have given up on it."""

from dataclasses import dataclass

# Slack gives up after 5 minutes, and a stream can take up to two of those to notice an outage.
SHORTEST_SEC = 180
# An outage begins before it is noticed, and this machine's clock may differ from Slack's.
MARGIN_SEC = 600


@dataclass
class Outage:
    began: float
    ended: float  # While it goes on, this is the time of the last failed try.


class Outages:
    def __init__(self, kept: list[Outage]) -> None:
        self.kept = kept  # only those that lasted SHORTEST_SEC
        self._current: Outage | None = None

    def note_try(self, connected: bool, now: float) -> None:
        """Take the outcome of one try at connecting, or the loss of a connection."""
        if self._current is None and connected:
            return
        outage = self._current or Outage(now, now)
        outage.ended = now
        if outage.ended - outage.began >= SHORTEST_SEC and outage not in self.kept:
            self.kept.append(outage)
        self._current = None if connected else outage

    def cover(self, when: float) -> bool:
        return any(each.began - MARGIN_SEC <= when <= each.ended + MARGIN_SEC for each in self.kept)

    def forget_before(self, when: float) -> None:
        self.kept = [each for each in self.kept if each.ended + MARGIN_SEC >= when]
