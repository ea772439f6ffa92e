"""What is typed after `/`: words, and perhaps source:, kind:, since: and until:."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import TypedDict

from relay.store.search import words_in
from relay_cli.display import Record

HINT = "Words to find. Also source:gh,ci kind:build since:7d until:2026-12-01. Empty for all."


class Filters(TypedDict, total=False):
    q: str | None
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
        named: dict[str, list[str]] = {"source": [], "kind": [], "since": [], "until": []}
        for word in typed.split():
            name, _, value = word.lower().partition(":")
            if name in named and value:
                named[name].append(value)
            else:
                words.append(word)
        source, kind, since, until = (",".join(values) or None for values in named.values())
        since, until = _local_midnight(since, days_later=0), _local_midnight(until, days_later=1)
        q = " ".join(words) or None
        return cls(typed, Filters(q=q, source=source, kind=kind, since=since, until=until))

    def takes(self, event: Record) -> bool:
        """Whether a live event joins the list. A stream filters only by source and kind."""
        headline = " ".join(event[name] for name in ("source", "kind", "subject", "summary"))
        folded = " ".join(words_in(headline))
        wanted = words_in(self.filters.get("q") or "")
        return not self.filters.get("until") and all(word in folded for word in wanted)


def _local_midnight(typed: str | None, *, days_later: int) -> str | None:
    """A date means that whole day in this machine's zone, which is how rows show times."""
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(typed or "") + timedelta(days=days_later)
        return datetime.combine(day, time()).astimezone().isoformat()
    return typed
