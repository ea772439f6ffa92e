"""Adding and operating notifications. A chat is for admins, and a device is its owner's."""

import asyncio
from dataclasses import dataclass, replace

from relay.actions.action import Created, action
from relay.actions.announcing import announce
from relay.auth.callers import ADMINS, MEMBERS, Caller, Tier, authorise
from relay.base.conditions import Condition, parse_condition
from relay.base.errors import Conflict, Forbidden, Invalid, NotFound
from relay.base.fields import choice, flag, whole
from relay.base.records import OWN_SOURCE, SLACK_SOURCE, Draft
from relay.base.times import SECOND
from relay.budget.rule import CHANGING, FREE, SAFETY, SAFETY_SCREEN
from relay.deliveries import upkeep
from relay.deliveries.destination import Destination, Device, PushKeys, Recipient
from relay.deliveries.ledger import Ledger
from relay.deliveries.listing import AttemptView, describe_attempt, join_notices
from relay.deliveries.notifications import chats, pace
from relay.deliveries.notifications.listing import NotificationView, describe_notifications
from relay.deliveries.notifications.message import about_a_test
from relay.deliveries.notifications.notifier import PUSH, checked_url
from relay.deliveries.notifications.push import KEYS
from relay.deliveries.subscription import Audience, State, Subscription, Topic
from relay.hub import Hub
from relay.sources.api import KIND_FILTER, SOURCE_FILTER, WHERE, Q
from relay.sources.notifications import NAME, SECRET_URL
from relay.sources.own_headers import HEADERS, Headers

MAX_CHATS = 50
MAX_DEVICES_EACH = 5
MAX_DEVICES = 200  # The dispatcher keeps every filter in one row.

ALERTS = Topic(OWN_SOURCE, None, where=(parse_condition("alert=true"),))

_ID = whole("id").about("The notification's id.")
_KEYS = KEYS.optional().about("For push, as the browser's subscription gives them.")


@dataclass(frozen=True)
class Notifications:
    notifications: list[NotificationView]


@dataclass(frozen=True)
class NotificationWithAttempts(NotificationView):
    attempts: list[AttemptView]


@dataclass(frozen=True)
class PushKey:
    key: str


@action(MEMBERS, FREE)
def get_push_key(hub: Hub, who: Caller) -> PushKey:
    """Get the public key that a browser needs to subscribe to this relay's pushes."""
    return PushKey(hub.web_push.public_key)


@action(
    MEMBERS,
    CHANGING,
    SECRET_URL,
    choice("format", *chats.CHATS, PUSH).optional().about("Known services' hosts need none."),
    NAME,
    HEADERS,
    _KEYS,
    SOURCE_FILTER,
    KIND_FILTER,
    Q,
    WHERE,
)
def add_notification(
    hub: Hub,
    who: Caller,
    *,
    url: str,
    format: str | None,
    name: str | None,
    headers: Headers | None,
    keys: PushKeys | None,
    source: frozenset[str] | None,
    kind: frozenset[str] | None,
    q: str | None,
    where: tuple[Condition, ...] | None,
) -> Created[NotificationView] | NotificationView:
    """Have matching events sent to a chat or a device, as messages. Without a filter, alerts are.

    Users can add only devices, whose format is push.
    """
    if format != PUSH:
        authorise(who, ADMINS, hub.settings)
    hub.sender.require_settings()
    destination = _destination(hub, url, format, headers or ())
    topic = _topic(hub, who, Topic.of(source, kind, q, where))
    device = _device(hub, who, format, keys)
    owner = who.name if device else OWN_SOURCE
    recipient = Recipient(who.origin, name, device)
    if device:
        _remove_those_of_an_old_token(hub, owner)
    if existing := hub.queue.subscriptions.find_alike(owner, topic, destination.url):
        return _as_existing(hub, existing, destination, recipient)
    _require_room(hub, owner)
    new = Subscription(0, owner, hub.clock.now, topic, destination, hub.events.latest)
    added = hub.queue.add(new._replace(recipient=recipient))
    _announce(hub, who, "added", added)
    return Created(_describe(hub, added))


def _destination(hub: Hub, url: str, format: str | None, headers: Headers) -> Destination:
    try:
        url = checked_url(url, format, hub.settings)
    except ValueError as reason:
        raise Invalid(f"url {reason}.", field="url") from None
    format = format or chats.format_for(url)
    if not format:
        raise Invalid(
            f"relay does not know the service at {Destination(url).host}, so give its format: "
            f"{', '.join(chats.CHATS)}. Mattermost takes slack, and ntfy takes text.",
            field="format",
        )
    if format == PUSH and headers:
        raise Invalid("A device takes no headers.", field="headers")
    return Destination(url, format, headers)


