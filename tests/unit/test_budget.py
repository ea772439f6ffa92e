"""The daily budget, under default settings unless a test says otherwise."""

import re
from random import Random

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.deliveries.attempts import Answer
from relay.http.routes import ROUTES
from relay.store.meter import Meter
from relay.store.payloads import ERASED_AT_ONCE
from tests.support import senders
from tests.support.callers import DEFAULT_LIMITS, an_event, envelope
from tests.support.receivers import HOOKS, ByPath
from tests.support.senders import HOOK_SECRETS, take
from tests.support.world import World

UNTIL_MIDNIGHT = 15 * HOUR


def until_refused(knock, most=5000):
    for passed in range(most):
        if (response := knock()).is_error:
            return passed, response
    raise AssertionError("never refused")


def posting_as(world, app):
    return lambda: world.call("POST", "/api/events", an_event(source=None), by=app)


def set_aside(world, app, status, count, seq):
    world.db.rows(
        """WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n LIMIT ?)
           INSERT INTO deliveries
             (id, subscription, app, log, seq, status, outcome_at, next_at, named_by_id)
           SELECT id, 1, ?, 'event', ?, ?, ?, 0, 0 FROM n""",
        *(count, app.id, seq, status, world.ms),
    )
    world.db.rows(f"UPDATE subscriptions SET {status} = ?", count)


def test_a_meter_that_is_evicted_after_every_few_rows_stays_within_a_few_percent():
    random, saved = Random(1), {}
    for _ in range(20_000):
        meter = Meter(64, saved, random)
        meter.add("looping", 3)
        saved = meter.saved
    assert saved["looping"] == pytest.approx(60_000, rel=0.07)


def test_a_looping_app_is_stopped_and_locks_out_no_one():
    world = World(RELAY_DAILY_ROWS=3000)
    looping, quiet = world.register(), world.register()
    first = world.post(dedupe="first")
    passed, refusal = until_refused(posting_as(world, looping))
    assert 800 < passed < 900
    assert (refusal.status_code, refusal.json()["retry_after_ms"]) == (429, UNTIL_MIDNIGHT)
    assert "RELAY_DAILY_ROWS" in refusal.json()["message"]
    assert posting_as(world, quiet)().status_code == 201
    assert (world.slack(envelope()).status_code, world.post(dedupe="first")) == (200, first)
    [warning] = world.get("/health")["warnings"]
    assert warning.startswith("90% of RELAY_DAILY_ROWS is used")
    world.wait(UNTIL_MIDNIGHT)
    assert posting_as(world, looping)().status_code == 201
    assert world.get("/health")["daily_rows"]["used"] < 10


@pytest.mark.slow
def test_the_budget_holds_though_the_object_is_evicted_between_posts():
    world = World(RELAY_DAILY_ROWS=6000)
    post = posting_as(world, world.register())
    until_refused(lambda: world.evict() or post())
    assert world.rows_written == pytest.approx(5400, rel=0.2)


def test_what_makes_a_relay_safe_is_never_refused():
    world = World(RELAY_DAILY_ROWS=1000)
    app = ByPath(world).subscribe("200")
    subscription, event = world.subscription(app), world.post()
    until_refused(
        lambda: world.call("POST", "/api/people", {"id": f"p{next(world.serial)}", "tier": "user"})
    )
    assert world.operate(subscription, body={"paused": True})["state"] == "paused"
    world.ok("DELETE", f"/api/events/{event['id']}")
    for verb in ("rotate", "revoke"):
        world.ok("POST", f"/api/apps/{app.id}/{verb}")
    world.ok("DELETE", f"/api/apps/{app.id}/subscriptions/1")


def test_slacks_rows_count_only_when_it_is_on_course_to_pass_its_share():
    world = World(RELAY_DAILY_ROWS=60_000, RELAY_RETENTION_SEC=86_400)
    world.hub.db.rows_written += 10_000
    world.ring()
    assert world.get("/health")["daily_rows"]["used"] < 100
    world.hub.db.rows_written += 20_000  # 30,000 rows by 09:00, so 80,000 by midnight
    world.ring()
    assert world.get("/health")["daily_rows"]["used"] == pytest.approx(40_000, rel=0.01)


