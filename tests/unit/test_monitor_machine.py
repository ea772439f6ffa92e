import json
import random

import pytest

from relay.base import jsontext
from relay.base.limits import MAX_SUMMARY
from relay.base.times import DAY, HOUR, MINUTE, SECOND, parse_time
from relay.monitors import machine, stored
from relay.monitors.monitor import KEPT_RUNS
from relay.monitors.schedule import Cron, Every
from tests.support.debian_cron import runs_of

NOON = parse_time("2027-01-04T12:00+01:00")
THREE = NOON + 15 * HOUR  # the first run of NIGHTLY
NIGHTLY = Cron("0 3 * * *", "Europe/Berlin")
EACH_MINUTE = Cron("* * * * *")


class Watched:
    """A monitor and the alerts that it has raised."""

    def __init__(self, schedule=NIGHTLY, now=NOON, **definition):
        self.monitor = machine.create("backup", schedule, now, **definition)
        self.alerts = []

    def take(self, step, *arguments, **more):
        self.monitor, alerts = step(self.monitor, *arguments, **more)
        self.alerts += alerts

    def wait_until(self, moment):
        """With an alarm that is on time."""
        while (machine.wake_at(self.monitor) or moment) < moment:
            self.take(machine.advance, machine.wake_at(self.monitor))

    def ping(self, step, moment, *more):
        self.wait_until(moment)
        self.take(step, moment, *more)

    @property
    def subjects(self):
        return [alert.subject for alert in self.alerts]

    @property
    def strip(self):
        return [run.outcome for run in self.monitor.runs]


# Deadlines


def test_a_job_that_never_runs_is_noticed_at_its_first_deadline():
    job = Watched()
    assert machine.wake_at(job.monitor) == THREE + HOUR
    assert machine.advance(job.monitor, THREE + HOUR - 1).monitor == job.monitor
    job.take(machine.advance, THREE + HOUR)
    [alert] = job.alerts
    assert alert.kind == "monitor.down"
    assert alert.subject == "backup did not run"
    assert alert.summary == (
        "It was due on Tue 5 Jan 2027 at 03:00. It has never succeeded. Times are in Europe/Berlin."
    )
    assert alert.data == {"monitor": "backup", "reason": "missed"}
    assert job.monitor.due_at == THREE + HOUR


def test_a_span_counts_from_the_last_report():
    job = Watched(Every(HOUR), grace=0)
    job.ping(machine.succeed, NOON + 59 * MINUTE + 30 * SECOND)
    assert job.monitor.due_at == NOON + 119 * MINUTE + 30 * SECOND


@pytest.mark.parametrize(("early", "due_at"), [(MINUTE, THREE + DAY), (MINUTE + 1, THREE)])
def test_a_report_counts_if_it_is_up_to_a_minute_early(early, due_at):
    job = Watched(grace=0)
    job.ping(machine.succeed, THREE - early)
    assert job.monitor.due_at == due_at


def test_an_early_report_counts_after_a_missed_run_too():
    job = Watched()
    job.ping(machine.succeed, THREE + DAY - 30 * SECOND)
    assert job.monitor.due_at == THREE + 2 * DAY + HOUR


@pytest.mark.parametrize(
    ("offset", "grace"), [(-14, 0), (-1, 0), (0, 0), (-10, None), (2, None), (59, None)]
)
def test_each_report_of_a_job_every_minute_counts_for_one_run(offset, grace):
    job = Watched(EACH_MINUTE, grace=grace)
    for minute in range(1, 6):
        job.ping(machine.succeed, NOON + minute * MINUTE + offset * SECOND)
    assert job.alerts == []
    assert job.monitor.expected_at == NOON + 6 * MINUTE


def test_an_early_report_counts_while_the_run_before_is_still_within_its_grace():
    job = Watched(Cron("0 3,4 * * *", "Europe/Berlin"))
    job.ping(machine.succeed, THREE + HOUR - 30 * SECOND)
    assert job.monitor.expected_at == THREE + DAY


