"""What the relay does with Slack's live requests, and what it remembers of the app."""

import json

import pytest

from relay.base.times import DAY, MINUTE, SECOND
from relay.streams import live
from tests.support.callers import DEFAULT_LIMITS, envelope
from tests.support.world import World

JOINED = envelope({"event": {"type": "team_join", "user": {"id": "U0NEW"}}})
STEP = envelope({"event": {"type": "function_executed", "inputs": {"message": {"text": "Hi"}}}})


@pytest.fixture
def world():
    return World(RELAY_SLACK_LIVE=True, SLACK_TEAM_ID="T0TEST", **DEFAULT_LIMITS)


def listener(world, reply=None, *, acks=True, after_ms=0):
    """`reply` is the type of the frame that it sends back for each request."""
    connection = world.connect(f"/ws?live=true&acks={str(acks).lower()}")

    def send(text):
        connection.sent.append(text)
        if reply and (frame := json.loads(text))["type"] == "live":
            back = json.dumps({"type": reply, "id": frame["id"], "body": "Done."})
            world._loop.call_later(after_ms / 1000, connection.send_text, back)

    connection.send = send
    return connection


def post(world, sent, retry=None):
    body = json.dumps(sent).encode()
    headers = world.slack_headers(body) | ({"x-slack-retry-num": str(retry)} if retry else {})
    return world.call("POST", "/slack/events", body, by=None, headers=headers).status_code


def command(world):
    return world.slack_form(command="/deploy", team_id="T0TEST").text


def leave(world, connection):
    connection.leave()


def leave_while_it_sleeps(world, connection):
    world.evict()
    connection.leave()


def be_cut_off_by_a_restart(world, connection):
    connection.attachment = ""
    world.evict()


# An app that restarts


@pytest.mark.parametrize("way", [leave, leave_while_it_sleeps, be_cut_off_by_a_restart])
def test_for_five_minutes_after_a_listener_left_slack_is_told_to_try_again(world, way):
    connection = listener(world)
    world.wait(20 * SECOND)
    way(world, connection)
    assert post(world, JOINED) == 503
    world.wait(5 * MINUTE - SECOND)
    world.evict()
    assert post(world, JOINED, retry=2) == 503
    world.wait(2 * SECOND)
    assert post(world, JOINED) == 200


@pytest.mark.parametrize("way", [leave, leave_while_it_sleeps])
def test_the_five_minutes_count_from_when_it_left(world, way):
    way(world, listener(world))
    world.wait(6 * MINUTE)
    assert post(world, JOINED) == 200


def test_slacks_last_retry_gets_a_200(world):
    listener(world).leave()
    assert post(world, JOINED, retry=3) == 200


def test_a_relay_that_never_had_a_listener_asks_for_no_retry(world):
    assert post(world, JOINED) == 200


def test_the_next_listener_is_told_once_since_when_events_were_dropped(world):
    for _ in range(2):
        post(world, JOINED)
        world.wait(MINUTE)
        world.evict()
    assert listener(world).hello["dropped_since"] == "2026-12-30T09:00:00.000Z"
    assert listener(world).hello["dropped_since"] is None


def test_what_a_connected_listener_declined_to_the_last_is_reported_too(world):
    listener(world, "decline")
    post(world, JOINED, retry=3)
    world.evict()
    assert listener(world).hello["dropped_since"] is not None


def test_a_listener_that_comes_and_goes_writes_two_rows_a_minute(world):
    listener(world).leave()
    listener(world).leave()
    before = world.rows_written
    for _ in range(180):
        world.wait(SECOND)
        listener(world).leave()
    assert world.rows_written - before <= 6


def test_a_live_event_writes_nothing(world):
    listener(world, "answer")
    before = world.rows_written
    post(world, JOINED)
    assert world.rows_written == before


# Answers


@pytest.mark.parametrize("sent", [JOINED, STEP], ids=["event", "step"])
@pytest.mark.parametrize(("reply", "status"), [("answer", 200), ("decline", 503), (None, 503)])
def test_an_event_counts_as_taken_only_once_it_is_answered(world, sent, reply, status):
    listener(world, reply)
    world.evict()
    assert post(world, sent) == status


def test_a_listener_without_acks_owes_no_answer_to_an_event(world):
    listener(world, acks=False)
    began = world.ms
    assert post(world, JOINED) == 200
    assert world.ms == began


@pytest.mark.parametrize("acks", [True, False])
def test_a_workflow_step_waits_for_the_apps_answer(world, acks):
    listener(world, "answer", acks=acks, after_ms=1500)
    began = world.ms
    assert post(world, STEP) == 200
    assert world.ms - began == pytest.approx(1500, abs=2)


def test_a_request_that_one_listener_declines_goes_to_the_next(world):
    listener(world, "answer")
    world.wait(SECOND)
    first = listener(world, "decline")
    assert command(world) == "Done."
    assert len(first.frames) == 1


