"""What a backup holds, and the rules between its records, which no one record shows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from relay.base.conditions import Condition
from relay.base.errors import Invalid
from relay.base.records import OWN_SOURCE, SHARED_NAMES
from relay.base.times import DAY, format_optional_time
from relay.monitors.schedule import choose_schedule
from relay.sources.api import RESERVED_SOURCES
from relay.sources.backup import END, HEADER, Record

# Time ranges and pruning count on times that rise with ids. Clocks may disagree by this much.
# It holds both ways, since what is posted after a backup from a fast clock steps back from it.
CLOCK_SKEW = DAY


class BackedUpPrincipal(NamedTuple):
    tier: str
    generation: int


class BackedUpSubscription(NamedTuple):
    app: str
    source: str | None
    kind: str | None
    q: str | None
    where: tuple[Condition, ...]
    url: str


@dataclass
class Contents:
    """A tally of the records so far. It keeps nothing for each event, so any file fits."""

    now: int
    is_full: bool = False  # from `export --all`, and not a plain export of events
    ended: bool = False
    last_id: int = 0
    header: dict[str, Any] = field(default_factory=dict)  # the first record's fields
    counts: Counter[str] = field(default_factory=Counter)  # records, by type
    hooks: list[str] = field(default_factory=list)
    principals: dict[str, BackedUpPrincipal] = field(default_factory=dict)
    subscriptions: dict[int, BackedUpSubscription] = field(default_factory=dict)
    sending: list[int] = field(default_factory=list)  # the subscriptions that are active
    undelivered: Counter[int] = field(default_factory=Counter)  # by subscription
    _distinct_subscriptions: set[BackedUpSubscription] = field(default_factory=set)
    _monitors: set[str] = field(default_factory=set)
    _event: int = 0  # the id of the latest event
    _last_hole: int = 0  # the last id before that event which no event has
    _received_at: int | None = None
    # The records that have followed that event: None for its payload, or else a subscription's id.
    _attached: set[int | None] = field(default_factory=set)

    def add(self, record: Record) -> None:
        """Raises Invalid if it cannot follow the records so far."""
        fields = record.fields
        if self.ended:
            raise Invalid("It comes after the end record. A file holds one backup.")
        if record.type == HEADER:
            if self.counts:
                raise Invalid(f"Only the first record can be of the type {HEADER}.")
            self.is_full, self.last_id, self.header = True, fields["last_id"], fields
        elif record.type == "event":
            self._add_event(fields["id"], fields["received_at"])
        elif not self.is_full:
            raise Invalid(f"It is part of a full backup, whose first record, {HEADER}, is missing.")
        elif record.type == "hook":
            self.hooks.append(fields["source"])
        elif record.type == "monitor":
            self._add_monitor(fields)
        elif record.type == "principal":
            self._add_principal(
                fields["id"], BackedUpPrincipal(fields["tier"], fields["generation"])
            )
        elif record.type in ("subscription", "notification"):
            self._add_subscription(fields)
        elif record.type == END:
            self.ended = True
        else:
            self._attach(fields["event"], fields.get("subscription"))
        self.counts[record.type] += 1

    def reservation(self) -> dict[str, Any]:
        """Return the fields that begin an import. Any that the file lacks come from its events."""
        fields = {name: value for name, value in self.header.items() if name != "version"}
        exported_at = format_optional_time(fields.get("exported_at") or self._received_at)
        if self.is_full and fields["pruned_through"] is None:
            # An id that no event has may have been pruned, so the highest such id stands in.
            has_last_event = self._event == self.last_id
            fields["pruned_through"] = self._last_hole if has_last_event else self.last_id
        return fields | {"last_id": self.last_id, "exported_at": exported_at}

    def _add_event(self, event: int, received_at: int) -> None:
        if event == self._event:
            raise Invalid(f"Event {event} is there twice.")
        if event < self._event:
            raise Invalid(f"Event {event} comes after event {self._event}, but ids must rise.")
        if self.is_full and event > self.last_id:
            raise Invalid(f"Event {event} is past the first record's last_id, {self.last_id}.")
        if self._received_at is not None and received_at < self._received_at - CLOCK_SKEW:
            raise Invalid(f"received_at is before that of event {self._event}, but it must rise.")
        if received_at > self.now + CLOCK_SKEW:
            raise Invalid("received_at is in the future, by this machine's clock.")
        if event > self._event + 1:
            self._last_hole = event - 1
        self._event, self._received_at, self._attached = event, received_at, set()
        self.last_id = max(self.last_id, event)

    def _add_monitor(self, fields: dict[str, Any]) -> None:
        choose_schedule(fields["every"], fields["cron"], fields["tz"], self.now)
        if fields["id"] in self._monitors:
            raise Invalid(f"The monitor {fields['id']} is there twice.")
        self._monitors.add(fields["id"])

    def _add_principal(self, name: str, principal: BackedUpPrincipal) -> None:
        if name in (*SHARED_NAMES, *RESERVED_SOURCES):
            raise Invalid(f"The id {name} is reserved.")
        if name in self.principals:
            raise Invalid(f"The id {name} is there twice.")
        self.principals[name] = principal

    def _add_subscription(self, fields: dict[str, Any]) -> None:
        """A notification has no app, and takes its id from the same series."""
        number, app = fields["id"], fields.get("app")
        if app and not (app in self.principals and self.principals[app].tier == "app"):
            raise Invalid(f"No line before it has the app {app}.")
        described = {name: fields[name] for name in ("source", "kind", "q", "where", "url")}
        subscription = BackedUpSubscription(app=app or OWN_SOURCE, **described)
        if number in self.subscriptions or subscription in self._distinct_subscriptions:
            noun = "Subscription" if app else "Notification"
            raise Invalid(f"{noun} {number}, or one just like it, is there twice.")
        self.subscriptions[number] = subscription
        self._distinct_subscriptions.add(subscription)
        if fields["state"] == "active":
            self.sending.append(number)

    def _attach(self, event: int, subscription: int | None) -> None:
        """Add an event's payload, or with a subscription, its record of being undelivered."""
        if event != self._event:
            raise Invalid(f"It belongs to event {event}, so it must follow that event.")
        if subscription in self._attached:
            raise Invalid(f"Event {event} has this record twice.")
        self._attached.add(subscription)
        if subscription is not None:
            if subscription not in self.subscriptions:
                raise Invalid(f"No line before it has subscription {subscription}.")
            self.undelivered[subscription] += 1
