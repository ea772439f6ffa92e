"""The rules of SlackEvents. Each test is a coroutine, on a clock that skips every wait."""

import asyncio
import functools
import json
import logging
from asyncio import sleep

import pytest

from relay_client import Misconfigured
from relay_client.slack import catch_up, dispatcher, held, progress
from relay_client.slack.apps import AppDown
from relay_client.slack.events import SlackEvents
from relay_client.slack.live_requests import LiveDispatcher
from relay_client.streams.live import Declined, LiveReply, LiveRequest
from relay_client.streams.stream import Stream
from tests.support.slack_api import BOT, MENTION, TEAM, envelope_of, live_event, mention_of
from tests.support.slack_scene import Scene

MINUTE, HOUR, DAY = 60, 3600, 86_400
SECRET = "what someone wrote in Slack"


@pytest.fixture
def scene(tmp_path, monkeypatch):
    scene = Scene(tmp_path / "slack.cursor")
    monkeypatch.setattr(Stream, "steps", lambda stream, start: scene.steps(stream, start))
    yield scene
    scene.loop.close()


@pytest.fixture
def slack(scene):
    return scene.slack


@pytest.fixture
def rare_polls(monkeypatch):
    """For a test that spans hours, since looking for due retries twice a second adds up."""
    monkeypatch.setattr(dispatcher, "POLL_SEC", 30)


spans_hours = pytest.mark.usefixtures("rare_polls")


def played(test):
    @functools.wraps(test)
    def run(scene, **fixtures):
        scene.loop.run_until_complete(test(scene, **fixtures))

    return run


def failing(times, kind="message", error=RuntimeError):
    async def handle(event):
        if event["type"] == kind:
            handle.tries += 1
            if handle.tries <= times:
                raise error(event["text"])

    handle.tries = 0
    return handle


def slow(seconds):
    return lambda event: sleep(seconds if event["text"] == "slow" else 0)


def kinds(scene):
    return [event.get("subtype", event["type"]) for event in scene.events]


def saved_seq(scene):
    return int(json.loads(scene.cursor.read_text())["cursor"].split(".")[0])


# Rebuilding


@pytest.mark.parametrize("channel", ["C0ONE", "C0PRIVATE", "C0GROUP", "D0DIRECT"])
@pytest.mark.parametrize("more", [{}, {"files": [{"id": "F1"}]}, {"subtype": "me_message"}])
@played
async def test_a_message_is_rebuilt_as_slack_sent_it(scene, slack, channel, more):
    async with scene.running():
        said = scene.ring(slack.say(channel, **more))
    assert scene.events == [said]


@played
async def test_an_envelope_lacks_only_the_token_and_the_context(scene, slack):
    async with scene.running():
        sent = envelope_of(scene.ring(slack.say("C0ONE")))
    [got] = scene.envelopes
    assert got | {name: sent[name] for name in ("token", "event_context", "event_id")} == sent


@played
async def test_without_users_read_an_envelope_comes_without_its_app_id(scene, slack):
    slack.missing_scopes.add("users:read")
    async with scene.running():
        scene.ring(slack.say("C0ONE"))
    assert "api_app_id" not in scene.envelopes[0]


@played
async def test_a_message_that_has_since_begun_a_thread_does_not_look_like_a_reply(scene, slack):
    async with scene.running():
        top = scene.ring(slack.say("C0ONE"))
        reply = scene.ring(slack.say("C0ONE", thread_ts=top["ts"]))
    assert scene.events == [top, reply]


@pytest.mark.parametrize(
    ("channel", "content", "mentions"),
    [
        ("C0ONE", {"text": MENTION}, True),
        ("C0ONE", {"text": f"<@{BOT}|bot>"}, True),
        ("C0ONE", {"blocks": [{"elements": [{"type": "user", "user_id": BOT}]}]}, True),
        ("C0ONE", {"text": f"<@{BOT}2> and {BOT}"}, False),
        ("D0DIRECT", {"text": MENTION}, False),
    ],
)
@played
async def test_a_mention_comes_too_where_slack_sends_one(scene, slack, channel, content, mentions):
    async with scene.running():
        said = scene.ring(slack.say(channel, **content))
    assert scene.events == [said, mention_of(said)][: 1 + mentions]


