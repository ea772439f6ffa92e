"""Subscribing, and operating a subscription."""

from dataclasses import dataclass, replace
from functools import partial

from relay.actions.action import Accepted, Created, action
from relay.actions.announcing import announce
from relay.actions.principals import APP_ID, require_active, require_app
from relay.auth.callers import ADMINS, Caller, Tier
from relay.auth.registry import Principal
from relay.base import jsontext
from relay.base.conditions import Condition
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
from relay.base.logs import Log, last_before
from relay.base.records import OWN_SOURCE, SLACK_SOURCE, Draft
from relay.budget.rule import CHANGING, SAFETY, SAFETY_SCREEN
from relay.deliveries import upkeep
from relay.deliveries.delivery import Range
from relay.deliveries.destination import Destination
from relay.deliveries.formats import FORMATS, Outgoing
from relay.deliveries.guard import MAX_URL, check_destination
from relay.deliveries.jobs import Verb
from relay.deliveries.ledger import Ledger
from relay.deliveries.listing import (
    AttemptView,
    SubscriptionView,
    describe_attempt,
    describe_subscriptions,
    join_notices,
    why_waiting,
)
from relay.deliveries.subscription import State, Subscription, Topic, is_own_kind
from relay.hub import Hub
from relay.sources.api import KIND_FILTER, SOURCE_FILTER, WHERE, Q, identifier
from relay.sources.hooks import proof_headers
from relay.sources.own_headers import HEADERS, Headers
from relay.sources.slack import BELL_KIND_FILTER

MAX_SUBSCRIPTIONS = 20  # for each app

_SID = whole("sid").about("The subscription's id.")
_URL = text("url", MAX_URL).about("Where to post them: https, on a public host.")
_FROM = (
    whole("after").optional().about("Start after this event's id, or this bell's seq."),
    moment("since").optional().about("Start at this time, date or age, such as 2d."),
)


@dataclass(frozen=True)
class SubscriptionList:
    subscriptions: list[SubscriptionView]


@dataclass(frozen=True)
class SubscriptionPage(SubscriptionList):
    next: int | None


@dataclass(frozen=True)
class SubscriptionWithAttempts(SubscriptionView):
    attempts: list[AttemptView]


@action(
    ADMINS,
    CHANGING,
    APP_ID,
    SOURCE_FILTER.about("Only events from these sources, with commas. `slack` gives bells."),
    KIND_FILTER,
    Q,
    WHERE,
    choice("format", *FORMATS).optional("relay").about("`original` sends a hook's own requests."),
    _URL,
    HEADERS,
    *_FROM,
)
def subscribe(
    hub: Hub,
    who: Caller,
    *,
    id: str,
    source: frozenset[str] | None,
    kind: frozenset[str] | None,
    q: str | None,
    where: tuple[Condition, ...] | None,
    format: str,
    url: str,
    headers: Headers | None,
    after: int | None,
    since: Moment | None,
) -> Created[SubscriptionView] | SubscriptionView:
    """Subscribe an app to what is posted from now on, or from `after` or `since`.

    Give a source, a kind or both.
    """
    hub.sender.require_settings()
    topic = Topic.of(source, kind, q, where)
    _check_topic(hub, require_active(require_app(hub, id)), topic)
    destination = Destination(_checked(hub, url), format, headers or ())
    if FORMATS[format].sends_payloads and not (source and source <= hub.hook_sources.reserved):
        raise Invalid(f"The {format} format needs a hook's id as the source.", field="format")
    _check_headers(hub, topic, destination)
    starts_in_the_past = after is not None or since is not None
    if existing := hub.queue.subscriptions.find_alike(id, topic, destination.url):
        return _as_existing(hub, existing, destination, starts_in_the_past)
    if len(hub.queue.subscriptions.of(id)) >= MAX_SUBSCRIPTIONS:
        raise Conflict(f"{id} has {MAX_SUBSCRIPTIONS} subscriptions already. Remove one first.")

    log = hub.queue.logs[topic.log]
    new = Subscription(0, id, hub.clock.now, topic, destination, cursor=log.latest)
    if starts_in_the_past:
        new = new._replace(cursor=min(log.latest, _start(hub, new, after, since)))
    added = hub.queue.add(new)
    _announce(hub, who, "added", added)
    may_mean_a_hook = topic.where and not source and hub.hook_sources.reserved
    notice = "Without a source, it gets no hook's events. To get those, name the hook."
    return Created(_describe(hub, added, notice if may_mean_a_hook else None))


