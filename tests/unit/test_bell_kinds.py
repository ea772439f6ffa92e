"""Bells for edits, deletions and reactions."""

import json

import pytest

from relay.base.times import HOUR, MINUTE, SECOND
from tests.support.callers import deleted, edited, envelope, reacted
from tests.support.world import World

TS, PARENT = "1767086100.000200", "1767086000.000100"
ALL = "message,edit,delete,reaction"


@pytest.fixture
def world():
    return World(RELAY_SLACK_BELLS=ALL)


def rung(world, *envelopes):
    client = world.connect(f"/ws?kind={ALL}")
    assert {world.slack(each).status_code for each in envelopes} == {200}
    return [frame["bell"] for frame in client.frames]


def test_by_default_only_messages_ring():
    mention = envelope(type="app_mention", ts=TS, edited={"ts": PARENT})
    bells = rung(World(), edited(TS), deleted(TS), reacted(TS), mention)
    assert bells == [{"channel": "C0TEST", "ts": TS}]


def test_each_kind_says_which_message_and_nothing_of_its_text(world):
    sent = [edited(TS, thread_ts=PARENT), deleted(TS, thread_ts=PARENT), reacted(TS)]
    times = [each["event"].get("event_ts") or each["event"]["ts"] for each in sent]
    reaction = {"reaction": "+1::skin-tone-2", "user": "U0ONE", "removed": False}
    assert rung(world, *sent) == [
        {"channel": "C0TEST", "ts": TS, "kind": kind, "event_ts": event_ts} | more
        for kind, event_ts, more in zip(
            ("edit", "delete", "reaction"),
            times,
            [{"thread_ts": PARENT}] * 2 + [reaction],
            strict=True,
        )
    ]


def test_a_retry_rings_once_and_another_change_rings_again(world):
    changes = [envelope(ts=TS), edited(TS), edited(TS), reacted(TS), reacted(TS, user="U0TWO")]
    changes += [reacted(TS, "reaction_removed"), reacted(TS), deleted(TS)]
    assert len(rung(world, *changes, *changes)) == len(changes)


def as_mention(text):
    return envelope(type="app_mention", ts=TS, text=text, edited={"ts": PARENT})


def as_change(text):
    return edited(TS, text, edited_ts=PARENT)


@pytest.mark.parametrize("order", [(as_mention, as_change), (as_change, as_mention)])
def test_an_edit_that_mentions_the_app_rings_once(world, order):
    bells = rung(world, *(make("<@U0BOT> hello") for make in order))
    assert [bell["kind"] for bell in bells] == ["edit"]


@pytest.mark.parametrize(
    ("ways", "start"),
    [([as_change], ""), ([as_mention], "<@U0BOT>"), ([as_mention, as_change], "<@U0BOT>")],
)
def test_two_edits_within_a_second_both_ring(world, ways, start):
    sent = [make(f"{start} {word}") for word in ("one", "two") for make in ways]
    assert len(rung(world, *sent, *sent)) == 2


def test_what_tells_edits_apart_cannot_be_worked_out_without_the_secret():
    stored = []
    for secret in ("one secret", "another"):
        world = World(RELAY_SLACK_BELLS=ALL, SLACK_SIGNING_SECRET=secret)
        world.slack(as_mention("<@U0BOT> yes"))
        stored.append(world.db.rows("SELECT lines FROM bell_slices"))
    assert stored[0] != stored[1]


@pytest.mark.parametrize(
    ("settings", "retention_sec"),
    [
        ({}, 3600),
        ({"RELAY_SLACK_BELLS": "message,edit"}, 259_200),
        ({"RELAY_SLACK_BELLS": "message,delete"}, 259_200),
        ({"RELAY_SLACK_BELLS": "reaction"}, 259_200),
        ({"RELAY_SLACK_BELLS": "message,reactoin"}, 259_200),
        ({"RELAY_SLACK_BELLS": ALL, "RELAY_RETENTION_SEC": 3600}, 3600),
    ],
)
def test_bells_that_history_cannot_bring_back_are_kept_for_three_days(settings, retention_sec):
    assert World(**settings).get("/health")["retention_sec"] == retention_sec


