"""Everyone who calls the relay on a bad day. Each starts at an hour that the seed chooses.

One that is refused keeps knocking, but slowly: nothing budgets requests, so a caller that ignored
429s would spend the free plan's 100,000 whatever relay did.
"""

import asyncio
import itertools
import json
from collections import Counter, defaultdict

from bench.badday import history
from relay.base.times import DAY, HOUR, SECOND
from tests.support import senders
from tests.support.callers import an_event, envelope

BELLS = 10_000
# The hours between which Slack's posts come.
SLACK_HOURS = {"all day": (0, 24), "office hours": (8, 18), "evening": (19, 24), "night": (0, 4)}
LOOPS = ("one kind", "new kinds", "publish")
LARGE_PAYLOAD = b"\xff" * 1024 * 1024
KNOCK_SEC = 300
SEARCHES = ("q=nowhere", "q=nowhere&kind=job", "kind=job.n7&limit=200", "since=3d&kind=none")
REPLAYS = ("after=0", "after=0&kind=job", "after=0&kind=job.n899", "since=50d&source=archive")
_IN_LAST_SLICE = "SELECT instr(lines, ?) FROM bell_slices ORDER BY id DESC LIMIT 1"


class Callers:
    def __init__(self, relay, random):
        self.relay, self.random = relay, random
        self.answers = defaultdict(Counter)  # by caller, each status
        self.lost_a_bell_at = None

    def _served(self, caller, answer):
        self.answers[caller][answer.status_code] += 1
        return answer.status_code < 300

    async def repeat(self, caller, call, every_sec):
        for number in itertools.count():
            served = self._served(caller, call(number))
            await asyncio.sleep(every_sec if served else max(every_sec, KNOCK_SEC))

    async def slack(self, hours, count=BELLS):
        """It posts each once, and the day ends at the first that is not answered and stored."""
        first, last = (history.MIDNIGHT + hour * HOUR for hour in hours)
        times = sorted(self.random.randrange(first, last - SECOND) for _ in range(count))
        for number, at in enumerate(times):
            await asyncio.sleep((at - self.relay.ms) / SECOND)
            ts = f"{at // SECOND}.{number:06}"
            served = self._served("slack", self.relay.slack(envelope(ts=ts)))
            if not (served and self.relay.db.rows(_IN_LAST_SLICE, f"\t{ts}\t")[0][0]):
                self.lost_a_bell_at = self.relay.ms
                return

    async def looping_app(self, app, loop="one kind"):
        def post(number):
            if loop == "publish":
                return self.relay.call("POST", "/api/publish/log.line", b"Again\nand again", by=app)
            kind = f"loop.n{number}" if loop == "new kinds" else "loop"
            return self.relay.call("POST", "/api/events", an_event(source=None, kind=kind), by=app)

        await self.repeat(f"{app.id} app ({loop})", post, 0.5)  # as fast as its rate limit allows

    async def quiet_app(self, app, every_sec=300):
        def post(number):
            return self.relay.call("POST", "/api/events", an_event(source=None), by=app)

        await self.repeat("quiet app", post, every_sec)

    async def small_hooks(self, hook="github"):
        await self.repeat(f"flooded {hook}", lambda _: senders.send(self.relay, hook), 0.2)

    async def quiet_hook(self):
        """Like GitHub, it never tries one again."""
        while True:
            self._served("quiet hook", senders.send(self.relay, "linear"))
            await asyncio.sleep(180)

    async def large_hooks(self):
        def send(number):
            token = senders.HOOK_SECRETS["token"]
            return self.relay.call("POST", "/hooks/token", LARGE_PAYLOAD, by=token)

        await self.repeat("large hooks", send, 1)

    async def scraper(self):
        def scrape(number):
            return self.relay.call("GET", "/metrics", by="user")

        await self.repeat("scraper", scrape, self.random.choice((15, 60)))

    async def searcher(self, by):
        def search(number):
            return self.relay.call("GET", f"/api/events?{self.random.choice(SEARCHES)}", by=by)

        await self.repeat(f"{by or 'anonymous'} search", search, 20)

    async def replayer(self, knock_sec):
        """It comes back every 20 seconds, or after `knock_sec` if it was refused."""
        relay, upgrade = self.relay, {"upgrade": "websocket"}
        while True:
            target = f"/events?{self.random.choice(REPLAYS)}"
            if self._served(
                "anonymous replay", relay.call("GET", target, by=None, headers=upgrade)
            ):
                await self._read_to_the_end(relay.connections[-1])
                relay.connections.clear()
                await asyncio.sleep(20)
            else:
                await asyncio.sleep(knock_sec)

    async def _read_to_the_end(self, connection):
        while True:
            await asyncio.sleep(0.1)
            frames, connection.sent = connection.sent, []
            if connection.closed:
                return None
            self.relay.before_input("socket messages")
            if len(frames) < 2:
                return connection.leave()
            connection.ack(json.loads(frames[-1])["seq"])

    # The admin

    async def retrying(self, apps):
        def retry(number):
            return self.relay.call("POST", f"/api/apps/{self.random.choice(apps)}/deliveries/retry")

        await self.repeat("admin retries", retry, 300)

    async def replaying(self, subscriptions):
        def replay(number):
            each = self.random.choice(subscriptions)
            path = f"/api/apps/{each['app']}/subscriptions/{each['id']}/replay"
            return self.relay.call("POST", path, {"since": "1h"})

        await self.repeat("admin replays", replay, 1800)

    async def watching(self, subscriptions):
        def look(number):
            each = self.random.choice(subscriptions)
            one = f"/api/apps/{each['app']}/subscriptions/{each['id']}"
            return self.relay.call("GET", self.random.choice((one, "/api/deliveries", "/health")))

        await self.repeat("admin looks", look, 300)

    async def pruning(self):
        after = 0
        while after is not None:
            body = {"older_than": "30d", "after": after}
            answer = self.relay.call("POST", "/api/events/prune", body)
            if served := self._served("admin prunes", answer):
                after = answer.json()["next"]
            await asyncio.sleep(1 if served else DAY / SECOND)

    async def importing(self):
        for start in range(history.RESTORED, len(history.backup()), history.AT_ONCE):
            if not self._served("admin imports", history.import_from(self.relay, start)):
                return
            await asyncio.sleep(1)
