import json
import time

import pytest

from tests.support.callers import App, eventually


def test_sockets_outlive_an_eviction_and_pings_do_not_wake_the_object(start):
    relay = start()
    with (
        relay.socket() as prompt,
        relay.socket() as owing,
        relay.socket("/events?kind=a") as events,
    ):
        for _ in range(40):
            relay.ring()
        prompt.take(40)
        relay.post(kind="a"), relay.post(kind="b")
        time.sleep(0.3)

        def ping_while_idle():
            for _ in range(12):
                prompt.send("ping")
                assert prompt.connection.recv(5) == "pong"
                time.sleep(1)

        asleep = relay.cost(ping_while_idle)
        assert (asleep["calls"], asleep["wakes"]) == (0, 0)
        assert relay.cost(relay.ring)["wakes"] == 1, "the object was built anew"

        for _ in range(30):
            relay.ring()
        assert [frame["seq"] for frame in prompt.take(31)] == list(range(41, 72))
        frames, close = owing.until_closed()
        assert ([frame["seq"] for frame in frames], close[0]) == (list(range(1, 65)), 4008)
        relay.post(kind="a")
        assert [frame["seq"] for frame in events.take(2)] == [1, 3]
        assert relay.get("/health")["clients"] == 2


def test_the_sweep_sees_pings_that_the_runtime_answered(start):
    relay = start()
    with relay.socket() as pinging, relay.socket() as silent:
        pinging.send("ping")
        assert pinging.connection.recv(5) == "pong"
        # 100 s pass for what the object knows, but not for the runtime's record of that ping.
        relay.probe(
            "python",
            "from durable.relay_object import _services\n"
            "for hub in (service.hub() for service in _services.values()):\n"
            "    for client in hub.streams._clients: client.cursor.heard_at -= 100_000",
        )
        eventually(lambda: relay.get("/health")["clients"] == 1)
        assert silent.until_closed() == ([], (4010, "silent"))
        relay.ring()
        assert pinging.next()["seq"] == 1


def test_strangers_and_silent_events_never_reach_the_object(start):
    relay = start()

    def knock():
        for path in ("/ws", "/stream", "/health", "/events", "/api/events"):
            for by in (None, "wrong", "rly_ops.1.ab." + "0" * 64):
                assert relay.call("GET", path, by=by).status_code == 401
        assert relay.call("POST", "/slack/events", {}, by=None).status_code == 401
        unknown_app = App("nobody", "whsec_" + "A" * 44)
        assert relay.call("GET", "/health", by=unknown_app).status_code == 401
        relay.ring(subtype="channel_join")
        relay.get("/openapi.json")

    assert relay.cost(knock)["wakes"] == 0


def test_sse_sends_a_keepalive(relay):
    with relay.sse(f"/events?source=quiet-{int(time.time())}") as sse:
        assert json.loads(next(sse)["data"])["retention_sec"] is None
        assert next(sse) == {"": "ka"}


@pytest.mark.parametrize("verb", ["rotate", "revoke"])
def test_rotating_or_revoking_ends_that_principals_streams_only(relay, verb):
    person, app = relay.person("user"), relay.register()
    with (
        relay.socket(by=person["token"]) as bells,
        relay.sse("/events?source=quiet", by=person["token"]) as sse,
        relay.socket("/events?source=quiet", by=app) as signed,
        relay.socket() as other,
    ):
        relay.ok("POST", f"/api/people/{person['id']}/{verb}")
        relay.ok("POST", f"/api/apps/{app.id}/{verb}")
        assert bells.until_closed() == signed.until_closed() == ([], (4001, "revoked"))
        assert [block["event"] for block in sse] == ["hello"]
        assert relay.ring() == other.next()["bell"]["ts"]
