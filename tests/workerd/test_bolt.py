"""Real Bolt apps on a real relay. Only Slack is a stand-in."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, aclosing

import pytest

from relay_client import Relay
from relay_client.streams import Position, Stream
from tests.support.bolt_apps import FLAVOURS, Bolt, app_of
from tests.support.callers import eventually
from tests.support.slack_api import (
    BUTTON,
    COMMAND,
    ERRORS,
    MENTION,
    MODAL,
    PERSON,
    Slack,
    live_event,
    mention_of,
    send,
    submit,
)
from tests.support.workerd import ROOT, Background, environment

SETTINGS = {
    "RELAY_SLACK_BELLS": "message,edit,delete,reaction",
    "RELAY_SLACK_LIVE": True,
    "RELAY_RETENTION_SEC": 2,
}
NOT_REBUILT = ("token", "event_context", "event_id")


@pytest.fixture(scope="module")
def own(pool):
    with pool.lend(SETTINGS) as relay:
        yield relay


@pytest.fixture
def slack():
    with Slack() as slack:
        yield slack


def on(relay, cursor=None, **options):
    return {"url": relay.url, "token": relay.token("user"), "cursor": cursor} | options


def without(names, fields):
    return {name: value for name, value in fields.items() if name not in names}


@pytest.fixture(scope="class", params=FLAVOURS)
def day(request, own):
    """Everything happens once. Gives the app, what Slack sent, and what Slack was answered."""
    with Slack() as slack, (bolt := app_of(request.param, slack)).running(**on(own)):
        sent = {}

        def happen(name, event):
            sent[name] = send(own, event)
            eventually(lambda: bolt.bodies(name))

        happen("message", said := slack.say("C0PRIVATE"))
        happen("reaction", slack.react(said))
        happen("edit", slack.edit(said, "hello again"))
        happen("deletion", slack.delete(said))
        send(own, mention := slack.say("C0ONE", MENTION))
        happen("mention", mention_of(mention))
        send(own, slack.posted[0])
        home = {"type": "app_home_opened", "user": PERSON, "channel": "D0DIRECT", "tab": "home"}
        happen("home", home | {"event_ts": said["ts"], "view": {"type": "home", "blocks": []}})
        sent |= {"command": COMMAND, "button": BUTTON, "modal": MODAL}
        answers = {name: submit(own, sent[name]) for name in ("command", "button", "modal")}
        eventually(lambda: bolt.bodies("modal"))
    return bolt, sent, answers


class TestOneApp:
    @pytest.mark.parametrize("name", ["message", "mention", "reaction"])
    def test_a_rebuilt_envelope_is_slacks_own(self, day, name):
        bolt, sent, _ = day
        assert without(NOT_REBUILT, bolt.bodies(name)[0]) == without(NOT_REBUILT, sent[name])

    @pytest.mark.parametrize(("name", "known"), [("edit", ["user"]), ("deletion", [])])
    def test_a_change_lacks_only_what_the_message_was_before(self, day, name, known):
        bolt, sent, _ = day
        event = sent[name]["event"]
        previous = {field: event["previous_message"][field] for field in ("type", "ts", *known)}
        assert bolt.bodies(name)[0]["event"] == event | {"previous_message": previous}

    @pytest.mark.parametrize("name", ["home", "command", "button", "modal"])
    def test_a_live_request_comes_whole(self, day, name):
        bolt, sent, _ = day
        assert bolt.bodies(name) == [sent[name]]

    def test_no_listener_runs_twice_or_for_the_apps_own_post(self, day):
        bolt, sent, _ = day
        assert sorted(name for name, _ in bolt.heard) == sorted([*sent, "message"])

    def test_a_commands_ack_is_slacks_response(self, day):
        assert day[2]["command"].text == COMMAND["text"]

    def test_a_buttons_ack_is_an_empty_200(self, day):
        assert day[2]["button"].raise_for_status().text == ""

    def test_a_modal_gets_its_errors(self, day):
        assert day[2]["modal"].json() == ERRORS


def chatter(slack, thread):
    top = slack.say("C0TWO")
    return [
        top,
        slack.say("C0TWO", thread_ts=top["ts"]),
        *(slack.say("C0ONE", thread_ts=thread) for _ in range(3)),
        *(slack.say(channel) for channel in ("C0ONE", "C0PRIVATE", "C0GROUP", "D0DIRECT")),
    ]


def handled(bolt):
    return sorted((body["event"] for body in bolt.bodies("message")), key=lambda event: event["ts"])


def test_stopped_for_longer_than_the_retention_it_handles_each_message_once(own, slack, tmp_path):
    apps = {flavour: app_of(flavour, slack) for flavour in FLAVOURS}

    def run_both():
        with ExitStack() as stack:
            for flavour, bolt in apps.items():
                stack.enter_context(bolt.running(**on(own, tmp_path / flavour)))
            said.append(send(own, slack.say("C0ONE"))["event"])
            eventually(lambda: all(len(handled(bolt)) >= len(said) for bolt in apps.values()))

    said = []
    run_both()
    said += [send(own, event)["event"] for event in chatter(slack, said[0]["ts"])]
    eventually(lambda: own.get("/health")["oldest"] is None)
    slack.fail("conversations.history", ("ratelimited", 1), "internal_error")
    slack.fail("conversations.replies", 503)
    run_both()
    assert {flavour: handled(bolt) for flavour, bolt in apps.items()} == dict.fromkeys(apps, said)


def test_with_two_listeners_each_command_is_answered_once(own, slack):
    first, second = (app_of(flavour, slack) for flavour in FLAVOURS)
    with first.running(**on(own, events=[])), second.running(**on(own, events=[])):
        answers = [submit(own, COMMAND | {"text": text}).text for text in "abcd"]
        eventually(lambda: len(first.heard + second.heard) >= 4)
    assert answers == list("abcd")
    assert sorted(body["text"] for _, body in first.heard + second.heard) == list("abcd")


def test_with_no_listener_the_person_is_told(own):
    assert "offline" in submit(own, COMMAND).json()["text"]


def test_with_a_slow_listener_the_person_is_told_while_it_still_runs(own, slack):
    bolt, release = Bolt("sync", slack), threading.Event()
    bolt.app.command("/order")(bolt.listener("command", lambda args: bolt.until(release)))
    with bolt.running(**on(own, events=[])):
        answer = submit(own, COMMAND)
        assert bolt.heard == []
        release.set()
        eventually(lambda: bolt.heard)
    assert "offline" in answer.json()["text"]


def test_what_was_said_while_the_relay_was_down_is_handled_once(own, slack, tmp_path):
    """One app runs throughout and one is restarted. Neither is told of a gap."""

    def saved():
        return json.loads((tmp_path / "cursor").read_text())["cursor"] or ""

    running, restarted = (app_of(flavour, slack) for flavour in FLAVOURS)
    for channel in ("C0PRIVATE", "C0GROUP", "D0DIRECT"):  # so that the relay knows each kind
        send(own, slack.say(channel))
    with running.running(**on(own, catch_up_sec=0.5)):
        with restarted.running(**on(own, tmp_path / "cursor")):
            said = [send(own, slack.say("C0ONE"))["event"]]
            eventually(lambda: saved().startswith(f"{own.get('/health')['latest']}."))
        own.stop()
        said += chatter(slack, said[0]["ts"])
        own.start()
        with own.socket(f"/ws?after={saved()}") as socket:
            assert not socket.hello["gap"]
        with restarted.running(**on(own, tmp_path / "cursor")):
            send(own, said[1])  # Slack's last retry
            said.append(send(own, slack.say("C0ONE"))["event"])
            eventually(lambda: min(len(running.heard), len(restarted.heard)) >= len(said))
    assert handled(running) == said
    assert handled(restarted) == said


def test_by_default_an_app_of_mentions_and_direct_messages_gets_no_others(own, slack):
    own.probe("erase")  # so that the relay has seen no kind yet
    bolt = app_of("sync", slack)
    with bolt.running(**on(own, catch_up_sec=0.1)):
        slack.say("C0ONE", "Slack does not send this one")
        send(own, mention_of(slack.say("C0ONE", MENTION)))
        send(own, direct := slack.say("D0DIRECT"))
        last = slack.say("D0DIRECT", "Catching up finds this after the channels' messages")
        eventually(lambda: last in handled(bolt) and bolt.bodies("mention"))
    assert handled(bolt) == [direct, last]


def test_a_stream_over_sse_is_told_which_kinds_slack_sends(own, slack):
    told = []

    async def listen():
        async with Relay(own.url, own.token("user")) as relay:
            stream = Stream(
                relay.session, "bell", transport="sse", on_heard=lambda *a: told.append(a)
            )
            async with aclosing(stream.steps(Position())) as steps:
                await anext(steps)
                await asyncio.to_thread(send, own, slack.say("D0DIRECT"))
                await anext(steps)

    own.probe("erase")
    asyncio.run(listen())
    assert [heard for heard, _ in told] == [[], ["message.im"]]


def test_an_event_that_comes_during_a_restart_arrives_by_slacks_retry(own, slack):
    bolt, joined = app_of("sync", slack), live_event("team_join", user={"id": "U0NEW"})
    with bolt.running(**on(own, events=[])):
        pass
    own.evict()
    assert own.slack(joined).status_code == 503
    with bolt.running(**on(own, events=[])):
        assert own.slack(joined).status_code == 200
        assert eventually(lambda: bolt.bodies("join")) == [joined]


def test_a_notice_reaches_its_listener_without_its_text(own, slack):
    with (bolt := app_of("sync", slack)).running(**on(own, events=[])):
        send(own, slack.say("C0ONE", "has joined the channel", subtype="channel_join"))
        [notice] = eventually(lambda: bolt.bodies("notice"))
    assert notice["event"]["user"] == PERSON
    assert notice["event"]["text"] == ""


def test_a_workflow_step_gets_its_inputs_and_is_acked_only_by_the_app(own, slack):
    bolt, inputs, acked = Bolt("sync", slack), {"message": {"channel_id": "C0ONE"}}, []

    def step(args):
        time.sleep(0.3)
        acked.append(args.event["inputs"])
        args.ack()

    bolt.app.function("note", auto_acknowledge=False)(step)
    about = {"function": {"callback_id": "note"}, "function_execution_id": "Fx1"}
    sent = live_event("function_executed", inputs=inputs, **about)
    with bolt.running(**on(own, events=[])):
        assert own.slack(sent).status_code == 200
        assert acked == [inputs]


def test_with_handlers_for_two_workspaces_each_command_goes_to_its_own(own, slack):
    with Slack() as other:
        other.team = "T0OTHER"
        apps = {each.team: app_of("sync", each) for each in (slack, other)}
        with ExitStack() as stack:
            for bolt in apps.values():
                stack.enter_context(bolt.running(**on(own, events=[])))
            answers = [submit(own, COMMAND | {"team_id": t, "text": t}).text for t in apps]
            eventually(lambda: all(bolt.heard for bolt in apps.values()))
    assert answers == list(apps)
    for team, bolt in apps.items():
        assert [body["team_id"] for body in bolt.bodies("command")] == [team]


SLOW_APP = """
import asyncio, os, signal, sys, time
from slack_bolt import App
from slack_sdk import WebClient
from relay_client.bolt import AsyncRelayHandler, RelayHandler

