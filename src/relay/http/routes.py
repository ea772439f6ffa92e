"""Every path that relay serves. The Worker, the object and the OpenAPI document all read this."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from relay.actions import (
    checking,
    deliveries,
    events,
    exporting,
    finding,
    hooks,
    importing,
    monitors,
    notifications,
    principals,
    pruning,
    signing_in,
    status,
    streams,
    subscriptions,
    unknown_sources,
)
from relay.base.errors import NotFound
from relay.base.web import Request
from relay.http import oauth, openapi
from relay.http.api import ApiCall, DefiningCall, HealthCall, ImportCall, TextCall
from relay.http.files import EXAMPLE_ORIGIN, ICON, MANIFEST, File, served
from relay.http.handler import Handler, Route
from relay.http.hooks import HookCheck, HookPost
from relay.http.mcp import Mcp
from relay.http.metrics import Metrics
from relay.http.page import paths
from relay.http.page.handler import NOT_FOUND, Page
from relay.http.pings import PingCall
from relay.http.slack import SlackEvents
from relay.http.streams import BellStreamCall, StreamCall
from relay.streams.wire import BELLS_SUBPROTOCOL, EVENTS_SUBPROTOCOL, Transport

WEBSOCKET, SSE = Transport.WEBSOCKET, Transport.SSE
_SUBSCRIPTION = "/api/apps/{id}/subscriptions/{sid}"


_API = (
    Route(
        "GET", "/ws", BellStreamCall(streams.stream_bells, WEBSOCKET, subprotocol=BELLS_SUBPROTOCOL)
    ),
    Route("GET", "/stream", BellStreamCall(streams.stream_bells, SSE)),
    Route(
        "GET",
        "/events",
        StreamCall(streams.stream_events, WEBSOCKET, SSE, subprotocol=EVENTS_SUBPROTOCOL),
    ),
    Route("GET", "/health", HealthCall(status.health)),
    Route("POST", "/api/events", ApiCall(events.post_event)),
    Route("GET", "/api/events", ApiCall(finding.list_events)),
    Route("POST", "/api/publish/{kind}", TextCall(events.publish)),
    Route("POST", "/api/events/prune", ApiCall(pruning.prune_events)),
    Route("GET", "/api/export", ApiCall(exporting.export_all)),
    Route("POST", "/api/import", ApiCall(importing.begin_import)),
    Route("DELETE", "/api/import", ApiCall(importing.abandon_import)),
    Route("POST", "/api/import/records", ImportCall(importing.import_records)),
    Route("GET", "/api/events/{id}", ApiCall(events.get_event)),
    Route("DELETE", "/api/events/{id}", ApiCall(events.delete_event)),
    Route("GET", "/api/events/{id}/payload", ApiCall(hooks.download_payload)),
    Route("GET", "/api/events/{id}/original", ApiCall(hooks.download_original)),
    Route("GET", "/api/hooks", ApiCall(hooks.list_hooks)),
    Route("GET", "/api/hooks/{id}", ApiCall(hooks.get_hook)),
    Route("GET", "/api/sources", ApiCall(finding.list_sources)),
    Route("GET", "/api/sources/unknown", ApiCall(unknown_sources.find_unknown_sources)),
    Route("GET", "/api/me", ApiCall(principals.whoami)),
    Route("GET", "/api/check", ApiCall(checking.check_storage)),
    Route("POST", "/api/apps", ApiCall(principals.register_app)),
    Route("GET", "/api/apps", ApiCall(principals.list_apps)),
    Route("PATCH", "/api/apps/{id}", ApiCall(principals.scope_app)),
    Route("POST", "/api/apps/{id}/scope/preview", ApiCall(principals.preview_scope)),
    Route("POST", "/api/apps/{id}/rotate", ApiCall(principals.rotate_app)),
    Route("POST", "/api/apps/{id}/revoke", ApiCall(principals.revoke_app)),
    Route("POST", "/api/people", ApiCall(principals.register_person)),
    Route("GET", "/api/people", ApiCall(principals.list_people)),
    Route("PATCH", "/api/people/{id}", ApiCall(principals.scope_person)),
    Route("POST", "/api/people/{id}/rotate", ApiCall(principals.rotate_person)),
    Route("POST", "/api/people/{id}/revoke", ApiCall(principals.revoke_person)),
    Route("GET", "/api/access/admins", ApiCall(signing_in.list_access_admins)),
    Route("GET", "/api/subscriptions", ApiCall(subscriptions.list_all_subscriptions)),
    Route("POST", "/api/apps/{id}/subscriptions", ApiCall(subscriptions.subscribe)),
    Route("GET", "/api/apps/{id}/subscriptions", ApiCall(subscriptions.list_subscriptions)),
    Route("GET", _SUBSCRIPTION, ApiCall(subscriptions.get_subscription)),
    Route("PATCH", _SUBSCRIPTION, ApiCall(subscriptions.edit_subscription)),
    Route("DELETE", _SUBSCRIPTION, ApiCall(subscriptions.unsubscribe)),
    Route("POST", f"{_SUBSCRIPTION}/test", ApiCall(subscriptions.test_subscription)),
    Route("POST", f"{_SUBSCRIPTION}/replay", ApiCall(subscriptions.replay_subscription)),
    Route("GET", "/api/deliveries", ApiCall(deliveries.list_deliveries)),
    Route("POST", "/api/deliveries/{id}/retry", ApiCall(deliveries.retry_delivery)),
    Route("POST", "/api/apps/{id}/deliveries/retry", ApiCall(deliveries.retry_app_deliveries)),
    Route("POST", "/api/apps/{id}/deliveries/clear", ApiCall(deliveries.clear_dead_deliveries)),
    Route("POST", "/api/notifications", ApiCall(notifications.add_notification)),
    Route("GET", "/api/notifications", ApiCall(notifications.list_notifications)),
    Route("GET", "/api/notifications/{id}", ApiCall(notifications.get_notification)),
    Route("PATCH", "/api/notifications/{id}", ApiCall(notifications.edit_notification)),
    Route("DELETE", "/api/notifications/{id}", ApiCall(notifications.remove_notification)),
    Route("POST", "/api/notifications/{id}/test", ApiCall(notifications.test_notification)),
    Route("GET", "/api/push-key", ApiCall(notifications.get_push_key)),
    Route("GET", "/api/monitors", ApiCall(monitors.list_monitors)),
    Route("PUT", "/api/monitors/{id}", DefiningCall(monitors.put_monitor)),
    Route("GET", "/api/monitors/{id}", ApiCall(monitors.get_monitor)),
    Route("PATCH", "/api/monitors/{id}", ApiCall(monitors.pause_monitor)),
    Route("DELETE", "/api/monitors/{id}", ApiCall(monitors.remove_monitor)),
    Route("POST", "/api/monitors/{id}/rotate", ApiCall(monitors.rotate_monitor)),
)

ROUTES = (
    Route("POST", "/slack/events", SlackEvents()),
    Route("POST", "/hooks/{id}", HookPost()),
    Route("POST", "/hooks/{id}/{secret}", HookPost()),
    Route("GET", "/hooks/{id}", HookCheck()),
    Route("GET", "/hooks/{id}/{secret}", HookCheck()),
    *(
        Route(method, path, PingCall())
        for path in ("/ping/{key}/{id}", "/ping/{key}/{id}/{signal}")
        for method in ("GET", "POST")
    ),
    *_API,
    Route("GET", "/metrics", Metrics()),
    Route("POST", "/mcp", Mcp()),
    *oauth.ROUTES,
    Route("GET", "/openapi.json", File(openapi.document(_API, EXAMPLE_ORIGIN), "application/json")),
    Route("GET", "/adopting", served("adopting.html", "text/html")),
    Route("GET", "/client/relay_app.py", served("relay_app.py", "text/plain")),
    Route("GET", "/client/relay.mjs", served("relay.mjs", "text/javascript")),
    Route("GET", "/static/page.css", served("page.css", "text/css")),
    Route("GET", "/static/page.js", served("page.js", "text/javascript")),
    Route("GET", "/static/live.js", served("live.js", "text/javascript")),
    Route("GET", "/static/icon.svg", served("icon.svg", "image/svg+xml")),
    Route("GET", "/static/icon.png", ICON),
    Route("GET", "/static/device.js", served("device.js", "text/javascript")),
    Route("GET", "/service-worker.js", served("service-worker.js", "text/javascript")),
    Route("GET", "/manifest.webmanifest", MANIFEST),
    *paths.ROUTES,
)

_PATHS = {
    path: {route.method: route.handler for route in ROUTES if route.path == path}
    for path in dict.fromkeys(route.path for route in ROUTES)
}
_FIXED = {path: methods for path, methods in _PATHS.items() if "{" not in path}
_PATTERNS = [
    (re.compile(openapi.PLACEHOLDER.sub(r"(?P<\1>[^/]+)", path)), methods)
    for path, methods in _PATHS.items()
    if "{" in path
]


class Match(NamedTuple):
    methods: dict[str, Handler]
    in_path: dict[str, str]


def match(request: Request) -> Match:
    found = _match(request.path)
    in_browser = request.method == "GET" and "text/html" in request.header("accept")
    if in_browser and (not found or _is_only_a_form(found)):
        return Match({"GET": NOT_FOUND}, {})
    if not found:
        raise NotFound("There is nothing at this path. /openapi.json lists the API.")
    return found


def _is_only_a_form(found: Match) -> bool:
    return "GET" not in found.methods and isinstance(found.methods.get("POST"), Page)


def _match(path: str) -> Match | None:
    path = path.removesuffix("/") or "/"
    if methods := _FIXED.get(path):
        return Match(methods, {})
    for pattern, methods in _PATTERNS:
        if found := pattern.fullmatch(path):
            return Match(methods, {name: unquote(text) for name, text in found.groupdict().items()})
    return None


def handler_for(method: str, methods: dict[str, Handler]) -> Handler | None:
    if method == "HEAD" and not isinstance(methods.get("GET"), StreamCall):
        method = "GET"
    return methods.get(method)
