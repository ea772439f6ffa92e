"""No operation lets an entry slip away, and each says what it did."""

import asyncio
import json

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND, format_time
from relay.deliveries.attempts import Answer, judge
from tests.support import backups, senders
from tests.support.callers import BUDGETED
from tests.support.forms import notice, sign_in, submit
from tests.support.receivers import HOOKS, LATENCY
from tests.support.world import World


@pytest.fixture
def world():
    return World(**BUDGETED | senders.HOOKS)


def paused(world, receivers, path="200", source="shop", **more):
    app = receivers.subscribe(path, source, **more)
    world.operate(world.subscription(app), body={"paused": True})
    return app


def counts(world, app):
    shown = world.subscription(app)
    return {name: shown[name] for name in ("pending", "dead")}


def during_a_request(world, work):
    async def meanwhile():
        sending = asyncio.ensure_future(world.ring_alarm())
        await asyncio.sleep(LATENCY / 2 / SECOND)
        work()
        await sending

    world.run(meanwhile())


def pressing(world, path, **fields):
    cookie = sign_in(world) | {"origin": world.url}
    return notice(world, submit(world, path, cookie, **fields), cookie)


def test_a_narrowed_scope_makes_one_dead_record_that_can_be_sent_again(world, receivers):
    app = paused(world, receivers)
    world.post_many(600)
    path = f"/api/apps/{app.id}"
    assert world.ok("POST", f"{path}/scope/preview", {"sources": ["other"]})["dying"] == 600
    assert counts(world, app) == {"pending": 600, "dead": 0}
    world.ok("PATCH", path, {"sources": ["other"]})
    world.operate(world.subscription(app), body={"paused": False})
    world.ok("PATCH", path, {"unscoped": True})
    world.wait(MINUTE)
    [dead] = world.deliveries(app)
    assert (dead["count"], dead["last_error"]) == (600, "outside the app's scope")
    assert world.get("/api/events?kind=delivery.dead")["events"]
    assert world.sent == []
    world.ok("POST", f"/api/deliveries/{dead['id']}/retry")
    world.wait(MINUTE)
    assert len(receivers.accepted) == 600
    assert counts(world, app) == {"pending": 0, "dead": 0}
    assert world.subscription(app)["last_error"] is None


def test_the_page_asks_before_a_scope_kills_anything(world, receivers):
    app = paused(world, receivers)
    world.post_many(3)
    cookie, path = sign_in(world) | {"origin": world.url}, f"/apps/{app.id}/scope"
    assert submit(world, path, cookie, sources="shop,other").status_code == 303
    assert "3 waiting deliveries will be dead" in submit(world, path, cookie, sources="other").text
    assert counts(world, app)["dead"] == 0
    submit(world, path, cookie, sources="other", confirmed="yes")
    assert counts(world, app)["dead"] == 3


def test_a_subscription_that_its_scope_shuts_out_says_so(world, receivers):
    app = receivers.subscribe("200")
    world.ok("PATCH", f"/api/apps/{app.id}", {"sources": ["other"]})
    world.evict()
    shown, cookie = world.subscription(app), sign_in(world)
    assert shown["blocked"]
    assert world.get("/health")["warnings"] == [shown["notice"]]
    for path in ("/apps", f"/apps/{app.id}", f"/apps/{app.id}/subscriptions/1"):
        assert ">blocked<" in world.call("GET", path, by=None, headers=cookie).text


@pytest.mark.parametrize("status", ["410", "400"])
def test_the_old_urls_failure_counts_for_nothing(world, receivers, status):
    app = receivers.subscribe(status)
    event, shown = world.post(), world.subscription(app)
    during_a_request(world, lambda: world.operate(shown, body={"url": f"{HOOKS}/200"}))
    world.wait(SECOND)
    after = world.subscription(app)
    assert (after["state"], after["dead"], after["last_error"]) == ("active", 0, None)
    assert receivers.seqs("200") == [event["id"]]


