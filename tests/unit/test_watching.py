"""Monitors on the simulated clock: their alerts, their cost, the budget and backups."""

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from tests.support import backups
from tests.support.callers import DEFAULT_LIMITS
from tests.support.forms import notice, sign_in, submit
from tests.support.receivers import HOOKS
from tests.support.world import World


@pytest.fixture
def world():
    return World(**DEFAULT_LIMITS)


def alerts_in(world):
    found = world.get("/api/events?source=relay&where=alert%3Dtrue&after=0&limit=200")["events"]
    return [each["subject"] for each in found]


def state_of(world, name="backup"):
    return world.get(f"/api/monitors/{name}")


def sleep(world, ms):
    world.evict()
    world.wait(ms)


def test_a_job_that_never_runs_is_told_of_at_its_deadline_then_daily_then_as_working(
    world, services
):
    services.add(world)
    url = world.monitor(cron="0 11 * * *", tz="Europe/Berlin")
    sleep(world, 2 * HOUR - 1)
    assert services.shown == []
    sleep(world, SECOND)
    assert services.texts() == [
        "*backup did not run*\n"
        "It was due on Wed 30 Dec 2026 at 11:00. It has never succeeded. "
        "Times are in Europe/Berlin.\nFrom relay\n"
        "<https://relay.test/monitors/backup|Open on relay.test>"
    ]
    alarms = world.alarms_run
    sleep(world, 3 * DAY)
    assert len(services.shown) == 4
    assert world.alarms_run - alarms == 3
    world.ping(url)
    world.wait(2 * SECOND)
    assert services.texts()[-1].startswith("*backup is working again*")
    assert world.get("/health")["warnings"] == []


def test_a_paused_or_removed_monitor_lets_the_relay_sleep(world):
    url = world.monitor()
    world.monitor("other")
    world.ok("PATCH", "/api/monitors/backup", {"paused": True})
    world.ok("DELETE", "/api/monitors/other")
    world.ping(f"{url}/fail")
    sleep(world, DAY)
    assert state_of(world)["state"] == "paused"
    assert world.alarm is None
    assert alerts_in(world) == []
    world.ok("PATCH", "/api/monitors/backup", {"paused": False})
    sleep(world, 2 * HOUR + SECOND)
    assert alerts_in(world) == ["backup did not run"]


def test_a_check_that_finds_nothing_does_not_delay_the_next_deadline(world):
    url = world.monitor(every="1m", grace="5s")
    world.wait(SECOND)
    world.ping(url)
    world.monitor("other", every="1m", grace="10s")
    sleep(world, 65 * SECOND)
    assert alerts_in(world) == ["backup did not run"]
    sleep(world, 5 * SECOND)
    assert alerts_in(world)[-1] == "other did not run"


def test_a_shorter_schedule_brings_the_alarm_forward(world):
    world.monitor(every="7d")
    changed = world.ok("PUT", "/api/monitors/backup", {"every": "5m", "grace": "0s"})
    assert changed["notice"].startswith("With no grace")
    sleep(world, 5 * MINUTE + 1)
    assert alerts_in(world) == ["backup did not run"]


def test_a_ping_writes_one_row_and_defining_it_again_none():
    world = World()
    url = world.monitor()
    world.wait(MINUTE)
    before = world.rows_written
    world.monitor()
    assert world.rows_written == before
    world.ping(url, b"output")
    assert world.rows_written - before <= 2, "the meter's own row may be the second"


def test_a_wake_reads_no_monitor(world):
    def read_by_a_wake():
        world.evict()
        before = world.db.rows_read
        world.get("/health")
        return world.db.rows_read - before

    world.monitor()
    with_one = read_by_a_wake()
    for number in range(50):
        world.monitor(f"job-{number}")
    assert read_by_a_wake() - with_one < 10, "for the events that say that they were added"