@played
async def test_an_edit_that_mentions_the_bot_is_also_a_mention(scene, slack):
    said = slack.say("C0ONE")
    await sleep(1)
    async with scene.running():
        scene.ring(slack.edit(said, MENTION))
    assert [(event["type"], "edited" in event) for event in scene.events] == [
        ("message", False),
        ("app_mention", True),
    ]


@played
async def test_each_reaction_to_a_reply_is_rebuilt_as_slack_sent_it(scene, slack):
    reply = slack.say("C0ONE", thread_ts=slack.say("C0ONE")["ts"])
    await sleep(1)
    async with scene.running():
        sent = [scene.ring(slack.react(reply, verb=verb)) for verb in ("added", "removed", "added")]
    assert scene.events == sent


@played
async def test_the_apps_own_post_is_neither_read_nor_handled(scene, slack):
    async with scene.running():
        slack.calls.clear()
        scene.ring(slack.say("C0ONE", user=BOT))
    assert slack.calls == []


@pytest.mark.parametrize("own", [False, True])
@played
async def test_catching_up_gives_the_apps_own_posts_only_if_asked(scene, slack, own):
    await scene.run_for(1)
    slack.say("C0ONE", "mine", user=None, bot_id="B0BOT")
    await scene.run_for(1, own=own)
    assert scene.texts == ["mine"] * own


@played
async def test_an_app_gets_only_the_events_that_it_names(scene, slack):
    async with scene.running(events=["App_Mention", "message.im"]):
        slack.say("C0ONE", "not for the app")
        mention = scene.ring(slack.say("C0ONE", MENTION))
        direct = slack.say("D0DIRECT")
        await sleep(20 * MINUTE)
    assert scene.events == [mention_of(mention), direct]


@played
async def test_a_mention_that_is_edited_in_while_the_app_is_off_comes_once(scene, slack):
    await scene.run_for(1)
    said = scene.ring(slack.say("C0ONE"))
    for text in (MENTION, f"{MENTION}!"):
        await sleep(10)
        scene.ring(slack.edit(said, text))
    await scene.run_for(20 * MINUTE)
    assert kinds(scene) == ["message", "app_mention", "message_changed", "message_changed"]


@played
async def test_of_edits_made_while_the_app_is_off_only_the_last_is_a_mention(scene, slack):
    said = slack.say("C0ONE")
    await sleep(1)
    await scene.run_for(1)
    for text in ("hello again", MENTION):
        await sleep(10)
        scene.ring(slack.edit(said, text))
    await scene.run_for(1)
    assert kinds(scene) == ["message_changed", "message_changed", "app_mention"]


@played
async def test_another_bots_update_is_no_new_mention(scene, slack):
    async with scene.running():
        said = scene.ring(slack.say("C0ONE", MENTION, user="U0OTHER", bot_id="B0OTHER"))
        await sleep(10)
        scene.ring(slack.update(said, f"{MENTION} 50%"))
    assert kinds(scene) == ["message", "app_mention", "message_changed"]


@played
async def test_two_mentions_edited_within_a_second_both_come(scene, slack):
    said = slack.say("C0ONE", MENTION)
    await sleep(1)
    async with scene.running(events=["app_mention"]):
        for text in (f"{MENTION} one", f"{MENTION} two"):
            edit = slack.edit(said, text)
            scene.ring(edit | {"event_ts": edit["message"]["edited"]["ts"]})  # as a mention rings
            await sleep(0.1)
    assert scene.texts == [f"{MENTION} one", f"{MENTION} two"]


# Which events Slack sends this app


@played
async def test_by_default_an_app_gets_only_the_kinds_that_slack_sends_it(scene, slack):
    scene.heard = ["app_mention", "message.im"]
    async with scene.running():
        slack.say("C0ONE", "not for the app")
        mention = scene.ring(slack.say("C0ONE", MENTION))
        direct = slack.say("D0DIRECT")
        await sleep(20 * MINUTE)
    assert scene.events == [mention_of(mention), direct]


@played
async def test_a_first_mention_that_is_edited_in_comes_after_its_edit_was_handled(scene, slack):
    scene.heard, said = ["message.channels"], slack.say("C0ONE")
    await sleep(1.5)
    async with scene.running():
        edit = scene.ring(slack.edit(said, MENTION))
        await sleep(1)
        scene.hear("app_mention", edit | {"event_ts": edit["message"]["edited"]["ts"]})
        await sleep(1)
    assert kinds(scene) == ["message_changed", "app_mention"]


