"""One request to the page, and the ways to answer it."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlsplit

from relay.actions import principals, sent_forms, status
from relay.actions.action import Action
from relay.actions.unknown_sources import find_unknown_sources
from relay.auth.callers import Caller, authorise, permits
from relay.base.errors import Failure, NotConfigured, Unauthorized
from relay.base.jsontext import Json
from relay.base.web import Request, Response, text_response
from relay.http.page.templating import templates, url
from relay.hub import Hub

T = TypeVar("T")

CONTENT_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "manifest-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)
PAGE_HEADERS = {
    "content-security-policy": f"{CONTENT_POLICY}; form-action 'self'",
    "x-frame-options": "DENY",
    # Not no-referrer, under which a form's Origin is null.
    "referrer-policy": "same-origin",
}
# It allows no doubled slash, backslash or space, with which a path could lead to another site.
_OWN_PATH = re.compile(r"/([\w-]+/)*[\w-]*(\?[\w.~%&=+,:/-]{0,5000})?", re.ASCII)


class Rejected(NamedTuple):
    """A form that failed, to be shown again as it was typed."""

    form: str
    values: Mapping[str, str]
    failure: Failure


@dataclass
class PageContext:
    hub: Hub
    who: Caller
    request: Request
    in_path: dict[str, str]
    rejected: Rejected | None = None

    def may(self, action: Action[object]) -> bool:
        """While RELAY_PUBLIC is unreadable, a stranger may do nothing but sign in."""
        try:
            return permits(self.who, action.tiers, self.hub.settings)
        except NotConfigured:
            return False

    def require(self, action: Action[object]) -> None:
        if not (self.who.name or self.may(action)):
            raise Unauthorized("Sign in first.")
        authorise(self.who, action.tiers, self.hub.settings)

    def call(self, action: Action[T], given: Mapping[str, object] | None = None) -> T:
        self.require(action)
        return action(self.hub, self.who, given)

    def stream(self) -> Json:
        """The position from which the screen's socket follows the log."""
        log = self.hub.events
        return {"after": log.latest, "epoch": self.hub.epochs.of_logs, "deletions": log.deletions()}

    def unknown_sources(self, typed: str | None) -> list[str]:
        """A sentence on each that looks misspelt. It is only advice, so it never fails."""
        with suppress(Failure):
            found = self.call(find_unknown_sources, {"source": typed})
            return [each.message for each in found.unknown]
        return []

    @cached_property
    def back(self) -> str:
        """Where an action began. Only one of relay's own paths is followed."""
        sent = self.request.body.decode(errors="replace") or self.request.query
        path = dict(parse_qsl(sent)).get("back", "")
        return path if _OWN_PATH.fullmatch(path) else "/"

    @cached_property
    def asked(self) -> dict[str, str]:
        """The screen's query, also when the screen is shown again for a rejected form."""
        query = urlsplit(self.back).query if self.request.method == "POST" else self.request.query
        pairs = ((name, value.strip()) for name, value in parse_qsl(query))
        given = [(name, value) for name, value in pairs if value and name != "done"]
        # A link repeats `where`, and the form has one on each line.
        where = "\n".join(value for name, value in given if name == "where")
        return dict(given) | ({"where": where} if where else {})

    @property
    def here(self) -> str:
        return self.back if self.request.method == "POST" else url(self.request.path, **self.asked)

    @cached_property
    def health(self) -> status.Health | None:
        return self.call(status.health) if self.may(status.health) else None

    def render(self, template: str, status: int = 200, /, **context: object) -> Response:
        failure = self.rejected.failure if self.rejected else None
        body = templates.get_template(template).render(self._frame(failed=status >= 400) | context)
        response = text_response(
            body, "text/html; charset=utf-8", failure.status if failure else status
        )
        response.headers |= PAGE_HEADERS | (failure.headers() if failure else {})
        return response

    def _frame(self, *, failed: bool) -> dict[str, object]:
        """What every screen has. It must not fail, since a failure is shown within it."""
        frame: dict[str, object] = {
            "who": self.who,
            "origin": self.request.origin,
            "here": self.here,
            "back": self.back,
            "once": self.hub.random.randbytes(12).hex(),
            "rejected": self.rejected,
            "is_admin": self.may(principals.list_apps),
            "is_member": self.may(status.health),
            "session_left": self.who.session and self.who.session.expires_at - self.hub.clock.now,
            "is_reader": self.may(principals.whoami),
            **dict.fromkeys(("health", "notice")),
        }
        with suppress(Failure):
            if key := dict(parse_qsl(self.request.query)).get("done"):
                frame["notice"] = sent_forms.notice_for(self.hub, self.who, key)
            if not failed:  # A refusal must cost nothing.
                frame["health"] = self.health
        return frame


View = Callable[[PageContext], Response | Awaitable[Response]]


def redirect(location: str) -> Response:
    return Response(303, None, {"location": location, "cache-control": "no-store"})
