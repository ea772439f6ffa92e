"""Sends one delivery."""

from contextlib import suppress

import js
from pyodide.ffi import JsException

from durable.bridge import js_value
from relay.deliveries.drain import TIMEOUT, Parcel
from relay.deliveries.outcomes import Answer, Silence


async def post(parcel: Parcel) -> Answer | Silence:
    options = js_value(
        {"method": "POST", "headers": parcel.headers, "body": parcel.body, "redirect": "manual"}
    )
    # Not AbortSignal.timeout, whose timer cannot be cleared and would keep the object awake.
    controller = js.AbortController.new()
    options.signal = controller.signal
    timer = js.setTimeout(controller.abort.bind(controller), TIMEOUT)
    try:
        response = await js.fetch(parcel.url, options)
        # The body is never read, so a slow one holds nothing up.
        with suppress(JsException):
            if response.body:
                await response.body.cancel()
        return Answer(response.status, response.headers.get("retry-after") or "")
    except JsException:
        return Silence.TIMEOUT if controller.signal.aborted else Silence.UNREACHABLE
    finally:
        js.clearTimeout(timer)