def test_repeated_reports_earn_no_more_than_the_early_minute():
    job = Watched(EACH_MINUTE)
    for second in range(1, 50):
        job.ping(machine.succeed, NOON + second * SECOND)
    assert job.monitor.expected_at == NOON + 2 * MINUTE


def test_a_late_alarm_changes_no_outcome():
    punctual, late = Watched(), Watched()
    punctual.ping(machine.succeed, THREE + HOUR + SECOND)
    late.take(machine.succeed, THREE + HOUR + SECOND)
    late.take(machine.advance, THREE + HOUR + MINUTE)
    assert late.subjects == ["backup did not run", "backup is working again"]
    assert late.alerts == punctual.alerts
    assert late.monitor == punctual.monitor


def test_a_clock_that_steps_back_moves_nothing_back():
    job = Watched(Every(HOUR))
    job.take(machine.start, NOON + MINUTE)
    job.take(machine.succeed, NOON)
    assert job.monitor.runs[-1].duration == 0
    assert job.monitor.expected_at == NOON + MINUTE + HOUR


# Runs


def test_a_start_gives_the_duration_and_moves_no_deadline():
    job = Watched()
    job.ping(machine.start, THREE)
    assert job.monitor.due_at == THREE + HOUR
    job.ping(machine.succeed, THREE + 5 * MINUTE)
    assert job.monitor.runs[-1].duration == 5 * MINUTE
    assert job.monitor.started_at is None


def test_a_run_that_overruns_has_not_finished_and_stays_one_run():
    job = Watched()
    job.ping(machine.start, THREE)
    job.wait_until(THREE + DAY + 2 * HOUR)
    assert job.subjects == ["backup has not finished"] * 2
    assert job.strip == ["unfinished", "missed"]
    job.ping(machine.succeed, THREE + DAY + 3 * HOUR)
    assert job.strip == ["missed", "succeeded"]
    assert job.monitor.runs[-1].duration == DAY + 3 * HOUR


def test_a_job_that_outlasts_its_period_needs_only_the_grace_for_it():
    job = Watched(Cron("0 * * * *"), grace=2 * HOUR)
    for hour in range(1, 12, 2):  # A lock keeps every other run from starting.
        job.ping(machine.start, NOON + hour * HOUR)
        job.ping(machine.succeed, NOON + hour * HOUR + 90 * MINUTE)
    assert job.alerts == []


def test_a_long_silence_is_passed_over_and_the_strip_stays_short():
    job = Watched(EACH_MINUTE)
    back = NOON + 300 * DAY + 2 * SECOND
    job.take(machine.succeed, back)
    assert job.strip == ["missed"] * (KEPT_RUNS - 1) + ["succeeded"]
    assert job.monitor.expected_at == back + 58 * SECOND
    assert len(jsontext.dump(stored.to_json(job.monitor))) < 1200


# Failures and reminders


@pytest.mark.parametrize(
    ("status", "subject"), [(3, "backup failed with exit status 3"), (None, "backup failed")]
)
def test_a_failure_makes_it_down_and_a_success_up(status, subject):
    job = Watched()
    job.ping(machine.succeed, THREE + 2 * MINUTE)
    job.ping(machine.fail, THREE + DAY + MINUTE, status)
    job.ping(machine.succeed, THREE + DAY + 6 * HOUR)
    down, up = job.alerts
    assert down.subject == subject
    assert down.summary.startswith(
        "It failed on Wed 6 Jan 2027 at 03:01. It last succeeded on Tue 5 Jan 2027 at 03:02."
    )
    assert up.kind == "monitor.up"
    assert "at 09:00, for the first time since Tue 5 Jan 2027 at 03:02." in up.summary


def test_a_failure_out_of_hours_says_when_it_failed():
    job = Watched()
    job.ping(machine.fail, NOON + HOUR, 1)
    assert job.alerts[0].summary.startswith("It failed on Mon 4 Jan 2027 at 13:00.")


