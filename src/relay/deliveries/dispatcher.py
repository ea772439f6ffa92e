"""Knows which of a log's subscriptions have something to send, and when.

It is itself a cursor in the log. A post writes nothing for its subscribers: the dispatcher passes
the entry, and notes in memory whose backlog it joins. Now and then it stores all that it knows in
one row. So a wake reads that row and the log's tail, however many subscriptions there are.

    Its state                Without a backlog       With one
    active                   listens                 listens, and wants the alarm now
    any other                listens                 does not listen, and waits for `due_at`

Invariants:

- Only subscriptions that *listen* are told of new entries.
- Of the entries up to `through`, a listener is owed none before its backlog's `first`, and none
  after its `last`. Without a backlog it is owed none. So its stored cursor may lag.
- After an eviction, a backlog may turn out to have been sent, and a notification's `not_before`
  to be later. Its subscription's row knows.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from heapq import heappop, heappush
from itertools import starmap
from typing import NamedTuple

from relay.auth.scopes import Scopes
from relay.base import jsontext
from relay.base.logs import Filter, Head, Log
from relay.budget.rule import ALERTING
from relay.deliveries.payers import Payer, payer_for
from relay.deliveries.subscription import State, Subscription, Topic
from relay.deliveries.subscription_table import SubscriptionTable
from relay.store.database import Database

MAX_REMEMBERED = 512  # topics whose listeners are known
MAX_UNSAVED = 16  # subscriptions. A wake reads the row of each that was served since the last save.
MAX_UNSAVED_BYTES = 2 * 1024 * 1024  # that `q` or `where` has read, and a wake would read again


class Backlog(NamedTuple):
    first: int
    last: int
    since: int  # when it began


class Registration(NamedTuple):
    id: int
    app: str
    topic: str
    listens: bool
    due_at: int | None  # of a retry, a probe, an alert or an expiry
    backlog: Backlog | None
    not_before: int = 0  # A notification's backlog waits for this.

    @property
    def asked(self) -> Filter:
        return Topic.parse(self.topic).filter

    @property
    def payer(self) -> Payer:
        return _payer_for(self.id, self.app, self.topic)

    @property
    def wanted_at(self) -> int | None:
        sends_at = max(self.backlog.since, self.not_before) if self.backlog else None
        return min((at for at in (self.due_at, sends_at) if at is not None), default=None)

    @property
    def saved_at_once(self) -> tuple[object, ...]:
        """The rest follows from the log and its row."""
        return self.topic, self.listens, self.due_at


@lru_cache(maxsize=1024)
def _payer_for(subscription_id: int, app: str, topic: str) -> Payer:
    return payer_for(subscription_id, app, Topic.parse(topic))


@dataclass
class _State:
    through: int
    saved_through: int
    scopes: dict[str, list[str] | None]  # by app
    registrations: dict[int, Registration]
    unconfirmed: set[int] = field(default_factory=set)  # whose backlog may have been sent
    served: set[int] = field(default_factory=set)  # since it was saved
    judged_bytes: int = 0  # likewise
    has_alerting: bool | None = None  # None until it is asked
    # By source and kind: the id of each, with what it is to get.
    listeners: dict[tuple[str, str], dict[int, Filter]] = field(default_factory=dict)

    def forget_who_listens(self) -> None:
        self.listeners.clear()
        self.has_alerting = None


class Dispatcher:
    def __init__(self, db: Database, log: Log, table: SubscriptionTable, scopes: Scopes) -> None:
        self._db = db
        self._log = log
        self._table = table
        self._scopes = scopes
        self._loaded: _State | None = None
        self._has_news = False
        db.on_rollback(lambda: setattr(self, "_loaded", None))

    # Following the log

    def take_news(self) -> bool:
        """Whether an entry has joined a backlog since this was last asked."""
        self._caught_up()
        has_news, self._has_news = self._has_news, False
        return has_news

    def filters_on_content(self, head: Head) -> list[Filter]:
        """Those that will judge an entry when it is passed."""
        listeners = self._listeners(self._state(), head.source, head.kind)
        return [asked for asked in listeners.values() if asked.content]

    def _state(self) -> _State:
        self._loaded = self._loaded or self._load()
        return self._loaded

    def _caught_up(self) -> _State:
        state = self._state()
        if state.through < self._log.latest:
            if any(each.listens for each in state.registrations.values()):
                self._pass_entries(state)
            else:
                state.saved_through = self._log.latest  # The first listener saves it anyway.
            state.through = self._log.latest
        return state

    def _pass_entries(self, state: _State) -> None:
        for head in self._log.heads_after(state.through):
            state.judged_bytes += self._log.read_ahead(head, self.filters_on_content(head))
            for key, asked in self._listeners(state, head.source, head.kind).items():
                if asked.content and not self._log.matches(asked, head):
                    continue
                registration = state.registrations[key]
                backlog = registration.backlog or Backlog(head.id, head.id, head.at)
                backlog = backlog._replace(last=head.id)
                state.registrations[key] = registration._replace(backlog=backlog)
                self._has_news = True

    def _listeners(self, state: _State, source: str, kind: str) -> dict[int, Filter]:
        if (source, kind) not in state.listeners:
            if len(state.listeners) >= MAX_REMEMBERED:
                state.listeners.clear()
            # Scopes come second, since they may have to read which sources are hooks'.
            wanted = {
                each.id: self._wanted(state, each)
                for each in state.registrations.values()
                if each.listens and each.asked.matches(source, kind)
            }
            state.listeners[source, kind] = {
                key: each for key, each in wanted.items() if each.has_source(source)
            }
        return state.listeners[source, kind]

    def _wanted(self, state: _State, registration: Registration) -> Filter:
        scope = state.scopes.get(registration.app)
        return Topic.parse(registration.topic).within_scope(self._scopes, scope)

    # What it knows

    def has_any(self) -> bool:
        return bool(self._state().registrations)

    def notifies_of_own_events(self) -> bool:
        """It is remembered, since the budget asks on every call."""
        state = self._state()
        if state.has_alerting is None:
            classes = (each.payer.work_class for each in state.registrations.values())
            state.has_alerting = any(each is ALERTING for each in classes)
        return state.has_alerting

    def count_on_content(self) -> int:
        return sum(each.asked.content is not None for each in self._state().registrations.values())

    def knows(self, subscription: Subscription) -> bool:
        return subscription.id in self._caught_up().registrations

    def registrations(self) -> list[Registration]:
        return list(self._caught_up().registrations.values())

    def blocked(self) -> Iterator[Registration]:
        """The subscriptions whose app's scope shuts out all that they ask for."""
        state = self._caught_up()
        for each in state.registrations.values():
            if state.scopes.get(each.app) is not None and self._wanted(state, each).matches_nothing:
                yield each

    def cursor_of(self, stored: Subscription) -> int:
        registration = self._caught_up().registrations.get(stored.id)
        if registration is None or not registration.listens:
            return stored.cursor
        backlog = registration.backlog
        if backlog is None or backlog.last <= stored.cursor:
            return self._log.latest
        return max(stored.cursor, backlog.first - 1)

    def in_order(self, when: Callable[[Payer, int], int]) -> Iterator[tuple[int, Registration]]:
        """Those with work, each with the time that `when` gives its payer, earliest first."""
        state = self._caught_up()

        def timed(key: int) -> list[tuple[int, int]]:
            each = state.registrations[key]
            return [] if each.wanted_at is None else [(when(each.payer, each.wanted_at), key)]

        heap = sorted(pair for key in state.registrations for pair in timed(key))
        while heap:
            at, key = heappop(heap)
            if key not in state.unconfirmed:
                yield at, state.registrations[key]
                continue
            self._confirm(state, key)  # That can only make it later.
            for pair in timed(key):
                heappush(heap, pair)

    def _confirm(self, state: _State, key: int) -> None:
        registration = state.registrations[key]
        is_paced = Topic.parse(registration.topic).is_for_people
        backlog = registration.backlog
        if (backlog or is_paced) and (stored := self._table.get(key)):
            if backlog and stored.cursor >= backlog.first:
                backlog = self._backlog_after(stored.cursor, backlog.last)
                state.served.add(key)
            not_before = stored.history.not_before
            state.registrations[key] = registration._replace(backlog=backlog, not_before=not_before)
        state.unconfirmed.discard(key)

    def _backlog_after(self, cursor: int, last: int) -> Backlog | None:
        return Backlog(cursor + 1, last, self._log.time_at(cursor + 1)) if cursor < last else None

    # Being told. Call these in a transaction.

    def follow(self, saved: Subscription, due_at: int | None) -> None:
        state = self._caught_up()
        old = state.registrations.get(saved.id)
        last = old.backlog.last if old and old.listens and old.backlog else self._log.latest
        listens = saved.state is State.ACTIVE or saved.cursor >= last
        backlog = self._backlog_after(saved.cursor, last) if listens else None
        topic, not_before = str(saved.topic), saved.history.not_before
        new = Registration(saved.id, saved.app, topic, listens, due_at, backlog, not_before)
        scope = self._scopes.allowed_to(saved.app, self._log.name)
        is_rescoped = scope != state.scopes.get(saved.app)
        # A wait that has been cut short must be saved, since a wake looks at it no sooner.
        is_hastened = old is not None and not_before < old.not_before
        if old is None or new.saved_at_once != old.saved_at_once or is_rescoped or is_hastened:
            self._db.before_commit(self._save)
        if old is None or old.listens != listens or is_rescoped:
            state.forget_who_listens()
        state.registrations[saved.id], state.scopes[saved.app] = new, scope
        state.unconfirmed.discard(saved.id)
        state.served.add(saved.id)

    def forget(self, subscription_id: int) -> None:
        state = self._caught_up()
        self._db.before_commit(self._save)
        state.registrations.pop(subscription_id, None)
        state.forget_who_listens()

    # Storing

    def checkpoint(self) -> None:
        """Save, if a wake would otherwise have much to read."""
        state = self._caught_up()
        has_long_tail = state.through - state.saved_through >= self._log.cheap_tail
        has_heavy_tail = state.judged_bytes >= MAX_UNSAVED_BYTES
        if has_long_tail or has_heavy_tail or len(state.served) >= MAX_UNSAVED:
            self._save()

    def before_erasing(self, through: int) -> None:
        """What a wake could no longer work out from the log's tail must be saved."""
        state = self._caught_up()
        backlogs = (each.backlog for each in state.registrations.values() if each.backlog)
        if state.saved_through < through and any(each.first <= through for each in backlogs):
            self._save()

    def before_erasing_payloads(self, through: int) -> None:
        """A wake could no longer judge those events."""
        state = self._caught_up()
        listeners = (each for each in state.registrations.values() if each.listens)
        if state.saved_through < through and any(each.asked.where for each in listeners):
            self._save()

    def _save(self) -> None:
        state = self._caught_up()
        registrations = list(state.registrations.values())
        scopes = {each.app: state.scopes.get(each.app) for each in registrations}
        saved = {"through": state.through, "scopes": scopes, "subscriptions": registrations}
        self._db.execute(
            """INSERT INTO dispatch (log, state) VALUES (?1, ?2)
               ON CONFLICT DO UPDATE SET state = ?2""",
            *(self._log.name.value, jsontext.dump(saved)),
        )
        state.saved_through, state.judged_bytes = state.through, 0
        state.served.clear()

    def _load(self) -> _State:
        rows = self._db.query("SELECT state FROM dispatch WHERE log = ?", self._log.name.value)
        if not rows:
            return _State(0, 0, {}, {})
        saved = json.loads(rows[0][0])
        registrations = {
            each.id: each._replace(backlog=each.backlog and Backlog(*each.backlog))
            for each in starmap(Registration, saved["subscriptions"])
        }
        through = saved["through"]
        return _State(through, through, saved["scopes"], registrations, set(registrations))
