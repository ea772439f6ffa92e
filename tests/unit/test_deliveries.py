"""Single deliveries, on a simulated clock."""

import asyncio
import json
from itertools import pairwise

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.deliveries.attempts import Answer
from tests.support.callers import App
from tests.support.receivers import LATENCY
from tests.support.world import START

SCHEDULE = [5, 300, 1800, 7200, 18000, 36000, 36000]


def states(world, app):
    rows = world.deliveries(app) + world.deliveries(app, "done")
    return [(row["status"], row["attempt"], row["last_error"]) for row in rows]


def message_ids(world):
    return [webhook.headers["webhook-id"] for _, webhook in world.sent]


def test_only_a_new_match_is_pending_and_nothing_is_sent_in_the_request(world, receivers):
    world.post(kind="order.before")
    app = receivers.subscribe("200", source=None, kind="order")
    hit = world.post(dedupe="once")
    world.post(dedupe="once"), world.post(kind="orders.x"), world.ring()
    assert (world.subscription(app)["pending"], world.deliveries(app), world.sent) == (1, [], [])
    world.wait(SECOND)
    assert [json.loads(webhook.body) for _, webhook in world.sent] == [
        {"type": "event", "seq": hit["id"], "event": hit}
    ]


def test_a_success_leaves_no_row_and_no_alarm(world, receivers):
    app = receivers.subscribe("299")
    world.post()
    world.wait(6 * DAY)
    assert states(world, app) == [("done", 1, None)]
    assert (world.count("deliveries"), world.alarms_run, world.alarm) == (0, 1, None)


@pytest.mark.slow
def test_every_backlog_is_found_again_after_an_eviction(world, receivers):
    receivers.subscribe("200"), receivers.subscribe("201", source="slack")
    posted = []
    for _ in range(300):
        world.post_many(1)
        posted.append(world.hub.events.latest)
        world.post_many(1, source="other"), world.ring_many(1)
        world.evict()
    world.wait(MINUTE)
    assert sorted(receivers.seqs("200")) == posted
    assert sorted(receivers.seqs("201")) == list(range(1, 301))


@pytest.mark.parametrize("path", ["301", "401", "403", "404", "408", "429", "500", "hang"])
def test_a_failure_is_tried_eight_times_on_the_schedule(world, receivers, path):
    app = receivers.subscribe(path)
    world.post()
    for _ in range(40):
        world.wait(HOUR)
        world.evict()
    took = 15 * SECOND if path == "hang" else LATENCY
    waits = [later - earlier - took for (earlier, _), (later, _) in pairwise(world.sent)]
    for wait, scheduled in zip(waits, SCHEDULE, strict=True):
        assert scheduled * SECOND - 2 <= wait <= scheduled * 1100 + 2
    error = "no answer within 15 s" if path == "hang" else f"HTTP {path}"
    assert states(world, app) == [("dead", 8, error)]
    assert len(set(message_ids(world))) == 1
    assert len({webhook.headers["webhook-timestamp"] for _, webhook in world.sent}) == 8


@pytest.mark.parametrize("status", [400, 413, 415, 422])
def test_an_answer_that_speaks_of_the_message_kills_it_at_once(world, receivers, status):
    app = receivers.subscribe("200")
    world.post(data={"answer": status})
    behind = world.post()
    world.wait(DAY)
    assert states(world, app)[0] == ("dead", 1, f"HTTP {status}")
    assert receivers.seqs("200") == [behind["id"]]


@pytest.mark.parametrize(
    ("retry_after", "wait"),
    [
        ("120", 120),
        ("1", 5),
        ("0" * 20 + "60", 60),
        ("9" * 40, 86_400),
        ("Wed, 30 Dec 2026 09:10:00 GMT", 600),
        ("soon", 5),
        ("-5", 5),
    ],
)
def test_a_longer_retry_after_is_honoured_up_to_a_day(world, receivers, retry_after, wait):
    async def busy(webhook):
        return Answer(429, retry_after)

    receivers.subscribe("busy")
    world.destination = busy
    world.post()
    world.wait(DAY)
    assert wait * SECOND <= world.sent[1][0] - START <= wait * SECOND + 500


