"""Subscribing, and operating a subscription."""

from dataclasses import dataclass, replace

from relay.actions.action import Accepted, Created, action
from relay.actions.announcing import announce
from relay.actions.principals import APP_ID, require_active, require_app
from relay.actions.sending import attempt
from relay.auth.callers import ADMINS, Caller, Tier
from relay.auth.registry import Principal
from relay.base import jsontext
from relay.base.errors import Conflict, Invalid, NotFound
from relay.base.fields import (
    LIMIT,
    MAX_INTEGER,
    Moment,
    choice,
    flag,
    moment,
    read_fields,
    text,
    whole,
)
from relay.base.logs import Filter, last_before
from relay.base.records import OWN_SOURCE, SLACK_SOURCE, Draft
from relay.deliveries import listing
from relay.deliveries.guard import MAX_URL, check_destination
from relay.deliveries.jobs import Verb
from relay.deliveries.lifecycle import State, Subscription
from relay.deliveries.listing import describe_attempt, describe_subscription
from relay.hub import Hub
from relay.sources.api import KIND, MAX_KIND, identifier
from relay.sources.slack import BELL_KIND_FILTER
from relay.store.budget import Priority

MAX_SUBSCRIPTIONS = 20  # for each app
COUNTED_AT_ONCE = 20_000  # of a replay's backlog. The rest is counted as it is sent.

_SID = whole("sid").about("The subscription's id.")
_URL = text("url", MAX_URL).about("Where to post them: https, on a public host.")
_FROM = (
    whole("after").optional().about("Start after this event's id, or this bell's seq."),
    moment("since").optional().about("Start at this time, date or age, such as 2d."),
)

Since = Moment | None


@dataclass(frozen=True)
class Subscriptions:
    subscriptions: list[listing.Subscription]


@dataclass(frozen=True)
class SubscriptionPage(Subscriptions):
    next: int | None


@dataclass(frozen=True)
class SubscriptionWithAttempts(listing.Subscription):
    attempts: list[listing.Attempt]


@action(
    ADMINS,
    APP_ID,
    identifier("source").optional().about("Only events from this source. `slack` gives bells."),
    text("kind", MAX_KIND)
    .optional()
    .about("This kind and those under it. For bells, several with commas."),
    choice("format", "relay", "original")
    .optional("relay")
    .about("`original` sends a hook's own requests."),
    _URL,
    *_FROM,
)
def subscribe(
    hub: Hub,
    who: Caller,
    *,
    id: str,
    source: str | None,
    kind: str | None,
    format: str,
    url: str,
    after: int | None,
    since: Since,
) -> Created[listing.Subscription] | listing.Subscription:
    """Subscribe an app to what is posted from now on, or from `after` or `since`.

    Give a source, a kind or both.
    """
    hub.require_delivery_settings()
    app, original = require_active(require_app(hub, id)), format == "original"
    topic, url = _topic_for(hub, app, source, kind), _checked(hub, url)
    if original and source not in hub.hook_sources.reserved:
        raise Invalid("The original format needs a hook's id as the source.", field="format")
    existing = hub.queue.subscriptions.of(id)
    for each in existing:
        if (each.topic, each.url) == (topic, url):
            if each.original != original:
                raise Conflict(
                    f"{id} has this subscription already, in the other format. Remove that first.",
                    field="format",
                )
            return _describe(hub, each)
    if len(existing) >= MAX_SUBSCRIPTIONS:
        raise Conflict(f"{id} has {MAX_SUBSCRIPTIONS} subscriptions already. Remove one first.")
    hub.budget.require_writes(who.name, Priority.LAST_REFUSED)

    def add() -> Subscription:
        stored = hub.queue.subscriptions.add(id, topic, url, hub.clock.now)
        latest = hub.queue.logs[stored.log].latest
        new = replace(stored, original=original, cursor=latest, counted=latest)
        if after is not None or since:
            new = _rewound(hub, who, new, after, since)
        hub.queue.interrupt()
        return hub.queue.save(stored, new)

    return Created(_changed(hub, who, "added", hub.db.transaction(add)))


