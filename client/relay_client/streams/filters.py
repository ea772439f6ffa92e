"""Filters as the fields of a query."""

import time
from collections.abc import Mapping

from relay.base.times import SECOND, format_time, parse_moment
from relay_client.errors import Misconfigured
from relay_client.types import Json, OneOrMore


def names_in(**filters: OneOrMore) -> dict[str, str]:
    """Join each filter's names with commas.

    An empty filter is refused, since sending none in its place would match everything.
    """
    query = {}
    for name, given in filters.items():
        if given is not None:
            query[name] = given if isinstance(given, str) else ",".join(given)
            if not query[name].strip(", "):
                raise Misconfigured(f"{name} is empty. To take every {name}, leave it out.")
    return query


def content_in(q: str | None, where: OneOrMore) -> Json:
    """Return the filters on an event's content, `q` and `where`. Raises Misconfigured."""
    conditions = [where] if isinstance(where, str) else list(where or ())
    if isinstance(where, Mapping) or not all(isinstance(each, str) for each in conditions):
        raise Misconfigured('where must be a string or a list of them, such as "action=opened".')
    if not all(each.strip() for each in conditions):
        raise Misconfigured("where has an empty condition. To take every event, leave it out.")
    return {"q": q, "where": conditions or None}


def fixed_time(name: str, moment: str | None) -> str | None:
    """Turn a time, a date or an age such as `2d` into a time.

    An age would move on with each call, and pass over what came during an outage.
    """
    if not moment:
        return None
    now = int(time.time() * SECOND)
    try:
        time_given_now = parse_moment(moment)
        return format_time(time_given_now(now))
    except ValueError as reason:
        raise Misconfigured(f"{name} {reason}.") from None
    except OverflowError:
        raise Misconfigured(f"{name} is too long ago.") from None
