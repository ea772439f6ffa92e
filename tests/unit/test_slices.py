"""Packed bells behave as a plain list of them would, and cost what the docs say."""

import json
from random import Random

import pytest

from relay.base.logs import Filter
from relay.base.records import BELL_KINDS
from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.sources.slack import bell_in
from tests.support.callers import each_kind, envelope
from tests.support.world import World

EVERY_KIND = ",".join(BELL_KINDS)
YEAR = 365 * DAY


def ring(world, sent):
    return world.finish(world.service.ring(bell_in(sent, kinds=set(BELL_KINDS)))) == ""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_any_history_reads_as_a_list_would(seed):
    random, retention = Random(seed), 10 * MINUTE
    world = World(RELAY_RETENTION_SEC=retention // SECOND, RELAY_SLACK_BELLS=EVERY_KIND)
    rung = []  # (arrival, bell, what Slack sent), where a seq is the index plus one

    def kept():
        return [
            (seq, bell) for seq, (at, bell, _) in enumerate(rung, 1) if at + retention > world.ms
        ]

    for _ in range(700):
        if rung and random.random() < 0.3:
            sent = random.choice(rung[-200:])[2]
        else:
            lag = random.choice(
                [0, 0, 0, SECOND, YEAR, -YEAR, *(n * MINUTE for n in (4, -4, -6, -66))]
            )
            channel = random.choice(["C0ONE", "C0TWO"])
            sent = random.choice(each_kind(world.ms - lag, channel=channel))
        bell = bell_in(sent, kinds=set(BELL_KINDS))
        is_new = all(bell[:2] != each[:2] for _, each in kept())
        assert ring(world, sent) == is_new
        rung += [(world.ms, bell, sent)] * is_new
        world.wait(random.choices([0, SECOND, MINUTE, 11 * MINUTE], [100, 100, 4, 0.5])[0])
        if random.random() < 0.1:
            world.evict()
        if random.random() < 0.2:
            log, left = world.hub.bells, kept()
            assert log.expired_through(world.ms) == len(rung) - len(left)
            wanted = Filter.of(random.choice([None, "C0ONE"]), random.choice([None, *BELL_KINDS]))
            after, limit = random.randint(len(rung) - len(left), len(rung)), random.choice([1, 150])
            matching = [
                (seq, each.json)
                for seq, each in left
                if seq > after and wanted.matches(each.channel, each.kind)
            ]
            entries, _ = log.read(wanted, after, limit)
            assert [(each.seq, each.json) for each in entries] == matching[:limit]
            assert log.count(wanted, after, len(rung), 1000).matches == len(matching)
            after, wanted = random.randint(0, len(rung)), wanted._replace(sources=None)
            gone = rung[after : len(rung) - len(left)]
            assert log.missed(wanted, after, world.ms) == any(
                wanted.matches(each.channel, each.kind) for _, each, _ in gone
            )
            assert all(world.ms - each.at <= retention * 61 / 60 for each in world.stored_bells())
    assert world.check()["integrity"] == "ok"


def test_a_deletion_that_slack_reports_twice_rings_once():
    world = World(RELAY_SLACK_BELLS=EVERY_KIND)
    first = each_kind(world.ms, message_at=world.ms - YEAR)[2]
    assert ring(world, first)
    world.wait(MINUTE)
    world.ring_many(250)
    world.evict()
    later = first["event"] | {"ts": f"{world.ms // SECOND}.000001"}
    assert not ring(world, envelope({"event": later}))


def test_a_shorter_retention_erases_part_of_a_slice():
    world = World(RELAY_RETENTION_SEC=3 * 86_400)
    for _ in range(5):
        world.ring_many(10)
        world.wait(HOUR)
    world.configure(RELAY_RETENTION_SEC=9000)
    world.get("/health")
    world.wait(SECOND)
    assert [bell.seq for bell in world.stored_bells()] == list(range(31, 51))


def test_nothing_of_an_erased_bell_is_left_but_its_seq(world):
    ts = world.ring(ts=f"{world.ms // SECOND}.000001")
    world.wait(2 * HOUR)
    [(_, newest, erased, lines)] = world.db.rows("SELECT * FROM bell_slices")
    assert (newest, json.loads(erased), lines) == (0, {"message": 1}, "")
    assert ts[:8] not in world.db.dump()


def test_the_check_notices_a_lost_slice(world):
    world.ring_many(250)
    assert world.check()["rows"]["bells"] == 250
    world.db.rows("DELETE FROM bell_slices WHERE id = 1")
    assert world.check()["integrity"] == "bells are missing between seqs 1 and 250"


@pytest.mark.slow
@pytest.mark.parametrize(("gap", "most"), [(DAY // 10_000, 1.4), (SECOND, 1.15)])
def test_a_bell_of_any_kind_writes_little_more_than_a_row(gap, most):
    world = World(RELAY_SLACK_BELLS=EVERY_KIND, RELAY_DAILY_ROWS=None)

    def an_hour():
        for number in range(HOUR // gap):
            assert ring(world, each_kind(world.ms, message_at=world.ms - YEAR)[number % 4])
            world.wait(gap)

    an_hour()
    before = world.rows_written
    an_hour()
    assert 1 < (world.rows_written - before) / (HOUR // gap) <= most