def test_dead_rows_are_pruned_and_their_ids_are_never_reused(world, receivers):
    app = receivers.subscribe("400")
    world.post()
    world.wait(30 * DAY)
    assert world.subscription(app)["dead"] == 1
    world.wait(HOUR)
    assert (world.subscription(app)["dead"], world.count("deliveries"), world.alarm) == (0, 0, None)
    world.evict()
    world.post()
    world.wait(SECOND)
    assert [row["id"] for row in world.deliveries(app)] == [2]


def test_a_retry_keeps_its_count_and_gets_a_fresh_schedule(world, receivers):
    app = receivers.subscribe("500")
    world.post()
    world.wait(2 * DAY)
    row = world.ok("POST", "/api/deliveries/1/retry")
    assert (row["status"], row["attempt"], row["last_error"]) == ("pending", 8, "HTTP 500")
    world.wait(2 * DAY)
    assert states(world, app) == [("dead", 16, "HTTP 500")]
    receivers.instead["500"] = "200"
    assert world.ok("POST", f"/api/apps/{app.id}/deliveries/retry")["retried"] == 1
    world.wait(SECOND)
    assert states(world, app) == [("done", 17, None)]
    assert len(set(message_ids(world))) == 1
    refusals = [world.call("POST", f"/api/deliveries/{n}/retry").status_code for n in (1, 2)]
    assert refusals == [409, 404]


def test_the_list_has_the_newest_failure_first_and_pages(world, receivers):
    receivers.subscribe("500", "a"), receivers.subscribe("200", "c")
    dead = receivers.subscribe("400", "b")
    for source in "abaccc":
        world.post(source=source)
        world.wait(100)
    world.post(source="b")

    def pages(query):
        found, before = [], ""
        while before is not None:
            page = world.get(f"/api/deliveries?limit=2&before={before}&{query}")
            found, before = found + page["deliveries"], page["next"]
        return found, page

    found, page = pages("")
    assert ([row["id"] for row in found], page["pending"], page["dead"]) == ([3, 2, 1], 3, 1)
    found, page = pages(f"app={dead.id}")
    assert ([row["id"] for row in found], page["pending"], page["dead"]) == ([2], 1, 1)
    assert [row["event_id"] for row in pages("status=done")[0]] == receivers.seqs("200")[::-1]


def test_revoking_kills_an_apps_waiting_deliveries_for_good(world, receivers):
    app = receivers.subscribe("503")
    receivers.subscribe("200", "slack", app)
    world.post()
    world.wait(SECOND)
    world.ring(), world.post()
    world.ok("POST", f"/api/apps/{app.id}/revoke")
    world.ring(), world.post()
    world.wait(2 * HOUR)
    untried = [("dead", 0, "revoked"), ("dead", 0, "revoked (HTTP 503)")]
    assert states(world, app) == [*untried, ("dead", 1, "revoked (HTTP 503)")]
    assert len(world.sent) == 1
    page = world.get("/api/deliveries")
    assert (page["pending"], page["dead"], world.get("/health")["warnings"]) == (0, 3, [])
    for path in ("/api/deliveries/1/retry", f"/api/apps/{app.id}/deliveries/retry"):
        assert world.call("POST", path).status_code == 409


def test_deleting_an_event_or_a_subscription_takes_its_deliveries(world, receivers):
    app = receivers.subscribe("503")
    tried = world.post()
    world.wait(SECOND)
    untried, _ = world.post(), world.post()
    for doomed in (tried, untried):
        world.ok("DELETE", f"/api/events/{doomed['id']}")
    assert world.get("/api/deliveries")["pending"] == 1
    world.wait(SECOND)
    world.ok("DELETE", f"/api/apps/{app.id}/subscriptions/1")
    world.wait(DAY)
    assert (world.count("deliveries"), len(world.sent), world.alarm) == (0, 2, None)


def test_a_bell_gets_a_last_try_and_then_keeps_its_error_beside_expired(world, receivers):
    app = receivers.subscribe("500", "slack")
    without_source = receivers.subscribe("200", source=None, kind="message")
    ts = world.ring()
    world.wait(HOUR + MINUTE)
    frame = {"type": "bell", "seq": 1, "bell": {"channel": "C0TEST", "ts": ts}}
    assert json.loads(world.sent[0][1].body) == frame
    assert world.sent[-1][0] - START == 58 * MINUTE
    assert states(world, app) == [("dead", 5, "expired (HTTP 500)")]
    assert states(world, without_source) == []
    assert ts.encode() not in b"".join(map(str.encode, world.db.connection.iterdump()))
    assert world.call("POST", "/api/deliveries/1/retry").status_code == 409
    assert world.ok("POST", f"/api/apps/{app.id}/deliveries/retry")["retried"] == 0


