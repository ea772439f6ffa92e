"""The daily budget, under default settings unless a test says otherwise."""

import re
from itertools import cycle
from random import Random

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND, format_time
from relay.budget.meter import Meter
from relay.budget.rule import HOOKS_RESERVE, Resource
from relay.deliveries.attempts import Answer
from relay.http.routes import ROUTES
from relay.store.payloads import ERASED_AT_ONCE
from tests.support import senders
from tests.support.callers import BUDGETED, DEFAULT_LIMITS, an_event, envelope
from tests.support.forms import sign_in
from tests.support.oauth import OAuthClient
from tests.support.receivers import HOOKS, ByPath
from tests.support.senders import HOOK_SECRETS, send, take
from tests.support.world import World

UNTIL_MIDNIGHT = 15 * HOUR
ROWS_OF_A_WEBHOOK = 5  # on average, with the meter's own


def until_refused(knock, most=5000):
    for passed in range(most):
        if (response := knock()).is_error:
            return passed, response
    raise AssertionError("never refused")


def posting_as(world, app):
    return lambda: world.call("POST", "/api/events", an_event(source=None), by=app)


def add_records(world, app, status, count, seq):
    world.db.rows(
        """WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n LIMIT ?)
           INSERT INTO deliveries
             (id, subscription, app, log, seq, status, outcome_at, next_at, unused)
           SELECT id, 1, ?, 'event', ?, ?, ?, 0, 0 FROM n""",
        *(count, app.id, seq, status, world.ms),
    )
    world.db.rows(f"UPDATE subscriptions SET {status} = ?", count)


def test_a_meter_that_is_evicted_after_every_few_rows_stays_within_a_few_percent():
    random, saved = Random(1), {}
    for _ in range(20_000):
        meter = Meter(64, saved, random)
        meter.add("", "looping", 3)
        saved = meter.saved
    assert saved[""]["looping"] == pytest.approx(60_000, rel=0.07)


@pytest.mark.slow
def test_a_looping_app_is_stopped_at_four_fifths_and_locks_out_no_one():
    world = World(RELAY_DAILY_ROWS=3000)
    looping, quiet = world.register("looping"), world.register()
    _, refusal = until_refused(posting_as(world, looping))
    assert refusal.status_code == 429
    assert refusal.json()["retry_after_ms"] == UNTIL_MIDNIGHT
    own_figure = re.search(r"refuses looping .* at ([\d,]+) rows written", refusal.text)[1]
    assert int(own_figure.replace(",", "")) == pytest.approx(2400, abs=30)
    assert posting_as(world, quiet)().status_code == 201
    assert world.slack(envelope()).status_code == 200
    world.wait(UNTIL_MIDNIGHT)
    assert posting_as(world, looping)().status_code == 201
    assert world.get("/health")["daily_rows"]["used"] < 10


@pytest.mark.slow
def test_the_budget_holds_though_the_object_is_evicted_between_posts():
    world = World(RELAY_DAILY_ROWS=6000)
    post = posting_as(world, world.register())
    until_refused(lambda: world.evict() or post())
    assert world.rows_written == pytest.approx(4800, rel=0.2)


def test_what_makes_a_relay_safe_still_works_for_an_admin_who_is_refused():
    world = World(**BUDGETED)
    app = ByPath(world).subscribe("200")
    subscription, event = world.subscription(app), world.post()
    world.spend("admin", written=66_000, read=2_900_000)
    assert world.call("POST", "/api/events", an_event()).status_code == 429
    assert sign_in(world)
    assert world.operate(world.subscription(app), body={"paused": True})["state"] == "paused"
    world.ok("DELETE", f"/api/events/{event['id']}")
    for verb in ("rotate", "revoke"):
        world.ok("POST", f"/api/apps/{app.id}/{verb}")
    world.ok("DELETE", f"/api/apps/{app.id}/subscriptions/{subscription['id']}")


def test_a_script_that_rotates_in_a_loop_leaves_the_same_admin_able_to_sign_in_and_revoke():
    world = World(**BUDGETED)
    app = world.register()
    world.spend("admin", written=66_000)
    passed, _ = until_refused(lambda: world.call("POST", f"/api/apps/{app.id}/rotate"))
    assert 20 < passed < 60
    assert sign_in(world)
    assert world.ok("POST", f"/api/apps/{app.id}/revoke")["revoked_at"]


def test_slacks_rows_count_only_beyond_its_allowance():
    world = World(**BUDGETED)
    world.spend("slack", written=24_000)
    assert world.get("/health")["daily_rows"]["used"] < 100
    world.spend("slack", written=11_000)
    assert world.get("/health")["daily_rows"]["used"] == pytest.approx(10_000, abs=100)


