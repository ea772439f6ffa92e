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
    """Read pages until the query's limit is filled, and return them as one."""
    limit = query["limit"] or DEFAULT_PAGE
    direction = "before" if query["after"] is None else "after"
    is_search = query["q"] or query["where"]
    events: list[EventDict] = []
    for _ in range(MOST_SEARCHED_PAGES if is_search else MOST_PAGES):
        page: EventPage = await session.call("GET", PATH, query)
        events += page["events"]
        wanted = limit - len(events)
        if page["next"] is None or wanted <= 0:
            break
        query = query | {"limit": wanted, direction: page["next"]}
    return {"events": events, "next": page["next"]}


async def latest_id(session: Session, patience: Patience, until: str | None = None) -> int:
    page: EventPage = await session.call("GET", PATH, {"limit": 1, "until": until}, patience)
    if page["events"]:
        return page["events"][0]["id"]
    return page["next"] or 0  # An empty page need not be the last.


async def wait_for_event(
    session: Session, query: Json, after: int | None, timeout_sec: float | None
) -> Awaited:
    if after is None and query["since"]:
        after = 0
    began, tries = time.monotonic(), 0
    deadline = math.inf if timeout_sec is None else began + timeout_sec

    async def polls() -> AsyncGenerator[EventDict | None]:
        """Yield each answer's event, or None if it has none, until a call fails."""
        nonlocal after, tries
        tries += 1
        if after is None:
            # The start is fixed first. If the waiting call chose it and its answer was lost, the
            # next call would start later, and miss what came between. After an outage, the start
            # is looked up as of when this wait began.
            age = f"{math.ceil(time.monotonic() - began)}s" if tries > 1 else None
            after = await latest_id(session, Patience.NONE, until=age)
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
