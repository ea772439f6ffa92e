"""A simulated relay whose alarm, timers and evictions go on while callers are at work."""

import asyncio
from collections import Counter

import httpx

from relay.base.times import SECOND
from relay.base.web import Request
from relay.service import Service
from tests.support.world import START, Exchange, Runtime, World

SLEEPS_AFTER = 10 * SECOND  # of nothing, as on Cloudflare
RESTARTS = 1 / 500  # of the inputs that find it awake and idle


class _Runtime(Runtime):
    def set_alarm(self, at):
        self.world.db.rows_written += 1  # as Cloudflare bills it
        self.world.arm(at)

    def call_later(self, wait, work):
        def run():
            self.world.busy -= 1
            work()

        self.world.busy += 1
        self.world.loop.call_later(wait / SECOND, run)


class BusyWorld(World):
    def __init__(self, *arguments, **settings):
        self.inputs = Counter()
        self.busy = 0  # timers and alarms under way, which keep the object awake
        self._last_input = 0
        self._timer = self._ringing = None
        super().__init__(*arguments, **settings)
        self.loop = self._loop
        self.destinations = {}  # by URL, for a day that has several kinds of receiver
        self.destination = lambda webhook: self.destinations[webhook.url](webhook)

    def evict(self):
        self.inputs["wakes"] += 1
        self.service = Service(_Runtime(self))

    def before_input(self, kind):
        slept = self.ms - self._last_input >= SLEEPS_AFTER
        if not self.busy and (slept or self.random.random() < RESTARTS):
            self.evict()
        self.inputs[kind] += 1
        self._last_input = self.ms

    def send(self, method, target, content, headers):
        """Without httpx's client, which would take as long as relay does."""
        self.before_input("requests")
        request = Request(method, self.url + target, headers)
        serving = self.worker.serve(request, Exchange(self, request, content), self.ms)
        answer = self.finish(serving)
        body = answer.body or ""
        return httpx.Response(answer.status, content=body if isinstance(body, str) else body.read())

    # The alarm

    def arm(self, at):
        self.alarm = at
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_at((at - START) / SECOND, self._ring)

    def _ring(self):
        if not self._ringing or self._ringing.done():
            self._ringing = self.loop.create_task(self._keep_ringing())

    async def _keep_ringing(self):
        while self.alarm is not None and self.alarm <= self.ms + 1:
            self.ms = max(self.ms, self.alarm)
            self.before_input("alarms")
            self.busy += 1
            await self.ring_alarm()
            self.busy, self._last_input = self.busy - 1, self.ms
            await asyncio.sleep(0.001)

    async def stop(self):
        """Lets the alarm's run end, and starts no other."""
        while self._ringing and not self._ringing.done():
            self.alarm = None
            await asyncio.sleep(0.0005)
        if self._timer:
            self._timer.cancel()
