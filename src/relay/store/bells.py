"""The bell log. Seqs have no holes, and arrivals never fall as seqs rise."""

from collections.abc import Iterator
from itertools import islice

from relay.base.logs import BATCH_BYTES, EVERYTHING, Batch, Count, Entry, Filter
from relay.base.records import BELL_KINDS, DELETE, Bell
from relay.base.settings import Settings
from relay.base.times import HOUR, MINUTE, SECOND
from relay.store.database import Database
from relay.store.slices import SLICE, Oldest, Slices
from relay.store.topics import SCAN_STEP

# Erasing waits for this fraction of the retention, so that one wake erases many bells.
ERASURES_PER_RETENTION = 60
# How far Slack's clock may be from ours before its signatures are refused.
CLOCK_SKEW = 5 * MINUTE
# A bell that is stamped further ahead than that is looked for in every slice. So one that will stay
# so for an hour need not count as the newest, which would make all later bells search back to it.
FAR_AHEAD = CLOCK_SKEW + HOUR
ANY_TIME = 0

ALL_KINDS = frozenset(BELL_KINDS)


class BellLog:
    name = "bell"

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._slices = Slices(db)
        self.latest, self.latest_at, self._newest = self._slices.latest()
        self._oldest: Oldest | None = None
        self._first_kept: Entry | None = None  # when it was last looked for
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

    def read(self, wanted: Filter, after: int, limit: int, size: int = BATCH_BYTES) -> Batch:
        """Bells are too small for `size` to matter."""
        after = max(after, self.erased_through())
        through = min(self.latest, after + SCAN_STEP)
        entries = list(islice(self._matching(wanted, after, through, limit), limit))
        return Batch(entries, entries[-1].seq if len(entries) == limit else through)

    def count(self, wanted: Filter, after: int, through: int, limit: int) -> Count:
        if self.counts_freely(wanted):
            return Count(through - after, through)
        after = max(after, self.erased_through())
        through = min(through, after + limit)
        return Count(sum(1 for _ in self._matching(wanted, after, through)), through)

    def counts_freely(self, wanted: Filter) -> bool:
        """Whether it matches all that rings."""
        rung = self._settings.if_readable(Settings.slack_bells) or ALL_KINDS
        return wanted.sources is None and rung <= (wanted.kinds or ALL_KINDS)

    def _matching(
        self, wanted: Filter, after: int, through: int, at_once: int = 10 * SLICE
    ) -> Iterator[Entry]:
        channels, kinds = wanted.sources, wanted.kinds
        for seq, at, channel, kind, _, json in self._slices.lines(after, through, at_once):
            if (kinds is None or kind in kinds) and (channels is None or channel in channels):
                yield Entry(int(seq), int(at), json)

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
        """Of erased bells only the kinds are known, so one in another channel counts too."""
        if after >= (expired := self.expired_through(now)):
            return False
        last_erased = self._read_oldest().last_erased
        if any(last_erased.get(kind, 0) > after for kind in wanted.kinds or ALL_KINDS):
            return True
        return any(self._matching(wanted, max(after, self.erased_through()), expired))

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
