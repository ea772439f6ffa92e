"""The counterparts of Bolt's SocketModeHandler and AsyncSocketModeHandler."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from slack_bolt import App

from relay_client.api import Relay
from relay_client.bolt import listeners
from relay_client.bolt.adapter import Adapter, ignores_own_events, serves_one_installation
from relay_client.bolt.sigterm import exiting_on_sigterm
from relay_client.errors import Misconfigured
from relay_client.slack.events import (
    DEFAULT_CATCH_UP_SEC,
    DEFAULT_CONCURRENCY,
    DEFAULT_CURSOR,
    SlackEvents,
)
from relay_client.slack.names import split
from relay_client.slack.serving import serve

if TYPE_CHECKING:
    from slack_bolt.async_app import AsyncApp

log = logging.getLogger("relay_client.bolt")


class _Handler:
    def __init__(
        self,
        app: "App | AsyncApp",
        *,
        url: str | None = None,
        token: str | None = None,
        cursor: str | Path | None = DEFAULT_CURSOR,
        events: Iterable[str] | None = None,
        channels: Iterable[str] = (),
        concurrency: int = DEFAULT_CONCURRENCY,
        catch_up_sec: float | None = DEFAULT_CATCH_UP_SEC,
    ) -> None:
        listeners.require_known(app, has_threads=isinstance(app, App))
        self.app = app
        self._relay = Relay(_setting("url", url), _setting("token", token))
        if self._relay.session.endpoint.token.startswith(("xapp-", "xoxb-")):
            raise Misconfigured("That is a token of Slack's. Give the relay's own RELAY_TOKEN.")
        self._concurrency = concurrency
        self._events = None
        events = None if events is None else split(events)
        if events != []:  # With an empty list, the app takes only live requests.
            if not app.client.token:
                raise Misconfigured(
                    "The app has no bot token to read messages with. Give it `token`, or set "
                    "SLACK_BOT_TOKEN. A bell names no workspace, so one app serves one."
                )
            self._events = SlackEvents(
                self._relay,
                app.client,
                cursor=cursor,
                events=events,
                channels=channels,
                own=not ignores_own_events(app),
                concurrency=concurrency,
                catch_up_sec=catch_up_sec,
            )
        self._task: asyncio.Task[None] | None = None

    async def _connect(self) -> asyncio.Task[None]:
        """Start serving, and wait until each stream has connected or been found down.

        Returns the task that serves, or raises if a stream is refused.
        """
        if self._task is None or self._task.done():
            tried = asyncio.get_running_loop().create_future()
            self._task = task = asyncio.create_task(self._run(partial(tried.set_result, None)))
            try:
                await asyncio.wait([task, tried], return_when=FIRST_COMPLETED)
            except asyncio.CancelledError:
                await self._close()
                raise
            if task.done() and not task.cancelled():
                task.result()
            task.add_done_callback(_report_failure)
        return self._task

    async def _close(self) -> None:
        if self._task:
            _cancel_once(self._task)
            await asyncio.wait([self._task])

    def _cancel_from_any_thread(self) -> bool:
        """Ask the serving task to stop, and return whether one was running."""
        task = self._task
        if task is None or task.done():
            return False
        with suppress(RuntimeError):  # Its loop has closed already.
            task.get_loop().call_soon_threadsafe(_cancel_once, task)
        return True

    async def _run(self, on_tried: Callable[[], object]) -> None:
        client = self.app.client if serves_one_installation(self.app) else None
        async with aclosing(Adapter(self.app, self._concurrency)) as adapter:
            await serve(self._relay, adapter, self._events, client, on_tried)


class AsyncRelayHandler(_Handler):
    """Runs an AsyncApp, or an App, on a relay. `url` and `token` default to RELAY_URL and
    RELAY_TOKEN, and the other options are those of SlackEvents. Raises Misconfigured.
    """

    async def start_async(self) -> None:
        """Run until cancelled or closed. Raises what no retry can mend, such as a bad token.

        Unless the app handles SIGTERM itself, that closes this and then raises SystemExit.
        """
        with exiting_on_sigterm(self._cancel_from_any_thread):
            task = await self._connect()
            try:
                await asyncio.wait([task])
            finally:
                await self._close()
        if not task.cancelled():
            task.result()

    async def connect_async(self) -> None:
        """Start, and carry on in the background."""
        await self._connect()

    async def close_async(self) -> None:
        """Stop, giving running listeners a little time to finish."""
        await self._close()


class RelayHandler(_Handler):
    """As AsyncRelayHandler, without `async`: it has an event loop of its own, in a thread."""

    _ended: Future[None] | None = None

    def start(self) -> None:
        """Run until interrupted or closed. Raises what no retry can mend, such as a bad token.

        Unless the app handles SIGTERM itself, that closes this and then raises SystemExit.
        """
        with exiting_on_sigterm(self._cancel_from_any_thread):
            try:
                self.connect()
                while self._ended and not wait([self._ended], timeout=1).done:
                    pass  # On Windows, Ctrl-C cannot interrupt a wait without a timeout.
            finally:
                self.close()
        if self._ended:
            self._ended.result()

    def connect(self) -> None:
        """Start, and carry on in the background."""
        if self._ended and not self._ended.done():
            return
        connected: Future[None] = Future()
        self._ended = ended = Future[None]()

        async def connect_and_wait() -> None:
            task = await self._connect()
            connected.set_result(None)
            with suppress(asyncio.CancelledError):
                await task

        def run() -> None:
            try:
                ended.set_result(asyncio.run(connect_and_wait()))
            except BaseException as error:
                ended.set_exception(error)

        threading.Thread(target=run, name="relay", daemon=True).start()
        wait([connected, ended], return_when=FIRST_COMPLETED)
        if ended.done():
            ended.result()  # This raises what stopped it.

    def close(self) -> None:
        """Stop, giving running listeners a little time to finish."""
        if self._task and self._ended:
            self._cancel_from_any_thread()
            wait([self._ended])


def _setting(name: str, given: str | None) -> str:
    variable = f"RELAY_{name.upper()}"
    if given is None:
        given = os.environ.get(variable, "")
    value = given.strip()
    if not value:
        raise Misconfigured(f"The relay's {name} is missing. Set {variable}, or give `{name}`.")
    return value


def _cancel_once(task: asyncio.Task[None]) -> None:
    if not task.cancelling():  # A second cancellation would cut the running listeners short.
        task.cancel()


def _report_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("Stopped. %s", error)
