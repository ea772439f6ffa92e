"""Getting a small JSON document from another server."""

from collections.abc import Awaitable, Callable

from relay.base.times import SECOND

FETCH_TIMEOUT = 5 * SECOND


class NotFetched(Exception):
    """Its words can follow the document's name, and quote nothing that the server sent."""


# Given a URL and the most bytes to read, it returns the body of a 200, or raises NotFetched. It
# follows no redirect, and ends within FETCH_TIMEOUT.
Fetch = Callable[[str, int], Awaitable[bytes]]