def _topic(hub: Hub, who: Caller, asked: Topic) -> Topic:
    if SLACK_SOURCE in asked.sources:
        raise Invalid("slack gives bells, which have no text to tell anyone.", field="source")
    has_filter = any((asked.source, asked.kind, asked.q, asked.where))
    topic = asked if has_filter else ALERTS
    topic = topic._replace(audience=Audience.ADMIN if who.tier is Tier.ADMIN else Audience.USER)
    if not has_filter and who.scope and OWN_SOURCE not in who.scope.sources:
        raise Forbidden(
            f"Without a filter it would take relay's alerts, which are outside {who.name}'s scope. "
            "Choose a source.",
            field="source",
        )
    hub.scopes.require(who, topic.log, topic.filter)
    return topic


def _device(hub: Hub, who: Caller, format: str | None, keys: PushKeys | None) -> Device | None:
    if (format == PUSH) != bool(keys):
        raise Invalid("keys is required for the format push, and only for that.", field="keys")
    if keys is None:
        return None
    if not hub.sessions.lasts(who.name, who.fingerprint):
        raise Forbidden(
            "Of those who sign in by Cloudflare Access, only admins can have devices, since relay "
            "is not told when anyone else leaves. Sign in with a token of your own."
        )
    return Device(keys, who.fingerprint, who.session.key if who.session else None)


def _remove_those_of_an_old_token(hub: Hub, owner: str) -> None:
    """Each would be removed at its next message, and must not count against the limit till then."""
    own = hub.queue.subscriptions.notifications(owner)
    for each in filter(hub.notifier.has_lost_its_owner, own):
        _remove(hub, each)


def _require_room(hub: Hub, owner: str) -> None:
    table = hub.queue.subscriptions
    if owner == OWN_SOURCE:
        if len(table.notifications(owner)) >= MAX_CHATS:
            raise Conflict(f"There are {MAX_CHATS} notifications already. Remove one first.")
    elif len(table.notifications(owner)) >= MAX_DEVICES_EACH:
        raise Conflict(f"{owner} has {MAX_DEVICES_EACH} devices already. Remove one first.")
    elif sum(each.is_device for each in table.notifications()) >= MAX_DEVICES:
        raise Conflict(f"This relay has {MAX_DEVICES} devices already. An admin can remove some.")


def _as_existing(
    hub: Hub, existing: Subscription, asked: Destination, recipient: Recipient
) -> NotificationView:
    """A browser that asks again may have new keys, or a new sign-in."""
    if existing.destination.format != asked.format:
        raise Conflict(
            f"That is notification {existing.id} already, in another format. Remove that first.",
            field="format",
        )
    assert existing.recipient
    wanted = existing.recipient._replace(device=recipient.device)
    saved = _save(hub, existing, existing.destination, wanted, paused=None)
    notices = [f"Notification {saved.id} exists already."]
    if saved.is_stopped:
        notices.append(_how_to_resume(saved))
    has_other_headers = asked.headers and asked.headers != saved.destination.headers
    has_other_name = recipient.name not in (None, wanted.name)
    if has_other_headers or has_other_name:
        notices.append(f"To change its name or headers, use `relay notify edit {saved.id}`.")
    return _describe(hub, saved, *notices)


@action(MEMBERS, SAFETY_SCREEN)
def list_notifications(hub: Hub, who: Caller) -> Notifications:
    """List the notifications, oldest first. A user gets only their own devices."""
    found = hub.queue.subscriptions.notifications(None if who.tier is Tier.ADMIN else who.name)
    return Notifications(describe_notifications(hub.queue, found))


@action(MEMBERS, SAFETY_SCREEN, _ID)
def get_notification(hub: Hub, who: Caller, *, id: int) -> NotificationWithAttempts:
    """Get a notification, with its last 20 attempts, newest first."""
    described = _describe(hub, _require(hub, who, id))
    attempts = [describe_attempt(each) for each in hub.queue.subscriptions.attempts(id)]
    return NotificationWithAttempts(**vars(described), attempts=attempts)


@action(
    MEMBERS,
    SAFETY,
    _ID,
    SECRET_URL.optional().about("What waits goes to the new one. Another host drops its headers."),
    NAME,
    HEADERS.about("They replace those that it has."),
    _KEYS,
    flag("paused").optional().about("false also resumes one that is disabled."),
)
def edit_notification(
    hub: Hub,
    who: Caller,
    *,
    id: int,
    url: str | None,
    name: str | None,
    headers: Headers | None,
    keys: PushKeys | None,
    paused: bool | None,
) -> NotificationView:
    """Change a notification's URL, name or headers, or pause or resume it."""
    stored = _require(hub, who, id)
    assert stored.recipient
    recipient = stored.recipient._replace(name=name or stored.recipient.name)
    if stored.is_device and (url or keys) and not (url and who.name == stored.app):
        raise Forbidden("Only its owner can move a device, by giving its url and its keys.")
    if url or keys:
        recipient = recipient._replace(device=_device(hub, who, stored.destination.format, keys))
    destination = _edited(hub, stored, url, headers)
    saved = _save(hub, stored, destination, recipient, paused)
    if saved.state is not stored.state and paused is not None:
        _announce(hub, who, "paused" if paused else "resumed", saved)
    if destination != stored.destination:
        _announce(hub, who, "edited", saved)
    notices = []
    if headers is None and stored.destination.headers and not destination.headers:
        notices.append("Its headers were dropped, since the new URL is on another host.")
    if saved.is_stopped and paused is None:
        notices.append(_how_to_resume(saved))
    return _describe(hub, saved, *notices)


