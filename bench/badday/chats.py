"""The day's chats: one that takes alerts, one that is flooded, and one that is broken."""

import asyncio

from bench.soak import chat_checker
from bench.soak.monitor_checker import time_of
from relay.base.times import SECOND
from relay.deliveries.attempts import TIMEOUT, Answer, NoAnswer

URL = "https://chats.example.com/"
FLOODS = {"source": "looping,github,token"}
FILTERS = {"alerts": {}, "flooded": FLOODS, "broken": FLOODS}
# A chat gets a message a minute, and a round of sending that is under way can take 45 s more.
LATEST_ALERT_SEC = 120


class Chats:
    def __init__(self, relay, random):
        self._relay, self._random = relay, random
        self.messages = {name: [] for name in FILTERS}  # that each was sent
        for name, filters in FILTERS.items():
            relay.ok("POST", "/api/notifications", {"url": URL + name, "format": "text", **filters})
            relay.ms += SECOND  # for the admin's rate limit
            relay.destinations[URL + name] = self._answer

    async def _answer(self, webhook):
        name = webhook.url.removeprefix(URL)
        self.messages[name].append({"at": self._relay.now(), "text": webhook.body})
        status = self._random.choice((503, 429, None)) if name == "broken" else 200
        await asyncio.sleep(0.02 if status else TIMEOUT / SECOND)
        return Answer(status) if status else NoAnswer.TIMEOUT

    def alert_waits(self, own_events, ended_at):
        """How many seconds each alert waited for its message, or else for the day's end."""
        alerts = _alerts_among(own_events)
        told_at = chat_checker.coverage(self.messages["alerts"], alerts).told_at
        return [told_at.get(alert["id"], ended_at) - time_of(alert) for alert in alerts]

    def faults(self, own_events, ended_at):
        yield from chat_checker.coverage(self.messages["alerts"], _alerts_among(own_events)).faults
        waits = self.alert_waits(own_events, ended_at)
        if late := [wait for wait in waits if wait > LATEST_ALERT_SEC]:
            yield f"{len(late)} alerts were not told in good time, and one waited {max(late):.0f} s"
        for name, messages in self.messages.items():
            if not messages:
                yield f"the {name} chat was sent nothing, so nothing was shown"


def _alerts_among(own_events):
    return [event for event in own_events if (event["data"] or {}).get("alert")]
