"""Moves settings, requests and responses between JavaScript and Python."""

import json
from functools import lru_cache
from typing import Any

import js
from pyodide.ffi import to_js

from relay.base import jsontext, settings
from relay.base.bodies import Body
from relay.base.settings import Settings
from relay.base.web import Request, Response

# Looked up once: each dot on a JavaScript object is a crossing. The top level may hold only what
# can be found again from `js`, or Cloudflare cannot take its snapshot and the deploy fails.
parse = js.JSON.parse
stringify = js.JSON.stringify
_keys = js.Object.keys
_from_entries = js.Object.fromEntries
_new_response = js.Response.new
_now = js.Date.now


def read_clock() -> int:
    """Not `time.time`, which on Cloudflare runs ahead in a loop, and then steps back."""
    return int(_now())


def js_value(value: object) -> Any:
    return parse(jsontext.dump(value))


def raw_env(env: Any) -> Any:
    return env._env


def read_settings(env: Any) -> Settings:
    """The same values give the same object, so they are parsed only when they change."""
    return _settings_in(stringify(env, _settings_among(stringify(_keys(env)))))


@lru_cache(maxsize=1)
def _settings_among(names: str) -> Any:
    return js_value([name for name in json.loads(names) if settings.meant_by(name)])


@lru_cache(maxsize=1)
def _settings_in(text: str) -> Settings:
    return Settings(json.loads(text))


def read_head(request: Any) -> Request:
    headers = json.loads(stringify(_from_entries(request.headers)))
    return Request(request.method, request.url, headers)


def js_body(body: str | Body | None) -> Any:
    if body is None or isinstance(body, str):
        return body
    return to_js(body.native) if type(body.native) is bytes else body.native


def js_response(response: Response, *, stream: Any = None, socket: Any = None) -> Any:
    if response.status == 200 and not response.headers and response.body is None:
        return _new_response()
    options = js_value({"status": response.status, "headers": response.headers})
    if socket is not None:
        options.webSocket = socket
    return _new_response(js_body(response.body) if stream is None else stream, options)


# This runs at import, so a deploy's snapshot holds its results: the compiled patterns, and that the
# two bindings are not misspelt settings. Otherwise each new isolate's first request would pay.
Settings(dict.fromkeys(("RELAY", "CF_VERSION_METADATA")))
