"""The Bolt handlers with real slack_bolt, against a relay that says what the test tells it to."""

import asyncio
import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from slack_bolt import App

from relay_client import Misconfigured, Refused, retrying
from relay_client.bolt import AsyncRelayHandler, RelayHandler
from relay_client.slack import dispatcher, web_api
from relay_client.streams import live
from tests.support.bolt_apps import FLAVOURS, Bolt
from tests.support.callers import eventually
from tests.support.slack_api import BOT, ORGANISATION, TEAM, Slack, live_event
from tests.support.stand_ins import hello, http_server, query_of, websocket_server


class ScriptedRelay:
    def __init__(self, cursor):
        self.cursor, self.seq, self.senders = cursor, 0, {}
        self.answers = queue.Queue()
        self.left_ms = 2500  # of any request that it is asked about
        self.refusals = []  # for the next tries of the live socket
        self.hello = hello() | {"acks": True, "heard": ["app_mention", "message.channels"]}

    def script(self, send, connection):
        self.senders["live" in query_of(connection.request.path)] = send
        send(self.hello)
        for message in connection:
            if (frame := json.loads(message))["type"] == "check":
                send({"type": "open", "id": frame["id"], "left_ms": self.left_ms})
            elif frame["type"] != "ack":
                self.answers.put(frame)

    def refuse(self, connection, request):
        if self.refusals and "live" in query_of(request.path):
            status, code = self.refusals.pop()
            return connection.respond(status, json.dumps({"error": code, "message": "It is off."}))
        return None

    def ring(self, said):
        self.seq += 1
        bell = {"channel": said["channel"], "ts": said["ts"]}
        bell |= {"self": BOT} if said["user"] == BOT else {}
        self.senders[False](
            {"type": "bell", "bell": bell, "seq": self.seq, "cursor": f"{self.seq}.e"}
        )

    def command(self, text=""):
        payload = {"command": "/do", "text": text, "user_id": "U0PERSON", "team_id": "T0TEST"}
        self.pass_on("command", payload, text)

    def pass_on(self, kind, payload, request_id="id"):
        self.senders[True]({"type": "live", "id": request_id, "kind": kind, "payload": payload})

    def reply_to(self, kind, payload):
        self.pass_on(kind, payload)
        return self.answers.get(timeout=15)["type"]

    def has_finished(self):
        saved = json.loads(self.cursor.read_text())
        return saved["cursor"].startswith(f"{self.seq}.") and not saved["unfinished"]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(dispatcher, "RETRY_WAITS_SEC", (0, 0))
    monkeypatch.setattr(dispatcher, "POLL_SEC", 0.01)
    monkeypatch.setattr(dispatcher, "HEAD_START_SEC", 0.01)
    monkeypatch.setattr(web_api, "FIRST_WAIT_SEC", 0.001)
    monkeypatch.setattr(retrying, "FIRST_WAIT_SEC", 0.01)
    monkeypatch.setattr(live, "OFF_WAIT_SEC", 0.01)


@pytest.fixture
def slack():
    with Slack() as slack:
        yield slack


@pytest.fixture
def relay(tmp_path):
    relay = ScriptedRelay(tmp_path / "cursor")
    with websocket_server(relay.script, process_request=relay.refuse) as relay.url:
        yield relay


@pytest.fixture(params=FLAVOURS)
def flavour(request):
    return request.param


@pytest.fixture
def bolt(flavour, slack):
    return Bolt(flavour, slack)


@contextmanager
def connected(bolt, relay, slack):
    """Once the first catching up has read its one conversation, so that only bells bring more."""
    with bolt.running(url=relay.url, token="t", cursor=relay.cursor, channels=["C0ONE"]):
        eventually(slack.reads)
        yield


def on_message(flavour, slack, style, act):
    bolt = Bolt(flavour, slack, process_before_response=style == "before the response")
    listener = bolt.listener("message", lambda args: act(bolt, args))
    if style == "lazy":
        bolt.app.event("message")(ack=bolt.listener("ack"), lazy=[listener])
    else:
        bolt.app.event("message")(listener)
    return bolt


STYLES = pytest.mark.parametrize("style", ["plain", "lazy", "before the response"])


