"""The bell log. A bell costs three rows written: itself, its index entry, and its deletion."""

import json
from collections.abc import Sequence

from relay.base import jsontext
from relay.base.logs import BATCH_BYTES, Batch, Count, Entry, Filter
from relay.base.records import BELL_KINDS, MESSAGE, Bell
from relay.base.settings import Settings, if_readable, usable
from relay.base.times import SECOND
from relay.store.database import Database, Row
from relay.store.topics import SCAN_STEP

# Erasing waits for this fraction of the retention, so that one wake erases many bells.
ERASURES_PER_RETENTION = 60

ALL_KINDS = frozenset(BELL_KINDS)
_KIND = f"iif(instr(ts, ' '), substr(ts, 1, instr(ts, ' ') - 1), '{MESSAGE}')"


class BellLog:
    name = "bell"

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._expired_through = self._erased_through = 0  # at least
        self.latest: int
        self.latest_at: int
        [(self.latest, self.latest_at)] = db.query(
            "SELECT seq, at FROM bells ORDER BY seq DESC LIMIT 1"
        ) or db.query("SELECT last_bell, 0 FROM meta")
        db.on_rollback(self._forget_erasures)

    def _forget_erasures(self) -> None:
        self._expired_through = self._erased_through = 0

    @property
    def retention_sec(self) -> int:
        return usable(self._settings.retention_sec)

    def append(self, bell: Bell, now: int) -> Entry | None:
        """None while the message has a row, which writes nothing. Call it in no transaction."""
        entry = Entry(self.latest + 1, max(now, self.latest_at), bell.json)
        if not self._db.execute(
            """INSERT INTO bells (seq, at, channel, ts, json) VALUES (?, ?, ?, ?, ?)
               ON CONFLICT (channel, ts) DO NOTHING""",
            *(entry.seq, entry.at, bell.channel, bell.key, bell.json),
        ):
            return None
        self.latest, self.latest_at = entry.seq, entry.at
        return entry

    # Reading

    def get(self, seq: int) -> Entry | None:
        rows = self._db.query("SELECT seq, at, json FROM bells WHERE seq = ?", seq)
        return Entry(*rows[0]) if rows else None

    def read(self, wanted: Filter, after: int, limit: int, size: int = BATCH_BYTES) -> Batch:
        """Bells are too small for `size` to matter."""
        after = max(after, self._erased_through)
        through = min(self.latest, after + SCAN_STEP)
        rows = self._matching(
            "seq, at, json", wanted, after, through, "ORDER BY seq LIMIT ?5", limit
        )
        return Batch(list(map(Entry._make, rows)), rows[-1][0] if len(rows) == limit else through)

    def count(self, wanted: Filter, after: int, through: int, limit: int) -> Count:
        if self.counts_freely(wanted):
            return Count(through - after, through)  # Seqs have no holes.
        through = min(through, max(after, self._erased_through) + limit)
        return Count(self._matching("count(*)", wanted, after, through, "")[0][0], through)

    def counts_freely(self, wanted: Filter) -> bool:
        """Whether it matches all that rings."""
        rung = self._settings.slack_bells
        return wanted.sources is None and (if_readable(rung) or ALL_KINDS) <= (
            wanted.kinds or ALL_KINDS
        )

    def _matching(
        self, columns: str, wanted: Filter, after: int, through: int, rest: str, *more: int
    ) -> Sequence[Row]:
        """Each set is text such as `,a,b,`, which costs no rows to look in."""
        sets = (None if names is None else f",{','.join(names)}," for names in wanted[:2])
        return self._db.query(
            f"""SELECT {columns} FROM bells WHERE seq > ?1 AND seq <= ?2
                AND (?3 IS NULL OR instr(?3, ',' || channel || ','))
                AND (?4 IS NULL OR instr(?4, ',' || {_KIND} || ',')) {rest}""",
            *(after, through, *sets, *more),
        )

    def time_at(self, seq: int) -> int:
        rows = self._db.query("SELECT at FROM bells WHERE seq <= ? ORDER BY seq DESC LIMIT 1", seq)
        return rows[0][0] if rows else 0

    # Expiry

    def has_expired(self, bell: Bell, now: int) -> bool:
        """Whether the message's row only waits to be erased."""
        expired = "SELECT 1 FROM bells WHERE channel = ? AND ts = ? AND at <= ?"
        return bool(self._db.query(expired, bell.channel, bell.key, self._cutoff(now)))

    def expired_through(self, now: int) -> int:
        # Starting from the last answer, each expired row is read once.
        kept = self._db.query(
            "SELECT seq FROM bells WHERE seq > ? AND at > ? ORDER BY seq LIMIT 1",
            *(self._expired_through, self._cutoff(now)),
        )
        self._expired_through = kept[0][0] - 1 if kept else self.latest
        return self._expired_through

    def missed(self, wanted: Filter, after: int, now: int) -> bool:
        """Of erased bells only the kinds are known, so one in another channel counts too."""
        if after >= (expired := self.expired_through(now)):
            return False
        erased = self.erased_through()
        if after < erased:
            last_erased = self._last_erased(erased)
            if any(last_erased[kind] > after for kind in wanted.kinds or ALL_KINDS):
                return True
        return bool(self._matching("1", wanted, after, expired, "LIMIT 1"))

    def _last_erased(self, erased_through: int) -> dict[str, int]:
        """By kind. That is recorded only while more than messages ring."""
        known = json.loads(self._db.query("SELECT erased_bells FROM meta")[0][0])
        current = max(known.values(), default=0) == erased_through
        return {kind: known.get(kind, 0) if current else erased_through for kind in ALL_KINDS}

    def erase_through(self, seq: int) -> None:
        if (if_readable(self._settings.slack_bells) or ALL_KINDS) - {MESSAGE}:
            last = self._db.query(
                f"SELECT {_KIND}, max(seq) FROM bells WHERE seq <= ? GROUP BY 1", seq
            )
            known = self._last_erased(self.erased_through()) | {row[0]: row[1] for row in last}
            self._db.execute("UPDATE meta SET erased_bells = ?", jsontext.dump(known))
        if seq == self.latest:
            self._db.execute("UPDATE meta SET last_bell = ?1 WHERE last_bell < ?1", seq)
        self._db.execute("DELETE FROM bells WHERE seq <= ?", seq)

    def erased_through(self) -> int:
        oldest = self._db.query("SELECT seq FROM bells ORDER BY seq LIMIT 1")
        self._erased_through = oldest[0][0] - 1 if oldest else self.latest
        return self._erased_through

    def erase_by(self, arrived_at: int) -> int:
        retention = self.retention_sec * SECOND
        return arrived_at + retention + retention // ERASURES_PER_RETENTION

    def due(self) -> int | None:
        oldest = self._db.query("SELECT at FROM bells ORDER BY seq LIMIT 1")
        return self.erase_by(oldest[0][0]) if oldest else None

    def _cutoff(self, now: int) -> int:
        return now - self.retention_sec * SECOND
