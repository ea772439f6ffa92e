from bisect import bisect_right

import pytest

from relay.base.errors import Invalid, NotConfigured
from relay.base.fields import read_fields
from relay.base.times import DAY, HOUR, MINUTE, SECOND, format_time, parse_time
from relay.monitors import packages
from relay.monitors.schedule import (
    CRON,
    EVERY,
    GRACE,
    TZ,
    Cron,
    Every,
    choose_schedule,
    default_grace,
    next_times,
)
from relay.monitors.spans import YEAR, format_span, parse_span
from tests.support.debian_cron import runs_of

NOW = parse_time("2027-01-01T12:00Z")


def read(current=None, **given):
    return choose_schedule(**read_fields((EVERY, CRON, TZ), given), now=NOW, current=current)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({"every": " 15 M "}, Every(15 * MINUTE)),
        ({"every": "1h 30min"}, Every(90 * MINUTE)),
        ({"every": "2 Days"}, Every(2 * DAY)),
        ({"every": "60s"}, Every(MINUTE)),
        ({"every": "1y"}, Every(YEAR)),
        ({"cron": " 0\t3  * *\u00a0MON-Fri\n"}, Cron("0 3 * * mon-fri", "UTC")),
        ({"cron": "@Daily ", "tz": "utc"}, Cron("@daily", "UTC")),
        ({"cron": "@daily", "tz": " america/NEW york\t"}, Cron("@daily", "America/New_York")),
        ({"cron": "@daily", "tz": "asia/calcutta"}, Cron("@daily", "Asia/Calcutta")),
    ],
)
def test_a_schedule_is_read_as_people_type_it(typed, meant):
    assert read(**typed) == meant


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({}, "every", "needs a schedule"),
        ({"every": "1h", "cron": "@daily"}, "every", "not both"),
        ({"every": "1h", "tz": "UTC"}, "tz", "goes with cron"),
        ({"every": "59s"}, "every", "from a minute"),
        ({"every": "367d"}, "every", "to a year"),
        ({"every": "15"}, "every", "with a unit"),
        ({"every": "1.5h"}, "every", "whole number"),
        ({"every": "1 month"}, "every", "such as"),
        ({"cron": "60 3 * * *"}, "cron", "has 60 for the minute"),
        ({"cron": "0 24 * * *"}, "cron", "has 24 for the hour"),
        ({"cron": "0 3 ? * *"}, "cron", "has ? for the day of the month"),
        ({"cron": "0 3 * 0 *"}, "cron", "has 0 for the month"),
        ({"cron": "0 3 * * fri-mon"}, "cron", "has fri-mon for the day of the week"),
        ({"cron": "*/0 * * * *"}, "cron", "has */0 for the minute"),
        ({"cron": "0 0 3 * * *"}, "cron", "not 6. Leave out any seconds"),
        ({"cron": "0 3 * *"}, "cron", "not 4"),
        ({"cron": "0 3 * * 1–5"}, "cron", "plain ASCII"),
        ({"cron": "@REBOOT"}, "cron", "names no time"),
        ({"cron": "@dayly"}, "cron", "one of @hourly"),
        ({"cron": "0," * 200 + "0 * * * *"}, "cron", "256 characters"),
        ({"cron": "0 0 30 2 *"}, "cron", "never fires"),
        ({"cron": "0 0 */31 * 1#2"}, "cron", "never fires"),
        ({"cron": "* 2 8-14 3 */7", "tz": "America/New_York"}, "cron", "never fires"),
        ({"cron": "@daily", "tz": "Mars/Olympus"}, "tz", "IANA time zone"),
        ({"cron": "@daily", "tz": "../zones"}, "tz", "IANA time zone"),
        ({"cron": "@daily", "tz": "berlin"}, "tz", "but Europe/Berlin is"),
    ],
)
def test_a_refusal_names_its_cause(typed, field, cause):
    with pytest.raises(Invalid) as raised:
        read(**typed)
    assert cause in raised.value.message
    assert raised.value.field == field


def test_a_grace_is_from_nothing_to_a_year():
    assert GRACE.read("0s") == 0
    with pytest.raises(ValueError, match="at most a year"):
        GRACE.read("53w")


def test_what_is_left_out_stays():
    current = Cron("0 3 * * *", "Europe/Berlin")
    assert read(current) == current
    assert read(current, cron="@daily") == Cron("@daily", "Europe/Berlin")
    assert read(current, tz="Asia/Tokyo") == Cron("0 3 * * *", "Asia/Tokyo")
    assert read(current, every="1h") == Every(HOUR)


@pytest.mark.parametrize("text", ["0s", "90s", "90m", "36h", "7d"])
def test_a_span_is_written_as_it_is_read(text):
    assert format_span(parse_span(text)) == text


def test_the_next_three_times_are_in_its_zone():
    times = next_times(Cron("@monthly", "Europe/Berlin"), NOW, 3)
    assert list(map(format_time, times)) == [
        "2027-01-31T23:00:00.000Z",
        "2027-02-28T23:00:00.000Z",
        "2027-03-31T22:00:00.000Z",
    ]


def test_a_run_that_is_years_away_is_found():
    assert read(cron="0 0 29 2 */7").next_after(NOW) == parse_time("2032-02-29T00:00Z")


def test_a_stored_expression_that_no_longer_fires_is_never_due():
    assert Cron("* 2 8-14 3 */7", "America/New_York").next_after(NOW) > NOW + 40 * YEAR


@pytest.mark.parametrize(
    ("schedule", "grace", "runs"),
    [
        (Every(15 * MINUTE), 15 * MINUTE, 96),
        (Every(7 * DAY), HOUR, 1),
        (Cron("* * * * *"), MINUTE, 1440),
        (Cron("*/45 * * * *"), 15 * MINUTE, 48),
        (Cron("5,55 0,23 * * *"), 10 * MINUTE, 4),
        (Cron("@weekly"), HOUR, 1),
    ],
)
def test_the_default_grace_and_the_runs_per_day(schedule, grace, runs):
    assert default_grace(schedule) == grace
    assert schedule.runs_per_day() == runs


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2027-03-28"),
        ("Europe/Berlin", "2027-10-31"),
        ("Australia/Lord_Howe", "2027-04-03"),  # by half an hour
        ("Australia/Lord_Howe", "2027-10-02"),
        ("America/Santiago", "2027-04-04"),  # at midnight
        ("America/Santiago", "2027-09-05"),
    ],
)
def test_from_any_moment_around_a_clock_change_the_next_run_is_debians(zone, day):
    start = parse_time(f"{day}T00:00Z") - 6 * HOUR
    fixed = ("30 2 * * *", "15,45 0-3,23 * * *", "0 0 * * *")
    for expression in (*fixed, "45 * * * *", "*/10 3 * * *", "*/20 0 * * 0", "0 */2 * * *"):
        runs = runs_of(expression, zone, start, start + 9 * DAY)
        for moment in range(start, start + 30 * HOUR, 13 * MINUTE + 7 * SECOND):
            found = Cron(expression, zone).next_after(moment)
            assert found == runs[bisect_right(runs, moment)], (expression, format_time(moment))


def test_without_the_packages_only_cron_is_refused(monkeypatch):
    monkeypatch.setattr(packages, "INSTALLED", False)
    assert read(every="1h") == Every(HOUR)
    for cron in ("0 3 * * *", "@daily"):
        with pytest.raises(NotConfigured, match=r"relay init \. --upgrade"):
            read(cron=cron)
