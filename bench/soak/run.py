"""One soak: everyone at work through kills and outages, and then the journal."""

import asyncio
import itertools
import time
from random import Random

import aiohttp

from bench.soak.admin import Admin
from bench.soak.chats import TOPICS
from bench.soak.contents import FILTERS
from bench.soak.forwarding import Forwarding
from bench.soak.jobs import jobs_for
from bench.soak.posters import HOOK, Poster
from bench.soak.readers import Reader
from bench.soak.receivers import PATHS, Receivers
from bench.soak.trouble import make_trouble
from tests.support.senders import HOOK_SECRETS
from tests.support.workerd import Workerd

SETTLE_SEC = 120
# In a longer soak, a job may have just stopped, and its alert must then reach the chat.
SETTLE_WITH_STOPS_SEC = 300
GLANCE_SEC = 0.5
POSTERS = ("bell", "bell", "event", "event", "hook")
SETTINGS = {
    "RELAY_RETRY_SCHEDULE": "0.2,0.5,1,2",
    f"RELAY_HOOK_{HOOK.upper()}": f"{HOOK}:{HOOK_SECRETS[HOOK]}",
}


def soak(folder, *, seconds, kills, seed, project=None):
    async def run(relay):
        random = Random(seed)
        async with (
            Receivers(Random(random.random())) as receivers,
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=15)) as http,
        ):
            with Forwarding(relay, f"{receivers.url}/forward") as forwarding:
                scene = Scene(relay, http, receivers, forwarding, random, seconds)
                await scene.play(kills)
        return scene.journal()

    with Workerd(folder, SETTINGS, project=project) as relay:
        return asyncio.run(run(relay))


