"""What `relay forward --slack` makes of a server's answers, and of its own options."""

import asyncio
import json
import re
from contextlib import aclosing

import httpx
import pytest
from slack_sdk.signature import SignatureVerifier

from relay.sources.slack_live import COMMAND
from relay_cli.forwarding.slack_server import SlackServer
from relay_cli.forwarding.target import LocalServer
from relay_client.slack.apps import AppDown, AppFailed
from relay_client.streams.live import Deadline, LiveRequest
from tests.support.receiver import unused_port
from tests.support.slack_api import live_event
from tests.support.stand_ins import http_server, in_process

EVENT = live_event("team_join", text="注 \ud83d")
OK = (200, "", {})


def handle(url, repeats=0):
    async def run():
        async with aclosing(LocalServer(httpx.URL(url))) as server:
            await SlackServer(server, "secret", print, lambda *_: None).handle(EVENT, repeats)

    asyncio.run(run())


@pytest.mark.parametrize(("repeats", "header"), [(0, None), (2, "2")])
def test_an_event_is_signed_and_only_a_repeat_is_marked_as_one(repeats, header):
    with http_server(OK) as server:
        handle(server.url, repeats)
    [request] = server.received
    assert json.loads(request.body) == EVENT
    assert SignatureVerifier("secret").is_valid_request(request.body, request.headers)
    assert request.headers.get("x-slack-retry-num") == header


@pytest.mark.parametrize(
    "answer", [(404, {"error": "unhandled request"}, {}), (500, "", {"X-Slack-No-Retry": "1"})]
)
def test_an_event_that_the_app_does_not_want_is_not_tried_again(answer):
    with http_server(answer) as server:
        handle(server.url)
    assert len(server.received) == 1


@pytest.mark.parametrize("answer", [(500, "", {}), (404, "", {}), None])
def test_a_failure_counts_against_the_event_if_the_server_works_otherwise(answer):
    with http_server(answer, OK) as server, pytest.raises(AppFailed):
        handle(server.url)


@pytest.mark.parametrize(
    ("status", "words", "may_have_run"),
    [(401, "SLACK_SIGNING_SECRET", False), (404, "the URL's path", False), (503, "503", True)],
)
def test_a_server_that_takes_nothing_counts_as_down(status, words, may_have_run):
    with http_server((status, "", {})) as server, pytest.raises(AppDown, match=words) as down:
        handle(server.url)
    assert down.value.may_have_run == may_have_run


def test_a_try_that_could_not_connect_is_not_one_that_may_have_run():
    with pytest.raises(AppDown) as down:
        handle(f"http://127.0.0.1:{unused_port()}")
    assert not down.value.may_have_run


def a_command(name):
    return LiveRequest(COMMAND, {"command": name}, Deadline(60))


def arrivals(*requests):
    """Return the bodies in the order in which a server gets them, if all are forwarded at once.

    The server answers a check at once, but nothing else until it has every request.
    """
    bodies, everyone = [], asyncio.Barrier(len(requests))

    async def answer(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        bodies.append(body.decode())
        if body != b"ssl_check=1":
            await everyone.wait()
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async def run():
        async with asyncio.timeout(10), await asyncio.start_server(answer, "127.0.0.1") as local:
            url = httpx.URL(f"http://127.0.0.1:{local.sockets[0].getsockname()[1]}")
            async with aclosing(LocalServer(url)) as server:
                app = SlackServer(server, "secret", print, lambda *_: None)
                await asyncio.gather(*(app.respond(request, 0) for request in requests))

    asyncio.run(run())
    return bodies


def test_nothing_that_could_keep_the_server_busy_comes_between_a_command_and_its_check():
    bodies = arrivals(a_command("a"), LiveRequest("event", {}, None), a_command("b"))
    assert bodies == ["ssl_check=1", "command=a", "{}", "ssl_check=1", "command=b"]


@pytest.mark.parametrize(
    ("options", "env", "words"),
    [
        (["--slack"], {"SLACK_BOT_TOKEN": " "}, "needs SLACK_BOT_TOKEN"),
        (["--slack"], {"SLACK_SIGNING_SECRET": ""}, "needs SLACK_SIGNING_SECRET"),
        (["--slack"], {"SLACK_BOT_TOKEN": "xapp-1"}, "an app-level token"),
        (["--slack"], {"SLACK_BOT_TOKEN": "xoxb-…"}, "Copy it again"),
        (["--slack"], {"SLACK_API_URL": "ftp://localhost"}, "SLACK_API_URL must look like"),
        (["--slack", "--hear", "message"], {}, "--hear cannot have message. It takes app_mention"),
        (["--slack", "--hear", "none,app_mention"], {}, "cannot go with an event"),
        (["--slack", "--channel", "general"], {}, "must be a channel's id"),
        (["--slack", "--after", "0"], {}, "--slack cannot go with"),
        (["--hear", "app_mention"], {}, "go with --slack"),
    ],
)
def test_bad_input_is_refused_with_its_cause(capsys, tmp_path, options, env, words):
    nowhere = "http://127.0.0.1:1"
    usual = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_SIGNING_SECRET": "s", "SLACK_API_URL": nowhere}
    usual |= {"RELAY_URL": nowhere, "RELAY_TOKEN": "t", "XDG_STATE_HOME": str(tmp_path)}
    done = in_process(capsys, "forward", nowhere, *options, **usual | env)
    assert done.status == 2
    assert words in done.stderr
