"""A backup of everything but relay's own secrets, bells and devices, a bounded page at a time."""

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
from relay.base.fields import MAX_INTEGER, matching
from relay.base.jsontext import Json
from relay.base.logs import EVERYTHING, Count
from relay.base.records import StoredEvent
from relay.base.times import format_optional_time, format_time
from relay.budget.rule import READING
from relay.deliveries.counting import BoundedCounter, Counts
from relay.deliveries.subscription import State, Subscription
from relay.hub import Hub
from relay.monitors.listing import describe_monitor
from relay.monitors.table import StoredMonitor
from relay.sources.backup import END, HEADER, MAX_EPOCHS, VERSION
from relay.store.topics import Span

PAGE = 200
SUBSCRIPTIONS_PAGE = 50  # Each can have 15 KB of headers and conditions.
PAYLOAD_BYTES = 512 * 1024  # A page ends with the event that takes it past either of these.
MAX_RECORDS = 2000


@dataclass(frozen=True)
class ExportPage:
    records: list[Json]
    next: str | None


@action(
    ADMINS,
    READING,
    matching("after", 48, "[pse]-[0-9]{1,15}-[0-9]{1,15}", "the `next` of an earlier page")
    .optional()
    .about("The `next` of the page before."),
)
def export_all(hub: Hub, who: Caller, *, after: str | None) -> ExportPage:
    """Get a page of a backup's records, from a header to an end."""
    if hub.events.restoration.under_way:
        raise Conflict("An import is under way, so a backup would lack what it has yet to store.")
    if after is None:
        hooks = [{"type": "hook", "source": source} for source in sorted(hub.hook_sources.taken)]
        monitors = [_monitor(hub, each) for each in hub.monitors.all()]
        return ExportPage([_header(hub), *hooks, *monitors], f"p-0-{hub.events.latest}")
    # `after` has the part, the position in it, and the last event when the export began.
    part, position, last_id = after.split("-")
    read, following = _PARTS[part]
    records, reached = read(hub, int(position), int(last_id))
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


def _monitor(hub: Hub, stored: StoredMonitor) -> Json:
    shown = vars(describe_monitor(stored, None, hub.clock.now))
    kept = ("id", "owner", "every", "cron", "tz", "failures", "state", "reason", "last_success_at")
    return {
        "type": "monitor",
        **{name: shown[name] for name in kept},
        "grace": None if stored.monitor.given_grace is None else shown["grace"],
        "down_at": format_time(stored.monitor.outage.at) if stored.monitor.outage else None,
        "nonce": stored.nonce,
        "created_at": format_time(stored.created_at),
    }


# The parts of a backup. Each returns records, and where to go on from if there may be more.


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
            "sources": sorted(each.scope.sources) if each.scope else None,
            "channels": sorted(each.scope.channels) if each.scope else None,
        }
        for each in principals
    ]
    return records, done + PAGE if len(principals) == PAGE else None


def _subscriptions(hub: Hub, after: int, last_id: int) -> tuple[list[Json], int | None]:
    subscriptions = hub.queue.subscriptions.oldest_first(after, SUBSCRIPTIONS_PAGE)
    count_gone = cache(hub.queue.deliveries.count_gone)
    counter = BoundedCounter(hub.db, shares=1)

    def lost(each: Subscription, counts: Counts) -> Json:
        """How many of its undelivered entries a restored relay could not send."""
        # Bells are not backed up, and a notification has nothing that could be retried.
        if each.topic.log is not hub.events.name or each.recipient:
            count = counts.pending.plus(counts.dead)
        else:
            count = count_gone(each.app).get(each.id, Count()) if each.tally.dead else Count()
            count = count.plus(_count_unjudged(hub, each, counter))
        return {"lost": count.matches, "lost_more": count.more}

    records = [
        {
            **_type_and_own_fields(each),
            "source": each.topic.source,
            "kind": each.topic.kind,
            "q": each.topic.q,
            "where": each.topic.conditions,
            "url": each.destination.url,
            "headers": dict(each.destination.headers),
            "state": (State.ACTIVE if each.state is State.FAILING else each.state).value,
            "created_at": format_time(each.created_at),
            **lost(each, counts),
        }
        for each, counts in zip(subscriptions, hub.queue.count(subscriptions), strict=True)
        if not each.is_device  # A browser's subscription works only at this relay's address.
    ]
    return records, subscriptions[-1].id if len(subscriptions) == SUBSCRIPTIONS_PAGE else None


def _type_and_own_fields(each: Subscription) -> Json:
    format = each.destination.format
    if each.recipient:
        return {
            "type": "notification",
            "id": each.id,
            "name": each.recipient.name,
            "format": format,
        }
    return {
        "type": "subscription",
        "id": each.id,
        "app": each.app,
        "original": format == "original",
    }


def _count_unjudged(hub: Hub, subscription: Subscription, counter: BoundedCounter) -> Count:
    """How many events it is owed that its `where` cannot judge, their payloads being erased."""
    if not subscription.topic.where:
        return Count()
    ledger, total = hub.queue.open(subscription), Count()
    rows = hub.queue.deliveries.ranges_between(hub.events.name, 1, MAX_INTEGER, subscription.id)
    for span in (ledger.backlog, *(row.span for row in rows if row.span)):
        if unjudged := ledger.unjudged_in(span):
            total = total.plus(counter.count(hub.events, unjudged))
    return total


def _events(hub: Hub, after: int, last_id: int) -> tuple[list[Json], int | None]:
    records: list[Json | StoredEvent] = []
    last_id = min(last_id, hub.events.latest)
    span, room = Span(min(after, last_id), last_id), PAYLOAD_BYTES
    entries, through = hub.events.walk(EVERYTHING, span, PAGE)
    undelivered = _Undelivered(hub, span.start + 1, through)
    for entry in entries:
        records.append(StoredEvent(entry.json))
        # The event's own text says whether it has a payload, which saves a statement for most.
        has_payload = not entry.json.endswith('"payload":null}')
        if has_payload and (payload := hub.payloads.get(entry.seq)):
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


# By each part's letter in `after`: what reads it, and the letter of the part that follows.
_PARTS = {"p": (_principals, "s"), "s": (_subscriptions, "e"), "e": (_events, None)}


class _Undelivered:
    """Which subscriptions each of a page's events has yet to reach."""

    def __init__(self, hub: Hub, first: int, last: int) -> None:
        queue, log = hub.queue, hub.events.name
        self._hub = hub
        self._exists = cache(queue.subscriptions.get_of_an_app)
        self._ranges = [
            (row.subscription, row.span)
            for row in queue.deliveries.ranges_between(log, first, last)
            if row.span
        ]
        self._ranges += [(each.subscription.id, each.backlog) for each in queue.with_backlogs(log)]

    def of(self, event_id: int) -> Iterator[Json]:
        hub = self._hub
        rows = hub.queue.deliveries.of_entries(hub.events.name, event_id, event_id)
        owed = {row.subscription for row in rows}
        if self._ranges and (head := hub.events.head(event_id)):
            near = [(key, span.wanted) for key, span in self._ranges if span.holds(head)]
            hub.events.read_ahead(head, [wanted for _, wanted in near])
            owed |= {key for key, wanted in near if hub.events.matches(wanted, head)}
        for subscription in sorted(filter(self._exists, owed)):
            yield {"type": "undelivered", "event": event_id, "subscription": subscription}
