"""The screens that readers have, beside the timeline."""

from contextlib import suppress
from urllib.parse import unquote_plus

from relay.actions import browsing, deliveries, events, hooks, status
from relay.base.errors import TooManyRequests
from relay.base.web import Response, json_response
from relay.http.page.context import PageContext
from relay.http.page.templating import indented
from relay.sources import media_types

SOURCES_PER_PAGE = 24
KINDS_PER_PAGE = 100
PAYLOAD_SHOWN = 64_000  # bytes

_GITHUBS_FORM = "payload=%7B"  # one field, which holds JSON


def event(page: PageContext) -> Response:
    found = page.call(events.get_event, page.in_path).parse()
    readable = found.payload and page.hub.scopes.may_read_payloads(page.who, found.source)
    part = page.in_path | {"length": PAYLOAD_SHOWN}
    payload = page.call(hooks.get_payload, part) if readable else None
    failures = []
    with suppress(TooManyRequests):  # This screen must still lead to Delete.
        if page.may(deliveries.list_event_deliveries):
            failures = page.call(deliveries.list_event_deliveries, page.in_path)
    return page.render(
        "event.html",
        event=found,
        payload=payload,
        payload_text=_as_read(payload) if payload else None,
        erasure=None if found.payload else page.call(hooks.get_erasure, page.in_path),
        wants_data="download" in page.asked,
        failures=failures,
        stream=page.stream(),
    )


def _as_read(payload: hooks.PayloadText) -> str:
    """The payload's text, indented if it is JSON."""
    content_type = (payload.content_type or "").lower()
    if content_type.startswith(media_types.FORM) and payload.text.startswith(_GITHUBS_FORM):
        return indented(unquote_plus(payload.text.partition("=")[2]))
    return indented(payload.text) if "json" in content_type else payload.text


def event_data(page: PageContext) -> Response:
    found = page.call(events.get_event, page.in_path).parse()
    response = json_response(found.data)
    response.headers["content-disposition"] = f'attachment; filename="event-{found.id}.json"'
    return response


def sources(page: PageContext) -> Response:
    after = page.asked.get("after")
    return page.render(
        "sources.html",
        after=after,
        listed=page.call(browsing.page_sources, {"after": after, "limit": SOURCES_PER_PAGE}),
        hooks=page.call(hooks.list_hooks).hooks if page.may(hooks.list_hooks) else None,
    )


def source(page: PageContext) -> Response:
    given = {"source": page.in_path["id"], "after": page.asked.get("after")}
    listed = page.call(browsing.page_kinds, given | {"limit": KINDS_PER_PAGE})
    return page.render("source.html", listed=listed, **given)


def relay_status(page: PageContext) -> Response:
    connected = page.call(status.list_connected)
    return page.render("status.html", health=page.health, connected=connected)
