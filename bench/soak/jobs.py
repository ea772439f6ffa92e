"""Monitored jobs that work, fail or stop, and record each ping that was acknowledged."""

import asyncio
import time
from contextlib import suppress
from random import Random

import aiohttp

from bench.soak.monitor_checker import CLOCK_SLACK_SEC, NOTICED_WITHIN_SEC
from bench.soak.posters import TROUBLE

EVERY_SEC, GRACE_SEC = 60, 5  # A minute is the shortest period that a monitor can have.
ALLOWED_SEC = EVERY_SEC + GRACE_SEC
STOP_SEC = ALLOWED_SEC + 15  # the part of a soak that one stop needs
# A day allows one monitor 25 alerts, and all of them 600. However long the soak is, these raise
# at most 20 and 440, which leaves room for the runs that a slow restart makes them miss.
MOST_OUTAGES, MOST_FAILING, MOST_STOPPING = 10, 16, 6
# A ping that was given up might still land, and after the next one. So it is given a long time.
PATIENT = aiohttp.ClientTimeout(total=120)


def jobs_for(seconds, relay, http, random, alerts):
    """`alerts` returns the events of relay's own that have been seen so far."""

    def job(name, outage=None, count=0):
        return Job(relay, http, Random(random.random()), alerts, name, outage, count)

    failures = min(MOST_OUTAGES, 1 + seconds // 10)
    stops = min(MOST_OUTAGES, seconds // STOP_SEC)
    failing = range(min(MOST_FAILING, 2 + seconds // 30))
    stopping = range(MOST_STOPPING if stops else 0)
    return [
        job("healthy"),
        *(job(f"failing-{number}", "fail", failures) for number in failing),
        *(job(f"stopping-{number}", "stop", stops) for number in stopping),
    ]


class Job:
    """It has `count` outages, which are each to "fail" or each to "stop"."""

    def __init__(self, relay, http, random, alerts, name, outage, count):
        self.relay, self.http, self.random, self.alerts = relay, http, random, alerts
        self.name, self.outage, self.outages_left = name, outage, count
        sent = time.time()
        self.url = relay.url + relay.monitor(name, every=f"{EVERY_SEC}s", grace=f"{GRACE_SEC}s")
        self.pings = [{"failed": False, "sent": sent, "acknowledged": time.time()}]

    def record(self):
        return {"allowed_sec": ALLOWED_SEC, "pings": self.pings}

    async def run(self, seconds):
        """Each outage falls in its own share of the soak. After the last, the job works on."""
        began, count = time.time(), self.outages_left
        for number in range(count):
            share = seconds / count
            leeway = share - STOP_SEC if self.outage == "stop" else share / 2
            await self._work_until(began + number * share + self.random.uniform(0, leeway))
            await (self._stop() if self.outage == "stop" else self._fail())
            await self._ping()
            self.outages_left -= 1
        await self._work_until(float("inf"))

    async def _work_until(self, end):
        while (left := end - time.time()) > 0:
            await asyncio.sleep(min(left, self.random.uniform(2, 30)))
            await self._ping()

    async def _fail(self):
        for _ in range(self.random.choice((1, 2))):  # A second failure must raise no second alert.
            await self._ping(failed=True)
            await asyncio.sleep(self.random.uniform(0.2, 1.5))

    async def _stop(self):
        """A late ping raises the alert too, so it waits until the alarm alone should have."""
        seen = len(self.alerts())
        deadline = self.pings[-1]["acknowledged"] + ALLOWED_SEC + 2 * CLOCK_SLACK_SEC
        await asyncio.sleep(deadline - time.time())
        while time.time() < deadline + NOTICED_WITHIN_SEC:
            if any(self._is_my_miss(event) for event in self.alerts()[seen:]):
                return
            await asyncio.sleep(1)

    def _is_my_miss(self, event):
        return event["kind"] == "monitor.down" and event["data"]["monitor"] == self.name

    async def _ping(self, *, failed=False):
        sent, url = time.time(), self.url + ("/fail" if failed else "")
        while True:
            with suppress(*TROUBLE):
                async with self.http.post(url, data=b"Output\n", timeout=PATIENT) as answer:
                    if answer.ok:
                        break
                    assert answer.status >= 500, await answer.text()
            await asyncio.sleep(0.2)
        self.pings.append({"failed": failed, "sent": sent, "acknowledged": time.time()})
