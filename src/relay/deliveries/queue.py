"""The one function that changes a subscription, and the ways to read one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from heapq import merge

from relay.auth.scopes import Scopes
from relay.base.errors import Failure, NotConfigured
from relay.base.fields import MAX_INTEGER
from relay.base.logs import Filter, Log, LogName
from relay.base.schedule import Schedule
from relay.base.times import DAY, HOUR, Clock
from relay.budget.budget import Budget, Due
from relay.budget.rule import DELIVERING, READING, deliveries_of
from relay.deliveries.alerting import Change, alert_about, with_changes_noted
from relay.deliveries.counting import BoundedCounter, Counts
from relay.deliveries.delivery import REQUESTED, Delivery, Reason
from relay.deliveries.delivery_table import DeliveryTable
from relay.deliveries.dispatcher import Dispatcher, Registration
from relay.deliveries.expiry import Expiry
from relay.deliveries.formats import sends_payloads
from relay.deliveries.ledger import Ledger
from relay.deliveries.payers import Payer, payer_for
from relay.deliveries.subscription import Audience, State, Subscription
from relay.deliveries.subscription_table import SubscriptionTable
from relay.store.alerts import Alerts
from relay.store.database import Database
from relay.store.meta import Meta
from relay.store.payloads import Payloads


class Queue:
    def __init__(
        self,
        db: Database,
        meta: Meta,
        logs: Mapping[LogName, Log],
        payloads: Payloads,
        scopes: Scopes,
        alerts: Alerts,
        budget: Budget,
        schedule: Schedule,
        clock: Clock,
    ) -> None:
        self.db, self.logs, self.clock = db, logs, clock
        self._payloads = payloads
        self._scopes = scopes
        self._alerts = alerts
        self._budget = budget
        self._schedule = schedule
        self.subscriptions = SubscriptionTable(db)
        self.deliveries = DeliveryTable(db, meta)
        self.dispatchers = {
            name: Dispatcher(db, log, self.subscriptions, scopes) for name, log in logs.items()
        }
        self.in_flight: dict[int, Callable[[], None]] = {}  # by id: interrupts its open batch

    # Changing

    def change(self, subscription_id: int, apply: Callable[[Ledger], object]) -> Subscription:
        """Load a subscription, apply a change, and save it with its alerts, or do none of that.

        It then interrupts what is in flight, and sets the alarm.
        """
        return self.db.transaction(partial(self._change, subscription_id, apply))

    def _change(self, subscription_id: int, apply: Callable[[Ledger], object]) -> Subscription:
        stored = self.subscriptions.get(subscription_id)
        assert stored, "whoever changes a subscription has just read it"
        ledger = self.open(stored)
        apply(ledger)
        if ledger.subscription.state is not State.REVOKED:
            self._catch_up(ledger)
        saved, changes = with_changes_noted(
            stored, ledger.subscription, self.clock.now, any_died=ledger.any_died
        )
        self.subscriptions.update(stored, saved, ledger.attempts)
        dispatcher = self.dispatchers[saved.topic.log]
        if saved.state is not State.REVOKED:
            dispatcher.follow(saved, self._due_at(saved, ledger))
        elif stored.state is not State.REVOKED:
            dispatcher.forget(saved.id)
        for change in changes:
            self._alert(saved, change)
        self._interrupt_and_reschedule(saved.id)
        return saved

    def add(self, new: Subscription) -> Subscription:
        return self.db.transaction(
            lambda: self.change(self.subscriptions.add(new).id, lambda ledger: None)
        )

    def remove(self, subscription: Subscription) -> None:
        """Call it in a transaction. The caller starts a job to delete its records."""
        self.subscriptions.remove(subscription.id)
        self.dispatchers[subscription.topic.log].forget(subscription.id)
        self._interrupt_and_reschedule(subscription.id)

    def change_records(
        self, rows: Iterable[Delivery], apply: Callable[[Ledger, Delivery], object]
    ) -> None:
        """Apply a change to each record, saving each of their subscriptions once.

        The records of a subscription that has been removed are deleted instead.
        """
        by_subscription = defaultdict(list)
        for row in rows:
            by_subscription[row.subscription].append(row)

        def apply_to(own: list[Delivery], ledger: Ledger) -> None:
            for row in own:
                apply(ledger, row)

        for subscription_id, own in by_subscription.items():
            if self.subscriptions.get(subscription_id):
                self.change(subscription_id, partial(apply_to, own))
            else:
                for row in own:
                    self.deliveries.put(row, None)

    def _catch_up(self, ledger: Ledger) -> None:
        """Record what has expired, and move the cursor over entries that do not match.

        A cursor that may stand still while its log expires has to be just before a match. The
        `ledger` module says why.
        """
        subscription, log = ledger.subscription, ledger.log
        if ledger.backlog.is_empty and not subscription.tally.pending:
            ledger.move_cursor(log.latest)
            return
        ledger.expire()
        if subscription.state is not State.ACTIVE or log.name.expires:
            ledger.move_cursor(ledger.from_first_match(ledger.backlog).after)

    def _due_at(self, saved: Subscription, ledger: Ledger) -> int | None:
        """When it next needs the alarm, apart from an active subscription's backlog."""
        if saved.is_stopped:
            return self._next_expiry_check(ledger)
        first = self.deliveries.due(saved.id, MAX_INTEGER, 1) if saved.tally.pending else []
        retry_at = first[0].next_at if first else None
        if saved.state is State.ACTIVE or retry_at == REQUESTED:
            return retry_at
        has_work = first or not ledger.backlog.is_empty
        times = (saved.next_try_at if has_work else None, saved.outage_alert_at)
        return min((at for at in times if at is not None), default=None)

    def _next_expiry_check(self, ledger: Ledger) -> int | None:
        """A stopped subscription needs the alarm only to record what expires in its backlog."""
        expires_at, now = self.expires_at(ledger), self.clock.now
        if expires_at is None:
            return None
        if ledger.any_died:  # Entries now expire one after another, so they are recorded daily.
            return max(expires_at, now + DAY)
        if expires_at <= now:  # The job that erases payloads may be late.
            expires_at = now + HOUR
        history = ledger.subscription.history
        if (history.last_error or "").startswith(ledger.expiry.reason):
            # It stays daily when entries are so far apart that each begins a new backlog.
            return max(expires_at, history.death_announced_at + DAY)
        return expires_at

    def _alert(self, about: Subscription, change: Change) -> None:
        [counts] = self.count([about])
        alert = alert_about(about, change, counts)
        if about.topic.audience is Audience.USER:
            # Any user can add devices that fail, and that must not use up the day's alerts.
            self._alerts.post_as_news(alert)
        else:
            self._alerts.post(alert)

    def _interrupt_and_reschedule(self, subscription_id: int) -> None:
        if interrupt := self.in_flight.get(subscription_id):
            self.db.after_commit(interrupt)
        self.db.after_commit(self.set_alarm)

    # Reading

    def open(self, stored: Subscription) -> Ledger:
        """A ledger for reading, with the cursor where it really is. Only `change` writes to one."""
        name = stored.topic.log
        current = stored._replace(cursor=self.dispatchers[name].cursor_of(stored))
        expiry, now = partial(self.expiry, stored), self.clock.now
        return Ledger(current, self.wanted(stored), self.logs[name], expiry, self.deliveries, now)

    def with_backlogs(self, log: LogName) -> Iterator[Ledger]:
        for each in self.dispatchers[log].registrations():
            if (each.backlog or not each.listens) and (stored := self.subscriptions.get(each.id)):
                yield self.open(stored)

    def charging(self, app: str) -> AbstractContextManager[None]:
        """For upkeep that an app's failed deliveries cause."""
        return self._budget.charging(deliveries_of(app))

    def has_any(self) -> bool:
        return any(each.has_any() for each in self.dispatchers.values())

    def wanted(self, subscription: Subscription) -> Filter:
        topic = subscription.topic
        return topic.within_scope(
            self._scopes, self._scopes.allowed_to(subscription.app, topic.log)
        )

    def count(self, subscriptions: Sequence[Subscription]) -> list[Counts]:
        """Count what each has pending and dead, within one bound for them all."""
        ledgers = list(map(self.open, subscriptions))
        waiting = sum(not each.backlog.is_empty for each in ledgers)
        counter = BoundedCounter(self.db, shares=waiting)
        if not self._budget.would_admit(READING):
            counter.stop()
        return list(map(counter.counts, ledgers))

    def expiry(self, subscription: Subscription) -> Expiry:
        """Which of its entries can no longer be sent."""
        log = self.logs[subscription.topic.log]
        if sends_payloads(subscription):
            first_kept = self._payloads.first() or log.latest + 1
            return Expiry(first_kept - 1, Reason.ERASED)
        if subscription.topic.where:
            return self._expiry_of_conditions(subscription, log)
        with suppress(NotConfigured):  # Nothing expires while the retention cannot be read.
            return Expiry(log.expired_through(self.clock.now), Reason.EXPIRED)
        return Expiry(0, Reason.EXPIRED)

    def _expiry_of_conditions(self, subscription: Subscription, log: Log) -> Expiry:
        """A `where` cannot judge a hook's event once its payload is erased."""
        topic = subscription.topic
        if topic.is_for_people:  # Without a source, a notification gets every hook's events.
            asked = self.wanted(subscription)
            hooks = self._scopes.hooks_among(asked.sources)
        else:  # An app gets only the hooks that it names. Its ranges can be of an earlier scope.
            asked = topic.filter
            hooks = self._scopes.hooks_among(topic.sources)
        through = log.last_unjudged(asked.within(Filter(hooks)))
        return Expiry(through, Reason.ERASED, hooks, keeps_order=topic.is_for_people)

    def expires_at(self, ledger: Ledger) -> int | None:
        """When the first of its untried entries expires, if any ever does."""
        first = ledger.first_to_expire()
        if first is None:
            return None
        store = self._payloads if ledger.expiry.reason is Reason.ERASED else ledger.log
        with suppress(NotConfigured):
            return store.expires_at(ledger.log.time_at(first))
        return None

    # The alarm

    def in_order(self) -> Iterator[tuple[int, Registration]]:
        """The subscriptions with work, each with when the budget lets it start, earliest first."""
        when = cache(self.sends_at)
        return merge(*(each.in_order(when) for each in self.dispatchers.values()))

    def sends_at(self, payer: Payer, wanted_at: int) -> int:
        """When the budget lets this payer send what is due at `wanted_at`."""
        return self._budget.when(Due(wanted_at, *payer)).at

    def is_slowed(self, subscription: Subscription) -> bool:
        payer = payer_for(subscription.id, subscription.app, subscription.topic)
        return payer.work_class is DELIVERING and self._budget.slows(payer.account)

    def due(self) -> Due | None:
        for at, first in self.in_order():
            return Due(at, *first.payer)
        return None

    def after_append(self, log: LogName) -> None:
        """Tell the dispatcher of a new entry. This never raises, since the entry is stored."""
        dispatcher = self.dispatchers[log]
        has_news = True  # After a failure, the alarm has to find out.
        with suppress(Failure):
            if not dispatcher.has_any():
                return
            has_news = dispatcher.take_news()
            dispatcher.checkpoint()
        if has_news:
            self.set_alarm()

    def checkpoint(self) -> None:
        """It never raises, since a checkpoint only spares a later wake some reading."""
        with suppress(Failure):
            for dispatcher in self.dispatchers.values():
                dispatcher.checkpoint()

    def set_alarm(self) -> None:
        if self._schedule.nudge():  # The alarm is running, and looks for more work itself.
            return
        try:
            if due := self.due():
                with self._budget.charging(due.account, due.work_class):
                    self._schedule.need(max(self.clock.now, due.at))
        except Failure:  # The alarm finds out what is wrong, and when to try again.
            self._schedule.need(self.clock.now)
