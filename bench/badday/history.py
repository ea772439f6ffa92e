"""What the relay holds when the day begins, and the backup that it is still importing."""

from functools import cache

from bench.badday.storage import FreePlan
from relay.base.times import DAY, HOUR, SECOND, format_time, next_midnight
from tests.support.world import START, World

MIDNIGHT = next_midnight(START)  # at which the day begins
OLD_EVENTS, OLD_WEBHOOKS, STILL_TO_IMPORT = 4000, 14_000, 3000
RESTORED = OLD_EVENTS + 2 * OLD_WEBHOOKS  # records
LAST_ID = OLD_EVENTS + OLD_WEBHOOKS + STILL_TO_IMPORT  # The day's own events come after it.
AT_ONCE = 500


@cache
def backup():
    """Old events of many kinds, and a flood of webhooks whose payloads expire late in the day."""
    records, ids = [], iter(range(1, 10**6))

    def add(source, kind, at):
        event = {"id": next(ids), "source": source, "kind": kind, "received_at": format_time(at)}
        records.append(event | {"subject": "Old", "summary": "From a backup"})
        return event["id"]

    for number in range(OLD_EVENTS):
        add("archive", f"job.n{number % 900}", MIDNIGHT - 60 * DAY + number * 60 * SECOND)
    for number in range(OLD_WEBHOOKS):
        event = add("github", "push", MIDNIGHT - 14 * DAY + 18 * HOUR + number * SECOND // 2)
        records.append({"type": "payload", "event": event, "headers": {}, "body": "e30="})
    for number in range(STILL_TO_IMPORT):
        add("archive", f"job.n{number % 900}", MIDNIGHT - 2 * DAY + number * SECOND)
    return records


def begin_import(relay):
    relay.ok("POST", "/api/import", {"file": "backup", "last_id": LAST_ID})


def import_from(relay, start):
    body = {"file": "backup", "start": start, "records": backup()[start : start + AT_ONCE]}
    return relay.call("POST", "/api/import/records", body)


def storage(read_weight):
    db = FreePlan(read_weight)
    db.connection.deserialize(_restored())
    return db


@cache
def _restored():
    world = World()
    world.ms -= DAY  # so that the rows it takes are no longer counted when the day is set up
    begin_import(world)
    for start in range(0, RESTORED, AT_ONCE):
        assert import_from(world, start).is_success
    return world.db.connection.serialize()
