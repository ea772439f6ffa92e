"""Export and import, by their calls. The command's side is tested on workerd."""

import pytest

from relay.base.times import DAY, MINUTE
from relay.deliveries.notifications.chats import CHATS
from relay.sources.backup import CHAT_FORMATS
from tests.support.backups import begin, export, restore, send
from tests.support.callers import an_event
from tests.support.receivers import ByPath
from tests.support.senders import HOOKS, take
from tests.support.world import World


class Used:
    """A relay with some of everything."""

    def __init__(self):
        self.world = world = World(**HOOKS)
        self.receivers = receivers = ByPath(world)
        self.app = receivers.subscribe("200")
        self.behind = receivers.subscribe("503")
        self.refusing = receivers.subscribe("400", kind="order.refused")
        paused = receivers.subscribe("200/paused", source="quiet")
        world.operate(world.subscription(paused), body={"paused": True})
        world.ok("POST", f"/api/apps/{receivers.subscribe('200/revoked').id}/revoke")
        self.person = world.person("agent", sources=["shop"])
        self.stale = self.person["token"]
        self.person = world.ok("POST", f"/api/people/{self.person['id']}/rotate")
        self.hooked = take(world, "token", bytes(range(256)) * 40)
        world.post(kind="order.refused", dedupe="once", data={"注": [1.5, None, 2**70]})
        world.wait(MINUTE)
        world.post_many(20, link="https://example.com/", occurred_at="2020-01-01T00:00:00Z")
        world.ok("DELETE", f"/api/events/{world.post()['id']}")
        world.wait(MINUTE)
        self.records = export(world)


@pytest.fixture(scope="module")
def used():
    return Used()


@pytest.fixture
def new(used):
    world = World(seed=1, version="deployed", **HOOKS)
    world.ms = used.world.ms + MINUTE
    world.receivers = ByPath(world)
    assert world.get("/api/events")["events"][0]["kind"] == "relay.deployed"
    return world


def test_a_backup_can_name_every_format_of_chat():
    assert set(CHAT_FORMATS) == set(CHATS)


def test_a_restored_relay_exports_the_same_and_sends_nothing(used, new):
    restore(new, used.records)
    new.wait(DAY)
    assert new.sent == []
    assert export(new)[1:] == used.records[1:]
    assert {record.get("type", "event") for record in used.records} == {
        *("relay-export", "hook", "principal", "subscription", "event", "payload", "undelivered"),
        "end",
    }
    assert used.records[-1] == {"type": "end"}
    for path in ("/api/sources", "/api/events?limit=200", "/api/events?kind=order.refused"):
        assert new.get(path) == used.world.get(path)
    assert new.check()["integrity"] == "ok"


def test_an_export_holds_no_secret(used):
    secrets = (used.app.key, used.person["token"], *used.world.settings.values())
    text = str(used.records)
    assert not [each for each in secrets if isinstance(each, str) and each[-12:] in text]


def test_keys_tokens_scopes_and_dedupe_keys_work_as_they_did(used, new):
    restore(new, used.records)
    assert new.get("/api/me", by=used.app)["name"] == used.app.id
    assert new.get("/api/me", by=used.person["token"])["sources"] == ["shop"]
    assert new.call("GET", "/api/me", by=used.stale).status_code == 401
    assert new.call("POST", "/api/events", an_event(dedupe="once")).status_code == 200
    payload = new.call("GET", f"/api/events/{used.hooked['id']}/payload")
    assert payload.content == bytes(range(256)) * 40
    assert new.get("/health")["epoch"] != used.world.get("/health")["epoch"]


def test_what_was_undelivered_comes_back_dead_and_can_be_retried(used, new):
    restore(new, used.records)
    dead = [new.subscription(app)["dead"] for app in (used.app, used.behind, used.refusing)]
    assert dead == [0, 21, 1]
    new.receivers.instead["503"] = "200"
    new.ok("POST", f"/api/apps/{used.behind.id}/deliveries/retry")
    new.wait(MINUTE)
    assert len(new.receivers.seqs("503")) == len(new.sent) == 21


def test_posts_go_on_during_an_import_and_only_they_are_sent(used, new):
    begin(new, used.records)
    posted = new.post()["id"]
    assert posted == used.records[0]["last_id"] + 60 * 1000 + 1
    restore(new, used.records)
    new.wait(MINUTE)
    assert new.receivers.seqs("200") == [posted]
    assert new.check()["integrity"] == "ok"


def test_it_can_be_run_again_after_a_break_anywhere_or_after_the_end(used, new):
    while (done := begin(new, used.records)) < len(used.records):
        for _ in range(2):  # as if the first answer was lost
            assert send(new, used.records, done, 5).is_success
        new.evict()
    restore(new, used.records)
    assert export(new)[1:] == used.records[1:]


def test_a_relay_in_use_refuses_an_import_and_loses_nothing(used):
    for use in (World.post, World.register):
        world = World()
        use(world)
        before = export(world)
        refusal = world.call("POST", "/api/import", {"file": "backup", "last_id": 9})
        assert (refusal.status_code, export(world)) == (409, before)
        assert send(world, used.records, 0, 5).status_code == 409


def test_a_bad_record_stores_none_of_its_call(used, new):
    begin(new, used.records)
    event = next(record for record in used.records if "type" not in record)
    bad = ({"kind": "No Kind"}, {"id": 10**9}, {"received_at": "yesterday"}, {"colour": 1}, {})
    for change in bad:
        assert send(new, [event, event | change], 0, 2).status_code == 400
    assert (begin(new, used.records), new.count("events")) == (0, 0)
    assert new.post()


def test_an_import_waits_for_the_budget():
    old = World()
    old.post_many(1500)
    records, new = export(old), World(RELAY_DAILY_ROWS=3000)
    done, days = begin(new, records), 1
    while done < len(records):
        answer = send(new, records, done, 100)
        if answer.status_code == 429:
            assert new.get("/health")["daily_rows"]["used"] < 2700
            new.wait(answer.json()["retry_after_ms"])
            days += 1
        else:
            done = answer.json()["imported"]
    assert days == 2
    assert export(new)[1:-2] == records[1:-1], "and then the alert about the refusal"
