"""One relay's state, wired together. Its memory is only a cache of storage and of sockets."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from random import Random
from typing import Protocol

from relay.auth.access import AccessTokens, Jwks
from relay.auth.hook_sources import HookSources
from relay.auth.rate_limits import RateLimits
from relay.auth.registry import Registry
from relay.auth.scopes import Scopes
from relay.auth.sessions import Sessions
from relay.base.errors import Failure, NotConfigured
from relay.base.logs import Entry, Log
from relay.base.records import Bell, Draft
from relay.base.schedule import LONGEST_WAIT, Schedule
from relay.base.settings import Settings
from relay.base.times import Clock
from relay.deliveries.attempts import Post
from relay.deliveries.fairness import Rota
from relay.deliveries.jobs import Jobs
from relay.deliveries.queue import Queue
from relay.store.bells import BellLog
from relay.store.budget import ITSELF, Budget
from relay.store.database import Database, Sqlite
from relay.store.directory import Directory
from relay.store.epochs import Epochs
from relay.store.events import EventLog, Head, prune_at
from relay.store.expiring import Expiring
from relay.store.payloads import Payloads
from relay.store.schema import open_storage
from relay.store.sent_forms import SentForms
from relay.streams.clients import Connection
from relay.streams.live import LiveRequests
from relay.streams.manager import StreamManager


class Runtime(Protocol):
    """What a Durable Object offers. Unit tests offer the same, on a simulated clock."""

    @property
    def sqlite(self) -> Sqlite: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def random(self) -> Random: ...

    @property
    def post(self) -> Post: ...

    @property
    def jwks(self) -> Jwks: ...

    @property
    def version(self) -> str:
        """Of the deployed Worker, or empty."""

    def read_clock(self) -> int: ...

    def set_alarm(self, at: int) -> object: ...

    async def get_alarm(self) -> int | None: ...

    def call_later(self, wait: int, work: Callable[[], None]) -> object: ...

    def sockets(self) -> Iterable[tuple[Connection, str]]:
        """Those that are open, each with its attachment."""


class Hub:
    def __init__(self, runtime: Runtime, clock: Clock) -> None:
        db, settings = Database(runtime.sqlite), runtime.settings

        def set_alarm(at: int) -> None:
            runtime.set_alarm(at)
            db.rows_written += 1  # as Cloudflare bills it

        self.db, self.settings, self.clock = db, settings, clock
        self.random, self.post = runtime.random, runtime.post
        open_storage(db, self.random)
        self.epochs = Epochs(db)
        self.schedule = Schedule(set_alarm, runtime.call_later, clock)
        self.budget = Budget(db, settings, clock, self.random)
        self.bells = BellLog(db, settings)
        self.payloads = Payloads(db, settings)
        self.events = EventLog(db, self.payloads)
        self.directory = Directory(db, self.events)
        self.registry = Registry(db, settings, self.epochs)
        self.sessions = Sessions(db, settings, self.registry, clock, self.random)
        self.access_tokens = AccessTokens(runtime.jwks, clock)
        self.sent_forms = SentForms(db)
        self.expiring = (Expiring(db, "sessions"), Expiring(db, "sent_forms"))
        self.hook_sources = HookSources(db, settings, self.registry, self.events)
        self.scopes = Scopes(settings, self.registry, self.hook_sources)
        self.rate_limits = RateLimits(settings)
        self.queue = Queue(
            db, self.bells, self.events, self.scopes.of_subscription, self.budget, settings, clock
        )
        self.jobs = Jobs(db, self.queue, self.bells, clock)
        self.rota = Rota(self.random)
        self.streams = StreamManager(
            self.queue.logs, self.epochs, settings, clock, self.schedule, self.budget
        )
        self.live = LiveRequests(self.streams, self.random)

    def append(self, draft: Bell | Draft, account: str = ITSELF) -> Entry | None:
        """Store a post, which is the only write that it needs, and pass it on.

        None for a bell that the log holds already.
        """
        log: Log = self.bells if isinstance(draft, Bell) else self.events
        source, kind = draft.channel if isinstance(draft, Bell) else draft.source, draft.kind
        listeners = self.queue.listeners(log.name, source, kind)
        if isinstance(draft, Bell):
            entry = self.bells.append(draft, self.clock.now)
        else:
            entry = self.db.transaction(lambda: self._append_event(draft))
        if entry:
            self.streams.publish(log, entry, source, kind)
            if listeners:
                if account != ITSELF:
                    self.budget.fan_out(account, len(listeners))
                self.queue.wake(listeners, entry.seq)
                self.schedule.need(max(self.clock.now, self.budget.deliveries_at()))
            if log is self.events:
                self.checkpoint()
                if days := self.settings.if_readable(Settings.event_days):
                    self.schedule.need(prune_at(entry.at, days))
        return entry

    def _append_event(self, draft: Draft) -> Entry:
        if draft.payload:
            self.hook_sources.take(draft.source)
        return self.events.append(draft, self.clock.now)

    def remove(self, heads: list[Head], *, unsent_are_dead: bool) -> None:
        """Take events out of the queue, the log and the counters. Call it in a transaction."""
        self.queue.withdraw(heads, unsent_are_dead=unsent_are_dead)
        self.events.remove(heads)
        self.directory.uncount(heads)
        ids, count = [head.id for head in heads], self.events.deletions()
        self.db.after_commit(lambda: self.streams.publish_deletion(ids, count))

    def checkpoint(self) -> None:
        """Store what has been worked out from the event log. If that fails, it can wait."""
        with suppress(Failure):
            if self.queue.lags:
                self.queue.checkpoint()
            if self.directory.lags:
                self.db.transaction(self._count)

    def _count(self) -> None:
        self.directory.checkpoint()
        self.queue.recount()

    def plan(self) -> None:
        """Make sure that the alarm is set for whoever needs it first."""
        now, needs = self.clock.now, [self.streams.due()]
        pruning = self.events.prune_due(self.settings.if_readable(Settings.event_days))
        for at in (self.jobs.due(), pruning, *(table.due() for table in self.expiring)):
            needs.append(None if at is None else max(at, self.budget.bulk_at()))
        for due in (self.bells.due, self._deliveries_due):
            at = now + LONGEST_WAIT
            with suppress(NotConfigured):  # That work waits for its setting to be mended.
                at = due()
            needs.append(None if at is None else min(at, now + LONGEST_WAIT))
        with suppress(NotConfigured):
            if at := self.payloads.due():
                needs.append(max(at, self.budget.erasing_at()))
        if times := [at for at in needs if at is not None]:
            self.schedule.need(max(now, min(times)))

    def _deliveries_due(self) -> int | None:
        if (at := self.queue.due()) is None:
            return None
        self.require_delivery_settings()
        return max(at, self.budget.deliveries_at())

    def require_delivery_settings(self) -> None:
        settings = self.settings
        settings.require_identity_key()
        settings.require(Settings.retry_waits, Settings.allow_private_urls, Settings.daily_rows)
        if not settings.if_readable(Settings.retention_sec) and self.queue.subscriptions.to_bells():
            settings.require(Settings.retention_sec)
