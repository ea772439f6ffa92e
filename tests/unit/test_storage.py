import json
import re
from collections import Counter
from pathlib import Path

import pytest

from relay.base.records import BELL_KINDS
from relay.base.times import DAY, HOUR, MINUTE
from relay.store import schema
from tests.support import senders
from tests.support.callers import App, an_event
from tests.support.receivers import HOOKS, ByPath
from tests.support.sqlite import Sqlite
from tests.support.world import World

FORMATS = Path(__file__).parents[1] / "formats"
FORMAT_5 = senders.HOOKS | {"RELAY_SLACK_BELLS": "message,reaction"}


def stored(name):
    db = Sqlite()
    db.connection.executescript((FORMATS / f"{name}.sql").read_text(encoding="utf-8"))
    return db


def issued(name):
    return json.loads((FORMATS / f"{name}.json").read_text(encoding="utf-8"))


def layout(db):
    return sorted(db.rows("SELECT name, sql FROM sqlite_schema WHERE sql IS NOT NULL"))


def test_the_current_format_has_a_sample_and_was_not_edited(world):
    """If this fails, put the change in a new migration, and add a sample of the new format."""
    assert world.hub.epochs.of_logs
    assert layout(world.db) == layout(stored(len(schema.MIGRATIONS)))


@pytest.mark.parametrize("number", [1, 3, 4, 5, 6, 7])
def test_stored_bells_open_whole_in_the_current_format(number):
    world, fresh = World(stored(number)), World()
    client = world.connect("/ws?after=0&epoch=cd072cd8be6f9f6209c2")
    assert (client.hello["gap"], client.seqs) == (False, [1, 2])
    assert json.loads(client.sent[2])["bell"]["thread_ts"] == "1798621200.000001"
    assert (world.post()["subject"], fresh.check()["ok"]) == ("Order", True)
    assert layout(world.db) == layout(fresh.db)


@pytest.mark.parametrize("number", [3, 4, 5, 6, 7])
def test_stored_events_keys_and_deliveries_open_whole(number):
    world, expected = World(stored(number)), issued(3)
    listed = world.get("/api/events?before=4", by=App("shop", expected["key"]))["events"]
    assert [
        {name: event[name] for name in expected["events"]["events"][0]} for event in listed
    ] == (expected["events"]["events"])
    assert world.get("/api/me", by=expected["token"])["name"] == "ci"
    world.wait(HOUR)
    assert [json.loads(webhook.body)["event"]["dedupe"] for _, webhook in world.sent] == ["1042"]
    assert world.check()["ok"]


def test_format_7s_people_monitors_and_notifications_open_whole():
    world, was = World(stored("7-in-use")), issued("7-in-use")
    world.ms = was["written_at"]
    assert world.get("/api/people")["people"] == [each | {"oauth": None} for each in was["people"]]
    for name in ("monitors", "notifications"):
        assert world.get(f"/api/{name}")[name] == was[name]
    assert world.get("/api/me", by=was["token"])["name"] == "nightly"
    assert world.ping(was["ping"]).status_code == 200


@pytest.fixture
def in_use():
    """Format 3 with every kind of delivery, and receivers that now accept everything."""
    world, was = World(stored("3-in-use")), issued("3-in-use")
    world.ms = was["written_at"]
    world.db.rows(f"UPDATE subscriptions SET url = '{HOOKS}/200-' || id")
    return world, ByPath(world), was


def test_format_3s_filters_and_directory_read_as_they_did(in_use):
    world, _, was = in_use
    assert world.get("/api/sources")["sources"] == was["sources"]
    world.post_many(40, source="other", kind="other")  # so that filters use the index
    added = world.post(kind="order.placed")["id"]
    assert added == was["deleted_id"] + 41
    for query, ids in (("kind=order", [7, 6, 5, 4]), ("source=shop&kind=order.placed", [6, 5, 4])):
        found = [event["id"] for event in world.get(f"/api/events?{query}")["events"]]
        assert found == [added, *ids]
    world.ok("DELETE", "/api/events/7")
    assert world.db.rows("SELECT * FROM event_topics WHERE event = 7") == []
    assert world.check()["integrity"] == "ok"


def test_format_3s_deliveries_keep_their_webhook_ids_on_retry_and_replay(in_use):
    world, _, was = in_use
    names = {
        status: {f"msg_{was['epoch']}_{row[0]}" for row in rows}
        for status, rows in was["deliveries"].items()
    }

    def sent():
        world.sent.clear()
        world.wait(MINUTE)
        return {webhook.headers["webhook-id"] for _, webhook in world.sent}

    page = world.get("/api/deliveries")
    assert (page["pending"], page["dead"]) == (9, 7)
    assert sent() == names["pending"]
    assert world.ok("POST", "/api/apps/shop/deliveries/retry")["retried"] == 3
    assert sent() < names["dead"]
    world.ok("POST", "/api/apps/shop/subscriptions/1/replay", {"after": 0})
    assert sent() == names["done"]
    world.wait(31 * DAY)
    assert (world.count("deliveries"), world.check()["integrity"]) == (0, "ok")


