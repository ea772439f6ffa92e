"""Random histories under the default limits: every entry that a subscription or a notification
matched is exactly one of delivered, waiting, or dead with its reason.
"""

import asyncio
import json
import logging
from collections import Counter
from random import Random

import pytest

from relay.base.times import DAY, HOUR, SECOND
from relay.deliveries.attempts import Answer, NoAnswer
from relay.deliveries.batch import DeliveryBatch
from relay.deliveries.dispatcher import Dispatcher
from relay.deliveries.ledger import Ledger
from relay.deliveries.notifications import pace
from tests.support import backups, senders
from tests.support.callers import BUDGETED
from tests.support.oracle import Account, Entry, Oracle
from tests.support.services import ranges_covered
from tests.support.world import World

MOODS = {
    "healthy": [200],
    "flaky": [200, 200, 500, 429, 302, "refuse"],
    "down": ["refuse"],
    "hanging": ["hang"],
    "picky": [200, 200, 400],
    "gone": [410],
}
FILTERS = [("a", None), ("b", None), (None, "x"), (None, "x"), ("a", "x.y")]
FILTERS += [("slack", None), ("github", None)]
FILTERS += [("b", "x", "red"), ("github", None, "red"), ("a,github", None, "red")]
NOTIFIED = [(None, "x"), ("a,github", None, "red")]
COLOURS = ("red", "red", "blue")
KINDS = ("x", "x.y", "x.y.z", "xy", "w")
CHANNELS = ("C0ONE", "C0TWO")
SETTINGS = BUDGETED | {"RELAY_HOOK_GITHUB": senders.HOOKS["RELAY_HOOK_GITHUB"]}
SETTINGS |= {"RELAY_PAYLOAD_DAYS": 1}
FAILING_WRITES = ("^(INSERT|UPDATE|DELETE)", "^UPDATE subs", "^INSERT INTO (deliv|disp)")


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.CRITICAL, "relay")


def path_of(account):
    if account.is_notification:
        return f"/api/notifications/{account.id}"
    return f"/api/apps/{account.app}/subscriptions/{account.id}"


