"""Fills a workerd's storage far faster than posting would, and leaves it as posting would."""

import re
import sqlite3
import time
from contextlib import closing, contextmanager

from tests.support.sqlite import statements_in
from tests.support.world import World

KINDS = ("order.placed", "order.paid", "order.shipped.late", "build.passed", "note")


def begin_with_1000(relay, **first):
    """Replaces all that it holds with 1,000 events, which are posted in the simulated world."""
    world = World()
    world.ms = int(time.time() * 1000)
    for number in range(1000):
        usual = {"source": f"source-{number % 10}", "kind": KINDS[number % 7 % len(KINDS)]}
        world.post_many(1, **(first if first and not number else usual))
    move_in(relay, world.db.dump())


def multiply_events(relay, times):
    """Repeats the timeline, which must just have been counted: a whole number of thousands."""
    [[span]] = relay.sql("SELECT max(id) FROM events")
    copies = f"(SELECT value AS shift FROM json_each('{list(range(span, span * times, span))}'))"
    relay.sql(
        f"""INSERT INTO events SELECT id + shift, received_at, source, kind, NULL,
            json_set(json, '$.id', id + shift) FROM events, {copies}"""
    )
    relay.sql(f"INSERT INTO event_topics SELECT topic, event + shift FROM event_topics, {copies}")
    relay.sql(f"UPDATE kinds SET events = events * {times}")
    relay.sql(
        "UPDATE sources SET events = events * ?, last_event = last_event + ?",
        times,
        span * (times - 1),
    )
    relay.sql("UPDATE meta SET counted_through = ?", span * times)
    relay.evict()
    assert relay.check()["integrity"] == "ok"


@contextmanager
def replaced_by(relay, dump):
    """Stops the relay, and gives its object's database the content of a dump."""
    relay.stop()
    with closing(sqlite3.connect(relay.database(), isolation_level=None)) as db:
        for (table,) in db.execute(
            """SELECT name FROM sqlite_schema
               WHERE type = 'table' AND name NOT GLOB '_*' AND name NOT GLOB 'sqlite*'"""
        ).fetchall():
            db.execute(f"DROP TABLE {table}")
        db.executescript(dump)
        yield db


def move_in(relay, dump, *changes):
    """As `replaced_by`, but in a workerd that keeps running. `changes` are scripts of SQL."""
    relay.probe("erase")
    script = re.sub(r"(?m)^(BEGIN TRANSACTION|COMMIT);$", "", "\n".join([dump, *changes]))
    statements = statements_in(script)
    for start in range(0, len(statements), 100):  # The runtime limits a script's length.
        relay.sql("".join(statements[start : start + 100]).strip())
    relay.evict()
