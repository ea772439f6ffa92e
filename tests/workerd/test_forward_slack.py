"""`relay forward --slack`, between a real relay and real Bolt servers. Only Slack is a stand-in."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import HTTPServer
from pathlib import Path

import pytest
from slack_bolt.app import app as bolts

from tests.support import slack_api
from tests.support.bolt_apps import app_of
from tests.support.callers import DEFAULT_LIMITS, SECRETS, eventually
from tests.support.receiver import unused_port
from tests.support.slack_api import (
    BUTTON,
    COMMAND,
    ERRORS,
    MENTION,
    MODAL,
    Slack,
    live_event,
    mention_of,
    send,
    submit,
)
from tests.support.tools import node_module
from tests.support.workerd import RELAY, Background, environment

SETTINGS = DEFAULT_LIMITS | {
    "RELAY_SLACK_BELLS": "message,reaction",
    "RELAY_SLACK_LIVE": True,
    "RELAY_RETENTION_SEC": 1,
}


@pytest.fixture(scope="module")
def own(pool):
    with pool.lend(SETTINGS) as relay:
        yield relay


class Setup:
    """One app's port, cursor and workspace, which outlive each of its processes."""

    def __init__(self, relay, slack, folder):
        self.slack, self.folder, self.port = slack, folder, unused_port()
        self.env = environment(
            relay,
            SLACK_BOT_TOKEN="xoxb-test",
            SLACK_API_URL=slack.url,
            XDG_STATE_HOME=str(folder),
            PORT=str(self.port),
        )
        self._heard = []  # for each run of the app, a function that lists what it heard

    @contextmanager
    def forwarder(self, path="/slack/events"):
        command = (*RELAY, "forward", f"127.0.0.1:{self.port}{path}", "--slack", "--json")
        with Background(self.folder, *command, env=self.env) as forwarder:
            forwarder.wait_to_say("for bells")
            forwarder.wait_to_say("for live requests")
            yield forwarder

    @contextmanager
    def javascript(self):
        script = Path(slack_api.__file__).with_name("slack_app.cjs")
        env = self.env | {"NODE_PATH": str(node_module(""))}
        with Background(self.folder, "node", script, env=env) as app:
            app.wait_to_say("ready")
            self._heard.append(lambda: map(json.loads, app.lines))
            yield app

    @contextmanager
    def python(self):
        bolt = app_of("sync", self.slack, signing_secret=SECRETS["SLACK_SIGNING_SECRET"])
        self._heard.append(lambda: bolt.heard)
        with pytest.MonkeyPatch.context() as patch:  # It would listen on every interface.
            patch.setattr(
                bolts, "HTTPServer", lambda at, how: HTTPServer(("127.0.0.1", at[1]), how)
            )
            server = bolts.SlackAppDevelopmentServer(self.port, "/slack/events", bolt.app)._server
        with server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield
            server.shutdown()

    def bodies(self, name):
        return [body for run in self._heard for heard, body in run() if heard == name]

    def events(self, name):
        return [body["event"] for body in self.bodies(name)]


@pytest.fixture(scope="class", params=["javascript", "python"])
def day(request, own, tmp_path_factory):
    """Everything happens once. Gives the setup, what Slack sent, and what Slack was answered."""
    with Slack() as slack:
        setup = Setup(own, slack, tmp_path_factory.mktemp("day"))
        with getattr(setup, request.param)(), setup.forwarder() as setup.forwarded:
            said, mention = slack.say("C0PRIVATE"), slack.say("C0ONE", MENTION)
            sent = {"message": said, "reaction": slack.react(said), "mention": mention_of(mention)}
            for event in (*sent.values(), mention):
                send(own, event)
            eventually(lambda: slack.posted and len(setup.bodies("message")) == 2)
            sent |= {"command": COMMAND, "button": BUTTON, "modal": MODAL}
            answers = {name: submit(own, sent[name]) for name in ("command", "button", "modal")}
            eventually(lambda: setup.bodies("modal"))
    return setup, sent, answers