def test_what_arrives_while_an_admin_pauses_is_not_sent_again(world, receivers):
    app = receivers.subscribe("200")
    world.post()
    shown = world.subscription(app)
    during_a_request(world, lambda: world.operate(shown, body={"paused": True}))
    assert counts(world, app) == {"pending": 0, "dead": 0}


@pytest.mark.parametrize("evicted", [False, True])
def test_full_storage_does_not_send_the_same_events_again_and_again(world, receivers, evicted):
    receivers.subscribe("200")
    world.post_many(5)
    # As when it is full: a statement fails only if it needs more room.
    world.db.fail_on = "^(INSERT|UPDATE subscriptions)"
    for _ in range(120):
        world.wait(30 * SECOND)
        if evicted:
            world.evict()
    assert len(world.sent) == 5
    assert "Writes are failing" in world.get("/health")["problems"]["storage"]
    world.db.fail_on = None
    assert world.get("/health")["ok"]
    world.wait(MINUTE)
    assert len(world.sent) == 10


def test_a_paused_hooks_erased_payloads_are_dead_with_an_alert(world, receivers):
    app = paused(world, receivers, source="github", format="original")
    for _ in range(30):
        senders.send(world, "github")
    for _ in range(15):
        world.wait(DAY)
        world.evict()
    [alert] = world.get("/api/events?kind=delivery.dead")["events"]
    [dead] = world.deliveries(app)
    assert alert["data"]["dead"] == dead["count"] == 30
    assert (dead["last_error"], dead["retryable"]) == ("payload erased", False)


def test_an_echo_goes_with_its_event_whatever_the_scope_is_by_then(world, receivers):
    app = receivers.subscribe("400")
    event = world.post(subject="private words")
    world.wait(SECOND)
    world.ok("PATCH", f"/api/apps/{app.id}", {"sources": ["other"]})
    assert "private words" in str(world.subscription(app))
    world.ok("DELETE", f"/api/events/{event['id']}")
    assert "private words" not in world.db.dump()


def test_retrying_one_delivery_of_a_failing_subscription_sends_that_one_now(world, receivers):
    app = receivers.subscribe("503")
    world.post_many(30)
    world.wait(10 * MINUTE)
    chosen = world.deliveries(app)[2]
    world.sent.clear()
    world.ok("POST", f"/api/deliveries/{chosen['id']}/retry")
    world.wait(SECOND)
    assert [webhook.headers["webhook-id"].split("_")[-1] for _, webhook in world.sent] == [
        str(chosen["event_id"])
    ]


@pytest.mark.parametrize("path", ["deliveries/retry", "subscriptions/1/replay"])
def test_a_retry_or_a_replay_says_that_it_waits_for_resume(world, receivers, path):
    app = receivers.subscribe("410")
    world.post()
    world.wait(SECOND)
    fields = {"since": "1h"} if "replay" in path else {}
    assert "wait for Resume" in world.ok("POST", f"/api/apps/{app.id}/{path}", fields)["notice"]
    assert "wait for Resume" in pressing(world, f"/apps/{app.id}/{path}", **fields)


def test_only_the_delivery_that_a_probe_will_send_has_a_next_attempt(world, receivers):
    app = receivers.subscribe("503")
    world.post_many(5)
    world.wait(MINUTE)
    [probe] = [each for each in world.deliveries(app) if each["next_at"]]
    assert [each["waits_for"] for each in world.deliveries(app)].count("recovery") == 4
    before = len(world.sent)
    world.wait(MINUTE)
    at, webhook = world.sent[before]
    assert (format_time(at), json.loads(webhook.body)["seq"]) == (
        probe["next_at"],
        probe["event_id"],
    )
    world.operate(world.subscription(app), body={"paused": True})
    assert {each["waits_for"] for each in world.deliveries(app)} == {"resume"}


def test_a_replay_that_matches_nothing_says_so(world, receivers):
    app = receivers.subscribe("200")
    world.post_many(3)
    shown = world.operate(world.subscription(app), "replay", {"since": "2h", "until": "1h"})
    assert shown["notice"] == "Nothing that can still be sent matches that."
    assert world.operate(shown, "replay", {"since": "2h"})["notice"] is None


