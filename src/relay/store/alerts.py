"""Alerts: relay's own events that need a person.

One is stored in the transaction that makes the change that it reports, so neither can be there
without the other.
"""

import json
from collections import Counter
from collections.abc import Callable
from textwrap import shorten
from typing import NamedTuple

from relay.base import jsontext
from relay.base.jsontext import Json
from relay.base.limits import MAX_SUMMARY
from relay.base.records import OWN_SOURCE, Draft
from relay.base.times import DAY, Clock
from relay.store.meta import Meta

MAX_A_DAY = 200
MAX_ALIKE = 24  # a day, of one kind and subject. No subject has more than four kinds.


class Alert(NamedTuple):
    kind: str
    subject: str
    summary: str
    data: Json


_CAPPED = Alert(
    "alerts.capped",
    "Too many alerts",
    f"relay has stored {MAX_A_DAY} alerts today, and stores no more until midnight UTC. "
    "`relay health` says what is wrong.",
    {},
)


class Alerts:
    def __init__(self, meta: Meta, append: Callable[[Draft], object], clock: Clock) -> None:
        self._stored = meta.claim("alerts")
        self._append = append
        self._clock = clock

    def post(self, alert: Alert) -> None:
        """Call it in a transaction."""
        stored, held_back = self._today()
        key = f"{alert.kind} {alert.subject}"
        if stored.total() == MAX_A_DAY:
            self._store(_CAPPED)
            self._note(stored + Counter([_CAPPED.kind]), held_back=True)
        elif stored.total() < MAX_A_DAY and stored[key] < MAX_ALIKE:
            self._store(alert)
            self._note(stored + Counter([key]), held_back=held_back)
        elif not held_back:
            self._note(stored, held_back=True)

    def post_as_news(self, news: Alert) -> None:
        """Stores the same event, but not as an alert, for what no admin need be told."""
        kind, subject, summary, data = news
        summary = shorten(summary, MAX_SUMMARY, placeholder="…")  # or its backup would not import
        self._append(Draft(OWN_SOURCE, kind, subject, summary, data=data))

    def _store(self, alert: Alert) -> None:
        self.post_as_news(alert._replace(data={"alert": True} | alert.data))

    def _note(self, stored: Counter[str], *, held_back: bool) -> None:
        today = {"day": self._clock.now // DAY, "stored": stored, "held_back": held_back}
        self._stored.set(alerts=jsontext.dump(today))

    def were_held_back(self) -> bool:
        """Whether any of today's was over a limit."""
        return self._today()[1]

    def _today(self) -> tuple[Counter[str], bool]:
        saved = json.loads(self._stored["alerts"])
        if saved.get("day") != self._clock.now // DAY:
            return Counter(), False
        return Counter(saved["stored"]), saved["held_back"]