def test_old_keys_sign_deliveries_for_a_day_after_each_rotation(world, receivers):
    def signers():
        world.post()
        world.wait(SECOND)
        _, webhook = world.sent[-1]
        message_id, timestamp = (webhook.headers[f"webhook-{name}"] for name in ("id", "timestamp"))
        r1 = [
            App(first.id, key).sign(
                "POST", "/200?a=b", webhook.body.encode(), int(timestamp), message_id
            )
            for key in keys
        ]
        return [
            signed["webhook-signature"] in webhook.headers["webhook-signature"].split()
            for signed in r1
        ]

    first = receivers.subscribe("200?a=b")
    keys = [first.key]
    for _ in range(2):
        keys.append(world.ok("POST", f"/api/apps/{first.id}/rotate")["key"])
        world.wait(10 * HOUR)
    assert signers() == [True, True, True]
    world.wait(4 * HOUR)
    assert signers() == [False, True, True]
    world.wait(10 * HOUR)
    assert signers() == [False, False, True]


def test_the_guard_is_applied_again_on_sending(world):
    world.configure(RELAY_ALLOW_PRIVATE_URLS=True)
    world.subscribe(app := world.register(), "https://intranet/hook", source="shop")
    world.configure(RELAY_ALLOW_PRIVATE_URLS=None)
    world.post()
    world.wait(SECOND)
    assert (states(world, app), world.sent) == ([("pending", 1, "url must name a public host")], [])
    refusal = world.call(
        "POST", f"/api/apps/{app.id}/subscriptions", {"url": "http://a.example", "kind": "a"}
    )
    assert (refusal.status_code, refusal.json()["field"]) == (400, "url")


def test_deliveries_wait_for_a_setting_to_be_mended(world, receivers):
    app = receivers.subscribe("200")
    world.post()
    world.configure(RELAY_RETRY_SCHEDULE="soon")
    world.wait(5 * HOUR)
    assert (world.sent, world.alarms_run) == ([], 6)
    world.configure(RELAY_RETRY_SCHEDULE=None)
    world.wait(HOUR + SECOND)
    assert states(world, app) == [("done", 1, None)]


def test_bells_wait_cheaply_for_their_retention_to_be_mended(world, receivers):
    receivers.subscribe("200", "slack")
    world.ring_many(20)
    world.configure(RELAY_RETENTION_SEC="1h")
    world.wait(30 * MINUTE)
    assert (world.sent, world.alarms_run) == ([], 1)
    world.configure(RELAY_RETENTION_SEC=None)
    world.get("/health")
    world.wait(SECOND)
    assert len(world.sent) == 20


def test_nothing_is_sent_while_its_outcome_could_not_be_stored(world, receivers):
    receivers.subscribe("200")
    event = world.post()
    world.db.fail_on = "^(INSERT|UPDATE|DELETE)"
    world.wait(HOUR)
    assert world.sent == []
    world.db.fail_on = None
    world.wait(MINUTE)
    assert receivers.seqs("200") == [event["id"]]


def test_a_filter_over_too_many_kinds_still_gets_everything(world, receivers):
    app = receivers.subscribe("200", kind="wanted")
    world.operate(world.subscription(app), body={"paused": True})
    wanted = [world.post(kind=f"wanted.{number}")["id"] for number in range(120)]
    world.post_many(2500, source="other")
    wanted.append(world.post(kind="wanted")["id"])
    assert (world.subscription(app)["pending"], world.subscription(app)["pending_more"]) == (
        120,
        True,
    )
    world.operate(world.subscription(app), body={"paused": False})
    world.wait(MINUTE)
    assert sorted(receivers.seqs("200")) == wanted


def test_a_run_that_waits_on_a_receiver_spends_none_of_its_requests_on_nothing(world, receivers):
    receivers.subscribe("hang", source="slow"), receivers.subscribe("200")
    world.post(source="slow")

    async def post_during_the_run():
        run = asyncio.ensure_future(world.ring_alarm())
        for _ in range(45):
            world.post()
            await asyncio.sleep(LATENCY / 2 / SECOND)
            world.ring()  # which makes the run look for work, while the event is on its way
            await asyncio.sleep(5 * LATENCY / SECOND)
        await run

    world.run(post_during_the_run())
    assert len(receivers.seqs("200")) == 45
