"""One bad day, from midnight to midnight, and what came of it."""

import asyncio
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from random import Random

from bench.badday import history
from bench.badday.callers import BELLS, LOOPS, SLACK_HOURS, Callers
from bench.badday.chats import Chats
from bench.badday.filtered import HEALTHY, Filtered
from bench.badday.jobs import Jobs
from bench.badday.relay import BusyWorld
from bench.badday.storage import PESSIMISM
from bench.badday.subscribers import ANSWERS, Subscribers
from relay.base.times import DAY, MINUTE, SECOND, format_time, parse_time
from tests.support.callers import DEFAULT_LIMITS
from tests.support.senders import HOOKS

BUDGETS = ("RELAY_DAILY_ROWS", "RELAY_DAILY_READS", "RELAY_MAX_BYTES")
REQUESTS = 100_000  # a day, on the free plan
MOST_WRITTEN, MOST_READ = 95_000, 4_500_000  # with 10,000 bells
LATEST = 10 * MINUTE  # that a healthy receiver may get a bell
# Anonymous readers and hooks need a setting each. Every limit is the default.
SETTINGS = DEFAULT_LIMITS | HOOKS | {"RELAY_PUBLIC": True}


@dataclass(frozen=True)
class Day:
    plot: str
    lost_a_bell_at: int | None
    bells: int
    # For the worst served of the healthy receivers. The last ten minutes' bells do not count.
    bells_missed: int
    latest_bell: int  # ms
    alerts: int
    latest_alert: int  # ms until the chat that takes alerts was told
    matches: int  # that the healthy filtered subscriptions were owed
    latest_match: int  # ms
    other_faults: list  # of the chats, the jobs and the filtered subscriptions
    rows_written: int
    rows_read: int
    bytes: int  # the most
    statements_refused: int
    inputs: Counter
    answers: dict
    integrity: str

    @property
    def requests(self):
        """To the object, with each socket message as a whole one."""
        return self.inputs.total() - self.inputs["wakes"]

    def faults(self):
        if self.lost_a_bell_at:
            yield f"a Slack post was lost at {format_time(self.lost_a_bell_at)[11:16]}"
        elif self.answers["slack"].total() != self.bells:
            yield f"Slack posted only {self.answers['slack'].total()} times"
        if self.statements_refused:
            yield f"a quota was spent, and {self.statements_refused} statements failed"
        if self.bells <= BELLS and (self.rows_written > MOST_WRITTEN or self.rows_read > MOST_READ):
            yield "it came too close to a quota"
        if self.bells <= BELLS and (self.bells_missed or self.latest_bell > LATEST):
            late = self.latest_bell // SECOND
            yield f"a receiver missed {self.bells_missed} bells, and had one {late} s late"
        yield from self.other_faults
        if refused := self.answers["quiet hook"][429]:
            yield f"a quiet hook was refused {refused} times"
        if self.requests > REQUESTS:
            yield f"{self.requests} requests do not fit the free plan"
        if self.integrity != "ok":
            yield f"the storage is damaged: {self.integrity}"
        for caller, statuses in self.answers.items():
            while_importing = {409} if caller == "admin replays" else set()
            if odd := statuses.keys() - {101, 200, 201, 202, 429, 503} - while_importing:
                yield f"{caller}: answered {sorted(odd)}"


