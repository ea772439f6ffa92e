"""Finds one page of deliveries for a listing, latest outcome first."""

from collections.abc import Iterator, Sequence
from functools import cache
from heapq import merge
from operator import itemgetter
from typing import NamedTuple

from relay.base.fields import MAX_INTEGER
from relay.deliveries.delivery import Delivery, Status
from relay.deliveries.delivery_table import Place
from relay.deliveries.queue import Queue
from relay.deliveries.subscription import State

# No index leads to one subscription's records, so a page passes over those of others.
MAX_SCANNED = 1000  # records, for one page


class Selection(NamedTuple):
    statuses: Sequence[Status]
    app: str | None = None
    subscription: int | None = None
    among: Sequence[str] | None = None  # the apps to list, when revoked ones are left out


def page(
    queue: Queue, chosen: Selection, limit: int, before: str
) -> tuple[list[Delivery], str | None]:
    """Latest outcome first, and the cursor for the rest, which is `<time>-<id>`.

    A page can be short, where many of the records that it passed are not to be shown.
    """
    start = Place(MAX_INTEGER, 0)
    if before:
        start = Place(*(min(int(part), MAX_INTEGER) for part in before.split("-")))
    owner_of = cache(queue.subscriptions.get_of_an_app)

    def is_shown(row: Delivery) -> bool:
        if chosen.subscription not in (None, row.subscription):
            return False
        owner = owner_of(row.subscription)
        if owner is None:
            return False
        if owner.state is State.REVOKED:  # A job is about to mark its pending records dead.
            return row.status is not Status.PENDING and chosen.among is None
        return True

    rows: list[Delivery] = []
    for passed, (place, row) in enumerate(_newest_first(queue, chosen, start, limit + 1)):
        if len(rows) == limit or passed == MAX_SCANNED:
            return rows, f"{start.outcome_at}-{start.id}"
        if is_shown(row):
            rows.append(row)
        start = place
    return rows, None


def _newest_first(
    queue: Queue, chosen: Selection, start: Place, limit: int
) -> Iterator[tuple[Place, Delivery]]:
    if Status.DONE in chosen.statuses:
        return _successes(queue, chosen, start)
    apps = [chosen.app] if chosen.among is None else chosen.among
    step = limit if chosen.among is None else 1
    runs = (_records(queue, start, status, app, step) for status in chosen.statuses for app in apps)
    return merge(*runs, key=itemgetter(0), reverse=True)


def _records(
    queue: Queue, start: Place, status: Status, app: str | None, step: int
) -> Iterator[tuple[Place, Delivery]]:
    """Reads in growing steps, so that a merge of many apps' records reads few of each."""
    while True:
        rows = queue.deliveries.beyond(start, status, app, step, upwards=False)
        for row in rows:
            start = Place(row.outcome_at, row.id)
            yield start, row
        if len(rows) < step:
            return
        step = min(4 * step, MAX_SCANNED)


def _successes(queue: Queue, chosen: Selection, start: Place) -> Iterator[tuple[Place, Delivery]]:
    """A success has no record, so these are made from each subscription's last attempts."""
    owner_of = cache(queue.subscriptions.get_of_an_app)
    found = queue.subscriptions.successes(start, chosen.app, chosen.subscription, MAX_SCANNED + 1)
    for place, subscription_id, made in found:
        if owner := owner_of(subscription_id):
            row = Delivery(made.delivery or 0, owner.id, owner.app, owner.topic.log, made.seq)
            done = row._replace(status=Status.DONE, attempt=made.number, outcome_at=made.at)
            yield Place(made.at, place), done
