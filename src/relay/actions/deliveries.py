"""Seeing, retrying and clearing deliveries that failed."""

import asyncio
from dataclasses import dataclass, replace

from relay.actions.action import action
from relay.actions.principals import APP_ID, require_active, require_app
from relay.auth.callers import ADMINS, Caller
from relay.base.errors import Conflict, NotFound
from relay.base.fields import LIMIT, choice, flag, matching, whole
from relay.deliveries import listing
from relay.deliveries.jobs import WHOLE_APP, Verb
from relay.deliveries.lifecycle import State, Subscription
from relay.deliveries.queue import Edit
from relay.deliveries.set_aside import Status
from relay.hub import Hub
from relay.sources.api import identifier
from relay.store.budget import Priority

WATCHED_FOR, WATCHED_EVERY = 3.0, 0.1  # seconds

_DELIVERY_ID = whole("id").about("The delivery's id.")


@dataclass(frozen=True)
class Tally:
    app: str
    revoked: bool
    pending: int
    dead: int


@dataclass(frozen=True)
class Cleared:
    cleared: int


@dataclass(frozen=True)
class DeliveryPage:
    pending: int
    dead: int
    deliveries: list[listing.Delivery]
    next: str | None


@dataclass(frozen=True)
class Retried:
    retried: int


@action(
    ADMINS,
    choice("status", *(status.value for status in Status))
    .optional()
    .about("By default, both pending and dead ones are listed."),
    identifier("app").optional().about("Only this app's, in the counts too."),
    flag("revoked").optional(True).about("false leaves out revoked apps', unless `app` is one."),
    LIMIT,
    matching("before", 33, "[0-9]{1,16}-[0-9]{1,16}", "the `next` of an earlier page")
    .optional()
    .about("The `next` of the page before."),
)
def list_deliveries(
    hub: Hub,
    who: Caller,
    *,
    status: str | None,
    app: str | None,
    revoked: bool,
    limit: int,
    before: str | None,
) -> DeliveryPage:
    """List deliveries, newest failure first, and count the pending and the dead.

    Those not yet tried are counted, but not listed.
    """
    if app:
        require_app(hub, app, field="app")
    hub.budget.require_reads(who.name)
    statuses = [Status(status)] if status else [Status.PENDING, Status.DEAD]
    tallies, among = _tallies(hub, app), None
    if not (revoked or app) and (status == Status.DONE or any(each.revoked for each in tallies)):
        tallies = [each for each in tallies if not each.revoked]
        among = [each.app for each in tallies]
    page = listing.page(hub.db, hub.queue, statuses, app, limit, before or "", among)
    pending, dead = sum(each.pending for each in tallies), sum(each.dead for each in tallies)
    return DeliveryPage(pending, dead, *page)


@action(ADMINS, identifier("app").optional())
def count_deliveries(hub: Hub, who: Caller, *, app: str | None) -> list[Tally]:
    """Count the pending and the dead deliveries of each app that has any."""
    hub.budget.require_reads(who.name)
    return _tallies(hub, app)


def _tallies(hub: Hub, app: str | None) -> list[Tally]:
    stored, tallies = hub.queue.subscriptions, dict[str, Tally]()
    for each in stored.of(app) if app else stored.all():
        pending, dead = hub.queue.current(each).tally
        was = tallies.get(each.app) or Tally(each.app, each.state is State.REVOKED, 0, 0)
        tallies[each.app] = replace(was, pending=was.pending + pending, dead=was.dead + dead)
    return [each for _, each in sorted(tallies.items()) if each.pending or each.dead]


@action(ADMINS, whole("id").about("The event's id."))
def list_event_deliveries(hub: Hub, who: Caller, *, id: int) -> list[listing.Delivery]:
    """List up to 50 of an event's deliveries that have failed."""
    rows = hub.queue.set_aside.of_entries(hub.events.name, id, id, 50)
    return [
        listing.describe_delivery(row, owner)
        for row in rows
        if row.status != Status.DONE and (owner := hub.queue.subscriptions.get(row.subscription))
    ]


