"""What is known of the backup that the event log began with.

0 ──── restored_through ──── last_id ──────── new_ids_after ──── latest
  stored             reserved      given out by           posted here
                                   the old relay, perhaps
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Restoration:
    """Its defaults are those of a relay that was never restored. It is stored as JSON."""

    file: str | None = None
    records: int = 0  # of that file, stored so far
    paused: bool = False  # whether what sends comes back paused
    has_end: bool = False  # A plain export has no end record, and ends with its last event.
    under_way: bool = False

    restored_through: int = 0
    last_id: int = 0
    new_ids_after: int = 0
    # Any event up to this id may be missing, because it was pruned or the import was given up.
    missing_through: int = 0
    # The epochs of the relays that it continues, each with the last id that it shares with them.
    epochs: dict[str, int] = field(default_factory=dict)

    def holds_back(self, after: int) -> bool:
        """Whether a reader that has got to `after` has yet to pass ids that are reserved."""
        return self.under_way and after < self.last_id

    def hides_time_at(self, seq: int) -> bool:
        """Whether a time that seems to fall just after `seq` may fall among the reserved ids."""
        return self.under_way and self.restored_through < seq <= self.new_ids_after
