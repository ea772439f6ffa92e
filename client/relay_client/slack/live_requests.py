"""Handing Slack's live requests to one app.

- A request that is meant for another installation never runs.
- Slack sends an event again unless it was answered in time. A repeat does not run while the first
  is running or waiting, or once that has been answered.
- An event that finds the app down is declined once, so that the relay asks any other copy of the
  app. If Slack then sends it again, no other copy took it, and it waits here.
- Such events wait in order, in memory. Slack is not told that they have arrived, so its own
  retries make up for a restart of this process.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from relay.sources.slack import as_object
from relay.sources.slack_live import EVENT
from relay_client.retrying import Backoff
from relay_client.slack.apps import LONGEST_DOWN_WAIT_SEC, AppDown, SlackApp
from relay_client.slack.envelopes import Installation
from relay_client.streams.live import OPEN_SEC, Declined, LiveReply, LiveRequest
from relay_client.types import Json

MOST_UNFINISHED = 1000  # events that are running or waiting
MOST_REMEMBERED = 5000  # ids of events, by which Slack's repeats are known
# Slack's last retry comes 5 minutes after an event, so one that is younger has a retry left.
RETRY_LEFT_SEC = 240

log = logging.getLogger(__name__)

_Outcome = LiveReply | Declined | None  # None means that the app failed.


@dataclass
class _Event:
    """What is known of one event, over all the times that Slack has sent it."""

    task: asyncio.Task[_Outcome] | None = None  # set while it runs or waits
    tries: int = 0  # counts only those that may have reached the app
    was_declined: bool = False
    is_answered: bool = False


class LiveDispatcher:
    def __init__(
        self,
        app: SlackApp,
        installation: Installation | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """Without an `installation`, the app is given the requests of every workspace."""
        self._app = app
        self._installation = installation
        self._clock = clock
        self._events: dict[str, _Event] = {}  # by Slack's id, oldest first
        self._unfinished: set[asyncio.Task[_Outcome]] = set()
        self._waiting = asyncio.Lock()  # Events that wait for the app get this lock in order.

    async def aclose(self) -> None:
        if self._unfinished:
            log.warning(
                "%d live events had not reached the app. They are lost, unless Slack still has "
                "retries left for them.",
                len(self._unfinished),
            )
        for task in self._unfinished:
            task.cancel()

    async def respond(self, request: LiveRequest) -> LiveReply | None:
        """Return the app's reply, or None if it gave none in time. Raises Declined."""
        if self._installation:
            _require_own(request.payload, self._installation)
        if request.kind != EVENT:
            return await self._try_once(request, _Event())
        event = self._event_with(request.payload.get("event_id"))
        if event.is_answered:
            return LiveReply(None)
        # The event has a task of its own, since it may wait for longer than the relay does.
        task = event.task or self._begin(request, event)
        await asyncio.wait([task], timeout=OPEN_SEC)
        outcome = task.result() if task.done() else None
        if isinstance(outcome, Declined):
            raise outcome
        return outcome

    def _event_with(self, event_id: str | None) -> _Event:
        if not event_id:
            return _Event(was_declined=True)  # Its repeat would not be known, so it must wait now.
        event = self._events.setdefault(event_id, _Event())
        if len(self._events) > MOST_REMEMBERED:
            oldest = next(iter(self._events))
            del self._events[oldest]
        return event

    def _begin(self, request: LiveRequest, event: _Event) -> asyncio.Task[_Outcome]:
        if len(self._unfinished) >= MOST_UNFINISHED:
            raise Declined(f"{MOST_UNFINISHED:,} other events are waiting for the app.")
        event.task = task = asyncio.create_task(self._run(request, event))
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)
        return task

    async def _run(self, request: LiveRequest, event: _Event) -> _Outcome:
        try:
            if request.deadline:
                reply = await self._try_once(request, event)
            else:
                reply = await self._try_until_up(request, event)
        except Declined as declined:
            return declined  # It is not raised, since `respond` may have stopped waiting.
        finally:
            event.task = None
        event.is_answered = reply is not None
        return reply

    async def _try_once(self, request: LiveRequest, event: _Event) -> LiveReply | None:
        try:
            return await self._try(request, event)
        except AppDown as down:
            if down.may_have_run:
                log.warning("A live request (%s) got no answer. %s", request.kind, down)
                return None
            raise Declined(str(down)) from None

    async def _try_until_up(self, request: LiveRequest, event: _Event) -> LiveReply | None:
        if not self._waiting.locked():  # Otherwise it would overtake the events that wait.
            with suppress(AppDown):
                return await self._try(request, event)
        if self._may_leave_to_another_copy(request, event):
            event.was_declined = True
            raise Declined("The app is down, so it is left to another copy, or to Slack's retry.")
        async with self._waiting:
            backoff = Backoff(longest_sec=LONGEST_DOWN_WAIT_SEC)
            while True:
                with suppress(AppDown):
                    return await self._try(request, event)
                await asyncio.sleep(backoff.next_wait())

    def _may_leave_to_another_copy(self, request: LiveRequest, event: _Event) -> bool:
        """Whether declining can neither run the event twice nor lose it."""
        age: float = self._clock() - request.payload.get("event_time", 0)
        return not event.was_declined and event.tries == 0 and age < RETRY_LEFT_SEC

    async def _try(self, request: LiveRequest, event: _Event) -> LiveReply | None:
        try:
            reply = await self._app.respond(request, event.tries)
        except AppDown as down:
            if down.may_have_run:
                event.tries += 1
            raise
        event.tries += 1
        return reply


def _require_own(payload: Json, app: Installation) -> None:
    """Raise Declined if the request is meant for another workspace or organisation.

    Each kind of request names those in other fields. In a Slack Connect channel it also names the
    guests' workspaces, so the fields are listed by how far they can be trusted, and the first that
    is present decides.
    """
    authorizations = payload.get("authorizations") or [None]
    authorization = as_object(next(iter(authorizations)))
    view, user = as_object(payload.get("view")), as_object(payload.get("user"))
    team, enterprise = as_object(payload.get("team")), as_object(payload.get("enterprise"))
    organisations = [
        authorization.get("enterprise_id"),
        enterprise.get("id"),
        payload.get("enterprise_id"),
        team.get("enterprise_id"),
    ]
    workspaces = [
        view.get("app_installed_team_id"),
        authorization.get("team_id"),
        team.get("id"),
        payload.get("team_id"),
        user.get("team_id"),
        view.get("team_id"),
    ]
    if app.is_enterprise_install:  # A workspace that is in no organisation is then refused too.
        own, named = app.enterprise_id, organisations + workspaces
    else:
        own, named = app.team_id, workspaces
    meant = next(filter(None, named), own)
    if own and meant != own:
        raise Declined(f"It is meant for {meant}, and this app's token is for {own}.")
