"""Running until Ctrl-C or SIGTERM."""

import asyncio
import os
import signal
import threading
from collections.abc import Coroutine
from typing import Any

STOP_SEC = 3  # for closing a connection and saving a cursor


async def until_stopped(*jobs: Coroutine[Any, Any, None], stop_sec: float = STOP_SEC) -> None:
    """Run `jobs` until one ends. Ctrl-C and SIGTERM end them at an await, and count as success."""
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second signal ends the process at once.
        loop.call_soon_threadsafe(stopped.set)
        # The loop itself may be stuck, in a write to a stderr that no one reads.
        deadline = threading.Timer(stop_sec, os._exit, [1])
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    tasks = [asyncio.ensure_future(job) for job in (*jobs, stopped.wait())]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if stopped.is_set() and isinstance(outcome, BrokenPipeError):
            continue  # Ctrl-C stops the whole pipeline, so the reader may have left first.
        if isinstance(outcome, Exception):  # A cancellation is not one.
            raise outcome
