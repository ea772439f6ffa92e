"""Handing entries to something slow or failing: the stream, `listen --exec`, and signing again."""

import asyncio
import hashlib
import json
import re
from contextlib import aclosing

import httpx
import psutil
import pytest

from relay_cli.forwarding import forwarder
from relay_cli.forwarding.cursors import own_cursor
from relay_cli.forwarding.paced import PacedStream
from relay_cli.forwarding.target import LocalServer
from relay_cli.forwarding.webhooks import Webhooks
from relay_client import Misconfigured, Relay, Unreachable, Webhook, retrying
from relay_client.network import http_url
from relay_client.streams import transports
from relay_client.streams.stream import READ_AHEAD
from tests.support.callers import eventually
from tests.support.https import https_proxy
from tests.support.receiver import Receiver
from tests.support.stand_ins import (
    backlog,
    bell,
    hello,
    http_server,
    in_process,
    websocket_server,
)
from tests.support.workerd import RELAY, Background, environment

NO_HOOKS = (404, {"error": "not_found", "message": "No hook's."}, {})


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SEC", 0.001)
    monkeypatch.setattr(transports, "CLOSE_SEC", 0.01)


def an_event(event_id, source="gh", payload=None):
    return {"id": event_id, "source": source, "kind": "push", "data": None, "payload": payload}


def original(signature):
    return 200, "body", {"relay-headers": json.dumps({"signature": signature})}


def test_a_stream_hangs_up_on_a_caller_that_is_far_behind_and_then_misses_nothing():
    count, closed = READ_AHEAD + 200, []

    def script(send, connection):
        try:
            backlog(count)(send, connection)
        finally:
            closed.append(connection)

    async def read(url):
        async with aclosing(PacedStream(Relay(url).session, "bell").frames()) as frames:
            first = await anext(frames)
            await asyncio.to_thread(eventually, lambda: closed, 10)
            return [first] + [await anext(frames) for _ in range(count - 1)]

    with websocket_server(script) as url:
        assert [frame["seq"] for frame in asyncio.run(read(url))] == list(range(1, count + 1))


def test_the_relay_is_asked_once_whether_a_source_is_a_hook_until_it_becomes_one():
    async def bodies(url):
        events = (an_event(1), an_event(2), an_event(3, payload={"bytes": 6}))
        async with Relay(url) as relay:
            webhooks = Webhooks(relay)
            return [(await webhooks.of(event)).body for event in events]

    with http_server(NO_HOOKS, original("a")) as relay:
        assert asyncio.run(bodies(relay.url))[2] == b'"body"'
    assert [request.target.split("/")[3] for request in relay.received] == ["1", "3"]


@pytest.mark.parametrize(("sign_again_sec", "sent"), [(60, ["old", "old"]), (0, ["old", "new"])])
def test_a_retry_is_signed_again_only_once_its_signature_has_aged(
    monkeypatch, sign_again_sec, sent
):
    monkeypatch.setattr(forwarder, "SIGN_AGAIN_SEC", sign_again_sec)

    async def send(relay_url, url):
        async with Relay(relay_url) as relay, aclosing(LocalServer(httpx.URL(url))) as target:
            sender = forwarder.Forwarder(relay, target, print, print)
            await sender.send(an_event(1, payload={"bytes": 6}))

    with (
        http_server(original("old"), original("new")) as relay,
        http_server((503, "", {}), (200, "", {})) as target,
    ):
        asyncio.run(send(relay.url, target.url))
    assert [request.headers["signature"] for request in target.received] == sent


@pytest.fixture
def listen(tmp_path):
    def listen(url, command):
        options = ("--url", url, "--cursor", "place", "--exec", command)
        return Background(tmp_path, *RELAY, "listen", *options, env=environment())

    return listen


@pytest.mark.slow
def test_exec_gets_each_entry_on_stdin_and_again_until_it_exits_0(listen):
    def script(send, connection):
        send(hello(gap=True), bell(1, "$(touch ran)"), bell(2))
        list(connection)

    fails_once = "cat; test -e tried || { touch tried; exit 3; }"
    with websocket_server(script) as url, listen(url, fails_once) as listener:
        eventually(lambda: len(listener.lines) == 3)
    channels = [json.loads(line)["bell"]["channel"] for line in listener.lines]
    assert channels == ["$(touch ran)", "$(touch ran)", "C0TEST"]
    assert "exited with 3 on bell 1" in listener.said
    assert "There is a gap" in listener.said