class Scene:
    def __init__(self, relay, http, receivers, forwarding, random, seconds):
        self.relay, self.receivers, self.forwarding = relay, receivers, forwarding
        self.random, self.seconds = Random(random.random()), seconds
        self.poster = Poster(relay, http, Random(random.random()), relay.register("shop"))
        self.admin = Admin(relay, http, Random(random.random()))
        self.subscriptions = {path: self._subscribe(path) for path in PATHS if path != "/forward"}
        self.notifications = [self._notify(path) for path in TOPICS]
        self.jobs = jobs_for(seconds, relay, http, random, self._own_events)
        starts = {"bell": 0, "event": self._newest("")}
        self.readers = {
            " ".join(filter(None, (habit, transport, log, kind))): Reader(
                relay, http, Random(random.random()), log, transport, habit, kind, starts[log]
            )
            for (log, kind), transport, habit in itertools.product(
                (("bell", ""), ("event", ""), ("event", "order")),
                ("websocket", "sse"),
                ("prompt", "slow", "vanishing"),
            )
        }

    def _subscribe(self, path):
        source, kind = PATHS[path].source, PATHS[path].kind
        app, url = self.relay.register(path[1:]), self.receivers.url + path
        format = "original" if source == HOOK else "relay"
        content = FILTERS.get(PATHS[path].trait, {})
        return self.relay.subscribe(app, url, source=source, kind=kind, format=format, **content)

    def _notify(self, path):
        """Returns the new notification's own path."""
        fields = {"url": self.receivers.url + path, "format": "text", **TOPICS[path].filter}
        return f"/api/notifications/{self.relay.ok('POST', '/api/notifications', fields)['id']}"

    def _events(self):
        connections = self.readers["prompt websocket event"].connections
        return [frame["event"] for connection in connections for frame in connection["frames"]]

    def _own_events(self):
        return [event for event in self._events() if event["source"] == "relay"]

    async def play(self, kills):
        seconds = self.seconds
        paused, replayed = self.subscriptions["/paused"], self.subscriptions["/replayed"]
        reading = _start(*(reader.run() for reader in self.readers.values()))
        pinging = _start(*(job.run(seconds) for job in self.jobs))
        working = _start(
            *map(self.poster.run, POSTERS),
            self.admin.keep_pausing(paused),
            self.admin.keep_replaying(replayed, self.receivers.accepted["/replayed"]),
        )
        self.troubles = await make_trouble(self.relay, self.forwarding, seconds, kills, self.random)
        await _stop(working)
        await self.admin.resume(paused)
        for reader in self.readers.values():
            reader.habit = "prompt"
        await self._mend_chats()
        has_stops = any(job.outage == "stop" for job in self.jobs)
        give_up_at = time.monotonic() + (SETTLE_WITH_STOPS_SEC if has_stops else SETTLE_SEC)
        while time.monotonic() < give_up_at:
            await asyncio.sleep(GLANCE_SEC)
            if await asyncio.to_thread(self._settled):
                break
        await _stop(pinging + reading)

    async def _mend_chats(self):
        """A test that arrives ends the wait that follows a failure."""
        for chat in self.receivers.chats.values():
            chat.is_mended = True
        await asyncio.gather(
            *(self.admin.insist("POST", f"{path}/test", {}) for path in self.notifications)
        )

    def _newest(self, query):
        return self.relay.get(f"/api/events?limit=1&{query}")["events"][0]["id"]

    def _settled(self):
        if any(job.outages_left for job in self.jobs) or self._pending():
            return False
        newest = {("event", kind): self._newest(f"kind={kind}") for kind in ("", "order")}
        newest["bell", ""] = self.relay.get("/health")["latest"]
        forwarded = [each["seq"] for each in self.receivers.accepted["/forward"][-1:]]
        readers = self.readers.values()
        have_read_all = all(reader.seq >= newest[reader.log, reader.kind] for reader in readers)
        return have_read_all and forwarded == [self._newest(f"source={HOOK}")]

    def _pending(self):
        """A count that stopped early may have found nothing yet, and so stands for one more."""
        notifications = self.relay.get("/api/notifications")["notifications"]
        backlogs = [self.relay.get("/api/deliveries"), *notifications]
        return sum(each["pending"] + each["pending_more"] for each in backlogs)

    def journal(self):
        receivers = {path: self._received(path) for path in PATHS}
        receivers["/paused"]["pauses"] = self.admin.pauses
        receivers["/replayed"]["replays"] = self.admin.replays
        receivers["/forward"]["forward"] = {
            "kills": self.forwarding.kills,
            "gave_up": self.forwarding.gave_up,
        }
        return {
            "acknowledged": self.poster.acknowledged,
            "posted_at": self.poster.posted_at,
            "payloads": self.poster.payloads,
            "traits": self.poster.traits,
            "events": self._events(),
            "jobs": {job.name: job.record() for job in self.jobs},
            "chats": {path: self._told(path) for path in TOPICS},
            "statuses": self.poster.statuses,
            "troubles": self.troubles,
            "readers": {name: reader.record() for name, reader in self.readers.items()},
            "receivers": receivers,
            "pending": self._pending(),
            "integrity": self.relay.check()["integrity"],
        }

    def _told(self, path):
        topic, chat = TOPICS[path], self.receivers.chats[path]
        return {
            "log": "event",
            "owed": topic.owed,
            "trait": topic.trait,
            "messages": chat.messages,
            "failures": chat.failures,
        }

    def _received(self, path):
        dead = self._dead(path[1:]) if path in self.subscriptions else []
        ids = [row["event_id"] for row in dead]
        return {
            "log": "bell" if PATHS[path].source == "slack" else "event",
            "owed": PATHS[path].owed,
            "trait": PATHS[path].trait,
            "accepted": self.receivers.accepted[path],
            "dead": [self.relay.get(f"/api/events/{id}")["dedupe"] for id in ids if id],
            "dead_bells": sum(row["count"] for row in dead if not row["event_id"]),
            "may_die": len(PATHS[path].answers) > 1,
        }

    def _dead(self, app):
        dead, before = [], ""
        while before is not None:
            page = self.relay.get(
                f"/api/deliveries?status=dead&app={app}&limit=200&before={before}"
            )
            dead, before = dead + page["deliveries"], page["next"]
        return dead


def _start(*coroutines):
    return [asyncio.create_task(each) for each in coroutines]


async def _stop(tasks):
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if not isinstance(outcome, asyncio.CancelledError):
            raise outcome