def test_a_reaction_outlasts_a_night(world):
    world.slack(reacted(TS))
    world.wait(12 * HOUR)
    assert world.connect("/ws?after=0&kind=reaction").seqs == [1]


def test_a_links_preview_and_a_reaction_to_a_file_ring_nothing(world):
    on_a_file = reacted(TS)
    on_a_file["event"]["item"]["type"] = "file"
    assert rung(world, edited(TS, text="before"), on_a_file, reacted(TS, reaction='"')) == []


def test_streams_and_subscriptions_get_only_messages_unless_they_ask(world, receivers):
    receivers.subscribe("200", "slack"), receivers.subscribe("201", "slack", kind="reaction, edit")
    queries = ("", "kind=message,edit", "kind=edit&channel=c0test,C0TWO", "channel=C0TWO")
    live = [world.connect(f"/ws?{query}") for query in queries]
    for sent in (envelope(ts=TS), edited(TS), reacted(TS), envelope(channel="C0TWO")):
        world.slack(sent)
        world.evict()
    replayed = [world.connect(f"/ws?after=0&{query}") for query in queries]
    for clients in (live, replayed):
        assert [client.seqs for client in clients] == [[1, 4], [1, 2, 4], [2], [4]]
    assert {frame["type"] for frame in live[0].frames} == {"bell"}
    world.wait(SECOND)
    assert (sorted(receivers.seqs("200")), sorted(receivers.seqs("201"))) == ([1, 4], [2, 3])


@pytest.mark.parametrize("wait", [HOUR, 3 * HOUR], ids=["expired", "erased"])
def test_other_kinds_that_expire_are_no_gap_to_a_client_of_messages(world, wait):
    world.configure(RELAY_RETENTION_SEC=3600)
    world.ring(), world.ring(), world.slack(reacted(TS))
    world.wait(wait)
    world.evict()
    hellos = [
        world.connect(f"/ws?{q}").hello for q in ("after=2", "after=1", "after=2&kind=reaction")
    ]
    assert [(hello["gap"], hello["seq"]) for hello in hellos] == [(False, 3), (True, 3), (True, 3)]


@pytest.mark.parametrize("replayed", [False, True])
def test_a_quiet_channels_saved_place_keeps_up_with_the_log(world, replayed):
    world.configure(RELAY_RETENTION_SEC=3600)
    target = "/ws?cursors=true&channel=C0QUIET"
    client = None if replayed else world.connect(target)
    world.ring(), world.ring()
    client = client or world.connect(f"{target}&after=0")
    client.leave()
    world.wait(2 * HOUR)
    assert json.loads(client.sent[-1])["type"] == "cursor"
    assert world.connect(f"{target}&after={client.frames[-1]['cursor']}").hello["gap"] is False


def test_slacks_rate_limit_is_an_event_an_hour_and_a_warning(world):
    for _ in range(90):
        assert world.slack({"type": "app_rate_limited", "team_id": "T0TEST"}).status_code == 200
        world.wait(MINUTE)
        world.evict()
    events = world.get("/api/events")["events"]
    assert [(each["source"], each["kind"]) for each in events] == [
        ("relay", "slack.rate_limited")
    ] * 2
    assert "Slack dropped events" in world.get("/health")["warnings"][0]


def test_while_live_is_off_a_signed_form_is_told_the_setting(world):
    command, button = world.slack_form(command="/deploy"), world.slack_form(payload="{}")
    assert (command.status_code, button.status_code) == (200, 503)
    listening = world.call("GET", "/ws?live=true", headers={"upgrade": "websocket"})
    assert all("RELAY_SLACK_LIVE" in answer.text for answer in (command, button, listening))
