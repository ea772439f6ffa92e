"""Handing Slack's live requests to one app.

- A request that is meant for another installation never runs.
- Slack sends an event again unless it was answered in time. A repeat does not run while the first
  is running or waiting, or once that has been answered.
- While the app is down, events wait in order, in memory. Slack is not told that they have arrived,
  so its own retries make up for a restart of this process.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

from relay.sources.slack import as_object
from relay.sources.slack_live import EVENT
from relay_client.retrying import Backoff
from relay_client.slack.apps import LONGEST_DOWN_WAIT_SEC, AppDown, SlackApp
from relay_client.slack.envelopes import Installation
from relay_client.streams.live import OPEN_SEC, Declined, LiveReply, LiveRequest
from relay_client.types import Json

MOST_UNFINISHED = 1000  # events
MOST_REMEMBERED = 5000  # ids of events

log = logging.getLogger(__name__)


@dataclass
class _Event:
    task: asyncio.Task[LiveReply | None] | None = None  # while it runs or waits
    tries: int = 0  # that may have reached the app
    is_answered: bool = False


class LiveDispatcher:
    def __init__(self, app: SlackApp, installation: Installation | None) -> None:
        """Without an `installation`, the app serves every one."""
        self._app = app
        self._installation = installation
        self._events: dict[object, _Event] = {}  # by Slack's id, oldest first
        self._unfinished: set[asyncio.Task[LiveReply | None]] = set()
        self._line = asyncio.Lock()  # Events that found the app down take it in turn.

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
        if self._installation:
            _require_own(request.payload, self._installation)
        if request.kind != EVENT:
            return await self._try_once(request, _Event())
        event = self._remembered(request.payload.get("event_id") or object())
        if event.is_answered:
            return LiveReply(None)
        task = event.task or self._begin(request, event)
        await asyncio.wait([task], timeout=OPEN_SEC)
        return task.result() if task.done() else None

    def _remembered(self, event_id: object) -> _Event:
        event = self._events.setdefault(event_id, _Event())
        if len(self._events) > MOST_REMEMBERED:
            del self._events[next(iter(self._events))]
        return event

    def _begin(self, request: LiveRequest, event: _Event) -> asyncio.Task[LiveReply | None]:
        if len(self._unfinished) >= MOST_UNFINISHED:
            raise Declined(f"{MOST_UNFINISHED:,} other events are waiting for the app.")
        event.task = task = asyncio.create_task(self._run(request, event))
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)
        return task

    async def _run(self, request: LiveRequest, event: _Event) -> LiveReply | None:
        try:
            if request.deadline:
                reply = await self._try_once(request, event)
            else:
                reply = await self._try_until_up(request, event)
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
        if not self._line.locked():
            with suppress(AppDown):
                return await self._try(request, event)
        async with self._line:
            backoff = Backoff(longest_sec=LONGEST_DOWN_WAIT_SEC)
            while True:
                with suppress(AppDown):
                    return await self._try(request, event)
                await asyncio.sleep(backoff.next_wait())

    async def _try(self, request: LiveRequest, event: _Event) -> LiveReply | None:
        try:
            reply = await self._app.respond(request, event.tries)
        except AppDown as down:
            event.tries += down.may_have_run
            raise
        event.tries += 1
        return reply


def _require_own(payload: Json, app: Installation) -> None:
    """In a Slack Connect channel a request names other workspaces too, so only the first counts."""
    authorization = as_object(next(iter(payload.get("authorizations") or ()), None))
    view, user = as_object(payload.get("view")), as_object(payload.get("user"))
    team, enterprise = as_object(payload.get("team")), as_object(payload.get("enterprise"))
    organisations = [authorization.get("enterprise_id"), enterprise.get("id")]
    organisations += [payload.get("enterprise_id"), team.get("enterprise_id")]
    workspaces = [view.get("app_installed_team_id"), authorization.get("team_id"), team.get("id")]
    workspaces += [payload.get("team_id"), user.get("team_id"), view.get("team_id")]
    if app.is_enterprise_install:  # A workspace that is in no organisation is then refused too.
        own, named = app.enterprise_id, organisations + workspaces
    else:
        own, named = app.team_id, workspaces
    meant = next(filter(None, named), own)
    if own and meant != own:
        raise Declined(f"It is meant for {meant}, and this app's token is for {own}.")
