"""Whole days under the free plan's quotas. `make soak` runs many more."""

import logging
import pkgutil

import pytest

from bench.badday import sabotage, storage
from bench.badday.callers import KNOCK_SEC
from bench.badday.day import BUDGETS, bad_day
from relay.store.database import SqlError
from tests.support import senders
from tests.support.world import World


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.CRITICAL, "relay")


@pytest.mark.slow
def test_nothing_is_lost_or_goes_untold_on_a_bad_day():
    day = bad_day(23, replay_knock_sec=KNOCK_SEC)
    assert list(day.faults()) == []
    # The 54,000 that no reserve keeps, and 13,000 for Slack's bells.
    assert day.rows_written > 67_000, "the day was not bad enough"
    assert day.inputs["wakes"] > 100


@pytest.mark.slow
def test_without_the_budgets_a_bad_day_loses_slacks_posts():
    """On this day a reader comes first, which is the quickest way to spend a quota."""
    day = bad_day(163, **dict.fromkeys(BUDGETS, 0))
    assert any("Slack post was lost" in fault for fault in day.faults())


@pytest.mark.parametrize("name", sabotage.BREAKAGES)
def test_each_breakage_of_make_soak_replaces_something_that_exists(name):
    target, instead, _ = sabotage.BREAKAGES[name]
    assert pkgutil.resolve_name(target) != instead


@pytest.mark.parametrize(
    ("count", "quota"), [("rows_written", storage.ROWS_WRITTEN), ("rows_read", storage.ROWS_READ)]
)
def test_past_a_daily_quota_even_a_read_fails_until_the_next_day(count, quota):
    (db := storage.FreePlan()).begin_day()
    setattr(db, count, quota)
    with pytest.raises(SqlError, match="Exceeded allowed rows"):
        db.query("SELECT 1", ())
    db.begin_day()
    assert db.query("SELECT 1", ())[0] == [(1,)]


def test_a_large_payload_counts_in_full_until_it_is_erased(monkeypatch):
    monkeypatch.setattr(storage, "BYTES", 2_000_000)
    world = World(storage.FreePlan(), **senders.HOOKS)
    world.db.begin_day()
    answers = [senders.send(world, "token", b"\xff" * 1_000_000) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 503]
    world.ok("DELETE", f"/api/events/{answers[0].json()['id']}")
    assert senders.send(world, "token").status_code == 200
