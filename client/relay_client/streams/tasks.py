"""Running the loops of one client side by side, and letting one wait for another."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


async def side_by_side(*loops: Coroutine[Any, Any, object]) -> None:
    """As a TaskGroup, but the first failure is raised as it is, for the caller to catch by type."""
    failure = None
    try:
        async with asyncio.TaskGroup() as group:
            for loop in loops:
                group.create_task(loop)
    except ExceptionGroup as failures:
        failure = failures.exceptions[0]
    if failure:
        raise failure


async def wait_until_set(event: asyncio.Event, seconds: float | None) -> bool:
    """Wait for the event for at most this long, and return whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not event.is_set():  # It may be cleared again before this task runs.
                await event.wait()
    return event.is_set()