def test_rows_are_charged_to_whoever_used_them_though_another_call_runs_meanwhile():
    world = World(**BUDGETED)
    receivers, poster = ByPath(world), world.register("poster")
    receivers.subscribe("200", app=world.register("receiver"))

    async def post_meanwhile(webhook):
        for _ in range(100):
            posting_as(world, poster)()
        return await receivers(webhook)

    world.destination = post_meanwhile
    world.post()
    world.wait(SECOND)
    written = {each["account"]: each["rows_written"] for each in world.get("/health")["accounts"]}
    assert written["poster"] >= 300
    assert "receiver/deliveries" not in written


def test_the_meters_noise_does_not_take_a_quiet_hook_out_of_its_reserve():
    """A webhook comes every three minutes, with an eviction after each. Each seed is a day."""
    for seed in range(60):
        random, saved = Random(seed), {}
        for _ in range(480):
            meter = Meter(64, saved, random)
            meter.add(HOOKS_RESERVE.name, "github", ROWS_OF_A_WEBHOOK)
            saved = meter.saved
        assert saved[HOOKS_RESERVE.name]["github"] < HOOKS_RESERVE.only_under


@pytest.mark.slow
def test_the_meters_noise_does_not_refuse_a_quiet_hook_on_a_relay_that_sleeps():
    world = World(**BUDGETED | senders.HOOKS)
    world.ms -= 9 * HOUR
    world.spend("looping", written=60_000)
    for _ in range(479):
        assert senders.send(world, "github").status_code == 200
        world.wait(3 * MINUTE)
        world.evict()
    assert world.rows_written <= 480 * ROWS_OF_A_WEBHOOK


def test_one_costly_deletion_does_not_keep_an_admin_from_signing_in():
    world = World(**BUDGETED)
    world.spend("admin", written=70_000)
    world.spend("admin delete_event", written=3000, pool="safety")
    assert sign_in(world)


@pytest.mark.slow
def test_a_step_of_pruning_is_bounded_in_records_too():
    world = World(**BUDGETED)
    receivers, app = ByPath(world), world.register()
    for number in range(20):
        receivers.subscribe(f"200-{number}", app=app)
    for _ in range(30):
        world.post(data={"answer": 400}), world.post()
        world.wait(SECOND)
    step = world.ok("POST", "/api/events/prune", {"older_than": "0s", "source": "shop"})
    assert step["pruned"] < 30
    assert step["next"]


def test_an_app_pays_for_clearing_away_its_own_expired_bells():
    world = World(**BUDGETED)
    ByPath(world).subscribe("400", "slack", world.register("picky"))
    for _ in range(60):
        world.ring()
        world.wait(2 * MINUTE)
    written = world.hub.budget.by_account(Resource.WRITES)
    assert written["relay/background"] < written["picky/deliveries"] / 10


