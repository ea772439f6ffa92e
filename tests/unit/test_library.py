"""What a Python user meets: types, docstrings, errors and httpx's options."""

import asyncio
import inspect
import json
import pickle
import subprocess
import sys
import threading
from datetime import UTC, datetime
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import httpx
import pytest

import relay_client
from relay_client import (
    Misconfigured,
    Refused,
    Relay,
    backup,
    bolt,
    network,
    retrying,
    session,
    streams,
    sync,
    types,
)
from relay_client.slack import events
from tests.support.stand_ins import bell, hello, http_server, query_of, websocket_server
from tests.support.workerd import ROOT
from tests.support.world import World

SUBSCRIPTION = "/api/apps/{id}/subscriptions/{sid}"
CALLS = {
    "preview_app_scope": "post /api/apps/{id}/scope/preview",
    "post_event": "post /api/events",
    "publish": "post /api/publish/{kind}",
    "list_events": "get /api/events",
    "get_event": "get /api/events/{id}",
    "list_sources": "get /api/sources",
    "find_unknown_sources": "get /api/sources/unknown",
    "list_hooks": "get /api/hooks",
    "get_hook": "get /api/hooks/{id}",
    "health": "get /health",
    "me": "get /api/me",
    "check": "get /api/check",
    **{
        name: call
        for one, many in (("app", "apps"), ("person", "people"))
        for name, call in {
            f"list_{many}": f"get /api/{many}",
            f"register_{one}": f"post /api/{many}",
            f"scope_{one}": f"patch /api/{many}/{{id}}",
            f"unscope_{one}": f"patch /api/{many}/{{id}}",
            f"rotate_{one}": f"post /api/{many}/{{id}}/rotate",
            f"revoke_{one}": f"post /api/{many}/{{id}}/revoke",
        }.items()
    },
    "list_subscriptions": "get /api/subscriptions",
    "subscribe": "post /api/apps/{id}/subscriptions",
    "get_subscription": f"get {SUBSCRIPTION}",
    "update_subscription": f"patch {SUBSCRIPTION}",
    "test_subscription": f"post {SUBSCRIPTION}/test",
    "replay_subscription": f"post {SUBSCRIPTION}/replay",
    "list_notifications": "get /api/notifications",
    "add_notification": "post /api/notifications",
    "get_notification": "get /api/notifications/{id}",
    "update_notification": "patch /api/notifications/{id}",
    "test_notification": "post /api/notifications/{id}/test",
    "list_monitors": "get /api/monitors",
    "put_monitor": "put /api/monitors/{id}",
    "get_monitor": "get /api/monitors/{id}",
    "update_monitor": "patch /api/monitors/{id}",
    "rotate_monitor": "post /api/monitors/{id}/rotate",
    "list_deliveries": "get /api/deliveries",
    "retry_delivery": "post /api/deliveries/{id}/retry",
    "retry_app_deliveries": "post /api/apps/{id}/deliveries/retry",
    "clear_dead_deliveries": "post /api/apps/{id}/deliveries/clear",
}


def methods_of(kind):
    found = inspect.getmembers(kind, lambda each: callable(each) or isinstance(each, property))
    own = {name for base in kind.__mro__ if "relay" in base.__module__ for name in vars(base)}
    return {name: each for name, each in found if name in own and not name.startswith("_")}


def shape_of_type(kind):
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        [other] = (each for each in arguments if each is not NoneType)
        return "or null", shape_of_type(other)
    if is_typeddict(kind):
        return {name: shape_of_type(hint) for name, hint in get_type_hints(kind).items()}
    if origin in (list, dict):
        return origin, shape_of_type(arguments[-1])
    return set(arguments) if origin is Literal else kind


def shape_of_schema(schema):
    if schema is True:
        return Any
    match schema:
        case {"type": [kind, "null"]}:
            return "or null", shape_of_schema(schema | {"type": kind})
        case {"properties": properties}:
            return {name: shape_of_schema(each) for name, each in properties.items()}
        case {"items": items}:
            return list, shape_of_schema(items)
        case {"additionalProperties": values}:
            return dict, shape_of_schema(values)
        case {"enum": values}:
            return set(values) - {None}
    return {"string": str, "integer": int, "number": float, "boolean": bool}[schema["type"]]


@pytest.fixture(scope="module")
def paths():
    return World().get("/openapi.json")["paths"]


@pytest.mark.parametrize("name", CALLS)
def test_an_answers_type_is_what_the_openapi_document_says(paths, name):
    method, path = CALLS[name].split()
    answer = next(iter(paths[path][method]["responses"].values()))
    documented = shape_of_schema(answer["content"]["application/json"]["schema"])
    assert shape_of_type(get_type_hints(getattr(Relay, name))["return"]) == documented


def test_every_method_that_gives_a_dict_is_among_those():
    returns = {name: get_type_hints(each)["return"] for name, each in methods_of(Relay).items()}
    assert {name for name, kind in returns.items() if is_typeddict(kind)} == set(CALLS)
    assert [name for name, kind in returns.items() if kind == types.Json] == ["call"]
    assert get_type_hints(types.Event) == get_type_hints(types.EventDict)


