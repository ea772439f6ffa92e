"""Every route and tool, against every tier. The table is written from the docs, not the code."""

import json
from urllib.parse import urlencode

import jsonschema
import pytest
from openapi_spec_validator import validate
from websockets.exceptions import InvalidStatus

from relay.deliveries.attempts import NoAnswer
from relay.http import mcp_tools, routes
from relay.http.api import ApiCall
from relay.http.page.handler import Page
from relay.http.streams import StreamCall
from tests.support.callers import an_event, eventually, unique
from tests.support.oauth import CALLBACK, OAuthClient
from tests.support.senders import HOOKS, take
from tests.support.world import World

# `scoped` is a user whose scope has the hook's source and a channel, and `blind` one with neither.
ANYONE = "stranger anon user admin app agent scoped blind"  # a stranger is anon on a private relay
READERS = "anon user admin app agent scoped blind"
MEMBERS = "user admin scoped blind"
BELLS = "user admin scoped"
POSTERS = "admin app agent"
ADMIN = "admin"


class Unseen(str):
    """The tiers that are allowed. To some of the others the thing is not there, so they get 404."""

    def __new__(cls, allowed, not_there_for):
        tiers = super().__new__(cls, allowed)
        tiers.not_there_for = not_there_for.split()
        return tiers


OF_AN_EVENT = Unseen("anon user admin app agent", "scoped blind")
OF_A_PAYLOAD = Unseen("admin scoped", "anon blind")
OF_A_CHAT = Unseen(ADMIN, "user scoped blind")
OF_A_MONITOR = Unseen("user admin", "app agent")
OF_ITS_OWNER = Unseen(ADMIN, "app agent")

