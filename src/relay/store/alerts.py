"""Alerts: relay's own events that need a person.

One is stored in the transaction that makes the change that it reports, so neither can be there
without the other.
"""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from textwrap import shorten
from typing import NamedTuple

from relay.base import jsontext
from relay.base.jsontext import Json
from relay.base.limits import MAX_SUMMARY
from relay.base.records import OWN_SOURCE, Draft
from relay.base.times import DAY, Clock
from relay.store.meta import Meta

MAX_A_DAY = 200
# This many a day may share a kind and a subject. No subject has more than four kinds, so none can
# use half of the day's alerts.
MAX_ALIKE = 24


class Alert(NamedTuple):
    kind: str
    subject: str
    summary: str
    data: Json
    link: str | None = None


class _Day(NamedTuple):
    stored: Counter[str]  # by kind and subject
    within_allowances: Counter[str]  # by the allowance's name
    held_back: bool


_CAPPED = Alert(
    "alerts.capped",
    "Too many alerts",
    f"relay has stored {MAX_A_DAY} alerts today, and stores no more until midnight UTC. "
    "`relay health` says what is wrong.",
    {},
)


def _capped_for(what: str) -> Alert:
    summary = "relay holds back any more until midnight UTC. `relay monitors` says what is down."
    return _CAPPED._replace(subject=f"Too many alerts about {what}", summary=summary)


class Alerts:
    def __init__(self, meta: Meta, append: Callable[[Draft], object], clock: Clock) -> None:
        self._stored = meta.claim("alerts")
        self._append = append
        self._clock = clock

    def post(self, alert: Alert) -> None:
        """Store an alert, if the day's limits allow. Call all that post in a transaction."""
        today, key = self._today(), f"{alert.kind} {alert.subject}"
        if today.stored.total() == MAX_A_DAY:
            self._store(_CAPPED)
            self._note(
                today._replace(stored=today.stored + Counter([_CAPPED.kind]), held_back=True)
            )
        elif today.stored.total() < MAX_A_DAY and today.stored[key] < MAX_ALIKE:
            self._store(alert)
            self._note(today._replace(stored=today.stored + Counter([key])))
        elif not today.held_back:
            self._note(today._replace(held_back=True))

    def post_within(self, allowances: Mapping[str, int], alert: Alert, keep_free: int = 0) -> bool:
        """For alerts that have daily limits of their own. Returns whether it was stored.

        Each allowance is named for what it covers. `keep_free` is the room that must be left in it.
        """
        today = self._today()
        used = today.within_allowances
        spent = [name for name, most in allowances.items() if used[name] + keep_free >= most]
        if not spent:
            self._store(alert)
            self._note(today._replace(within_allowances=used + Counter(list(allowances))))
            return True
        capped = _capped_for(spent[0])
        if not today.stored[f"{capped.kind} {capped.subject}"]:
            self.post(capped)
        today = self._today()  # Posting that has changed it.
        if not today.held_back:
            self._note(today._replace(held_back=True))
        return False

    def post_as_news(self, news: Alert) -> None:
        """Store it as an ordinary event, for something that no admin need be told of."""
        # An import would refuse an event with a longer summary.
        summary = shorten(news.summary, MAX_SUMMARY, placeholder="…")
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
        return _Day(
            Counter(saved["stored"]), Counter(saved.get("within_allowances")), saved["held_back"]
        )