@action(ADMINS, APP_ID)
def list_subscriptions(hub: Hub, who: Caller, *, id: str) -> Subscriptions:
    """List an app's subscriptions."""
    require_app(hub, id)
    hub.budget.require_reads(who.name)
    return Subscriptions([_describe(hub, each) for each in hub.queue.subscriptions.of(id)])


@action(
    ADMINS,
    identifier("app").optional().about("Only this app's."),
    choice("state", *(state.value for state in State if state is not State.REVOKED)).optional(),
    LIMIT,
    whole("before").optional().about("Only ids below this. Pass `next` here to go on."),
)
def list_all_subscriptions(
    hub: Hub, who: Caller, *, app: str | None, state: str | None, limit: int, before: int | None
) -> SubscriptionPage:
    """List every app's subscriptions, newest first."""
    if app:
        require_app(hub, app, field="app")
    hub.budget.require_reads(who.name)
    found = hub.queue.subscriptions.newest_first(
        MAX_INTEGER if before is None else before, limit + 1, app, State(state) if state else None
    )
    described = [_describe(hub, each) for each in found[:limit]]
    return SubscriptionPage(described, found[limit - 1].id if len(found) > limit else None)


@action(ADMINS, APP_ID, _SID)
def get_subscription(hub: Hub, who: Caller, *, id: str, sid: int) -> SubscriptionWithAttempts:
    """Get a subscription, with its last 20 attempts, newest first."""
    stored = _require(hub, id, sid)
    hub.budget.require_reads(who.name)
    described = _describe(hub, stored)
    attempts = [describe_attempt(each) for each in hub.queue.subscriptions.attempts(sid)]
    return SubscriptionWithAttempts(**vars(described), attempts=attempts)


@action(
    ADMINS,
    APP_ID,
    _SID,
    _URL.optional().about("Its backlog goes to the new one too."),
    flag("paused").optional().about("false also resumes one that is disabled."),
)
def edit_subscription(
    hub: Hub, who: Caller, *, id: str, sid: int, url: str | None, paused: bool | None
) -> listing.Subscription:
    """Change a subscription's URL, or pause or resume it."""
    stored = _require_unrevoked(hub, id, sid)
    new, verbs = hub.queue.current(stored), []
    if url is not None and (url := _checked(hub, url)) != stored.url:
        if any(
            (each.topic, each.url) == (stored.topic, url) for each in hub.queue.subscriptions.of(id)
        ):
            raise Conflict(f"{id} has a subscription like this at that URL already.", field="url")
        new, verbs = replace(new, url=url, probe_at=hub.clock.now), ["edited"]
    if paused and stored.state is not State.PAUSED:
        new, verbs = replace(new, state=State.PAUSED), [*verbs, "paused"]
    elif paused is False and stored.state in (State.PAUSED, State.DISABLED):
        new, verbs = replace(new, state=State.ACTIVE, failures=0), [*verbs, "resumed"]
    if set(verbs) - {"paused"}:
        hub.budget.require_writes(who.name, Priority.LAST_REFUSED)

    def store() -> Subscription:
        hub.queue.interrupt()
        saved = hub.queue.save(stored, new)
        if saved.pending and not paused:
            hub.jobs.start(Verb.HASTEN, id, sid)
        return saved

    if verbs:
        new = hub.db.transaction(store)
    for verb in verbs:
        _changed(hub, who, verb, new)
    return describe_subscription(new)


@action(ADMINS, APP_ID, _SID)
async def test_subscription(hub: Hub, who: Caller, *, id: str, sid: int) -> listing.Attempt:
    """Send a signed {"type":"test"} now, and answer with what came of it."""
    hub.require_delivery_settings()
    hub.budget.require_writes(who.name, Priority.LAST_REFUSED)
    subscription = _require_unrevoked(hub, id, sid)
    message_id = f"msg_{hub.epochs.of_logs}_test_{hub.random.randbytes(8).hex()}"
    made = await attempt(hub, subscription, message_id, jsontext.dump({"type": "test"}), None)

    def record() -> None:
        if stored := hub.queue.subscriptions.get(sid):
            new = hub.queue.current(stored)
            # Only a real message ends an outage, but one may as well be tried now.
            new = new if made.error else replace(new, probe_at=min(new.probe_at, made.at))
            hub.queue.save(stored, new, attempts=[made])

    hub.db.transaction(record)
    hub.plan()
    return describe_attempt(made)


