"""What is typed after `/`: words, and perhaps source:, kind:, where:, since: and until:."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import TypedDict

from relay.base.times import parse_moment, parse_time

HINT = (
    "Words to find, source:gh,ci kind:build where:a.b=c since:7d until:2026-12-01. Empty for all."
)
_WORD = re.compile(r"(?:\\.|\S)+")  # A backslash keeps a space within a condition.


class Filters(TypedDict, total=False):
    q: str | None
    where: list[str]
    source: str | None
    kind: str | None
    since: str | None
    until: str | None


@dataclass(frozen=True)
class Search:
    typed: str = ""
    filters: Filters = field(default_factory=Filters)

    @classmethod
    def parse(cls, typed: str) -> "Search":
        words: list[str] = []
        where: list[str] = []
        named: dict[str, list[str]] = {"source": [], "kind": [], "since": [], "until": []}
        for word in _WORD.findall(typed):
            name, _, value = word.lower().partition(":")
            if name in named and value:
                named[name].append(value)
            elif name == "where" and value:
                where.append(word.partition(":")[2])
            else:
                words.append(word)
        joined = {name: ",".join(values) or None for name, values in named.items()}
        filters = Filters(
            q=" ".join(words) or None,
            where=where,
            source=joined["source"],
            kind=joined["kind"],
            since=_local_midnight(joined["since"], days_later=0),
            until=_local_midnight(joined["until"], days_later=1),
        )
        return cls(typed, filters)

    def spans(self, received_at: str) -> bool:
        """Whether an event that has just come is within since: and until:, which streams lack.

        An age counts back from the event's own time, so this machine's clock plays no part.
        """
        now = parse_time(received_at)
        since, until = self.filters.get("since"), self.filters.get("until")
        if since and now < parse_moment(since)(now):
            return False
        return not until or now < parse_moment(until)(now)


def _local_midnight(typed: str | None, *, days_later: int) -> str | None:
    """A date means that whole day in this machine's zone, which is how rows show times."""
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(typed or "") + timedelta(days=days_later)
        return datetime.combine(day, time()).astimezone().isoformat()
    return typed
