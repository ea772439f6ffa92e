"""Notifications on the real runtime, under the default limits, against stand-ins on loopback."""

import io
import json

import pytest

from relay.deliveries.attempts import Answer
from tests.support import senders
from tests.support.callers import BUDGETED, DEFAULT_LIMITS, eventually
from tests.support.services import CHATS, SECRET, SERVICES, assert_covers
from tests.support.stand_ins import in_process

RUN = "https://github.com/acme/shop/actions/runs/42"


def a_run(conclusion):
    run = {"name": "CI", "conclusion": conclusion, "status": "completed", "html_url": RUN}
    run |= {"head_branch": "main", "head_sha": "0f3a9c1", "display_title": "<!channel> @everyone"}
    return {"action": "completed", "workflow_run": run, "repository": {"full_name": "acme/shop"}}


def test_a_failed_run_reaches_each_service_and_mentions_no_one(start, loopback):
    relay, services = start(**senders.HOOKS, **DEFAULT_LIMITS), loopback.services
    for service in SERVICES:
        services.add(relay, service, source="github", where=["workflow_run.conclusion=failure"])
    for conclusion in ("success", "failure"):
        headers = {"x-github-event": "workflow_run"}
        event = senders.take(relay, "github", a_run(conclusion), headers=headers)
    eventually(lambda: len(services.shown) == len(SERVICES))
    for shown in services.shown:
        assert event["subject"] in shown.text
        assert "everyone" in shown.text
        assert shown.mentions == []
        assert (RUN if shown.service in CHATS else f"/events/{event['id']}") in shown.text
    [(_, _, key)] = services.pushes
    assert key == relay.get("/api/push-key")["key"]
    assert SECRET not in relay.log.read_text()


def test_through_a_kill_only_the_message_in_flight_repeats(start, loopback):
    relay, services = start(), loopback.services
    made = services.add(relay, "discord", source="shop")
    first = relay.post()
    eventually(lambda: relay.get(f"/api/notifications/{made['id']}")["last_success_at"])
    loopback.may_answer.clear()
    for _ in range(60):
        last = relay.post()
    eventually(lambda: len(services.shown) == 2)
    relay.kill()
    loopback.may_answer.set()
    relay.wait_until_up()
    eventually(lambda: relay.get(f"/api/notifications/{made['id']}")["pending"] == 0)
    sent_once, _in_flight, *after_the_kill = services.texts()
    assert len(after_the_kill) == 1
    assert_covers([sent_once, *after_the_kill], first["id"], last["id"])


def test_a_notified_event_writes_about_two_more_rows(start, loopback):
    relay, services = start(**BUDGETED), loopback.services
    for number in range(10):
        services.add(relay, suffix=f"-{number}", source=f"source-{number}")

    def post_to_each(prefix, then):
        for number in range(10):
            relay.post(source=f"{prefix}-{number}")
            eventually(lambda number=number: len(services.shown) >= then * (number + 1))
            eventually(lambda: relay.probe("counts")["alarmsRunning"] == 0)

    alone = relay.cost(lambda: post_to_each("other", 0))["rowsWritten"]
    notified = relay.cost(lambda: post_to_each("source", 1))["rowsWritten"]
    assert 1 <= (notified - alone) / 10 <= 2.3


@pytest.fixture
def run(start, capsys):
    relay = start(**DEFAULT_LIMITS)

    def run(*arguments, status=0):
        done = in_process(capsys, "notify", *arguments, relay=relay)
        assert done.status == status, done.stderr
        assert SECRET not in done.stdout + done.stderr
        return done

    return run


def test_the_command_adds_one_from_stdin_tests_it_and_operates_it(run, loopback, monkeypatch):
    typed = f"\ufeff{loopback.services.fields('ntfy')['url']}\r\n".encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed)))
    added = run("add", "-", "--format", "Text", "--name", "Ops")
    assert added.stdout == "1\n"
    assert "127.0.0.1 took a test message (HTTP 200)." in added.stderr
    assert loopback.services.texts()[0].startswith("This is a test")
    assert " ".join(run().stdout.split()).endswith("1 Ops 127.0.0.1 text every alert active 0 0")
    assert "is paused" in run("pause", 1).stderr
    assert "is active" in run("resume", 1).stderr
    run("edit", 1, "--name", "On call")
    assert json.loads(run("get", 1, "--json").stdout)["name"] == "On call"
    run("remove", 1)
    assert "There is no notification 1." in run("test", 1, status=1).stderr


def test_the_command_says_what_a_service_answered_to_its_test(run, loopback):
    url = loopback.services.fields("slack")["url"]
    loopback.services.instead["slack"] = Answer(404, "", f"no_service at {url}".encode())
    assert "Put `add` before" in run(url, status=2).stderr
    assert "give its format" in run("add", url, status=2).stderr
    assert "HTTP 404: no_service" in run("add", url, "--format", "slack", status=1).stderr
