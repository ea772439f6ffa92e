"""Stores each kind of record that a backup has. Use it in a transaction."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from relay.auth.callers import Scope, Tier
from relay.auth.registry import Principal
from relay.base.bodies import SmallBody
from relay.base.errors import Conflict, Invalid
from relay.base.records import SHARED_NAMES, Draft, Payload
from relay.deliveries.lifecycle import State
from relay.deliveries.set_aside import Delivery, Status
from relay.hub import Hub
from relay.sources.api import RESERVED_SOURCES
from relay.sources.backup import END, HEADER, Record
from relay.store.events import Head

UNDELIVERED = "undelivered when it was exported"


class Restorer:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._restoration = hub.events.restoration
        self.heads: list[Head] = []

    def store(self, record: Record) -> None:
        stores: dict[str, Callable[..., None]] = {
            HEADER: lambda **header: None,
            END: lambda: None,
            "hook": self._hub.hook_sources.take,
            "principal": self._principal,
            "subscription": self._subscription,
            "event": self._event,
            "payload": self._payload,
            "undelivered": self._undelivered,
        }
        stores[record.type](**record.fields)

    def _principal(self, *, tier: str, sources: Any, channels: Any, **fields: Any) -> None:
        name, registry = fields["id"], self._hub.registry
        if name in (*SHARED_NAMES, *RESERVED_SOURCES) or registry.get(name):
            raise Conflict(f"The id {name} is taken in this relay.")
        scoped = sources is not None or channels is not None
        scope = Scope(sources or frozenset(), channels or frozenset()) if scoped else None
        registry.save(Principal(tier=Tier(tier), scope=scope, **fields))

    def _subscription(
        self, *, id: int, app: str, source: str | None, kind: str | None, **fields: Any
    ) -> None:
        queue, topic = self._hub.queue, f"{source or ''}/{kind or ''}"
        if (owner := self._hub.registry.get(app)) is None or owner.tier is not Tier.APP:
            raise Invalid(
                f"Subscription {id} belongs to {app}, but no earlier line of the file has that app."
            )
        alike = (
            (each.topic, each.url) == (topic, fields["url"]) for each in queue.subscriptions.of(app)
        )
        if queue.subscriptions.get(id) or any(alike):
            raise Conflict(f"Subscription {id} is there already.")
        stored = queue.subscriptions.add(app, topic, fields["url"], fields["created_at"], id)
        # What has been posted since the import began is new, and is sent.
        start = self._restoration.new_ids_after if stored.log == "event" else self._hub.bells.latest
        state = State.REVOKED if owner.revoked_at else State(fields["state"])
        if state is State.ACTIVE and self._restoration.paused:
            state = State.PAUSED
        queue.restore(
            stored,
            replace(stored, state=state, original=fields["original"], cursor=start, counted=start),
        )

    def _event(self, *, id: int, received_at: int, payload: object, **fields: Any) -> None:
        hub = self._hub
        if id > self._restoration.last_id or hub.events.head(id):
            raise Invalid(f"Event {id} is there twice, or is past the last id that was reserved.")
        if payload:
            hub.hook_sources.take(fields["source"])
        self.heads.append(hub.events.restore(id, received_at, Draft(**fields)))

    def _payload(self, *, event: int, content_type: str | None, headers: Any, body: bytes) -> None:
        """Here and below, an event that is not there was deleted or pruned meanwhile."""
        if head := self._hub.events.head(event):
            self._hub.hook_sources.take(head.source)
            self._hub.payloads.remove(event)
            self._hub.payloads.add(event, head.at, Payload(content_type, headers, SmallBody(body)))

    def _undelivered(self, *, event: int, subscription: int) -> None:
        hub, queue = self._hub, self._hub.queue
        if (stored := queue.subscriptions.get(subscription)) and hub.events.head(event):
            row = Delivery(queue.set_aside.last_id() + 1, stored.id, stored.app, stored.log, event)
            dead = row._replace(
                status=Status.DEAD.value, outcome_at=hub.clock.now, last_error=UNDELIVERED
            )
            queue.restore(stored, queue.current(stored), [(None, dead)])
