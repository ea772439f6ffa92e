"""Knows which subscriptions have work, and keeps their counts true. Every change goes through it.

A post writes nothing for its subscribers. They are only woken, in memory. What is stored is:

- `due_at`, in each subscription that had something left when its row was last written, and
- `meta.dispatched_through`: no event up to it waits for a subscription without a `due_at`.

So after an eviction, the events since then say whom to wake again.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from relay.base.errors import Failure
from relay.base.fields import MAX_INTEGER
from relay.base.logs import Filter, Log, topics_of
from relay.base.settings import Settings
from relay.base.times import Clock
from relay.deliveries import lifecycle
from relay.deliveries.attempts import Attempt
from relay.deliveries.lifecycle import State, Subscription
from relay.deliveries.set_aside import EXPIRED, KEPT_FOR, Delivery, SetAside, Status, because
from relay.deliveries.subscriptions import NEVER, NOW, Subscriptions
from relay.store.bells import BellLog
from relay.store.budget import Budget
from relay.store.database import Database
from relay.store.events import TAIL, EventLog, Head, by_topic

CHECKPOINT_EVERY = 32  # events
LONGEST_WOKEN = 256  # events; then its row says that it is due, so that the checkpoint can move
# Rows read. No budget can refuse a wake, and 8,640 of them fit in a day.
COSTLY_TO_RECOVER = 200
COUNT_STEP = 500  # entries of a backlog that are counted in passing
MAX_REMEMBERED = 512  # topics whose listeners are known

Edit = tuple[Delivery | None, Delivery | None]  # a row before and after, or None for no row


class Woken(NamedTuple):
    app: str
    log: str
    seq: int  # Nothing that matches lies between its cursor and this, unless its row says so.


class Alert(NamedTuple):
    kind: str
    subscription: Subscription


class Queue:
    def __init__(
        self,
        db: Database,
        bells: BellLog,
        events: EventLog,
        within_scope: Callable[[str, str, Filter], Filter],
        budget: Budget,
        settings: Settings,
        clock: Clock,
    ) -> None:
        self._within_scope = within_scope
        self._budget = budget
        self._db = db
        self._bells = bells
        self._events = events
        self._settings = settings
        self._clock = clock
        self.logs: Mapping[str, Log] = {log.name: log for log in (bells, events)}
        self.subscriptions = Subscriptions(db)
        self.set_aside = SetAside(db)
        self.woken: dict[int, Woken] = {}
        self.alerts: list[Alert] = []  # for the alarm to post
        self.revision = 0  # rises whenever what is being sent may no longer be wanted
        self._listeners: dict[tuple[str, str, str], list[Subscription]] = {}
        self._to_bells: list[Subscription] | None = None  # Only who they are is current.
        self._costly_to_recover = False
        self._dispatched_through: int
        [(self._dispatched_through,)] = db.query("SELECT dispatched_through FROM meta")
        db.on_rollback(self._forget_listeners)

    # Waking subscriptions

    def wake(self, listeners: Iterable[Subscription], seq: int) -> None:
        for each in listeners:
            if each.id not in self.woken:
                self.woken[each.id] = Woken(each.app, each.log, seq)

    def listeners(self, log: str, source: str, kind: str) -> list[Subscription]:
        """Whom an entry would wake. Ask before appending, so that nothing can fail after it."""
        if (found := self._listeners.get((log, source, kind))) is None:
            if len(self._listeners) >= MAX_REMEMBERED:
                self._listeners.clear()
            found = [each for each in self._matching(log, source, kind) if each.listens]
            self._listeners[log, source, kind] = found
        return found

    def _matching(self, log: str, source: str, kind: str) -> list[Subscription]:
        if log == self._events.name:
            found = self.subscriptions.to_any(topics_of(source, kind))
        else:
            found = self._to_bells = (
                self.subscriptions.to_bells() if self._to_bells is None else self._to_bells
            )
        return [each for each in found if self.wanted(each).matches(source, kind)]

    def _forget_listeners(self) -> None:
        self._listeners.clear()
        self._to_bells = None

    def wanted(self, subscription: Subscription) -> Filter:
        return self._within_scope(subscription.app, subscription.log, subscription.asked)

    def due(self) -> int | None:
        return NOW if self.woken else self.subscriptions.first_due()

    def recover(self) -> None:
        """Wake again those whom an eviction made the object forget."""
        self._to_bells = self.subscriptions.to_bells()
        for each in self._to_bells:
            if each.listens and each.cursor < self._bells.latest:
                self._recover_bells(each)
        read_before = self._db.rows_read
        for head in self._events.heads_after(self._dispatched_through):
            listeners = self.listeners(self._events.name, head.source, head.kind)
            self.wake((each for each in listeners if each.cursor < head.id), head.id)
        # Else a quiet relay would look all these up again on every wake.
        self._costly_to_recover = self._db.rows_read - read_before > COSTLY_TO_RECOVER

    def _recover_bells(self, stored: Subscription) -> None:
        after = max(stored.cursor, self._bells.erased_through())
        entries, through = self._bells.read(self.wanted(stored), after, 1)
        if entries or through < self._bells.latest:
            self.wake([stored], through if entries else through + 1)
        elif through - after > CHECKPOINT_EVERY:  # Its filter is quiet. Spare the next wake this.
            with suppress(Failure):
                self._db.transaction(partial(self.refresh, stored.id))

    @property
    def lags(self) -> bool:
        lag = self._events.latest - self._dispatched_through
        return lag >= CHECKPOINT_EVERY or self._costly_to_recover

    def checkpoint(self) -> None:
        latest = self._events.latest
        saved_through = latest if self._costly_to_recover else latest - LONGEST_WOKEN
        for key, woken in list(self.woken.items()):
            if woken.log == self._events.name and woken.seq <= saved_through:
                self._db.transaction(partial(self.refresh, key))
        firsts = (each.seq for each in self.woken.values() if each.log == self._events.name)
        through = min(firsts, default=latest + 1) - 1
        if through - self._dispatched_through >= (
            1 if self._costly_to_recover else CHECKPOINT_EVERY // 2
        ):
            self._db.execute("UPDATE meta SET dispatched_through = ?", through)
            self._dispatched_through = through
        self._costly_to_recover = False

    # Reading a subscription

    def current(self, stored: Subscription, count: int = COUNT_STEP) -> Subscription:
        """A subscription with what has happened in its log since its row was written."""
        now, log = self._clock.now, self.logs[stored.log]
        if stored.dropped and now - stored.died_at >= KEPT_FOR[Status.DEAD]:
            stored = replace(stored, dropped=0)
        if stored.state is State.REVOKED or stored.cursor == log.latest:
            return stored
        if stored.state is State.ACTIVE and stored.due_at != NOW:  # It has had all until woken.
            woken = self.woken.get(stored.id)
            cursor = max(stored.cursor, woken.seq - 1 if woken else log.latest)
            stored = replace(stored, cursor=cursor, counted=cursor)
        retention = self._settings.if_readable(Settings.retention_sec)
        if log is self._bells and retention:
            return self._without_expired(stored, count)
        return self.counted(stored, count)

    def _without_expired(self, stored: Subscription, count: int) -> Subscription:
        """Bells are counted before they are erased, so what is not left has been dropped."""
        now, wanted = self._clock.now, self.wanted(stored)
        if not (count or self._bells.counts_freely(wanted)):
            return stored
        new = self.counted(stored, MAX_INTEGER // 2)
        if (expired := self._bells.expired_through(now)) <= new.cursor:
            return new
        left = self._bells.count(wanted, expired, new.counted, MAX_INTEGER // 2).matches
        if (lost := new.backlog - left) > 0:
            new = self._dropping(new, lost)
        return replace(new, cursor=expired, backlog=left)

    def counted(self, subscription: Subscription, limit: int) -> Subscription:
        log, backlog = self.logs[subscription.log], subscription.backlog
        if subscription.counted == log.latest or not limit:
            return subscription
        more, through = log.count(
            self.wanted(subscription), subscription.counted, log.latest, limit
        )
        return replace(subscription, counted=through, backlog=backlog + more)

    def has_backlog(self, subscription: Subscription) -> bool:
        return (
            bool(subscription.backlog) or subscription.counted < self.logs[subscription.log].latest
        )

    # Changing one. Call these in a transaction.

    def save(
        self,
        stored: Subscription,
        new: Subscription,
        edits: Sequence[Edit] = (),
        attempts: Sequence[Attempt] = (),
        *,
        quietly: bool = False,
    ) -> Subscription:
        """`new` is `current(stored)`, changed. `edits` are to its rows in `deliveries`."""
        now, counts = self._clock.now, Counter[str]()
        for before, after in edits:
            self.set_aside.put(before, after)
            counts.subtract([before.status] if before else [])
            counts.update([after.status] if after else [])
        died = any(
            a and a.status == Status.DEAD and not (b and b.status == a.status) for b, a in edits
        )
        new = replace(
            new,
            pending=new.pending + counts[Status.PENDING],
            dead=new.dead + counts[Status.DEAD],
            died_at=now if died else new.died_at,
            reached=max(new.reached, new.cursor),
        )
        new, alerts = (new, []) if quietly else lifecycle.with_alerts(stored, new, now)
        troubled = new.state is not State.REVOKED and bool(
            new.state in (State.FAILING, State.DISABLED) or new.dead or new.dropped
        )
        saved = replace(new, due_at=self._due_at(new), troubled=troubled)
        self.subscriptions.update(stored, saved, attempts)

        def remember() -> None:
            self.woken.pop(saved.id, None)
            self.alerts += [Alert(kind, saved) for kind in alerts]
            if stored.listens != saved.listens:
                self._forget_listeners()

        self._db.after_commit(remember)
        return saved

    def _due_at(self, subscription: Subscription) -> int | None:
        match subscription.state:
            case State.ACTIVE if self.has_backlog(subscription):
                return NOW
            case State.ACTIVE if subscription.pending:
                at = self.set_aside.first_due(subscription.id)
                return (
                    None
                    if at is None
                    else max(NOW + 1, at, self._budget.retries_at(subscription.id))
                )
            case State.FAILING:
                waiting = subscription.pending or self.has_backlog(subscription)
                probe_at = max(subscription.probe_at, self._budget.retries_at(subscription.id))
                times = (waiting and probe_at, lifecycle.outage_alert_at(subscription))
                return min(filter(None, times), default=None)
            case State.PAUSED | State.DISABLED:
                return NEVER
        return None

    def refresh(self, subscription_id: int, edits: Sequence[Edit] = ()) -> None:
        if stored := self.subscriptions.get(subscription_id):
            self.save(stored, self.current(stored), edits)
        else:  # It was removed, and these rows are what is left of it.
            for before, after in edits:
                self.set_aside.put(before, after)

    def edit(self, edits: Iterable[Edit]) -> None:
        """Change rows of any subscriptions."""
        by_subscription: dict[int, list[Edit]] = defaultdict(list)
        for before, after in edits:
            if before and before != after:
                by_subscription[before.subscription].append((before, after))
        for subscription_id, own in by_subscription.items():
            self.refresh(subscription_id, own)

    def rescope(self, app: str, change: Callable[[], None]) -> None:
        """`change` alters what an app's subscriptions match, so their backlogs are counted again.

        It takes effect only on committing, so each is left to count when it is next looked at.
        """
        for stored in self.subscriptions.of(app):
            current = self.current(stored)
            self.save(stored, replace(current, counted=current.cursor, backlog=0))
        change()
        self.interrupt()

    def revoke(self, app: str) -> None:
        for stored in self.subscriptions.of(app):
            new = self.current(stored, 5 * TAIL)
            dropped, died_at = new.dropped + new.backlog, self._clock.now
            new = replace(new, counted=new.cursor, backlog=0, dropped=dropped, died_at=died_at)
            self.save(stored, replace(new, state=State.REVOKED))
            self.subscriptions.erase_responses(stored, range(MAX_INTEGER))  # Nothing would later.
        self.interrupt()

    def interrupt(self, removed: int | None = None) -> None:
        """An admin has changed something that a turn in progress may depend on."""

        def forget() -> None:
            self.revision += 1
            self._forget_listeners()
            self.woken.pop(removed or 0, None)

        self._db.after_commit(forget)

    # Following the logs

    def before_erasing_bells(self, through: int) -> None:
        """A backlog is counted while its bells are there, which takes a row once a retention."""
        for stored in self.subscriptions.to_bells():
            waits = (
                stored.state is not State.ACTIVE or stored.due_at == NOW or stored.id in self.woken
            )
            if (
                waits
                and stored.counted < through
                and not self._bells.counts_freely(self.wanted(stored))
            ):
                self.save(stored, self.current(stored))
            self.subscriptions.erase_responses(stored, range(1, through + 1))

    def recount(self) -> None:
        """Bring growing backlogs' counts up to date, so that none lags by more than the tail."""
        for stored in self.subscriptions.unsettled():
            if stored.log == self._events.name:
                new = self.current(stored, 5 * TAIL)
                if new.backlog != stored.backlog or new.counted - stored.counted >= 5 * TAIL:
                    self.save(stored, new)

    def withdraw(self, heads: Sequence[Head], *, unsent_are_dead: bool) -> None:
        """Events are about to be deleted or, if `unsent_are_dead`, pruned."""
        now, log = self._clock.now, self._events.name
        rows = [row for head in heads for row in self.set_aside.of_entries(log, head.id, head.id)]
        self.edit((row, row.expired(now) if unsent_are_dead else None) for row in rows)
        matched: dict[Subscription, set[int]] = defaultdict(set)
        for topic, alike in by_topic(heads).items():
            for stored in self._matching(log, *topic):
                matched[stored].update(head.id for head in alike)
        for stored, ids in matched.items():
            self.subscriptions.erase_responses(stored, ids)
            if stored.cursor < max(ids):
                self._withdraw_unsent(stored, ids, dead=unsent_are_dead)
        self.interrupt()

    def _withdraw_unsent(self, stored: Subscription, ids: set[int], *, dead: bool) -> None:
        new = self.current(stored)
        if unsent := [seq for seq in ids if seq > new.cursor]:
            new = replace(new, backlog=new.backlog - sum(seq <= new.counted for seq in unsent))
            self.save(stored, self._dropping(new, len(unsent)) if dead else new)

    def _dropping(self, subscription: Subscription, count: int) -> Subscription:
        error = because(EXPIRED, subscription.last_error)
        dropped = subscription.dropped + count
        return replace(subscription, dropped=dropped, died_at=self._clock.now, last_error=error)

    # Importing

    def restart_after(self, last_id: int) -> None:
        self._db.execute("UPDATE meta SET dispatched_through = ?", last_id)
        self._db.after_commit(lambda: setattr(self, "_dispatched_through", last_id))

    def restore(self, stored: Subscription, new: Subscription, edits: Sequence[Edit] = ()) -> None:
        """As `save`, but what comes back dead or disabled is old news, and raises no alert."""
        self.save(stored, self.counted(new, COUNT_STEP), edits, quietly=True)
        self.interrupt()