def test_deadlines_that_crowd_are_checked_once_a_minute_and_none_is_missed(world):
    urls = []
    for number in range(10):
        urls.append(world.monitor(f"job-{number}", every="1m", grace="1s"))
        world.wait(6 * SECOND)
    for minute in range(10):
        for url in urls:
            if minute < 8 or url != urls[4]:
                world.ping(url)
            world.wait(6 * SECOND)
    assert world.alarms_run <= 10 + 11
    assert alerts_in(world) == ["job-4 did not run"]


def test_an_earlier_runs_output_does_not_pass_for_the_last_ones(world):
    url = world.monitor()
    for ending, body, kept in (
        ("/1", b"disk full", "disk full"),
        ("/start", None, "disk full"),
        ("/0", None, None),
        ("/log", b"halfway", "halfway"),
        ("/0", None, "halfway"),
    ):
        world.wait(SECOND)
        world.ping(url + ending, body)
        assert state_of(world)["output"] == kept


def test_one_whose_pings_are_refused_is_unwatched_and_silences_no_other(world):
    looping, quiet = world.monitor(), world.monitor("quiet", every="30m")
    world.spend("relay/monitor-backup", written=50_000)
    assert world.ping(looping).status_code == 429
    before = world.rows_written
    assert {world.ping(looping).status_code for _ in range(20)} == {429}
    assert world.rows_written == before
    assert state_of(world)["unwatched_until"] == "2026-12-31T00:00:00.000Z"
    world.spend("others", written=20_000)
    for _ in range(30):
        assert world.ping(quiet).status_code == 200
        sleep(world, 30 * MINUTE)
    assert alerts_in(world) == ["The budget refuses monitor backup"]
    world.ok("DELETE", "/api/monitors/quiet")
    sleep(world, 2 * HOUR + SECOND)
    assert alerts_in(world)[-1] == "backup did not run"


def test_a_job_can_find_its_ping_url_when_its_tokens_budget_is_spent(world):
    agent = world.person("agent")
    url = world.monitor(by=agent["token"])
    world.spend(agent["id"], written=70_000, read=3_000_000)
    assert world.monitor(by=agent["token"]) == url
    assert world.ping(url).status_code == 200
    changing = world.call("PUT", "/api/monitors/backup", {"every": "2h"}, by=agent["token"])
    assert changing.status_code == 429


def test_a_hundred_jobs_can_start_on_one_minute(world):
    for number in range(100):
        assert world.ping(f"{world.monitor(f'job-{number}')}/start").status_code == 200


def test_an_agent_cannot_use_up_others_alerts_and_what_was_held_back_comes_at_midnight(world):
    token = world.person("agent")["token"]
    for number in range(10):
        url = world.monitor(f"job-{number}", by=token, every="7d")
        for status in range(1, 11):
            world.ping(f"{url}/{status}"), world.ping(url)
    world.ping(f"{url}/fail")
    world.ping(f"{world.monitor(every='7d')}/fail")
    assert len(alerts_in(world)) <= 120 + 2
    assert sum(each.endswith("'s monitors") for each in alerts_in(world)) == 1
    assert alerts_in(world)[-1] == "backup failed"
    assert "too many alerts" in world.get("/health")["warnings"][0]
    sleep(world, 15 * HOUR)
    assert alerts_in(world)[-1] == "job-9 failed"


def test_the_last_word_on_a_job_that_keeps_failing_is_not_that_it_works(world):
    url = world.monitor()
    for _ in range(40):
        world.ping(f"{url}/1"), world.ping(url)
    assert alerts_in(world)[-2:] == [
        "backup failed with exit status 1",
        "Too many alerts about the monitor backup",
    ]


