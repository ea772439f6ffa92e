"""What released versions stored, opened by the real runtime."""

import json
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
from standardwebhooks import Webhook

from relay.base.records import BELL_KINDS
from tests.support import seeding
from tests.support.callers import App, eventually

FORMATS = Path(__file__).parents[1] / "formats"


def sample(name):
    return (FORMATS / name).read_text(encoding="utf-8")


def now():
    return int(time.time() * 1000)


def test_the_first_format_opens_whole_with_only_slacks_secrets(start):
    relay = start(RELAY_ADMIN_TOKEN=None, RELAY_IDENTITY_KEY=None, RELAY_RETENTION_SEC=86_400)
    relay.configure(CF_VERSION_METADATA={"id": "version-1"})
    seeding.move_in(relay, sample("1.sql"), f"UPDATE bells SET at = {now()};")
    with relay.socket("/ws?after=0&epoch=cd072cd8be6f9f6209c2") as socket:
        relay.ring()
        assert (socket.hello["gap"], [frame["seq"] for frame in socket.take(3)]) == (
            False,
            [1, 2, 3],
        )
    health = relay.get("/health", by="user")
    assert (health["ok"], health["doors"]) == (True, {"slack": True, "admin": False, "apps": False})
    assert relay.probe("alarm") is not None
    [deployed] = relay.get("/api/events", by="user")["events"]
    assert (deployed["kind"], deployed["dedupe"]) == ("relay.deployed", "version-1")


def format_3(start, receiver, more=""):
    """As if it had been written just now, with receivers that accept everything."""
    relay, was = start(), json.loads(sample("3-in-use.json"))
    changes = f"""UPDATE bells SET at = {now()};
                  UPDATE deliveries SET next_at = {now()}, outcome_at = {now()};
                  UPDATE subscriptions SET url = '{receiver.url}/ok/' || id;"""
    seeding.move_in(relay, sample("3-in-use.sql"), changes, more)
    return relay, was


def assert_whole(relay, receiver, was):
    shop = App("shop", was["key"])
    listed = relay.get(f"/api/events?before={was['deleted_id']}", by=shop)["events"]
    assert [{name: event[name] for name in was["events"][0]} for event in listed] == was["events"]
    assert relay.get("/api/me", by=was["token"])["name"] == "ci"
    eventually(lambda: relay.get("/api/deliveries")["pending"] == 0)
    assert {request.headers["webhook-id"] for request in receiver.received} == {
        f"msg_{was['epoch']}_{number}" for number, *_ in was["deliveries"]["pending"]
    }
    assert Webhook(shop.key).verify(receiver.received[0].body, receiver.received[0].headers)
    dead = relay.get("/api/deliveries?status=dead")["deliveries"]
    assert {row["id"] for row in dead} == {number for number, *_ in was["deliveries"]["dead"]}
    assert relay.post(source="other", kind="other")["id"] == was["deleted_id"] + 1
    assert relay.check()["integrity"] == "ok"


def test_format_3_opens_whole_and_sends_only_what_was_waiting(start, receiver):
    relay, was = format_3(start, receiver)
    assert_whole(relay, receiver, was)
    assert len(receiver.received) == len(was["deliveries"]["pending"])


