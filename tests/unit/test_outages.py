"""What a subscription does when its receiver is down, and what an admin is told."""

import asyncio
from itertools import pairwise

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.deliveries.attempts import Answer
from tests.support.callers import DEFAULT_LIMITS
from tests.support.receivers import LATENCY
from tests.support.world import START, World


@pytest.fixture
def world():
    return World(**DEFAULT_LIMITS)


def alerts(world):
    events = world.get("/api/events?source=relay&after=0&limit=200")["events"]
    kinds = ("subscription.failing", "subscription.recovered", "subscription.disabled")
    return [event for event in events if event["kind"] in (*kinds, "delivery.dead")]


def post_every(world, every, count, post=None):
    for _ in range(count):
        (post or world.post)()
        world.wait(every)


@pytest.mark.slow
@pytest.mark.parametrize("status", ["401", "403", "404", "503", "hang"])
@pytest.mark.parametrize("source", ["shop", "slack"])
def test_a_three_minute_deploy_loses_nothing(world, receivers, status, source):
    app = receivers.subscribe("200", source)
    receivers.instead["200"] = status
    post_every(world, 5 * SECOND, 36, world.ring if source == "slack" else None)
    assert world.subscription(app)["state"] == "failing"
    receivers.instead.clear()
    world.wait(40 * SECOND)
    now = world.subscription(app)
    assert len(set(receivers.seqs("200"))) == 36
    assert (now["state"], now["pending"], now["dead"]) == ("active", 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("source", "longest"), [("shop", HOUR), ("slack", 15 * MINUTE)])
