"""The pages, and signing in and out."""

from collections.abc import Mapping
from typing import NamedTuple

from relay import status
from relay.deliveries import actions as deliveries
from relay.doors.page.visit import Visit, redirect
from relay.errors import Failure, Unauthorized
from relay.events import actions as events
from relay.identity import actions as identity
from relay.identity import credentials, keys
from relay.jsontext import Json
from relay.times import DAY, SECOND
from relay.web import Response

EVENTS_PER_PAGE = 25
FAILURES_SHOWN = 20
SIGNED_IN_FOR = 30 * DAY


class Rejected(NamedTuple):
    """A form that failed, to be shown again as it was typed."""

    form: str
    values: Mapping[str, str]
    failure: Failure


def home(visit: Visit, rejected: Rejected | None = None) -> Response:
    if not visit.may(events.list_events):
        return sign_in_form(visit)
    asked = visit.request.parameters()
    filters = {name: asked.get(name, "").lower() or None for name in ("source", "kind")}
    before = asked.get("before")
    health = visit.call(status.health) if visit.may(status.health) else None
    return visit.render(
        "home.html",
        rejected.failure.status if rejected else 200,
        filters=filters,
        before=before,
        page=visit.call(
            events.list_events, {**filters, "before": before, "limit": EVENTS_PER_PAGE}
        ),
        resume={"after": visit.hub.events.latest, "epoch": visit.hub.epoch},
        sources=visit.call(events.list_sources)["sources"],
        hours=visit.call(events.count_recent_events),
        health=health,
        connected=visit.call(status.list_connected) if health else [],
        may_post=visit.may(events.post_event),
        admin=_admin_section(visit) if visit.may(identity.list_apps) else None,
        rejected=rejected,
    )


def _admin_section(visit: Visit) -> Json:
    apps = visit.call(identity.list_apps)["apps"]
    return {
        "apps": [
            app | visit.call(deliveries.list_subscriptions, {"id": app["id"]}) for app in apps
        ],
        "people": visit.call(identity.list_people)["people"],
        "queue": visit.call(deliveries.list_deliveries, {"limit": FAILURES_SHOWN}),
    }


def event(visit: Visit) -> Response:
    found = visit.call(events.get_event, visit.in_path)
    return visit.render("event.html", event=found, may_delete=visit.may(events.delete_event))


def failed(visit: Visit, failure: Failure) -> Response:
    if isinstance(failure, Unauthorized):
        response = visit.render("signin.html", failure.status, problem=None)
    else:
        response = visit.render("failure.html", failure.status, failure=failure)
    response.headers |= failure.headers()
    return response


def sign_in_form(visit: Visit) -> Response:
    return visit.render("signin.html", problem=None)


def sign_in(visit: Visit) -> Response:
    hub, request = visit.hub, visit.request
    credentials.require_same_origin(request)
    try:
        grant = credentials.grant_for(request.form().get("token", ""), hub.settings)
        hub.registry.identify(grant, request)
    except Unauthorized as failure:
        return visit.render("signin.html", failure.status, problem=failure.message)
    cookie = keys.cookie_for(grant, hub.clock() + SIGNED_IN_FOR, hub.settings)
    return _with_cookie(visit, redirect("/"), cookie)


def sign_out(visit: Visit) -> Response:
    credentials.require_same_origin(visit.request)
    return _with_cookie(visit, redirect("/"), "")


def signed_out(visit: Visit) -> Response:
    """For a credential that no longer counts."""
    response = visit.render("signin.html", 401, problem="That sign-in has ended. Sign in again.")
    return _with_cookie(visit, response, "")


def _with_cookie(visit: Visit, response: Response, cookie: str) -> Response:
    max_age = SIGNED_IN_FOR // SECOND if cookie else 0
    secure = "; Secure" if visit.request.origin.startswith("https:") else ""
    response.headers["set-cookie"] = (
        f"{credentials.COOKIE}={cookie}; Path=/; Max-Age={max_age}; HttpOnly; SameSite=Lax{secure}"
    )
    return response
