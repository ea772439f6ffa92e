"""Random histories of the queue, with default limits and the budget on, against a plain model."""

import asyncio
import json
from collections import Counter, defaultdict
from random import Random

import pytest

from relay.base.times import DAY, HOUR, SECOND
from relay.deliveries.attempts import Answer, NoAnswer
from tests.support.callers import DEFAULT_LIMITS, an_event
from tests.support.world import World

MOODS = {
    "healthy": [200],
    "flaky": [200, 200, 500, 429, 302, "refuse"],
    "down": ["refuse"],
    "deploying": [404],
    "hanging": ["hang"],
    "picky": [200, 200, 400],
    "gone": [410],
}
FILTERS = [("a", None), ("b", None), (None, "x"), ("a", "x.y"), ("slack", None)]
KINDS = ("x", "x.y", "x.y.z", "xy", "w")


def matches(wanted, entry):
    (source, kind), (from_source, of_kind) = wanted, entry
    if "slack" in (source, from_source):
        return source == from_source
    return source in (None, from_source) and (not kind or f"{of_kind}.".startswith(f"{kind}."))


class History:
    def __init__(self, seed, **settings):
        self.random = Random(seed)
        self.world = World(seed=seed, restless=True, **DEFAULT_LIMITS | settings)
        self.world.destination = self.receive
        self.entries = {}  # (log, seq) → (source, kind)
        self.owed = defaultdict(set)  # by subscription: seqs
        self.accepted = defaultdict(set)
        self.message_ids = {}
        self.flying = Counter()
        self.broken = []
        self.written_by_day = Counter()
        self.apps = [self.world.register() for _ in range(3)]
        self.subscriptions, self.moods = {}, {}
        for number in range(1, 8):
            source, kind = self.random.choice(FILTERS)
            url = f"https://hooks.example.com/{number}"
            app = self.apps[number % 3]
            self.subscriptions[number] = self.world.subscribe(app, url, source=source, kind=kind)
            self.moods[number] = self.random.choice(["healthy", "healthy", "flaky", "picky"])
        self.requests = Counter()  # by run

    def check(self, holds, what):
        if not holds:  # Raising here would only look to relay like a fault of its own.
            self.broken.append(what)

    def wanted_by(self, number):
        return self.subscriptions[number]["source"], self.subscriptions[number]["kind"]

    # The receivers

    async def receive(self, webhook):
        number, frame = int(webhook.url.rpartition("/")[2]), json.loads(webhook.body)
        seq, message_id = frame["seq"], webhook.headers["webhook-id"]
        entry = self.entries.get((frame["type"], seq))
        self.check(entry and matches(self.wanted_by(number), entry), "only what matches is sent")
        self.check(self.message_ids.setdefault((number, seq), message_id) == message_id, "one id")
        self.flying[number] += 1
        self.check(self.flying.total() <= 5 and self.flying[number] <= 2, "requests in flight")
        self.requests[self.world.alarms_run] += 1
        self.check(self.requests[self.world.alarms_run] <= 50, "fifty in a run")
        behaviour = self.random.choice(MOODS[self.moods[number]])
        if (frame.get("event", {}).get("data") or {}).get("poison"):
            behaviour = 500
        try:
            await asyncio.sleep(15 if behaviour == "hang" else self.random.random() / 2)
        finally:
            self.flying[number] -= 1
        if behaviour == 200:
            self.accepted[number].add(seq)
        silence = {"hang": NoAnswer.TIMEOUT, "refuse": NoAnswer.UNREACHABLE}
        return silence.get(behaviour) or Answer(behaviour, body=webhook.body.encode())

    # Cloudflare

    async def runtime(self):
        """It runs the alarm when it is due, one at a time."""
        world = self.world
        while True:
            if world.alarm is None or world.alarm > world.ms:
                self.changed = asyncio.Event()
                wait = min(HOUR, (world.alarm or world.ms + HOUR) - world.ms)
                timer = asyncio.get_running_loop().call_later(wait / 1000, self.changed.set)
                await self.changed.wait()
                timer.cancel()
            else:
                self.ringing, began = True, world.ms
                await world.ring_alarm()
                self.ringing = False
                self.check(world.ms - began <= 46 * SECOND, "a run ends")
                await asyncio.sleep(0.001)

    def start(self):
        self.ringing, self.changed = False, asyncio.Event()
        self.running = asyncio.create_task(self.runtime())

    async def crash(self):
        """Nothing more of the old object runs. An alarm that it cut short is run again."""
        world, fault = self.world, self.world.db.fail_on
        world.db.fail_on = ""
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)
        world.db.fail_on = fault
        world.alarm = world.ms if self.ringing else world.alarm
        world.evict()

    # What happens

    def appended(self, log, seq, entry):
        self.entries[log, seq] = entry
        for number in self.subscriptions:
            if matches(self.wanted_by(number), entry):
                self.owed[number].add(seq)

    def post(self):
        entry = self.random.choice("ab"), self.random.choice(KINDS)
        data = {"poison": True} if self.random.random() < 0.05 else None
        answer = self.world.call(
            "POST", "/api/events", an_event(source=entry[0], kind=entry[1], data=data)
        )
        self.check(answer.status_code in (201, 429), "a post is stored or rate limited")
        if answer.is_success:
            self.appended("event", answer.json()["id"], entry)

    def burst(self):
        for _ in range(18):
            self.post()

    def ring(self):
        for _ in range(self.random.choice([1, 20])):
            self.world.ring()
            self.appended("bell", self.world.hub.bells.latest, ("slack", "message"))

    def change_mood(self):
        self.moods[self.random.choice(list(self.moods))] = self.random.choice([*MOODS, "healthy"])

    def admin(self, method, path, body=None):
        answer = self.world.call(method, path, body)
        self.check(answer.is_success or answer.status_code in (404, 409, 429), answer.text)
        return answer.is_success

    def path_of_one(self):
        chosen = self.random.choice(list(self.subscriptions.values()))
        return f"/api/apps/{chosen['app']}/subscriptions/{chosen['id']}"

    def pause_or_resume(self):
        self.admin("PATCH", self.path_of_one(), {"paused": self.random.random() < 0.4})

    def replay(self):
        self.admin(
            "POST", f"{self.path_of_one()}/replay", {"since": self.random.choice(["1m", "2h"])}
        )

    def retry(self):
        self.admin("POST", f"/api/apps/{self.random.choice(self.apps).id}/deliveries/retry")

    def retry_one(self):
        self.admin("POST", f"/api/deliveries/{self.random.randrange(20)}/retry")

    def delete(self):
        if events := [seq for log, seq in self.entries if log == "event"]:
            seq = self.random.choice(events[-30:])
            if self.admin("DELETE", f"/api/events/{seq}"):
                for number, owed in self.owed.items():
                    owed -= {seq} if self.wanted_by(number)[0] != "slack" else set()

    def evict(self):
        if not self.ringing:
            self.world.evict()

    async def storage_fails(self):
        self.world.db.fail_on = self.random.choice(
            ["", "^UPDATE subscriptions", "^INSERT INTO deliv"]
        )
        await asyncio.sleep(self.random.choice([1, 100]))
        self.world.db.fail_on = None

    async def crash_and_restart(self):
        await self.crash()
        self.start()

    async def play(self, steps):
        happenings = [self.post, self.burst, self.ring] * 3 + [self.change_mood, self.evict] * 2
        happenings += [self.pause_or_resume, self.replay, self.retry, self.retry_one, self.delete]
        happenings += [self.storage_fails, self.crash_and_restart]
        self.start()
        for step in range(steps):
            await self.pass_time(self.random.choice([0, 0, 0.1, 0.3, 1, 8, 40, 1500]))
            await (self.random.choice(happenings)() or asyncio.sleep(0))
            self.changed.set()
            if step % 10 == 0:
                self.audit()
        await self.crash()

    async def pass_time(self, seconds):
        await asyncio.sleep(seconds)
        world = self.world
        self.written_by_day[world.ms // DAY] += world.rows_written - self.written_by_day.total()

    # What must hold

    def audit(self):
        """Each entry that is owed has arrived, is pending or is dead, and is counted as that."""
        world = self.world
        assert world.check()["integrity"] == "ok"
        for shown in world.get("/api/subscriptions")["subscriptions"]:
            number, queue = shown["id"], world.hub.queue
            current = queue.current(queue.subscriptions.get(number))
            rows = world.db.rows(
                "SELECT seq, status FROM deliveries WHERE subscription = ?", number
            )
            untried = {seq for seq in self.owed[number] if seq > current.cursor}
            statuses = Counter(status for _, status in rows)
            assert shown["pending"] == len(untried) + statuses["pending"]
            assert shown["dead"] == statuses["dead"] + current.dropped
            unexplained = (
                self.owed[number] - self.accepted[number] - untried - {seq for seq, _ in rows}
            )
            assert len(unexplained) <= current.dropped + sum(seq is None for seq, _ in rows)
            assert not current.dropped or current.log == "bell"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_every_entry_arrives_or_is_counted_pending_or_dead(seed):
    history = History(seed)
    world = history.world
    world.run(history.play(steps=70))
    history.moods = dict.fromkeys(history.moods, "healthy")
    for shown in history.subscriptions.values():
        world.operate(shown, body={"paused": False})
        world.wait(SECOND)
    world.wait(8 * DAY)
    history.audit()
    assert history.broken == []
    assert sum(map(len, history.accepted.values())) > 50
    for shown in world.get("/api/subscriptions")["subscriptions"]:
        assert shown["pending"] == 0 or shown["state"] == "disabled", "only by what always fails"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_no_history_passes_the_budget_but_through_slacks_own_posts(seed):
    """A short history cannot fill 60,000 rows, so this one has 2,000 to fill."""
    history = History(seed, RELAY_DAILY_ROWS=2000)
    history.world.run(history.play(steps=250))
    bells = sum(log == "bell" for log, _ in history.entries)
    in_batches = 15 * HOUR // (30 * SECOND)  # from 09:00, when a history starts
    assert history.broken == []
    assert 1800 < max(history.written_by_day.values()) - 1.1 * bells < 2000 + in_batches
