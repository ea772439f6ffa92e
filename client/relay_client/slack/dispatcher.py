"""Handing envelopes to the caller's handler.

- A bell is in the cursor's file before its handler starts, and stays until that has returned.
- The cursor does not pass a bell whose handler is running.
- No bell is begun twice, whether it came from the stream or from catching up.
- While the app is down, a bell keeps its place, and uses up none of its tries.
"""

import asyncio
import copy
import logging
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn

from relay_client.retrying import Backoff
from relay_client.slack.apps import LONGEST_DOWN_WAIT_SEC, AppDown, AppFailed, Handle
from relay_client.slack.envelopes import key_of
from relay_client.slack.held import HeldMessages
from relay_client.slack.progress import Job, Progress
from relay_client.slack.web_api import Unavailable, cause, retry_after
from relay_client.streams.cursor import Position
from relay_client.streams.tasks import wait_until_set
from relay_client.types import Bell, Json

Envelopes = dict[str, Json]
_About = tuple[str, str, str]

# The next bell waits this long for the last one: quick handlers run in order, and a slow one
# does not hold up everyone else.
HEAD_START_SEC = 1
RETRY_WAITS_SEC = (1, 10, 60, 300, 1800, 7200)
UNAVAILABLE_WAIT_SEC = 60
MOST_UNFINISHED = 1000  # At this many, new bells wait.
POLL_SEC = 0.5  # Retries are due by the wall clock, which runs on while a laptop sleeps.
STOP_SEC = 10  # for running handlers to finish
# Older events go first, whether they are retries, bells or found in history, for up to this long.
TURN_SEC = 30
MOST_RECENT = 100  # jobs that can be reopened. The two events of a mention come moments apart.

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(
        self,
        handle: Handle,
        read: Callable[[Bell], Awaitable[Envelopes]],
        held: HeldMessages,
        progress: Progress,
        concurrency: int,
        clock: Callable[[], float],
    ) -> None:
        self._handle = handle
        self._read = read
        self._held = held
        self._progress = progress
        self._concurrency = concurrency
        self._clock = clock
        self._reached = progress.position
        # Oldest first, each with the position from before it began.
        self._running: dict[str, tuple[asyncio.Task[None], Position]] = {}
        self._fault: Exception | None = None
        self._recent: deque[Job] = deque(maxlen=MOST_RECENT)
        self._to_reopen: set[_About] = set()
        self._waits_for_app = 0
        self._stopping = asyncio.Event()
        self._is_closed = False
        self.resumed = asyncio.Event()  # set once what the last run left has been begun again

    async def submit(
        self, bell: Bell, envelopes: Envelopes | None = None, held_for: Sequence[str] = ()
    ) -> None:
        """Begin a bell, unless it has been seen. Without `envelopes`, they are read from Slack."""
        while len(self._progress.unfinished) >= MOST_UNFINISHED:  # noqa: ASYNC110
            await asyncio.sleep(POLL_SEC)
        if self._progress.has_seen(bell):
            return
        try:
            envelopes = await self._read(bell) if envelopes is None else envelopes
        except Unavailable as outage:
            if not self._progress.has_seen(bell):
                self._postpone(self._begin(bell), outage)
            return
        if envelopes:
            await self._free_slot()
            if not self._progress.has_seen(bell):  # Catching up may have found it meanwhile.
                await self._start(self._begin(bell, held_for), envelopes)
        elif held_for:
            self._progress.finish(self._progress.begin(Job(bell, held_for=list(held_for))))

    def reopen(self, bell: Bell) -> None:
        """It has one more event than was thought. Those that were handled are not repeated."""
        self._to_reopen.add(_about(bell))

    def reopen_caught_up(self) -> None:
        """For when catching up has run with too short a list of the app's events."""
        self._to_reopen |= {_about(job.bell) for job in self._recent if not job.bell.seq}

    async def wait_for_turn(self, turn: asyncio.Event) -> None:
        """For up to TURN_SEC, or for as long as the app is down."""
        while True:
            waits_before = self._waits_for_app
            if await wait_until_set(turn, TURN_SEC) or self._waits_for_app == waits_before:
                return

    def reach(self, position: Position) -> None:
        self._reached = position
        self._progress.position = next((before for _, before in self._running.values()), position)
        self._progress.save()

    async def keep_retrying(self) -> NoReturn:
        while not self._fault:
            self._reopen_finished()
            self._held.review(self._clock())
            for key, job in list(self._progress.unfinished.items()):
                is_waiting = key in self._progress.unfinished and key not in self._running
                if is_waiting and job.due <= self._clock():
                    await self._retry(job)
            self.resumed.set()
            await asyncio.sleep(POLL_SEC)
        raise self._fault

    async def aclose(self) -> None:
        self._stopping.set()
        if tasks := [task for task, _ in self._running.values()]:
            try:
                await asyncio.wait(tasks, timeout=STOP_SEC)
            finally:
                self._is_closed = True
                for task in tasks:
                    task.cancel()

    def _begin(self, bell: Bell, held_for: Sequence[str] = ()) -> Job:
        job = Job(bell, held_for=list(held_for))
        self._recent.append(job)
        return self._progress.begin(job)

    def _reopen_finished(self) -> None:
        latest = {_about(job.bell): job for job in self._recent}
        for about in self._to_reopen & latest.keys():
            if key_of(latest[about].bell) not in self._progress.unfinished:
                self._to_reopen.remove(about)
                self._progress.begin(latest[about])

    async def _retry(self, job: Job) -> None:
        try:
            envelopes = await self._read(job.bell)
        except Unavailable as outage:
            return self._postpone(job, outage)
        await self._free_slot()
        return await self._start(job, envelopes)

    async def _free_slot(self) -> None:
        while len(self._running) >= self._concurrency:
            tasks = [task for task, _ in self._running.values()]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)

    async def _start(self, job: Job, envelopes: Envelopes) -> None:
        task = asyncio.create_task(self._run(job, envelopes))
        self._running[key_of(job.bell)] = task, self._reached
        await asyncio.wait([task], timeout=HEAD_START_SEC)

    async def _run(self, job: Job, envelopes: Envelopes) -> None:
        try:
            try:
                failure = await self._handle_each(job, envelopes)
            finally:
                del self._running[key_of(job.bell)]
            self._fail(job, failure) if failure else self._progress.finish(job)
            self.reach(self._reached)
        except AppDown:  # This is stopping, and the job stays in the file.
            pass
        except Exception as error:  # The file cannot be written, and carrying on would repeat.
            self._fault = error

    async def _handle_each(self, job: Job, envelopes: Envelopes) -> BaseException | None:
        failure = None
        for name, envelope in envelopes.items():
            if name not in job.handled:
                try:
                    await self._handle_once_up(job, name, envelope)
                except AppDown:
                    raise
                except (Exception, asyncio.CancelledError) as error:
                    if self._is_closed:  # Else what was cancelled is something that it awaited.
                        raise asyncio.CancelledError from None
                    failure = error
                else:
                    job.handled.append(name)
                    self._progress.save()
        return failure

    async def _handle_once_up(self, job: Job, name: str, envelope: Json) -> None:
        backoff = Backoff(longest_sec=LONGEST_DOWN_WAIT_SEC)
        while True:
            # Counted beforehand, so that a try that a crash cut short counts.
            repeats = job.tries.get(name, 0)
            job.tries[name] = repeats + 1
            self._progress.save()
            try:
                await self._handle(copy.deepcopy(envelope), repeats)
                return
            except AppDown as down:
                job.tries[name] = repeats + down.may_have_run
                self._progress.save()
                self._waits_for_app += 1
                if await wait_until_set(self._stopping, backoff.next_wait()):
                    raise

    def _fail(self, job: Job, error: BaseException) -> None:
        if isinstance(error, AppFailed):
            what, stack = f"Handling {_describe(job.bell)} failed. {error}", ""
        else:
            what = f"Handling {_describe(job.bell)} failed with {cause(error)}."
            stack = "\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip()
        if job.failures >= len(RETRY_WAITS_SEC):
            log.error("%s Giving up after %d tries.%s", what, job.failures + 1, stack)
            return self._progress.finish(job)
        wait = max(RETRY_WAITS_SEC[job.failures], retry_after(error))
        job.failures, job.due = job.failures + 1, self._clock() + wait
        return log.warning("%s Trying again in %d s.%s", what, wait, stack)

    def _postpone(self, job: Job, outage: Unavailable) -> None:
        """Slack's outage is not the handler's failure, so it uses up no try."""
        job.due = self._clock() + UNAVAILABLE_WAIT_SEC
        log.warning("%s Coming back to %s later.", outage, _describe(job.bell))


def _about(bell: Bell) -> _About:
    """Not its key, since the two events of an edit give it different times."""
    return bell.channel, bell.ts, bell.kind


def _describe(bell: Bell) -> str:
    return f"{bell.kind} {bell.ts} in {bell.channel}"
