"""The object's life: how it wakes, and what each of its inputs does.

It can be evicted between any two calls. The hub is built on first use, not in the constructor, so
that a failure is tried again.
"""

from collections.abc import Awaitable, Hashable
from contextlib import AbstractContextManager, suppress
from functools import partial

from relay.actions import bells, hooks
from relay.actions.alarm import plan, run_alarm
from relay.actions.announcing import announce_deploy
from relay.actions.streams import recheck
from relay.base.errors import Failure, MethodNotAllowed, as_failure
from relay.base.records import Bell
from relay.base.times import SECOND, Clock
from relay.base.web import Request, Response, failure_response
from relay.budget.rule import ANONYMOUS, ITSELF, SLACK
from relay.http import cors, routes, slack
from relay.http.handler import InObject, Opening
from relay.hub import Hub, Runtime
from relay.store.tabs import OpenTab, Tab

# Cloudflare retries an alarm that raises only six times, so relay sets its own next try.
AFTER_A_FAULT = 30 * SECOND


class Service:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._clock = Clock(runtime.read_clock)
        self._hub: Hub | None = None
        self._knows_alarm = False
        self._announced = not runtime.version

    # Waking

    def hub(self) -> Hub:
        self._clock.tick()
        if self._hub is None:
            hub = Hub(self._runtime, self._clock)
            hub.streams.restore(self._runtime.sockets(), partial(recheck, hub))
            self._hub = hub
        return self._hub

    async def _awake(self) -> Hub:
        if not self._knows_alarm:
            await self._check_alarm()
        hub = self.hub()
        if not self._announced:
            self._announced = True
            with suppress(Failure):
                announce_deploy(hub, self._runtime.version)
        hub.streams.sweep()
        return hub

    async def _check_alarm(self) -> None:
        """Cloudflare gives up on a failing alarm, so every wake checks that it is set."""
        armed = await self._runtime.get_alarm()
        if not self._knows_alarm:
            hub = self.hub()
            hub.schedule.found(armed)
            plan(hub)
            hub.queue.checkpoint()
            self._knows_alarm = True

    # Inputs

    def _input(self, account: str) -> AbstractContextManager[None]:
        """Every input is charged here, with the wake that it causes."""
        return OpenTab(Tab(account), self._charge)

    def _charge(self) -> None:
        if self._hub:
            self._hub.budget.charge()

    async def ring(self, bell: Bell) -> str:
        """One string, which is the cheapest thing to hand back to the Worker."""
        try:
            with self._input(SLACK):
                rang = bells.ring(await self._awake(), bell)
        except Exception as error:
            failure = as_failure(error)
            return f"{failure.code} {failure.message}"
        return slack.RANG if rang else slack.REPEAT

    async def refused(self, hook: str, status: int, reason: str) -> None:
        """The Worker has refused a webhook that it could not verify."""
        with suppress(Failure), self._input(ANONYMOUS):
            hooks.note_unverified(await self._awake(), hook, status, reason)

    async def fetch(self, request: Request) -> Response | Opening:
        try:
            with self._input(ANONYMOUS):  # until its handler knows who it is
                answer = await self._serve(request)
        except Exception as error:
            answer = failure_response(as_failure(error))
        cors.share(request, answer.response if isinstance(answer, Opening) else answer)
        return answer

    async def _serve(self, request: Request) -> Response | Opening:
        methods, in_path = routes.match(request)
        if (handler := routes.handler_for(request.method, methods)) is None:
            raise MethodNotAllowed(methods)
        return await handler.serve(InObject(await self._awake(), request, in_path))

    async def alarm(self) -> None:
        self._knows_alarm = True  # It sets the next one itself.
        with self._input(ITSELF):
            try:
                await run_alarm(self.hub())
            except Exception as error:
                as_failure(error)
                self._try_again_later()

    def _try_again_later(self) -> None:
        at = self._clock.tick() + AFTER_A_FAULT
        if self._hub:
            self._hub.schedule.need(at)
        else:  # Reads are failing too, as they do past a quota.
            self._knows_alarm = False
            self._runtime.set_alarm(at)

    def receive(self, key: Hashable, message: object) -> Awaitable[None] | None:
        """This is no coroutine, since a task for each ack would add half to its cost."""
        hub = self._hub or self._woken_by_a_socket()
        hub.streams.receive(key, message)
        if hub.live.awaited:
            hub.live.receive(key, message)
        return None if self._knows_alarm else self._check_alarm_for_a_socket()

    def left(self, key: Hashable) -> Awaitable[None] | None:
        self._woken_by_a_socket().streams.left(key)
        return None if self._knows_alarm else self._check_alarm_for_a_socket()

    # When a socket wakes the object, relay pays for the wake, and the stream only for its replay.

    def _woken_by_a_socket(self) -> Hub:
        with self._input(ITSELF):
            return self.hub()

    async def _check_alarm_for_a_socket(self) -> None:
        with self._input(ITSELF):
            await self._check_alarm()
