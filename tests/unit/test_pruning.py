import pytest

from relay.base.times import DAY, HOUR, MINUTE
from tests.support.receivers import ByPath
from tests.support.senders import HOOKS, take
from tests.support.world import World


def prune(world, **fields):
    total, after = 0, 0
    while after is not None:
        step = world.ok("POST", "/api/events/prune", {"older_than": "1d", "after": after} | fields)
        total, after = total + step["pruned"], step["next"]
    return total


def ids(world, query=""):
    return [event["id"] for event in world.get(f"/api/events?after=0&{query}")["events"]]


def test_old_events_go_with_all_that_was_kept_of_them():
    world = World(**HOOKS)
    take(world, "token", b"a secret payload")
    world.post_many(600, dedupe=None)
    world.post_many(5, source="kept")
    world.wait(2 * DAY)
    world.post_many(2)
    assert prune(world, source="shop,token", dry_run=True) == 601
    assert world.count("events") == 608
    assert prune(world, source="shop,token") == 601
    assert ids(world) == list(range(602, 609))
    assert (world.count("payloads"), world.count("event_topics")) == (0, 7)
    counts = {each["source"]: each["count"] for each in world.get("/api/sources")["sources"]}
    assert counts == {"shop": 2, "kept": 5}
    assert world.check()["integrity"] == "ok"


def test_no_id_is_used_again_after_everything_is_pruned(world):
    world.post_many(3)
    world.wait(2 * DAY)
    assert prune(world) == 3
    world.evict()
    assert world.post()["id"] == 4


def test_a_stream_is_told_of_a_gap_once_and_a_quiet_filter_of_none(world):
    world.post_many(1, source="quiet")
    world.post_many(3)
    world.wait(2 * DAY)
    world.post_many(1, source="quiet")
    world.post_many(1)
    prune(world, source="shop")

    def resume(query):
        client = world.connect(f"/events?{query}")
        return client.hello["gap"], client.hello["seq"], client.seqs

    assert resume("after=2") == (True, 4, [5, 6])
    assert resume("after=0") == (True, 0, [1, 5, 6])
    assert resume("after=4") == (False, 4, [5, 6])
    assert resume("after=1&source=quiet") == (False, 1, [5])
    assert resume("after=1&source=shop") == (True, 5, [6])


def test_what_a_subscriber_was_still_owed_is_counted_as_dead(world):
    receivers = ByPath(world)
    app = receivers.subscribe("200")
    subscription = world.operate(world.subscription(app), body={"paused": True})
    world.post_many(4)
    world.wait(2 * DAY)
    fresh = world.post()["id"]
    prune(world)
    shown = world.subscription(app)
    assert (shown["pending"], shown["dead"]) == (1, 4)
    world.operate(subscription, body={"paused": False})
    world.wait(MINUTE)
    assert receivers.seqs("200") == [fresh]
    assert world.check()["integrity"] == "ok"


def test_the_setting_prunes_by_itself_and_then_sleeps():
    world = World(RELAY_EVENT_DAYS=2)
    world.post_many(700)
    world.wait(DAY)
    world.post_many(1)
    world.wait(DAY - MINUTE)
    assert world.count("events") == 701
    world.wait(HOUR + MINUTE)
    assert ids(world) == [701]
    world.wait(DAY)
    assert (world.count("events"), world.alarm) == (0, None)
    assert world.alarms_run < 12


@pytest.mark.parametrize("days", ["soon", -1])
def test_an_unreadable_setting_prunes_nothing(days):
    world = World(RELAY_EVENT_DAYS=days)
    world.post_many(1)
    world.wait(30 * DAY)
    assert world.count("events") == 1
    assert "RELAY_EVENT_DAYS" in str(world.get("/health")["problems"])


def test_pruning_stops_short_of_the_budget_and_goes_on_the_next_day():
    world = World()
    world.post_many(3000)
    world.wait(3 * DAY)
    world.configure(RELAY_EVENT_DAYS=1, RELAY_DAILY_ROWS=6000)
    before = world.rows_written
    world.get("/health")
    world.wait(HOUR)
    assert 0 < world.count("events") < 3000
    assert world.rows_written - before < 5400
    [held] = world.get("/health")["held"]
    assert (held["account"], held["effect"]) == ("relay/background", "postponed")
    assert world.post()
    world.wait(3 * DAY)
    assert world.count("events") == 0


def test_a_refused_prune_names_the_budget_that_is_spent():
    world = World(RELAY_DAILY_READS=1000)
    world.post()
    world.spend("admin", read=990)
    refusal = world.call("POST", "/api/events/prune", {"older_than": "0s"})
    assert "its share of RELAY_DAILY_READS is spent" in refusal.json()["message"]
