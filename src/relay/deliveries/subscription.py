"""A subscription, and how attempts change its state. This does no I/O.

                ┌─── one success ────┐
                ▼                    │
    resume ─▶ ACTIVE ─ 3 failures ─▶ FAILING ─ five days, or a 410 ─▶ DISABLED

An admin can pause it in any state. PAUSED and DISABLED send nothing, and lose nothing that the
log still holds. REVOKED follows its app, and is for good.
"""

import json
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from relay.auth.scopes import Scopes
from relay.base import jsontext
from relay.base.conditions import Condition, parse_condition
from relay.base.content import Content
from relay.base.logs import Filter, LogName
from relay.base.records import MESSAGE, OWN_SOURCE, SLACK_SOURCE
from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.deliveries.attempts import GONE, Attempt
from relay.deliveries.delivery import Tally
from relay.deliveries.destination import Destination, Recipient

FAILING_AFTER = 3  # first attempts in a row
SHORTEST_PROBE_WAIT, LONGEST_PROBE_WAIT = 5 * SECOND, HOUR
DISABLED_AFTER = 5 * DAY
OUTAGE_ANNOUNCED_AFTER = 5 * MINUTE


class State(StrEnum):
    ACTIVE = "active"
    FAILING = "failing"
    PAUSED = "paused"
    DISABLED = "disabled"
    REVOKED = "revoked"


class Audience(StrEnum):
    """Whom a subscription is for. Its value comes before its topic, where that is stored."""

    APP = ""
    ADMIN = "@"  # a chat, or an admin's device
    USER = "~"  # any other device


class Topic(NamedTuple):
    """What a subscription asks for. None stands for any. Its app's scope can narrow that."""

    source: str | None  # Both of these can be several, with commas.
    kind: str | None
    q: str | None = None
    where: tuple[Condition, ...] = ()
    audience: Audience = Audience.APP

    @classmethod
    def of(
        cls,
        sources: Iterable[str] | None,
        kinds: Iterable[str] | None,
        q: str | None,
        where: tuple[Condition, ...] | None,
    ) -> "Topic":
        """It is the same in whatever order they were given."""
        source, kind = (",".join(sorted(names or ())) or None for names in (sources, kinds))
        return cls(source, kind, " ".join((q or "").split()) or None, where or ())

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> "Topic":
        audience = Audience(text[0]) if text[0] in list(Audience) else Audience.APP
        names, _, content = text.removeprefix(audience).partition("?")
        source, _, kind = names.partition("/")
        q, *where = json.loads(content or "[null]")
        return Topic(source or None, kind or None, q, tuple(map(parse_condition, where)), audience)

    def __str__(self) -> str:
        names = f"{self.audience}{self.source or ''}/{self.kind or ''}"
        content = [self.q, *self.conditions]
        return f"{names}?{jsontext.dump(content)}" if any(content) else names

    @property
    def sources(self) -> frozenset[str]:
        return frozenset(self.source.split(",") if self.source else ())

    @property
    def conditions(self) -> list[str]:
        return [each.text for each in self.where]

    @property
    def log(self) -> LogName:
        return LogName.BELL if self.source == SLACK_SOURCE else LogName.EVENT

    @property
    def is_for_people(self) -> bool:
        """Whether it is a notification's."""
        return self.audience is not Audience.APP

    @property
    def filter(self) -> Filter:
        return _filter_for(self)

    def within_scope(self, scopes: Scopes, allowed: list[str] | None) -> Filter:
        if self.is_for_people:
            return scopes.of_notification(self.filter, allowed)
        return scopes.of_subscription(self.filter, self.log, allowed)


@lru_cache(maxsize=1024)
def _filter_for(topic: Topic) -> Filter:
    kinds = frozenset(topic.kind.split(",")) if topic.kind else None
    if topic.log is LogName.BELL:
        return Filter(kinds=kinds or frozenset([MESSAGE]))
    is_open = topic.is_for_people or all(map(is_open_kind, kinds or ()))
    hidden = frozenset([] if topic.source or is_open else [OWN_SOURCE])
    # An admin, who alone can subscribe an app, could as well have the payloads themselves sent.
    sees_payloads = topic.audience is not Audience.USER
    content = Content.of(topic.q, topic.where)
    content = content and content._replace(sees_payloads=sees_payloads)
    return Filter(topic.sources or None, kinds, hidden, content)


