"""Monitors on the real runtime, under the default limits, with the command and in Chromium."""

import json
import sys

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browsing import fill, follow, press, signed_in
from tests.support.callers import DEFAULT_LIMITS, eventually
from tests.support.stand_ins import in_process
from tests.support.tools import chromium
from tests.support.workerd import command


@pytest.fixture
def own(start):
    return start(**DEFAULT_LIMITS)


def bring_deadline_near(relay, monitor_id):
    """The shortest schedule is a minute, which is too long to wait for."""
    soon = int(relay.now() * 1000) + 1000
    relay.sql(
        """UPDATE monitors SET wake_at = ?1,
           machine = json_set(machine, '$.expected_at', CAST(?1 - 1000 AS INTEGER))
           WHERE id = ?2""",
        *(soon, monitor_id),
    )
    relay.sql(
        "UPDATE meta SET monitors = json_set(monitors, '$.check_at', CAST(? AS INTEGER))", soon
    )
    relay.evict()
    relay.get("/health")  # A wake sets the alarm.
    relay.evict()


def test_a_failure_a_silence_and_each_recovery_reach_a_chat(own, loopback):
    services, token = loopback.services, own.person("agent", sources=[])["token"]
    services.add(own, "ntfy")

    def run(status):
        job = (sys.executable, "-c", f"print('Copying'); exit({status})")
        options = ("--every", "1m", "--grace", "1s", "--token", token)
        done = command("run", "backup", *options, "--", *job, relay=own)
        assert done.returncode == status
        assert done.stdout == "Copying\n"
        assert done.stderr == ""

    def is_told(subject):
        eventually(lambda: services.shown and services.texts()[-1].startswith(subject))

    run(3)
    is_told("backup failed with exit status 3")
    assert own.get("/api/monitors/backup")["output"] == "Copying"
    run(0)
    is_told("backup is working again")
    bring_deadline_near(own, "backup")
    is_told("backup did not run")
    assert len(services.shown) == 3


@pytest.mark.parametrize(
    ("mistaken", "words"),
    [
        (("backup", "--every", "1h", "--grce", "2h"), "No such option"),
        (("backup", "--every", "1", "hour"), "Quote a value"),
        (("--every", "1h"), "one id"),
    ],
)
def test_a_job_runs_whatever_is_mistyped_before_it(own, mistaken, words):
    done = command("run", *mistaken, "--", "sh", "-c", "echo ran; exit 4", relay=own)
    assert done.stdout == "ran\n"
    assert done.returncode == 4
    assert words in done.stderr
    assert own.get("/api/monitors")["monitors"] == []


def test_a_ping_writes_one_row_and_a_wrong_url_wakes_nothing(own):
    url = own.monitor(cron="0 3 * * *", tz="America/New_York")
    own.ping(url)
    cost = own.cost(lambda: [own.ping(url, b"x" * 20_000) for _ in range(64)])
    assert 64 <= cost["rowsWritten"] <= 66
    own.evict()
    assert not any(own.cost(lambda: own.ping(url.replace("/ping/", "/ping/0"))).values())


def test_a_ping_counts_though_it_streams_more_output_than_is_read(own):
    url = own.monitor()
    chunks = (b"x" * 65_536 for _ in range(20))
    assert httpx.post(f"{own.url}{url}/3", content=chunks, trust_env=False).text == "OK"
    found = own.get("/api/monitors/backup")
    assert found["state"] == "down"
    assert "The body is over 1024 KiB." in found["output"]


def test_the_command_manages_them(own, capsys):
    def run(*arguments, status=0):
        done = in_process(capsys, *arguments, relay=own)
        assert done.status == status, done.stderr
        return done

    added = run("monitors", "add", "Backup", "--cron", "0 3 * * *", "--tz", "asia/tokyo")
    assert "Its schedule is in Asia/Tokyo." in added.stderr
    for said in (added.stderr, run("monitors").stderr, run("doctor").stdout):
        assert "no one is told when a job fails" in " ".join(said.split())
    own.ping(f"{added.stdout.strip()}/2", b"\x1b]0;title\x07disk full")
    assert "down (failed)" in run("monitors").stdout
    assert run("monitors", "get", "backup").stdout.endswith(":\ndisk full\n")
    assert "backup is paused." in run("monitors", "pause", "backup").stderr
    assert json.loads(run("monitors", "resume", "backup", "--json").stdout)["state"] == "new"
    assert run("monitors", "rotate", "backup").stdout != added.stdout
    assert "for the hour" in run("monitors", "add", "b", "--cron", "0 25 * * *", status=2).stderr
    run("monitors", "remove", "backup")
    assert "There is no monitor backup" in run("monitors", "get", "backup", status=1).stderr


def test_the_screen_fills_in_its_zone_and_shows_those_that_are_down_first(own):
    own.ping(own.monitor("a-quiet-one"))
    with chromium() as browser, signed_in(browser, own, timezone_id="Australia/Sydney") as page:
        follow(page, "Monitors")
        fill(page, Id="backup", Schedule="0 3 * * *")
        press(page, "Add monitor")
        expect(page.locator("#notice time")).to_contain_text(["3:00"] * 3)
        follow(page, "backup")
        url = page.locator("#ping-url").inner_text()
        own.ping(url), own.ping(f"{url}/3", b"disk full")
        page.reload()
        expect(page.locator("#output")).to_have_text("disk full")
        follow(page, "Monitors")
        first = page.locator("#monitors li").first
        expect(first).to_contain_text("down backup")
        expect(first.get_by_role("img")).to_have_accessible_name(
            "Last runs, oldest first: succeeded, failed"
        )
