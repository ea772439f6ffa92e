"""A notification's batch: one message, which stands for all that waits.

As with any batch, nothing is written before sending. So a crash repeats that message, and no other.
"""

from relay.base.logs import Count
from relay.base.records import Event, StoredEvent
from relay.deliveries.attempts import Attempt
from relay.deliveries.delivery import Range, Reason
from relay.deliveries.ledger import Ledger
from relay.deliveries.notifications import pace
from relay.deliveries.notifications.message import MAX_COUNTED, MAX_LISTED, about_events
from relay.deliveries.notifications.notifier import Notifier
from relay.deliveries.queue import Queue
from relay.deliveries.subscription import State, Subscription

OWNER_LEFT = "its owner is no longer let in"


class NotificationBatch:
    recovered = False  # It has no records that a recovery would make due.

    def __init__(self, queue: Queue, stored: Subscription, notifier: Notifier) -> None:
        self._notifier = notifier
        self._as_planned = queue.open(stored)
        self._expiry = self._as_planned.expiry
        self._listed: list[Event] = []
        self._more = Count()  # the matches beyond those that are listed
        self._through = 0  # The message stands for every match up to this seq.
        self._attempt: Attempt | None = None
        self._has_lost_its_owner = False
        self._interrupted = False
        self.subscription = self._as_planned.subscription
        self.started = 0

    @property
    def planned(self) -> int:
        return 1 if self._listed else 0

    @property
    def has_failures(self) -> bool:
        return bool(self._attempt and self._attempt.error)

    def plan(self, now: int, limit: int) -> None:
        self._has_lost_its_owner = self._notifier.has_lost_its_owner(self.subscription)
        if self._has_lost_its_owner or not self._may_send(now):
            return
        log, waiting = self._as_planned.log, self._as_planned.backlog
        entries, through = log.read(waiting.wanted, waiting.after, MAX_LISTED)
        self._listed = [StoredEvent(entry.json).parse() for entry in entries]
        if len(entries) == MAX_LISTED:
            more = log.count(waiting.wanted, through, waiting.through, MAX_COUNTED)
            if more.matches:  # If the count stopped before finding any, the next batch goes on.
                self._more, through = more, waiting.through
        self._through = through

    def _may_send(self, now: int) -> bool:
        return not self.subscription.is_stopped and self.subscription.next_try_at <= now

    def interrupt(self) -> None:
        self._interrupted = True

    async def send_next(self) -> Attempt | None:
        if self.started == self.planned or self._interrupted:
            return None
        self.started = 1
        notification = self.subscription
        assert notification.recipient
        origin = notification.recipient.origin
        message = about_events(self._listed, self._more, notification.topic, origin)
        self._attempt = await self._notifier.attempt(notification, message, self._listed[0].id)
        return self._attempt

    def store(self, ledger: Ledger) -> None:
        """Store the outcome. `Queue.change` calls this with the notification as it is by now."""
        if self._has_lost_its_owner:
            ended = ledger.subscription._replace(state=State.DISABLED)
            ledger.subscription = ended.noting(last_error=OWNER_LEFT)
        elif self._attempt:
            self._store_attempt(ledger, self._attempt)
        elif not self._listed:
            self._move_on(ledger)

    def _store_attempt(self, ledger: Ledger, attempt: Attempt) -> None:
        if attempt.error and ledger.subscription.destination != self.subscription.destination:
            return  # An old destination's failure does not count.
        ledger.subscription = pace.after_message(ledger.subscription, attempt)
        ledger.attempts.append(self._without_stale_quote(ledger, attempt))
        if not pace.is_settled(attempt):
            return
        if attempt.error:
            refused = self._more.plus(Count(len(self._listed)))
            ledger.add_lost(self._covered(ledger), Reason.REFUSED, refused)
        self._move_on(ledger)

    def _without_stale_quote(self, ledger: Ledger, attempt: Attempt) -> Attempt:
        """An answer can quote the message, so drop it if an event was deleted meanwhile."""
        if attempt.response and not all(ledger.log.get(each.id) for each in self._listed):
            return attempt._replace(response=None)
        return attempt

    def _covered(self, ledger: Ledger) -> Range:
        """The part of the backlog that the message stands for."""
        return ledger.backlog._replace(through=self._through)

    def _move_on(self, ledger: Ledger) -> None:
        """Move the cursor past the message, and record what its `where` could no longer judge."""
        unjudged = self._expiry.divide(self._covered(ledger)).lost
        if not unjudged.is_empty:
            ledger.add_lost(unjudged, self._expiry.reason)
        ledger.move_cursor(self._through)