@action(ADMINS, _DELIVERY_ID)
def retry_delivery(hub: Hub, who: Caller, *, id: int) -> listing.Delivery:
    """Make a dead or waiting delivery due now, with a fresh schedule."""
    queue = hub.queue
    if not 0 < id <= queue.set_aside.last_id():
        raise NotFound(f"There is no delivery {id}.", field="id")
    row = queue.set_aside.get(id)
    stored = row and queue.subscriptions.get(row.subscription)
    if not (row and stored) or row.status == Status.DONE:
        raise Conflict(
            f"Delivery {id} has arrived since, or was removed, so there is nothing to retry.",
            field="id",
        )
    require_active(require_app(hub, row.app))
    if row.seq is None:
        raise Conflict(
            f"Delivery {id} cannot be retried: its bell expired, or its event was pruned.",
            field="id",
        )
    hub.budget.require_writes(who.name, Priority.LAST_REFUSED)
    retried = row.retried(hub.clock.now)
    saved = hub.db.transaction(lambda: _probe_now(hub, stored, (row, retried)))
    hub.plan()
    return listing.describe_delivery(retried, saved)


@action(ADMINS, _DELIVERY_ID)
async def retry_and_watch(hub: Hub, who: Caller, *, id: int) -> listing.Delivery:
    """Retry a delivery, and wait a moment to say how that went."""
    retried = retry_delivery(hub, who, {"id": id})
    for _ in range(round(WATCHED_FOR / WATCHED_EVERY) if retried.next_at else 0):
        await asyncio.sleep(WATCHED_EVERY)
        row, owner = (
            hub.queue.set_aside.get(id),
            hub.queue.subscriptions.get(retried.subscription_id),
        )
        if owner and row is None:
            return replace(retried, status=Status.DONE, last_error=None)
        if owner and row and row.attempt > retried.attempt:
            return listing.describe_delivery(row, owner)
    return replace(retried, last_error=None)


@action(ADMINS, APP_ID, whole("subscription", 1).optional().about("Only this subscription's."))
def retry_app_deliveries(hub: Hub, who: Caller, *, id: str, subscription: int | None) -> Retried:
    """Make all of an app's dead and waiting deliveries due now, with a fresh schedule.

    Its failing subscriptions are probed now too.
    """
    require_active(require_app(hub, id))
    hub.budget.require_writes(who.name, Priority.LAST_REFUSED)
    hub.budget.require_reads(who.name)
    chosen = [each for each in hub.queue.subscriptions.of(id) if subscription in (None, each.id)]
    if subscription and not chosen:
        raise NotFound(f"{id} has no subscription {subscription}.", field="subscription")
    retried = hub.queue.set_aside.count_retryable(id, subscription)

    def retry() -> None:
        for stored in chosen:
            if stored.state is State.FAILING:
                _probe_now(hub, stored)
        hub.jobs.start(Verb.RETRY, id, subscription or WHOLE_APP)

    hub.db.transaction(retry)
    hub.plan()
    return Retried(retried)


@action(ADMINS, APP_ID)
def clear_dead_deliveries(hub: Hub, who: Caller, *, id: str) -> Cleared:
    """Forget an app's dead deliveries, which can then not be retried."""
    revoked = require_app(hub, id).revoked_at is not None
    hub.budget.require_writes(who.name, Priority.LAST_REFUSED)
    cleared = sum(each.dead for each in _tallies(hub, id))

    def clear() -> None:
        for stored in hub.queue.subscriptions.of(id):
            hub.queue.save(stored, replace(hub.queue.current(stored), dropped=0))
        # Some of a revoked app's may still be stored as pending.
        hub.jobs.start(Verb.REMOVE if revoked else Verb.CLEAR, id)

    hub.db.transaction(clear)
    hub.plan()
    return Cleared(cleared)


def _probe_now(hub: Hub, stored: Subscription, *edits: Edit) -> Subscription:
    probe_at = min(stored.probe_at, hub.clock.now)
    return hub.queue.save(stored, replace(hub.queue.current(stored), probe_at=probe_at), edits)
