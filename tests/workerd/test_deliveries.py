import json

from standardwebhooks import Webhook

from tests.support.callers import App, eventually
from tests.support.receiver import unused_port


def subscriber(relay, url, source="shop"):
    app = relay.register()
    relay.subscribe(app, url, source=source)
    return app


def outcome(relay, app):
    [row] = relay.deliveries(app) or relay.deliveries(app, "done")
    return row["status"], row["attempt"], row["last_error"]


def test_a_delivery_is_signed_for_any_library_and_cannot_be_posted_back(start, receiver):
    relay = start()
    old = subscriber(relay, f"{receiver.url}/api/events")
    relay.subscribe(old, f"{receiver.url}/bells/é?a='b'", source="slack")
    new = App(old.id, relay.ok("POST", f"/api/apps/{old.id}/rotate")["key"])
    event, ts = relay.post(subject="注文 👩‍👩‍👧"), relay.ring()
    eventually(lambda: len(receiver.received) == 2)
    of_event, of_bell = sorted(receiver.received, key=lambda request: request.target)
    assert of_bell.frame == {"type": "bell", "seq": 1, "bell": {"channel": "C0TEST", "ts": ts}}
    for app in (old, new):
        assert Webhook(app.key).verify(of_event.body, of_event.headers) == {
            "type": "event",
            "seq": event["id"],
            "event": event,
        }
    for request in (of_event, of_bell):
        headers = request.headers
        r1 = new.sign(
            "POST",
            request.target,
            request.body,
            int(headers["webhook-timestamp"]),
            headers["webhook-id"],
        )
        assert r1["webhook-signature"] in headers["webhook-signature"].split()
        assert (headers["relay-app"], headers["content-type"]) == (new.id, "application/json")
    echoes = [
        relay.call(
            "POST",
            "/api/events",
            request.body,
            by=None,
            headers={name: request.headers[name] for name in r1},
        )
        for request in (of_bell, of_event)
    ]
    assert [echo.status_code for echo in echoes] == [401, 400]  # even from relay's own path
    assert relay.post(source="other")["id"] == event["id"] + 1


def test_each_answer_has_its_outcome_and_retries_need_no_request(start, receiver):
    relay = start(RELAY_RETRY_SCHEDULE="1,13")
    again = ("/status/408", "/status/429", "/status/500", "/status/307?location=/moved")
    paths = (
        "/ok",
        "/status/204",
        "/drip/body",
        "/status/422",
        "/status/503?retry-after=3600",
        *again,
    )
    apps = {path: subscriber(relay, receiver.url + path) for path in paths}
    apps["refused"] = subscriber(relay, f"http://127.0.0.1:{unused_port()}/")
    wakes = relay.probe("counts")["wakes"]
    relay.post()
    eventually(lambda: len(receiver.received) == 5 + 3 * len(again))
    assert relay.probe("counts")["wakes"] > wakes, "the last retry woke an evicted object"
    for path in again:
        first, second, third = (request.at for request in receiver.at(path.split("?")[0]))
        assert (second - first >= 1, third - second >= 13) == (True, True)
    eventually(lambda: relay.get("/api/deliveries")["dead"] == 6)
    assert {path: outcome(relay, app) for path, app in apps.items()} == {
        **dict.fromkeys(paths[:3], ("done", 1, None)),
        "/status/422": ("dead", 1, "HTTP 422"),
        "/status/503?retry-after=3600": ("pending", 1, "HTTP 503"),
        **{path: ("dead", 3, f"HTTP {path[8:11]}") for path in again},
        "refused": ("dead", 3, "unreachable"),
    }
    assert receiver.at("/moved") == []
    receiver.instead["/status/422"] = "/ok"
    relay.ok("POST", f"/api/deliveries/{relay.deliveries(apps['/status/422'])[0]['id']}/retry")
    eventually(lambda: outcome(relay, apps["/status/422"]) == ("done", 2, None))


def test_destinations_that_hang_hold_up_no_other_and_fail_no_post(start, receiver):
    relay = start()
    stuck = [subscriber(relay, receiver.url + path, "slow") for path in ("/hang", "/drip/head")]
    subscriber(relay, f"{receiver.url}/ok")
    relay.post(source="slow")
    eventually(lambda: len(receiver.received) == 2)
    for _ in range(30):
        relay.post(), relay.ring()
    eventually(lambda: len(receiver.at("/ok")) == 30)
    assert [relay.subscription(app)["attempts"] for app in stuck] == [[], []], "they still hang"
    for app in stuck:
        eventually(
            lambda app=app: (
                {row["last_error"] for row in relay.deliveries(app)} == {"no answer within 15 s"}
            )
        )


def test_every_event_arrives_though_workerd_is_killed_in_mid_drain(start, receiver):
    relay = start()
    subscriber(relay, f"{receiver.url}/slow")
    posted = {relay.post()["id"] for _ in range(40)}
    eventually(lambda: len(receiver.received) >= 5)
    relay.kill()
    assert len(receiver.received) < 40
    # No request is made: the alarm alone must carry on.
    eventually(lambda: {request.frame["seq"] for request in receiver.received} == posted, 60)
    eventually(lambda: not relay.get("/api/deliveries")["pending"])
    assert len({request.headers["webhook-id"] for request in receiver.received}) == 40
    assert relay.get("/api/deliveries")["dead"] == 0
    eventually(lambda: relay.probe("alarm") is None)


def test_hundreds_of_timeouts_and_refusals_leave_no_task_behind(start, receiver):
    relay = start(RELAY_RETRY_SCHEDULE=",".join(["0.01"] * 19))
    relay.meddle("import durable.outbound; durable.outbound.TIMEOUT = 20")
    for url in (f"{receiver.url}/hang", f"http://127.0.0.1:{unused_port()}/") * 4:
        subscriber(relay, url)
    relay.post(), relay.post()
    eventually(lambda: relay.get("/api/deliveries")["dead"] == 16, 90)
    errors = relay.sql("SELECT last_error, sum(attempt) FROM deliveries GROUP BY 1")
    assert sum(attempts for _, attempts in errors) == 320
    assert dict(errors)["no answer within 15 s"] >= 160
    eventually(lambda: relay.probe("python", "import asyncio; len(asyncio.all_tasks())") == 0)
    subscriber(relay, f"{receiver.url}/ok", "after")
    event = relay.post(source="after")
    assert json.loads(eventually(lambda: receiver.at("/ok"))[0].body)["event"] == event