def test_a_replay_of_what_is_pending_counts_it_once(world, receivers):
    app = receivers.subscribe("503")
    world.post_many(2)
    world.wait(SECOND)
    said = pressing(world, f"/apps/{app.id}/subscriptions/1/replay", since="1h")
    assert said == "Replaying: 2 deliveries to send."
    receivers.instead["503"] = "200"
    world.wait(DAY)
    assert len(receivers.accepted) == 2


def test_a_replay_stops_at_until_and_holds_up_nothing_new(world, receivers):
    app = receivers.subscribe("200")
    ids = [(world.post()["id"], world.wait(HOUR))[0] for _ in range(4)]
    receivers.accepted.clear()
    world.operate(world.subscription(app), "replay", {"since": "210m", "until": "90m"})
    new = world.post()["id"]
    world.wait(SECOND)
    assert sorted(receivers.seqs("200")) == [*ids[1:3], new]
    backwards = {"since": "1h", "until": "2h"}
    refusal = world.call("POST", f"/api/apps/{app.id}/subscriptions/1/replay", backwards)
    assert refusal.json()["field"] == "until"


def test_subscribing_again_from_the_past_points_to_replay(world, receivers):
    app = receivers.subscribe("200")
    fields = {"source": "shop", "url": f"{HOOKS}/200", "since": "1d"}
    said = pressing(world, f"/apps/{app.id}/subscriptions", **fields)
    assert "exists already" in said
    assert "relay subscriptions replay 1" in said


def test_a_new_url_has_no_old_error(world, receivers):
    app = receivers.subscribe("503")
    world.post_many(3)
    world.wait(SECOND)
    edited = world.operate(world.subscription(app), body={"url": f"{HOOKS}/200"})
    assert (edited["state"], edited["last_error"]) == ("active", None)


def test_importing_a_backlog_costs_little_more_than_its_events(world, receivers):
    app = paused(world, receivers)
    world.post_many(600)
    new = World(**BUDGETED)
    backups.restore(new, backups.export(world), at_once=500)
    assert new.rows_written < 600 * 3.2
    [dead] = new.deliveries(app)
    assert (dead["count"], dead["retryable"]) == (600, True)


def test_one_subscriptions_deliveries_are_listed_retried_and_cleared_alone(world, receivers):
    app = receivers.subscribe("400-a")
    receivers.subscribe("400-b", app=app)
    world.post(subject="The order")
    world.wait(SECOND)
    page = world.get("/api/deliveries?subscription=2")
    assert [(row["subscription_id"], row["subject"]) for row in page["deliveries"]] == [
        (2, "The order")
    ]
    assert page["dead"] == 1
    assert pressing(world, f"/apps/{app.id}/deliveries/clear", subscription=2).startswith(
        "Clearing 1 "
    )
    assert [row["subscription_id"] for row in world.deliveries(app)] == [1]


def test_a_long_backlog_is_counted_as_far_as_a_thousand(world, receivers):
    app = paused(world, receivers)
    world.post_many(1000)
    assert not world.subscription(app)["pending_more"]
    world.post()
    assert world.subscription(app)["pending_more"]
    assert "1,000+ pending" in world.call("GET", "/apps", by=None, headers=sign_in(world)).text


@pytest.mark.slow
def test_a_replay_of_many_that_are_tried_meanwhile_leaves_each_once(world, receivers):
    app = receivers.subscribe("200")
    for _ in range(150):
        world.post_many(1, data={"answer": 500}), world.post_many(1)
        world.wait(SECOND)
    world.operate(world.subscription(app), body={"paused": True})
    world.wait(HOUR)
    world.operate(world.subscription(app), body={"paused": False})
    world.operate(world.subscription(app), "replay", {"after": 0})
    world.wait(MINUTE)
    assert counts(world, app) == {"pending": 150, "dead": 0}