def test_every_public_name_has_a_docstring():
    modules = (relay_client, sync, backup, bolt, network, retrying, streams, events)
    named = [getattr(module, name) for module in modules for name in module.__all__]
    named += [
        each for each in vars(types).values() if getattr(each, "__module__", "") == types.__name__
    ]
    classes = [each for each in named if inspect.isclass(each) and not get_origin(each)]
    functions = [each for each in named if inspect.isfunction(each)]
    functions += [method for each in classes for method in methods_of(each).values()]
    # A dataclass or a named tuple without one is given its signature.
    undescribed = [each for each in classes if (each.__doc__ or "(").split()[0].count("(")]
    assert undescribed + [each for each in functions if not each.__doc__] == []


def test_the_reference_names_every_method():
    page = (ROOT / "docs/library.md").read_text()
    assert [name for name in methods_of(Relay) if f"`{name}(" not in page] == []


def test_importing_the_library_loads_little_of_the_worker_and_nothing_of_the_command():
    script = "import json, sys, relay_client.sync; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert {name for name in loaded if name.startswith(("relay.", "relay_cli."))} == {
        "relay.base",
        *(f"relay.base.{name}" for name in ("limits", "messages", "terminal", "times")),
    }


def test_a_refusal_can_be_pickled():
    body = b'{"error": "invalid", "message": "No.", "field": "kind", "retry_after_ms": 5}'
    refusal = Refused(400, body)
    refusal.advise("Mend it.")
    copy = pickle.loads(pickle.dumps(refusal))
    assert (type(copy), str(copy)) == (Refused, "No. Mend it.")
    assert vars(copy) == {"status": 400, "code": "invalid", "field": "kind", "retry_after_ms": 5}


@pytest.mark.parametrize("empty", [[], (), "", [""]], ids=repr)
def test_an_empty_filter_is_refused_and_does_not_take_in_everything(empty):
    with sync.Relay("https://relay.invalid") as relay:
        for call in (
            lambda: next(relay.events(source=empty)),
            lambda: next(relay.bells(channel=empty)),
            lambda: next(relay.all_events(kind=empty)),
            lambda: relay.list_events(source=empty),
            lambda: relay.wait_for_event(kind=empty),
            lambda: relay.prune_events("1d", source=empty),
        ):
            with pytest.raises(Misconfigured, match="is empty"):
                call()


@pytest.mark.parametrize("log", ["bells", "events"])
def test_a_stream_takes_since_and_the_callers_own_exception_reaches_the_caller(log):
    asked = {}

    def script(send, connection):
        asked.update(query_of(connection.request.path))
        send(hello())
        list(connection)

    async def follow(url):
        async with Relay(url) as relay:
            await anext(getattr(relay, log)(since="2026-12-30", on_connection=lambda: None))

    with websocket_server(script) as url, pytest.raises(TypeError, match="positional"):
        asyncio.run(follow(url))
    assert asked["since"] == "2026-12-30T00:00:00.000Z"


def test_a_transport_carries_calls_and_streams_with_the_timeout_given():
    seen = []

    def answer(request):
        seen.append(request)
        if request.url.path == "/api/events":
            return httpx.Response(201, json={"id": 1})
        text = 'id: 1.e.1\nevent: hello\ndata: {"seq":1,"gap":true}\n\n'
        return httpx.Response(200, text=text, headers={"content-type": "text/event-stream"})

    with sync.Relay("relay.invalid", timeout=7, transport=httpx.MockTransport(answer)) as relay:
        moment = datetime(2026, 12, 30, tzinfo=UTC)
        relay.post_event(kind="a", subject="b", summary="c", occurred_at=moment)
        assert next(relay.events()) == types.Gap()
    assert seen[0].extensions["timeout"]["read"] == 7
    assert json.loads(seen[0].content)["occurred_at"] == "2026-12-30T00:00:00+00:00"


def test_all_events_goes_on_through_an_outage(monkeypatch):
    monkeypatch.setattr(session, "FIRST_WAIT_SEC", 0.001)
    first, last = ((200, {"events": [{"id": n}], "next": 2 - n or None}, {}) for n in (1, 2))
    outages = []
    with (
        http_server(first, None, last) as server,
        sync.Relay(server.url, on_retry=outages.append) as relay,
    ):
        assert [event["id"] for event in relay.all_events()] == [1, 2]
    assert len(outages) == 1


def test_a_path_without_its_slash_is_refused_and_names_no_other_host():
    seen = []
    with sync.Relay("relay.invalid", "token", transport=httpx.MockTransport(seen.append)) as relay:
        with pytest.raises(Misconfigured, match="starts with a slash"):
            relay.call("GET", "api/me")
        with pytest.raises(Misconfigured, match="transport must be"):
            next(relay.events(transport="ws"))
    assert seen == []


def test_closing_hangs_up_on_a_stream_that_was_left_unfinished():
    hung_up = threading.Event()

    def script(send, connection):
        send(hello(), bell(1))
        list(connection)
        hung_up.set()

    async def take_one(url):
        async with Relay(url) as relay:
            await anext(relay.bells())
        assert not relay.session.streaming

    with websocket_server(script) as url:
        asyncio.run(take_one(url))
        assert hung_up.wait(5)


def test_closing_ends_the_streams_that_wait_and_refuses_further_calls():
    def script(send, connection):
        send(hello())
        list(connection)

    async def follow(url):
        relay, connected = Relay(url), asyncio.Event()
        stream = relay.events(on_connection=lambda *_: connected.set())
        waiting = asyncio.ensure_future(anext(stream))
        await connected.wait()
        await relay.aclose()
        for call in (waiting, relay.me()):
            with pytest.raises(Misconfigured, match="is closed"):
                await call

    with websocket_server(script) as url:
        asyncio.run(follow(url))