@pytest.mark.slow
def test_a_quiet_hook_has_a_reserve_that_no_other_caller_can_spend():
    world = World(**BUDGETED | senders.HOOKS)
    app = world.register()
    for number in range(8):
        usage = world.get("/health")["daily_rows"]
        world.spend(f"looping-{number}", written=(60_000 - usage["used"]) * 4 // 5 + 1)
    assert until_refused(posting_as(world, app))[0] < 5
    passed, _ = until_refused(lambda: senders.send(world, "github"))
    assert 600 < passed < 750
    assert senders.send(world, "linear").status_code == 200


@pytest.mark.slow
def test_an_app_past_its_part_gets_its_bells_in_batches_and_is_told_when():
    world = World(**BUDGETED)
    receivers = ByPath(world)
    receivers.subscribe("200", "slack", world.register("bot"))
    world.spend("bot/deliveries", written=40_000)
    before = world.rows_written
    for _ in range(600):
        world.ring_many(1)
        world.wait(6 * SECOND)
        world.evict()
    world.wait(8 * MINUTE)
    waits = [at - float(frame["bell"]["ts"]) * SECOND for at, _, frame in receivers.accepted]
    assert len(waits) == 600
    assert 7 * MINUTE < max(waits) < 8 * MINUTE
    assert world.rows_written - before < 1.2 * 600
    [held] = world.get("/health")["held"]
    assert (held["account"], held["effect"]) == ("bot/deliveries", "slowed")


@pytest.mark.slow
def test_an_app_whose_deliveries_fail_leaves_the_batches_to_those_whose_deliveries_arrive():
    world = World(RELAY_DAILY_ROWS=7000)
    receivers = ByPath(world)
    picky, healthy = receivers.subscribe("picky", "slack"), receivers.subscribe("200", "slack")
    for number in range(4):
        world.subscribe(healthy, f"{HOOKS}/200/{number}", source="slack")
    refusals = cycle([Answer(400), Answer(200)])

    async def answer(webhook):
        return next(refusals) if "picky" in webhook.url else await receivers(webhook)

    world.destination = answer
    for app in (picky, healthy):
        world.spend(f"{app.id}/deliveries", written=3500)
    for _ in range(40):
        world.ring_many(25)
        world.wait(8 * MINUTE)
    assert sum("picky" not in webhook.url for _, webhook in world.sent) == 5 * 1000
    assert "in batches" in world.subscription(healthy)["notice"]


def test_a_deliverys_next_attempt_is_when_it_is_really_tried():
    world = World(**BUDGETED)
    app = ByPath(world).subscribe("503", app=world.register("shop-app"))
    world.post()
    world.wait(SECOND)
    world.spend("shop-app/deliveries", written=40_000)
    [pending] = world.deliveries(app)
    world.wait(8 * MINUTE)
    assert format_time(world.sent[1][0]) == pending["next_at"] == "2026-12-30T09:07:30.000Z"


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
def test_many_dead_endpoints_leave_room_for_posts():
    world = World(RELAY_DAILY_ROWS=8000)
    receivers, quiet = ByPath(world), world.register()
    for _ in range(30):
        receivers.subscribe("503")
    world.post_many(200)
    world.wait(UNTIL_MIDNIGHT - MINUTE)
    assert world.rows_written < 8000 * 1.1
    assert posting_as(world, quiet)().status_code == 201


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["retry", "revoke", "remove"])
def test_a_call_on_ten_thousand_deliveries_writes_a_bounded_number_of_rows(verb):
    world = World(RELAY_DAILY_ROWS=60_000)
    app = ByPath(world).subscribe("200")
    world.operate(world.subscription(app), body={"paused": True})
    event, status = world.post(), "dead" if verb == "retry" else "pending"
    add_records(world, app, status, 10_000, event["id"])
    before = world.rows_written
    method, path = {
        "retry": ("POST", "deliveries/retry"),
        "revoke": ("POST", "revoke"),
        "remove": ("DELETE", "subscriptions/1"),
    }[verb]
    answer = world.ok(method, f"/api/apps/{app.id}/{path}")
    assert world.rows_written - before < 600
    assert verb != "retry" or answer["retried"] == 10_000
    world.wait(2 * DAY)
    left = dict(world.db.rows("SELECT status, count(*) FROM deliveries GROUP BY 1"))
    assert left == {"retry": {"pending": 10_000}, "revoke": {"dead": 10_001}, "remove": {}}[verb]
    assert (world.count("jobs"), world.check()["integrity"]) == (0, "ok")


def test_bulk_work_waits_for_midnight():
    world = World(RELAY_DAILY_ROWS=2000)
    app = ByPath(world).subscribe("200")
    add_records(world, app, "dead", 2500, None)
    world.ok("DELETE", f"/api/apps/{app.id}/subscriptions/1")
    world.wait(UNTIL_MIDNIGHT - 1)
    assert 900 <= world.count("deliveries") <= 1100
    assert world.get("/api/deliveries")["deliveries"] == []
    world.wait(MINUTE)
    assert world.count("deliveries") == 0


def test_anonymous_readers_are_one_account():
    world = World(RELAY_DAILY_READS=50_000, RELAY_PUBLIC=True)
    world.post_many(200)
    _, refusal = until_refused(lambda: world.call("GET", "/api/events?limit=200", by=None))
    assert "refuses anonymous callers" in refusal.json()["message"]
    assert world.call("GET", "/events?after=0", by=None).status_code == 429
    assert world.get("/api/events", by="user")["events"]


@pytest.mark.slow
def test_spent_reads_stop_long_replays_but_never_live_bells():
    world = World(RELAY_DAILY_READS=1500)
    world.ring_many(600)
    upgrade = {"upgrade": "websocket"}

    def replay():
        answer = world.call("GET", "/ws?after=0", headers=upgrade)
        world.connections[-1].leave()
        return answer

    midway = world.connect("/ws?after=0", by="admin")
    assert until_refused(replay)[1].status_code == 429
    midway.ack(500)
    assert (len(midway.seqs), midway.closed) == (500, 4008)
    live = world.connect("/ws?after=590", by="admin")
    world.ring()
    assert live.seqs == list(range(591, 602))


