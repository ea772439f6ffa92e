"""Knows which of a log's subscriptions have something to send, and when.

It is itself a cursor in the log. A post writes nothing for its subscribers: the dispatcher reads
the entry, and notes in memory whose backlog it joins. Now and then it stores all that it knows in
one row. So a wake reads that row and the log's tail, however many subscriptions there are.

    Its state                Without a backlog       With one
    active                   listens                 listens, and wants the alarm now
    any other                listens                 does not listen, and waits for `due_at`

Invariants:

- Only subscriptions that *listen* are told of new entries.
- Of the entries up to `through`, a listener is owed none before its backlog's `first`, and none
  after its `last`. Without a backlog it is owed none. So its stored cursor may lag.
- What was saved can be out of date: a backlog may have been sent since, and a notification's
  `not_before` may be later. So after a wake, each is confirmed by its row before it gets work.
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
READS_WORTH_A_WRITE = 50  # The free plan allows this many rows read for each row written.


class Backlog(NamedTuple):
    """The seqs of the first and the last entry that a subscription may be owed."""

    first: int
    last: int
    since: int  # when it began


class Registration(NamedTuple):
    """What the dispatcher knows of a subscription. It is stored as a JSON list, in this order."""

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

    def must_be_saved_after(self, old: "Registration") -> bool:
        """Whether it has changed in a way that a wake could not work out.

        A wake finds a new backlog in the log's tail, and a longer wait in the subscription's row.
        It would not read that row in time to find a shorter wait.
        """
        is_sooner = self.not_before < old.not_before
        return self.listens != old.listens or self.due_at != old.due_at or is_sooner


@lru_cache(maxsize=1024)
def _payer_for(subscription_id: int, app: str, topic: str) -> Payer:
    return payer_for(subscription_id, app, Topic.parse(topic))


@dataclass
class _State:
    through: int  # the last entry that has been dispatched
    saved_through: int  # A wake would read the log again from here.
    scopes: dict[str, list[str] | None]  # by app
    registrations: dict[int, Registration]
    unconfirmed: set[int] = field(default_factory=set)  # whose backlog may have been sent
    served: set[int] = field(default_factory=set)  # ids that have changed since the last save
    judged_bytes: int = 0  # that `q` and `where` have read since the last save
    tail_rows: int = 0  # the most that one reading of the log's tail has cost since the last save
    has_alerting: bool | None = None  # the answer of `notifies_of_own_events`, once asked
    # By source and kind: the id of each subscription that listens, with its filter.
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
        """The filters with a `q` or a `where` that will be applied to this entry."""
        listeners = self._listeners(self._state(), head.source, head.kind)
        return [asked for asked in listeners.values() if asked.content]

    def _state(self) -> _State:
        if self._loaded is None:
            self._loaded = self._load()
        return self._loaded

    def _caught_up(self) -> _State:
        state = self._state()
        if state.through < self._log.latest:
            if any(each.listens for each in state.registrations.values()):
                before = self._db.rows_read
                self._dispatch_tail(state)
                state.tail_rows = max(state.tail_rows, self._db.rows_read - before)
            else:  # A wake has no use for this tail, and the first to listen causes a save.
                state.saved_through = self._log.latest
            state.through = self._log.latest
        return state

    def _dispatch_tail(self, state: _State) -> None:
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
            # A scope is applied only after the topic matches, since that can cost a read.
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
        """Whether any notification may use the budget's reserve for alerts.

        The answer is remembered, since the budget asks on every call.
        """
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
        """Where the cursor really is. The stored one lags behind entries that did not match."""
        registration = self._caught_up().registrations.get(stored.id)
        if registration is None or not registration.listens:
            return stored.cursor
        backlog = registration.backlog
        if backlog is None or backlog.last <= stored.cursor:
            return self._log.latest
        return max(stored.cursor, backlog.first - 1)

    def in_order(self, when: Callable[[Payer, int], int]) -> Iterator[tuple[int, Registration]]:
        """The subscriptions with work, each with the time that `when` allows it, earliest first.

        Each is confirmed only as it comes up, so a caller that takes the first reads few rows.
        """
        state = self._caught_up()
        heap: list[tuple[int, int]] = []

        def push(key: int) -> None:
            registration = state.registrations[key]
            wanted_at = registration.wanted_at
            if wanted_at is not None:
                heappush(heap, (when(registration.payer, wanted_at), key))

        for key in state.registrations:
            push(key)
        while heap:
            at, key = heappop(heap)
            if key in state.unconfirmed:
                self._confirm(state, key)  # That can only make it later.
                push(key)
            else:
                yield at, state.registrations[key]

    def _confirm(self, state: _State, key: int) -> None:
        """Bring what was loaded up to date with the subscription's row."""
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

    # Following the subscriptions. Call these in a transaction.

    def follow(self, saved: Subscription, due_at: int | None) -> None:
        """Take note of a subscription that has just been added or changed."""
        state = self._caught_up()
        old = state.registrations.get(saved.id)
        last = old.backlog.last if old and old.listens and old.backlog else self._log.latest
        listens = saved.state is State.ACTIVE or saved.cursor >= last
        backlog = self._backlog_after(saved.cursor, last) if listens else None
        topic, not_before = str(saved.topic), saved.history.not_before
        new = Registration(saved.id, saved.app, topic, listens, due_at, backlog, not_before)
        scope = self._scopes.allowed_to(saved.app, self._log.name)
        is_rescoped = scope != state.scopes.get(saved.app)
        if old is None or is_rescoped or new.must_be_saved_after(old):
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
        # Anyone can wake the object, so a tail that proved costly must not be read each time.
        has_costly_tail = state.tail_rows >= READS_WORTH_A_WRITE
        if has_long_tail or has_heavy_tail or has_costly_tail or len(state.served) >= MAX_UNSAVED:
            self._save()

    def before_erasing(self, through: int) -> None:
        """Save, if a wake would otherwise need these entries to find a backlog again."""
        state = self._caught_up()
        backlogs = (each.backlog for each in state.registrations.values() if each.backlog)
        if state.saved_through < through and any(each.first <= through for each in backlogs):
            self._save()

    def before_erasing_payloads(self, through: int) -> None:
        """Save, if a wake would otherwise need these payloads to apply a `where` again."""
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
        state.saved_through = state.through
        state.judged_bytes = state.tail_rows = 0
        state.served.clear()

    def _load(self) -> _State:
        rows = self._db.query("SELECT state FROM dispatch WHERE log = ?", self._log.name.value)
        if not rows:
            return _State(through=0, saved_through=0, scopes={}, registrations={})
        saved = json.loads(rows[0][0])
        registrations = {}
        for each in starmap(Registration, saved["subscriptions"]):
            backlog = Backlog(*each.backlog) if each.backlog else None
            registrations[each.id] = each._replace(backlog=backlog)
        return _State(
            through=saved["through"],
            saved_through=saved["through"],
            scopes=saved["scopes"],
            registrations=registrations,
            unconfirmed=set(registrations),
        )