@STYLES
def test_the_cursor_moves_only_after_the_listener_has_finished(flavour, slack, relay, style):
    release, calls = threading.Event(), []

    def only_the_first_waits(bolt, args):
        calls.append(args)
        return bolt.until(release) if len(calls) == 1 else None

    def saved_once_the_second_has_finished():
        saved = json.loads(relay.cursor.read_text())
        return len(saved["seen"]) == 2 and len(saved["unfinished"]) < 2 and saved

    with connected(on_message(flavour, slack, style, only_the_first_waits), relay, slack):
        relay.ring(first := slack.say("C0ONE"))
        eventually(lambda: calls)
        relay.ring(slack.say("C0ONE"))
        held = eventually(saved_once_the_second_has_finished)
        release.set()
        eventually(relay.has_finished)
    assert held["cursor"].startswith("0.")
    assert [job["bell"]["ts"] for job in held["unfinished"]] == [first["ts"]]


@pytest.mark.parametrize(
    ("style", "fault"),
    [("plain", "ratelimited"), ("lazy", "hang up"), ("before the response", 503)],
)
def test_a_reply_that_slack_failed_is_made_again(flavour, slack, relay, style, fault, monkeypatch):
    monkeypatch.setattr(web_api, "DEFAULT_RETRY_AFTER_SEC", 0.01)
    bolt = on_message(flavour, slack, style, lambda bolt, args: args.say("Heard you."))
    slack.fail("chat.postMessage", fault)
    with connected(bolt, relay, slack):
        relay.ring(slack.say("C0ONE"))
        eventually(relay.has_finished)
    assert len(slack.posted) == 1


@pytest.mark.parametrize(
    "act",
    [lambda bolt, args: args.say("Heard you."), lambda bolt, args: open("")],  # noqa: PTH123, SIM115
)
def test_any_other_failure_goes_to_the_apps_error_handler_once(flavour, slack, relay, act):
    bolt = on_message(flavour, slack, "plain", act)
    errors = []

    async def note(error):
        errors.append(error)

    bolt.app.error(note if bolt.is_async else lambda error: errors.append(error))
    slack.fail("chat.postMessage", "is_archived")
    with connected(bolt, relay, slack):
        relay.ring(slack.say("C0ONE"))
        eventually(relay.has_finished)
    assert len(errors) == 1


@pytest.mark.parametrize("fault", ["internal_error", "hang up"])
def test_a_message_is_not_lost_when_bolts_own_check_of_the_token_fails(slack, relay, fault):
    bolt = on_message("async", slack, "plain", lambda bolt, args: None)
    with connected(bolt, relay, slack):
        slack.fail("auth.test", fault)
        relay.ring(slack.say("C0ONE"))
        eventually(relay.has_finished)
    assert len(bolt.heard) == 1


def test_reading_outlasts_broken_connections_and_gateways_pages(flavour, slack, relay):
    bolt = on_message(flavour, slack, "plain", lambda bolt, args: None)
    with connected(bolt, relay, slack):
        slack.fail("conversations.history", "hang up", 502, 200)
        relay.ring(slack.say("C0ONE"))
        eventually(relay.has_finished)
    assert len(bolt.heard) == 1


def test_a_rate_limit_is_waited_out_for_as_long_as_slack_asks(flavour, slack, relay, caplog):
    with connected(Bolt(flavour, slack), relay, slack):
        slack.fail("conversations.history", ("ratelimited", 7))
        relay.ring(slack.say("C0ONE"))
        eventually(lambda: "ratelimited" in caplog.text)
    assert "Trying again in 7 s." in caplog.text


@pytest.mark.parametrize("ignoring", [True, False])
def test_its_own_posts_are_read_only_for_an_app_that_wants_them(flavour, slack, relay, ignoring):
    bolt = Bolt(flavour, slack, ignoring_self_events_enabled=ignoring)
    bolt.app.event("message")(bolt.listener("message"))
    with connected(bolt, relay, slack):
        slack.calls.clear()
        relay.ring(slack.say("C0ONE", user=BOT))
        eventually(relay.has_finished)
    assert len(slack.reads()) == len(bolt.heard) == (0 if ignoring else 1)


def test_a_command_does_not_wait_behind_a_backlog(flavour, slack, relay):
    began, release = [], threading.Event()
    bolt = on_message(
        flavour, slack, "plain", lambda bolt, _: began.append(1) or bolt.until(release)
    )
    bolt.app.command("/do")(bolt.listener("command", lambda args: args.ack("Done.")))
    with connected(bolt, relay, slack):
        for _ in range(7):
            relay.ring(slack.say("C0ONE"))
        eventually(lambda: len(began) == 5)  # as many as Bolt has threads
        relay.command()
        answer = relay.answers.get(timeout=15)
        release.set()
    assert answer["body"] == "Done."