def test_a_failure_is_told_even_though_the_budget_refuses_its_ping(world):
    agent = world.person("agent")
    url = world.monitor(by=agent["token"], every="7d")
    world.spend(f"{agent['id']}/pings", written=50_000)
    assert world.ping(f"{url}/start").status_code == 429
    assert world.ping(f"{url}/3", b"disk full").status_code == 429
    assert alerts_in(world)[-1] == "backup failed with exit status 3"
    assert state_of(world)["output"] == "disk full"
    before = world.rows_written
    for ending in ("/3", "/0", "/4", "/start"):
        world.ping(url + ending)
    assert world.rows_written == before


@pytest.mark.parametrize(("minutes", "takes_sec"), [(1, 2), (1, 50), (2, 65)])
def test_a_frequent_job_that_its_first_run_created_is_not_a_run_ahead(world, minutes, takes_sec):
    world.wait(SECOND)
    url = world.monitor(cron=f"*/{minutes} * * * *", grace=f"{takes_sec + 5}s")
    for number in range(8):
        for ending, wait in (("/start", takes_sec), ("/0", 60 * minutes - takes_sec)):
            if number != 5:
                world.ping(url + ending)
            world.wait(wait * SECOND)
    assert alerts_in(world) == ["backup did not run", "backup is working again"]


def test_a_run_that_began_before_a_pause_is_forgotten_on_resuming(world):
    world.ping(f"{world.monitor()}/start")
    for paused in (True, False):
        world.ok("PATCH", "/api/monitors/backup", {"paused": paused})
        sleep(world, 3 * HOUR)
    assert alerts_in(world) == ["backup did not run"]


def test_the_form_for_adding_does_not_change_one_that_exists(world):
    world.monitor()
    headers = sign_in(world) | {"origin": world.url}
    assert "exists already" in submit(world, "/monitors", headers, id="backup", schedule="5m").text
    assert state_of(world)["every"] == "1h"


def test_one_that_was_down_is_still_down_after_an_import(world):
    url = world.monitor(every="30d")
    world.ping(f"{url}/fail")
    backups.restore(restored := World(), backups.export(world))
    assert state_of(restored)["reason"] == "failed"
    restored.ping(url)
    assert alerts_in(restored)[-1] == "backup is working again"


def test_there_are_at_most_20_for_an_agent_and_200_in_all():
    world = World()
    token = world.person("agent")["token"]

    def refusal(by):
        return world.call("PUT", "/api/monitors/more", {"every": "1h"}, by=by).json()["message"]

    for number in range(20):
        world.monitor(f"job-{number}", by=token)
    assert "has 20 monitors already" in refusal(token)
    for number in range(20, 200):
        world.monitor(f"job-{number}")
    assert refusal("admin") == "There are 200 monitors already. Remove one first."


def test_creating_one_warns_when_all_pass_15000_rows_a_day(world, services):
    services.add(world)
    notices = [
        world.ok("PUT", f"/api/monitors/job-{number}", {"cron": "* * * * *"})["notice"]
        for number in range(11)
    ]
    assert notices[:10] == [None] * 10
    assert "about 15,840 rows a day" in notices[10]


@pytest.mark.parametrize(
    ("filters", "paused", "is_told"),
    [
        ({}, False, True),
        ({}, True, False),
        ({"kind": "monitor"}, False, True),
        ({"source": "relay", "where": ["monitor=backup"]}, False, True),
        ({"source": "relay", "kind": "budget"}, False, False),
        ({"source": "shop"}, False, False),
        ({"where": ["total=5"]}, False, False),
    ],
)
def test_the_list_says_if_no_one_would_be_told(world, services, filters, paused, is_told):
    assert world.get("/api/monitors")["notice"] is None
    world.monitor()
    made = services.add(world, **filters)
    world.ok("PATCH", f"/api/notifications/{made['id']}", {"paused": paused})
    assert (world.get("/api/monitors")["notice"] is None) is is_told
    assert ('id="untold"' not in world.call("GET", "/monitors").text) is is_told


