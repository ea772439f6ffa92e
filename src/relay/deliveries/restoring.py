"""A backup's undelivered events come back dead, so that an admin decides whether to send them.

A run of them, with no delivered event in between, shares one record.
"""

from collections.abc import Sequence

from relay.base.logs import Count, Filter, Head
from relay.deliveries.delivery import Delivery, Range, Reason, Status
from relay.deliveries.ledger import Ledger


def restore_undelivered(ledger: Ledger, heads: Sequence[Head]) -> None:
    # An earlier call of the import may have begun the first run.
    stored = ledger.last_dead_range(Reason.EXPORTED)
    run = stored
    for head in heads:
        if run and (longer := _extended(ledger, run, head)):
            run = longer
        else:
            _put(ledger, stored, run)
            stored, run = None, _new_run(ledger, head)
    _put(ledger, stored, run)


def _new_run(ledger: Ledger, head: Head) -> Delivery:
    wanted = ledger.wanted
    if not wanted.has_source(head.source):  # It had died outside its app's scope.
        wanted = Filter(frozenset([head.source]), wanted.kinds, content=wanted.content)
    span = Range(head.id - 1, head.id, wanted)
    return ledger.new_record(span=span, status=Status.DEAD, last_error=Reason.EXPORTED.value)


def _extended(ledger: Ledger, run: Delivery, head: Head) -> Delivery | None:
    """The run with this event added, or None if its range would then hold any other event."""
    assert run.span
    added = Range(run.span.through, head.id, run.span.wanted)
    # An event whose payload is erased matched while it had one. Only its own record can say so.
    if ledger.unjudged_in(run.span._replace(through=head.id)):
        return None
    if not added.holds(head) or ledger.count(added, limit=1) != Count(1):
        return None
    return run._replace(span=run.span._replace(through=head.id), entries=run.entries.plus(Count(1)))


def _put(ledger: Ledger, stored: Delivery | None, run: Delivery | None) -> None:
    """A new run of one event is stored as that event's own record, and not as a range."""
    if run and run.span and run.entries.matches == 1 and not stored:
        run = run._replace(seq=run.span.through, span=None)
    ledger.put(stored, run)
