"""One soak: everyone at work through kills and outages, and then the journal."""

import asyncio
import itertools
from random import Random

import aiohttp

from bench.soak.admin import Admin
from bench.soak.forwarding import Forwarding
from bench.soak.posters import HOOK, Poster
from bench.soak.readers import Reader
from bench.soak.receivers import PATHS, Receivers
from bench.soak.trouble import make_trouble
from tests.support.senders import HOOK_SECRETS
from tests.support.workerd import Workerd

SETTLE_SEC = 120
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
                scene = Scene(relay, http, receivers, forwarding, random)
                await scene.play(seconds, kills)
        return scene.journal()

    with Workerd(folder, SETTINGS, project=project) as relay:
        return asyncio.run(run(relay))


class Scene:
    def __init__(self, relay, http, receivers, forwarding, random):
        self.relay, self.receivers, self.forwarding = relay, receivers, forwarding
        self.random = Random(random.random())
        self.poster = Poster(relay, http, Random(random.random()), relay.register("shop"))
        self.admin = Admin(relay, http, Random(random.random()))
        self.subscriptions = {path: self._subscribe(path) for path in PATHS if path != "/forward"}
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
        return self.relay.subscribe(app, url, source=source, kind=kind, format=format)

    async def play(self, seconds, kills):
        paused, replayed = self.subscriptions["/paused"], self.subscriptions["/replayed"]
        reading = _start(*(reader.run() for reader in self.readers.values()))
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
        for _ in range(SETTLE_SEC):
            await asyncio.sleep(1)
            if await asyncio.to_thread(self._settled):
                break
        await _stop(reading)

    def _newest(self, query):
        return self.relay.get(f"/api/events?limit=1&{query}")["events"][0]["id"]

    def _settled(self):
        newest = {("event", kind): self._newest(f"kind={kind}") for kind in ("", "order")}
        newest["bell", ""] = self.relay.get("/health")["latest"]
        forwarded = [each["seq"] for each in self.receivers.accepted["/forward"][-1:]]
        return (
            all(reader.seq >= newest[reader.log, reader.kind] for reader in self.readers.values())
            and forwarded == [self._newest(f"source={HOOK}")]
            and not self.relay.get("/api/deliveries")["pending"]
        )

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
            "statuses": self.poster.statuses,
            "troubles": self.troubles,
            "readers": {name: reader.record() for name, reader in self.readers.items()},
            "receivers": receivers,
            "pending": self.relay.get("/api/deliveries")["pending"],
            "integrity": self.relay.check()["integrity"],
        }

    def _received(self, path):
        dead = self._dead(path[1:]) if path in self.subscriptions else []
        ids = [row["event_id"] for row in dead]
        return {
            "log": "bell" if PATHS[path].source == "slack" else "event",
            "owed": PATHS[path].owed,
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