def test_probes_wait_a_tenth_of_the_outage(world, receivers, source, longest):
    receivers.subscribe("503", source)
    post_every(world, 1, 3, world.ring if source == "slack" else None)
    post_every(world, 10 * MINUTE, 100, world.ring if source == "slack" else None)
    ended = [at + LATENCY for at, _ in world.sent][2:]
    for last, following in pairwise(ended):
        expected = min(max(5 * SECOND, (last - ended[0]) // 10), longest)
        assert following - LATENCY - last == pytest.approx(expected, abs=30)
    assert ended[-1] - ended[-2] == pytest.approx(longest, abs=50)


def test_a_probe_honours_retry_after(world, receivers):
    receivers.subscribe("429?600")
    world.post_many(5)
    world.wait(10 * MINUTE)
    before = len(world.sent)
    world.wait(SECOND)
    assert (before <= 4, len(world.sent)) == (True, before + 1)


def test_an_outage_uses_up_no_schedule_and_five_days_disable(world, receivers):
    app = receivers.subscribe("503")
    world.post_many(5)
    world.wait(5 * DAY - HOUR)
    assert (world.subscription(app)["state"], world.subscription(app)["dead"]) == ("failing", 0)
    world.wait(3 * HOUR)
    world.post()
    sent = len(world.sent)
    world.wait(10 * DAY)
    stopped = world.subscription(app)
    assert (stopped["state"], stopped["pending"], len(world.sent)) == ("disabled", 6, sent)
    assert world.alarm is None
    receivers.instead["503"] = "200"
    world.operate(stopped, body={"paused": False})
    world.wait(SECOND)
    assert len(receivers.seqs("503")) == 6
    assert [alert["kind"].partition(".")[2] for alert in alerts(world)] == [
        "failing",
        "disabled",
        "recovered",
    ]


def test_410_disables_at_once_and_loses_nothing(world, receivers):
    app = receivers.subscribe("410")
    post_every(world, HOUR, 3)
    stopped = world.subscription(app)
    assert (stopped["state"], stopped["pending"], len(world.sent)) == ("disabled", 3, 1)
    [warning] = world.get("/health")["warnings"]
    assert (
        warning == f"{app.id}'s subscription 1 is disabled (HTTP 410), until an admin resumes it."
    )


def test_ten_messages_that_always_fail_hold_up_the_rest_for_under_two_minutes(world, receivers):
    app = receivers.subscribe("200")
    world.post_many(10, data={"answer": 500})
    world.post_many(100)
    world.wait(2 * MINUTE)
    assert len(receivers.accepted) == 100
    world.post()
    world.wait(2 * MINUTE)
    assert (len(receivers.accepted), world.subscription(app)["pending"]) == (101, 10)


def test_bells_that_expire_unsent_are_counted_dead_beside_the_real_error(world, receivers):
    app = receivers.subscribe("503", "slack")
    post_every(world, MINUTE, 180, world.ring)
    failing = world.subscription(app)
    assert failing["pending"] + failing["dead"] == 180
    assert failing["dead"] == pytest.approx(120, abs=2)
    assert failing["last_error"] == "expired (HTTP 503)"
    assert len(world.get("/health")["warnings"]) == 2


@pytest.mark.parametrize("then_wait", [0, HOUR], ids=["another waits", "another has arrived"])
def test_a_dead_delivery_is_warned_of_with_its_own_reason(world, then_wait):
    answers = [Answer(400), Answer(503), Answer(200)]

    async def answer(webhook):
        return answers.pop(0)

    world.destination = answer
    app = world.register()
    world.subscribe(app, "https://hooks.example.com", source="shop")
    for _ in range(2):
        world.post()
        world.wait(SECOND)
    world.wait(then_wait)
    [warning] = world.get("/health")["warnings"]
    assert warning == f"{app.id}'s subscription 1 has 1 dead delivery: HTTP 400."


def test_each_of_an_apps_subscriptions_is_warned_of_with_a_reason(world):
    async def answer(webhook):
        return Answer(400)

    world.destination = answer
    app = world.register()
    for number in range(5):
        world.subscribe(app, f"https://hooks.example.com/{number}", source="shop")
    world.post()
    world.wait(SECOND)
    warnings = world.get("/health")["warnings"]
    assert [each.rpartition(": ")[2] for each in warnings] == ["HTTP 400."] * 5


def test_a_paused_subscriptions_expired_bells_are_warned_of(world, receivers):
    app = receivers.subscribe("200", "slack")
    world.operate(world.subscription(app), body={"paused": True})
    world.ring_many(3)
    world.wait(2 * HOUR)
    assert world.get("/health")["warnings"] == [
        f"{app.id}'s subscription 1 has 3 dead deliveries: expired."
    ]


def test_alerts_hold_no_url_and_go_only_to_those_who_name_relay(world, receivers):
    receivers.subscribe("201", "relay", kind="subscription.failing")
    receivers.subscribe("202", None, kind="subscription")
    receivers.subscribe("203", None, kind="app")
    app = receivers.subscribe("503")
    world.post_many(3)
    world.wait(5 * MINUTE)
    assert alerts(world) == []
    world.wait(SECOND)
    [alert] = alerts(world)
    assert alert["data"] == {
        "alert": True,
        "app": app.id,
        "subscription_id": 4,
        "state": "failing",
        "pending": 3,
        "dead": 0,
        "last_error": "HTTP 503",
    }
    assert "example.com" not in str(world.get("/api/events?source=relay"))
    assert (receivers.seqs("201"), receivers.seqs("202")) == ([alert["id"]], [])
    assert len(receivers.seqs("203")) == 1


def test_deaths_are_announced_once_an_hour_at_most(world, receivers):
    receivers.subscribe("200")
    for _ in range(90):
        world.post(data={"answer": 400}), world.post()
        world.wait(MINUTE)
    assert [alert["kind"] for alert in alerts(world)] == ["delivery.dead"] * 2


def test_alerts_cannot_feed_on_each_other(world, receivers):
    receivers.subscribe("400", "relay"), receivers.subscribe("503", "relay")
    receivers.subscribe("400")
    world.post()
    world.wait(20 * DAY)
    assert len(alerts(world)) == 1


def test_however_many_of_one_apps_hang_another_does_not_wait(world, receivers):
    stuck = world.register()
    for number in range(20):
        receivers.subscribe(f"hang{number}", "slow", stuck)
        world.wait(SECOND)
    receivers.subscribe("200")
    world.post_many(5, source="slow")

    async def post_while_they_hang():
        running = asyncio.ensure_future(world._keep_time(START + 3 * MINUTE))
        posted_at = {}
        for data in ({"answer": 400}, *[None] * 8):
            await asyncio.sleep(7)
            posted_at[world.post(data=data)["id"]] = world.ms
        await running
        return posted_at

    posted_at = world.run(post_while_they_hang())
    waits = [at - posted_at[frame["seq"]] for at, _, frame in receivers.accepted]
    assert len(waits) == 8
    assert max(waits) <= 15 * SECOND


def test_a_healthy_backlog_waits_for_one_timeout_not_one_every_fifty(world, receivers):
    receivers.subscribe("hang"), receivers.subscribe("200")
    world.post_many(500)
    world.wait(25 * SECOND)
    assert len(receivers.accepted) == 500


def test_apps_take_turns_and_then_their_subscriptions(world, receivers):
    busy = world.register()
    for number in range(10):
        receivers.subscribe(f"200-{number}", "busy", busy)
    receivers.subscribe("201")
    world.post_many(30, source="busy")
    world.post()
    world.wait(MINUTE)
    order = [path for _, path, _ in receivers.accepted]
    assert order.index("201") < 5
    assert len(set(order[:120])) == 11


def test_a_slow_receiver_does_not_set_the_pace_of_a_healthy_backlog(world, receivers):
    async def answer(webhook):
        await asyncio.sleep(14 if "201" in webhook.url else 0)
        return await receivers(webhook)

    for path in ("201-a", "201-b", "201-c", "200"):
        receivers.subscribe(path)
    world.destination = answer
    world.post_many(500)
    world.wait(45 * SECOND)
    assert len(receivers.seqs("200")) == 500


@pytest.mark.slow
def test_a_receiver_that_flaps_for_an_hour_loses_nothing(world, receivers):
    async def mostly_down(webhook):
        return await receivers(webhook) if world.random.random() < 0.2 else Answer(503)

    app = receivers.subscribe("200")
    world.destination = mostly_down
    post_every(world, 20 * SECOND, 180)
    world.destination = receivers
    world.wait(DAY)
    assert (len(set(receivers.seqs("200"))), world.subscription(app)["dead"]) == (180, 0)


def test_time_with_nothing_to_send_is_no_outage(world, receivers):
    app = receivers.subscribe("503")
    world.post_many(3, data={"answer": 422})
    world.wait(6 * DAY)
    world.post()
    world.wait(MINUTE)
    assert world.subscription(app)["state"] == "failing"


def test_bells_that_expired_during_a_pause_are_announced_on_resuming(world, receivers):
    paused = world.operate(
        world.subscription(receivers.subscribe("200", "slack")), body={"paused": True}
    )
    world.ring_many(5)
    world.wait(2 * HOUR)
    world.operate(paused, body={"paused": False})
    world.evict()
    assert [alert["kind"] for alert in alerts(world)] == ["delivery.dead"]


def test_revoking_erases_what_a_receiver_echoed(world, receivers):
    app = receivers.subscribe("503")
    world.post(subject="private")
    world.wait(SECOND)
    assert "private" in str(world.subscription(app))
    world.ok("POST", f"/api/apps/{app.id}/revoke")
    assert "private" not in str(world.subscription(app))


def test_deleting_events_in_mid_flight_keeps_the_counts_true(world, receivers):
    app = receivers.subscribe("200")
    refused = world.post(data={"answer": 422})
    world.wait(SECOND)
    in_flight = world.post()

    async def delete_meanwhile():
        sending = asyncio.ensure_future(world.ring_alarm())
        await asyncio.sleep(LATENCY / 2000)
        for event in (in_flight, refused):
            world.ok("DELETE", f"/api/events/{event['id']}")
        await sending

    world.run(delete_meanwhile())
    assert (world.subscription(app)["pending"], world.subscription(app)["dead"]) == (0, 0)
