"""The screen on which an admin approves or denies an OAuth client.

Only the admin's answer sends the browser to the client. An error never does, or anyone could
register a client and have relay redirect to it.
"""

from contextlib import suppress

from relay.actions import authorizing, finding
from relay.auth import credentials
from relay.base.errors import Conflict, Failure, Invalid, OAuthRefusal
from relay.base.web import Response
from relay.http.oauth import AUTHORIZE_PATH, require_oauth
from relay.http.page import signing_in
from relay.http.page.context import CONTENT_POLICY, PageContext, Rejected, redirect
from relay.http.page.submitting import as_typed
from relay.oauth.requests import read_authorization_request


async def authorize(page: PageContext) -> Response:
    """Serves the screen and its form, both of which have the client's request for their query."""
    require_oauth(page.hub.settings)
    is_answer = page.request.method == "POST"
    if is_answer:
        credentials.require_same_origin(page.request)
    try:
        query = read_authorization_request(page.request.query, page.request.origin).query
        if not page.may(authorizing.review_client):
            return signing_in.as_an_admin(page, then=f"{AUTHORIZE_PATH}?{query}")
        return await (_answer if is_answer else _ask)(page, query)
    except OAuthRefusal as refusal:
        return page.render("unconnected.html", 400, message=refusal.message)


async def _ask(page: PageContext, query: str, warned_of: str | None = None) -> Response:
    review = await page.call(authorizing.review_client, {"query": query})
    sources = []
    with suppress(Failure):  # They are only a hint.
        sources = [each.source for each in page.call(finding.list_sources).sources]
    response = page.render(
        "consent.html",
        path=AUTHORIZE_PATH,
        query=query,
        sources=sources,
        warned_of=warned_of,
        **review._asdict(),
    )
    # Browsers hold every redirect after a form to `form-action`, and relay cannot know where the
    # client's own redirects lead. So this screen goes without that one directive.
    response.headers["content-security-policy"] = CONTENT_POLICY
    return response


async def _answer(page: PageContext, query: str) -> Response:
    typed = page.request.form()
    if typed.pop("answer", None) != "approve":
        return redirect(await page.call(authorizing.deny_client, {"query": query}))
    warned_of = typed.pop("warned_of", None)
    given = as_typed(typed) | {"query": query}
    sources = given.get("sources")
    misspelt = page.unknown_sources(sources) if given.get("reads") == "named" else []
    try:
        # The browser leaves for the client, so a misspelt source cannot be mentioned afterwards.
        if misspelt and sources != warned_of:
            warned_of, advice = sources, "To keep it as it is, press Approve again."
            raise Invalid(" ".join([*misspelt, advice]), field="sources")
        return redirect(await page.call(authorizing.approve_client, given))
    except OAuthRefusal:
        raise
    except (Invalid, Conflict) as failure:
        page.rejected = Rejected(AUTHORIZE_PATH, typed, failure)
        return await _ask(page, query, warned_of)
