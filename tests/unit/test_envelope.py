import inspect
import json
import re

import pytest

from relay.sources import slack
from relay.sources import slack_signature as signature
from relay.sources.slack import bell_in
from tests.support.callers import envelope

TS, PARENT = "1767086100.000200", "1767086000.000100"
BOT = {"api_app_id": "A1", "authorizations": [{"user_id": "U0BOT", "is_bot": True}]}


def rung(sent, team=""):
    bell = bell_in(sent, team)
    return bell and json.loads(bell.json)


def test_our_signature_is_the_one_in_slacks_documentation():
    body = (
        b"token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow"
        b"&channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner"
        b"&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands"
        b"%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN"
        b"&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c"
    )
    assert signature.signed_headers("8f742231b10e8888abcd99yyyzzz85a5", body, 1531420618.9) == {
        "x-slack-request-timestamp": "1531420618",
        "x-slack-signature": "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503",
    }


@pytest.mark.parametrize(
    "event",
    [
        {},
        {"type": "app_mention"},
        {"subtype": "file_share"},
        {"subtype": "not_invented_yet"},
        {"hidden": False},
        {"thread_ts": TS},
        {"thread_ts": "1.1"},
    ],
)
def test_a_post_rings_with_its_channel_and_ts_alone(event):
    assert rung(envelope(ts=TS, text="private", **event)) == {"channel": "C0TEST", "ts": TS}


def test_a_reply_names_its_thread():
    assert rung(envelope(ts=TS, thread_ts=PARENT))["thread_ts"] == PARENT


SILENT = """message_changed message_deleted message_replied channel_join channel_leave group_join
group_leave channel_topic channel_purpose channel_name pinned_item unpinned_item
group_topic group_purpose group_name"""


@pytest.mark.parametrize(
    "event",
    [
        {"type": "reaction_added"},
        {"hidden": True},
        *({"subtype": subtype} for subtype in SILENT.split()),
        *({"channel": bad} for bad in ("C1", "U123", "c123", "C123\n", "C" + "1" * 32, None)),
        *(
            {"ts": bad}
            for bad in (1767086100.0002, "12345.1", "1767086100.", f"{TS}\n", "١٢٣٤٥٦.١")
        ),
    ],
    ids=str,
)
def test_all_else_is_silent(event):
    assert rung(envelope(**event)) is None


@pytest.mark.parametrize(
    ("outer", "rings"),
    [
        ({"team_id": "T0OURS"}, True),
        ({"authorizations": [{"team_id": "T0OTHER"}, {"team_id": "T0OURS"}]}, True),
        ({"authorizations": [{"team_id": None, "enterprise_id": "T0OURS"}]}, True),
        ({"authorizations": [{"team_id": "T0OTHER"}]}, False),
        ({"team_id": None}, False),
    ],
)
def test_the_team_filter_also_reads_authorizations(outer, rings):
    assert bool(rung(envelope(outer), "T0OURS")) is rings


@pytest.mark.parametrize(
    ("outer", "event", "own"),
    [
        (BOT, {"user": "U0BOT"}, "U0BOT"),
        (BOT, {"user": None, "app_id": "A1"}, "U0BOT"),
        (BOT, {"user": None, "bot_profile": {"app_id": "A1"}}, "U0BOT"),
        (BOT, {"user": "U0PERSON", "app_id": "A1"}, None),
        (BOT, {"user": None, "app_id": "A2"}, None),
        (BOT | {"api_app_id": None}, {"user": None}, None),
        (
            {"authorizations": [{"user_id": "U0PERSON", "is_bot": False}]},
            {"user": "U0PERSON"},
            None,
        ),
        ({"authorizations": [{}, *BOT["authorizations"]]}, {"user": "U0BOT"}, None),
    ],
)
def test_only_the_apps_own_bot_is_named(outer, event, own):
    assert rung(envelope(outer, **event)).get("self") == own


def test_the_keys_that_a_large_envelope_keeps_are_all_that_are_read():
    read = set(re.findall(r'(?:\.get\(|\[)"(\w+)"', inspect.getsource(slack)))
    assert len(read) > 10
    assert read <= {*slack.KEYS, "text", "self"}