app = App(client=WebClient("xoxb-test", base_url=os.environ["SLACK_API_URL"]))

@app.message()
def slow():
    print("began", file=sys.stderr, flush=True)
    time.sleep(0.5)
    print("finished", flush=True)

if "own handler" in sys.argv:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
if "async" in sys.argv:
    asyncio.run(AsyncRelayHandler(app).start_async())
else:
    RelayHandler(app).start()
sys.exit("start() returned")
"""


@pytest.mark.parametrize(("way", "status"), [("sync", 0), ("async", 0), ("own handler", 7)])
def test_sigterm_lets_a_running_listener_finish(own, slack, tmp_path, way, status):
    env = environment(own, SLACK_API_URL=slack.base_url)
    send(own, slack.say("C0ONE"))  # so that catching up, which shows that it is ready, reads this
    with Background(tmp_path, sys.executable, "-c", SLOW_APP, way, env=env) as app:
        eventually(lambda: slack.reads() or app.process.poll() is not None)
        send(own, slack.say("C0ONE"))
        app.wait_to_say("began")
        assert app.stop() == status, app.said
    assert app.lines == ["finished"]
    assert json.loads((tmp_path / "slack.cursor").read_text())["unfinished"] == []


def test_the_oldest_bolt_that_is_allowed_has_its_listeners_followed(tmp_path):
    """Every other test runs on the newest."""
    oldest = re.search(r"slack_bolt>=([\d.]+)", (ROOT / "pyproject.toml").read_text())[1]
    install = ["pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    install += ["--target", tmp_path, f"slack_bolt=={oldest}"]
    subprocess.run([sys.executable, "-m", "uv", *install], check=True)
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    chosen = "reply_that_slack_failed or cursor_moves_only or waited_too_long"
    pytest_on_it = (
        "import sys, pytest, slack_bolt; assert slack_bolt.__file__.startswith(sys.argv[1]); "
        "sys.exit(pytest.main(sys.argv[2:]))"
    )
    command = [
        sys.executable,
        "-c",
        pytest_on_it,
        tmp_path,
        "tests/unit/test_bolt.py",
        "-k",
        chosen,
    ]
    command += ["--basetemp", tmp_path / "temporary", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
