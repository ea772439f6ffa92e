import json
from urllib.parse import parse_qs, urlsplit

import pytest

from relay_cli.slack import manifests
from relay_client import Misconfigured
from relay_client.network import tidy_url
from tests.support.stand_ins import http_server, in_process


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" Relay.Example.com/ \n", "https://relay.example.com"),
        ("localhost:8787", "http://localhost:8787"),
        ("WSS://relay.example.com/#admin", "https://relay.example.com"),
    ],
)
def test_a_url_is_read_as_people_type_it(typed, url):
    assert tidy_url(typed) == url


@pytest.mark.parametrize(
    "typed", ["", "ftp://a", "https://a:b", "https://u:p@a", "https://a?token=1", "a:99999"]
)
def test_a_url_that_cannot_be_a_relays_is_refused(typed):
    with pytest.raises(Misconfigured):
        tidy_url(typed)


def test_the_manifest_has_events_only_with_a_url_and_its_link_carries_it():
    assert "event_subscriptions" not in manifests.manifest("relay", None)["settings"]
    manifest = manifests.manifest("a & b", "https://relay.example.com")
    events = manifest["settings"]["event_subscriptions"]
    assert events["request_url"] == "https://relay.example.com/slack/events"
    assert {"message.channels", "message.groups", "message.im", "app_mention"} <= set(
        events["bot_events"]
    )
    assert {"im:history", "app_mentions:read", "chat:write"} <= set(
        manifest["oauth_config"]["scopes"]["bot"]
    )
    assert (
        json.loads(parse_qs(urlsplit(manifests.creation_link(manifest)).query)["manifest_json"][0])
        == manifest
    )


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--strict"], 1)])
def test_a_warning_fails_only_a_strict_health_check(capsys, options, status):
    with http_server((200, {"ok": True, "warnings": ["It is nearly full."]}, {})) as server:
        done = in_process(capsys, "health", *options, RELAY_URL=server.url)
    assert done.status == status
    assert done.stderr == "It is nearly full.\n"
