"""A delivery: the record of entries behind a subscription's cursor that have not arrived.

    pending ──▶ dead ──▶ forgotten after 30 days
     │  ▲─ retry ─┘
     └──▶ accepted, which deletes the record

It stands for one entry whose attempt failed, or for a range of entries that were never tried. A
range is pending after a replay, and dead when its entries could not be sent. This does no I/O.
"""

import json
import re
from enum import StrEnum
from typing import NamedTuple

from relay.base import jsontext
from relay.base.logs import Count, Filter, Head, LogName
from relay.base.times import DAY

KEPT_FOR = 30 * DAY  # once it is dead
REQUESTED = 0  # the `next_at` of a delivery that an admin has retried, so that it is sent first


class Status(StrEnum):
    PENDING = "pending"
    DONE = "done"
    DEAD = "dead"


class Reason(StrEnum):
    """Why a delivery is dead, other than that its attempts were used up."""

    EXPIRED = "expired"  # Its bell expired, or its event was pruned.
    ERASED = "payload erased"
    OUT_OF_SCOPE = "outside the app's scope"
    REVOKED = "revoked"
    REFUSED = "refused"  # A notification's service would not take the message.
    EXPORTED = "undelivered when it was exported"

    def beside(self, last_error: str | None) -> str:
        """This reason, followed by the receiver's last error, as in `expired (HTTP 503)`."""
        error = without_reason(last_error)
        return f"{self} ({error})" if error else self.value


_REASON = re.compile(rf"(?:{'|'.join(Reason)})(?: \((?P<error>.*)\))?")


def without_reason(last_error: str | None) -> str | None:
    """The receiver's own error, out of what `Reason.beside` wrote."""
    found = _REASON.fullmatch(last_error or "")
    return found["error"] if found else last_error


class Range(NamedTuple):
    """The entries that a filter matches, from just past `after` as far as `through`."""

    after: int
    through: int
    wanted: Filter

    @property
    def is_empty(self) -> bool:
        return self.after >= self.through or self.wanted.matches_nothing

    def holds(self, head: Head) -> bool:
        """Judges by seq, source and kind. Only the log can judge an entry's content."""
        return self.after < head.id <= self.through and self.wanted.matches(head.source, head.kind)

    def split(self, by: "Range") -> tuple["Range", list["Range"]]:
        """The part of it that is in `by`, and the parts that are not."""
        low, high = max(self.after, by.after), min(self.through, by.through)
        inside = Range(low, high, self.wanted.within(by.wanted))
        if inside.is_empty:
            return inside, [self]
        outside = (
            self._replace(through=low),
            Range(low, high, self.wanted.without(by.wanted)),
            self._replace(after=high),
        )
        return inside, [part for part in outside if not part.is_empty]

    def dump(self) -> str:
        return jsontext.dump([self.after, self.through, self.wanted.as_lists()])

    @classmethod
    def load(cls, text: str) -> "Range":
        after, through, lists = json.loads(text)
        return cls(after, through, Filter.from_lists(lists))


class Tally(NamedTuple):
    """The totals of a subscription's records, kept in its row so that no listing adds them up."""

    pending: int = 0  # records, of which a range is one
    dead: int = 0  # entries
    uncounted: int = 0  # dead ranges that hold more entries than they say


class Delivery(NamedTuple):
    id: int
    subscription: int
    app: str
    log: LogName
    seq: int | None = None  # None for a range, and once its entry is gone
    span: Range | None = None  # None for one entry. It matches nothing once its entries are gone.
    entries: Count = Count(1)  # A pending range's are counted on demand instead.
    status: Status = Status.PENDING
    attempt: int = 0
    free_attempts: int = 0  # those that do not count against its schedule of retries, as probes
    next_at: int = 0
    outcome_at: int = 0
    last_error: str | None = None

    @property
    def is_gone(self) -> bool:
        """Whether there is nothing left to send."""
        return self.span.is_empty if self.span else self.seq is None

    @property
    def tally(self) -> Tally:
        if self.status is Status.PENDING:
            return Tally(pending=1)
        if self.status is Status.DEAD:
            return Tally(dead=self.entries.matches, uncounted=int(self.entries.more))
        return Tally()

    def killed(self, reason: Reason, now: int) -> "Delivery":
        """One that is dead already keeps its time of death, and so is not kept for longer."""
        at = now if self.status is Status.PENDING else self.outcome_at
        error = reason.beside(self.last_error)
        return self._replace(status=Status.DEAD, last_error=error, outcome_at=at)

    def expired(self, now: int) -> "Delivery":
        """The record of a single entry, once that entry has left its log."""
        was_revoked = (self.last_error or "").startswith(Reason.REVOKED)
        dead = self if was_revoked else self.killed(Reason.EXPIRED, now)
        return dead._replace(seq=None)

    def expedited(self, now: int) -> "Delivery":
        """Due now, since its receiver is back.

        Past the first retry, that attempt is free. Otherwise a receiver that keeps going up and
        down would use up a day's attempts in an hour.
        """
        is_early = self.attempt - self.free_attempts > 1
        return self._replace(next_at=now, free_attempts=self.free_attempts + is_early)

    def retried(self, at: int) -> "Delivery":
        """Pending again, due by `at`, and with a fresh schedule."""
        next_at = min(at, self.next_at) if self.status is Status.PENDING else at
        return self._replace(status=Status.PENDING, free_attempts=self.attempt, next_at=next_at)