@pytest.mark.slow
def test_stopping_ends_the_command_and_leaves_its_entry_for_the_next_run(listen, tmp_path):
    hangs_on_the_second = """grep -q '"seq":1' || { sleep 60 & echo $!; wait; }"""
    with websocket_server(backlog(2)) as url, listen(url, hangs_on_the_second) as listener:
        sleeper = psutil.Process(int(eventually(lambda: listener.lines)[0]))
        assert listener.stop() == 0
    eventually(lambda: not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE, 10)
    assert json.loads((tmp_path / "place").read_text())["cursor"] == bell(1)["cursor"]


@pytest.mark.slow
def test_a_command_that_does_not_exist_ends_the_listener(listen):
    with websocket_server(backlog(1)) as url, listen(url, "./no-such-script") as listener:
        assert listener.process.wait(30) == 2
    assert "was not found" in listener.said


def test_an_empty_command_is_refused(capsys):
    done = in_process(capsys, "listen", "--exec", " ", "--url", "localhost:1")
    assert "--exec is empty" in done.stderr


def forwarded(answers, give_up_after=None, url="{}"):
    """What `forward` said and sent, for two events."""
    said = []

    async def send(relay_url, target_url):
        async with (
            Relay(relay_url) as relay,
            aclosing(LocalServer(httpx.URL(target_url))) as target,
        ):
            sender = forwarder.Forwarder(relay, target, said.append, print, give_up_after)
            for event_id in (1, 2):
                await sender.send(an_event(event_id))

    with (
        http_server(NO_HOOKS) as relay,
        http_server(*((status, "", {}) for status in answers)) as target,
    ):
        asyncio.run(send(relay.url, url.format(target.url, port=target.server_port)))
    return "\n".join(said), target.received


def test_after_five_failures_forward_says_how_to_get_past_an_event_and_still_tries():
    assert "get past" not in forwarded([500] * 4 + [200])[0]
    said, received = forwarded([500] * 6 + [200])
    assert said.count("--after 1, or with --give-up-after 5") == 1
    assert [request.frame["seq"] for request in received] == [1] * 7 + [2]


def test_an_event_that_is_given_up_on_is_passed_over_and_can_be_sent_again():
    said, received = forwarded([500, 500, 200], give_up_after=2)
    assert [request.frame["seq"] for request in received] == [1, 1, 2]
    assert re.search("Event 1 is passed over, after 500.* --id 1$", said)


def test_a_name_under_localhost_is_this_machine():
    _, received = forwarded([200], url="http://app.localhost:{port}/")
    assert received[0].headers["host"].startswith("app.localhost:")
    assert str(http_url("app.localhost:3000")) == "http://app.localhost:3000"


def test_a_certificate_of_ones_own_is_named_and_insecure_accepts_it(tmp_path):
    async def post(url, **options):
        async with aclosing(LocalServer(httpx.URL(url), **options)) as target:
            return (await target.post(Webhook({}, b""))).status

    with Receiver() as server, https_proxy(server.server_port, tmp_path) as url:
        with pytest.raises(Unreachable, match="Add --insecure"):
            asyncio.run(post(url))
        assert asyncio.run(post(url, insecure=True)) == 200
    with pytest.raises(Misconfigured, match="only for a server on this machine"):
        LocalServer(httpx.URL("https://localhost.invalid"), insecure=True)


def test_spellings_of_loopback_share_a_cursor_and_an_earlier_one_is_found(monkeypatch, tmp_path):
    def cursor(target, relay="http://127.0.0.1:8787"):
        return own_cursor(relay, {"source": ["gh"], "kind": None}, httpx.URL(target))

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert cursor("http://localhost:1/a") == cursor("http://[::1]:1/a", "http://localhost:8787")
    assert cursor("http://localhost:1/a") != cursor("http://localhost:2/a")
    named = b'["http://127.0.0.1:8787", {"source": "gh"}, "http://127.0.0.1:1/a"]'
    earlier = tmp_path / f"relay/forward/{hashlib.sha256(named).hexdigest()[:16]}.cursor"
    earlier.touch()
    assert cursor("http://localhost:1/a") == earlier
