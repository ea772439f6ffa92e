"""Walks every route and form with a budget that is spent. None may go on writing."""

import re
from copy import copy
from itertools import count
from urllib.parse import urlencode

import pytest

from relay.actions.action import action
from relay.auth.callers import ADMINS
from relay.base.records import Draft
from relay.base.times import SECOND
from relay.budget.rule import FREE
from relay.http import routes
from relay.http.api import ApiCall
from relay.http.handler import Route
from relay.http.page.handler import Page
from tests.support import senders
from tests.support.callers import BUDGETED, an_event
from tests.support.forms import sign_in
from tests.support.oauth import OAuthClient
from tests.support.receivers import HOOKS, ByPath
from tests.support.sqlite import Sqlite
from tests.support.world import World

SETTINGS = BUDGETED | senders.HOOKS
REPEATS = 6
# By the path's last part that is no id. `n` differs with each repeat, so each would write.
BODIES = {
    "events": lambda n: an_event(),
    "post": lambda n: an_event(),
    "apps": lambda n: {"id": f"app-{n}", "sources": f"shop,s{n}"},
    "people": lambda n: {"id": f"person-{n}", "tier": "user", "sources": f"s{n}"},
    "scope": lambda n: {"sources": f"shop,s{n}"},
    "preview": lambda n: {"sources": f"s{n}"},
    "subscriptions": lambda n: {"url": f"{HOOKS}/400-{n}", "kind": "order"},
    "notifications": lambda n: {"url": f"https://ntfy.sh/{n}", "kind": "none"},
    "monitors": lambda n: {"id": f"job-{n}", "schedule": f"{n + 2}h"},
    "pause": lambda n: {"paused": n % 2 == 0},
    "headers": lambda n: {"headers": f"X-Count: {n}"},
    "replay": lambda n: {"after": 0},
    "prune": lambda n: {"older_than": "0s"},
    "import": lambda n: {"file": "backup", "last_id": 1},
    "records": lambda n: {"file": "backup", "start": 0, "records": []},
    "signin": lambda n: {"token": "admin-token-for-tests"},
    "mcp": lambda n: {
        "jsonrpc": "2.0",
        "id": n,
        "method": "tools/call",
        "params": {"name": "post_event", "arguments": an_event()},
    },
}


@pytest.fixture(scope="module")
def used():
    world = World(**SETTINGS)
    ByPath(world).subscribe("400", app=world.register("app"))
    world.ok("POST", "/api/people", {"id": "person", "tier": "user"})
    world.ok("POST", "/api/notifications", {"url": "https://ntfy.sh/a", "kind": "none"})
    world.monitor()
    world.post_many(20)
    world.wait(SECOND)
    world.cookie = sign_in(world)
    world.client = OAuthClient(world)
    world.tokens = world.client.connect()
    return world


def knock(world, route, number, cookie):
    if route.path.startswith("/hooks/"):
        return senders.send(world, "token")
    if route.path.startswith("/ping/"):
        world.ms += 1  # so that each is another run
        return world.call(route.method, world.monitor() + "/start" * ("signal" in route.path))
    if route.path == "/oauth/token":
        refreshed = world.client.refresh(world.tokens)
        world.tokens = refreshed.json() if refreshed.is_success else world.tokens
        return refreshed
    if route.path == "/oauth/authorize":
        client = world.client
        return client.consent(id=f"new-{number}") if route.method == "POST" else client.screen()
    ids = {"apps": "app", "people": "person", "hooks": "token", "sources": "shop"}
    ids |= {"events": 5 + number, "deliveries": 1, "notifications": 2, "monitors": "backup"}
    path = re.sub(r"(\w+)/{id}", lambda found: f"{found[1]}/{ids[found[1]]}", route.path)
    path = path.format(sid=1, kind="note").replace("/unknown", "/unknown?source=shopp")
    body = None
    if route.method in ("POST", "PATCH"):
        last = re.findall(r"/(\w+)", route.path)[-1]
        body = BODIES.get(last, lambda n: {})(number)
        if route.path.endswith("}"):  # It edits, and what names the thing is in its path.
            body = {name: body[name] for name in body.keys() & {"sources", "url", "schedule"}}
    if route.path == "/api/monitors/{id}":
        body = {"PUT": {"every": f"{number + 2}h"}, "PATCH": BODIES["pause"](number)}.get(
            route.method
        )
    if isinstance(route.handler, Page):
        form = body if body is None else urlencode(body).encode()
        return world.call(route.method, path, form, by=None, headers=cookie | {"origin": world.url})
    upgrade = {"upgrade": "websocket"} if route.handler.subprotocol else {}
    return world.call(route.method, path, body, headers=upgrade)


def rows_written_by(route, used, *, spent):
    """By repeats of it, after it has had the chance to do what can be done once."""
    world = World(Sqlite(), **SETTINGS)
    used.db.connection.backup(world.db.connection)
    world.ms, numbers = used.ms, count()
    ByPath(world)
    world.client, world.tokens = copy(used.client), used.tokens
    world.client.api = world
    if spent:
        world.spend("admin", written=70_000, read=2_000_000)
        world.spend("token", written=5000)
        world.spend("relay/monitor-backup", written=5000)
        world.spend("app/deliveries", written=7000, pool="batches")
        world.spend("anyone", written=1400, pool="safety")
        world.spend("anyone", written=300, pool="sign-ins")
        world.spend("anyone", written=500, pool="refreshes")
    for _ in range(2):
        before = world.rows_written
        for _ in range(REPEATS):
            assert knock(world, route, next(numbers), used.cookie).status_code != 500
            world.wait(SECOND)
    return world.rows_written - before


@pytest.mark.slow
@pytest.mark.parametrize("route", routes.ROUTES, ids=lambda route: f"{route.method} {route.path}")
def test_no_route_goes_on_writing_once_the_budget_is_spent(used, route):
    assert rows_written_by(route, used, spent=True) <= 1, "which is the meter's own row"


@pytest.mark.slow
def test_the_walk_does_write_while_the_budget_has_room(used):
    changing = [route for route in routes.ROUTES if route.method != "GET"]
    idle = {
        re.findall(r"/(\w+)", route.path)[-1]
        for route in changing
        if rows_written_by(route, used, spent=False) < REPEATS
    }
    # These can be done only once here, only read, or need Slack's signature.
    assert idle == {"revoke", "remove", "subscriptions", "prune", "events", "register"}


def test_the_walk_fails_for_a_new_route_that_writes_and_claims_to_be_free(used, monkeypatch):
    @action(ADMINS, FREE)
    def careless(hub, who):
        hub.append(Draft("shop", "note", "A note", "It asked no one"))

    route = Route("POST", "/api/careless", ApiCall(careless))
    monkeypatch.setitem(routes._FIXED, route.path, {route.method: route.handler})
    assert rows_written_by(route, used, spent=True) >= REPEATS


def test_an_action_cannot_be_declared_without_a_class():
    with pytest.raises(TypeError, match="work_class"):
        action(ADMINS)
