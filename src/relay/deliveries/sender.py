"""A run: one alarm's worth of batches, several at once, so that no receiver holds up another."""

import asyncio
from collections import Counter
from collections.abc import Callable
from itertools import takewhile
from random import Random
from typing import NamedTuple, Protocol, Self

from relay.base.logs import LogName
from relay.base.settings import Settings
from relay.base.times import SECOND
from relay.budget.budget import Budget
from relay.deliveries import upkeep
from relay.deliveries.attempts import Attempt
from relay.deliveries.batch import DeliveryBatch
from relay.deliveries.fairness import RoundRobin
from relay.deliveries.formats import Courier
from relay.deliveries.jobs import Jobs, Verb
from relay.deliveries.ledger import Ledger
from relay.deliveries.notifications.batch import NotificationBatch
from relay.deliveries.notifications.notifier import Notifier
from relay.deliveries.payers import Payer
from relay.deliveries.queue import Queue
from relay.deliveries.subscription import State, Subscription

MAX_REQUESTS = 50  # the free plan's subrequests for one invocation
LONGEST_RUN = 30 * SECOND
# Cloudflare queues a seventh connection, which could then time out through no fault of its own.
MAX_IN_FLIGHT = 5
MAX_PER_APP, MAX_PER_SUBSCRIPTION = 3, 2  # requests in flight
# Each batch writes a row, so it may plan this many requests however many subscriptions wait.
BATCH_REQUESTS = 10
BATCH_TIME = SECOND  # After this long, a batch ends early if another app is waiting.
# Work that has been due for this long may be left from a run that could not store its outcomes.
OVERDUE = 20 * SECOND


class AnyBatch(Protocol):
    """Some requests for one subscription, whose outcomes are then stored in one change."""

    subscription: Subscription
    started: int  # requests

    @property
    def planned(self) -> int: ...

    @property
    def has_failures(self) -> bool: ...

    @property
    def recovered(self) -> bool: ...

    def plan(self, now: int, limit: int) -> None: ...

    def interrupt(self) -> None: ...

    async def send_next(self) -> Attempt | None:
        """None once the batch is over."""

    def store(self, ledger: Ledger) -> None: ...


class Sender:
    """Holds what lasts from one run to the next."""

    def __init__(
        self,
        queue: Queue,
        jobs: Jobs,
        courier: Courier,
        notifier: Notifier,
        budget: Budget,
        random: Random,
    ) -> None:
        self.queue, self.jobs, self.courier = queue, jobs, courier
        self.notifier, self.budget, self.random = notifier, budget, random
        self.round_robin = RoundRobin(random)
        # Whether outcomes can be stored. After a wake that is unknown, which is None.
        self.can_store: bool | None = None

    def batch_for(self, stored: Subscription) -> AnyBatch:
        if stored.recipient:
            return NotificationBatch(self.queue, stored, self.notifier)
        return DeliveryBatch(self.queue, stored, self.courier, self.random)

    def require_settings(self) -> None:
        settings = self.courier.settings
        settings.require_identity_key()
        settings.require(Settings.retry_waits)
        settings.require(Settings.allow_private_urls)
        if self.queue.dispatchers[LogName.BELL].has_any():
            settings.require(Settings.retention_sec)

    def require_storage(self, due_at: int) -> None:
        """Nothing is sent while its outcome cannot be stored, or each run would send it again."""
        is_overdue = self.queue.clock.now - due_at >= OVERDUE
        in_doubt = self.can_store is False or (self.can_store is None and is_overdue)
        self.queue.db.require_writable(for_real=in_doubt)
        if in_doubt:
            self.can_store = True


class _OpenBatch(NamedTuple):
    account: str
    width: int  # requests in flight