def _as_existing(
    hub: Hub, existing: Subscription, asked: Destination, starts_in_the_past: bool
) -> SubscriptionView:
    if existing.destination.format != asked.format:
        raise Conflict(
            f"{existing.app} has this subscription already, in another format. Remove that first.",
            field="format",
        )
    advice = []
    if starts_in_the_past:
        advice.append(f"To send from the past, use `relay subscriptions replay {existing.id}`.")
    if asked.headers and asked.headers != existing.destination.headers:
        advice.append(f"To replace its headers, use `relay subscriptions edit {existing.id}`.")
    exists = f"Subscription {existing.id} exists already, and nothing was changed."
    return _describe(hub, existing, " ".join([exists, *advice]) if advice else None)


@action(ADMINS, SAFETY_SCREEN, APP_ID)
def list_subscriptions(hub: Hub, who: Caller, *, id: str) -> SubscriptionList:
    """List an app's subscriptions."""
    require_app(hub, id)
    return SubscriptionList(describe_subscriptions(hub.queue, hub.queue.subscriptions.of(id)))


@action(
    ADMINS,
    SAFETY_SCREEN,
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
    found = hub.queue.subscriptions.newest_first(
        MAX_INTEGER if before is None else before, limit + 1, app, State(state) if state else None
    )
    described = describe_subscriptions(hub.queue, found[:limit])
    return SubscriptionPage(described, found[limit - 1].id if len(found) > limit else None)


@action(ADMINS, SAFETY_SCREEN, APP_ID, _SID)
def get_subscription(hub: Hub, who: Caller, *, id: str, sid: int) -> SubscriptionWithAttempts:
    """Get a subscription, with its last 20 attempts, newest first."""
    described = _describe(hub, require_subscription(hub, id, sid))
    attempts = [describe_attempt(each) for each in hub.queue.subscriptions.attempts(sid)]
    return SubscriptionWithAttempts(**vars(described), attempts=attempts)


@action(
    ADMINS,
    SAFETY,
    APP_ID,
    _SID,
    _URL.optional().about("Its backlog goes to the new one too. Another host drops its headers."),
    HEADERS.about("They replace those that it has."),
    flag("paused").optional().about("false also resumes one that is disabled."),
)
def edit_subscription(
    hub: Hub,
    who: Caller,
    *,
    id: str,
    sid: int,
    url: str | None,
    headers: Headers | None,
    paused: bool | None,
) -> SubscriptionView:
    """Change a subscription's URL or headers, or pause or resume it."""
    stored = _require_unrevoked(hub, id, sid)
    destination = _edited(hub, stored, url, headers)
    changes = {
        "edited": destination != stored.destination,
        "paused": paused is True and stored.state is not State.PAUSED,
        "resumed": paused is False and stored.is_stopped,
    }

    def apply(ledger: Ledger) -> None:
        if changes["edited"]:
            ledger.subscription = ledger.subscription.redirected(destination)
        if changes["paused"]:
            ledger.subscription = ledger.subscription._replace(state=State.PAUSED)
        if changes["resumed"]:
            ledger.subscription = ledger.subscription.resumed()

    def store() -> Subscription:
        saved = hub.queue.change(sid, apply)
        if saved.tally.pending and not paused:
            hub.jobs.start(Verb.EXPEDITE, id, sid)
        return saved

    saved = hub.db.transaction(store) if any(changes.values()) else stored
    for verb, is_changed in changes.items():
        if is_changed:
            _announce(hub, who, verb, saved)
    notices: list[str | None] = []
    if headers is None and stored.destination.headers and not destination.headers:
        notices.append(
            "Its headers were dropped, since the new URL is on another host. Give them again."
        )
    if paused is None:
        notices.append(why_waiting(saved))
    return _describe(hub, saved, *notices)


def _edited(
    hub: Hub, stored: Subscription, url: str | None, headers: Headers | None
) -> Destination:
    destination = stored.destination
    url = destination.url if url is None else _checked(hub, url)
    if url != destination.url:
        if hub.queue.subscriptions.find_alike(stored.app, stored.topic, url):
            raise Conflict(
                f"{stored.app} has a subscription like this at that URL already.", field="url"
            )
        destination = destination.moved(url)
    if headers is not None:
        destination = destination._replace(headers=headers)
        _check_headers(hub, stored.topic, destination)
    return destination


@action(ADMINS, CHANGING, APP_ID, _SID)
async def test_subscription(hub: Hub, who: Caller, *, id: str, sid: int) -> AttemptView:
    """Send a signed {"type":"test"} now, and answer with what came of it."""
    hub.sender.require_settings()
    tested = _require_unrevoked(hub, id, sid)
    webhook_id = f"msg_{hub.epochs.of_logs}_test_{hub.random.randbytes(8).hex()}"
    frame = jsontext.dump({"type": "test"})
    made = await hub.courier.attempt(Outgoing(tested, webhook_id, frame, None))

    def apply(ledger: Ledger) -> None:
        ledger.attempts.append(made)
        if not made.error:  # Only a real message ends an outage, but one may as well be tried now.
            ledger.subscription = ledger.subscription.probed_by(made.at)

    if hub.queue.subscriptions.get(sid):
        hub.queue.change(sid, apply)
    return describe_attempt(made)


@action(
    ADMINS,
    CHANGING,
    APP_ID,
    _SID,
    *_FROM,
    moment("until").optional().about("Only what came before this time, date or age."),
)
def replay_subscription(
    hub: Hub,
    who: Caller,
    *,
    id: str,
    sid: int,
    after: int | None,
    since: Moment | None,
    until: Moment | None,
) -> Accepted[SubscriptionView]:
    """Send again what matches, from an id or a time. What waits already is not sent twice."""
    stored = _require_unrevoked(hub, id, sid)
    if after is None and since is None:
        raise Invalid("Give after or since, to say where to replay from.", field="since")
    if since and until and until(hub.clock.now) <= since(hub.clock.now):
        raise Invalid("until must be later than since.", field="until")
    ledger = hub.queue.open(stored)
    end = last_before(ledger.log, until(hub.clock.now)) if until else ledger.log.latest
    asked = Range(_start(hub, stored, after, since), end, ledger.wanted)
    # What is past the cursor waits already, so only what lies before it is added.
    passed = asked._replace(through=min(end, ledger.backlog.after))
    # What a `where` can no longer judge has been accounted for, and stays as it is.
    spans = ledger.expiry.divide(passed).sendable

    def apply(span: Range, ledger: Ledger) -> None:
        ledger.release_from_ranges(span)
        ledger.add_pending(span)

    def store() -> None:
        for span in spans:
            hub.queue.change(sid, partial(apply, span))
            if any(stored.tally):
                hub.jobs.start(Verb.RELEASE, id, sid, span=span)

    hub.db.transaction(store)
    _announce(hub, who, "replayed", stored)
    saved = require_subscription(hub, id, sid)
    left_out = "Events whose payloads were erased cannot be judged, and are left out."
    notices = [left_out if ledger.unjudged_in(asked) else None]
    sendable = ledger.expiry.divide(asked).sendable
    if all(ledger.from_first_match(each).is_empty for each in sendable):
        notices.append("Nothing that can still be sent matches that.")
    else:
        notices.append(why_waiting(saved))
    return Accepted(_describe(hub, saved, *notices))


@action(ADMINS, SAFETY, APP_ID, _SID)
def unsubscribe(hub: Hub, who: Caller, *, id: str, sid: int) -> None:
    """Remove a subscription, and its deliveries with it."""
    stored = require_subscription(hub, id, sid)
    hub.db.transaction(lambda: upkeep.remove(hub.queue, hub.jobs, stored))
    _announce(hub, who, "removed", stored)


def _check_topic(hub: Hub, app: Principal, topic: Topic) -> None:
    as_app = Caller(Tier.APP, app.id, scope=app.scope)
    if topic.source is None and topic.kind is None:
        raise Invalid("Give a source, a kind or both.", field="source")
    if SLACK_SOURCE not in topic.sources:
        hub.scopes.require(as_app, hub.events.name, topic.filter.by_topic)
    elif topic.source != SLACK_SOURCE:
        raise Invalid("slack gives bells, so it needs a subscription of its own.", field="source")
    elif topic.q or topic.where:
        name = "q" if topic.q else "where"
        raise Invalid(f"{name} is for events. A bell has no content to filter on.", field=name)
    else:
        hub.scopes.require(as_app, hub.bells.name)
        read_fields([BELL_KIND_FILTER], {"kind": topic.kind})
    are_own = [is_own_kind(kind) for kind in topic.filter.kinds or ()]
    if topic.source is None and any(are_own) and not all(are_own):
        raise Invalid(
            "The kinds app and relay are relay's own. To mix them with others, name the sources.",
            field="source",
        )


def _start(hub: Hub, subscription: Subscription, after: int | None, since: Moment | None) -> int:
    """The seq to send after. It is never before what has expired."""
    if after is not None and since:
        raise Invalid("Give after or since, not both.", field="since")
    log: Log = hub.queue.logs[subscription.topic.log]
    asked = last_before(log, since(hub.clock.now)) if since else (after or 0)
    if log.restoration.holds_back(asked) or (since and log.restoration.hides_time_at(asked)):
        raise Conflict("An import has yet to restore those events. Replay them when it has ended.")
    expiry = hub.queue.expiry(subscription)
    return expiry.through if expiry.covers(asked) else asked


def _announce(hub: Hub, who: Caller, verb: str, subscription: Subscription) -> None:
    summary = f"{who.name} {verb} {subscription.app}'s subscription {subscription.id}"
    subject = f"Subscription {subscription.id}"
    data = {"app": subscription.app, "subscription_id": subscription.id}
    announce(hub, Draft(OWN_SOURCE, f"subscription.{verb}", subject, summary, data=data))


def _checked(hub: Hub, url: str) -> str:
    try:
        return check_destination(url, allow_private=hub.settings.allow_private_urls).url
    except ValueError as reason:
        raise Invalid(f"url {reason}.", field="url") from None


def _check_headers(hub: Hub, topic: Topic, destination: Destination) -> None:
    """An original request carries its sender's proof, which no header may overwrite."""
    if not FORMATS[destination.format].sends_payloads:
        return
    hooks = [hook for source, hook in hub.settings.hooks.items() if source in topic.sources]
    for hook in hooks:
        if clashes := proof_headers(hook).intersection(dict(destination.headers)):
            raise Invalid(
                f"headers must not have {min(clashes)}, which relay sets for this hook.",
                field="headers",
            )


def require_subscription(hub: Hub, app: str, sid: int, field: str = "sid") -> Subscription:
    subscription = hub.queue.subscriptions.get_of_an_app(sid)
    if subscription is None or subscription.app != app:
        raise NotFound(f"{app} has no subscription {sid}.", field=field)
    return subscription


def _require_unrevoked(hub: Hub, app: str, sid: int) -> Subscription:
    subscription = require_subscription(hub, app, sid)
    require_active(require_app(hub, app))
    return subscription


def _describe(hub: Hub, stored: Subscription, *notices: str | None) -> SubscriptionView:
    [described] = describe_subscriptions(hub.queue, [stored])
    return replace(described, notice=join_notices(*notices, described.notice))
