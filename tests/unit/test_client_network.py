"""Proxies, redirects, retries and credentials."""

import asyncio
import json
import os

import pytest

from relay_client import Misconfigured, Refused, Relay, Unreachable, session
from relay_client.network import proxy_for
from tests.support.receiver import unused_port
from tests.support.stand_ins import (
    KEY,
    backlog,
    http_server,
    in_process,
    socks_proxy,
    websocket_server,
)

EVENT = ("--source", "a", "--kind", "a", "--subject", "a", "--summary", "a")
HEALTHY = (200, {"ok": True, "warnings": []}, {})
STORED = (201, {"id": 1}, {})
UNAVAILABLE = (503, {"error": "unavailable", "message": "Not now."}, {})
UNAUTHORIZED = (401, {"error": "unauthorized", "message": "No."}, {})
REDIRECT = (301, {}, {"location": "https://moved.invalid/path?private=1"})


@pytest.fixture(autouse=True)
def no_proxies_or_waits(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(session, "FIRST_WAIT_SEC", 0.001)
    monkeypatch.chdir(tmp_path)


def first_bell(url, **options):
    async def listen():
        async with Relay(url, "token") as relay, asyncio.timeout(20):
            return await anext(relay.bells(**options))

    return asyncio.run(listen())


@pytest.mark.parametrize(
    ("url", "no_proxy", "direct"),
    [
        ("https://relay.example.com", "fd00::/8, 10.0.0.0/8", False),
        ("https://relay.example.com", "other.org, .example.com", True),
        ("https://relay.example.com", "other.org,*", True),
        ("https://[fd00::1]:8787", "fd00::/8", True),
        ("https://10.1.2.3", "10.0.0.0/8", True),
        ("https://localhost.example.com", "", False),
        *((f"https://{host}:1", "", True) for host in ("localhost", "127.0.0.2", "[::1]")),
    ],
)
def test_no_proxy_and_loopback_go_direct(monkeypatch, url, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if direct else "http://proxy.invalid:3128")


def test_an_ipv6_range_in_no_proxy_does_no_harm(capsys):
    with http_server(HEALTHY) as server:
        assert in_process(capsys, "health", RELAY_URL=server.url, NO_PROXY="fd00::/8").status == 0


def test_a_proxy_of_an_unknown_kind_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "ftp://me:password@proxy.invalid")
    with pytest.raises(Misconfigured, match=r"^ALL_PROXY must be an http, https or socks5 URL\.$"):
        Relay("https://relay.invalid")


def test_a_call_goes_through_a_socks_proxy(capsys):
    with http_server(HEALTHY) as server, socks_proxy(server.url) as proxy:
        done = in_process(capsys, "health", RELAY_URL="http://relay.invalid", ALL_PROXY=proxy)
    assert json.loads(done.stdout)["ok"]


def test_a_websocket_goes_through_a_socks_proxy(monkeypatch):
    with websocket_server(backlog(1)) as url, socks_proxy(url) as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy)
        assert first_bell("http://relay.invalid", transport="websocket").seq == 1


def test_a_proxy_that_is_down_is_named(capsys):
    proxy = f"127.0.0.1:{unused_port()}"
    done = in_process(capsys, "health", RELAY_URL="http://relay.invalid", http_proxy=proxy)
    assert f"through the proxy {proxy}" in done.stderr


def test_nothing_for_loopback_reaches_a_proxy(capsys, monkeypatch):
    with (
        http_server(HEALTHY) as proxy,
        http_server(HEALTHY) as server,
        websocket_server(backlog(1)) as url,
    ):
        monkeypatch.setenv("http_proxy", proxy.url)
        for verb in ("health", "ring"):
            in_process(capsys, verb, RELAY_URL=server.url, SLACK_SIGNING_SECRET="s")
        first_bell(url)
        with pytest.raises(Refused):
            first_bell(server.url, transport="sse")
    assert proxy.received == []


@pytest.mark.parametrize("arguments", [["health"], ["ring"], ["post", *EVENT], ["doctor"]])
def test_a_command_names_a_redirect(capsys, arguments):
    with http_server(REDIRECT) as server:
        done = in_process(capsys, *arguments, RELAY_URL=server.url, SLACK_SIGNING_SECRET="s")
    assert done.status == 1
    assert "redirects (301) to https://moved.invalid/path." in done.stdout + done.stderr


@pytest.mark.parametrize("transport", ["websocket", "sse", None])
def test_a_stream_names_a_redirect_and_does_not_follow_it(transport):
    with http_server((307, {}, {"location": "/elsewhere"})) as server:
        with pytest.raises(Refused, match=r"redirects \(307\) to /elsewhere"):
            first_bell(server.url, transport=transport)
        assert len(server.received) == 1


def test_post_retries_under_one_dedupe_key(capsys):
    with http_server(UNAVAILABLE, None, (502, "Bad gateway", {}), STORED) as server:
        done = in_process(capsys, "post", *EVENT, RELAY_URL=server.url, RELAY_TOKEN="t")
    assert json.loads(done.stdout) == {"id": 1}
    assert done.stderr.count("Retrying.") == 3
    [dedupe] = {request.frame["dedupe"] for request in server.received}
    assert dedupe


def test_a_signed_post_retries_under_one_webhook_id(capsys):
    with http_server(UNAVAILABLE, STORED) as server:
        in_process(capsys, "post", *EVENT, RELAY_URL=server.url, RELAY_APP="a", RELAY_KEY=KEY)
    first, second = server.received
    assert first.headers["webhook-id"] == second.headers["webhook-id"]


@pytest.mark.parametrize(
    ("answer", "tries"),
    [
        (UNAVAILABLE, 6),
        (UNAUTHORIZED, 1),
        ((503, {"error": "not_configured", "message": "Set it."}, {}), 1),
        (
            (429, {"error": "too_many_requests", "message": "Spent.", "retry_after_ms": 10**7}, {}),
            1,
        ),
    ],
)
def test_post_gives_up(capsys, answer, tries):
    with http_server(answer) as server:
        done = in_process(capsys, "post", *EVENT, RELAY_URL=server.url, RELAY_TOKEN="t")
    assert done.status == 1
    assert len(server.received) == tries


def test_a_call_that_is_not_idempotent_is_sent_once():
    async def rotate(url):
        async with Relay(url, "token") as relay:
            await relay.rotate_app("shop")

    with http_server(None) as server, pytest.raises(Unreachable):
        asyncio.run(rotate(server.url))
    assert len(server.received) == 1


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["--token", " "], {"RELAY_ADMIN_TOKEN": "t"}, "--token is empty"),
        (["--url", ""], {}, "--url is empty"),
        ([], {"RELAY_TOKEN": ""}, "RELAY_TOKEN is set but empty"),
        ([], {"RELAY_TOKEN": "Bearer t"}, "without the word Bearer"),
        ([], {"RELAY_TOKEN": KEY}, "an app's key"),
        ([], {"RELAY_KEY": KEY}, "set both RELAY_APP and RELAY_KEY"),
    ],
)
def test_a_mistaken_credential_is_named(capsys, arguments, env, cause):
    with http_server(UNAUTHORIZED) as server:
        assert cause in in_process(capsys, "events", *arguments, RELAY_URL=server.url, **env).stderr


def test_a_reader_with_both_a_token_and_a_key_sends_the_token(capsys):
    with http_server((200, {"sources": []}, {})) as server:
        both = {"RELAY_TOKEN": "t", "RELAY_APP": "a", "RELAY_KEY": KEY}
        in_process(capsys, "sources", RELAY_URL=server.url, **both)
    assert server.received[0].headers["authorization"] == "Bearer t"