@pytest.mark.parametrize(
    ("acked", "body"),
    [("", None), ("{braces}", "{braces}"), ({"text": "注 \ud83d"}, {"text": "注 \ud83d"})],
)
def test_an_ack_is_the_answer(slack, relay, acked, body):
    bolt = Bolt("sync", slack)
    bolt.app.command("/do")(bolt.listener("command", lambda args: args.ack(acked)))
    with connected(bolt, relay, slack):
        relay.command("one")
        assert relay.answers.get(timeout=15) == {"type": "answer", "id": "one", "body": body}


def test_an_answer_that_is_too_large_is_reported_and_not_sent(slack, relay, caplog):
    bolt = Bolt("sync", slack)
    act = lambda args: args.ack("x" * int(args.body["text"]))  # noqa: E731
    bolt.app.command("/do")(bolt.listener("command", act))
    with connected(bolt, relay, slack):
        relay.command("262144")
        eventually(lambda: "was not sent" in caplog.text)
        relay.command("262000")
        assert relay.answers.get(timeout=15)["id"] == "262000"


def test_a_command_past_its_deadline_does_not_run(bolt, slack, relay, caplog):
    bolt.app.command("/do")(bolt.listener("command", lambda args: args.ack()))
    relay.left_ms = 0
    with connected(bolt, relay, slack):
        relay.command()
        assert relay.answers.get(timeout=15)["type"] == "decline"
    assert bolt.heard == []
    assert "deadline has passed" in caplog.text


@pytest.mark.parametrize(("acks_in_middleware", "runs"), [(False, 0), (True, 1)])
def test_a_command_that_waited_too_long_for_a_thread_runs_only_if_it_was_acked(
    slack, relay, monkeypatch, acks_in_middleware, runs
):
    release, threads, submitted = threading.Event(), ThreadPoolExecutor(1), []
    bolt = Bolt("sync", slack, listener_executor=threads)
    bolt.app.command("/do")(bolt.listener("command"))
    bolt.app.use(lambda ack, next: (ack() if acks_in_middleware else None, next())[1])
    bolt.app._listeners[0].ack_timeout = 0.3
    threads.submit(release.wait, 20)
    submit = threads.submit
    monkeypatch.setattr(threads, "submit", lambda call: submitted.append(submit(call)))
    with connected(bolt, relay, slack):
        relay.command()
        eventually(lambda: relay.answers.qsize() if acks_in_middleware else submitted)
        monkeypatch.setattr(live.Deadline, "left", lambda deadline: 0)
        release.set()
        threads.shutdown()
    assert len(bolt.heard) == runs


def test_a_command_that_is_running_when_the_app_stops_is_still_answered(bolt, slack, relay):
    began, release = threading.Event(), threading.Event()
    waits = bolt.listener("middleware", lambda args: began.set() or bolt.until(release))

    async def waiting_async(args):
        await waits(args)
        await args.next()

    bolt.app.use(waiting_async if bolt.is_async else lambda args: waits(args) or args.next())
    bolt.app.command("/do")(bolt.listener("command", lambda args: args.ack("Done.")))
    with connected(bolt, relay, slack):
        relay.command()
        assert began.wait(15)
        threading.Timer(0.1, release.set).start()
    assert relay.answers.get(timeout=15)["body"] == "Done."


def test_an_event_that_slack_sends_again_runs_once(bolt, slack, relay):
    bolt.app.event("team_join")(bolt.listener("join"))
    joined = live_event("team_join", user={"id": "U0NEW"})
    with connected(bolt, relay, slack):
        assert [relay.reply_to("event", joined) for _ in range(2)] == ["answer", "answer"]
        eventually(lambda: bolt.heard)
    assert len(bolt.heard) == 1


def test_an_event_without_a_listener_is_not_left_for_slack_to_send_again(bolt, slack, relay):
    with connected(bolt, relay, slack):
        assert relay.reply_to("event", live_event("team_join")) == "answer"


HERE, THERE = {"id": TEAM}, {"id": "T0OTHER"}
GUEST = {"id": "U0GUEST", "team_id": "T0OTHER"}
ELSEWHERE = {"authorizations": [{"team_id": "T0OTHER", "user_id": "U0ITS", "is_bot": True}]}
SHORTCUT = {"type": "shortcut", "callback_id": "do"}
MODAL = {"type": "view_submission", "view": {"type": "modal", "app_installed_team_id": TEAM}}