def _edited(
    hub: Hub, stored: Subscription, url: str | None, headers: Headers | None
) -> Destination:
    old = stored.destination
    if url is None and headers is None:
        return old
    new = _destination(hub, url or old.url, old.format, headers or ())
    if new.host != old.host and chats.format_for(new.url) not in (None, old.format):
        raise Invalid(
            f"That is another service, which does not take the format {old.format}. Add it anew.",
            field="url",
        )
    if new.url != old.url and hub.queue.subscriptions.find_alike(stored.app, stored.topic, new.url):
        raise Conflict("There is a notification like this at that URL already.", field="url")
    return new._replace(headers=old.moved(new.url).headers) if headers is None else new


def _save(
    hub: Hub,
    stored: Subscription,
    destination: Destination,
    recipient: Recipient,
    paused: bool | None,
) -> Subscription:
    """It writes nothing if nothing changes, as when the same one is added again."""

    def changed(notification: Subscription) -> Subscription:
        notification = notification._replace(recipient=recipient)
        if destination != stored.destination:
            notification = pace.afresh(notification.redirected(destination), hub.clock.now)
        if paused:
            return notification._replace(state=State.PAUSED)
        is_mended = notification.state is State.DISABLED and destination != stored.destination
        if is_mended or (paused is False and notification.is_stopped):
            return pace.afresh(notification.resumed(), hub.clock.now)
        return notification

    def apply(ledger: Ledger) -> None:
        ledger.subscription = changed(ledger.subscription)

    return stored if changed(stored) == stored else hub.queue.change(stored.id, apply)


@action(MEMBERS, CHANGING, _ID)
async def test_notification(hub: Hub, who: Caller, *, id: int) -> AttemptView:
    """Send a test message now, and answer with what came of it."""
    hub.sender.require_settings()
    await _wait_for_a_gap(hub, _require(hub, who, id))
    tested = _require(hub, who, id)
    assert tested.recipient
    if hub.notifier.has_lost_its_owner(tested):
        _remove(hub, tested)
        raise Conflict(f"Notification {id} has ended, since its owner is no longer let in.")
    made = await hub.notifier.attempt(tested, about_a_test(tested.recipient.origin), None)

    def apply(ledger: Ledger) -> None:
        ledger.attempts.append(made)
        # If it was edited meanwhile, the old destination's answer says nothing of the new one.
        if ledger.subscription.destination == tested.destination:
            ledger.subscription = pace.after_test(ledger.subscription, made)

    def store() -> None:
        upkeep.remove_if_ended(hub.queue, hub.jobs, hub.queue.change(id, apply))

    if hub.queue.subscriptions.get(id):
        hub.db.transaction(store)
    return describe_attempt(made)


async def _wait_for_a_gap(hub: Hub, notification: Subscription) -> None:
    """A test that followed a message within a second could be refused for that alone."""
    last = max((each.at for each in hub.queue.subscriptions.attempts(notification.id)), default=0)
    wait = last + pace.SHORTEST_GAP - hub.clock.now
    if wait > 0:
        await asyncio.sleep(min(wait, pace.SHORTEST_GAP) / SECOND)


@action(MEMBERS, SAFETY, _ID)
def remove_notification(hub: Hub, who: Caller, *, id: int) -> None:
    """Remove a notification. What waits for it is not sent."""
    stored = _require(hub, who, id)
    _remove(hub, stored)
    _announce(hub, who, "removed", stored)


def _remove(hub: Hub, stored: Subscription) -> None:
    hub.db.transaction(lambda: upkeep.remove(hub.queue, hub.jobs, stored))


def _require(hub: Hub, who: Caller, notification_id: int) -> Subscription:
    found = hub.queue.subscriptions.get(notification_id)
    if not (found and found.recipient and (who.tier is Tier.ADMIN or found.app == who.name)):
        raise NotFound(f"There is no notification {notification_id}.", field="id")
    return found


def _announce(hub: Hub, who: Caller, verb: str, notification: Subscription) -> None:
    """What people do with their own devices is no news, and users post no events."""
    if notification.app != who.name:
        subject, data = f"Notification {notification.id}", {"notification_id": notification.id}
        summary = f"{who.name} {verb} notification {notification.id}"
        announce(hub, Draft(OWN_SOURCE, f"notification.{verb}", subject, summary, data=data))


def _how_to_resume(stopped: Subscription) -> str:
    return f"It is {stopped.state}: `relay notify resume {stopped.id}` starts it again."


def _describe(hub: Hub, stored: Subscription, *notices: str) -> NotificationView:
    [described] = describe_notifications(hub.queue, [stored])
    return replace(described, notice=join_notices(*notices, described.notice))
