"""Restoring a backup into an empty relay. Nothing that is restored is sent to anyone.

`meta` names the file and counts the records that have been stored, in the same transaction as
they are. So an import can be run again, after a break or after its end.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from relay.actions.action import action
from relay.auth.callers import ADMINS, Caller, Scope, Tier
from relay.auth.registry import Principal
from relay.base.bodies import SmallBody
from relay.base.errors import Conflict, Invalid
from relay.base.fields import Field, line, whole
from relay.base.limits import MAX_IMPORT_RECORDS
from relay.base.logs import EVERYTHING
from relay.base.records import OWN_SOURCE, SHARED_NAMES, Draft, Payload
from relay.deliveries.lifecycle import State
from relay.deliveries.set_aside import Delivery, Status
from relay.hub import Hub
from relay.sources.api import RESERVED_SOURCES
from relay.sources.backup import END, HEADER, KEY_EPOCH, MAX_ID, Record, read_record
from relay.store.epochs import new_epoch
from relay.store.events import Head
from relay.store.topics import Span

MAX_OWN_EVENTS = 1000
UNDELIVERED = "undelivered when it was exported"

_FILE = line("file", 128).about("Names the backup, as a digest of its records does.")


@dataclass(frozen=True)
class Imported:
    imported: int  # records of the file, so far


@action(
    ADMINS,
    _FILE,
    whole("last_id", 0, MAX_ID).about("The highest id that its events had. Posts go on after it."),
    KEY_EPOCH.optional().about("From its first record, so that its keys and tokens work."),
)
def begin_import(
    hub: Hub, who: Caller, *, file: str, last_id: int, key_epoch: str | None
) -> Imported:
    """Reserve a backup's ids in a relay that holds only its own events, or say how far it got."""
    [(begun, imported)] = hub.db.query("SELECT import_id, imported FROM meta")
    if begun == file:
        return Imported(imported)
    own, through = hub.events.heads(EVERYTHING, Span(0, hub.events.latest), MAX_OWN_EVENTS)
    if (
        through < hub.events.latest
        or any(head.source != OWN_SOURCE for head in own)
        or hub.registry.oldest_first(0, 1)
    ):
        raise Conflict("This relay holds events, apps or people already. Import into a new one.")

    def begin() -> None:
        hub.remove(own, unsent_are_dead=False)
        hub.events.restart_after(last_id)
        hub.directory.restart_after(last_id)
        hub.queue.restart_after(last_id)
        hub.epochs.replace(new_epoch(hub.random), key_epoch or hub.epochs.of_keys)
        hub.db.execute(
            "UPDATE meta SET import_id = ?, import_last_id = ?, imported = 0", file, last_id
        )

    hub.db.transaction(begin)
    hub.streams.close_all()
    return Imported(0)


def _read_records(records: object) -> list[Record]:
    if not (isinstance(records, list) and len(records) <= MAX_IMPORT_RECORDS):
        raise ValueError(f"must be a list of at most {MAX_IMPORT_RECORDS}")
    return [read_record(record) for record in records]


@action(
    ADMINS,
    _FILE,
    whole("start").about(
        "How many records come before these. Unless all are stored, none of these is."
    ),
    Field("records", {"type": "array", "items": {"type": "object"}}, _read_records),
)
def import_records(
    hub: Hub, who: Caller, *, file: str, start: int, records: list[Record]
) -> Imported:
    """Store the next records of a backup, and say how many of them all are stored."""
    [(begun, last_id, imported)] = hub.db.query(
        "SELECT import_id, import_last_id, imported FROM meta"
    )
    if begun != file:
        raise Conflict(
            "The import of this file has not begun. POST /api/import begins it.", field="file"
        )
    if start != imported:
        return Imported(imported)
    hub.budget.require_bulk()
    hub.budget.take_bytes(
        who.name, lambda: sum(len(each.fields.get("body", "")) + 500 for each in records)
    )

    def store() -> None:
        restorer = _Restorer(hub, last_id)
        for record in records:
            restorer.store(record)
        hub.directory.add(restorer.heads)
        hub.db.execute("UPDATE meta SET imported = ?", imported + len(records))

    hub.db.transaction(store)
    hub.hook_sources.forget()
    hub.plan()
    return Imported(imported + len(records))


class _Restorer:
    def __init__(self, hub: Hub, last_id: int) -> None:
        self._hub = hub
        self._last_id = last_id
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
        start = self._last_id if stored.log == "event" else self._hub.bells.latest
        state = State.REVOKED if owner.revoked_at else State(fields["state"])
        queue.restore(
            stored,
            replace(stored, state=state, original=fields["original"], cursor=start, counted=start),
        )

    def _event(self, *, id: int, received_at: int, payload: object, **fields: Any) -> None:
        hub = self._hub
        if id > self._last_id or hub.events.head(id):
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
