"""Listing, searching and waiting for events, over as many calls as that takes."""

import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from relay.base.limits import DEFAULT_PAGE, LONGEST_WAIT_SEC
from relay_client.retrying import reconnecting
from relay_client.session import Patience, Session
from relay_client.types import Awaited, EventDict, EventPage, Json

PATH = "/api/events"
# A page may be short, or empty, and still not the last. These bound the looking for more.
MOST_PAGES = 25  # enough for 200 of the largest events
MOST_SEARCHED_PAGES = 10  # of 2,000 events or 8 MiB each


async def fill_page(session: Session, query: Json) -> EventPage:
    limit, onwards = query["limit"], "before" if query["after"] is None else "after"
    events: list[EventDict] = []
    for _ in range(MOST_SEARCHED_PAGES if query["q"] or query["where"] else MOST_PAGES):
        page: EventPage = await session.call("GET", PATH, query)
        events += page["events"]
        wanted = (limit or DEFAULT_PAGE) - len(events)
        if page["next"] is None or wanted <= 0:
            break
        query = query | {"limit": wanted, onwards: page["next"]}
    return {"events": events, "next": page["next"]}


async def latest_id(session: Session, patience: Patience, until: str | None = None) -> int:
    page: EventPage = await session.call("GET", PATH, {"limit": 1, "until": until}, patience)
    return page["events"][0]["id"] if page["events"] else page["next"] or 0


async def wait_for_event(
    session: Session, query: Json, after: int | None, timeout_sec: float | None
) -> Awaited:
    if after is None and query["since"]:
        after = 0
    began, tries = time.monotonic(), 0
    deadline = math.inf if timeout_sec is None else began + timeout_sec

    async def polls() -> AsyncGenerator[EventDict | None]:
        """Yields after each answer, for as long as the relay gives them."""
        nonlocal after, tries
        tries += 1
        if after is None:
            # Were "now" left to the waiting call, it would be lost with that call's answer.
            late = f"{math.ceil(time.monotonic() - began)}s" if tries > 1 else None
            after = await latest_id(session, Patience.NONE, until=late)
            yield None
        while True:
            wait = math.ceil(min(max(deadline - time.monotonic(), 1), LONGEST_WAIT_SEC))
            fields = query | {"after": after, "limit": 1, "wait": wait}
            page: EventPage = await session.call("GET", PATH, fields, Patience.NONE, held_sec=wait)
            after = page["next"]
            yield page["events"][0] if page["events"] else None

    async with aclosing(reconnecting(polls, session.on_retry, deadline)) as answers:
        async for event in answers:
            if event:
                return Awaited(event, event["id"])
            if time.monotonic() >= deadline:
                break
    return Awaited(None, after)
