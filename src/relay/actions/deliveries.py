"""Seeing, retrying and clearing deliveries that have not arrived."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import reduce

from relay.actions.action import action
from relay.actions.principals import APP_ID, require_active, require_app
from relay.actions.subscriptions import require_subscription
from relay.auth.callers import ADMINS, Caller
from relay.base.errors import Conflict, NotFound
from relay.base.fields import LIMIT, choice, flag, matching, whole
from relay.base.times import format_time
from relay.budget.rule import CHANGING, READING
from relay.deliveries import listing, paging
from relay.deliveries.counting import MAX_COUNTED, Counts
from relay.deliveries.delivery import REQUESTED, Delivery, Status
from relay.deliveries.jobs import WHOLE_APP, Verb
from relay.deliveries.ledger import Ledger
from relay.deliveries.listing import DeliveryView, Totals
from relay.deliveries.payers import payer_for_app
from relay.deliveries.subscription import State, Subscription
from relay.hub import Hub
from relay.sources.api import identifier

WATCHED_FOR, WATCHED_EVERY = 3.0, 0.1  # seconds, for which a retry's outcome is awaited

_DELIVERY_ID = whole("id").about("The delivery's id.")
_SUBSCRIPTION = whole("subscription", 1).optional().about("Only this subscription's.")


@dataclass(frozen=True)
class AppTotals(Totals):
    app: str
    revoked: bool
    states: list[str]  # of its subscriptions that are not simply sending


@dataclass(frozen=True)
class DeliveryPage(Totals):
    deliveries: list[DeliveryView]
    next: str | None


@dataclass(frozen=True)
class Cleared:
    cleared: int


@dataclass(frozen=True)
class Retried:
    retried: int
    notice: str | None  # why some are not sent now


@action(
    ADMINS,
    READING,
    choice("status", *(status.value for status in Status))
    .optional()
    .about("By default, both pending and dead ones are listed."),
    identifier("app").optional().about("Only this app's, in the counts too."),
    _SUBSCRIPTION,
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
    subscription: int | None,
    revoked: bool,
    limit: int,
    before: str | None,
) -> DeliveryPage:
    """List deliveries, newest failure first, and count the pending and the dead.

    A subscription's backlog is counted, but not listed.
    """
    if app:
        require_app(hub, app, field="app")
    counted = _chosen(hub, app, subscription)
    statuses = [Status(status)] if status else [Status.PENDING, Status.DEAD]
    chosen = paging.Selection(statuses, counted[0].app if subscription else app, subscription)
    hides_revoked = not revoked and not chosen.app
    if hides_revoked and any(each.state is State.REVOKED for each in counted):
        counted = [each for each in counted if each.state is not State.REVOKED]
        chosen = chosen._replace(among=sorted({each.app for each in counted if any(each.tally)}))
    rows, more = paging.page(hub.queue, chosen, limit, before or "")
    totals = reduce(Counts.plus, hub.queue.count(counted), Counts())
    return DeliveryPage(*Totals.fields_of(totals), _describe(hub, rows), more)


@action(ADMINS, READING, identifier("app").optional(), _SUBSCRIPTION)
def count_deliveries(
    hub: Hub, who: Caller, *, app: str | None, subscription: int | None
) -> list[AppTotals]:
    """Count the pending and the dead deliveries of each app that has any, or has trouble."""
    chosen = _chosen(hub, app, subscription)
    by_app = defaultdict(list)
    for each, counts in zip(chosen, hub.queue.count(chosen), strict=True):
        by_app[each.app].append((each, counts))
    found = []
    for name, own in sorted(by_app.items()):
        totals = reduce(Counts.plus, (counts for _, counts in own))
        states = {_state_shown(hub, each) for each, _ in own} - {State.ACTIVE, State.REVOKED}
        if any(totals) or states:
            is_revoked = any(each.state is State.REVOKED for each, _ in own)
            found.append(AppTotals(*Totals.fields_of(totals), name, is_revoked, sorted(states)))
    return found


def _state_shown(hub: Hub, subscription: Subscription) -> str:
    is_blocked = (
        subscription.state is State.ACTIVE and hub.queue.wanted(subscription).matches_nothing
    )
    return "blocked" if is_blocked else subscription.state


@action(ADMINS, READING, whole("id").about("The event's id."))
def list_event_deliveries(hub: Hub, who: Caller, *, id: int) -> list[DeliveryView]:
    """List up to 50 of an event's deliveries that have failed."""
    return _describe(hub, hub.queue.deliveries.of_entries(hub.events.name, id, id, 50))


