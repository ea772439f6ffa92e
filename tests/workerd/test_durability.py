import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.callers import SECRETS, an_event, envelope, eventually
from tests.support.sqlite import stored_bells
from tests.support.workerd import RELAY, Background, environment


def test_every_acknowledged_bell_survives_sigkill_and_is_printed_once(start, tmp_path):
    relay = start()
    epoch, acknowledged = relay.get("/health")["epoch"], []

    def listen(transport):
        return Background(
            tmp_path, *RELAY, "listen", "--transport", transport, env=environment(relay)
        )

    def post(number):
        try:
            acknowledged.append(relay.ring())
        except (httpx.TransportError, AssertionError):
            time.sleep(0.05)

    with listen("websocket") as over_socket, listen("sse") as over_sse:
        for listener in (over_socket, over_sse):
            listener.wait_to_say("Connected")
        with ThreadPoolExecutor(16) as pool:
            pool.map(post, range(600))
            eventually(lambda: len(acknowledged) > 200)
            relay.kill()
        assert len(acknowledged) < 600
        relay.wait_until_up()
        acknowledged.append(relay.ring())
        health = relay.get("/health")
        assert health["epoch"] == epoch
        for listener in (over_socket, over_sse):
            eventually(lambda: acknowledged[-1] in "".join(listener.lines[-1:]))  # noqa: B023
            frames = [json.loads(line) for line in listener.lines]
            assert [frame["seq"] for frame in frames] == list(range(1, health["latest"] + 1))
            assert {frame["bell"]["ts"] for frame in frames} >= set(acknowledged)
            assert listener.stop() == 0


def test_no_text_sender_or_secret_is_kept_and_an_expired_row_is_gone(start):
    relay = start(RELAY_RETENTION_SEC=5)
    private = {
        "text": "the launch is on Tuesday",
        "user": "U0PRIVATE",
        "files": [{"name": "plans.pdf"}],
    }
    ts, key = relay.ring(**private), relay.register().key
    relay.slack(json.dumps(envelope(**private)).encode()[:-1])
    assert [bell.key for bell in stored_bells(relay.sql)] == [ts]
    kept = relay.stored_bytes() + relay.log.read_bytes()
    assert ts.encode() in kept
    for secret in ("Tuesday", "U0PRIVATE", "plans.pdf", key[6:], *SECRETS.values()):
        assert secret.encode() not in kept
    eventually(lambda: relay.probe("counts")["alarms"] and not stored_bells(relay.sql))
    assert relay.probe("alarm") is None
    relay.restart()
    with relay.socket("/ws?after=0") as socket:
        assert (socket.hello["seq"], socket.hello["gap"]) == (1, True)


def test_a_failing_write_is_a_5xx_and_the_relay_recovers_unaided(start, receiver):
    relay = start()
    relay.subscribe(relay.register(), receiver.url, source="shop")
    with relay.socket() as bells, relay.socket("/events?source=shop") as events:
        for failing in (
            "^(INSERT|UPDATE|DELETE)",
            "^INSERT INTO (bell_slices|event_topics)",
        ):  # first, and last
            relay.probe("fail", failing)
            answers = (relay.slack(envelope()), relay.call("POST", "/api/events", an_event()))
            assert [(answer.status_code, answer.json()["error"]) for answer in answers] == [
                (503, "unavailable")
            ] * 2
            assert relay.get("/api/events?source=shop")["events"] == []
        relay.probe("fail", None)
        relay.ring()
        assert (bells.next()["seq"], relay.post()["id"], events.next()["seq"]) == (1, 3, 3)
    eventually(lambda: receiver.received)
    assert (len(receiver.received), relay.get("/api/check")["integrity"]) == (1, "ok")


def test_unset_and_unreadable_settings_are_named(start):
    relay = start(SLACK_SIGNING_SECRET=None, RELAY_TOKEN=None, RELAY_RETENTION_SEC="1h")
    refusal = relay.call("POST", "/slack/events", {}, by=None)
    assert (refusal.status_code, "SLACK_SIGNING_SECRET" in refusal.text) == (503, True)
    assert relay.call("GET", "/health", by="None").status_code == 401
    assert list(relay.get("/health")["problems"]) == ["RELAY_RETENTION_SEC"]
    relay.configure(**SECRETS, RELAY_WRITE_RATE="2,2")
    refusal = relay.slack(envelope())
    assert (refusal.json()["error"], "RELAY_RETENTION_SEC" in refusal.text) == (
        "not_configured",
        True,
    )
    while (answer := relay.call("POST", "/api/events", an_event())).status_code == 201:
        assert answer.json()["id"] < 50
    time.sleep(answer.json()["retry_after_ms"] / 1000)
    assert relay.call("POST", "/api/events", an_event()).status_code == 201


def test_an_alarm_outlasts_an_outage_of_every_statement_with_no_request_to_wake_it(start, receiver):
    """`make bench` has the same with three minutes, and the real wait between tries."""
    relay = start(RELAY_RETRY_SCHEDULE="1")
    relay.meddle("import relay.service; relay.service.AFTER_A_FAULT = 200")
    relay.subscribe(relay.register(), f"{receiver.url}/status/503", source="shop")
    relay.post()
    eventually(lambda: relay.sql("SELECT 1 FROM deliveries"))
    relay.probe("fail", ".")
    relay.evict()
    alarms = relay.probe("counts")["alarms"]
    eventually(lambda: relay.probe("counts")["alarms"] > alarms + 10)
    assert len(receiver.received) == 1
    relay.probe("fail", None)
    eventually(lambda: len(receiver.received) == 2)


def test_health_says_why_writes_fail(start):
    relay = start()
    relay.get("/health")
    relay.probe("fail", "^(INSERT|UPDATE|DELETE)")
    assert "daily quota" in relay.get("/health")["problems"]["storage"]
    relay.probe("fail", "^INSERT", "database or disk is full: SQLITE_FULL")
    assert "storage is full" in relay.slack(envelope()).text
    assert relay.get("/health")["ok"] is False
    relay.probe("fail", None)
    assert relay.get("/health")["ok"] is True


def test_only_an_idempotent_call_is_tried_again_when_the_object_is_reset(start):
    relay, passing = start(), {"retryable": True}
    for errors, knock, status in (
        ([passing] * 2, lambda: relay.slack(envelope()), 200),
        ([passing] * 2, lambda: relay.call("GET", "/api/events"), 200),
        ([passing] * 4, lambda: relay.slack(envelope()), 503),
        ([passing], lambda: relay.call("POST", "/api/events", an_event()), 503),
        ([passing | {"overloaded": True}], lambda: relay.slack(envelope()), 503),
        ([{}], lambda: relay.slack(envelope()), 503),
    ):
        relay.probe("reset", *errors)
        assert knock().status_code == status
    assert relay.get("/health")["latest"] == 1


def test_a_setting_is_read_in_any_case_and_a_misspelt_one_is_named(start):
    relay = start(slack_team_id="T0OTHER", RELAY_PUBLC=True)
    relay.ring()
    health = relay.get("/health")
    assert (health["latest"], list(health["problems"])) == (0, ["RELAY_PUBLC"])