def test_a_source_that_fills_the_storage_is_refused_alone_until_it_is_pruned():
    world = World(RELAY_MAX_BYTES=3_000_000)
    looping, quiet = world.register("looping"), world.register()
    large = an_event(source=None, data={"text": "x" * 16_000})
    _, refusal = until_refused(lambda: world.call("POST", "/api/events", large, by=looping))
    assert refusal.status_code == 503
    assert "relay events prune --source looping" in refusal.json()["message"]
    assert posting_as(world, quiet)().status_code == 201
    assert world.slack(envelope()).status_code == 200
    assert [each["account"] for each in world.get("/health")["held"]] == ["looping"]
    world.wait(SECOND)
    world.ok("POST", "/api/events/prune", {"older_than": "0s", "source": "looping"})
    assert world.db.rows("SELECT bytes FROM holdings WHERE source = 'looping'") == [(0,)]
    assert world.get("/health")["held"] == []
    assert world.call("POST", "/api/events", large, by=looping).status_code == 201


def test_storage_past_its_limit_refuses_everyone_and_is_a_problem():
    world = World(RELAY_MAX_BYTES=100_000)
    assert world.call("POST", "/api/events", an_event()).status_code == 503
    assert list(world.get("/health")["problems"]) == ["storage"]


def test_one_apps_failures_hold_back_no_others_probes():
    world = World(**BUDGETED)
    receivers = ByPath(world)
    receivers.subscribe("500", app=world.register("flaky")), receivers.subscribe("503", "slack")
    world.spend("flaky/deliveries", written=40_000)
    world.post_many(5), world.ring_many(5)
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
    ids |= {"notifications": "2", "monitors": "backup"}
    path = re.sub(r"(\w+)/{id}", lambda found: f"{found[1]}/{ids[found[1]]}", path)
    return path.replace("{sid}", "1").replace("/unknown", "/unknown?source=shopp")


@pytest.mark.parametrize(
    "target",
    [
        *(
            filled_in(route.path)
            for route in ROUTES
            if route.method == "GET" and "{key}" not in route.path
        ),
        "/events?after=0&kind=job.n1199",
        "/events?since=9d&kind=job.n1199",
        "/api/events?q=nowhere",
    ],
)
def test_once_the_reads_are_spent_a_call_reads_next_to_nothing(spent_reads, target):
    if target == "/oauth/authorize":
        target = OAuthClient(spent_reads).target()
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
    world.ok("POST", "/api/notifications", {"url": "https://ntfy.sh/a", "kind": "none"})
    world.monitor()
    world.configure(RELAY_DAILY_READS=10_000)
    until_refused(lambda: world.call("GET", "/api/events?q=nowhere"))
    until_refused(lambda: world.call("GET", "/api/events?q=nowhere", by="user"))
    return world


@pytest.mark.slow
def test_in_batches_receivers_that_keep_failing_do_not_cost_a_healthy_one_its_bells():
    world, random = World(**BUDGETED), Random(1)
    receivers = ByPath(world)
    for path in ("200", "flaky/1", "flaky/2", "503", "400"):
        receivers.subscribe(path, "slack")

    async def answer(webhook):
        flaky = "flaky" in webhook.url
        return Answer(random.choice((200, 500))) if flaky else await receivers(webhook)

    world.destination = answer
    world.spend("looping", written=66_000)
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

    assert reads_to_wake() < 100


def test_a_quiet_hook_does_not_pay_for_measuring_other_sources_events():
    world = World(RELAY_HOOK_TOKEN=f"token:{HOOK_SECRETS['token']}")
    world.post_many(2500)
    world.ms += DAY
    world.configure(**BUDGETED, RELAY_MAX_BYTES=int(world.db.size() / 0.85))
    take(world, "token")
    read = world.hub.budget.by_account(Resource.READS)
    assert read["token"] < 100
    assert read["relay/background"] > 1000

    world.spend("relay/background", read=2_500_000)
    before = world.db.rows_read
    take(world, "token")
    assert world.db.rows_read - before < 300, "the measuring waits for midnight"


def test_a_flood_is_measured_and_stopped_even_when_the_days_writes_are_spent():
    world = World(RELAY_HOOK_TOKEN=f"token:{HOOK_SECRETS['token']}")
    world.post_many(1500)
    world.ms += DAY
    limit = world.db.size() + 5_000_000
    world.configure(**BUDGETED, RELAY_MAX_BYTES=limit)
    world.spend("admin", written=65_000)
    _, refusal = until_refused(lambda: send(world, "token", b"x" * 100_000))
    assert "RELAY_MAX_BYTES" in refusal.text
    assert limit - world.db.size() > 500_000, "room is left for the others"
