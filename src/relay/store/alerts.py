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
MAX_FOR_A_CALLER = 60  # a day, of those that one app or agent can cause at will


class Alert(NamedTuple):
    kind: str
    subject: str
    summary: str
    data: Json
    link: str | None = None
    about: str | None = None  # what it is counted under, where its subject varies
    caused_by: str | None = None  # an app or an agent


class _Day(NamedTuple):
    stored: Counter[str]  # by kind and subject
    by_caller: Counter[str]
    held_back: bool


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
        today = self._today()
        key = f"{alert.kind} {alert.about or alert.subject}"
        callers = Counter([alert.caused_by] if alert.caused_by else [])
        has_room = today.stored[key] < MAX_ALIKE and all(
            today.by_caller[each] < MAX_FOR_A_CALLER for each in callers
        )
        if today.stored.total() == MAX_A_DAY:
            self._store(_CAPPED)
            self._note(_Day(today.stored + Counter([_CAPPED.kind]), today.by_caller, True))
        elif today.stored.total() < MAX_A_DAY and has_room:
            self._store(alert)
            self._note(
                _Day(today.stored + Counter([key]), today.by_caller + callers, today.held_back)
            )
        elif not today.held_back:
            self._note(today._replace(held_back=True))

    def post_as_news(self, news: Alert) -> None:
        """Stores the same event, but not as an alert, for what no admin need be told."""
        summary = shorten(news.summary, MAX_SUMMARY, placeholder="…")  # or it would not import
        self._append(Draft(OWN_SOURCE, news.kind, news.subject, summary, news.link, news.data))

    def _store(self, alert: Alert) -> None:
        self.post_as_news(alert._replace(data={"alert": True} | alert.data))

    def _note(self, today: _Day) -> None:
        self._stored.set(alerts=jsontext.dump({"day": self._clock.now // DAY, **today._asdict()}))

    def were_held_back(self) -> bool:
        """Whether any of today's was over a limit."""
        return self._today().held_back

    def _today(self) -> _Day:
        saved = json.loads(self._stored["alerts"])
        if saved.get("day") != self._clock.now // DAY:
            return _Day(Counter(), Counter(), held_back=False)
        return _Day(Counter(saved["stored"]), Counter(saved.get("by_caller")), saved["held_back"])
