"""What a bell costs as the runtime counts it, and what it costs to open format 4's."""

import time
from pathlib import Path

from bench.harness import against, heading, row
from relay.base.records import BELL_KINDS
from tests.support import seeding
from tests.support.callers import BUDGETED, each_kind, eventually
from tests.support.sqlite import stored_bells

FORMAT_4 = (Path(__file__).parents[1] / "tests/formats/4-in-use.sql").read_text(encoding="utf-8")
HOUR, DAY = 3600, 86_400
# The clock runs this much too fast. As many are stored, and expire for each wake, as in real time.
SPEED_UP = 100


def measure(bench):
    heading("With an hour's retention", "Rows written", "Target", "Rows read", "Alarms an hour")
    _in_stride(bench, "A bell a second", HOUR, 1.15)
    _in_stride(bench, "10,000 bells a day", 10_000 // 24, 1.4)
    heading("A bell, until its erasure", "Retention", "Object", "Rows written", "Rows read")
    for retention in (HOUR, 3 * DAY):
        _each(bench, retention)
    heading("Opening format 4", "Rows written", "Rows read", "Milliseconds")
    _migration(bench)


def _in_stride(bench, label, an_hour, target):
    relay = bench.relay(probed=True, RELAY_RETENTION_SEC=HOUR // SPEED_UP, **BUDGETED)
    rate = an_hour / HOUR * SPEED_UP

    def ring(count):
        assert bench.run(relay, "paced", count=count, rate=rate) > 0.98 * rate

    ring(an_hour * 21 // 20)  # until expiry is in its stride
    cost = relay.cost(lambda: ring(an_hour))
    written, read = (cost[name] / an_hour for name in ("rowsWritten", "rowsRead"))
    row(label, written, against(target, written <= target), read, cost["alarms"])
    eventually(lambda: not stored_bells(relay.sql), timeout=60)
    assert relay.probe("alarm") is None, "an empty relay sets no alarm"
    relay.stop()


def _each(bench, retention):
    """Beside 10,000 bells a day. Every change is to a message that is a year old."""
    kinds = ",".join(BELL_KINDS)
    relay = bench.relay(
        probed=True, RELAY_RETENTION_SEC=retention, RELAY_SLACK_BELLS=kinds, **BUDGETED
    )
    relay.get("/health")
    with seeding.replaced_by(relay, FORMAT_4) as db:
        db.execute("BEGIN")
        _fill_with_bells(db, 10_000 * retention // DAY, retention - 1200, ended_ago=400)
        db.executescript(
            """DELETE FROM subscriptions; DELETE FROM deliveries;
               UPDATE meta SET dispatched_through = 7"""
        )
    relay.start()
    relay.ring()

    def ring(kind, evicted):
        for _ in range(200):
            if evicted:
                relay.evict()
            now = int(time.time() * 1000)
            sent = each_kind(now, message_at=now - 365 * DAY * 1000)[BELL_KINDS.index(kind)]
            assert "relay-rang" not in relay.slack(sent).raise_for_status().headers

    # Deletions first, since each searches the last 300 s, which this fills far too fast.
    for kind in sorted(BELL_KINDS):
        for life in ("busy", "evicted"):
            cost = relay.cost(lambda kind=kind, life=life: ring(kind, life == "evicted"))
            hours = f"{retention // HOUR} h"
            row(kind, hours, life, cost["rowsWritten"] / 200, cost["rowsRead"] / 200)
    relay.stop()


def _fill_with_bells(db, count, over_sec, ended_ago=0):
    last = int(time.time() - ended_ago) * 1000
    arrivals = (last - (count - seq) * over_sec * 1000 // count for seq in range(1, count + 1))
    db.execute("DELETE FROM bells")
    db.executemany(
        """INSERT INTO bells
           SELECT ?1, ?2, 'C0BENCH', ts, json_object('channel', 'C0BENCH', 'ts', ts)
           FROM (SELECT printf('%d.%06d', ?2 / 1000, ?1) AS ts)""",
        enumerate(arrivals, 101),
    )


def _migration(bench):
    relay = bench.relay(probed=True, RELAY_RETENTION_SEC=4 * DAY)
    relay.get("/health")
    with seeding.replaced_by(relay, FORMAT_4) as db:
        db.execute("BEGIN")
        _fill_with_bells(db, 30_000, 3 * DAY)
        db.executescript(
            """WITH RECURSIVE n (id) AS (SELECT 8 UNION ALL SELECT id + 1 FROM n WHERE id < 200000)
               INSERT INTO events SELECT n.id, received_at, source, kind, NULL,
                 json_set(json, '$.id', n.id) FROM n, events WHERE events.id = 7;
               INSERT INTO event_topics SELECT source || '/' || kind, id FROM events WHERE id > 7;
               UPDATE meta SET counted_through = 200000, dispatched_through = 200000;
               DELETE FROM subscriptions"""
        )
    relay.start()
    began = time.perf_counter()
    cost = relay.cost(lambda: relay.get("/api/me"))
    took = (time.perf_counter() - began) * 1000
    assert len(stored_bells(relay.sql)) == 30_000
    row("200,000 events and 30,000 bells", cost["rowsWritten"], cost["rowsRead"], took)