def cost_of_a_bell(world, wait):
    """The rows of one that wakes the object, and of the alarms in the time after it."""
    world.evict()
    read, written = world.db.rows_read, world.rows_written
    world.ring_many(1)
    world.wait(wait)
    return {"read": world.db.rows_read - read, "written": world.rows_written - written}


def test_only_the_first_bell_of_a_backlog_costs_rows_for_each_paused_subscription(world, receivers):
    for _ in range(30):
        paused(world, receivers, source="slack")
    first = cost_of_a_bell(world, MINUTE)
    assert first["read"] < 30 * 12
    assert first["written"] < 30 * 2
    for _ in range(3):
        later = cost_of_a_bell(world, MINUTE)
        assert later["read"] < 30
        assert later["written"] <= 2


def test_bells_that_expire_one_by_one_are_recorded_daily_for_the_paused(world, receivers):
    apps = [paused(world, receivers, source="slack") for _ in range(10)]
    cost_of_a_bell(world, 2 * HOUR)
    assert world.deliveries(apps[0])[0]["count"] == 1
    written = sum(cost_of_a_bell(world, 2 * HOUR)["written"] for _ in range(10))
    assert written < 100
    assert counts(world, apps[0]) == {"pending": 0, "dead": 11}
    world.wait(4 * HOUR)
    assert world.deliveries(apps[0])[0]["count"] == 11


def test_what_arrives_while_its_scope_is_narrowed_is_not_also_dead(world, receivers):
    app = receivers.subscribe("200")
    world.post()
    during_a_request(world, lambda: world.ok("PATCH", f"/api/apps/{app.id}", {"sources": ["a"]}))
    assert counts(world, app) == {"pending": 0, "dead": 0}


def test_a_retry_says_that_what_is_still_outside_the_scope_stays_dead(world, receivers):
    app = paused(world, receivers)
    world.post_many(5)
    world.ok("PATCH", f"/api/apps/{app.id}", {"sources": ["other"]})
    [dead] = world.deliveries(app)
    assert not dead["retryable"]
    assert "widened first" in world.call("POST", f"/api/deliveries/{dead['id']}/retry").text
    retried = world.ok("POST", f"/api/apps/{app.id}/deliveries/retry")
    assert retried["retried"] == 0
    assert "5 cannot be retried" in retried["notice"]
    assert "Resume" not in retried["notice"]


def test_erasing_that_is_put_off_does_not_make_a_paused_subscription_spin(world, receivers):
    paused(world, receivers, source="github", format="original")
    senders.send(world, "github")
    world.wait(14 * DAY - HOUR)
    world.spend("relay/erasing", written=60_000)
    before = world.alarms_run
    world.wait(12 * HOUR)
    assert world.alarms_run - before < 30


def test_a_replay_of_one_bell_among_other_channels_loses_one(world, receivers):
    app = receivers.subscribe("200", "slack")
    world.ok("PATCH", f"/api/apps/{app.id}", {"channels": ["C0ONE"]})
    for channel in ("C0TWO", "C0ONE", "C0TWO"):
        world.ring(channel=channel)
        world.wait(10 * MINUTE)
    world.operate(world.subscription(app), body={"paused": True})
    world.operate(world.subscription(app), "replay", {"after": 0})
    world.wait(2 * DAY)
    assert counts(world, app) == {"pending": 0, "dead": 1}


# Headers


@pytest.mark.parametrize("value", ["Token token=s3cr3t-abc", 'session="s3cr3t-abc"; theme=dark'])
def test_a_token_is_removed_without_what_surrounds_it(value):
    answer = Answer(401, "", b"s3cr3t-abc is wrong")
    assert judge(answer, 1, 0, 0, [value]).response == "[removed] is wrong"


def test_a_short_value_is_removed_only_where_it_is_a_word():
    answer = Answer(401, "", b'{"x-mode": "e", "error": "refused"}')
    assert judge(answer, 1, 0, 0, ["e"]).response == '{"x-mode": "[removed]", "error": "refused"}'


