"""Real Bolt apps on a real relay. Only Slack is a stand-in."""

import json
import threading
from contextlib import ExitStack

import pytest

from tests.support.bolt_apps import FLAVOURS, Bolt
from tests.support.callers import eventually
from tests.support.slack_api import MENTION, PERSON, TEAM, Slack, envelope_of, mention_of

SETTINGS = {
    "RELAY_SLACK_BELLS": "message,edit,delete,reaction",
    "RELAY_SLACK_LIVE": True,
    "RELAY_RETENTION_SEC": 2,
}
COMMAND = {"command": "/order", "text": "two cafés & a bun", "team_id": TEAM, "user_id": PERSON}
COMMAND |= {"channel_id": "C0ONE", "trigger_id": "1.2.a"}
WHO = {"team": {"id": TEAM}, "user": {"id": PERSON, "team_id": TEAM}, "trigger_id": "1.2.b"}
BUTTON = WHO | {"type": "block_actions", "actions": [{"type": "button", "action_id": "more"}]}
MODAL = WHO | {"type": "view_submission", "view": {"type": "modal", "callback_id": "order"}}
ERRORS = {"response_action": "errors", "errors": {"size": "Choose a size."}}
NOT_REBUILT = ("token", "event_context", "event_id")


@pytest.fixture(scope="module")
def own(pool):
    with pool.lend(SETTINGS) as relay:
        yield relay


@pytest.fixture
def slack():
    with Slack() as slack:
        yield slack


def app_of(flavour, slack):
    bolt = Bolt(flavour, slack)
    app, listener = bolt.app, bolt.listener
    app.message()(listener("message"))
    app.event("app_mention")(listener("mention", lambda args: args.say("Heard you.")))
    app.event({"type": "message", "subtype": "message_changed"})(listener("edit"))
    app.event({"type": "message", "subtype": "message_deleted"})(listener("deletion"))
    app.event("reaction_added")(listener("reaction"))
    app.event("app_home_opened")(listener("home"))
    app.command("/order")(listener("command", lambda args: args.ack(args.command["text"])))
    app.action("more")(listener("button", lambda args: args.ack()))
    app.view("order")(listener("modal", lambda args: args.ack(**ERRORS)))
    return bolt


def on(relay, cursor=None, **options):
    return {"url": relay.url, "token": relay.token("user"), "cursor": cursor} | options


def send(relay, event):
    relay.slack(envelope := envelope_of(event)).raise_for_status()
    return envelope


def submit(relay, fields):
    return relay.slack_form(**fields if "command" in fields else {"payload": json.dumps(fields)})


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
