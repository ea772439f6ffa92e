"""Dispatching to a Bolt app, sync or async, what comes from bells and from the live socket."""

import asyncio
import traceback
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from slack_bolt import App, BoltRequest, BoltResponse
from slack_bolt.middleware import IgnoringSelfEvents

from relay_client.bolt import listeners
from relay_client.errors import RelayError
from relay_client.slack.web_api import is_of_network, is_temporary
from relay_client.streams.live import Deadline, LiveReply, LiveRequest, TooLate
from relay_client.types import Json

if TYPE_CHECKING:
    from slack_bolt.async_app import AsyncApp

LIVE_THREADS = 10  # as Socket Mode's client has
THREADS_PER_EVENT = 4  # for a listener and its lazy listeners


class MiddlewareFailed(RelayError):
    """Bolt has logged why."""


class Adapter:
    def __init__(self, app: "App | AsyncApp", concurrency: int) -> None:
        self._app = app
        self._live_threads = ThreadPoolExecutor(LIVE_THREADS, "relay-live")
        self._event_threads = ThreadPoolExecutor(concurrency * THREADS_PER_EVENT, "relay-event")
        # Whether a listener waits for one of the app's own threads before it can begin.
        self._listeners_queue = isinstance(app, App) and not app.process_before_response
        listeners.instrument(app.listener_runner)

    async def aclose(self) -> None:
        for threads in (self._live_threads, self._event_threads):
            threads.shutdown(wait=False, cancel_futures=True)

    async def handle(self, envelope: Json, repeats: int) -> None:
        """Dispatch an event and wait for its listeners. Raises if they should run again."""
        with listeners.watching(self._event_threads) as started:
            # With process_before_response, the listener runs in the task that dispatches, and
            # `finished` waits for that task. So it must not be this one.
            request, response = await asyncio.create_task(
                self._dispatch(envelope, self._event_threads)
            )
            await started.finished()
        # Any other exception is the app's own, and Socket Mode would not repeat the event either.
        for error in started.errors:
            if _is_slacks_outage(error):
                raise error
        # When Bolt's own auth.test fails, it answers 200 with an apology and runs no listener.
        unauthorized = request.context.authorize_result is None and response.body
        if not started.errors and (response.status >= 500 or unauthorized):
            raise MiddlewareFailed

    async def respond(self, request: LiveRequest, repeats: int) -> LiveReply | None:
        deadline = request.deadline
        with listeners.only_before(deadline if self._listeners_queue else None) as gate:
            _, response = await self._dispatch(request.payload, self._live_threads, deadline)
        is_acked = response.status == 200
        if not gate.opens(is_acked=is_acked):
            raise TooLate
        if is_acked:
            return LiveReply.of(response.body, response.first_headers()["content-type"])
        # No listener matched, or none called ack(). Another try at an event would not mend that.
        if deadline is None and response.status < 500:
            return LiveReply(None)
        return None

    async def _dispatch(
        self, body: Json, threads: Executor, deadline: Deadline | None = None
    ) -> tuple[Any, BoltResponse]:
        """Return Bolt's request and its response. A sync app is called on one of `threads`."""
        app = self._app
        # In Socket Mode, Bolt skips the signature, which the relay has checked.
        if isinstance(app, App):
            request = BoltRequest(mode="socket_mode", body=body)

            def dispatch() -> BoltResponse:
                if deadline and deadline.left() <= 0:  # It has waited for a thread.
                    raise TooLate
                return app.dispatch(request)

            return request, await asyncio.wrap_future(threads.submit(copy_context().run, dispatch))
        from slack_bolt.request.async_request import AsyncBoltRequest  # which needs aiohttp

        async_request = AsyncBoltRequest(mode="socket_mode", body=body)
        return async_request, await app.async_dispatch(async_request)


def _is_slacks_outage(error: BaseException) -> bool:
    """Whether a listener failed because one of its calls to Slack did, in a way that should pass.

    slack_sdk re-raises the network's errors unmarked, and a listener may call Slack with any
    client, so only the traceback tells them from those of the app's own connections.
    """
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    in_sdk = any(frame.f_globals.get("__name__", "").startswith("slack_sdk.") for frame in frames)
    return is_temporary(error) or (is_of_network(error) and in_sdk)


def serves_one_installation(app: "App | AsyncApp") -> bool:
    """Whether the app has one token, and does not look one up for each request.

    Bolt has no public way to say.
    """
    authorize = getattr(app, "_authorize", None) or getattr(app, "_async_authorize", None)
    return bool(app.client.token) and not authorize


def ignores_own_events(app: "App | AsyncApp") -> bool:
    """Whether Bolt drops the app's own posts, so that reading them would waste Slack's rate limit.

    Bolt has no public way to say.
    """
    attribute = "_middleware_list" if isinstance(app, App) else "_async_middleware_list"
    middleware = getattr(app, attribute, ())
    return any(
        isinstance(each, IgnoringSelfEvents) and each.ignoring_self_assistant_message_events_enabled
        for each in middleware
    )
