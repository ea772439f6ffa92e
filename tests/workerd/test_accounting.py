"""A subscription accounts for every entry, and the budget says whom it refuses, on workerd."""

import json
import time

import pytest

from relay.base.times import DAY, MINUTE
from tests.support import backups, seeding, senders
from tests.support.callers import BUDGETED, an_event, eventually
from tests.support.receivers import HOOKS
from tests.support.stand_ins import in_process
from tests.support.world import World


@pytest.fixture
def own(start):
    return start(**BUDGETED | senders.HOOKS)


@pytest.fixture
def run(own, capsys):
    def run(*arguments):
        done = in_process(capsys, *arguments, relay=own)
        assert done.status == 0, done.stderr
        return done

    return run


def paused(relay, url, source="shop", **more):
    app = relay.register()
    relay.operate(relay.subscribe(app, url, source=source, **more), body={"paused": True})
    return app


def alerts(relay, kind):
    return relay.get(f"/api/events?source=relay&kind={kind}")["events"]


def test_a_backlog_that_a_scope_kills_is_announced_first_and_can_be_sent_again(own, run, receiver):
    app = paused(own, f"{receiver.url}/ok")
    for _ in range(30):
        own.post()
    assert "30 of" in run("apps", "scope", app.id, "--source", "other").stderr
    assert "scope blocks subscription 1" in run("subscriptions", "resume", 1).stderr
    assert "scope blocks subscription 1" in own.get("/health")["warnings"][0]
    run("apps", "scope", app.id, "--everything")
    assert "30 in a range" in run("deliveries", "--subscription", 1).stdout
    assert receiver.received == []
    run("deliveries", "retry", "--subscription", 1)
    eventually(lambda: len(receiver.received) == 30)


def test_the_old_urls_410_counts_for_nothing(own, run, receiver):
    own.subscribe(app := own.register(), f"{receiver.url}/late/410", source="shop")
    own.post()
    eventually(lambda: receiver.received)
    run("subscriptions", "edit", 1, f"{receiver.url}/ok")
    receiver.answer_now.set()
    shown = eventually(lambda: (found := own.subscription(app))["last_success_at"] and found)
    assert (shown["state"], shown["dead"], shown["last_error"]) == ("active", 0, None)


def test_an_alert_that_could_not_be_stored_comes_with_the_next_try(own, receiver):
    app = paused(own, f"{receiver.url}/late/410")
    own.post()
    own.operate(own.subscription(app), body={"paused": False})
    eventually(lambda: receiver.received)
    own.probe("fail", "^INSERT INTO events")
    receiver.answer_now.set()
    eventually(lambda: not own.probe("counts")["alarmsRunning"])
    own.probe("fail", None)
    own.evict()
    eventually(lambda: own.subscription(app)["state"] == "disabled")
    assert len(alerts(own, "subscription.disabled")) == 1


def test_a_paused_hooks_erased_payloads_are_dead_with_an_alert(own, receiver):
    paused(own, f"{receiver.url}/ok", "github", format="original")
    for _ in range(3):
        senders.send(own, "github")
    eventually(lambda: "false" in own.sql("SELECT state FROM dispatch")[0][0])
    own.sql("UPDATE payloads SET received_at = received_at - ?", 15 * DAY)
    own.sql("UPDATE dispatch SET state = json_set(state, '$.subscriptions[0][4]', 1)")
    own.evict()
    [alert] = eventually(lambda: alerts(own, "delivery.dead"))
    assert (alert["data"]["dead"], alert["data"]["last_error"]) == (3, "payload erased")


def test_headers_arrive_and_an_echo_of_them_or_of_a_deleted_event_is_not_kept(own, run, receiver):
    app = own.register()
    header = ("--header", "Authorization: Bearer a-token")
    run("subscriptions", "add", app.id, f"{receiver.url}/echo/400", "--source", "shop", *header)
    event = own.post(subject="private words")
    [attempt] = eventually(lambda: own.subscription(app)["attempts"])
    assert receiver.received[0].headers["authorization"] == "Bearer a-token"
    assert "a-token" not in attempt["response"]
    assert "private words" in attempt["response"]
    run("apps", "scope", app.id, "--source", "other")
    own.ok("DELETE", f"/api/events/{event['id']}")
    assert own.subscription(app)["attempts"][0]["response"] is None
    assert (
        json.loads(run("subscriptions", "edit", 1, "--no-headers", "--json").stdout)["headers"]
        == []
    )


