"""A backup of everything but secrets and bells, a bounded page at a time."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import cast

from relay.actions.action import action
from relay.auth.callers import ADMINS, Caller
from relay.auth.keys import identity_fingerprint
from relay.base.errors import Conflict
from relay.base.fields import matching
from relay.base.jsontext import Json
from relay.base.logs import EVERYTHING
from relay.base.records import StoredEvent
from relay.base.times import format_optional_time, format_time
from relay.deliveries.lifecycle import State
from relay.deliveries.set_aside import Status
from relay.hub import Hub
from relay.sources.backup import END, HEADER, MAX_EPOCHS, VERSION
from relay.store.topics import Span

PAGE = 200
PAYLOAD_BYTES = 512 * 1024  # A page ends with the event that takes it past either of these.
MAX_RECORDS = 2000


@dataclass(frozen=True)
class ExportPage:
    records: list[Json]
    next: str | None


@action(
    ADMINS,
    matching("after", 48, "[pse]-[0-9]{1,15}-[0-9]{1,15}", "the `next` of an earlier page")
    .optional()
    .about("The `next` of the page before."),
)
def export_all(hub: Hub, who: Caller, *, after: str | None) -> ExportPage:
    """Get a page of a backup's records: hooks, principals, subscriptions, events and an end."""
    hub.budget.require_reads(who.name)
    if hub.events.restoration.under_way:
        raise Conflict("An import is under way, so a backup would lack what it has yet to store.")
    if after is None:
        hooks = [{"type": "hook", "source": source} for source in sorted(hub.hook_sources.taken)]
        return ExportPage([_header(hub), *hooks], f"p-0-{hub.events.latest}")
    part, position, last_id = after[0], *map(int, after[2:].split("-"))
    read, following = {"p": (_principals, "s"), "s": (_subscriptions, "e"), "e": (_events, "")}[
        part
    ]
    records, reached = read(hub, position, last_id)
    if reached is not None:
        return ExportPage(records, f"{part}-{reached}-{last_id}")
    if following:
        return ExportPage(records, f"{following}-0-{last_id}")
    return ExportPage([*records, {"type": END}], None)


def _header(hub: Hub) -> Json:
    log, earlier = hub.events, hub.events.restoration
    epochs = [*sorted(earlier.epochs.items(), key=itemgetter(1)), (hub.epochs.of_logs, log.latest)]
    return {
        "type": HEADER,
        "version": VERSION,
        "last_id": log.latest,
        "key_epoch": hub.epochs.of_keys,
        "exported_at": format_time(hub.clock.now),
        "epochs": dict(epochs[-MAX_EPOCHS:]),
        "pruned_through": max(earlier.missing_through, log.pruned_through()),
        "key_fingerprint": identity_fingerprint(hub.epochs.of_keys, hub.settings),
    }


# Each returns records, and where to go on from if there may be more.


def _principals(hub: Hub, done: int, last_id: int) -> tuple[list[Json], int | None]:
    principals = hub.registry.oldest_first(done, PAGE)
    records = [
        {
            "type": "principal",
            "id": each.id,
            "tier": each.tier.value,
            "name": each.name,
            "generation": each.generation,
            "created_at": format_time(each.created_at),
            "rotations": [format_time(at) for at in each.rotations],
            "revoked_at": format_optional_time(each.revoked_at),
            "sources": each.scope and sorted(each.scope.sources),
            "channels": each.scope and sorted(each.scope.channels),
        }
        for each in principals
    ]
    return records, done + PAGE if len(principals) == PAGE else None


def _subscriptions(hub: Hub, after: int, last_id: int) -> tuple[list[Json], int | None]:
    subscriptions = hub.queue.subscriptions.oldest_first(after, PAGE)
    records = [
        {
            "type": "subscription",
            "id": each.id,
            "app": each.app,
            "source": each.source,
            "kind": each.kind,
            "url": each.url,
            "original": bool(each.original),
            "state": (State.ACTIVE if each.state is State.FAILING else each.state).value,
            "created_at": format_time(each.created_at),
        }
        for each in subscriptions
    ]
    return records, subscriptions[-1].id if len(subscriptions) == PAGE else None


def _events(hub: Hub, after: int, last_id: int) -> tuple[list[Json], int | None]:
    records: list[Json | StoredEvent] = []
    last_id = min(last_id, hub.events.latest)
    span, room = Span(min(after, last_id), last_id), PAYLOAD_BYTES
    entries, through = hub.events.walk(EVERYTHING, span, PAGE)
    undelivered = _Undelivered(hub)
    for entry in entries:
        records.append(StoredEvent(entry.json))
        if not entry.json.endswith('"payload":null}') and (payload := hub.payloads.get(entry.seq)):
            room -= payload.body.size
            records.append(
                {
                    "type": "payload",
                    "event": entry.seq,
                    "content_type": payload.content_type,
                    "headers": payload.headers,
                    "body": base64.b64encode(payload.body.read()).decode(),
                }
            )
        records += undelivered.of(entry.seq)
        if room <= 0 or len(records) >= MAX_RECORDS:
            through = entry.seq
            break
    return cast(list[Json], records), None if through == last_id else through


class _Undelivered:
    def __init__(self, hub: Hub) -> None:
        queue = hub.queue
        self._hub = hub
        stored = (
            *queue.subscriptions.unsettled(),
            *map(queue.subscriptions.get, list(queue.woken)),
        )
        self._behind = [
            queue.current(each, count=0) for each in stored if each and each.log == "event"
        ]
        self._exists = cache(queue.subscriptions.get)

    def of(self, event_id: int) -> Iterator[Json]:
        hub = self._hub
        rows = hub.queue.set_aside.of_entries(hub.events.name, event_id, event_id)
        owed = {
            row.subscription
            for row in rows
            if row.status != Status.DONE and self._exists(row.subscription)
        }
        behind = [each for each in self._behind if each.cursor < event_id]
        if behind and (head := hub.events.head(event_id)):
            owed |= {
                each.id for each in behind if hub.queue.wanted(each).matches(head.source, head.kind)
            }
        for subscription in sorted(owed):
            yield {"type": "undelivered", "event": event_id, "subscription": subscription}
