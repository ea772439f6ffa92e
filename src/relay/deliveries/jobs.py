"""Changes to many records, a bounded step at a time.

The call that asks takes the first step, if its caller's budget allows. If more is left, a row in
`jobs` says how far it got, and the alarm goes on as the budget for background work allows.
"""

from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from relay.base.schedule import Schedule
from relay.budget.budget import Budget, Due
from relay.budget.rule import BACKGROUND, BULK
from relay.deliveries.delivery import Delivery, Range, Reason, Status
from relay.deliveries.delivery_table import Place
from relay.deliveries.ledger import Ledger
from relay.deliveries.queue import Queue
from relay.store.bells import BellLog

STEP = 100  # records that one step changes
MAX_SCANNED = 1000  # of an app's records, by a step that looks for those of one subscription
WHOLE_APP = 0  # in place of a subscription's id


class Verb(StrEnum):
    EXPEDITE = "expedite"  # Make what waits due now.
    RETRY = "retry"  # The same for the dead too, with a fresh schedule.
    RELEASE = "release"  # Give up single entries that a replay has taken on, whatever their status.
    RESTRICT = "restrict"  # Kill what is outside the app's scope.
    REVOKE = "revoke"  # Kill what waits, since its app is revoked.
    REMOVE = "remove"  # Delete the records.


_OF_THE_DEAD_TOO = (Verb.RETRY, Verb.REMOVE)


class Job(NamedTuple):
    verb: str
    app: str
    subscription: int
    status: str
    # A job leaves alone any record that was added, or had an outcome, after it was asked for.
    asked_at: int
    last_delivery: int
    span: str | None  # for RELEASE: the range that is being replayed
    # The last record that it passed: the time of its outcome or, for RELEASE, its seq, and its id.
    passed_at: int = -1
    passed_id: int = 0

    def covers(self, row: Delivery) -> bool:
        return self.subscription in (WHOLE_APP, row.subscription) and row.id <= self.last_delivery

    def apply(self, ledger: Ledger, row: Delivery, now: int) -> None:
        match self.verb:
            case Verb.EXPEDITE:
                ledger.put(row, row.expedited(now))
            case Verb.RETRY if not ledger.why_not_retryable(row):
                ledger.put(row, row.retried(now))
            case Verb.RELEASE if self.span and row.status is not Status.DONE:
                ledger.release(row, Range.load(self.span))
            case Verb.RESTRICT:
                ledger.restrict_to_scope(row)
            case Verb.REVOKE:
                ledger.mark_dead(row, Reason.REVOKED)
            case Verb.REMOVE:
                ledger.put(row, None)


