"""Serves a form: it acts once, says what it did, and returns to where it began."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from relay.actions import sent_forms
from relay.actions.action import Action, finished, value_of
from relay.base.errors import Conflict, Failure, Forbidden, Gone, TooManyRequests, Unauthorized
from relay.base.jsontext import Json
from relay.base.web import Response
from relay.http.handler import InObject
from relay.http.page.context import PageContext, Rejected, redirect
from relay.http.page.handler import Page
from relay.http.page.templating import url
from relay.store.sent_forms import SentForm


def as_typed(typed: Mapping[str, str]) -> Json:
    """A form's fields, as an action takes them."""
    # These are lowercase by rule, and a phone's keyboard capitalises them.
    lowercase = ("id", "source", "sources", "kind")
    given: Json = {
        name: text.lower() if name in lowercase else text for name, text in typed.items()
    }
    if "where" in typed:
        given["where"] = lines_in(typed["where"])
    return given


def lines_in(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]


@dataclass(frozen=True)
class Form:
    action: Action[object]
    says: Callable[[Any], str]  # what it did, given the action's result
    screen: Callable[[PageContext], Response] | None = None  # where it is shown if it is rejected
    read: Callable[[Mapping[str, str]], Json] = as_typed
    # A question to show first, given the action's fields, if it would lose something.
    asks: Callable[[PageContext, Json], Response | None] | None = None


class Submission(Page):
    def __init__(self, form: Form) -> None:
        self._form = form

    async def respond(self, call: InObject, page: PageContext) -> Response:
        hub, typed = page.hub, page.request.form()
        typed.pop("back", None)
        is_confirmed = typed.pop("confirmed", None)
        # A form without `once` is never taken for a repeat.
        once = typed.pop("once", "") or hub.random.randbytes(12).hex()
        key = sent_forms.key_of(page.request, once)
        async with hub.sent_forms.lock(key):
            if sent := hub.sent_forms.get(key):
                return self._again(call, page, sent)
            try:
                self.recognise(call, page)
                given = self._form.read(typed) | page.in_path
                asks = None if is_confirmed else self._form.asks
                if asks and (question := asks(page, given)):
                    return question
                result = value_of(await finished(page.call(self._form.action, given)))
            except Failure as failure:
                return self._came_late(page, key, failure) or self._rejected(page, typed, failure)
            misspelt = page.unknown_sources(given.get("sources") or given.get("source"))
            notice = " ".join([self._form.says(result), *misspelt])
            sent = sent_forms.record(hub, page.who, page.request, key, notice, result)
        return _outcome(page, sent, result if isinstance(result, sent_forms.WithSecret) else None)

    def _again(self, call: InObject, page: PageContext, sent: SentForm) -> Response:
        """Show the outcome of a form that was sent before, without acting again."""
        with suppress(Unauthorized, TooManyRequests):  # A secret must not be lost to either.
            self.recognise(call, page)
        secret = sent_forms.secret_again(page.hub, page.who, page.request, sent)
        if not secret:
            page.require(self._form.action)
        if sent.principal and not secret:
            raise Gone(
                f"This form was sent already, and did nothing more. {sent.notice} That secret is "
                "no longer shown. If it is lost, rotate it."
            )
        return _outcome(page, sent, secret)

    def _came_late(self, page: PageContext, key: str, failure: Failure) -> Response | None:
        """For a button that was pressed after things had changed.

        It leads back to its screen, with the reason as a notice if that could be stored.
        """
        if self._form.screen or not isinstance(failure, Conflict):
            return None
        late = sent_forms.record(page.hub, page.who, page.request, key, failure.message, None)
        return _outcome(page, late, None) if page.hub.sent_forms.get(key) else None

    def _rejected(self, page: PageContext, typed: Mapping[str, str], failure: Failure) -> Response:
        """Show the form again with its error, unless the caller may not use the form at all."""
        is_denied = isinstance(failure, Unauthorized | Forbidden) and failure.field not in typed
        if is_denied or not self._form.screen:
            raise failure
        page.hub.rate_limits.spend(page.who, page.request.address, page.hub.clock.now, write=False)
        page.rejected = Rejected(page.request.path, typed, failure)
        return self._form.screen(page)


def _outcome(page: PageContext, sent: SentForm, secret: sent_forms.WithSecret | None) -> Response:
    if secret:
        own = secret.id == sent.sender
        return page.render("secret.html", principal=vars(secret), own=own, notice=sent.notice)
    return redirect(url(page.back, done=sent.key))