@played
async def test_a_first_mention_comes_though_catching_up_ran_before_the_relays_hello(scene, slack):
    scene.heard = ["message.channels"]
    await scene.run_for(1)
    scene.ring(slack.say("C0ONE", MENTION))
    scene.heard, scene.down_for_sec = ["app_mention", "message.channels"], MINUTE
    await scene.run_for(2 * MINUTE)
    assert kinds(scene) == ["message", "app_mention"]


@pytest.mark.parametrize("apart_sec", [0, 0.5, MINUTE])
@pytest.mark.parametrize("order", [1, -1])
@played
async def test_the_first_mention_ever_comes_as_both_its_events(scene, slack, order, apart_sec):
    first, second = ["app_mention", "message.channels"][::order]
    scene.heard = [first]
    async with scene.running(slow(5)):
        said = scene.ring(slack.say("C0ONE", MENTION))
        await sleep(apart_sec)
        scene.hear(second, said)
        await sleep(20 * MINUTE)
    assert sorted(kinds(scene)) == ["app_mention", "message"]


@played
async def test_a_bell_is_handled_although_its_kind_is_not_known(scene, slack):
    scene.heard = []
    async with scene.running():
        said = scene.ring(slack.say("C0ONE"))
        await sleep(1)
        reaction = scene.ring(slack.react(said))
    assert scene.events == [said, reaction]


@played
async def test_a_mention_that_was_edited_out_does_not_become_a_message(scene, slack):
    scene.heard = ["app_mention"]
    await scene.run_for(1)
    slack.edit(scene.ring(slack.say("C0ONE", MENTION)), "never mind")
    await scene.run_for(1)
    assert scene.events == []


@played
async def test_a_channel_whose_type_is_a_guess_loses_no_message(scene, slack):
    scene.heard = ["app_mention", "message.groups"]
    slack.missing_scopes.add("groups:read")
    async with scene.running():
        scene.ring(slack.say("C0PRIVATE", MENTION))
    assert kinds(scene) == ["message", "app_mention"]


@played
async def test_a_relay_that_has_forgotten_a_kind_loses_nothing_said_before(scene, slack):
    scene.heard = ["message.im"]
    await scene.run_for(1)
    missed, scene.heard = slack.say("D0DIRECT"), []
    await sleep(1)
    async with scene.running():
        slack.say("D0DIRECT", "no longer subscribed to")
        await sleep(20 * MINUTE)
    assert scene.events == [missed]


async def said_in_an_outage(scene, channel, *texts, lasting=10 * MINUTE):
    """The app runs on until catching up has moved well past the outage."""
    async with scene.running():
        async with scene.relay_down(lasting):
            said = [scene.slack.say(channel, text) for text in texts]
        await sleep(45 * MINUTE)
    return said


async def first_to_reach_the_relay(scene, kind, channel, text="rang"):
    async with scene.running():
        scene.hear(kind, said := scene.slack.say(channel, text))
        scene.ring(said)
        await sleep(1)
    return said


@played
async def test_a_first_direct_message_in_an_outage_comes_once_its_kind_is_heard(scene, slack):
    scene.heard = ["app_mention"]
    [missed] = await said_in_an_outage(scene, "D0DIRECT", "missed")
    assert scene.events == []
    rang = await first_to_reach_the_relay(scene, "message.im", "D0DIRECT")
    await scene.run_for(1)
    assert scene.events == [rang, missed]


@played
async def test_a_first_mention_in_an_outage_comes_without_repeating_its_message(scene, slack):
    scene.heard = ["message.channels"]
    [missed] = await said_in_an_outage(scene, "C0ONE", MENTION)
    await first_to_reach_the_relay(scene, "app_mention", "C0ONE", MENTION)
    about_it = [event for event in scene.events if event["ts"] == missed["ts"]]
    assert about_it == [missed, mention_of(missed)]


@played
async def test_a_held_message_is_reported_and_comes_once_its_kind_is_named(scene, slack, caplog):
    scene.heard = []
    said = await said_in_an_outage(scene, "D0DIRECT", "missed")
    assert caplog.text.count("would be message.im events") == 1
    await scene.run_for(1, events=["message.im"])
    assert scene.events == said


@spans_hours
@played
async def test_an_app_that_newly_subscribes_gets_nothing_from_outside_an_outage(scene, slack):
    scene.heard = ["app_mention"]
    await said_in_an_outage(scene, "D0DIRECT", "Slack's retries covered this", lasting=MINUTE)
    slack.say("D0DIRECT", "The relay was up")
    await sleep(HOUR)
    await said_in_an_outage(scene, "D0DIRECT")
    await first_to_reach_the_relay(scene, "message.im", "D0DIRECT")
    assert scene.texts == ["rang"]


