"""Which of a subscription's entries can no longer be sent. This does no I/O."""

from typing import NamedTuple

from relay.base.logs import NOTHING, Filter
from relay.deliveries.delivery import Range, Reason


class Parts(NamedTuple):
    lost: Range
    kept: Range  # as old as the lost, but from other sources
    rest: Range

    @property
    def sendable(self) -> list[Range]:
        return [each for each in (self.kept, self.rest) if not each.is_empty]


class Expiry(NamedTuple):
    """No entry up to `through` can be sent any more.

    With `hooks`, what is gone is only the payloads that a `where` needs. That spares the events of
    other sources, and any that has been judged already and so has a record of its own.
    """

    through: int
    reason: Reason
    hooks: frozenset[str] | None = None  # None where every entry expires

    def covers(self, seq: int | None) -> bool:
        """For an entry that has been attempted."""
        return self.hooks is None and (seq or 0) <= self.through

    def divide(self, span: Range) -> Parts:
        lost = span.wanted.within(Filter(self.hooks))
        boundary = min(max(span.after, self.through), span.through)
        if boundary <= span.after or lost.matches_nothing:
            return Parts(_EMPTY, _EMPTY, span)
        if lost.content:  # Any of them might have met the conditions.
            words = lost.content._replace(where=())
            lost = lost._replace(content=words if words.words else None)
        return Parts(
            Range(span.after, boundary, lost),
            Range(span.after, boundary, span.wanted.without(Filter(self.hooks))),
            span._replace(after=boundary),
        )


_EMPTY = Range(0, 0, NOTHING)
