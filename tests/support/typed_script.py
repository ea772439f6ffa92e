"""Posts, lists and follows a stream with each client. Usage: typed_script.py URL ADMIN_TOKEN"""

import asyncio
import sys
from typing import TYPE_CHECKING

from relay_client import Event, Relay, sync


def blocking(url: str, token: str) -> None:
    with sync.Relay(url, token) as relay:
        posted = relay.post_event(source="typed", kind="note", subject="Blocking", summary="A")
        listed = relay.list_events(source="typed")["events"][0]
        followed = next(relay.events(source="typed", after=posted["id"] - 1))
        assert isinstance(followed, Event)
        print(listed["subject"], followed.subject)
        if TYPE_CHECKING:
            print(listed["subjet"])  # type: ignore
            print(followed.subjet)  # type: ignore[attr-defined]
            relay.list_events(sorce="typed")  # type: ignore[call-arg]


async def with_asyncio(url: str, token: str) -> None:
    async with Relay(url, token) as relay:
        posted = await relay.post_event(source="typed", kind="note", subject="Async", summary="B")
        listed = (await relay.list_events(source="typed"))["events"][0]
        followed = await anext(relay.events(source="typed", after=posted["id"] - 1))
        assert isinstance(followed, Event)
        print(listed["subject"], followed.subject)
        if TYPE_CHECKING:
            print(listed["subjet"])  # type: ignore
            await relay.list_events(sorce="typed")  # type: ignore[call-arg]


if __name__ == "__main__":
    blocking(*sys.argv[1:])
    asyncio.run(with_asyncio(*sys.argv[1:]))
