"""The relay's share of the free plan: rows written and read in a day, and bytes stored.

Past one of Cloudflare's quotas every statement fails, Slack's too. So the rows that the runtime
reports are charged to whoever caused them, and everything but Slack stops short. As a budget
fills, work stops in this order:

     75%   bulk work waits for midnight
     90%   those who have used much are refused, and deliveries go in batches
     93%   the rest are refused
     95%   so are hooks and admins' changes (92% if they have used much)
    100%   so is deleting, for those who have used much, and old payloads wait for midnight to be
           erased. The last 5% are for these and the batches
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from random import Random

from relay.base import jsontext
from relay.base.errors import Failure, TooManyRequests, Unavailable
from relay.base.records import OWN_SOURCE, SLACK_SOURCE
from relay.base.settings import Settings
from relay.base.times import DAY, SECOND, Clock, next_midnight
from relay.store.database import Database
from relay.store.meter import Meter

# An account is a principal's id, or one of these.
SLACK, ITSELF, ANONYMOUS = SLACK_SOURCE, OWN_SOURCE, ""
BATCHES, _RETRIES = "relay/batches", "relay/retries/"

_WRITTEN, _READ = "rows written (RELAY_DAILY_ROWS)", "rows read (RELAY_DAILY_READS)"

SLACK_ROWS = 40_000  # what the default RELAY_DAILY_ROWS leaves of the free plan's 100,000
READS_PER_WRITE = 50  # in the free plan's quotas
WRITE_STEP, READ_STEP, BYTE_STEP = 64, 64 * READS_PER_WRITE, 256 * 1024

BULK_UNTIL, TIGHT_FROM = 0.75, 0.9
READS_TIGHT_FROM = 0.97  # past where callers are stopped, so that none of them can slow deliveries
MUCH = 0.2  # of a day's budget, for one account
ANONYMOUS_SHARE, RETRIES_SHARE, BATCHES_SHARE = 0.2, 0.25, 0.05
DAILY_BYTES_WHEN_TIGHT = 0.001  # of RELAY_MAX_BYTES, for one account
SLOWEST_PACE = 30 * SECOND  # for each row that a batch writes, which is 2,880 a day


class Priority(Enum):
    """How full a budget may be for an account that has used much of it, and for another."""

    USUAL = (TIGHT_FROM, 0.93)
    LAST_REFUSED = (0.92, 0.95)
    ERASING = (1, 1.05)


@dataclass(frozen=True)
class Usage:
    used: int
    limit: int | None  # 0 where it is lifted, and None where its setting cannot be read

    @property
    def share(self) -> float:
        return self.used / self.limit if self.limit else 0


class Budget:
    def __init__(self, db: Database, settings: Settings, clock: Clock, random: Random) -> None:
        self._db = db
        self._settings = settings
        self._clock = clock
        self._random = random
        saved = json.loads(db.query("SELECT usage FROM meta")[0][0])
        self._begin(saved if saved.get("day", 0) >= clock.now // DAY else {})

    def _begin(self, saved: jsontext.Json) -> None:
        self._day = saved.get("day", self._clock.now // DAY)
        self._written = Meter(WRITE_STEP, saved.get("written", {}), self._random)
        self._read = Meter(READ_STEP, saved.get("read", {}), self._random)
        self._added = Meter(BYTE_STEP, saved.get("added", {}), self._random)
        self._fanned_out = Meter(WRITE_STEP, saved.get("fanned_out", {}), self._random)
        self._next_batch_at: int = saved.get("next_batch_at", 0)
        self._unsaved = False

    def _turn_the_day(self) -> None:
        if self._clock.now // DAY > self._day:
            self._begin({})

    # Counting

    def charge(self, account: str) -> int:
        """Charge an account for all rows since the last call. It never raises.

        Returns them as one number, in rows written.
        """
        db = self._db
        rows = db.rows_written + db.rows_read // READS_PER_WRITE
        self._turn_the_day()
        self._unsaved |= self._written.add(account, db.rows_written)
        self._unsaved |= self._read.add(account, db.rows_read)
        db.rows_read = db.rows_written = 0
        if self._unsaved and not db.write_failed:
            meters = {
                "written": self._written,
                "read": self._read,
                "added": self._added,
                "fanned_out": self._fanned_out,
            }
            usage = {name: meter.saved for name, meter in meters.items()}
            saved = {"day": self._day, "next_batch_at": self._next_batch_at, **usage}
            with suppress(Failure):
                db.execute("UPDATE meta SET usage = ?", jsontext.dump(saved))
                self._unsaved = False
        return rows

    def fan_out(self, account: str, subscribers: int) -> None:
        """Each will cost about a row. That is charged later, but it is the poster's doing."""
        self._unsaved |= self._fanned_out.add(account, subscribers)

    def writes(self) -> Usage:
        """Slack's own rows count only where it is on course to pass its share."""
        self._turn_the_day()
        slack = self._written.used[SLACK]
        forecast = slack * DAY // max(self._clock.now % DAY, DAY // 4)
        used = self._written.total - slack + max(0, forecast - SLACK_ROWS)
        return Usage(used, self._settings.if_readable(Settings.daily_rows))

    def reads(self) -> Usage:
        self._turn_the_day()
        return Usage(self._read.total, self._settings.if_readable(Settings.daily_reads))

    def storage(self) -> Usage:
        return Usage(self._db.size(), self._settings.if_readable(Settings.max_bytes))

    # Callers

    def require_writes(self, account: str, priority: Priority = Priority.USUAL) -> None:
        usage, own = self.writes(), self._written.used[account] + self._fanned_out.used[account]
        if not _has_room(usage, own, self._settings.daily_rows, priority):
            raise self._spent(_WRITTEN, usage)

    def require_reads(self, account: str) -> None:
        usage, own = self.reads(), self._read.used[account]
        if not _has_room(usage, own, self._settings.daily_reads, Priority.USUAL) or (
            account == ANONYMOUS and usage.limit and own >= ANONYMOUS_SHARE * usage.limit
        ):
            raise self._spent(_READ, usage)

    def require_bulk(self) -> None:
        if not self.bulk_at():
            return
        if (writes := self.writes()).share >= BULK_UNTIL:
            raise self._spent(_WRITTEN, writes)
        raise self._spent(_READ, self.reads())

    def take_bytes(self, account: str, size: Callable[[], int]) -> None:
        """Near the limit, each account may add only a little a day, so that others can too."""
        if not (limit := self._settings.max_bytes):
            return
        used = self._db.size()
        if used < TIGHT_FROM * limit:
            return
        if used >= limit or self._added.used[account] >= DAILY_BYTES_WHEN_TIGHT * limit:
            raise Unavailable(
                f"The relay holds {used:,} of its {limit:,} bytes (RELAY_MAX_BYTES). "
                "Make room with `relay events prune --older-than 30d`."
            )
        self._unsaved |= self._added.add(account, size())

    def _spent(self, what: str, usage: Usage) -> TooManyRequests:
        now = self._clock.now
        return TooManyRequests(
            f"The relay has used {usage.used:,} of today's {usage.limit:,} {what}, and keeps the "
            "rest for other callers. Try again after midnight UTC.",
            wait_ms=next_midnight(now) - now,
        )

    # The alarm's work. Each method says when that may next go on, which can be in the past.

    def bulk_at(self) -> int:
        full = self.writes().share >= BULK_UNTIL or self.tight
        return next_midnight(self._clock.now) if full else 0

    def erasing_at(self) -> int:
        """A flood's payloads all expire together, and erasing each is a row."""
        return next_midnight(self._clock.now) if self.writes().share >= 1 else 0

    def deliveries_at(self) -> int:
        return self._next_batch_at if self._next_batch_at and self.tight else 0

    def retries_at(self, subscription: int) -> int:
        """Failing subscriptions have equal parts of one share, which is let out over the day."""
        limit, used = self.writes().limit, self._written.used
        if not (limit and (own := used[retries_of(subscription)])):
            return 0
        failing = sum(account.startswith(_RETRIES) for account in used)
        spent = own * failing / (RETRIES_SHARE * limit)
        return int(self._day * DAY + min(1, (spent - 0.25) / 0.75) * DAY)

    @property
    def tight(self) -> bool:
        return self.writes().share >= TIGHT_FROM or self.reads().share >= READS_TIGHT_FROM

    def pace(self, rows: int) -> None:
        """A batch took this many. The next waits so long that their share lasts until midnight."""
        now, midnight = self._clock.now, next_midnight(self._clock.now)
        left = BATCHES_SHARE * (self.writes().limit or 0) - self._written.used[BATCHES]
        each = min(SLOWEST_PACE, (midnight - now) / max(1, left))
        rows += 2  # for saving this, and for setting the alarm
        self._next_batch_at = min(now + int(rows * each), midnight)
        self._unsaved = True


def retries_of(subscription: int) -> str:
    """The account for its second attempts and probes."""
    return f"{_RETRIES}{subscription}"


def _has_room(usage: Usage, own: int, limit: int, priority: Priority) -> bool:
    much, little = priority.value
    return bool(usage.share < (much if own >= MUCH * limit else little))
