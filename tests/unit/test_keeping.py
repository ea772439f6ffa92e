"""How long bells are kept, and what the alarm does about it."""

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from tests.support.callers import envelope
from tests.support.world import START, World


def kept(world):
    health = world.get("/health")
    return health["oldest"], health["latest"]


def test_a_bell_counts_as_gone_from_the_moment_that_it_expires():
    world = World(RELAY_RETENTION_SEC=600)
    sent = envelope()
    world.slack(sent)
    world.wait(600 * SECOND - 1)
    world.slack(sent)
    assert kept(world) == (1, 1)
    assert world.get("/health")["last_bell_at"] == "2026-12-30T09:00:00.000Z"
    world.wait(1)
    assert (kept(world), len(world.stored_bells())) == ((None, 1), 1)
    assert world.get("/health")["last_bell_at"] is None
    world.slack(sent)
    assert kept(world) == (2, 2)
    world.wait(10 * SECOND)
    assert len(world.stored_bells()) == 1


def test_latest_and_the_epoch_outlive_an_empty_log(world):
    world.ring_many(3)
    epoch = world.get("/health")["epoch"]
    world.wait(2 * HOUR)
    world.evict()
    assert (len(world.stored_bells()), kept(world), world.alarm) == (0, (None, 3), None)
    world.ring()
    assert (kept(world), world.get("/health")["epoch"]) == ((4, 4), epoch)


@pytest.mark.slow
def test_at_a_bell_a_second_the_alarm_wakes_once_a_minute_and_is_never_late(world):
    for second in range(2 * 3600):
        world.ring_many(1)
        world.wait(SECOND)
        if second % 50 == 0:
            assert world.ms - world.stored_bells()[0].at <= HOUR + MINUTE
    assert 58 <= world.alarms_run <= 61
    assert world.alarms_set == world.alarms_run + 1


def test_an_empty_relay_sets_no_alarm(world):
    world.connect()
    world.post()
    world.wait(DAY)
    assert world.alarms_set == 0


def test_a_lost_alarm_is_set_again_on_the_next_wake(world):
    world.ring()
    for lost in (None, START - HOUR):
        world.alarm = lost
        world.evict()
        kept(world)
        assert START <= world.alarm <= START + HOUR


@pytest.mark.parametrize("failing", ["DELETE", ""], ids=["a write", "every statement"])
def test_an_alarm_that_meets_a_fault_tries_again(world, failing):
    world.ring()
    world.db.fail_on = failing
    for _ in range(120):
        world.evict()
        world.wait(MINUTE)
    world.db.fail_on = None
    world.wait(MINUTE)
    assert (len(world.stored_bells()), world.alarm) == (0, None)


def test_a_clock_that_steps_back_loses_no_bell(world):
    world.ring()
    world.ms -= MINUTE
    world.evict()
    world.ring()
    world.wait(HOUR)
    assert kept(world) == (1, 2)


def test_a_failed_write_is_a_5xx_and_uses_up_no_seq(world):
    world.subscribe(world.register(), "https://hooks.example.com", source="slack")
    client, sent = world.connect(), envelope()
    world.db.fail_on = "INSERT INTO bell_slices"
    assert (world.slack(sent).status_code, len(world.stored_bells())) == (503, 0)
    world.db.fail_on = None
    assert (world.slack(sent).status_code, client.seqs) == (200, [1])
