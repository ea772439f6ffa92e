"""The day's subscriptions, and the receivers behind them."""

import asyncio
import json

from relay.base.times import SECOND
from relay.deliveries.attempts import TIMEOUT, Answer, NoAnswer

# A receiver's name → the answers that it chooses from. None hangs.
ANSWERS = {"healthy": [200], "dead": [503], "hanging": [None], "flaky": [200, 500], "picky": [400]}
FILTERS = (
    {"source": "slack"},
    {"source": "quiet"},
    {"source": "looping"},
    {"kind": "loop"},
    {"source": "github", "format": "original"},
)


class Subscribers:
    """With `ten_healthy`, there are ten subscriptions to Slack, of three apps, and no others."""

    def __init__(self, relay, random, *, ten_healthy=False):
        self._relay, self._random = relay, random
        self.arrivals = {}  # by URL: how late each seq came to a healthy receiver of bells
        self.subscriptions = []
        apps = {name: relay.register(name) for name in ANSWERS}
        if ten_healthy:
            for number, name in enumerate(["healthy"] * 6 + ["dead"] * 3 + ["flaky"]):
                self._subscribe(apps[name], f"{number}/healthy", FILTERS[0])
            return
        for name, app in apps.items():
            some = random.sample(FILTERS, random.randint(1, 4))
            for filters in FILTERS[:2] if name == "healthy" else some:
                self._subscribe(app, name, filters)

    def _subscribe(self, app, path, filters):
        url = f"https://receivers.example.com/{path}"
        self.subscriptions.append(self._relay.subscribe(app, url, **filters))
        self._relay.destinations[url] = self._answer
        self._relay.ms += SECOND  # for the admin's rate limit
        if path.endswith("healthy") and filters["source"] == "slack":
            self.arrivals[url] = {}

    async def _answer(self, webhook):
        status = self._random.choice(ANSWERS[webhook.url.rpartition("/")[2]])
        await asyncio.sleep(0.02 if status else TIMEOUT / SECOND)
        if webhook.url in self.arrivals and (frame := json.loads(webhook.body))["type"] == "bell":
            late = self._relay.ms - int(float(frame["bell"]["ts"])) * SECOND
            self.arrivals[webhook.url].setdefault(frame["seq"], late)
        return Answer(status, "", b"") if status else NoAnswer.TIMEOUT