class History:
    def __init__(self, seed):
        self.random = Random(seed)
        self.world = World(seed=seed, restless=True, **SETTINGS)
        self.world.destination = self.receive
        self.oracle = Oracle(hooks=["github"])
        self.moods, self.webhook_ids = {}, {}
        self.flying, self.requests = Counter(), Counter()  # by subscription, and by run
        self.in_this_run, self.disturbed, self.ringing = [], False, False
        self.broken, self.arrived, self.first_webhook_at = [], Counter(), 10**15
        self.apps = [self.world.register().id for _ in range(3)]
        for number, chosen in enumerate(FILTERS):
            self.subscribe(self.apps[number % 3], *chosen)
        for chosen in NOTIFIED:
            self.add_notification(*chosen)

    def check(self, holds, what):
        if not holds:  # Raising here would only look to relay like a fault of its own.
            self.broken.append(what)

    # The receivers

    async def receive(self, webhook):
        account = self.oracle.accounts[int(webhook.url.split("/")[3])]
        if account.is_notification:
            entries, perhaps = self.read_message(account, webhook)
        else:
            entries, perhaps = [self.read_delivery(account, webhook)], []
        for entry in entries:
            self.check(self.oracle.matches(account, entry), "only what matches is sent")
            self.check(entry.stored, "nothing is sent that was deleted")
            self.check(entry in account.owed | account.doubtful, "only what is owed is sent")
        is_poison = not account.is_notification and entries[0].poison
        behaviour = 500 if is_poison else self.random.choice(MOODS[self.moods[account.id]])
        await self.stay_in_flight(account, 15 if behaviour == "hang" else self.random.random() / 2)
        if behaviour == 200:
            account.settle({*entries, *perhaps}, for_certain=False)
            self.in_this_run += [(account, entry) for entry in entries]
            self.arrived["messages" if account.is_notification else "deliveries"] += 1
        elif behaviour == 400 and account.is_notification:
            account.given_up.update(entries, perhaps)
        silence = {"hang": NoAnswer.TIMEOUT, "refuse": NoAnswer.UNREACHABLE}
        return silence.get(behaviour) or Answer(behaviour, body=b"It said no.")

    def read_delivery(self, account, webhook):
        if account.original:
            return self.oracle.find(False, int(webhook.headers["relay-event-id"]))
        frame = json.loads(webhook.body)
        entry = self.oracle.find(frame["type"] == "bell", frame["seq"])
        given = webhook.headers["webhook-id"]
        self.check(self.webhook_ids.setdefault((account.id, entry), given) == given, "one id")
        return entry

    def read_message(self, account, webhook):
        """The events that it surely stands for, and those that it may.

        It gives only its first event and a count, which leaves out events with erased payloads.
        """
        [(first, count, _)] = ranges_covered([webhook.body])
        skipped = [each for each in self.unsent(account) if each.seq < first]
        self.check(not skipped, "an entry is lost, or sent out of order")
        matches = [each for each in self.events() if self.oracle.matches(account, each)]
        matches = [each for each in matches if each.seq >= first]
        self.check(count <= len(matches), "a message counts only what matches")
        old = [each for each in matches if self.may_have_expired(account, each)]
        fresh = [each for each in matches if each not in old]
        surely = max(0, count - len(old))
        return fresh[:surely], old + fresh[surely:count]

    async def stay_in_flight(self, account, seconds):
        self.flying[account.id] += 1
        most = 1 if account.is_notification else 2
        self.check(
            self.flying.total() <= 5 and self.flying[account.id] <= most, "requests in flight"
        )
        self.requests[self.world.alarms_run] += 1
        self.check(self.requests[self.world.alarms_run] <= 50, "fifty in a run")
        try:
            await asyncio.sleep(seconds)
        finally:
            self.flying[account.id] -= 1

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
                await self.run_the_alarm()

    async def run_the_alarm(self):
        self.in_this_run, self.disturbed = [], self.world.db.fail_on is not None
        self.ringing, began = True, self.world.ms
        await self.world.ring_alarm()
        self.ringing = False
        self.check(self.world.ms - began <= 46 * SECOND, "a run ends")
        for account, entry in [] if self.disturbed else self.in_this_run:
            account.settle({entry}, for_certain=not self.may_have_expired(account, entry))
        self.in_this_run = []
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

    # What callers do

    def post(self):
        source, kind = self.random.choice("ab"), self.random.choice(KINDS)
        data = {"colour": self.random.choice(COLOURS)}
        seq = self.world.post(source=source, kind=kind, data=data)["id"]
        poison = self.random.random() < 0.04
        self.oracle.append(Entry(source, kind, seq, self.world.ms, poison=poison, **data))

    def burst(self):
        for _ in range(18):
            self.post()

    def ring(self):
        for _ in range(self.random.choice([1, 12])):
            self.world.ring(channel=(channel := self.random.choice(CHANNELS)))
            seq = self.world.stored_bells()[-1].seq
            self.oracle.append(Entry("slack", "message", seq, self.world.ms, channel))

    def send_webhooks(self):
        for _ in range(self.random.choice([1, 6])):
            body = {"colour": self.random.choice(COLOURS)}
            seq = senders.send(self.world, "github", body).json()["id"]
            self.oracle.append(Entry("github", "pull_request", seq, self.world.ms, **body))
            self.first_webhook_at = min(self.first_webhook_at, self.world.ms)

    def change_mood(self):
        self.moods[self.random.choice(list(self.moods))] = self.random.choice([*MOODS, "healthy"])

    def evict(self):
        if not self.ringing:
            self.world.evict()

    async def storage_fails(self):
        self.world.db.fail_on, self.disturbed = self.random.choice(FAILING_WRITES), True
        await asyncio.sleep(self.random.choice([1, 100]))
        self.world.db.fail_on = None

    async def crash_and_restart(self):
        await self.crash()
        self.start()

    async def a_day_passes(self):
        await asyncio.sleep(26 * 3600)

    # What an admin does

    def admin(self, method, path, body=None):
        self.disturbed = True
        answer = self.world.call(method, path, body)
        assert answer.is_success or answer.status_code in (403, 404, 409), answer.text
        return answer if answer.is_success else None

    def any_account(self):
        account = self.random.choice(list(self.oracle.accounts.values()))
        return account, path_of(account)

    def any_of_an_app(self):
        of_apps = [each for each in self.oracle.accounts.values() if not each.is_notification]
        account = self.random.choice(of_apps)
        return account, path_of(account)

    def add_notification(self, source, kind, colour=None):
        number = len(self.moods) + 1
        body = {"url": f"https://chat.example.com/{number}", "format": "text"}
        body |= {"source": source, "kind": kind, "where": colour and [f"colour={colour}"]}
        assert self.admin("POST", "/api/notifications", body)
        self.oracle.accounts[number] = Account(number, "relay", source, kind, False, colour)
        self.moods[number] = self.random.choice(["healthy", "flaky", "picky"])

    def subscribe(self, app, source, kind, colour=None):
        number = len(self.moods) + 1
        original = source == "github" and (not colour or self.random.random() < 0.5)
        body = {"url": f"https://hooks.example.com/{number}", "source": source, "kind": kind}
        body["format"] = "original" if original else "relay"
        body["where"] = colour and [f"colour={colour}"]
        if self.admin("POST", f"/api/apps/{app}/subscriptions", body):
            self.oracle.accounts[number] = Account(number, app, source, kind, original, colour)
            self.moods[number] = self.random.choice(["healthy", "healthy", "flaky", "picky"])

    def pause_or_resume(self):
        self.admin("PATCH", self.any_account()[1], {"paused": self.random.random() < 0.6})

    def edit(self):
        account, path = self.any_account()
        url = f"https://hooks.example.com/{account.id}/{self.random.randrange(1000)}"
        self.admin("PATCH", path, {"url": url})

    def rescope(self):
        app = self.random.choice(self.apps)
        sources = self.random.sample(["a", "b", "github"], self.random.randint(0, 3))
        channels = self.random.sample(CHANNELS, self.random.randint(0, 2))
        unscoped = self.random.random() < 0.4
        body = {"unscoped": True} if unscoped else {"sources": sources, "channels": channels}
        if self.admin("PATCH", f"/api/apps/{app}", body):
            self.oracle.scopes[app] = None if unscoped else {*sources, *channels}

    def replay(self):
        account, path = self.any_of_an_app()
        seconds, until = self.random.choice([(60, 0), (7200, 0), (7200, 30), (10**6, 0)])
        body = {"since": f"{min(seconds, 999_999)}s", "until": f"{until}s" if until else None}
        if not self.admin("POST", f"{path}/replay", body):
            return
        sending = {entry for _, entry in self.in_this_run}
        for entry in self.oracle.entries:
            age = self.world.ms - entry.at
            if entry.stored and self.oracle.matches(account, entry):
                margin = min(seconds * SECOND - age, age - until * SECOND if until else SECOND)
                if margin >= SECOND and not self.may_have_expired(account, entry):
                    # One that has just arrived may still be in the backlog, and is not sent twice.
                    is_certain = entry not in sending and entry not in account.doubtful
                    (account.owed if is_certain else account.doubtful).add(entry)
                elif margin > -SECOND:
                    account.doubtful.add(entry)

    def may_have_expired(self, account, entry):
        needs_payload = entry.source == "github" and (account.original or account.colour)
        lasts = HOUR if entry.source == "slack" else DAY if needs_payload else 10**15
        return self.world.ms - entry.at > lasts - SECOND

    def retry(self):
        self.admin("POST", f"/api/apps/{self.random.choice(self.apps)}/deliveries/retry")

    def retry_one(self):
        listed = self.world.get("/api/deliveries?limit=20")["deliveries"]
        if listed:
            self.admin("POST", f"/api/deliveries/{self.random.choice(listed)['id']}/retry")

    def events(self):
        return [each for each in self.oracle.entries if each.stored and each.source != "slack"]

    def delete(self):
        if events := self.events():
            entry = self.random.choice(events[-30:])
            self.admin("DELETE", f"/api/events/{entry.seq}")
            entry.stored = False
            for account in self.oracle.accounts.values():
                # A count of what can never be sent does not fall again.
                is_counted_for_good = (
                    account.app in self.oracle.revoked
                    or entry in account.given_up
                    or self.may_have_expired(account, entry)
                )
                account.settle({entry}, for_certain=not is_counted_for_good)

    def prune(self):
        body = {"older_than": self.random.choice(["0s", "10m"]), "after": 0}
        body["source"] = self.random.choice(["a", "b", "github", None])
        while body["after"] is not None:
            body["after"] = self.admin("POST", "/api/events/prune", body).json()["next"]
        left = {row[0] for row in self.world.db.rows("SELECT id FROM events")}
        for entry in self.events():
            entry.stored = entry.seq in left

    def clear(self):
        account, _ = self.any_of_an_app()
        query = f"subscription={account.id}&status=dead&limit=200"
        dead = self.world.get(f"/api/deliveries?{query}")["deliveries"]
        spans = [tuple(row["range"].values()) for row in dead if row["range"]]
        spans += [(row["event_id"] - 1, row["event_id"]) for row in dead if row["event_id"]]
        self.admin(
            "POST", f"/api/apps/{account.app}/deliveries/clear", {"subscription": account.id}
        )
        forgotten = {
            entry
            for entry in account.owed
            if entry.source == "slack"  # A bell's delivery does not name it.
            or account.app in self.oracle.revoked
            or not entry.stored
            or self.may_have_expired(account, entry)
            or any(after < entry.seq <= through for after, through in spans)
        }
        account.settle(forgotten, for_certain=False)

    def replace_a_subscription(self):
        account, path = self.any_of_an_app()
        if len(self.oracle.accounts) > 3 and not self.ringing:
            self.admin("DELETE", path)
            del self.oracle.accounts[account.id]
        self.subscribe(self.random.choice(self.apps), *self.random.choice(FILTERS))

    def revoke(self):
        if not self.oracle.revoked:
            self.admin("POST", f"/api/apps/{self.apps[0]}/revoke")
            self.oracle.revoked.add(self.apps[0])

    async def move_to_a_new_relay(self):
        await self.crash()
        world, records = self.world, backups.export(self.world)
        world.db, world.alarm = World(seed=self.random.randrange(1000)).db, None
        world.evict()
        backups.restore(world, records, at_once=40)
        for entry in self.oracle.entries:
            entry.stored &= entry.source != "slack"
        for account in self.oracle.accounts.values():
            if account.is_notification:
                account.given_up |= account.owed
        self.webhook_ids.clear()
        # Subscriptions' ids go on after the highest that the backup has.
        self.moods = {key: self.moods[key] for key in range(1, max(self.oracle.accounts) + 1)}
        self.start()

    # What must hold

    async def play(self, steps):
        usual = [self.post, self.burst, self.ring, self.send_webhooks] * 3
        usual += [self.change_mood, self.evict, self.pause_or_resume, self.rescope] * 2
        usual += [self.replay, self.replay, self.retry, self.retry_one, self.delete, self.edit]
        usual += [self.prune, self.storage_fails, self.crash_and_restart]
        rare = [self.clear, self.replace_a_subscription, self.a_day_passes, self.a_day_passes]
        rare += [self.revoke, self.move_to_a_new_relay]
        self.start()
        for _ in range(steps):
            await asyncio.sleep(self.random.choice([0, 0, 0.1, 0.3, 1, 8, 40, 1500]))
            happening = self.random.choice(usual * 3 + rare)
            await (happening() or asyncio.sleep(0))
            self.changed.set()
            self.audit()
        await self.mend_everything()

    def audit(self):
        assert self.broken == []
        self.oracle.any_erased = self.world.ms - self.first_webhook_at >= DAY
        if not self.world.count("jobs"):  # Until a replay's job is done, an entry can count twice.
            for shown in self.world.get("/api/subscriptions")["subscriptions"]:
                self.oracle.audit(shown)
        for shown in self.world.get("/api/notifications")["notifications"]:
            self.oracle.audit(shown)

    def unsent(self, account):
        """What it is owed, and could still be sent."""
        return [
            entry
            for entry in account.owed - account.given_up
            if entry.stored and not self.may_have_expired(account, entry)
        ]

    async def mend_everything(self):
        self.moods = dict.fromkeys(self.moods, "healthy")
        for entry in self.oracle.entries:
            entry.poison = False
        await asyncio.sleep(60)
        for app in self.apps:
            if self.admin("PATCH", f"/api/apps/{app}", {"unscoped": True}):
                self.oracle.scopes[app] = None
            self.admin("POST", f"/api/apps/{app}/deliveries/retry")
        for account in self.oracle.accounts.values():
            if account.is_notification:  # Resuming it is the way to end its wait for a probe.
                self.admin("PATCH", path_of(account), {"paused": True})
            self.admin("PATCH", path_of(account), {"paused": False})
        self.changed.set()
        await asyncio.sleep(600)

    def verify_the_end(self):
        """All that could still be sent has been, and the rest is dead with a reason."""
        self.audit()
        world = self.world
        for account in self.oracle.accounts.values():
            if account.app not in self.oracle.revoked:
                assert self.unsent(account) == [], "an entry is lost"
        for shown in world.get("/api/notifications")["notifications"]:
            assert shown["pending"] == 0
        page = world.get("/api/deliveries?limit=200")
        assert page["pending"] == 0
        assert all(row["last_error"] for row in page["deliveries"])
        assert world.check()["integrity"] == "ok"


