"""The sign-in screen, and the cookie."""

import re

from relay.actions import signing_in
from relay.auth import credentials
from relay.base.errors import Unauthorized
from relay.base.times import SECOND
from relay.base.web import Response
from relay.http.page.context import PageContext, redirect


def form(page: PageContext) -> Response:
    return _form(page, 200, page.back)


def required(page: PageContext, status: int = 401, *, then: str | None = None) -> Response:
    """In place of a screen, which signing in then leads to."""
    ended = credentials.cookie_in(page.request) and not page.who.name
    problem = "That sign-in has ended. Sign in again." if ended else None
    return _form(page, status, then or page.here, problem)


def as_an_admin(page: PageContext, *, then: str) -> Response:
    """Someone who is signed in with a lower tier can change to an admin's token, and go on."""
    if not page.who.name:
        return required(page, then=then)
    return _form(
        page, 403, then, f"Only an admin can approve a client, and {page.who.name} is not."
    )


def by_token(page: PageContext) -> Response:
    credentials.require_same_origin(page.request)
    try:
        signed_in = signing_in.sign_in(page.hub, page.request.form().get("token", ""), page.request)
    except Unauthorized as failure:
        return _form(page, failure.status, page.back, failure.message, wrong_token=True)
    return _begin(page, signed_in)


async def by_access(page: PageContext) -> Response:
    assertion = page.request.header("cf-access-jwt-assertion")
    try:
        return _begin(page, await signing_in.sign_in_by_access(page.hub, assertion))
    except Unauthorized as failure:
        return _form(page, failure.status, page.back, failure.message)


def sign_out(page: PageContext) -> Response:
    credentials.require_same_origin(page.request)
    signing_in.sign_out(page.hub, page.who)
    return _with_cookie(page, redirect("/"), "", 0)


def _begin(page: PageContext, signed_in: signing_in.SignedIn) -> Response:
    # The browser is about to forget the cookie that it has.
    signing_in.sign_out(page.hub, page.who, keeps_devices=signed_in.name == page.who.name)
    lasts = signed_in.expires_at - page.hub.clock.now
    # A download leaves the screen as it is, so signing in must lead to a screen.
    then = re.sub(r"^(/events/[0-9]+)/data$", r"\1?download=data", page.back)
    return _with_cookie(page, redirect(then), signed_in.cookie, lasts // SECOND)


def _with_cookie(page: PageContext, response: Response, value: str, max_age: int) -> Response:
    name = credentials.cookie_name(page.request)
    secure = "; Secure" if page.request.origin.startswith("https:") else ""
    attributes = f"Path=/; Max-Age={max_age}; HttpOnly; SameSite=Lax{secure}"
    response.headers["set-cookie"] = f"{name}={value}; {attributes}"
    return response


def _form(
    page: PageContext,
    status: int,
    then: str,
    problem: str | None = None,
    *,
    wrong_token: bool = False,
) -> Response:
    has_access = bool(page.hub.settings.working_access)
    return page.render(
        "signin.html",
        status,
        back=then,
        problem=problem,
        wrong_token=wrong_token,
        has_access=has_access,
    )