ACCESS = {
    "POST /slack/events": "",
    "POST /hooks/{id}": "",
    "POST /hooks/{id}/{secret}": "",
    "GET /hooks/{id}": ANYONE,
    "GET /hooks/{id}/{secret}": ANYONE,
    "GET /ws": BELLS,
    "GET /stream": BELLS,
    "GET /health": MEMBERS,
    "GET /events": READERS,
    "POST /api/events": POSTERS,
    "POST /api/publish/{kind}": POSTERS,
    "GET /api/events": READERS,
    "POST /api/events/prune": ADMIN,
    "GET /api/export": ADMIN,
    "POST /api/import": ADMIN,
    "DELETE /api/import": ADMIN,
    "POST /api/import/records": ADMIN,
    "GET /metrics": MEMBERS,
    "GET /api/events/{id}": OF_AN_EVENT,
    "DELETE /api/events/{id}": ADMIN,
    "GET /api/events/{id}/payload": OF_A_PAYLOAD,
    "GET /api/events/{id}/original": OF_A_PAYLOAD,
    "GET /api/hooks": ADMIN,
    "GET /api/hooks/{id}": ADMIN,
    "GET /api/sources/unknown": READERS,
    "PATCH /api/apps/{id}": ADMIN,
    "POST /api/apps/{id}/scope/preview": ADMIN,
    "PATCH /api/people/{id}": ADMIN,
    "GET /api/sources": READERS,
    "GET /api/me": READERS,
    "GET /api/check": ADMIN,
    "POST /api/apps": ADMIN,
    "GET /api/apps": ADMIN,
    "POST /api/apps/{id}/rotate": ADMIN,
    "POST /api/apps/{id}/revoke": ADMIN,
    "POST /api/people": ADMIN,
    "GET /api/people": ADMIN,
    "POST /api/people/{id}/rotate": ADMIN,
    "POST /api/people/{id}/revoke": ADMIN,
    "POST /api/apps/{id}/subscriptions": ADMIN,
    "GET /api/apps/{id}/subscriptions": ADMIN,
    "GET /api/subscriptions": ADMIN,
    "GET /api/apps/{id}/subscriptions/{sid}": ADMIN,
    "PATCH /api/apps/{id}/subscriptions/{sid}": ADMIN,
    "DELETE /api/apps/{id}/subscriptions/{sid}": ADMIN,
    "POST /api/apps/{id}/subscriptions/{sid}/test": ADMIN,
    "POST /api/apps/{id}/subscriptions/{sid}/replay": ADMIN,
    "GET /api/deliveries": ADMIN,
    "POST /api/deliveries/{id}/retry": ADMIN,
    "POST /api/apps/{id}/deliveries/retry": ADMIN,
    "POST /api/apps/{id}/deliveries/clear": ADMIN,
    "GET /api/access/admins": ADMIN,
    "GET /api/push-key": MEMBERS,
    # Users have devices, which test_devices.py tries. Here each notification is a chat.
    "GET /api/notifications": MEMBERS,
    "GET /notifications": MEMBERS,
    "POST /api/notifications": ADMIN,
    "POST /notifications": ADMIN,
    **{
        f"{method} {prefix}/notifications/{{id}}{verb}": OF_A_CHAT
        for prefix, method, verb in (
            *(("/api", method, "") for method in ("GET", "PATCH", "DELETE")),
            *(("", method, verb) for method in ("GET", "POST") for verb in ("", "/remove")),
            *((prefix, "POST", "/test") for prefix in ("", "/api")),
        )
    },
    # Apps and agents manage their own, which test_monitors.py tries. Here each is an admin's.
    **{
        f"{m} /ping/{{key}}/{{id}}{end}": ANYONE
        for m in ("GET", "POST")
        for end in ("", "/{signal}")
    },
    **dict.fromkeys(("GET /api/monitors", "GET /monitors"), "user admin app agent"),
    **dict.fromkeys(("GET /api/monitors/{id}", "GET /monitors/{id}"), OF_A_MONITOR),
    **dict.fromkeys(("PUT /api/monitors/{id}", "POST /monitors", "POST /monitors/{id}"), POSTERS),
    **dict.fromkeys(
        (
            *("PATCH /api/monitors/{id}", "DELETE /api/monitors/{id}"),
            *("POST /api/monitors/{id}/rotate", "POST /monitors/{id}/pause"),
            *(
                f"{m} /monitors/{{id}}/{verb}"
                for m in ("GET", "POST")
                for verb in ("rotate", "remove")
            ),
        ),
        OF_ITS_OWNER,
    ),
    "GET /static/icon.png": ANYONE,
    "GET /static/device.js": ANYONE,
    "GET /service-worker.js": ANYONE,
    "GET /manifest.webmanifest": ANYONE,
    "POST /mcp": READERS,
    "GET /.well-known/oauth-protected-resource": ANYONE,
    "GET /.well-known/oauth-protected-resource/mcp": ANYONE,
    "GET /.well-known/oauth-authorization-server": ANYONE,
    "POST /oauth/register": ANYONE,
    "POST /oauth/token": ANYONE,
    "GET /oauth/authorize": ADMIN,
    "POST /oauth/authorize": ADMIN,
    "GET /openapi.json": ANYONE,
    "GET /adopting": ANYONE,
    "GET /client/relay_app.py": ANYONE,
    "GET /client/relay.mjs": ANYONE,
    "GET /static/page.css": ANYONE,
    "GET /static/live.js": ANYONE,
    "GET /static/icon.svg": ANYONE,
    "GET /static/page.js": ANYONE,
    "GET /": ANYONE,
    "GET /overview": READERS,
    "GET /events/{id}": OF_AN_EVENT,
    "GET /events/{id}/data": OF_AN_EVENT,
    "GET /sources": READERS,
    "GET /sources/{id}": READERS,
    "GET /status": MEMBERS,
    "GET /signin": ANYONE,
    "GET /signin/access": "",
    "POST /signin": ANYONE,
    "POST /signout": ANYONE,
    "POST /post": POSTERS,
    **dict.fromkeys(("GET /deliveries", "GET /apps/{id}", "GET /people/{id}"), ADMIN),
    **{
        f"POST /{path}": ADMIN
        for path in (
            *("apps/{id}/scope", "people/{id}/scope", "apps/{id}/subscriptions"),
            *("apps/{id}/subscriptions/{sid}/test", "apps/{id}/subscriptions/{sid}/replay"),
            *("deliveries/{id}/retry", "apps/{id}/deliveries/retry"),
            "apps/{id}/subscriptions/{sid}/headers",
        )
    },
    **{
        f"{method} /{path}": ADMIN
        for method in ("GET", "POST")
        for path in (
            *("apps", "people", "events/{id}/delete", "apps/{id}/deliveries/clear"),
            *("apps/{id}/subscriptions/{sid}", "apps/{id}/subscriptions/{sid}/remove"),
            *("apps/{id}/rotate", "apps/{id}/revoke", "people/{id}/rotate", "people/{id}/revoke"),
        )
    },
}
TOOLS = {
    "list_events": READERS,
    "wait_for_event": READERS,
    "get_event": OF_AN_EVENT,
    "get_payload": OF_A_PAYLOAD,
    "list_sources": READERS,
    "post_event": POSTERS,
    "publish": POSTERS,
}
NOWHERE = "http://127.0.0.1:1/refused"  # so that a delivery stays pending
A_CHAT = {"url": NOWHERE, "format": "text", "kind": "none"}


