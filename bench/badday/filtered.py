"""The day's subscriptions with `q` and `where`: two healthy ones, beside some that cost much."""

import asyncio
import itertools
import json

from bench.soak import contents
from relay.base.times import MINUTE, SECOND
from relay.deliveries.attempts import Answer
from tests.support import senders
from tests.support.callers import an_event

URL = "https://filtered.example.com/"
LATEST = 10 * MINUTE  # that a healthy receiver may get an event
# Each healthy one's name → its source, and the filters that it joins.
HEALTHY = {"data": ("quiet", ("urgent", "failed")), "payloads": ("linear", ("tagged",))}
# No event matches these, so each must read them all. Every number doubles a field's look-ups.
COSTLY = (
    {
        "source": "github,token",
        "where": [f"commits.0.files.{n}.name!=*" for n in range(4)] + ["a=b"],
    },
    {"source": "github,token", "q": "nowhere", "where": ["a.0.1.2.3=b"]},
)


class Filtered:
    def __init__(self, relay, callers):
        self._relay, self._callers = relay, callers
        # By receiver and event: when each match was posted, and when each event arrived.
        self._owed_at = {name: {} for name in (*HEALTHY, "costly")}
        self._arrived_at = {name: {} for name in self._owed_at}
        healthy, costly = relay.register("filtered"), relay.register("costly")
        for name, (source, traits) in HEALTHY.items():
            filters = {
                key: value for each in traits for key, value in contents.FILTERS[each].items()
            }
            self._subscribe(healthy, name, {"source": source, **filters})
        for filters in COSTLY:
            self._subscribe(costly, "costly", filters)

    def _subscribe(self, app, name, filters):
        self._relay.subscribe(app, URL + name, **filters)
        self._relay.destinations[URL + name] = self._answer
        self._relay.ms += SECOND  # for the admin's rate limit

    async def _answer(self, webhook):
        await asyncio.sleep(0.02)
        arrived_at = self._arrived_at[webhook.url.removeprefix(URL)]
        arrived_at.setdefault(json.loads(webhook.body)["seq"], self._relay.ms)
        return Answer(200)

    async def quiet_app(self, app):
        def post(content):
            return self._relay.call("POST", "/api/events", an_event(source=None, **content), by=app)

        await self._keep_posting("data", "quiet app", contents.EVENTS, post, every_sec=300)

    async def quiet_hook(self):
        def post(content):
            body = {"type": "Issue", **content} if content else b"Not JSON"
            return senders.send(self._relay, "linear", body)

        # They come in threes, so that one batch of deliveries has several to find.
        await asyncio.gather(
            *(
                self._keep_posting(
                    "payloads", "quiet hook", contents.PAYLOADS, post, every_sec=1800
                )
                for _ in range(3)
            )
        )

    async def _keep_posting(self, name, caller, samples, post, every_sec):
        _, traits = HEALTHY[name]
        cycle = itertools.cycle(samples)

        def post_next(_):
            sample = next(cycle)
            answer = post(sample.content)
            if answer.is_success and set(traits) <= set(sample.traits):
                self._owed_at[name][answer.json()["id"]] = self._relay.ms
            return answer

        await self._callers.repeat(caller, post_next, every_sec)

    def waits(self, name, ended_at):
        """How many ms each event that it matches waited to arrive, or else for the day's end."""
        arrived_at = self._arrived_at[name]
        return [arrived_at.get(id, ended_at) - at for id, at in self._owed_at[name].items()]

    def faults(self, ended_at):
        for name, arrived_at in self._arrived_at.items():
            if unwanted := arrived_at.keys() - self._owed_at[name].keys():
                yield f"the filter on {name} let {len(unwanted)} through that it does not match"
        for name in HEALTHY:
            waits = self.waits(name, ended_at)
            if not waits:
                yield f"the filter on {name} was owed nothing, so nothing was shown"
            if missed := [wait for wait in waits if wait > LATEST]:
                yield f"the filter on {name} missed {len(missed)} of {len(waits)}, or had them late"
