"""Which of a subscription's entries can no longer be sent. This does no I/O."""

from typing import NamedTuple

from relay.base.logs import NOTHING, Filter
from relay.deliveries.delivery import Range, Reason


class Parts(NamedTuple):
    """A range, divided by an expiry."""

    lost: Range  # can no longer be sent
    kept: Range  # as old as `lost`, but from sources that do not expire
    rest: Range  # newer than both

    @property
    def sendable(self) -> list[Range]:
        return [each for each in (self.kept, self.rest) if not each.is_empty]


class Expiry(NamedTuple):
    """No entry up to `through` can be sent any more.

    With `hooks`, less is lost. The entries are still there, but the payloads that a `where` needs
    to judge those hooks' events are erased. Events of other sources can still be sent. So can an
    event with a record of its own, since that was judged before its first attempt.
    """

    through: int
    reason: Reason
    hooks: frozenset[str] | None = None  # None where every entry expires
    # A notification sends in order, so what is kept stays in its backlog. For an app, the cursor
    # passes what is kept, which becomes a pending range.
    keeps_order: bool = False

    def covers(self, seq: int | None) -> bool:
        """Whether an entry that has a record of its own has expired."""
        return self.hooks is None and (seq or 0) <= self.through

    def divide(self, span: Range) -> Parts:
        lost = span.wanted.within(Filter(self.hooks))
        boundary = min(max(span.after, self.through), span.through)
        if boundary <= span.after or lost.matches_nothing:
            return Parts(_EMPTY, _EMPTY, span)
        if lost.content:  # Any of them might have met the `where`, so only `q` still narrows them.
            words = lost.content._replace(where=())
            lost = lost._replace(content=words if words.words else None)
        return Parts(
            Range(span.after, boundary, lost),
            Range(span.after, boundary, span.wanted.without(Filter(self.hooks))),
            span._replace(after=boundary),
        )


_EMPTY = Range(0, 0, NOTHING)
