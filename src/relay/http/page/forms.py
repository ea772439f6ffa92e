"""The page's forms. Each hands what was typed to one action, and says what came of it."""

from collections.abc import Mapping

from relay.actions import deliveries, events, principals, subscriptions
from relay.base.jsontext import Json
from relay.deliveries.delivery import Status
from relay.deliveries.listing import AttemptView, DeliveryView, SubscriptionView
from relay.http.page import confirming, managing, timeline
from relay.http.page.submitting import Form, as_typed
from relay.http.page.templating import counted
from relay.sources.own_headers import headers_in


def _with_scope(typed: Mapping[str, str]) -> Json:
    """A scope with one list has an empty other list. "Post only" is a scope with both empty."""
    given = as_typed(typed)
    if given.pop("post_only", None) or "sources" in given or "channels" in given:
        return {"sources": "", "channels": ""} | given
    return given


def _new_scope(typed: Mapping[str, str]) -> Json:
    return _with_scope(typed) or {"unscoped": True}


def tested(attempt: AttemptView) -> str:
    if attempt.error:
        return f"The test failed: {attempt.error}."
    return f"The test arrived: HTTP {attempt.status} in {attempt.duration_ms:,} ms."


def _retried(delivery: DeliveryView) -> str:
    which = f"The delivery of event {delivery.event_id}" if delivery.event_id else "That delivery"
    if delivery.status is Status.DONE:
        return f"{which} arrived."
    if delivery.last_error:
        return f"{which} failed again: {delivery.last_error}."
    if delivery.next_at:
        return f"{which} is being retried."
    return f"{which} waits for Resume, since its subscription is stopped."


def _retrying(result: deliveries.Retried) -> str:
    count = counted(result.retried, "delivery")
    if result.notice:
        return f"{count} will be retried. {result.notice}" if result.retried else result.notice
    if not result.retried:
        return "No failed delivery was left to retry. Anything that waits is being tried now."
    return f"Retrying {count}."


def _subscribed(new: SubscriptionView) -> str:
    return new.notice or f"Subscription {new.id} is in place."


def _edited(edited: SubscriptionView) -> str:
    if edited.blocked:  # Its screen says why.
        return f"Saved subscription {edited.id}, which its app's scope still blocks."
    notice = f"{edited.notice} " if edited.notice else ""
    return f"{notice}Subscription {edited.id} is {edited.state}, and goes to {edited.url}"


def _replaying(replayed: SubscriptionView) -> str:
    count = counted(replayed.pending, "delivery", more=replayed.pending_more)
    if replayed.notice:
        return f"{count} to send. {replayed.notice}"
    return f"Replaying: {count} to send."


def with_headers(typed: Mapping[str, str]) -> Json:
    """As `as_typed`, for a form whose `headers` field has one header on each line."""
    given = as_typed(typed)
    if "headers" in given:
        given["headers"] = headers_in(given["headers"].splitlines())
    return given


POST_EVENT = Form(
    events.post_event, lambda new: f"Posted event {new.parse().id}.", timeline.timeline
)
DELETE_EVENT = Form(events.delete_event, lambda _: "Deleted the event.", confirming.delete_event)

REGISTER_APP = Form(
    principals.register_app, lambda app: f"Registered {app.id}.", managing.apps, _with_scope
)
SCOPE_APP = Form(
    principals.scope_app,
    lambda app: f"Saved {app.id}'s scope.",
    managing.app,
    _new_scope,
    confirming.narrow_scope,
)
ROTATE_APP = Form(
    principals.rotate_app, lambda app: f"Rotated {app.id}'s key.", confirming.rotate_app
)
REVOKE_APP = Form(principals.revoke_app, lambda app: f"Revoked {app.id}.", confirming.revoke_app)

REGISTER_PERSON = Form(
    principals.register_person, lambda new: f"Registered {new.id}.", managing.people, _with_scope
)
SCOPE_PERSON = Form(
    principals.scope_person, lambda them: f"Saved {them.id}'s scope.", managing.person, _new_scope
)
ROTATE_PERSON = Form(
    principals.rotate_person, lambda them: f"Rotated {them.id}'s token.", confirming.rotate_person
)
REVOKE_PERSON = Form(
    principals.revoke_person, lambda them: f"Revoked {them.id}.", confirming.revoke_person
)

SUBSCRIBE = Form(subscriptions.subscribe, _subscribed, managing.app, with_headers)
EDIT = Form(subscriptions.edit_subscription, _edited, managing.subscription)
REPLACE_HEADERS = Form(
    subscriptions.edit_subscription,
    lambda edited: (
        f"Subscription {edited.id} sends {counted(len(edited.headers), 'header')} of its own."
    ),
    managing.subscription,
    lambda typed: {"headers": {}} | with_headers(typed),
)
TEST = Form(subscriptions.test_subscription, tested)
REPLAY = Form(subscriptions.replay_subscription, _replaying, managing.subscription)
UNSUBSCRIBE = Form(
    subscriptions.unsubscribe, lambda _: "Removed the subscription.", confirming.unsubscribe
)

RETRY = Form(deliveries.retry_and_watch, _retried)
RETRY_ALL = Form(deliveries.retry_app_deliveries, _retrying)
CLEAR = Form(
    deliveries.clear_dead_deliveries,
    lambda result: f"Clearing {counted(result.cleared, 'dead delivery')}.",
    confirming.clear,
)