@pytest.mark.slow
def test_past_the_budget_bells_are_still_delivered_in_batches():
    world = World(RELAY_DAILY_ROWS=3000)
    receivers = ByPath(world)
    receivers.subscribe("200", "slack")
    until_refused(posting_as(world, world.register()))
    for _ in range(600):
        world.ring_many(1)
        world.wait(6 * SECOND)
        world.evict()
    world.wait(5 * MINUTE)
    assert len(receivers.accepted) == 600
    assert len({at // MINUTE for at, _, _ in receivers.accepted}) <= 45


@pytest.mark.slow
@pytest.mark.parametrize(("source", "most"), [("shop", 1000), ("slack", 2000)])
def test_a_day_with_a_dead_endpoint_costs_little_whatever_is_posted(source, most):
    def a_day(subscribed):
        world = World(**DEFAULT_LIMITS)
        ByPath(world).subscribe("503", source if subscribed else "quiet")
        for _ in range(1440):
            world.ring_many(1) if source == "slack" else world.post_many(1)
            world.wait(MINUTE)
        return world.rows_written

    assert a_day(subscribed=True) - a_day(subscribed=False) <= most


@pytest.mark.slow
def test_many_dead_endpoints_share_a_quarter_of_the_budget():
    world = World(RELAY_DAILY_ROWS=8000)
    receivers = ByPath(world)
    for _ in range(30):
        receivers.subscribe("503")
    world.post_many(200)
    world.wait(SECOND)
    before = world.rows_written
    world.wait(UNTIL_MIDNIGHT - MINUTE)
    assert 2000 < world.rows_written - before < 3000, "with alarms, alerts and a last probe each"
    assert world.post()


@pytest.mark.parametrize("verb", ["retry", "revoke", "remove"])
def test_a_call_on_ten_thousand_deliveries_writes_a_bounded_number_of_rows(verb):
    world = World(RELAY_DAILY_ROWS=60_000)
    app = ByPath(world).subscribe("200")
    world.operate(world.subscription(app), body={"paused": True})
    event, status = world.post(), "dead" if verb == "retry" else "pending"
    set_aside(world, app, status, 10_000, event["id"])
    before = world.rows_written
    method, path = {
        "retry": ("POST", "deliveries/retry"),
        "revoke": ("POST", "revoke"),
        "remove": ("DELETE", "subscriptions/1"),
    }[verb]
    answer = world.ok(method, f"/api/apps/{app.id}/{path}")
    assert world.rows_written - before < 500
    assert verb != "retry" or answer == {"retried": 10_000}
    world.wait(2 * DAY)
    left = dict(world.db.rows("SELECT status, count(*) FROM deliveries GROUP BY 1"))
    assert left == {"retry": {"pending": 10_000}, "revoke": {"dead": 10_000}, "remove": {}}[verb]
    assert (world.count("jobs"), world.check()["integrity"]) == (0, "ok")


def test_bulk_work_waits_for_midnight():
    world = World(RELAY_DAILY_ROWS=2000)
    app = ByPath(world).subscribe("200")
    set_aside(world, app, "dead", 2500, None)
    world.ok("DELETE", f"/api/apps/{app.id}/subscriptions/1")
    world.wait(UNTIL_MIDNIGHT - 1)
    assert 900 <= world.count("deliveries") <= 1100
    assert world.get("/api/deliveries")["deliveries"] == []
    world.wait(MINUTE)
    assert world.count("deliveries") == 0


def test_anonymous_readers_share_a_fifth_of_the_reads():
    world = World(RELAY_DAILY_READS=50_000, RELAY_PUBLIC=True)
    world.post_many(200)
    _, refusal = until_refused(lambda: world.call("GET", "/api/events?limit=200", by=None))
    assert "RELAY_DAILY_READS" in refusal.json()["message"]
    assert world.get("/health")["daily_reads"]["used"] == pytest.approx(10_000, rel=0.3)
    assert world.call("GET", "/events?after=0", by=None).status_code == 429
    assert world.get("/api/events", by="user")["events"]


def test_spent_reads_stop_long_replays_but_never_live_bells():
    world = World(RELAY_DAILY_READS=1500)
    world.ring_many(300)
    upgrade = {"upgrade": "websocket"}

    def replay():
        answer = world.call("GET", "/ws?after=0", headers=upgrade)
        world.connections[-1].leave()
        return answer

    midway = world.connect("/ws?after=0", by="admin")
    assert until_refused(replay)[1].status_code == 429
    midway.ack(100)
    assert (len(midway.seqs), midway.closed) == (100, 4008)
    live = world.connect("/ws?after=290", by="admin")
    world.ring()
    assert live.seqs == list(range(291, 302))


def test_full_storage_refuses_events_says_how_to_make_room_and_takes_bells():
    world = World(RELAY_MAX_BYTES=1_000_000)
    looping, quiet = world.register(), world.register()
    large = an_event(source=None, data={"text": "x" * 16_000})
    _, refusal = until_refused(lambda: world.call("POST", "/api/events", large, by=looping))
    assert (refusal.status_code, "relay events" in refusal.json()["message"]) == (503, True)
    assert posting_as(world, quiet)().status_code == 201
    assert world.slack(envelope()).status_code == 200
    assert "RELAY_MAX_BYTES" in world.get("/health")["warnings"][0]
    world.configure(RELAY_MAX_BYTES=500_000)
    assert posting_as(world, quiet)().status_code == 503
    assert list(world.get("/health")["problems"]) == ["storage"]


def test_one_receivers_failures_hold_back_no_others_probes():
    world = World(RELAY_DAILY_ROWS=4000)
    receivers = ByPath(world)
    receivers.subscribe("200"), receivers.subscribe("503", "slack")
    for _ in range(100):
        world.post_many(1, data={"answer": 500}), world.post_many(1)
        world.wait(10 * SECOND)
    assert world.hub.budget.retries_at(1) > world.ms
    world.ring_many(5)
    world.wait(MINUTE)
    receivers.instead["503"] = "200"
    world.wait(MINUTE)
    assert len(receivers.seqs("503")) == 5


def test_a_looping_reader_does_not_slow_deliveries():
    world = World(RELAY_DAILY_READS=50_000)
    receivers = ByPath(world)
    receivers.subscribe("200", "slack")
    world.post_many(200)
    until_refused(lambda: world.call("GET", "/api/events?limit=200", by="user"))
    for count in (1, 2):
        world.ring()
        world.wait(SECOND)
        assert len(receivers.accepted) == count


@pytest.mark.slow
def test_a_batch_does_not_wait_for_rows_that_others_wrote_meanwhile():
    world = World(RELAY_DAILY_ROWS=3000)
    receivers = ByPath(world)
    receivers.subscribe("200", "slack")
    until_refused(posting_as(world, world.register()))

    async def ring_meanwhile(webhook):
        world.destination = receivers
        world.ring_many(100)
        return await receivers(webhook)

    world.destination = ring_meanwhile
    world.ring()
    world.wait(10 * MINUTE)
    assert len(receivers.accepted) == 101


@pytest.mark.slow
def test_a_poster_answers_for_what_its_subscribers_cost():
    world = World(RELAY_DAILY_ROWS=6000)
    receivers, looping, quiet = ByPath(world), world.register(), world.register()
    for number in range(20):
        receivers.subscribe(f"200-{number}", looping.id, quiet)
    post = posting_as(world, looping)
    until_refused(lambda: world.wait(SECOND) or post())
    assert posting_as(world, quiet)().status_code == 201


def test_an_admin_who_deletes_in_a_loop_is_stopped_at_the_budget_but_another_is_not():
    world = World(RELAY_DAILY_ROWS=0)
    world.post_many(1000)
    other = world.person("admin")["token"]
    world.wait(DAY)
    world.configure(RELAY_DAILY_ROWS=3000)
    ids = iter(range(1, 1001))
    assert (
        until_refused(lambda: world.call("DELETE", f"/api/events/{next(ids)}"))[1].status_code
        == 429
    )
    assert world.get("/health")["daily_rows"]["used"] < 3020
    world.ok("DELETE", "/api/events/1000", by=other)


@pytest.mark.slow
def test_a_floods_payloads_are_erased_within_the_budget_and_the_rest_after_midnight():
    world = World(RELAY_PAYLOAD_DAYS=1, **senders.HOOKS)
    for _ in range(1000):
        senders.send(world, "github")
    world.configure(RELAY_DAILY_ROWS=3000)
    world.wait(DAY - HOUR)
    before = world.rows_written
    until_refused(posting_as(world, world.register()))
    world.wait(3 * HOUR)
    assert 0 < world.count("payloads") < 1000
    assert world.rows_written - before < 3000 + ERASED_AT_ONCE + 20
    world.wait(UNTIL_MIDNIGHT - 2 * HOUR + MINUTE)
    assert world.count("payloads") == 0


def filled_in(path):
    """With things that exist, so that no route gets off with a 404."""
    ids = {"apps": "app", "people": "ada", "hooks": "token", "sources": "shop", "events": "1905"}
    path = re.sub(r"(\w+)/{id}", lambda found: f"{found[1]}/{ids[found[1]]}", path)
    return path.replace("{sid}", "1").replace("/unknown", "/unknown?source=shopp")


@pytest.mark.parametrize(
    "target",
    [
        *(filled_in(route.path) for route in ROUTES if route.method == "GET"),
        "/events?after=0&kind=job.n1199",
        "/events?since=9d&kind=job.n1199",
        "/api/events?q=nowhere",
    ],
)
def test_once_the_reads_are_spent_a_call_reads_next_to_nothing(spent_reads, target):
    spent_reads.evict()
    assert spent_reads.hub
    before = spent_reads.db.rows_read
    upgrade = {"upgrade": "websocket"} if target.startswith(("/events?", "/ws")) else {}
    status = spent_reads.call("GET", target, headers=upgrade).status_code
    assert status in ((503,) if target == "/signin/access" else (101, 200, 429))
    assert spent_reads.db.rows_read - before < 40


@pytest.fixture(scope="module")
def spent_reads():
    """With many kinds pruned, and a backlog that has not been counted."""
    world = World(RELAY_HOOK_TOKEN=f"token:{HOOK_SECRETS['token']}")
    paused = world.subscribe(world.register("app"), f"{HOOKS}/200", source="shop")
    world.operate(paused, body={"paused": True})
    for number in range(1900):
        world.post_many(1, kind=f"job.n{number}")
    world.wait(HOUR)
    world.ok("POST", "/api/events/prune", {"older_than": "1m"})
    assert take(world, "token")["id"] == 1905
    world.ok("POST", "/api/people", {"id": "ada", "tier": "user"})
    world.configure(RELAY_DAILY_READS=10_000)
    until_refused(lambda: world.call("GET", "/api/events?q=nowhere"))
    until_refused(lambda: world.call("GET", "/api/events?q=nowhere", by="user"))
    return world


@pytest.mark.slow
def test_in_batches_receivers_that_keep_failing_do_not_cost_a_healthy_one_its_bells():
    world, random = World(RELAY_DAILY_ROWS=20_000), Random(1)
    receivers = ByPath(world)
    for path in ("200", "flaky/1", "flaky/2", "503", "400"):
        receivers.subscribe(path, "slack")

    async def answer(webhook):
        flaky = "flaky" in webhook.url
        return Answer(random.choice((200, 500))) if flaky else await receivers(webhook)

    world.destination = answer
    world.hub.db.rows_written += 18_500
    world.hub.budget.charge("looping")
    for _ in range(1000):
        world.ring_many(1)
        world.wait(20 * SECOND)
    world.wait(HOUR)
    assert len(receivers.seqs("200")) == 1000


@pytest.mark.parametrize(
    "kinds",
    [[f"k{number}" for number in range(200)], [".".join(letter * 32) for letter in "abcdefgh"]],
    ids=["many kinds", "deep kinds"],
)
def test_no_caller_can_make_every_wake_costly(kinds):
    world = World()
    ByPath(world).subscribe("200")
    for kind in kinds:  # No time passes, so their deliveries still wait.
        world.post_many(1, kind=kind)

    def reads_to_wake():
        before = world.db.rows_read
        world.evict(), world.ring_many(1)
        return world.db.rows_read - before

    assert reads_to_wake() > 200
    assert reads_to_wake() < 100
