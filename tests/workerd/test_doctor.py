import asyncio
import json
import shutil

import pytest

from relay_cli.doctor import checks
from relay_cli.project.folder import Project
from relay_client import Relay, RelayError
from tests.support.stand_ins import http_server, in_process
from tests.support.workerd import ROOT, Workerd

SLACK_ONLY = {"RELAY_ADMIN_TOKEN": "", "RELAY_IDENTITY_KEY": "", "SLACK_TEAM_ID": "T0MINE"}


class Report:
    def __init__(self, done):
        self.status = done.status
        self.checks = json.loads(done.stdout)["checks"]

    def having(self, status):
        return {each["check"]: each["detail"] for each in self.checks if each["status"] == status}


@pytest.fixture
def doctor(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return lambda relay, **env: Report(in_process(capsys, "doctor", "--json", relay=relay, **env))


@pytest.fixture(scope="module")
def own(pool):
    with pool.lend(SLACK_ONLY) as relay:
        yield relay


@pytest.mark.local  # It needs a hook.
def test_a_sound_relay_passes_every_check_and_gains_only_a_bell(relay, doctor):
    def state():
        listed = ("/api/events?limit=1", "/api/apps", "/api/people")
        return relay.get("/health")["latest"], [relay.get(path) for path in listed]

    app = relay.register()
    latest, listings = state()
    report = doctor(relay, RELAY_APP=app.id, RELAY_KEY=app.key)
    assert report.status == 0
    assert list(report.having("ok")) == [
        *("relay", "RELAY_TOKEN", "RELAY_ADMIN_TOKEN", "RELAY_KEY", "health", "Slack's signature"),
        *("bell", "replay", "SSE", "event listing", "event stream", "page", "MCP", "served files"),
        *("hooks", "admin's listings", "monitors"),
    ]
    assert state() == (latest + 1, listings)


def test_a_relay_with_only_slacks_two_secrets_passes(own, doctor):
    report = doctor(own, SLACK_TEAM_ID="t0mine")
    assert report.status == 0
    assert list(report.having("not_configured")) == ["hooks", "admin's listings", "monitors"]
    assert report.having("not_tried") == {}


def test_without_the_relays_team_id_the_bell_is_not_tried(own, doctor):
    assert "Set SLACK_TEAM_ID" in doctor(own).having("not_tried")["bell"]


def test_another_team_id_fails(own, doctor):
    assert "is not T0OTHER" in doctor(own, SLACK_TEAM_ID="T0OTHER").having("failed")["bell"]


def test_without_credentials_it_says_what_it_could_not_try(relay, doctor):
    report = doctor(None, RELAY_URL=relay.url)
    assert report.status == 0
    assert list(report.having("ok")) == ["relay", "page", "served files"]


def test_a_wrong_signing_secret_fails(relay, doctor):
    report = doctor(relay, SLACK_SIGNING_SECRET="wrong")
    assert report.status == 1
    [detail] = report.having("failed").values()
    assert "signature does not match" in detail


def test_a_wrong_token_fails_and_the_other_one_carries_on(relay, doctor):
    report = doctor(relay, RELAY_TOKEN="wrong")
    assert list(report.having("failed")) == ["RELAY_TOKEN"]
    assert "bell" in report.having("ok")


@pytest.mark.parametrize(
    ("problem", "unsigned", "words"),
    [
        ("It clashes.", 401, "Disabled, for the reasons that health gives: gh"),
        (None, 403, "/hooks/gh is not open to its sender"),
        (None, 200, "/hooks/gh took a request without a signature"),
    ],
)
def test_a_hook_that_its_sender_could_not_use_fails(problem, unsigned, words):
    async def check(url):
        async with Relay(url) as client:
            await checks.hooks(client, client)

    listing = {"hooks": [{"id": "gh", "scheme": "github", "problem": problem}]}
    with (
        http_server((200, listing, {}), (unsigned, "", {})) as server,
        pytest.raises(RelayError, match=words),
    ):
        asyncio.run(check(server.url))


def test_a_mistake_in_this_folders_wrangler_toml_fails(own, capsys, monkeypatch, tmp_path):
    in_process(capsys, "init", tmp_path, "--name", "mine")
    config = tmp_path / "wrangler.toml"
    config.write_text(config.read_text().replace("\n[vars]", "\nRELAY_PUBLIC = true\n[vars]"))
    monkeypatch.chdir(tmp_path)
    done = in_process(capsys, "doctor", RELAY_URL=own.url)
    assert done.status == 1
    assert done.stdout.split()[:4] == ["failed", "wrangler.toml", "RELAY_PUBLIC", "is"]


def test_failing_writes_fail(own, doctor):
    own.probe("fail", "^(INSERT|UPDATE|DELETE)")
    try:
        report = doctor(own, SLACK_TEAM_ID="T0MINE")
    finally:
        own.probe("fail", None)
    assert report.status == 1
    assert "quota" in report.having("failed")["bell"]
    assert "Writes are failing" in report.having("failed")["health"]


def test_a_listing_that_sends_sql_too_large_an_integer_fails(doctor, tmp_path):
    copy = shutil.copytree(ROOT / "src", tmp_path / "broken/src").parent
    shutil.copy(ROOT / "wrangler.toml", copy)
    source = (fields := copy / "src/relay/base/fields.py").read_text()
    fields.write_text(source.replace("= MAX_SAFE_INTEGER - 1", "= MAX_SAFE_INTEGER"))
    with Workerd(tmp_path / "run", project=Project(copy)) as broken:
        report = doctor(broken)
    assert report.status == 1
    assert "BigInt" in report.having("failed")["admin's listings"]