class Jobs:
    def __init__(self, queue: Queue, bells: BellLog, budget: Budget, schedule: Schedule) -> None:
        self._queue = queue
        self._db, self._clock, self._table = queue.db, queue.clock, queue.deliveries
        self._bells = bells
        self._budget = budget
        self._schedule = schedule

    def start(
        self,
        verb: Verb,
        app: str,
        subscription: int = WHOLE_APP,
        *,
        only: Status | None = None,
        span: Range | None = None,
    ) -> int | None:
        """Call it in a transaction. Returns when the alarm will go on, or None if all is done."""
        if only:
            statuses = [only]
        elif verb in _OF_THE_DEAD_TOO:
            statuses = [Status.PENDING, Status.DEAD]
        else:
            statuses = [Status.PENDING]
        now, last_id = self._clock.now, self._table.last_id()
        stored_span = span.dump() if span else None
        may_begin = self._budget.would_admit(BULK)
        goes_on_at = None
        for status in statuses:
            job = Job(verb.value, app, subscription, status.value, now, last_id, stored_span)
            rest = self._step(job) if may_begin else job
            if rest:
                goes_on_at = self._leave_for_alarm(rest)
        return goes_on_at

    def _leave_for_alarm(self, job: Job) -> int:
        """Store a job, in place of any earlier one that it covers. Returns when it will go on."""
        self._db.execute(
            """DELETE FROM jobs WHERE (verb, app, subscription, status) = (?, ?, ?, ?)
               AND span IS NULL""",
            *(job.verb, job.app, job.subscription, job.status),
        )
        columns, marks = ", ".join(Job._fields), ", ".join("?" * len(job))
        self._db.execute(f"INSERT INTO jobs ({columns}) VALUES ({marks})", *job)
        at = self._budget.when(Due(self._clock.now, BACKGROUND, BULK)).at
        self._db.after_commit(lambda: self._schedule.need(at))
        return at

    # The alarm's part

    def due(self) -> int | None:
        if self._oldest() or self._of_erased_bells(1):
            return self._clock.now
        return self._table.stale_at()

    def carry_on(self) -> None:
        """One step of a job, and one each of clearing away erased bells and old records."""

        def steps() -> None:
            if oldest := self._oldest():
                self._continue(*oldest)
            erased = sorted(self._of_erased_bells(STEP), key=attrgetter("app"))
            for app, rows in groupby(erased, key=attrgetter("app")):
                with self._queue.charging(app):
                    self._queue.change_records(rows, Ledger.mark_lost)
            stale = self._table.stale(self._clock.now, STEP)
            self._queue.change_records(stale, lambda ledger, row: ledger.put(row, None))

        self._db.transaction(steps)

    def _oldest(self) -> tuple[int, Job] | None:
        rows = self._db.query(f"SELECT id, {', '.join(Job._fields)} FROM jobs ORDER BY id LIMIT 1")
        return (rows[0][0], Job(*rows[0][1:])) if rows else None

    def _continue(self, job_id: int, job: Job) -> None:
        if rest := self._step(job):
            self._db.update("jobs", job_id, job._asdict(), rest._asdict())
        else:
            self._db.execute("DELETE FROM jobs WHERE id = ?", job_id)

    def _of_erased_bells(self, limit: int) -> list[Delivery]:
        return self._table.of_entries(self._bells.name, 1, self._bells.erased_through(), limit)

    def _step(self, job: Job) -> Job | None:
        """Take one step of a job. Returns what is left of it, or None once it is done."""
        now = self._clock.now
        rows, rest = self._not_due(job) if job.verb == Verb.EXPEDITE else self._walk(job)
        self._queue.change_records(rows, lambda ledger, row: job.apply(ledger, row, now))
        return rest

    def _not_due(self, job: Job) -> tuple[list[Delivery], Job | None]:
        """An expedited record drops out of this query, so the job needs no place to go on from."""
        rows = self._table.not_due(job.subscription, self._clock.now, job.asked_at, STEP)
        return rows, job if len(rows) == STEP else None

    def _walk(self, job: Job) -> tuple[list[Delivery], Job | None]:
        """The records for the next step, and the job with its place moved past them."""
        rows: list[Delivery] = []
        for _ in range(MAX_SCANNED // STEP):
            asked = STEP - len(rows)
            found = self._next_records(job, asked)
            rows += filter(job.covers, found)
            if len(found) < asked:
                return rows, None
            last = found[-1]
            passed_at = (last.seq or 0) if job.span else last.outcome_at
            job = job._replace(passed_at=passed_at, passed_id=last.id)
            if len(rows) == STEP:
                break
        return rows, job

    def _next_records(self, job: Job, limit: int) -> list[Delivery]:
        place = Place(job.passed_at, job.passed_id)
        if job.span is None:
            found = self._table.beyond(place, Status(job.status), job.app, limit, upwards=True)
            return [row for row in found if row.outcome_at <= job.asked_at]
        # A release goes by seq, since an attempt would move a record in the order of outcomes.
        span, owner = Range.load(job.span), self._queue.subscriptions.get(job.subscription)
        start = max(place, Place(span.after + 1, 0))
        return self._table.by_entry(owner.topic.log, start, span.through, limit) if owner else []