@pytest.mark.parametrize(
    ("meddling", "gaps"),
    [
        ("", {"reaction": False, "delete": False, "edit": True, "message": True}),
        ("UPDATE meta SET erased_bells = '{}'", dict.fromkeys(BELL_KINDS, True)),
        ("DELETE FROM bells; UPDATE meta SET last_bell = 101", dict.fromkeys(BELL_KINDS, True)),
    ],
    ids=["kinds were noted", "they were not", "all were erased"],
)
def test_format_4s_erased_bells_are_still_gaps_and_keep_their_seqs(meddling, gaps):
    settings = {"RELAY_SLACK_BELLS": ",".join(BELL_KINDS), "RELAY_RETENTION_SEC": 3600}
    world = World(stored("4-in-use"), **settings)
    world.db.connection.executescript(meddling)
    world.ms = issued("4-in-use")["written_at"]
    assert {kind: world.connect(f"/ws?after=94&kind={kind}").hello["gap"] for kind in gaps} == gaps
    world.ring()
    assert world.stored_bells()[-1].seq == 102
    world.wait(HOUR + MINUTE)
    assert (world.stored_bells(), world.get("/health")["latest"]) == ([], 102)


def test_format_5s_subscriptions_keep_their_counts_and_send_what_they_were_owed():
    world, was = World(stored("5-in-use"), **FORMAT_5), issued("5-in-use")
    world.ms, receivers = was["written_at"], ByPath(world)
    shown = world.get("/api/subscriptions")["subscriptions"]
    for new, old in zip(shown, was["subscriptions"], strict=True):
        assert new.items() >= old.items()
    assert world.get("/health")["daily_rows"]["used"] > 300
    receivers.instead["503"] = "200"
    for each in shown:
        if each["state"] == "paused" and each["format"] == "relay":
            world.operate(each, body={"paused": False})
    world.wait(HOUR)
    arrived = Counter(path for _, path, _ in receivers.accepted)
    assert arrived == {"200-idle": 1, "200-paused": 6, "200-bells2": 2, "503": 6}
    assert world.check()["integrity"] == "ok"
    world.ok("DELETE", f"/api/events/{world.get('/api/events?source=ci')['events'][0]['id']}")
    assert "Refused" not in world.db.dump()


def test_format_5s_idle_subscription_is_not_told_of_bells_that_it_never_matched():
    world = World(stored("5-in-use"), **FORMAT_5)
    world.db.rows("UPDATE subscriptions SET topic = 'slack/' WHERE app = 'quiet'")
    scope = json.dumps({"sources": [], "channels": ["C0QUIET"]})
    world.db.rows("UPDATE holders SET scope = ? WHERE id = 'quiet'", scope)
    world.ms = issued("5-in-use")["written_at"] + 2 * HOUR
    world.run(world.ring_alarm())
    quiet = world.subscription(App("quiet", ""))
    assert (quiet["dead"], quiet["dead_more"]) == (0, False)


def test_a_job_that_format_5_began_goes_on():
    world = World(stored("5-in-use"), **FORMAT_5)
    world.ms = issued("5-in-use")["written_at"]
    world.db.rows("INSERT INTO jobs VALUES ('picky', 0, 'clear', ?, 'dead', -1, 0)", world.ms)
    world.get("/health")
    world.wait(MINUTE)
    assert world.get("/api/deliveries?app=picky")["dead"] == 0


def test_an_import_that_format_4_began_goes_on():
    world = World(stored(4))
    world.db.rows("UPDATE meta SET import_id = 'backup', import_last_id = 9, imported = 3")
    assert world.ok("POST", "/api/import", {"file": "backup", "last_id": 9})["imported"] == 3


@pytest.mark.parametrize("failing", ["CREATE TABLE deliveries", "DROP TABLE bells"])
def test_a_migration_that_fails_leaves_the_old_format(failing):
    world = World(stored(1))
    world.db.fail_on = failing
    assert world.call("GET", "/health").status_code == 503
    assert layout(world.db) == layout(stored(1))


def test_storage_from_a_newer_relay_is_left_alone(world):
    world.ring()
    world.db.rows("UPDATE meta SET format = 99")
    world.evict()
    assert "newer relay" in world.call("GET", "/health").json()["message"]