async def refuse(webhook):
    return NoAnswer.UNREACHABLE


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(
            (where, public), id=f"{where}-{'public' if public else 'private'}", marks=marks
        )
        for where, marks in (
            ("simulated", ()),
            ("workerd", (pytest.mark.workerd, pytest.mark.local)),
        )
        for public in (False, True)
    ],
)
def stage(request, pool):
    where, public = request.param
    settings = HOOKS | {"RELAY_PUBLIC": public, "RELAY_ALLOW_PRIVATE_URLS": True}
    if where == "simulated":
        world = World(**settings)
        world.destination = refuse
        yield Stage(world, public)
    else:
        with pool.lend(settings) as relay:
            yield Stage(relay, public)


class Stage:
    def __init__(self, relay, public):
        self.relay = relay
        self.openapi = relay.get("/openapi.json", by=None)
        self.callers = {
            "anon" if public else "stranger": None,
            "user": "user",
            "app": relay.register(),
            "agent": relay.person("agent")["token"],
            "scoped": relay.person("user", sources=["token"], channels=["C0ONE"])["token"],
            "blind": relay.person("user", sources=[])["token"],
            "admin": "admin",  # last, since it may use up what the others were refused
        }

    def things(self, path):
        relay, app = self.relay, self.relay.register()
        subscription = relay.subscribe(app, NOWHERE, source=app.id)
        event = relay.post(source=app.id)
        if "/monitors/" in path or "/ping/" in path:
            key = relay.monitor(app.id).split("/")[2]
            return app, path.format(id=app.id, key=key, signal="start")
        if path == "/oauth/authorize":
            return app, OAuthClient(relay).target()
        kinds = {
            "/hooks/": lambda: "token",
            "/payload": lambda: take(relay, "token")["id"],
            "/original": lambda: take(relay, "token")["id"],
            "/events/": lambda: event["id"],
            "/notifications/": lambda: relay.ok("POST", "/api/notifications", A_CHAT)["id"],
            "/people/": lambda: relay.person("user")["id"],
            "/deliveries/{": lambda: eventually(lambda: self.failed_for(app))[0]["id"],
        }
        thing = next((make() for part, make in kinds.items() if part in path), app.id)
        path = path.replace("/unknown", "/unknown?source=shopp")
        return app, path.format(id=thing, sid=subscription["id"], secret="wrong", kind="note")

    def failed_for(self, app):
        if isinstance(self.relay, World):
            self.relay.wait(1)
        return self.relay.deliveries(app)

    def fields(self, path, tier, app):
        if "/monitors" in path:
            return {
                "/monitors": {"id": unique("job"), "schedule": "1h"},
                "/monitors/{id}": {"schedule": "1h"},
                "/monitors/{id}/pause": {"paused": True},
            }.get(path, {})
        return {
            "events": an_event(source="shop" if tier == "admin" else None),
            "post": an_event(source="shop" if tier == "admin" else ""),
            "apps": {"id": unique("app"), "name": "New"},
            "people": {"id": unique("person"), "tier": "user"},
            "subscriptions": {"kind": "x", "url": NOWHERE},
            "notifications": A_CHAT,
            "prune": {"older_than": "2000-01-01"},
            "import": {"file": "a", "last_id": 1},
            "records": {"file": "a", "start": 0, "records": []},
            "replay": {"since": "1h"},
            "{id}": {"name": "New"} if "notifications" in path else {"unscoped": True},
            "preview": {"sources": []},
            "mcp": {"jsonrpc": "2.0", "id": 1, "method": "ping"},
            "register": {"redirect_uris": [CALLBACK]},
            "signin": {"token": self.relay.token("user")},
        }.get(path.rpartition("/")[2], {})

    def status(self, route, target, tier, app):
        relay, by = self.relay, self.callers[tier]
        if isinstance(route.handler, StreamCall) and not isinstance(relay, World):
            return self._stream_status(route, target, by)
        headers = {"origin": relay.url} | (
            {"upgrade": "websocket"} if route.handler.subprotocol else {}
        )
        body = self.fields(route.path, tier, app) if route.method in ("POST", "PATCH") else None
        if route.path == "/api/monitors/{id}":
            body = {"PUT": {"every": "1h"}, "PATCH": {"paused": True}}.get(route.method)
        if f"{route.method} {route.path}" in ("PUT /api/monitors/{id}", "POST /monitors/{id}"):
            target += f"-{tier}"  # so that each defines one of its own
        if body is not None and isinstance(route.handler, Page):
            body = urlencode(body).encode()
        response = relay.call(route.method, target, body, by=by, headers=headers)
        if isinstance(route.handler, ApiCall) and route.path != "/metrics":
            self._check_schema(route, response)
        return response.status_code

    def _stream_status(self, route, target, by):
        if not route.handler.subprotocol:
            headers = self.relay.credentials(by, "GET", target)
            with self.relay.http.stream("GET", target, headers=headers) as response:
                return response.status_code
        try:
            with self.relay.socket(target, by=by):
                return 101
        except InvalidStatus as refusal:
            return refusal.response.status_code

    def _check_schema(self, route, response):
        answers = self.openapi["paths"][route.path][route.method.lower()]["responses"]
        described = answers[str(response.status_code) if response.is_success else "default"]
        if "application/json" in described.get("content", {}):
            schema = described["content"]["application/json"]["schema"]
            jsonschema.validate(
                response.json(), schema | {"components": self.openapi["components"]}
            )
            assert set(response.json()) <= set(schema.get("properties", response.json()))


