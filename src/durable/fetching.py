"""Gets a small document, as `relay.base.fetching` describes."""

from typing import Any

import js
from pyodide.ffi import JsException

from durable.bridge import js_value
from relay import __version__
from relay.base.fetching import FETCH_TIMEOUT, NotFetched
from relay.base.times import SECOND

# A Worker sends no User-Agent unasked, and many servers refuse a request without one.
_HEADERS = {"accept": "application/json", "user-agent": f"relay/{__version__}"}


async def fetch(url: str, limit: int) -> bytes:
    options = js_value({"headers": _HEADERS, "redirect": "manual"})
    controller = js.AbortController.new()
    options.signal = controller.signal
    timer = js.setTimeout(controller.abort.bind(controller), FETCH_TIMEOUT)
    try:
        response = await js.fetch(url, options)
        if response.status != 200:
            raise NotFetched(f"was answered with HTTP {response.status}")
        return await _read(response.body.getReader(), limit)
    except JsException:
        if controller.signal.aborted:
            raise NotFetched(f"did not arrive within {FETCH_TIMEOUT // SECOND} s") from None
        raise NotFetched("is on a server that cannot be reached") from None
    finally:
        js.clearTimeout(timer)
        controller.abort()  # A body that is left unread would hold its connection open.


async def _read(reader: Any, limit: int) -> bytes:
    body = bytearray()
    while not (chunk := await reader.read()).done:
        if len(body) + chunk.value.byteLength > limit:
            raise NotFetched(f"is over {limit // 1024} KiB")
        body += chunk.value.to_bytes()
    return bytes(body)