@action(ADMINS, CHANGING, _DELIVERY_ID)
def retry_delivery(hub: Hub, who: Caller, *, id: int) -> DeliveryView:
    """Send a dead or waiting delivery now, with a fresh schedule.

    If its subscription is paused or disabled, `next_at` is null, and it waits for that to resume.
    """
    queue = hub.queue
    if not 0 < id <= queue.deliveries.last_id():
        raise NotFound(f"There is no delivery {id}.", field="id")
    row = queue.deliveries.get(id)
    stored = queue.subscriptions.get_of_an_app(row.subscription) if row else None
    if not (row and stored):
        raise Conflict(
            f"Delivery {id} has arrived since, or was removed, so there is nothing to retry.",
            field="id",
        )
    require_active(require_app(hub, row.app))
    if reason := queue.open(stored).why_not_retryable(row):
        raise Conflict(f"Delivery {id} cannot be retried: {reason}.", field="id")
    retried = row.retried(REQUESTED)
    queue.change(stored.id, lambda ledger: ledger.put(row, retried))
    return _describe(hub, [retried])[0]


@action(ADMINS, CHANGING, _DELIVERY_ID)
async def retry_and_watch(hub: Hub, who: Caller, *, id: int) -> DeliveryView:
    """Retry a delivery, and wait a moment to say how that went."""
    retried = retry_delivery(hub, who, {"id": id})
    if retried.range or not retried.next_at:  # No single outcome is about to come.
        return replace(retried, last_error=None)
    for _ in range(round(WATCHED_FOR / WATCHED_EVERY)):
        await asyncio.sleep(WATCHED_EVERY)
        if not hub.queue.subscriptions.get(retried.subscription_id):
            break
        row = hub.queue.deliveries.get(id)
        if row is None:  # A success deletes the record.
            return replace(retried, status=Status.DONE, last_error=None)
        if row.attempt > retried.attempt or row.status is Status.DEAD:
            return _describe(hub, [row])[0]
    return replace(retried, last_error=None)


@action(ADMINS, CHANGING, APP_ID, _SUBSCRIPTION)
def retry_app_deliveries(hub: Hub, who: Caller, *, id: str, subscription: int | None) -> Retried:
    """Make all of an app's dead and waiting deliveries due now, with a fresh schedule.

    Its failing subscriptions are probed now too.
    """
    require_active(require_app(hub, id))
    chosen, now = _chosen(hub, id, subscription), hub.clock.now
    retried, notices = _count_retryable(hub, id, chosen)
    none_can_be_retried = bool(notices) and not retried

    def probe(ledger: Ledger) -> None:
        ledger.subscription = ledger.subscription.probed_by(now)

    def retry() -> int | None:
        for each in chosen:
            if each.state is State.FAILING:
                hub.queue.change(each.id, probe)
        return hub.jobs.start(Verb.RETRY, id, subscription or WHOLE_APP)

    job_goes_on_at = hub.db.transaction(retry) or now
    goes_on_at = max(job_goes_on_at, hub.queue.sends_at(payer_for_app(id), now))
    if not none_can_be_retried:
        affected = [each for each in chosen if subscription or any(each.tally)]
        notices += filter(None, map(listing.why_waiting, affected))
    if goes_on_at > now:
        notices.append(f"The budget holds some back until {format_time(goes_on_at)}.")
    return Retried(retried, listing.join_notices(*notices))


def _count_retryable(hub: Hub, app: str, chosen: list[Subscription]) -> tuple[int, list[str]]:
    """How many can be retried, and a sentence for each reason why others cannot."""
    ledgers = {each.id: hub.queue.open(each) for each in chosen}
    count, doubtful = hub.queue.deliveries.retry_candidates(app, list(ledgers), MAX_COUNTED)
    by_reason: Counter[str | None] = Counter()
    for row in doubtful:
        by_reason[ledgers[row.subscription].why_not_retryable(row)] += row.entries.matches
    count += by_reason.pop(None, 0)
    return count, [f"{left:,} cannot be retried: {why}." for why, left in by_reason.items()]


@action(ADMINS, CHANGING, APP_ID, _SUBSCRIPTION)
def clear_dead_deliveries(hub: Hub, who: Caller, *, id: str, subscription: int | None) -> Cleared:
    """Forget an app's dead deliveries, which can then not be retried."""
    is_revoked = require_app(hub, id).revoked_at is not None
    chosen = _chosen(hub, id, subscription)
    counts = hub.queue.count(chosen)

    def clear() -> None:
        for each, (_, dead) in zip(chosen, counts, strict=True):
            if dead.matches > each.tally.dead:
                # Some have expired and have no record yet. Any change makes one, to be cleared.
                hub.queue.change(each.id, lambda ledger: None)
        # Some of a revoked app's may still be stored as pending.
        only = None if is_revoked else Status.DEAD
        hub.jobs.start(Verb.REMOVE, id, subscription or WHOLE_APP, only=only)

    hub.db.transaction(clear)
    return Cleared(sum(each.dead.matches for each in counts))


def _chosen(hub: Hub, app: str | None, subscription: int | None) -> list[Subscription]:
    table = hub.queue.subscriptions
    if not subscription:
        return table.of(app) if app else table.all()
    if app:
        return [require_subscription(hub, app, subscription, field="subscription")]
    if found := table.get_of_an_app(subscription):
        return [found]
    raise NotFound(f"There is no subscription {subscription}.", field="subscription")


def _describe(hub: Hub, rows: list[Delivery]) -> list[DeliveryView]:
    return listing.describe_deliveries(hub.queue, hub.events, rows)
