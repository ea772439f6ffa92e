import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx

from tests.support.callers import SECRETS, an_event, envelope, eventually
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
    assert relay.sql("SELECT ts FROM bells") == [[ts]]
    kept = relay.stored_bytes() + relay.log.read_bytes()
    assert ts.encode() in kept
    for secret in ("Tuesday", "U0PRIVATE", "plans.pdf", key[6:], *SECRETS.values()):
        assert secret.encode() not in kept
    eventually(lambda: relay.probe("counts")["alarms"] and not relay.sql("SELECT * FROM bells"))
    assert relay.probe("alarm") is None
    relay.restart()
    with relay.socket("/ws?after=0") as socket:
        assert (socket.hello["seq"], socket.hello["gap"]) == (1, True)


def test_a_failing_write_is_a_5xx_and_the_relay_recovers_unaided(start, receiver):
    relay = start()
    relay.subscribe(relay.register(), receiver.url, source="shop")
    with relay.socket() as bells, relay.socket("/events?source=shop") as events:
        for failing in ("^(INSERT|UPDATE|DELETE)", "^INSERT INTO (bells|hours)"):  # first, and last
            relay.probe("fail", failing)
            answers = (relay.slack(envelope()), relay.call("POST", "/api/events", an_event()))
            assert [(answer.status_code, answer.json()["error"]) for answer in answers] == [
                (503, "unavailable")
            ] * 2
            assert relay.get("/api/events?source=shop")["events"] == []
        relay.probe("fail", None)
        relay.ring()
        assert (bells.next()["seq"], relay.post()["id"], events.next()["seq"]) == (1, 2, 2)
    eventually(lambda: receiver.received)
    assert (len(receiver.received), relay.get("/api/check")["integrity"]) == (1, "ok")


def test_the_first_format_opens_whole_with_only_slacks_secrets(start):
    relay = start(RELAY_ADMIN_TOKEN=None, RELAY_IDENTITY_KEY=None, RELAY_RETENTION_SEC=86_400)
    relay.get("/health", by="user")
    relay.stop()
    with closing(sqlite3.connect(relay.database(), isolation_level=None)) as db:
        for (table,) in db.execute(
            """SELECT name FROM sqlite_schema
               WHERE type = 'table' AND name NOT GLOB '_*' AND name NOT GLOB 'sqlite*'"""
        ).fetchall():
            db.execute(f"DROP TABLE {table}")
        db.executescript((Path(__file__).parents[1] / "formats/1.sql").read_text())
        db.execute("UPDATE bells SET at = ?", [int(time.time() * 1000)])
    relay.start(CF_VERSION_METADATA={"id": "version-1"})
    with relay.socket("/ws?after=0&epoch=cd072cd8be6f9f6209c2") as socket:
        relay.ring()
        assert (socket.hello["gap"], [frame["seq"] for frame in socket.take(3)]) == (
            False,
            [1, 2, 3],
        )
    health = relay.get("/health", by="user")
    assert (health["ok"], health["doors"]) == (True, {"slack": True, "admin": False, "apps": False})
    assert relay.probe("alarm") is not None
    [deployed] = relay.get("/api/events", by="user")["events"]
    assert (deployed["kind"], deployed["dedupe"]) == ("relay.deployed", "version-1")


def test_unset_and_unreadable_settings_are_named(start):
    relay = start(SLACK_SIGNING_SECRET=None, RELAY_TOKEN=None, RELAY_RETENTION_SEC="1h")
    refusal = relay.call("POST", "/slack/events", {}, by=None)
    assert (refusal.status_code, "SLACK_SIGNING_SECRET" in refusal.text) == (503, True)
    assert relay.call("GET", "/health", by="None").status_code == 401
    assert list(relay.get("/health")["problems"]) == ["RELAY_RETENTION_SEC"]
    relay.restart(**SECRETS, RELAY_WRITE_RATE="2,2")
    refusal = relay.slack(envelope())
    assert (refusal.json()["error"], "RELAY_RETENTION_SEC" in refusal.text) == (
        "not_configured",
        True,
    )
    while (answer := relay.call("POST", "/api/events", an_event())).status_code == 201:
        assert answer.json()["id"] < 50
    time.sleep(answer.json()["retry_after_ms"] / 1000)
    assert relay.call("POST", "/api/events", an_event()).status_code == 201