@played
async def test_a_held_message_is_dropped_after_a_week(scene, slack):
    scene.heard = []
    await said_in_an_outage(scene, "D0DIRECT", "missed")
    await sleep(7 * DAY)
    await first_to_reach_the_relay(scene, "message.im", "D0DIRECT")
    assert scene.texts == ["rang"]


@played
async def test_only_so_many_messages_of_a_kind_are_held(scene, slack, monkeypatch):
    monkeypatch.setattr(held, "MOST_OF_A_KIND", 2)
    scene.heard = []
    await said_in_an_outage(scene, "D0DIRECT", *"123")
    await scene.run_for(1, events=["message.im"])
    assert scene.texts == ["1", "2"]


@played
async def test_after_an_outage_no_scope_is_asked_for_that_the_app_does_not_need(scene, caplog):
    scene.heard = ["app_mention"]
    scene.slack.missing_scopes.add("im:read")
    await said_in_an_outage(scene, "D0DIRECT", "not for the app")
    assert caplog.text == ""


@played
async def test_a_released_versions_file_opens_and_loses_nothing(scene, slack):
    failed, missed = slack.say("C0ONE"), slack.say("C0PRIVATE")
    job = {"bell": {"seq": 1, "channel": "C0ONE", "ts": failed["ts"]}, "handled": []}
    saved = {"cursor": "0.e", "log": "Slack event", "bot": BOT, "since": failed["ts"]}
    saved |= {"unfinished": [job | {"failures": 1, "due": 0}], "forgotten": {}}
    scene.cursor.write_text(json.dumps(saved | {"seen": [f"{failed['ts']} C0ONE"]}))
    scene.heard = []
    await sleep(1)
    await scene.run_for(1)
    assert scene.events == [failed, missed]


# Reading


@pytest.mark.parametrize("fault", ["internal_error", "fatal_error", 500, 503, 200])
@played
async def test_slacks_faults_are_waited_out(scene, slack, fault):
    async with scene.running():
        slack.fail("conversations.history", fault, fault)
        said = scene.ring(slack.say("C0ONE"))
        await sleep(5)
    assert scene.events == [said]


@played
async def test_a_rate_limit_is_waited_out_for_as_long_and_as_often_as_slack_asks(scene, slack):
    async with scene.running(catch_up_sec=None):
        slack.fail("conversations.history", *[("ratelimited", 60)] * 20)
        said = scene.ring(slack.say("C0ONE"))
        await sleep(21 * MINUTE)
    assert scene.events == [said]
    assert slack.too_soon == []


@spans_hours
@played
async def test_a_channel_that_keeps_failing_holds_up_no_other_and_loses_nothing(scene, slack):
    async with scene.running(catch_up_sec=None):
        slack.broken["C0ONE"] = "internal_error"
        scene.ring(slack.say("C0ONE", "first"))
        scene.ring(slack.say("C0TWO", "second"))
        await sleep(4 * HOUR)
        slack.broken.clear()
        await sleep(2 * MINUTE)
    assert scene.texts == ["second", "first"]


@played
async def test_starting_waits_for_slack_and_misses_nothing_meanwhile(scene, slack):
    slack.fail("auth.test", *[503] * 10)
    async with scene.running():
        said = scene.ring(slack.say("C0ONE"))
        await sleep(2 * MINUTE)
    assert scene.events == [said]


@pytest.mark.parametrize(("hidden_sec", "within_sec"), [(3, 1), (MINUTE, 15 * MINUTE)])
@played
async def test_a_message_that_slack_shows_late_is_handled(scene, slack, hidden_sec, within_sec):
    async with scene.running():
        slack.hidden.add((said := scene.ring(slack.say("C0ONE")))["ts"])
        await sleep(hidden_sec)
        slack.hidden.clear()
        await sleep(within_sec)
    assert scene.events == [said]


@played
async def test_an_edit_waits_for_slack_to_show_the_new_text(scene, slack):
    said = slack.say("C0ONE", "old")
    await sleep(10)
    async with scene.running():
        edit = scene.ring(slack.edit(said, "new"))
        slack.channels["C0ONE"] = [edit["previous_message"]]
        await sleep(1)
        slack.channels["C0ONE"] = [edit["message"]]
        await sleep(5)
    assert scene.events[0]["message"]["text"] == "new"