@action(ADMINS, APP_ID, _SID, *_FROM)
def replay_subscription(
    hub: Hub, who: Caller, *, id: str, sid: int, after: int | None, since: Since
) -> Accepted[listing.Subscription]:
    """Send again what matches, from an id or a time."""
    stored = _require_unrevoked(hub, id, sid)
    if after is None and since is None:
        raise Invalid("Give after or since, to say where to replay from.", field="since")
    hub.budget.require_writes(who.name, Priority.LAST_REFUSED)
    new = _rewound(hub, who, hub.queue.current(stored), after, since)

    def store() -> Subscription:
        hub.queue.interrupt()
        return hub.queue.save(stored, new)

    return Accepted(_changed(hub, who, "replayed", hub.db.transaction(store)))


@action(ADMINS, APP_ID, _SID)
def unsubscribe(hub: Hub, who: Caller, *, id: str, sid: int) -> None:
    """Remove a subscription, and its deliveries with it."""
    stored = _require(hub, id, sid)

    def remove() -> None:
        hub.queue.subscriptions.remove(sid)
        hub.queue.interrupt(removed=sid)
        hub.jobs.start(Verb.REMOVE, id, sid)

    hub.db.transaction(remove)
    _changed(hub, who, "removed", stored)


def _topic_for(hub: Hub, app: Principal, source: str | None, kind: str | None) -> str:
    as_app = Caller(Tier.APP, app.id, scope=app.scope)
    if source is None and kind is None:
        raise Invalid("Give a source, a kind or both.", field="source")
    if source != SLACK_SOURCE:
        hub.scopes.require(as_app, hub.events.name, Filter.of(source, None))
        return f"{source or ''}/{read_fields([KIND.optional()], {'kind': kind})['kind'] or ''}"
    hub.scopes.require(as_app, hub.bells.name)
    kinds = read_fields([BELL_KIND_FILTER], {"kind": kind})["kind"]
    return f"{source}/{','.join(sorted(kinds or ()))}"


def _rewound(
    hub: Hub, who: Caller, current: Subscription, after: int | None, since: Since
) -> Subscription:
    """Never forwards, which would skip what is pending."""
    if after is not None and since:
        raise Invalid("Give after or since, not both.", field="since")
    hub.budget.require_reads(who.name)
    log, now = hub.queue.logs[current.log], hub.clock.now
    start = max(last_before(log, since(now)) if since else after or 0, log.expired_through(now))
    restoration = hub.events.restoration
    if log is hub.events and (
        restoration.holds_back(start) or (since and restoration.hides_time_at(start))
    ):
        raise Conflict("An import has yet to restore those events. Replay them when it has ended.")
    if start >= current.cursor:
        return current
    rewound = replace(
        current,
        cursor=start,
        counted=start,
        backlog=0,
        reached=max(current.reached, current.cursor),
    )
    return hub.queue.counted(rewound, COUNTED_AT_ONCE)


def _changed(hub: Hub, who: Caller, verb: str, subscription: Subscription) -> listing.Subscription:
    summary = f"{who.name} {verb} {subscription.app}'s subscription {subscription.id}"
    subject = f"Subscription {subscription.id}"
    data = {"app": subscription.app, "subscription_id": subscription.id}
    announce(hub, Draft(OWN_SOURCE, f"subscription.{verb}", subject, summary, data=data))
    hub.plan()
    return describe_subscription(subscription)


def _checked(hub: Hub, url: str) -> str:
    try:
        return check_destination(url, allow_private=hub.settings.allow_private_urls).url
    except ValueError as reason:
        raise Invalid(f"url {reason}.", field="url") from None


def _require(hub: Hub, app: str, sid: int) -> Subscription:
    subscription = hub.queue.subscriptions.get(sid)
    if subscription is None or subscription.app != app:
        raise NotFound(f"{app} has no subscription {sid}.", field="sid")
    return subscription


def _require_unrevoked(hub: Hub, app: str, sid: int) -> Subscription:
    subscription = _require(hub, app, sid)
    require_active(require_app(hub, app))
    return subscription


def _describe(hub: Hub, stored: Subscription) -> listing.Subscription:
    return describe_subscription(hub.queue.current(stored))
