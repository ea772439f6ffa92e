"""The bell log. Seqs have no holes, and arrivals never fall as seqs rise."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from itertools import accumulate, islice

from relay.base.logs import BATCH_BYTES, EVERYTHING, Batch, Count, Entry, Filter, Head, LogName
from relay.base.records import BELL_KINDS, DELETE, Bell
from relay.base.restoration import Restoration
from relay.base.settings import Settings
from relay.base.times import HOUR, MINUTE, SECOND
from relay.store.database import Database
from relay.store.slices import SLICE, Line, Oldest, Slices
from relay.store.topics import SCAN_STEP

# Erasing waits for this fraction of the retention, so that one wake erases many bells.
ERASURES_PER_RETENTION = 60
# How far Slack's clock may be from ours before its signatures are refused.
CLOCK_SKEW = 5 * MINUTE
# The newest stamp decides how far back the search for a repeat goes. So a bell that is stamped this
# far in the future does not count as the newest, or every later bell would search back to it. Its
# own repeats are still found, since any bell more than CLOCK_SKEW ahead is looked for everywhere.
FAR_AHEAD = CLOCK_SKEW + HOUR
ANY_TIME = 0

ALL_KINDS = frozenset(BELL_KINDS)


class BellLog:
    name = LogName.BELL
    cheap_tail = SLICE
    restoration = Restoration()  # Bells are not backed up.

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._slices = Slices(db)
        self.latest, self.latest_at, self._newest = self._slices.latest()
        self._last_head: Head | None = None
        self._oldest: Oldest | None = None
        self._first_kept: Entry | None = None  # the oldest unexpired bell, as last found
        db.on_rollback(self._forget_oldest)

    def _forget_oldest(self) -> None:
        self._oldest = self._first_kept = None

    @property
    def retention_sec(self) -> int:
        return self._settings.retention_sec

    def append(self, bell: Bell, now: int) -> Entry | None:
        """None for a repeat, which writes nothing. Call it in no transaction."""
        stamp = bell.stamp
        ahead = stamp // 1000 - now
        if self._is_repeat(bell, ANY_TIME if ahead > CLOCK_SKEW else stamp, now):
            return None
        entry = Entry(self.latest + 1, max(now, self.latest_at), bell.json)
        newest = self._newest if ahead > FAR_AHEAD else max(self._newest, stamp)
        self._slices.append(entry, bell, newest)
        self.latest, self.latest_at, self._newest = entry.seq, entry.at, newest
        self._last_head = Head(entry.seq, entry.at, bell.channel, bell.kind)
        if self._oldest and self._oldest.at is None:
            self._oldest = self._oldest._replace(at=entry.at)
        return entry

    def _is_repeat(self, bell: Bell, since: int, now: int) -> bool:
        """Most bells are newer than any before them, and need no search."""
        if bell.kind == DELETE:  # Its key names only the message, so its stamp may differ a little.
            since -= CLOCK_SKEW * 1000
        arrived_at = self._slices.arrival(bell, since) if since <= self._newest else None
        return arrived_at is not None and arrived_at > self._cutoff(now)

    # Reading

    def readable_through(self, after: int) -> int:
        return self.latest

    def get(self, seq: int) -> Entry | None:
        return next(self._matching(EVERYTHING, seq - 1, seq), None)

    def has(self, wanted: Filter, seq: int) -> bool:
        return any(self._matching(wanted, seq - 1, seq))

    # A bell has no content to judge.

    def matches(self, wanted: Filter, head: Head) -> bool:
        return wanted.matches(head.source, head.kind)

    def read_ahead(self, head: Head, filters: Collection[Filter]) -> int:
        return 0

    def last_unjudged(self, wanted: Filter, after: int = 0) -> int:
        return after

    # Reading many

    def read(self, wanted: Filter, after: int, limit: int, size: int = BATCH_BYTES) -> Batch:
        after = max(after, self.erased_through())
        through = min(self.latest, after + SCAN_STEP)
        entries: list[Entry] = []
        for lines in self._slices.each_slice(after, through, at_once=limit):
            entries += _matching_in(lines, wanted)
            if len(entries) >= limit:
                break
        # The batch ends with the bell that fills it, so it always holds at least one.
        totals = list(accumulate([entry.size for entry in entries]))
        fitting = min(limit, 1 + bisect_left(totals, size))
        if fitting <= len(entries):
            return Batch(entries[:fitting], entries[fitting - 1].seq)
        return Batch(entries, through)

    def count(self, wanted: Filter, after: int, through: int, limit: int) -> Count:
        """Erased bells cannot be counted. If any could have matched, they count as 1+."""
        if after >= through or wanted.matches_nothing:
            return Count()
        if self._matches_all_that_rings(wanted):
            return Count(through - after)
        erased = Count(1, more=True) if self._erased_any(wanted, after) else Count()
        after = max(after, self.erased_through())
        end = min(through, after + 5 * SCAN_STEP)
        found = sum(1 for _ in islice(self._matching(wanted, after, end), limit + 1))
        return erased.plus(Count(min(found, limit), more=found > limit or end < through))

    def heads_after(self, after: int) -> list[Head]:
        if self._last_head and after == self._last_head.id - 1:
            return [self._last_head]
        lines = self._slices.lines(max(after, self.erased_through()), self.latest)
        return [Head(int(seq), int(at), channel, kind) for seq, at, channel, kind, *_ in lines]

    def _matches_all_that_rings(self, wanted: Filter) -> bool:
        rung = self._settings.if_readable(Settings.slack_bells) or ALL_KINDS
        return wanted.has_every_source and rung <= (wanted.kinds or ALL_KINDS)

    def _matching(
        self, wanted: Filter, after: int, through: int, at_once: int = 10 * SLICE
    ) -> Iterator[Entry]:
        for lines in self._slices.each_slice(after, through, at_once):
            yield from _matching_in(lines, wanted)

    def stored_seqs(self, after: int, through: int) -> list[int]:
        return [entry.seq for entry in self._matching(EVERYTHING, after, through)]

    def time_at(self, seq: int) -> int:
        return entry.at if (entry := self.get(min(seq, self.latest))) else 0

    # Expiry

    def expired_through(self, now: int) -> int:
        cutoff, kept = self._cutoff(now), self._first_kept
        if self.latest_at <= cutoff:
            return self.latest
        if kept is None or kept.at <= cutoff:
            after = max(kept.seq if kept else 0, self.erased_through())
            stored = self._matching(EVERYTHING, after, self.latest, at_once=1)
            kept = self._first_kept = next((each for each in stored if each.at > cutoff), None)
        return kept.seq - 1 if kept else self.latest

    def missed(self, wanted: Filter, after: int, now: int) -> bool:
        """An erased bell's channel is not known, so one of a matching kind counts as missed."""
        if after >= (expired := self.expired_through(now)):
            return False
        if self._erased_any(wanted, after):
            return True
        return any(self._matching(wanted, max(after, self.erased_through()), expired))

    def _erased_any(self, wanted: Filter, after: int) -> bool:
        last_erased = self._read_oldest().last_erased
        return any(last_erased.get(kind, 0) > after for kind in wanted.kinds or ALL_KINDS)

    def expires_at(self, arrived_at: int) -> int:
        return arrived_at + self.retention_sec * SECOND

    def erase_through(self, seq: int) -> None:
        """Call it in a transaction."""
        self._slices.erase_through(seq)
        self._oldest = None

    def erased_through(self) -> int:
        return self._read_oldest().erased_through

    def _read_oldest(self) -> Oldest:
        self._oldest = self._oldest or self._slices.oldest()
        return self._oldest

    def erase_by(self, arrived_at: int) -> int:
        retention = self.retention_sec * SECOND
        return arrived_at + retention + retention // ERASURES_PER_RETENTION

    def due(self) -> int | None:
        at = self._read_oldest().at
        return None if at is None else self.erase_by(at)

    def _cutoff(self, now: int) -> int:
        return now - self.retention_sec * SECOND


def _matching_in(lines: list[Line], wanted: Filter) -> list[Entry]:
    kinds = ALL_KINDS if wanted.kinds is None else wanted.kinds
    if not wanted.has_every_source:
        lines = [line for line in lines if wanted.has_source(line[2])]
    return [Entry(int(seq), int(at), json) for seq, at, _, kind, _, json in lines if kind in kinds]