class Run:
    def __init__(self, sender: Sender, on_change: Callable[[], object]) -> None:
        self._sender = sender
        self._queue, self._clock = sender.queue, sender.queue.clock
        self._on_change = on_change
        self._open: dict[asyncio.Task[None], _OpenBatch] = {}
        self._requests_left = MAX_REQUESTS
        self._stop_at = self._clock.now + LONGEST_RUN

    async def __aenter__(self) -> Self:
        if due := self._queue.due():
            with self._sender.budget.charging(due.account, due.work_class):
                self._sender.require_storage(due.at)
        return self

    async def __aexit__(self, *exception: object) -> None:
        # Every task is awaited, also after a fault, since an abandoned one can hang the isolate
        # (cloudflare/workerd#6624).
        self._stop_at = 0
        await asyncio.gather(*self._open, return_exceptions=True)
        self._queue.checkpoint()

    def advance(self) -> bool:
        """Start every batch that there is room for. True while any is under way."""
        for task in [task for task in self._open if task.done()]:
            del self._open[task]
            task.result()  # This raises the batch's fault, if it had one.
        now = self._clock.tick()
        while self._has_room(now):
            waiting = self._waiting(now)
            candidates = self._candidates(waiting, now)
            if not candidates:
                break
            chosen = self._sender.round_robin.choose(candidates)
            with self._sender.budget.charging(*waiting[chosen]):
                self._begin(chosen, waiting[chosen], now, sharing=len(waiting) + len(self._open))
        return bool(self._open)

    # Choosing

    def _has_room(self, now: int) -> bool:
        if now >= self._stop_at or not self._requests_left:
            return False
        return self._in_flight().total() < MAX_IN_FLIGHT

    def _waiting(self, now: int) -> dict[int, Payer]:
        """The subscriptions that could start a batch."""
        ready = takewhile(lambda timed: timed[0] <= now, self._queue.in_order())
        return {each.id: each.payer for _, each in ready if each.id not in self._queue.in_flight}

    def _in_flight(self) -> Counter[str]:
        """How many requests each account may have in flight, in the batches that are open."""
        widths: Counter[str] = Counter()
        for account, width in self._open.values():
            widths[account] += width
        return widths

    def _candidates(self, waiting: dict[int, Payer], now: int) -> dict[int, str]:
        """Those of the waiting that fairness allows to start, each with its account."""
        in_flight, rests = self._in_flight(), self._sender.round_robin.rests
        accounts = {key: payer.account for key, payer in waiting.items()}
        others_work = any(not rests(each, now) for each in (*accounts.values(), *in_flight))
        return {
            key: account
            for key, account in accounts.items()
            if in_flight[account] < MAX_PER_APP and not (others_work and rests(account, now))
        }

    def _begin(self, subscription_id: int, payer: Payer, now: int, sharing: int) -> None:
        """Start a batch. `sharing` is how many subscriptions share the run's requests."""
        sender, in_flight = self._sender, self._in_flight()
        stored = self._queue.subscriptions.get(subscription_id)
        assert stored, "the dispatcher forgets one in the transaction that removes it"
        if stored.state is State.FAILING:
            sender.budget.note_failure()  # Planning a probe can count a whole backlog.
        batch = sender.batch_for(stored)
        limit = max(BATCH_REQUESTS, MAX_REQUESTS // sharing)
        if sender.budget.slows(payer.account):
            limit = MAX_REQUESTS  # Each batch writes one row, so make it as large as possible.
        batch.plan(now, min(self._requests_left, limit))
        # A batch with nothing to send counts as one request, so that every run comes to an end.
        self._requests_left -= max(1, batch.planned)
        room = min(MAX_IN_FLIGHT - in_flight.total(), MAX_PER_APP - in_flight[payer.account])
        width = max(1, min(MAX_PER_SUBSCRIPTION, room, batch.planned))
        self._queue.in_flight[subscription_id] = batch.interrupt
        task = asyncio.ensure_future(self._send_and_store(batch, payer, width, now))
        task.add_done_callback(lambda _: self._on_change())
        self._open[task] = _OpenBatch(payer.account, width)

    # Sending one batch

    async def _send_and_store(self, batch: AnyBatch, payer: Payer, width: int, began: int) -> None:
        sender = self._sender
        try:
            with sender.budget.charging(*payer):
                lanes = (self._send(batch, payer.account, began) for _ in range(width))
                for fault in await asyncio.gather(*lanes, return_exceptions=True):
                    if isinstance(fault, BaseException):
                        raise fault
                unused = batch.planned - max(1, batch.started)
                self._requests_left += max(0, unused)
                if batch.has_failures:
                    sender.budget.note_failure()
                self._queue.db.transaction(lambda: self._store(batch))
        except Exception:
            sender.can_store = False
            self._stop_at = 0
            raise
        finally:
            del self._queue.in_flight[batch.subscription.id]
        if sender.can_store is None:  # Another batch's failure must not be forgotten.
            sender.can_store = True

    def _store(self, batch: AnyBatch) -> None:
        if not self._queue.subscriptions.get(batch.subscription.id):
            return  # It was removed while the batch was in flight.
        saved = self._queue.change(batch.subscription.id, batch.store)
        upkeep.remove_if_ended(self._queue, self._sender.jobs, saved)
        if saved.tally.pending and batch.recovered:
            self._sender.jobs.start(Verb.EXPEDITE, saved.app, saved.id)

    async def _send(self, batch: AnyBatch, account: str, began: int) -> None:
        while self._may_go_on(account, began):
            attempt = await batch.send_next()
            if attempt is None:
                return
            self._sender.round_robin.note(account, attempt)

    def _may_go_on(self, account: str, began: int) -> bool:
        now, rests = self._clock.now, self._sender.round_robin.rests
        if now >= self._stop_at:
            return False
        if now - began < BATCH_TIME:
            return True
        waiting = (payer.account for payer in self._waiting(now).values())
        return not any(other != account and not rests(other, now) for other in waiting)