def is_open_kind(kind: str) -> bool:
    """Apps use the names of relay's other kinds too, so those go only to who names its source."""
    return kind.partition(".")[0] in ("app", "relay")


class History(NamedTuple):
    """How its receiver has answered lately, and what an admin has been told of that."""

    failures: int = 0  # first attempts in a row
    failing_since: int = 0
    probe_at: int = 0
    last_success_at: int | None = None
    last_error: str | None = None
    outage_announced: bool = False
    death_announced_at: int = 0
    # Only a notification has these two. `notifications.pace` sets them.
    bucket_full_at: int = 0
    not_before: int = 0


class Subscription(NamedTuple):
    """Each match after `cursor` is waiting. Each earlier one arrived, or is in `deliveries`."""

    id: int
    app: str  # For a notification, its owner: `relay` for a chat, and a person for a device.
    created_at: int
    topic: Topic
    destination: Destination
    cursor: int
    state: State = State.ACTIVE
    history: History = History()
    tally: Tally = Tally()  # of its rows in `deliveries`
    recipient: Recipient | None = None  # of a notification

    @property
    def is_device(self) -> bool:
        return bool(self.recipient and self.recipient.device)

    @property
    def label(self) -> str:
        """To begin a sentence with. It shows no more of a notification's URL than its host."""
        if not self.recipient:
            return f"{self.app}'s subscription {self.id}"
        if self.is_device:
            return f"Notification {self.id} to {self.app}'s device"
        name = f" ({self.recipient.name})" if self.recipient.name else ""
        return f"Notification {self.id}{name} to {self.destination.host}"

    @property
    def next_try_at(self) -> int:
        """The earliest that its pace, or its next probe, lets it send anything new."""
        probe_at = self.history.probe_at if self.state is State.FAILING else 0
        return max(probe_at, self.history.not_before)

    @property
    def is_stopped(self) -> bool:
        return self.state in (State.PAUSED, State.DISABLED)

    @property
    def outage_alert_at(self) -> int | None:
        if self.state is State.FAILING and not self.history.outage_announced:
            return self.history.failing_since + OUTAGE_ANNOUNCED_AFTER
        return None

    def noting(self, **changes: Any) -> "Subscription":
        return self._replace(history=self.history._replace(**changes))

    def resumed(self) -> "Subscription":
        return self._replace(state=State.ACTIVE).noting(failures=0)

    def redirected(self, destination: Destination) -> "Subscription":
        """What the old destination answered says nothing of the new one."""
        moved = self._replace(destination=destination).noting(failures=0, last_error=None)
        return moved.resumed() if self.state is State.FAILING else moved

    def probed_by(self, at: int) -> "Subscription":
        return self.noting(probe_at=min(self.history.probe_at, at))


def after_attempt(
    subscription: Subscription, attempt: Attempt, *, first: bool, longest_wait: int
) -> Subscription:
    """`first` says whether the attempt began a message's schedule."""
    state, history, now = subscription.state, subscription.history, attempt.at
    if attempt.error is None:
        state = State.ACTIVE if state is State.FAILING else state
        return subscription._replace(state=state).noting(failures=0, last_success_at=now)
    if attempt.unsendable:  # That says nothing of the receiver.
        return subscription.noting(last_error=attempt.error)

    failures, since = history.failures + first, history.failing_since
    had_nothing_to_send = state is State.FAILING and now - history.probe_at > DAY
    if had_nothing_to_send or (state is State.ACTIVE and failures >= FAILING_AFTER):
        state, since = State.FAILING, now
    down_for_good = state is State.FAILING and now - since >= DISABLED_AFTER
    if state in (State.ACTIVE, State.FAILING) and (attempt.status == GONE or down_for_good):
        state = State.DISABLED
    wait = max(SHORTEST_PROBE_WAIT, min((now - since) // 10, longest_wait))
    return subscription._replace(state=state).noting(
        failures=failures,
        failing_since=since,
        probe_at=max(now + wait, attempt.retry_at) if state is State.FAILING else 0,
        last_error=attempt.error,
    )