@played
async def test_a_backlog_does_not_wait_for_its_deleted_messages(scene, slack):
    await scene.run_for(1)
    slack.delete(scene.ring(slack.say("C0ONE")))
    await sleep(5 * MINUTE)
    await scene.run_for(0)
    assert saved_seq(scene) == 1


@played
async def test_an_unreadable_channel_is_reported_once_and_passed(scene, slack, caplog):
    async with scene.running():
        slack.broken["C0ONE"] = "not_in_channel"
        for channel in ("C0ONE", "C0ONE", "C0TWO"):
            scene.ring(slack.say(channel, channel))
    assert scene.texts == ["C0TWO"]
    assert caplog.text.count("cannot read C0ONE (not_in_channel)") == 1


@pytest.mark.parametrize("scope", ["channels:history", "mpim:read"])
@played
async def test_a_missing_scope_is_named_once(scene, slack, caplog, scope):
    slack.missing_scopes.add(scope)
    await scene.run_for(20 * MINUTE)
    assert caplog.text.count(f"needs the scope {scope}") == 1


@played
async def test_a_revoked_token_stops_it_short_of_the_bell(scene, slack):
    with pytest.raises(Misconfigured, match="token_revoked"):
        async with scene.running():
            slack.fail("conversations.history", "token_revoked")
            scene.ring(slack.say("C0ONE"))
    assert saved_seq(scene) == 0


# Handling


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
@played
async def test_a_failed_handler_is_tried_again_after_a_wait(scene, slack, error):
    async with scene.running(failing(2, error=error)):
        said = scene.ring(slack.say("C0ONE"))
        await sleep(5)
        assert scene.events == []
        await sleep(10)
    assert scene.events == [said]


@played
async def test_a_failed_message_outlives_a_restart_and_holds_up_no_other(scene, slack):
    async with scene.running(failing(1)):
        scene.ring(slack.say("C0ONE", "first"))
        scene.ring(slack.say("C0ONE", "second"))
    await scene.run_for(20 * MINUTE)
    assert scene.texts == ["second", "first"]


@played
async def test_a_failed_mention_does_not_repeat_its_message(scene, slack):
    async with scene.running(failing(1, "app_mention")):
        said = scene.ring(slack.say("C0ONE", MENTION))
        await sleep(5)
    assert scene.events == [said, mention_of(said)]


@spans_hours
@played
async def test_a_handler_that_always_fails_is_given_up_on_aloud(scene, slack, caplog):
    async with scene.running(handler := failing(100)):
        scene.ring(slack.say("C0ONE"))
        await sleep(4 * HOUR)
    assert handler.tries == 7
    assert "Giving up after 7 tries" in caplog.text


@played
async def test_new_bells_wait_while_too_many_are_unfinished(scene, slack, monkeypatch):
    monkeypatch.setattr(dispatcher, "MOST_UNFINISHED", 2)
    async with scene.running(failing(4)):
        for number in range(3):
            scene.ring(slack.say("C0ONE", str(number)))
        await sleep(5)
        assert saved_seq(scene) == 2
        await sleep(MINUTE)
    assert sorted(scene.texts) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("seconds", "concurrency", "order"),
    [(0.5, 5, ["slow", "quick"]), (30, 5, ["quick", "slow"]), (30, 1, ["slow", "quick"])],
)
@played
async def test_only_a_slow_handler_is_overtaken(scene, slack, seconds, concurrency, order):
    async with scene.running(slow(seconds), concurrency=concurrency):
        scene.ring(slack.say("C0ONE", "slow"))
        scene.ring(slack.say("C0ONE", "quick"))
        await sleep(MINUTE)
    assert scene.texts == order


@played
async def test_the_cursor_stays_before_a_running_handler(scene, slack):
    async with scene.running(slow(30)):
        for text in ("quick", "slow", "quick"):
            scene.ring(slack.say("C0ONE", text))
        await sleep(20)
        assert saved_seq(scene) == 1
        await sleep(20)
        assert saved_seq(scene) == 3


@pytest.mark.parametrize(("seconds", "before_stopping"), [(5, ["quick", "slow"]), (99, ["quick"])])
@played
async def test_stopping_waits_a_little_and_a_restart_does_the_rest(
    scene, slack, seconds, before_stopping
):
    async with scene.running(slow(seconds)):
        scene.ring(slack.say("C0ONE", "slow"))
        scene.ring(slack.say("C0ONE", "quick"))
        await sleep(2)
    assert scene.texts == before_stopping
    await scene.run_for(5)
    assert scene.texts == ["quick", "slow"]


