"""The screens that only admins have."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from relay.actions import deliveries as delivering
from relay.actions import principals, signing_in, subscriptions
from relay.base.errors import TooManyRequests
from relay.base.web import Response
from relay.http.page.context import PageContext

PRINCIPALS_PER_PAGE = 50
DELIVERIES_PER_PAGE = 25

P = TypeVar("P", principals.App, principals.Person)


def apps(page: PageContext) -> Response:
    shown, more = _paged(page, page.call(principals.list_apps).apps)
    totals = None
    with suppress(TooManyRequests):  # This screen must still lead to Revoke.
        totals = {each.app: each for each in page.call(delivering.count_deliveries)}
    return page.render("apps.html", apps=shown, more=more, totals=totals)


def app(page: PageContext) -> Response:
    return page.render(
        "app.html",
        app=page.call(principals.get_app, page.in_path),
        subscriptions=page.call(subscriptions.list_subscriptions, page.in_path).subscriptions,
    )


def subscription(page: PageContext) -> Response:
    return page.render(
        "subscription.html",
        subscription=page.call(subscriptions.get_subscription, page.in_path),
        app=page.call(principals.get_app, {"id": page.in_path["id"]}),
    )


def deliveries(page: PageContext) -> Response:
    filters = {name: page.asked.get(name) for name in ("app", "subscription", "status")}
    before = page.asked.get("before")
    asked = filters | {"before": before, "revoked": False, "limit": DELIVERIES_PER_PAGE}
    return page.render(
        "deliveries.html",
        filters=filters,
        before=before,
        listed=page.call(delivering.list_deliveries, asked),
        totals=page.call(delivering.count_deliveries),
    )


def people(page: PageContext) -> Response:
    shown, more = _paged(page, page.call(principals.list_people).people)
    access_admins = page.call(signing_in.list_access_admins).admins
    return page.render("people.html", people=shown, more=more, access_admins=access_admins)


def person(page: PageContext) -> Response:
    return page.render("person.html", person=page.call(principals.get_person, page.in_path))


def _paged(page: PageContext, listed: Sequence[P]) -> tuple[list[P], str | None]:
    """One page, sorted by id with the revoked last, and the id at which the next page starts."""
    ordered = sorted(listed, key=lambda each: (each.revoked_at is not None, each.id))
    ids = [each.id for each in ordered]
    start = ids.index(page.asked["from"]) if page.asked.get("from") in ids else 0
    end = start + PRINCIPALS_PER_PAGE
    return ordered[start:end], ids[end] if end < len(ids) else None