@pytest.mark.parametrize(
    "filters",
    [
        {"source": "relay", "where": ["monitor=backup"]},
        {"where": ["monitor!=report"]},
        {"where": ["monitor=back*", "reason=failed"]},
        {"kind": "monitor", "q": "backup"},
    ],
)
def test_a_filter_that_picks_one_monitor_does_not_vouch_for_another(world, services, filters):
    services.add(world, **filters)
    assert world.ok("PUT", "/api/monitors/backup", {"every": "1h"})["notice"] is None
    assert world.get("/api/monitors")["notice"] is None
    notice = world.ok("PUT", "/api/monitors/report", {"every": "1h"})["notice"]
    assert notice.startswith("Nothing takes the alerts of report, so no one is told")
    assert world.get("/api/monitors")["notice"] == notice

    for name in ("report", "backup"):
        world.ping(f"{state_of(world, name)['ping_url']}/fail")
    world.wait(MINUTE)
    told = " ".join(services.texts())
    assert "backup failed" in told
    assert "report failed" not in told


def test_the_notice_names_only_a_few_monitors(world):
    for name in "abcde":
        world.monitor(name)
    assert "the alerts of a, b, c and 2 more, so" in world.get("/api/monitors")["notice"]


def test_a_monitor_that_is_down_shows_each_run_that_it_has_missed_since(world):
    world.ping(f"{world.monitor(every='1h', grace='5m')}/fail")
    sleep(world, 3 * HOUR + 10 * MINUTE)
    before = world.rows_written
    [listed] = world.get("/api/monitors")["monitors"]
    assert listed["recent"] == ["failed", "missed", "missed", "missed"]
    assert listed["reason"] == "missed"
    assert len(state_of(world)["runs"]) == 4
    assert world.rows_written - before <= 1, "only a meter may write"
    assert alerts_in(world) == ["backup failed"]


def test_a_subscription_to_alerts_counts_as_telling_someone(world):
    world.monitor()
    world.subscribe(world.register(), f"{HOOKS}/200", source="relay")
    assert world.get("/api/monitors")["notice"] is None


def test_metrics_count_them_by_state(world):
    world.monitor(), world.ping(f"{world.monitor('other')}/fail")
    gauges = world.call("GET", "/metrics").text
    assert 'relay_monitors{state="down"} 1\n' in gauges
    assert 'relay_monitors{state="new"} 1\n' in gauges


@pytest.mark.parametrize(
    ("schedule", "every", "cron"),
    [(" 1 h 30 m", "90m", None), ("0 3 1 1 1", None, "0 3 1 1 1"), ("@Daily", None, "@daily")],
)
def test_the_form_takes_either_kind_of_schedule(world, schedule, every, cron):
    headers = sign_in(world) | {"origin": world.url}
    sent = submit(world, "/monitors", headers, id="Backup", schedule=schedule, tz="Asia/Tokyo")
    assert notice(world, sent, headers).count("<time") == 3
    assert state_of(world)["every"] == every
    assert state_of(world)["cron"] == cron


@pytest.mark.parametrize("paused", [False, True])
def test_a_backup_keeps_their_urls_and_their_deadlines_start_afresh(world, paused):
    url = world.monitor(cron="0 * * * *", tz="Asia/Kolkata", failures=2)
    world.ping(url, b"private words")
    world.monitor("other", grace="5m")
    records = backups.export(world)
    restored = World()
    restored.wait(30 * DAY)
    backups.restore(restored, records, paused=paused)
    kept = ("id", "cron", "every", "tz", "grace", "failures", "last_success_at", "ping_url")
    for name in ("backup", "other"):
        before, after = state_of(world, name), state_of(restored, name)
        assert {key: after[key] for key in kept} == {key: before[key] for key in kept}
    sleep(restored, HOUR)
    assert alerts_in(restored) == []
    sleep(restored, HOUR)
    assert alerts_in(restored) == ([] if paused else ["other did not run", "backup did not run"])
    assert "private words" not in str(records)
