"""One relay's state, wired together. Its memory is only a cache of storage and of sockets."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from random import Random
from typing import Protocol

from relay.auth.access import AccessTokens, VerifyRs256
from relay.auth.hook_sources import HookSources
from relay.auth.rate_limits import RateLimits
from relay.auth.registry import Registry
from relay.auth.scopes import Scopes
from relay.auth.sessions import Sessions
from relay.base.errors import Failure
from relay.base.fetching import Fetch
from relay.base.logs import Entry, Head, Log, LogName
from relay.base.records import Bell, Draft
from relay.base.schedule import Schedule, WaitFor
from relay.base.settings import Settings
from relay.base.times import Clock
from relay.budget.budget import Budget
from relay.budget.rule import ALERTS_RESERVE, BATCHES_RESERVE, HOOKS_RESERVE, Reserve
from relay.deliveries import upkeep
from relay.deliveries.attempts import Post
from relay.deliveries.formats import Courier
from relay.deliveries.jobs import Jobs
from relay.deliveries.notifications.notifier import Notifier
from relay.deliveries.notifications.push import Crypto, WebPush
from relay.deliveries.queue import Queue
from relay.deliveries.sender import Sender
from relay.deliveries.webhook_ids import WebhookIds
from relay.monitors.table import MonitorTable
from relay.store.alerts import Alerts
from relay.store.bells import BellLog
from relay.store.database import Database, Sqlite
from relay.store.directory import Directory
from relay.store.epochs import Epochs
from relay.store.events import EventLog, prune_at
from relay.store.holdings import Holdings
from relay.store.hook_refusals import HookRefusals
from relay.store.meta import Meta
from relay.store.payloads import Payloads
from relay.store.schema import open_storage
from relay.store.sent_forms import SentForms
from relay.store.slack_notes import SlackNotes
from relay.store.tabs import current_tab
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
    def fetch(self) -> Fetch: ...

    @property
    def verify_rs256(self) -> VerifyRs256: ...

    @property
    def crypto(self) -> Crypto: ...

    @property
    def wait_for(self) -> WaitFor: ...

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
        db, settings, random = Database(runtime.sqlite), runtime.settings, runtime.random

        def set_alarm(at: int) -> None:
            runtime.set_alarm(at)
            current_tab().written += 1  # as Cloudflare bills it

        self.db, self.settings, self.clock, self.random = db, settings, clock, random
        self.fetch = runtime.fetch
        self.schedule = Schedule(set_alarm, runtime.call_later, runtime.wait_for, clock)

        open_storage(db, random)
        meta = Meta(db)
        self.epochs = Epochs(meta)
        self.announced = meta.claim("deployed_version", "slack_rate_limited_at")
        self.bells = BellLog(db, settings)
        self.payloads = Payloads(db, settings)
        self.events = EventLog(db, meta, self.payloads, lambda: self.hook_sources.taken)
        self.directory = Directory(db, meta, self.events)
        self.holdings = Holdings(db, meta, self.events)
        self.alerts = Alerts(meta, self.append, clock)
        self.hook_refusals = HookRefusals(db, self.alerts, clock)
        self.sent_forms = SentForms(db)
        self.monitors = MonitorTable(db, meta, self.schedule, clock)
        self.budget = Budget(
            db, meta, self.holdings, self.alerts, self._kept_reserves, settings, clock, random
        )

        self.registry = Registry(db, settings, self.epochs)
        self.sessions = Sessions(db, settings, self.registry, clock, random)
        self.access_tokens = AccessTokens(runtime.fetch, runtime.verify_rs256, clock)
        self.hook_sources: HookSources = HookSources(db, settings, self.registry, self.events)
        self.scopes = Scopes(settings, self.registry, self.hook_sources)
        self.rate_limits = RateLimits(settings)

        logs: dict[LogName, Log] = {log.name: log for log in (self.bells, self.events)}
        self.streams = StreamManager(logs, self.epochs, settings, clock, self.schedule, self.budget)
        self.live = LiveRequests(self.streams, runtime.wait_for, random)
        self.slack_notes = SlackNotes(meta, clock)
        self.streams.on_listening = self.slack_notes.note_listening

        self.queue = Queue(
            db,
            meta,
            logs,
            self.payloads,
            self.scopes,
            self.alerts,
            self.budget,
            self.schedule,
            clock,
        )
        self.jobs = Jobs(self.queue, self.bells, self.budget, self.schedule)
        webhook_ids, post = WebhookIds(db, self.epochs), runtime.post
        self.courier = Courier(self.registry, self.payloads, settings, clock, post, webhook_ids)
        self.web_push = WebPush(runtime.crypto, settings, random)
        self.notifier = Notifier(self.sessions, self.web_push, settings, clock, post)
        self.sender = Sender(
            self.queue, self.jobs, self.courier, self.notifier, self.budget, random
        )

    def _kept_reserves(self) -> tuple[Reserve, ...]:
        """The budget keeps a reserve only while something could draw on it."""
        needs = {
            HOOKS_RESERVE: bool(self.settings.hook_ids or self.monitors.summary.total),
            BATCHES_RESERVE: self.queue.has_any(),
            ALERTS_RESERVE: self.queue.dispatchers[LogName.EVENT].notifies_of_own_events(),
        }
        return tuple(reserve for reserve, is_needed in needs.items() if is_needed)

    # A post writes its entry, and nothing for any reader.

    def ring(self, bell: Bell) -> Entry | None:
        """None for a bell that the log holds already."""
        if entry := self.bells.append(bell, self.clock.now):
            self._publish(self.bells, entry, bell.channel, bell.kind)
        return entry

    def append(self, draft: Draft) -> Entry:
        """Within a transaction, it is published once that commits."""

        def store() -> Entry:
            if draft.payload:
                self.hook_sources.take(draft.source)
            entry = self.events.append(draft, self.clock.now)
            self.db.after_commit(lambda: self._appended(entry, draft))
            return entry

        return self.db.transaction(store)

    def _appended(self, entry: Entry, draft: Draft) -> None:
        with suppress(Failure):  # After a failure, each reader reads the payload for itself.
            self._read_ahead(Head(entry.seq, entry.at, draft.source, draft.kind))
        self._publish(self.events, entry, draft.source, draft.kind)
        with suppress(Failure):  # These can wait for the next event.
            if self.directory.lags:
                self.db.transaction(self.directory.checkpoint)
            if days := self.settings.event_days:
                self.schedule.need(prune_at(entry.at, days))

    def _read_ahead(self, head: Head) -> None:
        """So that a payload is parsed once, however many wait with a `where`."""
        subscribed = self.queue.dispatchers[self.events.name].filters_on_content(head)
        if filters := self.streams.filters_on_content() + subscribed:
            self.events.read_ahead(head, filters)

    def _publish(self, log: Log, entry: Entry, source: str, kind: str) -> None:
        self.streams.publish(log, entry, source, kind)
        self.queue.after_append(log.name)

    def remove(self, heads: list[Head], *, are_lost: bool) -> None:
        """Take events out of the queue, the log and the counters. Call it in a transaction."""
        upkeep.before_removing_events(self.queue, heads, are_lost=are_lost)
        self.holdings.release_events(heads)
        self.events.remove(heads)
        self.directory.uncount(heads)
        ids, count = [head.id for head in heads], self.events.deletions()
        self.db.after_commit(lambda: self.streams.publish_deletion(ids, count))
