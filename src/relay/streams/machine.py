"""The stream machine: where one client stands in a log. It does no I/O.

Invariants:

- Every matching entry up to `sent` went out on this connection once, in order.
- `unacked` holds the seqs that went out and are not yet acknowledged, rising, and `sizes` their
  sizes. Those add up to at most `window` and one entry more.
- A LIVE client has been sent everything. So a live send need not be saved: after an eviction,
  `recall` works it out from the log. Every other change must be saved, and so must a send that
  `q` or `where` chose, which would be costly to work out.
- Of the acks within one batch of a replay, one in each second is saved. The client still owes
  another, and that covers those before it.

    REPLAYING ── caught up ──▶ LIVE ── an entry meets a full window ──▶ HELD
                                 ▲───────────── caught up ──────────────┘
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from enum import IntEnum

from relay.base.logs import Batch, LogName
from relay.base.times import SECOND

LIVE_WINDOW = 64
# 500 bells lie in five rows. Each event is a row, which is read even if the window then lacks room.
REPLAY_BATCH = {LogName.BELL: 500, LogName.EVENT: 100}
# Clients ack every 32 at once, and the rest after a delay. Waiting for the very last ack would
# cost that delay once a batch.
REPLAY_BELOW = 32

OVERFLOW_AFTER = 2 * SECOND
STALLED_AFTER = 30 * SECOND
SILENT_AFTER = 90 * SECOND  # three missed pings, and some


class Close(IntEnum):
    """The lowercase name is the reason on the wire."""

    DONE = 1000
    FAULT = 1011
    REVOKED = 4001
    OVERFLOW = 4008
    STALLED = 4009
    SILENT = 4010


class Phase(IntEnum):
    REPLAYING = 0
    LIVE = 1
    HELD = 2


_LIVE = Phase.LIVE  # Looking up an enum's member is slow, and fan-out does it for each client.


def ack_advice(window: int) -> dict[str, int]:
    """When a client should ack: after this time, count or size, whichever comes first.

    It is then never kept waiting, and its ack comes before the object would go to sleep.
    """
    return {"ms": 5 * SECOND, "count": REPLAY_BELOW - 2, "bytes": window * 2 // 5}


@dataclass(slots=True)
class Cursor:
    window: int  # in bytes
    replay_batch: int  # in entries
    sent: int
    heard_at: int  # its arrival, or the last ack or ping that is known of
    phase: Phase = Phase.REPLAYING
    progress_at: int = 0  # its last ack that advanced, or when it began to owe one
    held_at: int = 0
    unacked: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    buffered: int = 0  # their sum

    def offer(self, seq: int, size: int, now: int) -> bool:
        """An entry was appended. True if it goes out now."""
        if (
            self.phase is not _LIVE
            or len(self.unacked) >= LIVE_WINDOW
            or self.buffered >= self.window
        ):
            return False
        if not self.unacked:
            self.progress_at = now
        self.unacked.append(seq)
        self.sizes.append(size)
        self.buffered += size
        self.sent = seq
        return True

    def hold(self, now: int) -> bool:
        """For when `offer` said no. True if the cursor changed, and so must be saved."""
        if self.phase is not _LIVE:
            return False
        self.phase, self.held_at = Phase.HELD, now
        return True

    def ack(self, seq: int, now: int) -> bool:
        """False if nothing need be sent or saved for it."""
        follows_another = now // SECOND == self.progress_at // SECOND
        self.heard_at = now
        if count := bisect_right(self.unacked, seq):
            del self.unacked[:count], self.sizes[:count]
            self.buffered = sum(self.sizes)
            self.progress_at = self.held_at = now
        is_within_a_batch = self.phase is Phase.REPLAYING and not self.room()
        return not (follows_another and is_within_a_batch)

    def room(self) -> int:
        """How many entries to read from storage for it now."""
        if self.phase is _LIVE or 2 * self.buffered >= self.window:
            return 0
        if self.phase is Phase.REPLAYING:
            return self.replay_batch if len(self.unacked) < REPLAY_BELOW else 0
        return max(0, LIVE_WINDOW - len(self.unacked))

    def take(self, batch: Batch, latest: int, now: int) -> int:
        """`batch` is what storage had after `sent`, within `room()`. Returns its size."""
        self.held_at = now
        if not self.unacked:
            self.progress_at = now
        sizes = [entry.size for entry in batch.entries]
        self.unacked += [entry.seq for entry in batch.entries]
        self.sizes += sizes
        self.buffered += sum(sizes)
        self.sent = batch.through
        if self.sent == latest:
            self.phase = Phase.LIVE
        return sum(sizes)

    def recall(self, since_saved: Batch, latest: int) -> None:
        """Count as sent what was appended since this live cursor was saved."""
        for entry in since_saved.entries:
            self.offer(entry.seq, entry.size, entry.at)
        self.sent = latest

    def overflows_at(self) -> int | None:
        """When it is cut off unless it acks. Never if it has room, since it waits for relay."""
        if self.phase is Phase.HELD and not self.room():
            return self.held_at + OVERFLOW_AFTER
        return None

    def stalled(self, now: int) -> bool:
        return bool(self.unacked) and now - self.progress_at >= STALLED_AFTER

    def silent(self, now: int) -> bool:
        return now - self.heard_at >= SILENT_AFTER
