"""Stores each kind of record that a backup has. Use it, and then `finish`, in a transaction."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from relay.actions.monitors import MAX_MONITORS
from relay.auth.callers import Scope, Tier
from relay.auth.registry import Principal
from relay.base.bodies import SmallBody
from relay.base.errors import Conflict, Invalid
from relay.base.jsontext import Json
from relay.base.logs import NOTHING, Count, Head
from relay.base.records import OWN_SOURCE, SHARED_NAMES, Draft, Payload
from relay.deliveries.delivery import Range, Reason
from relay.deliveries.destination import Destination, Recipient
from relay.deliveries.ledger import Ledger
from relay.deliveries.restoring import restore_undelivered
from relay.deliveries.subscription import Audience, State, Subscription, Topic
from relay.hub import Hub
from relay.monitors import machine
from relay.monitors.monitor import MonitorState, Outage, RunOutcome
from relay.monitors.schedule import choose_schedule
from relay.monitors.table import StoredMonitor
from relay.sources.api import RESERVED_SOURCES
from relay.sources.backup import END, HEADER, Record


class Restorer:
    def __init__(self, hub: Hub, origin: str) -> None:
        self._hub = hub
        self._origin = origin
        self._restoration = hub.events.restoration
        self._heads: list[Head] = []
        # These two are by subscription, and wait for `finish`, which stores each one's together.
        self._owed: dict[int, list[Head]] = defaultdict(list)
        self._lost: dict[int, Count] = {}

    def store(self, record: Record) -> None:
        stores: dict[str, Callable[..., None]] = {
            HEADER: lambda **header: None,
            END: lambda: None,
            "hook": self._hub.hook_sources.take,
            "monitor": self._monitor,
            "principal": self._principal,
            "subscription": self._subscription,
            "notification": self._notification,
            "event": self._event,
            "payload": self._payload,
            "undelivered": self._undelivered,
        }
        stores[record.type](**record.fields)

    def _monitor(self, *, id: str, state: str, **fields: Any) -> None:
        """Its clock starts afresh, so the time since the backup does not count as missed runs."""
        monitors, now = self._hub.monitors, self._hub.clock.now
        if monitors.get(id) or monitors.summary.total >= MAX_MONITORS:
            raise Conflict(f"The monitor {id} is there already, or there are {MAX_MONITORS}.")
        schedule = choose_schedule(fields["every"], fields["cron"], fields["tz"], now)
        monitor = replace(
            machine.create(id, schedule, now, grace=fields["grace"], failures=fields["failures"]),
            state=MonitorState.UP if state == MonitorState.UP else MonitorState.NEW,
            last_success_at=fields["last_success_at"],
        )
        if state == MonitorState.DOWN:
            reason = RunOutcome(fields["reason"] or RunOutcome.MISSED)
            outage = Outage(reason, fields["down_at"] or now, now + machine.REMIND_AFTER)
            monitor = replace(monitor, state=MonitorState.DOWN, outage=outage)
        if state == MonitorState.PAUSED or self._restoration.paused:
            monitor = machine.pause(monitor)
        owner, nonce = fields["owner"], fields["nonce"]
        monitors.add(StoredMonitor(monitor, owner, nonce, self._origin, fields["created_at"]))

    def _principal(self, *, tier: str, sources: Any, channels: Any, **fields: Any) -> None:
        name, registry = fields["id"], self._hub.registry
        if name in (*SHARED_NAMES, *RESERVED_SOURCES) or registry.get(name):
            raise Conflict(f"The id {name} is taken in this relay.")
        scoped = sources is not None or channels is not None
        scope = Scope(sources or frozenset(), channels or frozenset()) if scoped else None
        registry.save(Principal(tier=Tier(tier), scope=scope, **fields))

    def _subscription(self, *, app: str, original: bool, **fields: Any) -> None:
        if (owner := self._hub.registry.get(app)) is None or owner.tier is not Tier.APP:
            raise Invalid(
                f"Subscription {fields['id']} belongs to {app}, "
                "but no earlier line of the file has that app."
            )
        restored = self._restored(app, "original" if original else "relay", Audience.APP, fields)
        if owner.revoked_at:
            restored = restored._replace(state=State.REVOKED)
        self._add(restored, fields)

    def _notification(self, *, name: str | None, format: str, **fields: Any) -> None:
        restored = self._restored(OWN_SOURCE, format, Audience.ADMIN, fields)
        if restored.topic.log is not self._hub.events.name:
            raise Invalid(f"Notification {restored.id} is for bells, which have no text.")
        self._add(restored._replace(recipient=Recipient(self._origin, name)), fields)

    def _restored(self, owner: str, format: str, audience: Audience, fields: Json) -> Subscription:
        topic = Topic(fields["source"], fields["kind"], fields["q"], fields["where"], audience)
        state = State(fields["state"])
        if state is State.ACTIVE and self._restoration.paused:
            state = State.PAUSED
        log = self._hub.queue.logs[topic.log]
        # What has been posted since the import began is new, and is sent.
        cursor = log.restoration.new_ids_after if log.restoration.file else log.latest
        destination = Destination(fields["url"], format, fields["headers"])
        return Subscription(
            fields["id"], owner, fields["created_at"], topic, destination, cursor, state
        )

    def _add(self, new: Subscription, fields: Json) -> None:
        table = self._hub.queue.subscriptions
        if table.get(new.id) or table.find_alike(new.app, new.topic, new.destination.url):
            noun = "Notification" if new.recipient else "Subscription"
            raise Conflict(f"{noun} {new.id} is there already.")
        self._hub.queue.add(new)
        if lost := Count(fields["lost"], fields["lost_more"]):
            self._lost[new.id] = lost

    def _event(self, *, id: int, received_at: int, payload: object, **fields: Any) -> None:
        hub = self._hub
        if id > self._restoration.last_id or hub.events.head(id):
            raise Invalid(f"Event {id} is there twice, or is past the last id that was reserved.")
        if payload:
            hub.hook_sources.take(fields["source"])
        self._heads.append(hub.events.restore(id, received_at, Draft(**fields)))

    def _payload(self, *, event: int, content_type: str | None, headers: Any, body: bytes) -> None:
        """Here and below, a missing event was deleted or pruned during the import."""
        if head := self._hub.events.head(event):
            self._hub.hook_sources.take(head.source)
            self._hub.payloads.remove([event])
            self._hub.payloads.add(event, head.at, Payload(content_type, headers, SmallBody(body)))

    def _undelivered(self, *, event: int, subscription: int) -> None:
        if head := self._hub.events.head(event):
            self._owed[subscription].append(head)

    def finish(self) -> None:
        self._hub.directory.add(self._heads)
        for subscription in {*self._owed, *self._lost}:
            if self._hub.queue.subscriptions.get(subscription):
                self._hub.queue.change(subscription, self._record_the_dead)

    def _record_the_dead(self, ledger: Ledger) -> None:
        key = ledger.subscription.id
        ledger.add_lost(Range(0, 0, NOTHING), Reason.EXPORTED, self._lost.get(key, Count()))
        restore_undelivered(ledger, self._owed[key])
        # The import itself made these dead, so they are marked as announced and raise no alert.
        ledger.subscription = ledger.subscription.noting(death_announced_at=self._hub.clock.now)