@played
async def test_no_text_reaches_the_file_or_the_log(scene, slack, caplog):
    caplog.set_level(logging.DEBUG, "relay_client")
    async with scene.running(failing(100)):
        scene.ring(slack.say("C0ONE", SECRET))
    assert "RuntimeError" in caplog.text
    assert SECRET not in caplog.text + scene.cursor.read_text()


class Outage:
    """For `first`: an app that is down until `ends_at`."""

    def __init__(self, scene, seconds):
        self.scene, self.ends_at = scene, scene.clock() + seconds

    async def __call__(self, event):
        if self.scene.clock() < self.ends_at:
            raise AppDown("It is down.", may_have_run=False)
        await sleep(2)  # Longer than its head start, so that others queue behind it.


def say_in_turns(scene, slack):
    channels = ("D0DIRECT", "C0GROUP", "C0PRIVATE", "C0TWO", "C0ONE")
    return [scene.ring(slack.say(channel)) for channel in channels]


@spans_hours
@played
async def test_while_the_app_is_down_events_wait_in_order_and_none_is_given_up(scene, slack):
    scene.cursor = None  # It would be written for each of thousands of tries.
    async with scene.running(Outage(scene, 3 * HOUR), concurrency=1):
        said = say_in_turns(scene, slack)
        await sleep(3 * HOUR + MINUTE)
    assert scene.events == said


@played
async def test_they_keep_their_order_through_a_restart(scene, slack):
    outage = Outage(scene, 2 * MINUTE)
    async with scene.running(outage, concurrency=1):
        said = say_in_turns(scene, slack)
    await scene.run_for(3 * MINUTE, outage, concurrency=1)
    assert scene.events == said


@played
async def test_a_try_that_never_reached_the_app_is_not_counted_as_a_repeat(scene, slack):
    async with scene.running(Outage(scene, 5)):
        scene.ring(slack.say("C0ONE"))
        await sleep(10)
    assert {repeats for _, repeats in scene.tries} == {0}


@played
async def test_a_repeat_has_the_same_id_and_is_counted_across_a_crash(scene, slack):
    async with scene.running(failing(1)):
        scene.ring(slack.say("C0ONE", "slow"))
    await scene.run_for(2, slow(HOUR))
    await scene.run_for(1)
    assert scene.tries == [(scene.envelopes[0]["event_id"], repeats) for repeats in range(3)]


@played
async def test_run_gives_a_plain_function_each_envelope(scene, slack):
    got, events = [], SlackEvents(scene.relay, scene, cursor=None, clock=scene.clock)
    running = asyncio.create_task(events.run(lambda envelope: sleep(0, got.append(envelope))))
    await sleep(1)
    said = scene.ring(slack.say("C0ONE"))
    while not got:  # noqa: ASYNC110
        await sleep(0)
    running.cancel()
    await asyncio.wait([running])
    assert [envelope["event"] for envelope in got] == [said]


class DownForAWhile:
    """A SlackApp that takes live requests after nine minutes."""

    def __init__(self, scene):
        self.outage, self.got = Outage(scene, 9 * MINUTE), []

    async def respond(self, request, repeats):
        await self.outage(request.payload)
        self.got.append(request.payload)
        return LiveReply(None)


def joining(scene, age=0):
    return LiveRequest("event", live_event("team_join", event_ts=str(scene.clock() - age)), None)


@played
async def test_live_events_wait_in_order_for_an_app_that_is_down_and_run_once(scene):
    app, sent = DownForAWhile(scene), [joining(scene) for _ in range(3)]
    requests = LiveDispatcher(app, None, scene.clock)
    for each in sent:
        with pytest.raises(Declined):
            await requests.respond(each)
    assert [await requests.respond(each) for each in sent + sent] == [None] * 6
    await sleep(10 * MINUTE)
    assert await requests.respond(sent[0]) == LiveReply(None)
    assert app.got == [each.payload for each in sent]


@played
async def test_a_live_event_that_was_left_to_another_copy_does_not_run_here(scene):
    app = DownForAWhile(scene)
    with pytest.raises(Declined, match="another copy"):
        await LiveDispatcher(app, None, scene.clock).respond(joining(scene))
    await sleep(10 * MINUTE)
    assert app.got == []