def test_only_enough_failures_in_a_row_make_it_down():
    job = Watched(failures=2)
    for day, step in enumerate([machine.fail, machine.succeed, machine.fail]):
        job.ping(step, THREE + day * DAY)
    assert job.alerts == []
    job.ping(machine.fail, THREE + 3 * DAY)
    assert job.subjects == ["backup failed"]


def test_one_missed_run_makes_it_down_however_many_failures_are_allowed():
    job = Watched(failures=5)
    job.wait_until(THREE + 2 * HOUR)
    assert job.monitor.state == "down"


def test_it_reminds_daily_with_the_latest_reason_and_needs_no_alarm_between():
    job = Watched(Cron("0 * * * *"))
    job.ping(machine.fail, NOON + HOUR, 1)
    job.ping(machine.fail, NOON + 2 * HOUR, 2)
    assert machine.wake_at(job.monitor) == NOON + HOUR + DAY
    job.wait_until(NOON + 2 * HOUR + 2 * DAY)
    assert job.subjects == ["backup failed with exit status 1", *["backup did not run"] * 2]


def test_the_longest_summary_is_not_cut():
    job = Watched(Cron("0 3 * * *", "America/Argentina/ComodRivadavia"), NOON + 10 * DAY)
    for step in (machine.succeed, machine.fail, machine.succeed):
        job.take(step, NOON + 11 * DAY)
    assert len(job.alerts[-1].summary) <= MAX_SUMMARY


# Commands


def test_defining_it_again_unchanged_changes_nothing():
    monitor = Watched(grace=0, failures=3).monitor
    assert machine.define(monitor, NIGHTLY, THREE + DAY).monitor == monitor
    assert machine.define(monitor, NIGHTLY, THREE + DAY, grace=0, failures=3).monitor == monitor


def test_a_new_grace_forgives_no_run_that_is_owed():
    job = Watched()
    job.take(machine.define, NIGHTLY, THREE + MINUTE, grace=2 * HOUR)
    assert job.monitor.due_at == THREE + 2 * HOUR


@pytest.mark.parametrize(("grace", "then"), [(None, 5 * MINUTE), (0, 0)])
def test_a_new_schedule_starts_the_clock_and_a_default_grace_follows_it(grace, then):
    job = Watched(grace=grace)
    job.take(machine.define, Every(5 * MINUTE), NOON + HOUR)
    assert job.monitor.due_at == NOON + HOUR + 5 * MINUTE + then


def test_pings_are_recorded_during_a_pause_and_do_not_end_it():
    job = Watched()
    job.monitor = machine.pause(job.monitor)
    job.ping(machine.fail, THREE + 5 * DAY)
    job.ping(machine.succeed, THREE + 6 * DAY)
    assert job.monitor.state == "paused"
    assert job.alerts == []
    assert job.strip == ["failed", "succeeded"]
    resumed = machine.resume(job.monitor, NOON + 9 * DAY)
    assert resumed.state == "up"
    assert resumed.due_at == THREE + 9 * DAY + HOUR


def test_a_pause_ends_the_reminders_and_resuming_does_not_call_it_up():
    job = Watched()
    job.ping(machine.fail, THREE)
    paused = machine.pause(job.monitor)
    assert machine.wake_at(paused) is None
    assert machine.resume(paused, THREE + HOUR).state == "new"


def test_resuming_one_that_is_not_paused_moves_no_deadline():
    monitor = Watched().monitor
    assert machine.resume(monitor, THREE + MINUTE) == monitor


def test_it_raises_nothing_while_unwatched_and_is_watched_again_afterwards():
    job, midnight = Watched(), THREE + 22 * HOUR
    job.monitor = machine.unwatch(job.monitor, midnight)
    assert machine.unwatch(job.monitor, midnight) == job.monitor
    job.take(machine.advance, THREE + HOUR)
    assert job.monitor.is_unwatched(midnight - 1)
    assert not job.monitor.is_unwatched(midnight)
    assert job.alerts == []
    assert machine.wake_at(job.monitor) == THREE + DAY + HOUR


