"""The question before each thing that cannot be undone. It names what will be lost."""

from collections.abc import Mapping

from relay.actions import deliveries, events, principals, subscriptions
from relay.base.jsontext import Json
from relay.base.web import Response
from relay.http.page.context import PageContext
from relay.http.page.templating import counted


def delete_event(page: PageContext) -> Response:
    page.require(events.delete_event)
    event = page.call(events.get_event, page.in_path).parse()
    return ask(
        page,
        "Delete",
        f"event {event.id}, {_isolated(event.subject)}",
        "It is deleted for good, and any delivery of it that has not arrived is dropped.",
    )


def rotate_app(page: PageContext) -> Response:
    return ask(
        page,
        "Rotate",
        f"the key of {_app(page)}",
        "Its old key stops working at once. Deliveries are signed with both for a day.",
    )


def revoke_app(page: PageContext) -> Response:
    own = page.call(subscriptions.list_subscriptions, page.in_path).subscriptions
    pending, more = sum(each.pending for each in own), any(each.pending_more for each in own)
    consequence = "It is shut out for good, and its id stays taken."
    return ask(page, "Revoke", _app(page), consequence, _lost(pending, more, "waiting"))


def narrow_scope(page: PageContext, given: Json) -> Response | None:
    preview = page.call(principals.preview_scope, given)
    if not (preview.dying or preview.dying_more):
        return None
    dying = counted(preview.dying, "waiting delivery", preview.dying_more)
    return ask(
        page,
        "Narrow",
        f"the scope of {_app(page)}",
        "You can widen it again later, and then retry what died.",
        f"{dying} will be dead, as outside the app's scope.",
        fields=page.request.form() | {"confirmed": "yes"},
    )


def clear(page: PageContext) -> Response:
    subscription = page.asked.get("subscription")
    given = {"app": page.in_path["id"], "subscription": subscription}
    totals = page.call(deliveries.count_deliveries, given)
    dead = counted(sum(each.dead for each in totals), "dead delivery")
    whose = f"{_app(page)}'s subscription {subscription}" if subscription else _app(page)
    consequence = "They cannot be retried afterwards."
    fields = {"subscription": subscription or ""}
    return ask(page, "Clear", f"{dead} of {whose}", consequence, fields=fields)


def rotate_person(page: PageContext) -> Response:
    consequence = "The old token stops working at once, with its streams and sign-ins."
    return ask(page, "Rotate", f"the token of {_person(page)}", consequence, _yourself(page))


def revoke_person(page: PageContext) -> Response:
    consequence = "They are shut out for good, and their id stays taken."
    return ask(page, "Revoke", _person(page), consequence, _yourself(page))


def unsubscribe(page: PageContext) -> Response:
    found = page.call(subscriptions.get_subscription, page.in_path)
    sent = f"{found.kind or 'everything'} from {found.source or 'every source'}"
    return ask(
        page,
        "Remove",
        f"{found.app}'s subscription {found.id}",
        f"It sends {sent} to {found.url}",
        _lost(found.pending, found.pending_more, "waiting"),
        _lost(found.dead, found.dead_more, "dead"),
    )


def ask(
    page: PageContext,
    verb: str,
    what: str,
    consequence: str,
    *warnings: str,
    fields: Mapping[str, str] | None = None,
) -> Response:
    """Show the question. `fields` are sent again, hidden, with the form that confirms it."""
    return page.render(
        "confirm.html",
        path=page.request.path,
        verb=verb,
        what=what,
        consequence=consequence,
        warnings=[*filter(None, warnings)],
        fields={
            name: text for name, text in (fields or {}).items() if name not in ("once", "back")
        },
    )


def _app(page: PageContext) -> str:
    app = page.call(principals.get_app, page.in_path)
    return app.id if app.name == app.id else f"{_isolated(app.name)} ({app.id})"


def _person(page: PageContext) -> str:
    person = page.call(principals.get_person, page.in_path)
    return f"{person.id} ({person.tier})"


def _yourself(page: PageContext) -> str:
    return "This is you. You will be signed out." if page.in_path["id"] == page.who.name else ""


def _lost(count: int, more: bool, which: str) -> str:
    lost = counted(count, f"{which} delivery", more)
    return f"Its {lost} will never be sent." if count or more else ""


def _isolated(text: str) -> str:
    """Isolate a text, so that one that runs right to left cannot reorder the sentence."""
    return f"\u2068{text}\u2069"