@played
async def test_slacks_last_retry_waits_for_an_app_that_is_down(scene):
    app, last_retry = DownForAWhile(scene), joining(scene, age=5 * MINUTE)
    await LiveDispatcher(app, None, scene.clock).respond(last_retry)
    await sleep(10 * MINUTE)
    assert app.got == [last_retry.payload]


@played
async def test_stopping_does_not_wait_for_an_app_that_is_down(scene, slack):
    async with scene.running(Outage(scene, HOUR)):
        scene.ring(slack.say("C0ONE"))
        await sleep(5)
        began = scene.clock()
    assert scene.clock() - began < 1


# Catching up


@played
async def test_a_gap_is_logged_with_what_may_be_lost(scene, slack, caplog):
    await scene.run_for(1)
    scene.ring(slack.say("C0ONE"))
    scene.expire()
    await scene.run_for(1)
    assert "edits, deletions, reactions and replies in old threads may be lost" in caplog.text


@played
async def test_an_organisations_token_catches_up_in_each_workspace(scene, slack):
    slack.teams = {TEAM: ["C0ONE"], "T0SECOND": ["C0ONE", "C0TWO"], "T0THIRD": ["C0PRIVATE"]}
    await scene.run_for(1)
    said = [slack.say(channel) for channel in ("C0ONE", "C0TWO", "C0PRIVATE")]
    await scene.run_for(1)
    assert scene.events == said
    assert [envelope["team_id"] for envelope in scene.envelopes] == list(slack.teams)


@pytest.mark.parametrize(
    ("teams", "method"), [(None, "users.conversations"), ({TEAM: ["C0ONE"]}, "auth.teams.list")]
)
@played
async def test_a_round_that_slack_refused_does_not_move_the_place(scene, slack, teams, method):
    slack.teams = teams
    await scene.run_for(1)
    place, said = json.loads(scene.cursor.read_text())["since"], slack.say("C0ONE")
    await sleep(HOUR)
    slack.fail(method, "access_denied")
    await scene.run_for(1)
    assert json.loads(scene.cursor.read_text())["since"] == place
    await scene.run_for(1)
    assert scene.events == [said]


@pytest.mark.parametrize("scope", ["groups:read", "groups:history"])
@spans_hours
@played
async def test_what_a_missing_scope_hid_is_found_once_it_is_granted(scene, slack, scope):
    slack.missing_scopes.add(scope)
    async with scene.running():
        said = slack.say("C0PRIVATE")
        await sleep(2 * HOUR)
        slack.missing_scopes.clear()
        await sleep(16 * MINUTE)
    assert scene.events == [said]


@spans_hours
@played
async def test_a_missing_scope_does_not_make_each_round_read_more_of_the_rest(scene, slack):
    slack.missing_scopes.add("mpim:read")
    await scene.run_for(2 * HOUR)
    assert scene.clock() - float(json.loads(scene.cursor.read_text())["since"]) < HOUR


@spans_hours
@played
async def test_a_first_run_starts_from_now(scene, slack):
    slack.say("C0ONE")
    await sleep(1)
    await scene.run_for(HOUR)
    assert scene.events == []


@spans_hours
@played
async def test_after_a_gap_the_missed_messages_come_in_order_before_the_kept_ones(scene, slack):
    old = slack.say("C0ONE")["ts"]
    await sleep(1)
    await scene.run_for(1)
    top = scene.ring(slack.say("C0ONE", "0"))["ts"]
    scene.ring(slack.say("C0ONE", "1", thread_ts=old))
    scene.ring(slack.say("C0ONE", "2", thread_ts=top, subtype="thread_broadcast"))
    scene.ring(slack.say("C0ONE", "3"))
    scene.expire()
    scene.ring(slack.say("C0ONE", "4", thread_ts=top))
    slack.fail("conversations.history", ("ratelimited", 5))
    await scene.run_for(HOUR)
    assert scene.texts == list("01234")


@played
async def test_what_rang_no_bell_is_found_within_15_minutes(scene, slack):
    async with scene.running():
        scene.ring(slack.say("C0ONE", "rang"))
        slack.say("C0PRIVATE", "dropped")
        scene.ring(slack.say("C0PRIVATE", "rang later"))
        await sleep(15 * MINUTE)
    assert scene.texts == ["rang", "rang later", "dropped"]