def test_a_request_that_one_listener_sits_on_goes_to_no_other(world):
    second = listener(world, "answer")
    world.wait(SECOND)
    listener(world)
    assert "offline" in command(world)
    assert second.frames == []


def test_a_listener_can_ask_how_long_is_left(world):
    connection = listener(world, "check", after_ms=1000)
    command(world)
    assert connection.frames[1]["left_ms"] == pytest.approx(1500, abs=2)


def test_a_request_past_its_deadline_is_not_called_open(world):
    connection = listener(world)
    command(world)
    connection.send_text(json.dumps({"type": "check", "id": connection.frames[0]["id"]}))
    assert [frame["type"] for frame in connection.frames] == ["live"]


def test_events_leave_room_for_commands(world):
    listener(world, "answer")
    world.hub.live.awaited |= {("another", n): None for n in range(live.MAX_AWAITED // 2)}
    assert post(world, JOINED) == 503
    assert command(world) == "Done."


# What passes


@pytest.mark.parametrize(
    ("team", "users_team", "passes"),
    [(None, "T0TEST", True), (None, "T0OTHER", False), ({"id": "T0OTHER"}, "T0TEST", False)],
)
def test_an_organisations_interaction_is_judged_by_the_users_team(world, team, users_team, passes):
    listener(world, "answer")
    payload = {"type": "shortcut", "team": team, "user": {"team_id": users_team}}
    assert world.slack_form(payload=json.dumps(payload)).text == ("Done." if passes else "")


@pytest.mark.parametrize("subtype", ["channel_join", "channel_topic", "pinned_item"])
def test_a_notice_passes_live_without_its_text(world, subtype):
    connection = listener(world, "answer")
    plain = envelope(subtype=subtype, channel_type="channel", inviter="U0HOST")
    written = {"text": "private", "topic": "private", "attachments": [{"text": "private"}]}
    post(world, plain | {"event": plain["event"] | written})
    assert connection.frames[0]["payload"] == plain | {"event": plain["event"] | {"text": ""}}


@pytest.mark.parametrize(
    "event",
    [
        STEP["event"],
        {"type": "message_metadata_posted", "metadata": {"event_payload": {"message": {"a": 1}}}},
        {"type": "app_home_opened", "view": {"state": {"values": {"message": {"input": {}}}}}},
    ],
    ids=lambda event: event["type"],
)
def test_the_apps_own_data_keeps_a_field_named_message(world, event):
    connection = listener(world, "answer")
    post(world, envelope({"event": event}))
    assert connection.frames[0]["payload"]["event"] == event


# Which events Slack sends


def heard(world):
    world.evict()
    return world.connect("/ws?heard=true").hello["heard"]


def test_the_relay_remembers_which_events_brought_messages(world):
    ts = world.ring(channel_type="group")
    world.ring(type="app_mention", ts=ts)
    world.ring(channel="D0DIRECT", channel_type="im")
    world.ring()  # as `relay ring` does
    assert heard(world) == ["app_mention", "message.groups", "message.im"]


def test_only_a_client_that_asks_is_told_of_a_new_kind(world):
    asking, plain = world.connect("/ws?heard=true"), world.connect("/ws")
    world.evict()
    bell = {"channel": "C0TEST", "ts": world.ring(type="app_mention")}
    world.ring(type="app_mention")
    assert asking.frames[0] == {"type": "heard", "heard": ["app_mention"], "bell": bell}
    assert [frame["type"] for frame in asking.frames[1:]] == ["bell", "bell"]
    assert [frame["type"] for frame in plain.frames] == ["bell", "bell"]


def test_a_client_is_not_told_of_a_bell_outside_its_scope(world):
    client = world.connect("/ws?heard=true", by=world.person("user", channels=["C0MINE"])["token"])
    world.ring(type="app_mention")
    assert client.frames[0]["bell"] is None


def test_a_kind_that_stays_silent_for_a_month_is_forgotten(world):
    world.ring(channel_type="channel")
    for _ in range(31):
        world.wait(DAY)
        world.ring(type="app_mention")
    assert heard(world) == ["app_mention"]


def test_remembering_costs_a_post_no_row(world):
    world.ring(channel_type="channel")
    before = world.rows_written
    for _ in range(20):
        world.ring(channel_type="channel")
    assert world.rows_written - before == 20


def test_an_event_that_is_too_large_to_pass_on_raises_an_alert(world):
    connection = listener(world, "answer")
    huge = envelope({"event": {"type": "team_join", "user": {"title": "private" * 40_000}}})
    assert post(world, huge) == 200
    [alert] = world.get("/api/events?kind=slack.too_large")["events"]
    assert alert["data"] == {"alert": True}
    assert connection.frames == []
