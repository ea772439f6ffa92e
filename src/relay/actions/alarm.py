"""What relay does unasked. A new kind of timed work is one more row in JOBS."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from inspect import isawaitable
from typing import NamedTuple

from relay.actions.bells import erase_expired
from relay.actions.hooks import erase_payloads
from relay.actions.pruning import prune_expired
from relay.actions.watching import check_deadlines
from relay.base.errors import NotConfigured
from relay.base.schedule import LONGEST_WAIT
from relay.budget.budget import Due
from relay.budget.rule import (
    BACKGROUND,
    BULK,
    ERASER,
    ERASING,
    FREE,
    ITSELF,
    SLACK,
    Resource,
    WorkClass,
)
from relay.deliveries.sender import Run
from relay.hub import Hub
from relay.store import holdings

# While a run waits on receivers, it also looks this often for work that has become due.
POLL_SEC = 0.5


class TimedJob(NamedTuple):
    due: Callable[[Hub], Due | None]
    run: Callable[[Hub], Awaitable[None] | None]


def _paid_by(
    account: str, work_class: WorkClass, wanted_at: Callable[[Hub], int | None]
) -> Callable[[Hub], Due | None]:
    def due(hub: Hub) -> Due | None:
        at = wanted_at(hub)
        return None if at is None else hub.budget.when(Due(at, account, work_class))

    return due


def _in_background(wanted_at: Callable[[Hub], int | None]) -> Callable[[Hub], Due | None]:
    return _paid_by(BACKGROUND, BULK, wanted_at)


def _within_the_hour(due: Callable[[Hub], Due | None]) -> Callable[[Hub], Due | None]:
    """For work that must notice a lost alarm or a changed setting soon."""

    def sooner(hub: Hub) -> Due | None:
        found = due(hub)
        if found is None:
            return None
        return found._replace(at=min(found.at, hub.clock.now + LONGEST_WAIT))

    return sooner


def _weighing_due(hub: Hub) -> int | None:
    """Each source's bytes are added up only once storage is filling, when they begin to matter."""
    is_behind = hub.holdings.lag > holdings.STEP
    return hub.clock.now if is_behind and hub.budget.usage(Resource.BYTES).share > 0.5 else None


def _sending_due(hub: Hub) -> Due | None:
    if due := hub.queue.due():
        hub.sender.require_settings()
    return due


async def _send(hub: Hub) -> None:
    changed = asyncio.Event()
    # There is one timer at a time. Pyodide cannot take a cancelled one back, and a timer for each
    # wait would be made faster under load than they are run, and so pile up in memory.
    has_timer = False

    def poll() -> None:
        nonlocal has_timer
        has_timer = False
        changed.set()

    with hub.schedule.nudging(changed.set):
        async with Run(hub.sender, on_change=changed.set) as run:
            while run.advance():
                if not has_timer:
                    asyncio.get_running_loop().call_later(POLL_SEC, poll)
                    has_timer = True
                await changed.wait()
                changed.clear()
                hub.streams.cut_off_overflowing()


JOBS = (
    TimedJob(
        _paid_by(ITSELF, FREE, lambda hub: hub.streams.due()),
        lambda hub: hub.streams.cut_off_overflowing(),
    ),
    TimedJob(_within_the_hour(_paid_by(SLACK, FREE, lambda hub: hub.bells.due())), erase_expired),
    TimedJob(_paid_by(ITSELF, FREE, lambda hub: hub.monitors.due()), check_deadlines),
    TimedJob(_paid_by(ERASER, ERASING, lambda hub: hub.payloads.due()), erase_payloads),
    TimedJob(_in_background(lambda hub: hub.jobs.due()), lambda hub: hub.jobs.carry_on()),
    TimedJob(
        _in_background(lambda hub: hub.events.prune_due(hub.settings.event_days)), prune_expired
    ),
    TimedJob(
        _in_background(lambda hub: hub.sessions.expiring.due()),
        lambda hub: hub.sessions.expiring.erase(hub.clock.now),
    ),
    TimedJob(
        _in_background(lambda hub: hub.sent_forms.expiring.due()),
        lambda hub: hub.sent_forms.expiring.erase(hub.clock.now),
    ),
    TimedJob(_in_background(_weighing_due), lambda hub: hub.holdings.advance()),
    TimedJob(_within_the_hour(_sending_due), _send),  # It comes last, since it alone waits.
)


async def run_alarm(hub: Hub) -> None:
    with hub.schedule.ringing():
        hub.streams.sweep()
        for job in JOBS:
            if (due := _due(hub, job)) and due.at <= hub.clock.now:
                with hub.budget.charging(due.account, due.work_class), suppress(NotConfigured):
                    if isawaitable(running := job.run(hub)):
                        await running
    plan(hub)


def plan(hub: Hub) -> None:
    """Make sure that the alarm is set for whichever job needs it first. That job pays."""
    needs = [due for job in JOBS if (due := _due(hub, job))]
    if first := min(needs, key=lambda due: due.at, default=None):
        with hub.budget.charging(first.account, first.work_class):
            hub.schedule.need(max(hub.clock.now, first.at))


def _due(hub: Hub, job: TimedJob) -> Due | None:
    try:
        return job.due(hub)
    except NotConfigured:  # That work waits for its setting to be mended.
        return Due(hub.clock.now + LONGEST_WAIT, ITSELF)