@spans_hours
@played
async def test_a_bell_that_comes_hours_after_catching_up_repeats_nothing(scene, slack):
    async with scene.running():
        said = slack.say("C0ONE")
        await sleep(2 * HOUR)
    async with scene.running():
        scene.ring(said)
    assert scene.events == [said]


@spans_hours
@played
async def test_a_message_found_while_its_bell_waits_for_slack_comes_once(scene, slack):
    async with scene.running():
        slack.fail("conversations.history", ("ratelimited", 20 * MINUTE))
        said = scene.ring(slack.say("C0ONE"))
        await sleep(HOUR)
    assert scene.events == [said]


@played
async def test_a_message_that_history_hid_from_one_round_is_found_by_the_next(scene, slack):
    async with scene.running():
        await sleep(14 * MINUTE)
        slack.hidden.add((said := slack.say("C0ONE"))["ts"])
        await sleep(2 * MINUTE)
        slack.hidden.clear()
        await sleep(15 * MINUTE)
    assert scene.events == [said]


@pytest.mark.parametrize(("age", "found"), [(7 * DAY - HOUR, 1), (7 * DAY + HOUR, 0)])
@played
async def test_threads_are_followed_for_seven_days(scene, slack, age, found):
    top = slack.say("C0ONE")
    await sleep(age)
    await scene.run_for(1)
    slack.say("C0ONE", thread_ts=top["ts"])
    await sleep(30 * DAY)
    await scene.run_for(1)
    assert len(scene.events) == found


@played
async def test_catching_up_leaves_out_notices_and_what_was_said_before_joining(scene, slack):
    await scene.run_for(1)
    for _ in range(5):  # more than a page
        slack.say("C0ONE", "before")
    slack.say("C0ONE", "joined", subtype="channel_join", user=BOT)
    slack.say("C0ONE", "after")
    slack.say("C0ONE", "joined", subtype="channel_join")
    slack.say("C0ONE", "This message was deleted.", subtype="tombstone")
    await scene.run_for(1)
    assert scene.texts == ["after"]


@spans_hours
@played
async def test_a_round_that_slack_failed_is_made_up_for(scene, slack):
    async with scene.running():
        slack.broken["C0ONE"] = "internal_error"
        slack.say("C0ONE", "first")
        slack.say("C0TWO", "second")
        await sleep(HOUR)
        slack.broken.clear()
        await sleep(16 * MINUTE)
    assert scene.texts == ["second", "first"]


@played
async def test_catching_up_keeps_to_the_named_channels(scene, slack):
    await scene.run_for(1)
    for channel in ("C0ONE", "C0TWO"):
        slack.say(channel, channel)
    await scene.run_for(1, channels=["c0two"])
    assert scene.texts == ["C0TWO"]


@played
async def test_more_messages_than_it_can_hold_or_remember_come_once_each(scene, slack, monkeypatch):
    monkeypatch.setattr(catch_up, "MOST_SORTED", 4)
    monkeypatch.setattr(progress, "MOST_SEEN", 3)
    await scene.run_for(1)
    said = [slack.say(channel) for _ in range(10) for channel in ("C0ONE", "C0TWO")]
    await scene.run_for(1)
    async with scene.running():
        scene.ring(said[0])
    assert scene.events == said[::2] + said[1::2]
    assert len(json.loads(scene.cursor.read_text())["seen"]) == 3


# Bad input


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"log": "bell"}, "not a cursor of Slack events"),
        ({"since": "soon"}, "not a cursor of Slack events"),
        ({"unfinished": [{}]}, "not a cursor of Slack events"),
        ({"bot": "U0OTHER"}, "another Slack app's"),
    ],
)
@played
async def test_a_file_that_is_not_its_own_is_refused(scene, changed, words):
    await scene.run_for(0)
    scene.cursor.write_text(json.dumps(json.loads(scene.cursor.read_text()) | changed))
    with pytest.raises(Misconfigured, match=words):
        await scene.run_for(0)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ({"events": ["message"]}, "cannot have message. It takes app_mention, message.channels"),
        ({"channels": ["general"]}, "general cannot be used. A channel must be a channel's id"),
        ({"concurrency": 0}, "concurrency must be"),
        ({"catch_up_sec": 0}, "catch_up_sec must be"),
    ],
)
def test_a_bad_option_is_named(scene, option, words):
    with pytest.raises(Misconfigured, match=words):
        SlackEvents(scene.relay, scene, **option)