def test_a_new_schedule_sets_no_deadline_while_it_is_unwatched():
    job = Watched()
    job.monitor = machine.unwatch(job.monitor, NOON + DAY)
    job.take(machine.define, Every(HOUR), NOON + MINUTE)
    assert job.monitor.expected_at == NOON + DAY + HOUR


def test_a_ping_that_is_taken_sooner_ends_being_unwatched():
    job = Watched(Cron("0 * * * *"))
    job.monitor = machine.unwatch(job.monitor, NOON + DAY)
    job.ping(machine.start, NOON + 5 * HOUR + SECOND)
    assert not job.monitor.is_unwatched(NOON + 6 * HOUR)
    assert job.monitor.due_at == NOON + 7 * HOUR


# Histories


@pytest.mark.parametrize("schedule", [Every(HOUR), EACH_MINUTE, NIGHTLY])
def test_any_history_keeps_the_invariants_and_survives_storage(schedule):
    chance, now = random.Random(1), NOON
    monitor = machine.create("backup", schedule, now, failures=2)
    steps = [machine.start, machine.succeed, machine.fail, machine.advance] * 3
    steps += [
        lambda monitor, now: (machine.pause(monitor), ()),
        lambda monitor, now: (machine.unwatch(monitor, now + HOUR), ()),
        lambda monitor, now: machine.define(monitor, schedule, now, grace=chance.choice([0, HOUR])),
        *[lambda monitor, now: (machine.resume(monitor, now), ())] * 3,
    ]
    for _ in range(200):
        now += chance.choice([-SECOND, 0, 40 * SECOND, HOUR, DAY])
        before, (monitor, alerts) = monitor, chance.choice(steps)(monitor, now)
        kinds = [alert.kind for alert in alerts]
        assert (monitor.state == "down") == bool(monitor.outage)
        assert monitor.as_of >= before.as_of
        if monitor.state == "down" and before.state != "down":
            assert kinds == ["monitor.down"]
        if monitor.state == "up" and before.state == "down":
            assert kinds == ["monitor.up"]
        if monitor.state == "paused":
            assert kinds == []
        else:
            assert machine.wake_at(machine.advance(monitor, now).monitor) > now
        assert stored.from_json(json.loads(jsontext.dump(stored.to_json(monitor)))) == monitor


YEAR_START, YEAR_END = parse_time("2027-01-01T00:00Z"), parse_time("2028-01-01T00:00Z")


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"])
@pytest.mark.parametrize(
    "expression",
    [
        "30 2 * * *",
        "0 9 * * 1-5",
        pytest.param("45 1 * * *", marks=pytest.mark.slow),
        pytest.param("45 * * * *", marks=pytest.mark.slow),
    ],
)
def test_a_year_gives_no_false_alarm_and_each_run_left_out_is_noticed(expression, zone):
    chance = random.Random(f"{expression} {zone}")
    runs = runs_of(expression, zone, YEAR_START, YEAR_END)
    job = Watched(Cron(expression, zone), YEAR_START, grace=20 * MINUTE)
    left_out = []
    for run in runs:
        if chance.random() < 0.05:
            left_out.append(run)
            job.wait_until(run + 20 * MINUTE + 1)
            assert job.monitor.state == "down"
            continue
        began = run + chance.randint(-55, 55) * SECOND  # by the job's own clock
        job.ping(machine.start, began)
        job.ping(machine.succeed, began + chance.choice([1, 30, 900]) * SECOND)
        missed = [each.at for each in job.monitor.runs[-len(left_out) - 1 : -1]]
        assert missed == left_out
        assert bool(job.alerts) == bool(left_out)
        assert job.monitor.state == "up"
        left_out, job.alerts = [], []
    assert len(runs) > 250
