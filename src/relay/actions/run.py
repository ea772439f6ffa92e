"""A run: one alarm's worth of turns, several at once, so that no receiver holds up another."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Self

from relay.actions.announcing import announce_alerts
from relay.actions.sending import attempt
from relay.base import logs
from relay.base.times import SECOND
from relay.deliveries.jobs import Verb
from relay.deliveries.subscriptions import NOW
from relay.deliveries.turns import Item, Turn
from relay.hub import Hub
from relay.store import budget

MAX_REQUESTS = 50  # the free plan's subrequests for one invocation
LONGEST_RUN = 30 * SECOND
MAX_IN_FLIGHT = 5  # Cloudflare queues the seventh connection, and its timeout would be unfair
MAX_PER_APP, MAX_PER_SUBSCRIPTION = 3, 2
# A turn ends with a row written. It is at least this long, unless it keeps another app waiting.
TURN_REQUESTS, TURN_TIME = 10, SECOND
# One failure writes more rows than a whole batch of successes, and batches are paced by their rows.
# So a batch's turn ends at a failure, and only this share of batches has an unreliable receiver.
BATCHES_WITH_UNRELIABLE = 0.25


class _Open(NamedTuple):
    turn: Turn
    width: int  # requests in flight


class Run:
    def __init__(self, hub: Hub, on_change: Callable[[], object]) -> None:
        hub.require_delivery_settings()
        self._hub = hub
        self._on_change = on_change
        self._open: dict[asyncio.Task[None], _Open] = {}
        self._ready: dict[int, str] = {}  # each subscription's app
        self._looked_up: tuple[int, int] | None = None
        self._in_batches = hub.budget.tight
        self._account = budget.BATCHES if self._in_batches else budget.ITSELF
        self._requests_left = MAX_REQUESTS
        # In a batch, failing receivers must leave nearly all of the few rows to the others.
        self._retries_left = 1 if self._in_batches else MAX_REQUESTS
        self._takes_unreliable = self._in_batches and hub.random.random() < BATCHES_WITH_UNRELIABLE
        self._passed_over: set[int] = set()
        self._stop_at = hub.clock.now + LONGEST_RUN
        self._rows = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        # Also after a fault: an abandoned task can wedge the isolate (cloudflare/workerd#6624).
        self._stop_at = 0
        await asyncio.gather(*self._open, return_exceptions=True)
        if self._in_batches and (self._requests_left < MAX_REQUESTS or self._passed_over):
            self._hub.budget.pace(self._rows)

    def advance(self) -> bool:
        """Start every turn that there is room for. True while any is under way."""
        for task in [task for task in self._open if task.done()]:
            del self._open[task]
            task.result()
        now = self._hub.clock.tick()
        while now < self._stop_at and self._requests_left:
            self._find_ready(now)
            if not (candidates := self._candidates(now)):
                break
            self._begin(self._hub.rota.choose(candidates), now)
        return bool(self._open)

    # Choosing

    def _find_ready(self, now: int) -> None:
        """Storage is asked once a second, and when an admin has changed something."""
        queue = self._hub.queue
        if self._looked_up != (now // SECOND, queue.revision):
            self._looked_up = (now // SECOND, queue.revision)
            due = queue.subscriptions.due(NOW, now if self._retries_left else NOW)
            self._ready |= {row[0]: row[1] for row in due}
        self._ready |= {key: woken.app for key, woken in queue.woken.items()}

    def _waiting(self) -> dict[int, str]:
        busy = {each.turn.subscription.id for each in self._open.values()} | self._passed_over
        return {key: app for key, app in self._ready.items() if key not in busy}

    def _in_flight(self) -> Counter[str]:
        widths: Counter[str] = Counter()
        for turn, width in self._open.values():
            widths[turn.subscription.app] += width
        return widths

    def _candidates(self, now: int) -> dict[int, str]:
        in_flight, waiting, rests = self._in_flight(), self._waiting(), self._hub.rota.rests
        if in_flight.total() >= MAX_IN_FLIGHT:
            return {}
        others_work = any(not rests(app, now) for app in (*waiting.values(), *in_flight))
        return {
            key: app
            for key, app in waiting.items()
            if in_flight[app] < MAX_PER_APP and not (others_work and rests(app, now))
        }

    def _begin(self, subscription_id: int, now: int) -> None:
        hub, in_flight = self._hub, self._in_flight()
        sharing = len(self._waiting()) + len(self._open)
        del self._ready[subscription_id]
        stored = hub.queue.subscriptions.get(subscription_id)
        if stored is None:
            return
        if self._in_batches and stored.unreliable:
            if not self._takes_unreliable:
                self._passed_over.add(subscription_id)
                return
            self._takes_unreliable = False
        if self._requests_left == MAX_REQUESTS:
            hub.db.require_writable()  # Else an outage of writes would repeat this run for hours.
        turn = Turn(hub.queue, stored, hub.settings.retry_waits, hub.random)
        limit = min(self._requests_left, max(TURN_REQUESTS, MAX_REQUESTS // sharing))
        limit = self._requests_left if self._in_batches else limit  # A row then buys the most.
        turn.plan(now, limit, self._retries_left * (hub.budget.retries_at(stored.id) <= now))
        self._requests_left -= max(1, len(turn.items))
        self._retries_left -= turn.retries
        room = min(MAX_IN_FLIGHT - in_flight.total(), MAX_PER_APP - in_flight[stored.app])
        width = max(1, min(MAX_PER_SUBSCRIPTION, room, len(turn.items)))
        task = asyncio.ensure_future(self._take(turn, width, now))
        task.add_done_callback(lambda _: self._on_change())
        self._open[task] = _Open(turn, width)

    # Taking a turn

    async def _take(self, turn: Turn, width: int, began: int) -> None:
        hub = self._hub
        lanes = (self._send(turn, began) for _ in range(width))
        for fault in await asyncio.gather(*lanes, return_exceptions=True):
            if isinstance(fault, BaseException):
                raise fault
        self._requests_left += max(0, len(turn.items) - max(1, turn.started))
        has_more = hub.db.transaction(lambda: self._checkpoint(turn))
        if has_more:
            self._ready[turn.subscription.id] = turn.subscription.app
        else:  # It may have been listed again meanwhile, and an empty turn counts as a request.
            self._ready.pop(turn.subscription.id, None)
        announce_alerts(hub)
        retried = turn.retries and turn.failed and not self._in_batches
        account = budget.retries_of(turn.subscription.id) if retried else self._account
        self._rows += hub.budget.charge(account)

    def _checkpoint(self, turn: Turn) -> bool:
        """True if it has more to send now."""
        hub = self._hub
        saved = turn.checkpoint(hub.clock.now)
        if saved and saved.pending and turn.recovered:
            hub.jobs.start(Verb.HASTEN, saved.app, saved.id)
            return True
        return bool(saved and saved.due_at == NOW)

    async def _send(self, turn: Turn, began: int) -> None:
        hub, subscription = self._hub, turn.subscription
        while self._may_go_on(turn, began) and (item := turn.next_item()):
            body = logs.frame(subscription.log, item.entry)
            made = await attempt(
                hub, subscription, self._message_id(turn, item), body, item.entry.seq
            )
            turn.record(item, made)
            hub.rota.took(subscription.app, made)

    def _may_go_on(self, turn: Turn, began: int) -> bool:
        now, app = self._hub.clock.now, turn.subscription.app
        if now >= self._stop_at or (self._in_batches and turn.failed):
            return False
        if now - began < TURN_TIME:
            return True
        self._find_ready(now)
        return all(
            other == app or self._hub.rota.rests(other, now) for other in self._waiting().values()
        )

    def _message_id(self, turn: Turn, item: Item) -> str:
        """The same on every attempt, and on a replay."""
        if item.row and item.row.named_by_id:
            return f"msg_{self._hub.epochs.of_logs}_{item.row.id}"
        return f"msg_{self._hub.epochs.of_logs}_{turn.subscription.id}_{item.entry.seq}"