def test_retrying_and_replaying_say_what_they_do(own, run, receiver):
    url = f"{receiver.url}/status/503?retry-after=600"
    own.subscribe(app := own.register(), url, source="shop")
    for _ in range(5):
        own.post()
    eventually(lambda: own.subscription(app)["state"] == "failing")
    eventually(lambda: not own.probe("counts")["alarmsRunning"])
    chosen, before = own.deliveries(app)[1], len(receiver.received)
    run("deliveries", "retry", chosen["id"])
    [request] = eventually(lambda: receiver.received[before:])
    assert request.frame["seq"] == chosen["event_id"]

    again = run("subscriptions", "add", app.id, url, "--source", "shop", "--since", "1h")
    assert "relay subscriptions replay 1" in again.stderr
    run("subscriptions", "pause", 1)
    replayed = run("subscriptions", "replay", 1, "--since", "1h", "--until", "0s").stderr
    assert "5 pending" in replayed
    assert "wait for Resume" in replayed
    assert "wait for Resume" in run("deliveries", "retry", "--app", app.id).stderr
    run("apps", "revoke", app.id)
    assert "Cleared 5 " in run("deliveries", "clear", "--app", app.id).stderr


def test_importing_a_backlog_costs_about_what_its_events_do(own):
    old = World()
    paused(old, f"{HOOKS}/200")
    old.post_many(600)
    records = backups.export(old)
    own.get("/health")
    assert own.cost(lambda: backups.restore(own, records, at_once=500))["rowsWritten"] < 600 * 2.3


def test_500_subscriptions_with_backlogs_leave_listings_posts_and_wakes_bounded(own):
    world = World()
    apps = [world.register() for _ in range(25)]
    for number in range(500):
        source = "slack" if number % 2 else "shop"
        made = world.subscribe(apps[number % 25], f"{HOOKS}/{number}", source=source)
        world.operate(made, body={"paused": True})
        world.post_many(3)
    world.ring_many(5)
    world.wait(1000)
    seeding.move_in(own, world.db.dump())
    eventually(lambda: own.get("/health") and not own.probe("counts")["alarmsRunning"])

    def reads(work):
        own.evict()
        return own.cost(work)["rowsRead"]

    for path in ("/api/deliveries", "/api/subscriptions?limit=200", "/metrics", "/apps"):
        assert reads(lambda path=path: own.call("GET", path).raise_for_status()) < 14_000
    assert own.get("/api/deliveries")["pending_more"]
    assert reads(lambda: own.post(kind="never.seen")) < 60

    # The seeded bells have expired. The next gives 250 subscriptions a backlog again, which the
    # alarm notes at once. Only the simulated world can count that bell apart from the alarm.
    world.wait(DAY)
    world.evict()
    before = world.db.rows_read
    world.ring_many(1)
    assert world.db.rows_read - before < 60
    own.ring()
    eventually(lambda: (own.probe("alarm") or 0) > time.time() * 1000 + MINUTE)
    eventually(lambda: not own.probe("counts")["alarmsRunning"])
    assert reads(own.ring) < 60


def test_a_refused_app_is_named_in_health_and_in_an_alert(start):
    relay = start(RELAY_DAILY_ROWS=1500)
    app = relay.register("looping")
    posts = (relay.call("POST", "/api/events", an_event(source=None), by=app) for _ in range(600))
    assert next(answer for answer in posts if answer.is_error).status_code == 429
    relay.ring()
    assert [each["account"] for each in relay.get("/health")["held"]] == ["looping"]
    [alert] = alerts(relay, "budget.refusing")
    assert alert["data"]["alert"] is True