def test_format_4_opens_whole_with_its_bells_cursors_backlogs_and_sign_ins(start, receiver):
    kinds = ",".join(BELL_KINDS)
    relay = start(RELAY_SLACK_BELLS=kinds)
    was = json.loads(sample("4-in-use.json"))
    passed = now() - was["written_at"]
    changes = f"""UPDATE bells SET at = at + {passed};
                  UPDATE sessions SET expires_at = expires_at + {passed};
                  UPDATE deliveries SET next_at = 1;
                  UPDATE subscriptions SET url = '{receiver.url}/ok/' || app, probe_at = 0;
                  UPDATE subscriptions SET due_at = 1 WHERE due_at;"""
    seeding.move_in(relay, sample("4-in-use.sql"), changes)
    # Before any eviction, which would have what was in flight sent again.
    eventually(lambda: relay.subscription(App("shop", ""))["pending"] == 0)
    for _ in range(2):
        assert [relay.slack(sent).headers.get("relay-rang") for sent in was["rung"]] == ["no"] * 4
        relay.evict()
    with relay.socket(f"/ws?after=96&epoch={was['epoch']}&kind={kinds}") as socket:
        assert (socket.hello["gap"], socket.take(5)) == (False, was["bells"])
    with relay.socket(f"/events?after={was['cursors']['events']}") as socket:
        assert (socket.hello["gap"], socket.next()["event"]["subject"]) == (False, "Second")
    cookie = was["cookie"].replace("__Host-relay_session", f"relay_session_{relay.port}")
    assert "Sign out" in relay.call("GET", "/", by=None, headers={"cookie": cookie}).text

    paused = relay.subscription(App("bot", ""))
    assert (paused["state"], paused["pending"]) == ("paused", 2)
    relay.operate(paused, body={"paused": False})
    eventually(lambda: len(receiver.received) == 4)
    owed = {*was["attempted"], *(f"msg_{was['epoch']}_1_{seq}" for seq in (97, 101))}
    assert {request.headers["webhook-id"] for request in receiver.received} == owed
    assert relay.check()["integrity"] == "ok"


MANY_DONE = """
    WITH RECURSIVE n (id) AS (SELECT 100 UNION ALL SELECT id + 1 FROM n LIMIT 20000)
    INSERT INTO deliveries (id, subscription, app, log, seq, status, next_at, give_up_at,
                            outcome_at)
    SELECT id, 1, 'shop', 'event', 4, 'done', 0, 1, unixepoch() * 1000 FROM n;
    UPDATE subscriptions SET pending = pending - 20000 WHERE id = 1"""


def test_a_kill_in_mid_migration_loses_nothing_and_opening_writes_few_rows(start, receiver):
    relay, was = format_3(start, receiver, MANY_DONE)
    relay.probe("hang", "^UPDATE meta SET format")  # when all but the last statement has run

    def wake():
        with suppress(httpx.TransportError):
            relay.get("/health")

    (waking := threading.Thread(target=wake)).start()
    eventually(lambda: "hanging" in relay.log.read_text())
    relay.kill()
    waking.join()
    relay.wait_until_up()
    assert relay.sql("SELECT format FROM meta") == [[3]]
    assert relay.cost(lambda: relay.get("/api/me"))["rowsWritten"] < 1200
    assert_whole(relay, receiver, was)


def test_format_5_opens_whole_with_its_subscriptions_counts(start):
    relay, was = start(RELAY_SLACK_BELLS="message,reaction"), json.loads(sample("5-in-use.json"))
    # They are paused, so that nothing is sent, and their bells are left out, which have expired.
    changes = """UPDATE subscriptions SET state = 'paused', due_at = 1 WHERE state != 'revoked';
                 UPDATE subscriptions SET cursor = (SELECT max(id) - 1 FROM events) WHERE id = 1;"""
    seeding.move_in(relay, sample("5-in-use.sql"), changes)
    shown = {each["app"]: each for each in relay.get("/api/subscriptions")["subscriptions"]}
    for old in was["subscriptions"]:
        if old["app"] not in ("bells", "quiet"):
            new = shown[old["app"]]
            assert new["pending"] + new["dead"] == old["pending"] + old["dead"], old["app"]
    assert relay.check()["integrity"] == "ok"


def test_format_7_opens_whole_with_its_people_and_monitors(start):
    relay, was = start(), json.loads(sample("7-in-use.json"))
    seeding.move_in(relay, sample("7-in-use.sql"))
    assert relay.get("/api/people")["people"] == [each | {"oauth": None} for each in was["people"]]
    assert relay.get("/api/me", by=was["token"])["name"] == "nightly"
    assert relay.ping(was["ping"]).status_code == 200
