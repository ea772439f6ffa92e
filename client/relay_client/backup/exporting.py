"""A relay's backup, record by record."""

from collections.abc import AsyncGenerator

from relay_client.session import Patience, Session
from relay_client.types import Json


async def export_all(session: Session) -> AsyncGenerator[Json]:
    """The relay goes on meanwhile. What refers to something newer than its page is left out."""
    principals: set[str] = set()
    subscriptions: set[int] = set()
    after = None
    while True:
        page = await session.call("GET", "/api/export", {"after": after}, Patience.BUDGET)
        for record in page["records"]:
            match record.get("type"):
                case "principal":
                    principals.add(record["id"])
                case "subscription" if record["app"] in principals:
                    subscriptions.add(record["id"])
                case "subscription":
                    continue
                case "undelivered" if record["subscription"] not in subscriptions:
                    continue
            yield record
        if (after := page["next"]) is None:
            return
