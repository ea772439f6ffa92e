"""Slack's commands, interactions and other events, passed through."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import InvalidStatus

from tests.support.callers import edited, envelope, new_ts, reacted

COMMAND = {"command": "/deploy", "text": "the secret plan", "team_id": "T0TEST", "user_id": "U1"}


@pytest.fixture(scope="module")
def own(pool):
    settings = {
        "RELAY_SLACK_LIVE": True,
        "SLACK_TEAM_ID": "T0TEST",
        "RELAY_SLACK_BELLS": "message,edit",
    }
    with pool.lend(settings) as relay:
        yield relay


@pytest.fixture
def listener(own):
    with own.socket("/ws?live=true") as socket:
        yield socket


def answered(own, listener, body, **form):
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(own.slack_form, **form)
        request = listener.next()
        listener.send(json.dumps({"type": "answer", "id": request["id"], "body": body}))
        return request, asking.result()


def interaction(type, **more):
    return json.dumps({"type": type, "team": {"id": "T0TEST"}, **more})


@pytest.mark.parametrize(
    ("body", "text"), [({"text": "é"}, '{"text": "\\u00e9"}'), ("Done", "Done"), (None, "")]
)
def test_a_listeners_answer_is_slacks_response(own, listener, body, text):
    with own.socket() as plain:
        request, response = answered(own, listener, body, **COMMAND)
        assert (request["kind"], request["payload"]) == ("command", COMMAND)
        assert (response.status_code, response.text) == (200, text)
        assert own.ring() == plain.next()["bell"]["ts"], "an ordinary client gets none of it"


def test_a_large_interaction_passes_whole_and_nothing_of_it_is_kept(own, listener):
    payload = interaction("view_submission", view={"private_metadata": "the secret plan" * 3000})
    request, _ = answered(own, listener, None, payload=payload)
    assert (request["kind"], request["payload"]) == ("interactive", json.loads(payload))
    own.slack(edited(new_ts(), "the secret plan" * 3000)).raise_for_status()
    assert b"secret plan" not in own.stored_bytes() + own.log.read_bytes()


def test_without_an_answer_the_person_is_told_wherever_slack_can_show_it(own):
    assert "offline" in own.slack_form(**COMMAND).json()["text"]
    assert (
        own.slack_form(payload=interaction("view_submission")).json()["response_action"] == "push"
    )
    assert own.slack_form(payload=interaction("block_actions")).status_code == 503
    with own.socket("/ws?live=true") as mute:
        assert "offline" in own.slack_form(**COMMAND).json()["text"]
        assert mute.next()["kind"] == "command"


def test_other_events_pass_without_their_message_and_messages_never_do(own, listener):
    pin = {"type": "pin_added", "item": {"channel": "C0TEST", "message": {"text": "private"}}}
    for sent in (
        envelope(subtype="message_replied"),
        envelope(),
        reacted(new_ts()),
        envelope({"event": pin}),
    ):
        own.slack(sent).raise_for_status()
    assert listener.next()["payload"]["event"]["type"] == "reaction_added"
    assert listener.next()["payload"]["event"] == {
        "type": "pin_added",
        "item": {"channel": "C0TEST"},
    }


def test_another_workspace_reaches_no_listener(own, listener):
    assert own.slack_form(**COMMAND | {"team_id": "T0OTHER"}).text == ""
    own.slack(envelope({"team_id": "T0OTHER", "event": {"type": "app_home_opened"}}))
    assert answered(own, listener, None, **COMMAND)[0]["payload"] == COMMAND


def test_a_scoped_token_may_not_listen(own):
    token = own.person("user", channels=["C0TEST"])["token"]
    with pytest.raises(InvalidStatus, match="403"), own.socket("/ws?live=true", by=token):
        pass


def test_ssl_check_needs_no_signature_and_a_command_does(own):
    form = {"content-type": "application/x-www-form-urlencoded"}
    answers = [
        own.call("POST", "/slack/events", body, by=None, headers=form)
        for body in (b"token=x&ssl_check=1", b"command=%2Fdeploy")
    ]
    assert [(answer.status_code, answer.text == "") for answer in answers] == [
        (200, True),
        (401, False),
    ]
