"""Sending, listing and reading hooks' webhooks with the command, and scoping who may."""

import asyncio
import json
import sys

import pytest

from relay_client import Relay
from tests.support.callers import eventually, unique
from tests.support.senders import HOOK_SECRETS, HOOKS, take
from tests.support.stand_ins import in_process

pytestmark = pytest.mark.local  # A relay elsewhere does not have these hooks.


@pytest.fixture
def run(relay, capsysbinary, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, **env):
        done = in_process(capsysbinary, *arguments, relay=relay, **HOOKS | env)
        assert done.status == status, done.stderr
        return done.stdout if status == 0 else done.stderr.decode()

    return run


@pytest.fixture
def send(relay, run):
    def send(*arguments):
        return relay.get(f"/api/events/{json.loads(run('hooks', 'send', *arguments))['id']}")

    return send


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (["GitHub"], "pull_request.opened"),
        (["stripe"], "invoice.paid"),
        (["gitlab"], "push"),
        (["bitbucket"], "pullrequest.created"),
        (["hmac", "--event", "backup.done"], "backup.done"),
        (["shopify"], "orders.create"),
        (["shopify", "--event", "orders/paid"], "orders.paid"),
        (["linear"], "issue.create"),
        (["sentry"], "issue.created"),
        (["standard"], "sample.created"),
        (["token", "--event", "backup.done"], "backup.done"),
    ],
)
def test_each_sample_is_taken_as_its_kind(send, arguments, kind):
    assert send(*arguments)["kind"] == kind


@pytest.mark.parametrize("hook", [hook for hook in HOOK_SECRETS if hook != "standard"])
def test_each_sample_has_a_headline(send, hook):
    event = send(hook)
    assert event["subject"] != event["kind"]
    assert not event["summary"].startswith("A webhook of")


@pytest.mark.parametrize("hook", ["github", "stripe"])
def test_a_second_sample_is_no_repeat(send, hook):
    assert send(hook)["id"] < send(hook)["id"]


def test_a_gitlab_signing_token_signs_and_is_not_sent(relay, send):
    original = relay.call("GET", f"/api/events/{send('gitlab-signed')['id']}/original")
    proofs = {"webhook-signature", "x-gitlab-token"} & {
        *json.loads(original.headers["relay-headers"])
    }
    assert proofs == {"webhook-signature"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json_file_is_sent_as_utf_8_however_it_was_saved(run, send, tmp_path, encoding):
    text = '{"action": "closed",\r\n "title": "é"}'
    (tmp_path / "body.json").write_bytes(text.encode(encoding))
    event = send("github", "body.json", "--event", "issues")
    assert event["kind"] == "issues.closed"
    assert run("events", "payload", event["id"]) == text.encode()


def test_any_other_file_comes_back_byte_for_byte(run, send, tmp_path):
    (tmp_path / "body").write_bytes(body := bytes(range(256)))
    event = send("token", "body", "--content-type", "image/png")
    assert event["payload"] == {"content_type": "image/png", "bytes": 256}
    assert run("events", "payload", event["id"]) == body


def test_on_a_terminal_a_payload_is_only_text(relay, run, monkeypatch):
    event = take(relay, "token", b"a\x1b[2J\r\n\tb\r\xff")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run("events", "payload", event["id"]).decode() == "a\ufffd[2J\n\tb\ufffd\ufffd\n"


@pytest.mark.parametrize(
    ("arguments", "secret", "status", "words"),
    [
        (["github"], "", 2, "Set RELAY_HOOK_GITHUB"),
        (["github"], "only-the-secret", 2, "a colon and the secret"),
        (["github"], "github:wrong", 1, "does not match RELAY_HOOK_GITHUB"),
        (["github", "broken.json"], "github:a", 2, "Give that as --event"),
        (["stripe", "--event", "a"], "", 2, "give no --event"),
        (["stripe", "broken.json"], "", 2, "broken.json is not JSON"),
    ],
)
def test_a_send_that_fails_says_why(run, tmp_path, arguments, secret, status, words):
    (tmp_path / "broken.json").write_text("{")
    assert words in run("hooks", "send", *arguments, status=status, RELAY_HOOK_GITHUB=secret)


def test_the_list_has_each_hooks_last_event(relay, run):
    event = take(relay, "sentry")
    [row] = [line.split() for line in run("hooks").decode().splitlines() if "/sentry" in line]
    assert row[:3] == ["sentry", "sentry", str(event["id"])]
    assert row[-2:] == ["active", f"{relay.url}/hooks/sentry"]


def test_the_library_streams_an_event_and_fetches_its_original(relay):
    taken = take(relay, "github", b"exact")

    async def read():
        async with Relay(relay.url, relay.token("admin")) as client:
            async for event in client.events(after=taken["id"] - 1):
                return event, await client.get_original(event.id)
        return None

    event, original = asyncio.run(read())
    assert event.payload["bytes"] == 5
    assert original.body == b"exact"
    assert original.headers["x-github-event"] == "pull_request"


def test_a_subscription_with_original_gets_the_senders_request(relay, run, receiver):
    app = relay.register()
    run("subscriptions", "add", app.id, receiver.url, "--source", "shopify", "--original")
    take(relay, "shopify", b"exact")
    assert eventually(lambda: receiver.received)[0].body == b"exact"
    assert b"original" in run("subscriptions", "--app", app.id)
    relay.ok("POST", f"/api/apps/{app.id}/revoke")  # or it would outlive its receiver


@pytest.mark.parametrize("group", ["apps", "people"])
def test_each_scope_replaces_the_one_before_and_shows_in_the_table(run, group):
    name = unique("scoped")

    def reads():
        [row] = [line for line in run(group).decode().splitlines() if name in line]
        return row

    run(group, "register", name, "--source", "B, a", "--source", "c", "--channel", "c0one")
    assert " a, b, c, C0ONE" in reads()
    run(group, "scope", name, "--post-only", "--channel", "C0TWO")
    assert "  C0TWO" in reads()
    run(group, "scope", name, "--post-only")
    assert " nothing" in reads()
    run(group, "scope", name, "--everything")
    assert " all events" in reads()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["apps", "register", "a", "--source", ""], "--source is empty"),
        (["apps", "register", "a", "--source", "b", "--post-only"], "give no --source"),
        (["apps", "register", "a", "--channel", "general"], "channel"),
        (["people", "register", "a", "--tier", "admin", "--post-only"], "can have no scope"),
        (["people", "scope", "a"], "Give either --everything"),
        (["apps", "scope", "a", "--everything", "--source", "b"], "Give either --everything"),
    ],
)
def test_a_scope_that_cannot_be_meant_is_refused(run, arguments, words):
    assert words in run(*arguments, status=2)
