"""A restored relay continues the old one's log: for cursors, streams and ids."""

import asyncio
import json
from pathlib import Path

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND, format_time
from relay.base.web import Request
from relay.streams.machine import Close
from relay_client.backup.file import open_backup
from tests.support.backups import begin, beginning, export, restore, send
from tests.support.callers import DEFAULT_LIMITS
from tests.support.receivers import ByPath
from tests.support.senders import HOOKS, take
from tests.support.world import START, World

FORMATS = Path(__file__).parents[1] / "formats"


class Old:
    """Its backup holds two announcements and 300 webhooks. Five more events come after it."""

    def __init__(self):
        self.world = world = World(**HOOKS)
        self.app = ByPath(world).subscribe("200")
        for _ in range(300):
            take(world, "token", b"{}")
            world.wait(SECOND)
        self.records = export(world)
        world.post_many(5)
        self.cursors = {each["seq"]: each["cursor"] for each in everything(world, "after=0").frames}
        world.ring()
        self.bell_cursor = world.connect("/ws?cursors=true").hello["cursor"]


@pytest.fixture(scope="module")
def old():
    return Old()


@pytest.fixture
def new(old):
    return later(old.world, seed=1)


def later(old, seed, **settings):
    world = World(seed=seed, **HOOKS | settings)
    world.ms = old.ms + MINUTE
    return world


def everything(world, query):
    return drained(world, world.connect(f"/events?cursors=true&{query}"))


def drained(world, client):
    while True:
        sent = len(client.sent)
        client.ack(2**50)
        world.wait(SECOND)
        if len(client.sent) == sent:
            return client


def test_under_the_default_limits_an_old_cursor_gets_the_rest_as_it_is_restored(old):
    new = later(old.world, seed=1, **DEFAULT_LIMITS)
    done = begin(new, old.records)
    client, posted = everything(new, f"after={old.cursors[100]}"), new.post()["id"]
    while done < len(old.records):
        done = send(new, old.records, done, 100).json()["imported"]
        drained(new, client)
    assert (client.hello["gap"], client.seqs) == (False, [*range(101, 303), posted])


@pytest.mark.parametrize("evicted", [False, True])
def test_a_stream_waits_for_reserved_ids_and_gets_each_event_whole(old, new, evicted):
    done = begin(new, old.records)
    client = everything(new, "after=0")
    from_now = new.connect("/events")
    posted = new.post()["id"]
    while done < len(old.records):
        done = send(new, old.records, done, 47).json()["imported"]  # which parts some payloads
        if evicted:
            new.evict()
        drained(new, client)
    assert client.seqs == [*range(1, 303), posted]
    assert all(frame["event"]["payload"] for frame in client.frames[2:-1])
    assert (from_now.seqs, client.closed) == ([posted], None)


def test_a_stream_that_waits_for_an_import_costs_nothing(old, new):
    begin(new, old.records)
    send(new, old.records, 0, 20)
    everything(new, "after=0")
    read = new.db.rows_read
    new.wait(20 * SECOND)
    assert (new.db.rows_read, new.timers) == (read, [])


def test_lists_waits_and_replays_do_not_pass_reserved_ids_either(old, new):
    begin(new, old.records)
    send(new, old.records, 0, 10)
    posted = new.post()["id"]
    page = new.get("/api/events?after=0")
    assert ([each["id"] for each in page["events"]], page["next"]) == ([1, 2, 3], 3)
    assert new.call("GET", "/api/events?after=3").status_code == 503
    assert new.call("GET", "/api/export").status_code == 409
    assert new.get("/api/events")["events"][0]["id"] == posted
    assert new.get("/api/events?after=3&wait=1") == {"events": [], "next": 3}
    since = format_time(START + MINUTE)
    assert new.call("GET", f"/events?since={since}").status_code == 503
    replay = f"/api/apps/{old.app.id}/subscriptions/1/replay"
    for start in ({"after": 0}, {"since": since}):
        assert new.call("POST", replay, start).status_code == 409
    restore(new, old.records, 500)
    assert everything(new, f"since={since}").seqs[0] == 63
    assert new.call("POST", replay, {"after": 0}).status_code == 202


def test_a_waiting_call_is_woken_by_the_import(old, new):
    begin(new, old.records)

    async def meanwhile():
        waiting = asyncio.ensure_future(
            new.service.fetch(
                Request("GET", f"{new.url}/api/events?after=0&wait=20", new.credentials("admin"))
            )
        )
        await asyncio.sleep(1)
        send(new, old.records, 0, 10)
        return await waiting

    began = new.ms
    assert json.loads(new.run(meanwhile()).body.read())["next"] == 3
    assert new.ms - began < 2 * SECOND


def test_an_unfinished_import_is_warned_of_until_it_is_given_up(old, new):
    begin(new, old.records)
    send(new, old.records, 0, 10)
    client, posted = everything(new, "after=0"), new.post()["id"]
    assert "relay import --abandon" in new.get("/health")["warnings"][0]
    new.ok("DELETE", "/api/import")
    assert (client.seqs, client.closed) == ([1, 2, 3], Close.OVERFLOW)
    for place, rest in ((client.frames[-1]["cursor"], [4]), (old.cursors[100], [])):
        resumed = everything(new, f"after={place}")
        assert (resumed.hello["gap"], resumed.seqs) == (True, [*rest, posted])
    assert new.get("/health")["warnings"] == []
    assert send(new, old.records, 10, 10).status_code == 409


def test_a_plain_export_ends_with_its_last_event(old, new):
    events = [record for record in old.records if "type" not in record][:5]
    new.ok("POST", "/api/import", {"file": "backup", "last_id": 5})
    send(new, events, 0, 5)
    assert (everything(new, "after=0").seqs, new.get("/health")["warnings"]) == (
        [1, 2, 3, 4, 5],
        [],
    )