def live_through(seed):
    history = History(seed)
    try:
        history.world.run(history.play(steps=70))
    finally:
        history.world.run(history.crash())
    history.verify_the_end()
    return history


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_every_entry_is_delivered_waiting_or_dead(seed):
    arrived = live_through(seed).arrived
    assert arrived["deliveries"] > 20
    assert arrived["messages"] > 0


def nothing(*arguments, **options):
    return None


BREAKAGES = {
    "a narrowed scope drops the backlog": (Ledger, "add_dead", nothing),
    "what is pruned or expires leaves no record": (Ledger, "add_lost", nothing),
    "a replay leaves the records that it covers": (Ledger, "release", nothing),
    "a failure leaves no record": (DeliveryBatch, "_was_removed", lambda *_: True),
    "a failed message is passed over": (pace, "is_settled", lambda _: True),
    "a wake forgets the backlogs": (Dispatcher, "_load", None),
}


@pytest.mark.slow
@pytest.mark.parametrize("breakage", BREAKAGES)
def test_those_histories_notice_when_the_law_is_broken(monkeypatch, breakage):
    owner, name, instead = BREAKAGES[breakage]
    load = Dispatcher._load

    def forgetful(dispatcher):
        state = load(dispatcher)
        for key, each in state.registrations.items():
            state.registrations[key] = each._replace(backlog=None)
        return state

    monkeypatch.setattr(owner, name, instead or forgetful)
    with pytest.raises(AssertionError, match=r"an entry is (lost|counted twice)"):
        for seed in range(16):
            live_through(seed)
