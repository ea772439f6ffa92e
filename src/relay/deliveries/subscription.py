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

FAILING_AFTER = 3  # failed first attempts in a row
# A failing subscription sends only probes: single attempts, to learn whether its receiver is back.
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
    """Whom a subscription is for. A stored topic begins with this value."""

    APP = ""
    ADMIN = "@"  # a chat, or an admin's device
    USER = "~"  # any other device


class Topic(NamedTuple):
    """What a subscription asks for. None stands for any. Its app's scope can narrow that.

    It is stored as `<audience><sources>/<kinds>`. If it filters on content, a `?` and the JSON list
    `[q, *where]` follow.
    """

    source: str | None  # This and `kind` can each hold several names, joined by commas.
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
        """Names are sorted and spaces collapsed, so that a repeated request is recognised."""
        source = ",".join(sorted(sources or ()))
        kind = ",".join(sorted(kinds or ()))
        words = " ".join((q or "").split())
        return cls(source or None, kind or None, words or None, where or ())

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
        """Whether it belongs to a notification, and not to an app's subscription."""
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
    may_get_own_events = topic.source or topic.is_for_people or all(map(is_own_kind, kinds or ()))
    hidden = frozenset([] if may_get_own_events else [OWN_SOURCE])
    content = Content.of(topic.q, topic.where)
    if content:
        # Only an admin can subscribe an app, and an admin may read payloads anyway.
        content = content._replace(sees_payloads=topic.audience is not Audience.USER)
    return Filter(topic.sources or None, kinds, hidden, content)


def is_own_kind(kind: str) -> bool:
    """Whether a subscription to this kind gets relay's own events without naming their source.

    relay's other kinds, such as `subscription`, have names that apps use for their events too.
    """
    return kind.partition(".")[0] in ("app", "relay")


class History(NamedTuple):
    """How its receiver has answered lately, and what an admin has been told of that."""

    failures: int = 0  # failed first attempts in a row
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
    """Each match after `cursor` is waiting, and together they are the backlog.

    Each earlier match has arrived, or has a record in `deliveries`.
    """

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
        """Its name at the start of a sentence. Of a notification's URL, it shows only the host."""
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
        """A copy with these fields of its history changed."""
        return self._replace(history=self.history._replace(**changes))

    def resumed(self) -> "Subscription":
        return self._replace(state=State.ACTIVE).noting(failures=0)

    def redirected(self, destination: Destination) -> "Subscription":
        """A copy with a new destination, and without the failures of the old one."""
        moved = self._replace(destination=destination).noting(failures=0, last_error=None)
        return moved.resumed() if self.state is State.FAILING else moved

    def probed_by(self, at: int) -> "Subscription":
        """A copy whose next probe is no later than `at`."""
        return self.noting(probe_at=min(self.history.probe_at, at))


def after_attempt(
    subscription: Subscription, attempt: Attempt, *, first: bool, longest_wait: int
) -> Subscription:
    """The subscription's state and history once this attempt has ended.

    `first` is false for a scheduled retry. Those do not count towards FAILING, or else one bad
    entry could make a healthy receiver seem down.
    """
    state, history, now = subscription.state, subscription.history, attempt.at
    if attempt.error is None:
        state = State.ACTIVE if state is State.FAILING else state
        return subscription._replace(state=state).noting(failures=0, last_success_at=now)
    if attempt.unsendable:  # No request was made, so the receiver is not to blame.
        return subscription.noting(last_error=attempt.error)

    failures = history.failures + 1 if first else history.failures
    since = history.failing_since
    begins_to_fail = state is State.ACTIVE and failures >= FAILING_AFTER
    # After a day with nothing to probe with, it is unknown whether the old outage lasted.
    had_nothing_to_send = state is State.FAILING and now - history.probe_at > DAY
    if begins_to_fail or had_nothing_to_send:
        state, since = State.FAILING, now
    down_for_good = state is State.FAILING and now - since >= DISABLED_AFTER
    if state in (State.ACTIVE, State.FAILING) and (attempt.status == GONE or down_for_good):
        state = State.DISABLED
    probe_at = 0
    if state is State.FAILING:
        tenth_of_the_outage = (now - since) // 10
        wait = max(SHORTEST_PROBE_WAIT, min(tenth_of_the_outage, longest_wait))
        probe_at = max(now + wait, attempt.retry_at)
    return subscription._replace(state=state).noting(
        failures=failures, failing_since=since, probe_at=probe_at, last_error=attempt.error
    )
