"""Serves a view. Whatever goes wrong is a page too."""

from inspect import isawaitable

from relay.auth.credentials import Accepts
from relay.base.errors import Failure, NotFound, Unauthorized, as_failure
from relay.base.web import Response
from relay.http.handler import Handler, InObject, InWorker
from relay.http.page import signing_in
from relay.http.page.context import PageContext, View


class Page(Handler):
    accepts = Accepts.LINKED_COOKIES

    def __init__(self, view: View, *, rate_limited: bool = True) -> None:
        self._view = view
        self.rate_limited = rate_limited

    def screen(self, call: InWorker) -> None:
        """A stranger gets the sign-in page, which the object renders."""

    async def serve(self, call: InObject) -> Response:
        page = PageContext(call.hub, call.who, call.request, call.in_path)
        try:
            return await self.respond(call, page)
        except Exception as error:
            return failed(page, as_failure(error))

    async def respond(self, call: InObject, page: PageContext) -> Response:
        self.recognise(call, page)
        response = self._view(page)
        return await response if isawaitable(response) else response

    def recognise(self, call: InObject, page: PageContext) -> None:
        try:
            self.identify(call, screened=False)
        finally:
            page.who = call.who  # The screen for a rate limit still shows who is signed in.


def failed(page: PageContext, failure: Failure) -> Response:
    page.rejected = None
    if isinstance(failure, Unauthorized):
        response = signing_in.required(page)
    else:
        response = page.render("failure.html", failure.status, failure=failure)
    response.headers |= failure.headers()
    return response


def _not_found(page: PageContext) -> Response:
    raise NotFound("There is nothing at this address.")


NOT_FOUND = Page(_not_found)
