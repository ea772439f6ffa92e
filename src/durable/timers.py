"""A timeout that can really be cancelled, as `relay.base.schedule.WaitFor` describes."""

import asyncio
from typing import Any

import js
from pyodide.ffi import create_proxy


async def wait_for(future: asyncio.Future[Any], longest: int) -> None:
    time_is_up: asyncio.Future[None] = future.get_loop().create_future()
    ring = create_proxy(lambda: time_is_up.set_result(None))
    timer = js.setTimeout(ring, longest)
    try:
        await asyncio.wait([future, time_is_up], return_when=asyncio.FIRST_COMPLETED)
    finally:
        js.clearTimeout(timer)
        ring.destroy()