def bad_day(seed, bells=BELLS, *, ten_healthy=False, replay_knock_sec=20, **settings):
    """Each refused replay wakes the relay, so a day with fewer of those is quicker to simulate."""
    random = Random(seed)
    weight = random.choice((1, PESSIMISM))
    relay = BusyWorld(history.storage(weight), seed, **SETTINGS | settings)
    relay.ms = history.MIDNIGHT - MINUTE
    # In turn rather than by chance, so that any twelve seeds in a row have every pair.
    hours, loop = list(SLACK_HOURS)[seed % len(SLACK_HOURS)], LOOPS[seed % len(LOOPS)]
    subscribers = Subscribers(relay, random, ten_healthy=ten_healthy)
    callers = Callers(relay, random)
    looping, quiet = relay.register("looping"), relay.register("quiet")
    # These have a generator of their own, so that changing them leaves the order of the troubles.
    other_random = Random(f"others {seed}")
    chats, jobs = Chats(relay, other_random), Jobs(relay, callers, other_random)
    filtered = Filtered(relay, callers)
    all_day = (
        callers.slack(SLACK_HOURS[hours], bells),
        filtered.quiet_app(quiet),
        filtered.quiet_hook(),
        callers.scraper(),
        *jobs.all_day(),
    )
    troubles = [
        callers.looping_app(looping, loop),
        callers.small_hooks(),
        callers.large_hooks(),
        callers.searcher(None),
        callers.searcher("user"),
        callers.replayer(replay_knock_sec),
        callers.retrying(list(ANSWERS)),
        callers.replaying(subscribers.subscriptions),
        callers.watching(subscribers.subscriptions),
        callers.pruning(),
        callers.importing(),
    ]
    random.shuffle(troubles)  # Whoever comes first gets the most of the budget.
    gap = random.choice((1, 20, 80)) * MINUTE
    parts = [*all_day, *(later(place * gap, each) for place, each in enumerate(troubles))]
    parts.append(later(other_random.randrange(len(troubles)) * gap, jobs.looping_job()))
    relay.ms = history.MIDNIGHT
    relay.inputs.clear()
    relay.db.begin_day()
    most_bytes = relay.run(until_midnight(relay, callers, parts))
    owed = bells - sum(bell.at > relay.ms - LATEST for bell in relay.stored_bells())
    arrivals = subscribers.arrivals.values()
    db, ended_at = relay.db, relay.ms
    rows_written, rows_read, inputs = db.rows_written, db.rows_read, relay.inputs.copy()

    _begin_next_day(relay)
    own_events = _own_events(relay, ended_at)
    alert_waits = chats.alert_waits(own_events, ended_at / SECOND)
    match_waits = [wait for name in HEALTHY for wait in filtered.waits(name, ended_at)]
    other_faults = []
    if not callers.lost_a_bell_at:  # A day that was cut short shows nothing of these.
        other_faults += chats.faults(own_events, ended_at / SECOND)
        other_faults += jobs.faults(own_events)
        other_faults += filtered.faults(ended_at)
    return Day(
        plot=f"Slack: {hours}. Loop: {loop}. First: {troubles[0].__name__}. Reads × {weight}",
        lost_a_bell_at=callers.lost_a_bell_at,
        bells=bells,
        bells_missed=max(len(set(range(1, owed + 1)) - each.keys()) for each in arrivals),
        latest_bell=max(max(each.values(), default=0) for each in arrivals),
        alerts=len(alert_waits),
        latest_alert=round(max(alert_waits, default=0) * SECOND),
        matches=len(match_waits),
        latest_match=max(match_waits, default=0),
        other_faults=other_faults,
        rows_written=rows_written,
        rows_read=rows_read,
        bytes=most_bytes,
        statements_refused=relay.db.refused,
        inputs=inputs,
        answers=callers.answers,
        integrity=relay.check()["integrity"],
    )


async def later(wait, work):
    with closing(work):  # The day may end before it begins.
        await asyncio.sleep(wait / SECOND)
        await work


async def until_midnight(relay, callers, parts):
    """Returns the most bytes that were stored."""
    tasks, most_bytes = [asyncio.create_task(each) for each in parts], 0
    while (left := history.MIDNIGHT + DAY - 1 - relay.ms) > 0 and not callers.lost_a_bell_at:
        await asyncio.sleep(min(60, left / SECOND))
        most_bytes = max(most_bytes, relay.db.size())
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome
    await relay.stop()
    return most_bytes


def _begin_next_day(relay):
    """So that what is asked of the relay afterwards is not refused."""
    relay.ms = history.MIDNIGHT + DAY + SECOND
    relay.db.enforced = False


def _own_events(relay, ended_at):
    events, after = [], history.LAST_ID
    while after is not None:
        page = relay.get(f"/api/events?source=relay&limit=200&after={after}")
        events, after = events + page["events"], page["next"]
    return [event for event in events if parse_time(event["received_at"]) <= ended_at]
