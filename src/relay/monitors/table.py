"""The monitors table, and a summary of it in `meta`, so that a wake need not read the table.

The summary's `check_at` is never later than the first deadline, but it may be earlier. A ping that
moves its own deadline on therefore writes only its own row.
"""

import json
from collections import Counter
from functools import lru_cache
from typing import NamedTuple, cast

from relay.base import jsontext
from relay.base.buckets import TokenBucket
from relay.base.schedule import Schedule
from relay.base.times import MINUTE, Clock
from relay.monitors import machine
from relay.monitors.monitor import Monitor, MonitorState
from relay.monitors.stored import from_json, to_json
from relay.store.database import Database, Value
from relay.store.meta import Meta

# A check of the deadlines reads every row and writes two, so checks are rate limited.
CHECKS = TokenBucket(held=10, refilled_every=MINUTE)

_COLUMNS = "owner, nonce, origin, created_at, machine"


class StoredMonitor(NamedTuple):
    monitor: Monitor
    owner: str
    nonce: str  # the part of its ping key that a rotation changes
    origin: str  # the relay's address when it was created, for the links in its alerts
    created_at: int


class JobOutput(NamedTuple):
    at: int | None = None
    text: str | None = None


class Summary(NamedTuple):
    total: int = 0
    down: tuple[str, ...] = ()
    check_at: int | None = None
    bucket_full_at: int = 0  # the state of CHECKS


class MonitorTable:
    def __init__(self, db: Database, meta: Meta, schedule: Schedule, clock: Clock) -> None:
        self._db = db
        self._stored = meta.claim("monitors")
        self._schedule = schedule
        self._clock = clock

    # Reading

    @property
    def summary(self) -> Summary:
        return _summary_in(self._stored["monitors"])

    def get(self, monitor_id: str) -> StoredMonitor | None:
        found = self._select("WHERE id = ?", monitor_id)
        return found[0] if found else None

    def all(self, owner: str | None = None) -> list[StoredMonitor]:
        return self._select("WHERE owner = coalesce(?, owner) ORDER BY id", owner)

    def output(self, monitor_id: str) -> JobOutput:
        [row] = self._db.query("SELECT output_at, output FROM monitors WHERE id = ?", monitor_id)
        return JobOutput(*row)

    def output_at(self, monitor_id: str) -> int | None:
        [(at,)] = self._db.query("SELECT output_at FROM monitors WHERE id = ?", monitor_id)
        return cast(int | None, at)

    def count_by_state(self) -> Counter[str]:
        return Counter(state for (state,) in self._db.query("SELECT state FROM monitors"))

    def _select(self, clause: str, *parameters: Value) -> list[StoredMonitor]:
        rows = self._db.query(f"SELECT {_COLUMNS} FROM monitors {clause}", *parameters)
        return [StoredMonitor(from_json(json.loads(text)), *rest) for *rest, text in rows]

    # Writing. Call these in a transaction.

    def add(self, new: StoredMonitor) -> None:
        values: dict[str, Value] = {
            "id": new.monitor.id,
            "owner": new.owner,
            "origin": new.origin,
            "created_at": new.created_at,
            **_changeable(new),
        }
        columns, marks = ", ".join(values), ", ".join("?" * len(values))
        self._db.execute(f"INSERT INTO monitors ({columns}) VALUES ({marks})", *values.values())
        self._summarise(new.monitor, added=1)

    def save(self, changed: StoredMonitor, output: JobOutput | None = None) -> None:
        """Without `output`, the stored output stays as it is."""
        values = _changeable(changed)
        if output is not None:
            values |= {"output_at": output.at, "output": output.text}
        assignments = ", ".join(f"{name} = ?" for name in values)
        self._db.execute(
            f"UPDATE monitors SET {assignments} WHERE id = ?", *values.values(), changed.monitor.id
        )
        self._summarise(changed.monitor)

    def remove(self, stored: StoredMonitor) -> None:
        self._db.execute("DELETE FROM monitors WHERE id = ?", stored.monitor.id)
        old = self.summary
        down = tuple(each for each in old.down if each != stored.monitor.id)
        check_at = old.check_at if old.total > 1 else None
        self._set(Summary(old.total - 1, down, check_at, old.bucket_full_at))

    def _summarise(self, monitor: Monitor, added: int = 0) -> None:
        old = self.summary
        down = set(old.down) - {monitor.id}
        if monitor.state is MonitorState.DOWN:
            down.add(monitor.id)
        times = [at for at in (old.check_at, machine.wake_at(monitor)) if at is not None]
        check_at = min(times, default=None)
        self._set(Summary(old.total + added, tuple(sorted(down)), check_at, old.bucket_full_at))

    def _set(self, new: Summary) -> None:
        if new != self.summary:
            self._stored.set(monitors=jsontext.dump(new._asdict()))
            self._db.after_commit(self._set_alarm)

    # The alarm's part

    def due(self) -> int | None:
        summary = self.summary
        allowed_at = CHECKS.next_token_at(summary.bucket_full_at)
        return None if summary.check_at is None else max(summary.check_at, allowed_at)

    def _set_alarm(self) -> None:
        if (at := self.due()) is not None:
            self._schedule.need(max(at, self._clock.now))

    def wake_times(self) -> dict[str, int]:
        rows = self._db.query("SELECT id, wake_at FROM monitors WHERE wake_at IS NOT NULL")
        return {row[0]: row[1] for row in rows}

    def note_checked(self, check_at: int | None) -> None:
        full_at = CHECKS.full_at_after_taking(self.summary.bucket_full_at, self._clock.now)
        self._set(self.summary._replace(check_at=check_at, bucket_full_at=full_at))


def _changeable(stored: StoredMonitor) -> dict[str, Value]:
    return {
        "nonce": stored.nonce,
        "state": stored.monitor.state.value,
        "wake_at": machine.wake_at(stored.monitor),
        "machine": jsontext.dump(to_json(stored.monitor)),
    }


@lru_cache(maxsize=1)
def _summary_in(text: str) -> Summary:
    """It is remembered, since the budget asks on every call whether there are any monitors."""
    summary = Summary(**json.loads(text))
    return summary._replace(down=tuple(summary.down))
