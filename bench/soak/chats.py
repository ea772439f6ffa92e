"""Stand-ins for chats, which often fail, and record the messages that they accept."""

import time
from typing import NamedTuple

from bench.soak.contents import FILTERS
from bench.soak.monitor_checker import ALERT_KINDS
from bench.soak.posters import HOOK, KINDS

ANSWERS = {200: 14, 503: 3, 429: 1, "drop": 2}  # each with its weight
TAKES_SEC = 0.4  # so that kills land while a message is in flight
# A notification sends five messages in a row, and then one a minute. Each chat goes down after
# three, so that a short soak ends with a summary of the outage, and need not wait out that minute.
DOWN_AFTER_MESSAGES = 3
DOWN_UNTIL_SEC = 50  # after its first message


class Topic(NamedTuple):
    source: str
    kind: str | None
    owed: tuple  # how the keys of its events begin
    trait: str | None = None

    @property
    def filter(self):
        return {"source": self.source, "kind": self.kind, **FILTERS.get(self.trait, {})}


TOPICS = {
    "/chat/all": Topic("shop", None, KINDS),
    "/chat/words": Topic("shop", None, KINDS, "urgent"),
    "/chat/payloads": Topic(HOOK, None, (HOOK,), "tagged"),
    "/chat/monitors": Topic("relay", ",".join(ALERT_KINDS), ALERT_KINDS),
}


class Chat:
    def __init__(self, random):
        self.random = random
        self.messages, self.failures = [], 0
        self.is_mended = False

    def _is_down(self):
        if len(self.messages) < DOWN_AFTER_MESSAGES:
            return False
        return time.monotonic() < self.messages[0]["at"] + DOWN_UNTIL_SEC

    def answer(self, body):
        """A status, or "drop"."""
        [answer] = self.random.choices(list(ANSWERS), list(ANSWERS.values()))
        if self.is_mended:
            answer = 200
        elif self._is_down():
            answer = 503
        if answer == 200:
            self.messages.append({"at": time.monotonic(), "text": body.decode()})
        else:
            self.failures += 1
        return answer
