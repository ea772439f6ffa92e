"""A run: one alarm's worth of batches, several at once, so that no receiver holds up another."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from random import Random
from typing import NamedTuple, Self

from relay.base import logs
from relay.base.errors import Failure
from relay.base.logs import LogName
from relay.base.settings import Settings
from relay.base.times import SECOND
from relay.budget.budget import Budget
from relay.budget.rule import DELIVERING, deliveries_of
from relay.deliveries.batch import DeliveryBatch
from relay.deliveries.fairness import RoundRobin
from relay.deliveries.formats import Courier, Outgoing
from relay.deliveries.jobs import Jobs, Verb
from relay.deliveries.queue import Queue
from relay.deliveries.webhook_ids import WebhookIds

MAX_REQUESTS = 50  # the free plan's subrequests for one invocation
LONGEST_RUN = 30 * SECOND
MAX_IN_FLIGHT = 5  # Cloudflare queues the seventh connection, and its timeout would be unfair
MAX_PER_APP, MAX_PER_SUBSCRIPTION = 3, 2
# A batch ends with a row written. It is at least this long, unless it keeps another app waiting.
BATCH_REQUESTS, BATCH_TIME = 10, SECOND
# Work that has been due for this long may be left from a run that could not store its outcomes.
OVERDUE = 20 * SECOND


class Sender:
    """What lasts from one run to the next."""

    def __init__(
        self,
        queue: Queue,
        jobs: Jobs,
        courier: Courier,
        webhook_ids: WebhookIds,
        budget: Budget,
        random: Random,
    ) -> None:
        self.queue, self.jobs, self.courier = queue, jobs, courier
        self.webhook_ids, self.budget, self.random = webhook_ids, budget, random
        self.round_robin = RoundRobin(random)
        self.can_store: bool | None = None  # outcomes. None is for unknown, as after a wake.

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
        self.can_store = True if in_doubt else self.can_store


class _Open(NamedTuple):
    batch: DeliveryBatch
    width: int  # requests in flight


class Run:
    def __init__(self, sender: Sender, on_change: Callable[[], object]) -> None:
        self._sender = sender
        self._queue, self._clock = sender.queue, sender.queue.clock
        self._on_change = on_change
        self._open: dict[asyncio.Task[None], _Open] = {}
        self._requests_left = MAX_REQUESTS
        self._stop_at = self._clock.now + LONGEST_RUN

    async def __aenter__(self) -> Self:
        if due := self._queue.due():
            with self._sender.budget.charging(due.account, due.work_class):
                self._sender.require_storage(due.at)
        return self

    async def __aexit__(self, *exception: object) -> None:
        # Also after a fault: an abandoned task can wedge the isolate (cloudflare/workerd#6624).
        self._stop_at = 0
        await asyncio.gather(*self._open, return_exceptions=True)
        with suppress(Failure):
            for dispatcher in self._queue.dispatchers.values():
                dispatcher.checkpoint()

    def advance(self) -> bool:
        """Start every batch that there is room for. True while any is under way."""
        for task in [task for task in self._open if task.done()]:
            del self._open[task]
            task.result()
        now = self._clock.tick()
        while (
            now < self._stop_at
            and self._requests_left
            and self._in_flight().total() < MAX_IN_FLIGHT
        ):
            waiting = self._waiting(now)
            if not (candidates := self._candidates(waiting, now)):
                break
            chosen = self._sender.round_robin.choose(candidates)
            with self._sender.budget.charging(deliveries_of(waiting[chosen]), DELIVERING):
                self._begin(chosen, now, sharing=len(waiting) + len(self._open))
        return bool(self._open)

    # Choosing

    def _waiting(self, now: int) -> dict[int, str]:
        """The subscriptions that could start a batch, each with its app."""
        ready = takewhile(lambda timed: timed[0] <= now, self._queue.in_order())
        return {each.id: each.app for _, each in ready if each.id not in self._queue.in_flight}

    def _in_flight(self) -> Counter[str]:
        widths: Counter[str] = Counter()
        for batch, width in self._open.values():
            widths[batch.subscription.app] += width
        return widths

    def _candidates(self, waiting: dict[int, str], now: int) -> dict[int, str]:
        in_flight, rests = self._in_flight(), self._sender.round_robin.rests
        others_work = any(not rests(app, now) for app in (*waiting.values(), *in_flight))
        return {
            key: app
            for key, app in waiting.items()
            if in_flight[app] < MAX_PER_APP and not (others_work and rests(app, now))
        }

    def _begin(self, subscription_id: int, now: int, sharing: int) -> None:
        sender, in_flight = self._sender, self._in_flight()
        stored = self._queue.subscriptions.get(subscription_id)
        assert stored, "the dispatcher forgets one in the transaction that removes it"
        batch = DeliveryBatch(
            self._queue, stored, sender.courier.settings.retry_waits, sender.random
        )
        limit = max(BATCH_REQUESTS, MAX_REQUESTS // sharing)
        if sender.budget.slows(deliveries_of(stored.app)):
            limit = MAX_REQUESTS  # Each batch writes one row, so make it as large as possible.
        batch.plan(now, min(self._requests_left, limit))
        self._requests_left -= max(1, len(batch.items))
        room = min(MAX_IN_FLIGHT - in_flight.total(), MAX_PER_APP - in_flight[stored.app])
        width = max(1, min(MAX_PER_SUBSCRIPTION, room, len(batch.items)))
        self._queue.in_flight[subscription_id] = batch.interrupt
        task = asyncio.ensure_future(self._send_and_store(batch, width, now))
        task.add_done_callback(lambda _: self._on_change())
        self._open[task] = _Open(batch, width)

    # Sending one batch

    async def _send_and_store(self, batch: DeliveryBatch, width: int, began: int) -> None:
        sender, subscription = self._sender, batch.subscription
        try:
            with sender.budget.charging(deliveries_of(subscription.app), DELIVERING):
                lanes = (self._send(batch, began) for _ in range(width))
                for fault in await asyncio.gather(*lanes, return_exceptions=True):
                    if isinstance(fault, BaseException):
                        raise fault
                self._requests_left += max(0, len(batch.items) - max(1, batch.started))
                if batch.has_failures:
                    sender.budget.note_failure()
                self._queue.db.transaction(lambda: self._store(batch))
        except Exception:
            sender.can_store, self._stop_at = False, 0
            raise
        finally:
            del self._queue.in_flight[subscription.id]
        sender.can_store = sender.can_store is not False

    def _store(self, batch: DeliveryBatch) -> None:
        if self._queue.subscriptions.get(batch.subscription.id):
            saved = self._queue.change(batch.subscription.id, batch.store)
            if saved.tally.pending and batch.recovered:
                self._sender.jobs.start(Verb.EXPEDITE, saved.app, saved.id)

    async def _send(self, batch: DeliveryBatch, began: int) -> None:
        sender, subscription = self._sender, batch.subscription
        while self._may_go_on(subscription.app, began) and (item := batch.next_item()):
            seq, frame = item.entry.seq, logs.frame(subscription.topic.log, item.entry)
            webhook_id = sender.webhook_ids.of(subscription.id, seq)
            attempt = await sender.courier.attempt(Outgoing(subscription, webhook_id, frame, seq))
            batch.record(item, attempt)
            sender.round_robin.note(subscription.app, attempt)

    def _may_go_on(self, app: str, began: int) -> bool:
        now, rests = self._clock.now, self._sender.round_robin.rests
        if now >= self._stop_at:
            return False
        return now - began < BATCH_TIME or all(
            other == app or rests(other, now) for other in self._waiting(now).values()
        )
