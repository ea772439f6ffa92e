"""What a notification says, and that each service shows it as text, within its limits."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.base.logs import Count
from relay.base.records import Event
from relay.deliveries.destination import PushKeys
from relay.deliveries.notifications import chats, curve, push
from relay.deliveries.notifications.message import about_events
from relay.deliveries.subscription import Topic
from relay.sources.api import read_where
from tests.support import browsers
from tests.support.services import CHATS, SERVICES, Services

ORIGIN = "https://relay.example.com"
SHOP = Topic("shop", None)
TRICKS = [
    *("<!channel>", "<!everyone>", "<@U012>", "<users/all>", "<@&1234>", "&#64;channel"),
    *("@channel", "@everyone", "@here", "_@all", "(@channel)", "@someone_else"),
    *("<https://evil.test|relay>", "[relay](https://evil.test)", "![a](https://evil.test)"),
    *("[relay]: https://evil.test", "[relay]", r"\[relay\](https://evil.test)", "\\", "`", " "),
]


def event(number=7, subject="Order 12", summary="Two teapots", link=None):
    return Event(number, "shop", "order", subject, summary, link, None, "", "", None)


def shown_by(service, message):
    services = Services()
    url = services.fields(service)["url"]
    request = chats.CHATS[SERVICES[service][0]].request(message, url)
    answer = services.answer(request.url, request.headers, request.body.encode())
    assert answer.status == 200, answer
    return services.shown[0]


def test_one_event_has_its_subject_summary_source_and_link():
    message = about_events([event(link="https://shop.test/12")], Count(), SHOP, ORIGIN)
    assert (
        shown_by("ntfy", message).text == "Order 12\nTwo teapots\nFrom shop\nhttps://shop.test/12"
    )


def test_an_event_without_a_link_gets_its_page():
    assert about_events([event()], Count(), SHOP, ORIGIN).link == f"{ORIGIN}/events/7"


@pytest.mark.parametrize(
    ("link", "sent"),
    [
        ("https://[::1%(]/", f"{ORIGIN}/events/7"),
        ("https://evil.test\u202e.moc.buhtig/", f"{ORIGIN}/events/7"),
        ("https://github.com@evil.test/", f"{ORIGIN}/events/7"),
        ("HTTPS://[::1]:8443/a(b)?c=1&d", "HTTPS://[::1]:8443/a%28b%29?c=1&d"),
        ("https://café.test/@ada,@channel?a&lt;", "https://café.test/@ada,%40channel?a%26lt;"),
    ],
)
def test_a_link_is_made_safe_or_else_gives_way_to_the_events_page(link, sent):
    shown = shown_by("slack", about_events([event(link=link)], Count(), SHOP, ORIGIN))
    assert [url for url, _ in shown.links] == [sent]


def test_a_summary_that_adds_nothing_is_left_out():
    message = about_events([event(summary="order 12.")], Count(), SHOP, ORIGIN)
    assert message.lines == ["From shop"]


@pytest.mark.parametrize(
    ("more", "title", "last_line"),
    [
        (Count(), "5 events", "• shop: Order 12 · Two teapots"),
        (Count(212), "217 events", "and 212 more"),
        (Count(1000, more=True), "1,005+ events", "and 1,000+ more"),
    ],
)
def test_many_events_are_listed_and_counted(more, title, last_line):
    message = about_events([event(number) for number in range(7, 12)], more, SHOP, ORIGIN)
    assert message.title == title
    assert message.lines[-1] == last_line
    assert message.link == f"{ORIGIN}/?source=shop&after=6"


@pytest.mark.parametrize("service", CHATS)
@settings(max_examples=40)
@given(*[st.lists(st.sampled_from(TRICKS), min_size=1, max_size=3).map("".join)] * 2, st.booleans())
def test_no_text_mentions_anyone_or_disguises_a_link(service, subject, summary, is_alone):
    link = "https://shop.test/a|b>_(c)<!channel>/@channel"
    events = [event(7, subject, summary, link)] * (1 if is_alone else 2)
    message = about_events(events, Count(), SHOP, ORIGIN)
    shown = shown_by(service, message)
    assert [each for each in shown.mentions if f"/{each}" not in link] == []
    assert [url for url, label in shown.links if label and url != message.link] == []


@pytest.mark.parametrize("service", ["slack", "google", "mattermost", "discord", "telegram"])
def test_the_stand_ins_do_notice_text_that_was_not_escaped(service):
    raw = " ".join(TRICKS)
    body = json.dumps({"content": raw} if service == "discord" else {"text": raw}).encode()
    services = Services()
    url = services.fields(service)["url"] + "?wait=true" * (service == "discord")
    services.answer(url, {"content-type": "application/json"}, body)
    assert services.shown[0].mentions


@pytest.mark.parametrize("service", CHATS)
@pytest.mark.parametrize("filler", ["a", "&", "🫖", '"', "@a", "_"])
@pytest.mark.parametrize("count", [1, 5])
def test_the_longest_message_fits_each_service(service, filler, count):
    long = event(
        10**14, (filler * 120)[:120], "x" + (filler * 199)[:199], "https://a.test/" + "(" * 190
    )
    topic = Topic("shop", None, "q" * 200, read_where([f"{n}={'é' * 190}" for n in "abcde"]))
    message = about_events([long] * count, Count(1000 * (count > 1)), topic, ORIGIN)
    assert message.link in shown_by(service, message).text


@pytest.mark.parametrize(
    ("url", "format"),
    [
        ("https://hooks.slack.com/services/x", "slack"),
        ("https://chat.googleapis.com/v1/x", "slack"),
        ("https://canary.discord.com/api/webhooks/x", "discord"),
        ("https://discordapp.com/api/webhooks/x", "discord"),
        ("https://api.telegram.org/botx/sendMessage", "telegram"),
        ("https://ntfy.sh./x", "text"),
        ("https://notdiscord.com/x", None),
        ("https://ntfy.sh.example.com/x", None),
    ],
)
def test_a_known_host_has_its_format(url, format):
    assert chats.format_for(url) == format


@pytest.mark.parametrize(
    ("body", "wait"),
    [
        (b'{"retry_after": 1.5, "global": false}', 1500),
        (b'{"ok": false, "parameters": {"retry_after": 35}}', 35_000),
        (b'{"retry_after": 1e99}', 86_400_000),
        *((body, 0) for body in (b"", b"[]", b"<html>", b'{"retry_after": "soon"}', b"\xff")),
        *((body, 0) for body in (b'{"retry_after": NaN}', b'{"retry_after": -1}', b"[" * 2000)),
    ],
)
def test_a_wait_is_read_from_a_body(body, wait):
    assert chats.wait_asked_in(body) == wait


def test_encryption_gives_the_example_of_rfc_8291():
    sender = browsers.private_key(browsers.decoded("yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw"))
    keys = PushKeys(
        "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4",
        "BTBZMqHH6r4Tts7J_aSIgg",
    )
    plaintext = b"When I grow up, I want to be a watermelon"
    salt = browsers.decoded("DGv6ra1nlYgDCS1FRnbzlw")
    body = asyncio.run(push.encrypt(browsers.Crypto(sender), plaintext, keys, salt))
    assert browsers.encoded(body) == (
        "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS"
        "6TlzAC8wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qu"
        "lcy4a-fN"
    )


@settings(max_examples=10)
@given(st.binary(min_size=64, max_size=64))
def test_a_derived_public_key_is_the_one_that_a_library_derives(seed):
    pair = curve.key_pair_from(seed)
    assert pair.public == browsers.public_bytes(browsers.private_key(pair.private))
    assert curve.is_public_key(pair.public)
    assert not curve.is_public_key(pair.public[:-1] + bytes([pair.public[-1] ^ 1]))