@pytest.mark.parametrize("mark", "-%\\&")
def test_no_answer_makes_the_search_for_a_secret_backtrack(mark):
    """It would take years, and so meet the tests' time limit."""
    answer = Answer(401, "", b"%\\" * 300 + mark.encode() * 1400)
    assert judge(answer, 1, 0, 0, [mark * 30 + "x"]).response


def sent_headers(world):
    world.post()
    world.wait(SECOND)
    return world.sent[-1][1].headers


def test_headers_are_sent_and_backed_up_but_only_their_names_are_shown(world, receivers):
    app = receivers.subscribe("200", headers={" Authorization ": " Bearer the-secret\r\n"})
    assert sent_headers(world)["authorization"] == "Bearer the-secret"
    assert world.subscription(app)["headers"] == ["authorization"]
    cookie = sign_in(world)
    for path in (f"/apps/{app.id}/subscriptions/1", "/api/subscriptions", "/api/events"):
        assert "the-secret" not in world.call("GET", path, by=None, headers=cookie).text
    backups.restore(new := World(), backups.export(world))
    assert sent_headers(new)["authorization"] == "Bearer the-secret"


@pytest.mark.parametrize("secret", ["k3y", "s/e+c=r.e_t" * 3, "".join(map(str, range(700)))])
def test_a_headers_value_is_removed_from_the_answer(world, receivers, secret):
    app = receivers.subscribe("200", headers={"Authorization": f"Bearer {secret}"})

    async def echo(webhook):
        echoed = f"Bad token {secret.replace('/', '%2F')}, in {webhook.headers['authorization']}"
        return Answer(401, "", echoed.encode()[:2048])

    world.destination = echo
    response = world.operate(world.subscription(app), "test")["response"]
    assert response.startswith("Bad token [removed]")
    assert not any(secret[at : at + 8] in response for at in range(max(1, len(secret) - 8)))


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ({"Webhook-Signature": "secret"}, "webhook-signature, which relay sets"),
        ({"Content-Type": "secret"}, "content-type, which relay sets"),
        ({"Host": "secret"}, "host, which the runtime sets"),
        ({"CF-Connecting-IP": "secret"}, "which the runtime sets"),
        ({"X-Hub-Signature-256": "secret"}, "which relay sets for this hook"),
        ({"Authorization: secret": ""}, "must have names of"),
        ({"X-A": "secret\r\nX-B: b"}, "one line"),
        ({"X-A": " "}, "x-a a value"),
        ({"X-A": "secret" * 400}, "at most 2,048 characters"),
        ({"Authorization": "Bearer "}, "a token after Bearer"),
        ({"X-A": "secret", "x-a": "b"}, "twice"),
        ({f"X-{number}": "secret" for number in range(6)}, "at most 5"),
        (["X-A: secret"], "must be an object"),
    ],
)
def test_a_bad_header_is_refused_by_name_and_never_quoted(world, headers, words):
    body = {"url": HOOKS, "source": "github", "format": "original", "headers": headers}
    refusal = world.call("POST", f"/api/apps/{world.register().id}/subscriptions", body).json()
    assert words in refusal["message"]
    assert "secret" not in refusal["message"]


def test_another_host_drops_the_headers_unless_they_are_given_again(world, receivers):
    headers = {"CF-Access-Client-Secret": "abc"}
    shown = world.subscription(receivers.subscribe("200", headers=headers))
    assert world.operate(shown, body={"url": f"{HOOKS}/201"})["headers"]
    assert world.operate(shown, body={"url": "https://b.example", "headers": headers})["headers"]
    moved = world.operate(shown, body={"url": "https://c.example"})
    assert moved["headers"] == []
    assert "dropped" in moved["notice"]


def test_the_page_replaces_and_removes_headers(world, receivers):
    app = receivers.subscribe("200", headers={"X-Old": "a"})
    path = f"/apps/{app.id}/subscriptions/1/headers"
    pressing(world, path, headers="X-One: 1\r\n\r\nX-Two:a:b\r\n")
    assert sent_headers(world).items() >= {"x-one": "1", "x-two": "a:b"}.items()
    pressing(world, path)
    assert world.subscription(app)["headers"] == []