@pytest.mark.parametrize(
    ("seq", "gap", "start"), [(1, False, 1), (299, False, 299), (302, False, 302), (305, True, 302)]
)
def test_an_old_cursor_resumes_where_it_was_or_at_the_backups_end(old, new, seq, gap, start):
    restore(new, old.records, 500)
    posted, epoch = new.post()["id"], old.cursors[seq].split(".")[1]
    new.evict()
    for place in (old.cursors[seq], f"{seq}&epoch={epoch}", seq):
        client = everything(new, f"after={place}")
        assert (client.hello["gap"], client.seqs) == (gap, [*range(start + 1, 303), posted])
        assert new.connect(f"/events?after={client.hello['cursor']}").hello["gap"] is False


def test_an_old_cursor_of_bells_is_a_gap(old, new):
    restore(new, old.records, 500)
    new.ring_many(2)
    client = new.connect(f"/ws?after={old.bell_cursor}")
    assert (client.hello["gap"], client.seqs) == (True, [1, 2])


def test_a_cursor_outlives_two_restores(old, new):
    restore(new, old.records, 500)
    posted = new.post()["id"]
    restore(third := later(new, seed=2), export(new), 500)
    for seq, gap, rest in ((300, False, [301, 302]), (305, True, [])):
        client = everything(third, f"after={old.cursors[seq]}")
        assert (client.hello["gap"], client.seqs) == (gap, [*rest, posted])


def test_what_the_old_relay_had_pruned_is_still_a_gap(world):
    world.post_many(3)
    cursors = [frame["cursor"] for frame in everything(world, "after=0").frames]
    world.wait(DAY)
    world.post()
    world.ok("POST", "/api/events/prune", {"older_than": "1h"})
    restore(new := later(world, seed=1), export(world))
    assert everything(new, "after=1").hello["gap"]
    clients = [everything(new, f"after={cursor}&source=shop") for cursor in cursors]
    assert [(each.hello["gap"], each.seqs) for each in clients] == [
        *((True, [4]), (True, [4]), (False, [4]))
    ]


def test_new_ids_skip_a_thousand_a_second_and_the_hole_costs_nothing(old):
    def reads_after(wait):
        new = later(old.world, seed=1)
        exported_at = START + 300 * SECOND
        new.ms = exported_at + wait
        restore(new, old.records, 500)
        assert new.post()["id"] == 302 + wait // SECOND * 1000 + 1
        new.evict()
        before = new.db.rows_read
        for query in ("", "after=290", "kind=order", "q=absent", "after=290&kind=order"):
            new.get(f"/api/events?{query}")
        assert everything(new, "after=290&source=shop").seqs == [new.hub.events.latest]
        assert new.check()["integrity"] == "ok"
        return new.db.rows_read - before

    assert reads_after(20 * HOUR) == pytest.approx(reads_after(MINUTE), rel=0.02)


@pytest.mark.parametrize("key", ["another-key-for-tests", None])
def test_another_identity_key_stops_the_import_unless_told(old, key):
    new = later(old.world, seed=1, RELAY_IDENTITY_KEY=key)
    refusal = new.call("POST", "/api/import", beginning(old.records))
    assert (refusal.status_code, "RELAY_IDENTITY_KEY" in refusal.text) == (409, True)
    assert new.post()["id"] == 1
    new = later(old.world, seed=1, RELAY_IDENTITY_KEY=key)
    begun = new.ok("POST", "/api/import", beginning(old.records, new_identity_key=True))
    assert begun["same_identity_key"] is False


def test_a_paused_import_stays_paused_when_it_is_run_again_without_saying_so(old, new):
    begin(new, old.records, paused=True)
    restore(new, old.records, 500)
    new.post()
    new.wait(HOUR)
    restored = new.subscription(old.app)
    assert (new.sent, restored["state"], restored["pending"]) == ([], "paused", 1)


def test_an_import_that_began_unpaused_does_not_pretend_to_be_paused(old, new):
    begin(new, old.records)
    assert new.call("POST", "/api/import", beginning(old.records, paused=True)).status_code == 409


def test_a_backup_of_version_1_keeps_its_digest_and_its_cursors_their_place():
    was = json.loads((FORMATS / "4-in-use.json").read_text(encoding="utf-8"))
    with open_backup(FORMATS / "4-backup.jsonl") as file:
        (digest, contents), records = file.check(), [record for _, record in file.records()]
    assert digest == was["backup_digest"]
    new = World(seed=1)
    new.ms = was["written_at"] + HOUR
    restore(new, records, **contents.reservation())
    for exported, record in zip(export(new)[1:], records[1:], strict=True):
        assert exported.items() >= record.items()
    client = everything(new, f"after={was['cursors']['events']}")
    assert (client.hello["gap"], client.seqs) == (False, [7])
    assert new.post()["id"] > 3600 * 1000


def test_a_backup_of_version_2_keeps_its_digest_and_what_was_undelivered():
    was = json.loads((FORMATS / "5-in-use.json").read_text(encoding="utf-8"))
    with open_backup(FORMATS / "5-backup.jsonl") as file:
        (digest, contents), records = file.check(), [record for _, record in file.records()]
    assert digest == was["backup_digest"]
    new = World(seed=1)
    new.ms = was["written_at"] + HOUR
    restore(new, records, **contents.reservation())
    shown = new.get("/api/subscriptions")["subscriptions"]
    assert {each["id"]: each["dead"] for each in shown if each["dead"]} == contents.undelivered