def refusal(tier, allowed, known):
    return 404 if tier in getattr(allowed, "not_there_for", ()) else 403 if known else 401


def test_the_tables_leave_nothing_out():
    assert set(ACCESS) == {f"{route.method} {route.path}" for route in routes.ROUTES}
    assert set(TOOLS) == set(mcp_tools.TOOLS)


@pytest.mark.slow
def test_a_published_validator_accepts_the_openapi_document():
    validate(World().get("/openapi.json", by=None))


def test_the_openapi_document_is_the_same_wherever_it_is_served(stage):
    usual = World().get("/openapi.json", by=None)
    assert stage.openapi["paths"].keys() == usual["paths"].keys()
    assert stage.openapi["components"] == usual["components"]
    assert stage.openapi["servers"] == [{"url": stage.relay.url}]


@pytest.mark.slow
@pytest.mark.parametrize("route", routes.ROUTES, ids=lambda route: f"{route.method} {route.path}")
def test_each_tier_gets_what_it_should_and_no_more(stage, route):
    allowed = ACCESS[f"{route.method} {route.path}"].split()
    app, target = stage.things(route.path)
    for tier, by in stage.callers.items():
        status = stage.status(route, target, tier, app)
        if route.path == "/signin/access":
            assert status == 503, "it is not set up"
        elif route.path == "/oauth/token":
            assert status == 400, "no tier's credential stands in for a code"
        elif tier in allowed and route.path.startswith("/api/import"):
            assert status == 409, "this relay is in use"
        elif tier in allowed:
            assert status in (101, 200, 201, 202, 204, 303), tier
        else:
            tokens_only = route.path in ("/ws", "/stream", "/health", "/metrics")
            known = by and allowed and not (tier == "app" and tokens_only)
            assert status == refusal(tier, ACCESS[f"{route.method} {route.path}"], known), tier
    stage.relay.ok("POST", f"/api/apps/{app.id}/revoke")
    if "stranger" not in allowed:
        assert stage.relay.call(route.method, target, by="wrong").status_code == 401


@pytest.mark.parametrize("tool", TOOLS)
def test_each_tier_may_use_only_its_tools(stage, tool):
    for tier, by in stage.callers.items():
        arguments = {
            "get_event": {"id": stage.relay.post()["id"]},
            "get_payload": {"id": take(stage.relay, "token")["id"]},
            "post_event": stage.fields("/api/events", tier, None),
            "publish": {"kind": "note", "text": "Hello"},
            "wait_for_event": {"after": 0, "timeout_sec": 1},
        }.get(tool, {})
        call = {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        response = stage.relay.call("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, **call}, by=by)
        if tier == "stranger":
            assert response.status_code == 401
        elif tier in TOOLS[tool].split():
            assert response.json()["result"]["isError"] is False
        else:
            failure = json.loads(response.json()["result"]["content"][0]["text"])
            assert (
                failure["error"]
                == {401: "unauthorized", 403: "forbidden", 404: "not_found"}[
                    refusal(tier, TOOLS[tool], by)
                ]
            )


def test_the_page_shows_each_tier_only_its_parts(stage):
    subject = stage.relay.post(subject=unique("subject"))["subject"]
    parts = {subject: OF_AN_EVENT, "slack-title": MEMBERS, '"/apps"': ADMIN, '"/post"': POSTERS}
    for tier, by in stage.callers.items():
        page = stage.relay.call("GET", "/", by=by).text
        assert {part for part in parts if part in page} == {
            part for part, tiers in parts.items() if tier in tiers.split()
        }, tier
