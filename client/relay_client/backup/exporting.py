"""A relay's backup, record by record."""

from collections.abc import AsyncGenerator

from relay_client.session import Patience, Session
from relay_client.types import Json


async def export_all(session: Session) -> AsyncGenerator[Json]:
    """Yield the records of every page.

    The relay keeps working meanwhile, so a record can refer to an app or a subscription that was
    made after that part was exported. Such a record could not be imported, and is left out.
    """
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
        after = page["next"]
        if after is None:
            return
