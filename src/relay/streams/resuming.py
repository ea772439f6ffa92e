"""Where a stream starts, whether it has missed anything, and who pays for its replay."""

from typing import NamedTuple

from relay.base.logs import Log
from relay.budget.budget import Budget
from relay.budget.rule import READING, bells_of
from relay.streams.wire import Position, Stream

SHORT_REPLAY = 16  # A stream may catch up on this many entries even when its reads are spent.


class Start(NamedTuple):
    seq: int
    gap: bool


_UNKNOWN = Start(0, gap=True)


def find_start(
    log: Log, epoch: str, budget: Budget, stream: Stream, after: Position | None, now: int
) -> Start:
    wanted, expired_through = stream.framing.wanted, log.expired_through(now)
    if after is None:
        return Start(log.latest, gap=False)
    place = _place_of(log, epoch, after)
    seq = max(place.seq, expired_through)
    # The budget is asked first, since looking for a gap can read thousands of rows.
    require_reads(budget, stream, log.latest - seq)
    if place == _UNKNOWN or not log.missed(wanted, place.seq, now):
        return Start(seq, place.gap)
    # It starts past all that is gone, so a client that saves the hello is told of the gap once.
    entries, through = log.read(wanted, seq, 1)
    return Start(entries[0].seq - 1 if entries else through, gap=True)


def _place_of(log: Log, epoch: str, position: Position) -> Start:
    """Where a position lies in this log, which may be other storage than it came from."""
    restoration = log.restoration
    seq, gap = position.seq, False
    if (shared := restoration.epochs.get(position.epoch or "")) is not None:
        # It came from a relay whose backup this one holds, up to the id `shared`.
        seq, gap = min(seq, shared), seq > shared
    elif position.epoch not in (None, epoch) or seq > log.latest:
        return _UNKNOWN
    elif position.epoch is None and restoration.last_id < seq < restoration.new_ids_after:
        seq, gap = restoration.last_id, True  # Only the old relay can have given that id out.
    if position.at is not None and log.time_at(seq) > position.at:
        return _UNKNOWN  # Storage was rolled back, and that seq was given out again.
    return Start(seq, gap)


def require_reads(budget: Budget, stream: Stream, behind: int) -> None:
    # A `where` reads payloads, so even one entry can cost it hundreds of rows.
    free = 0 if stream.framing.wanted.where else SHORT_REPLAY
    if behind > free:
        budget.admit(account_of(stream), READING)


def account_of(stream: Stream) -> str:
    return bells_of(stream.principal) if stream.framing.log.has_priority else stream.principal