class TestOneApp:
    @pytest.mark.parametrize("name", ["message", "mention", "reaction"])
    def test_an_event_comes_once_as_slack_sent_it(self, day, name):
        setup, sent, _ = day
        assert setup.events(name).count(sent[name]) == 1

    @pytest.mark.parametrize("name", ["command", "button", "modal"])
    def test_a_live_request_comes_whole(self, day, name):
        setup, sent, _ = day
        assert setup.bodies(name) == [sent[name]]

    def test_a_commands_ack_is_slacks_response(self, day):
        assert day[2]["command"].text == COMMAND["text"]

    def test_a_buttons_ack_is_an_empty_200(self, day):
        assert day[2]["button"].raise_for_status().text == ""

    def test_a_modal_gets_its_errors(self, day):
        assert day[2]["modal"].json() == ERRORS

    def test_each_request_is_printed(self, day):
        assert sorted(json.loads(line)["kind"] for line in day[0].forwarded.lines) == [
            *("/order", "app_mention", "block_actions", "message", "message"),
            *("reaction_added", "view_submission"),
        ]

    def test_sigterm_counts_as_success(self, day):
        assert day[0].forwarded.process.returncode == 0


@pytest.fixture
def setup(own, tmp_path):
    with Slack() as slack:
        yield Setup(own, slack, tmp_path)


def test_no_message_is_missed_across_a_restart_a_kill_and_expired_bells(own, setup):
    said = []

    def say(*channels):
        said.extend(send(own, setup.slack.say(channel))["event"] for channel in channels)

    def until_handled():
        eventually(lambda: len(setup.bodies("message")) >= len(said))

    with setup.forwarder() as first:
        with setup.javascript():
            say("C0ONE")
            until_handled()
            eventually(lambda: first.lines)
        say("C0TWO", "D0DIRECT", "C0ONE")
        first.wait_to_say("Events wait for it")
        assert "offline" in submit(own, COMMAND).json()["text"]
        with setup.javascript():
            until_handled()
            eventually(lambda: len(first.lines) == len(said))
        say("C0ONE")
        eventually(lambda: first.said.count("Events wait for it") >= 2)
        first.process.kill()
    say("C0ONE", "C0TWO", "D0DIRECT")
    eventually(lambda: own.get("/health")["oldest"] is None)
    with setup.javascript(), setup.forwarder() as second:
        say("C0ONE")
        until_handled()
    assert setup.events("message")[:5] == said[:5]
    assert sorted(setup.events("message"), key=lambda event: event["ts"]) == said
    assert "may be lost" in second.said
    assert setup.bodies("command") == []


@pytest.mark.parametrize("frozen", ["forwarder", "app"])
def test_commands_that_were_reported_as_failed_do_not_run_later(own, setup, frozen):
    joined = live_event("team_join", user={"id": "U0NEW"})
    with setup.javascript() as app, setup.forwarder() as forwarder, ThreadPoolExecutor() as threads:
        process = (app if frozen == "app" else forwarder).process
        process.send_signal(signal.SIGSTOP)
        try:
            commands = [threads.submit(submit, own, COMMAND) for _ in range(2)]
            assert own.slack(joined).status_code == 503
            assert all("offline" in command.result().json()["text"] for command in commands)
        finally:
            process.send_signal(signal.SIGCONT)
        assert own.slack(joined).status_code == 200  # Slack's retry
        eventually(lambda: forwarder.said.count("was not run") == 2)
        assert submit(own, COMMAND | {"text": "in time"}).text == "in time"
    assert [body["text"] for body in setup.bodies("command")] == ["in time"]
    assert setup.bodies("join") == [joined]


def test_a_copy_whose_server_is_down_leaves_a_live_event_to_a_healthy_copy(own, setup):
    healthy, joined = app_of("sync", setup.slack), live_event("team_join", event_ts=time.time())
    options = {"url": own.url, "token": own.token("user"), "events": []}
    # The relay first asks the copy that connected last.
    with healthy.running(**options), setup.forwarder() as down:
        assert own.slack(joined).status_code == 200
        assert eventually(lambda: healthy.bodies("join")) == [joined]
        down.wait_to_say("left to another copy")


def test_what_waited_behind_a_wrong_path_arrives_once_that_is_mended(own, tmp_path):
    with Slack() as slack:
        setup = Setup(own, slack, tmp_path)
        with setup.python():
            with setup.forwarder(path="") as forwarder:
                send(own, said := slack.say("C0ONE"))
                forwarder.wait_to_say("Check the URL's path")
            with setup.forwarder():
                assert eventually(lambda: setup.events("message")) == [said]