def acking(slack):
    bolt = Bolt("sync", slack)
    bolt.app.use(lambda body, ack: bolt.heard.append(body) or ack())
    return bolt


@pytest.mark.parametrize(
    ("kind", "payload", "runs"),
    [
        ("command", {"command": "/do", "team_id": "T0OTHER"}, False),
        ("interactive", SHORTCUT | {"team": THERE, "user": GUEST}, False),
        ("interactive", SHORTCUT | {"team": None, "user": GUEST}, False),
        ("event", live_event("team_join") | ELSEWHERE, False),
        # In a Slack Connect channel:
        ("interactive", SHORTCUT | {"team": HERE, "user": GUEST}, True),
        ("interactive", MODAL | {"team": THERE, "user": GUEST}, True),
        ("event", live_event("pin_added") | {"team_id": "T0OTHER"}, True),
    ],
)
def test_a_request_for_another_workspace_does_not_run(slack, relay, caplog, kind, payload, runs):
    with connected(bolt := acking(slack), relay, slack):
        assert relay.reply_to(kind, payload) == ("answer" if runs else "decline")
    assert bolt.heard == [payload] * runs
    assert ("meant for T0OTHER, and this app's token is for T0TEST" in caplog.text) != runs


@pytest.mark.parametrize(
    ("enterprise", "reply"), [(ORGANISATION, "answer"), ("E0OTHER", "decline"), ("", "decline")]
)
def test_an_organisations_token_serves_its_own_workspaces(slack, relay, enterprise, reply):
    slack.teams = {TEAM: ["C0ONE"]}
    command = {"command": "/do", "team_id": "T0SECOND", "enterprise_id": enterprise}
    with connected(acking(slack), relay, slack):
        assert relay.reply_to("command", command) == reply


def test_a_bolt_whose_internals_differ_is_refused(bolt, monkeypatch):
    lazy = bolt.app.listener_runner.lazy_listener_runner
    monkeypatch.setattr(lazy, "start", lambda listener, request: None)
    with pytest.raises(Misconfigured, match=r"lazy_listener_runner\.start differs"):
        AsyncRelayHandler(bolt.app, url="127.0.0.1:1", token="t")


def test_a_handler_can_be_made_twice_for_one_app(bolt, slack, relay):
    for _ in range(2):
        with connected(bolt, relay, slack):
            assert True in relay.senders


@pytest.mark.parametrize("refusal", [(503, "not_configured"), (403, "forbidden")])
def test_a_refused_live_socket_is_reported_once_and_tried_again(slack, relay, caplog, refusal):
    relay.refusals = [refusal] * 3
    with connected(Bolt("sync", slack), relay, slack):
        eventually(lambda: True in relay.senders)
    assert caplog.text.count("It is off. Commands") == 1


@pytest.mark.parametrize("lacking", ["acks", "heard"])
def test_starting_raises_when_the_relay_is_too_old(slack, relay, lacking):
    del relay.hello[lacking]
    with pytest.raises(Misconfigured, match="relay is too old"):
        RelayHandler(Bolt("sync", slack).app, url=relay.url, token="t", cursor=None).connect()


def test_starting_raises_when_the_relay_refuses_the_token(bolt, tmp_path):
    with http_server((401, {"error": "unauthorized", "message": "No."}, {})) as server:
        options = {"url": server.url, "token": "t", "cursor": tmp_path / "cursor"}
        with pytest.raises(Refused, match="No"):
            if bolt.is_async:
                asyncio.run(AsyncRelayHandler(bolt.app, **options).start_async())
            else:
                RelayHandler(bolt.app, **options).start()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"token": "t"}, "Set RELAY_URL"),
        ({"url": "127.0.0.1:1", "token": " "}, "Set RELAY_TOKEN"),
        ({"url": "127.0.0.1:1", "token": "xapp-1"}, "a token of Slack's"),
        ({"url": "127.0.0.1:1", "token": "t"}, "no bot token"),
    ],
)
def test_what_is_missing_is_named(monkeypatch, options, words):
    for name in ("RELAY_URL", "SLACK_BOT_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(Misconfigured, match=words):
        RelayHandler(App(authorize=lambda: None, name="test"), **options)