@pytest.mark.parametrize(
    ("words", "status", "named"),
    [
        ("Exceeded allowed rows read in Durable Objects free tier.", 503, "daily quota"),
        ("database or disk is full: SQLITE_FULL", 503, "storage is full"),
        ("no such column: a: SQLITE_ERROR", 500, "a bug"),
        ("TypeError: Cannot convert a BigInt value to a number", 500, "a bug"),
        ("Network connection lost.", 503, "Network connection lost"),
    ],
)
def test_a_storage_error_says_what_it_is_and_so_does_health(world, words, status, named):
    world.post()
    world.db.fail_on, world.db.failure = "^INSERT", words
    refusal = world.call("POST", "/api/events", an_event())
    assert (refusal.status_code, named in refusal.text) == (status, True)
    assert ("quota" in refusal.text) == (named == "daily quota")
    health = world.get("/health")
    assert (health["ok"], named in health["problems"]["storage"]) == (False, True)
    world.db.fail_on = None
    assert world.get("/health")["ok"]


def test_health_notices_failing_writes_before_anything_is_posted(world):
    world.get("/health")
    world.db.fail_on = "^(INSERT|UPDATE|DELETE)"
    world.evict()
    assert world.get("/health")["ok"] is False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("meddling", "fault"),
    [
        ("UPDATE kinds SET events = 2", "the counters in kinds are wrong"),
        ("UPDATE sources SET events = 2", "the counters in sources are wrong"),
        ("UPDATE sources SET kinds = 9", "the counters in sources are wrong"),
        ("DELETE FROM event_topics WHERE event = 7", "event 7 is not in its topic"),
        ("UPDATE events SET json = '{' WHERE id = 7", "event 7 is damaged"),
        ("UPDATE subscriptions SET dead = 1", "the counters of subscription 1 are wrong"),
        ("DELETE FROM dispatch", "subscription 1 is not told of new entries"),
    ],
)
def test_the_check_notices_what_is_wrong(world, receivers, meddling, fault):
    world.operate(world.subscription(receivers.subscribe("200")), body={"paused": True})
    world.post_many(1000)
    assert world.check()["integrity"] == "ok"
    world.db.rows(meddling)
    world.evict()
    assert world.check()["integrity"] == fault


def test_the_check_goes_in_steps_while_the_log_changes(world, monkeypatch):
    monkeypatch.setattr("relay.actions.checking.STEP", 500)
    world.post_many(2500)
    reports = [world.get("/api/check")]
    while reports[-1]["next"]:
        world.post_many(400, kind=f"k{len(reports)}")
        world.ok("DELETE", f"/api/events/{len(reports)}")
        world.evict()
        reports.append(world.get(f"/api/check?after={reports[-1]['next']}"))
    assert (len(reports) > 2, reports[-1]["integrity"], reports[-1]["progress"]) == (True, "ok", 1)


def test_no_statement_scans_or_sorts_a_table_that_grows(world, receivers):
    app = receivers.subscribe("503")
    receivers.subscribe("400", "slack", app)
    world.db.statements.clear()
    world.ring(), world.post(dedupe="a"), world.post_many(1100)
    world.wait(MINUTE)
    for query in ("", "source=shop", "kind=order&after=0"):
        world.get(f"/api/events?{query}")
    for query in ("", f"app={app.id}&before=5-5"):
        world.get(f"/api/deliveries?{query}")
    world.connect("/ws?after=0")
    world.call("GET", "/")
    for path in ("deliveries/1/retry", f"apps/{app.id}/deliveries/retry"):
        world.ok("POST", f"/api/{path}")
    world.operate(world.subscription(app), "replay", {"since": "1d"})
    world.wait(DAY)
    for path in ("events/5", f"apps/{app.id}/subscriptions/1"):
        world.ok("DELETE", f"/api/{path}")
    world.ok("POST", f"/api/apps/{app.id}/revoke")
    assert len(world.db.statements) > 80
    for sql, parameters in list(world.db.statements.items()):
        plan = str(world.db.rows(f"EXPLAIN QUERY PLAN {sql}", *parameters))
        assert "TEMP B-TREE" not in plan, sql
        # Only ranges are in deliveries_ranges, and those are few.
        growing = "bell_slices|events|event_topics|kinds|sources|deliveries(?!.*deliveries_ranges)"
        if re.search(rf"SCAN ({growing})\b", plan):
            assert re.search(r"ORDER BY (id|last_event)( DESC)? LIMIT", sql), sql  # only its end


def test_nothing_follows_a_migrations_last_statement():
    """workerd refuses a script that ends in a comment, and sqlite3 does not."""
    assert [each[-60:] for each in schema.MIGRATIONS if not each.rstrip().endswith(";")] == []
