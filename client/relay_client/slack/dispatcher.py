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
from typing import NamedTuple, NoReturn

from relay_client.retrying import Backoff
from relay_client.slack.apps import LONGEST_DOWN_WAIT_SEC, AppDown, AppFailed, Handle
from relay_client.slack.envelopes import key_of
from relay_client.slack.held import HeldMessages
from relay_client.slack.progress import Job, Progress
from relay_client.slack.web_api import Unavailable, cause, retry_after
from relay_client.streams.cursor import Position
from relay_client.streams.tasks import wait_until_set
from relay_client.types import Bell, Json

Envelopes = dict[str, Json]  # by the name of the event subscription, such as `message.im`

# The next bell waits this long for the last one: quick handlers run in order, and a slow one
# does not hold up everyone else.
HEAD_START_SEC = 1
RETRY_WAITS_SEC = (1, 10, 60, 300, 1800, 7200)  # after each failure of a handler
UNAVAILABLE_WAIT_SEC = 60  # before Slack is asked again for a message that it failed to give
MOST_UNFINISHED = 1000  # At this many, new bells wait.
POLL_SEC = 0.5  # Retries are due by the wall clock, which runs on while a laptop sleeps.
STOP_SEC = 10  # for running handlers to finish
# Older events go first, whether they are retries, bells or found in history, for up to this long.
TURN_SEC = 30
MOST_RECENT = 100  # jobs that can be reopened. The two events of a mention come moments apart.

log = logging.getLogger(__name__)


class _Running(NamedTuple):
    task: asyncio.Task[None]
    position_before: Position  # The cursor stays here until the task has ended.


class _Subject(NamedTuple):
    """What a bell is about. Its key would not do: an edit's two events give it different times."""

    channel: str
    ts: str
    kind: str

    @classmethod
    def of(cls, bell: Bell) -> "_Subject":
        return cls(bell.channel, bell.ts, bell.kind)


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
        self._reached = progress.position  # how far the stream has been read
        self._running: dict[str, _Running] = {}  # by the bell's key, oldest first
        self._fault: Exception | None = None  # a job's, for `keep_retrying` to raise
        self._recent: deque[Job] = deque(maxlen=MOST_RECENT)
        self._to_reopen: set[_Subject] = set()
        self._times_found_down = 0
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
            await self._wait_for_slot()
            if not self._progress.has_seen(bell):  # Catching up may have found it meanwhile.
                await self._start(self._begin(bell, held_for), envelopes)
        elif held_for:
            self._progress.finish(self._progress.begin(Job(bell, held_for=list(held_for))))

    def reopen(self, bell: Bell) -> None:
        """Run a recent bell again, for a kind of event that the app was not known to get.

        Its events that have been handled are not repeated.
        """
        self._to_reopen.add(_Subject.of(bell))

    def reopen_caught_up(self) -> None:
        """Reopen the recent messages that catching up found, whose seq is 0."""
        self._to_reopen |= {_Subject.of(job.bell) for job in self._recent if job.bell.seq == 0}

    async def wait_for_turn(self, turn: asyncio.Event) -> None:
        """Wait until `turn` is set: for up to TURN_SEC, or for as long as the app is down."""
        while True:
            times_before = self._times_found_down
            if await wait_until_set(turn, TURN_SEC) or self._times_found_down == times_before:
                return

    def reach(self, position: Position) -> None:
        """Move the cursor to `position`, or else to just before the oldest running handler."""
        self._reached = position
        oldest = next(iter(self._running.values()), None)
        self._progress.position = oldest.position_before if oldest else position
        self._progress.save()

    async def keep_retrying(self) -> NoReturn:
        """Start each unfinished job when it is due, including those that the last run left."""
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
        """Give running handlers STOP_SEC to finish. The others stay in the file for next time."""
        self._stopping.set()
        tasks = self._tasks()
        if not tasks:
            return
        try:
            await asyncio.wait(tasks, timeout=STOP_SEC)
        finally:
            self._is_closed = True
            for task in tasks:
                task.cancel()

    def _tasks(self) -> list[asyncio.Task[None]]:
        return [running.task for running in self._running.values()]

    def _begin(self, bell: Bell, held_for: Sequence[str] = ()) -> Job:
        job = Job(bell, held_for=list(held_for))
        self._recent.append(job)
        return self._progress.begin(job)

    def _reopen_finished(self) -> None:
        latest = {_Subject.of(job.bell): job for job in self._recent}
        for subject in self._to_reopen & latest.keys():
            job = latest[subject]
            if key_of(job.bell) not in self._progress.unfinished:
                self._to_reopen.remove(subject)
                self._progress.begin(job)

    async def _retry(self, job: Job) -> None:
        try:
            envelopes = await self._read(job.bell)
        except Unavailable as outage:
            self._postpone(job, outage)
            return
        await self._wait_for_slot()
        await self._start(job, envelopes)

    async def _wait_for_slot(self) -> None:
        while len(self._running) >= self._concurrency:
            await asyncio.wait(self._tasks(), return_when=asyncio.FIRST_COMPLETED)

    async def _start(self, job: Job, envelopes: Envelopes) -> None:
        task = asyncio.create_task(self._run(job, envelopes))
        self._running[key_of(job.bell)] = _Running(task, self._reached)
        await asyncio.wait([task], timeout=HEAD_START_SEC)

    async def _run(self, job: Job, envelopes: Envelopes) -> None:
        try:
            try:
                failure = await self._handle_each(job, envelopes)
            finally:
                del self._running[key_of(job.bell)]
            if failure is None:
                self._progress.finish(job)
            else:
                self._fail(job, failure)
            self.reach(self._reached)
        except AppDown:  # This is stopping, and the job stays in the file.
            pass
        except Exception as error:  # The file cannot be written, and carrying on would repeat.
            self._fault = error

    async def _handle_each(self, job: Job, envelopes: Envelopes) -> BaseException | None:
        """Hand over each envelope that is not handled yet, and return the last failure, if any."""
        failure = None
        for name, envelope in envelopes.items():
            if name in job.handled:
                continue
            try:
                await self._handle_when_up(job, name, envelope)
            except AppDown:
                raise
            except (Exception, asyncio.CancelledError) as error:
                # Unless `aclose` cancelled this task, a cancellation is the handler's own failure.
                if self._is_closed:
                    raise asyncio.CancelledError from None
                failure = error
            else:
                job.handled.append(name)
                self._progress.save()
        return failure

    async def _handle_when_up(self, job: Job, name: str, envelope: Json) -> None:
        """Try for as long as the app is down. It raises AppDown only if this is stopping."""
        backoff = Backoff(longest_sec=LONGEST_DOWN_WAIT_SEC)
        while True:
            # The try is saved beforehand, so that one that a crash cuts short counts too.
            repeats = job.tries.get(name, 0)
            job.tries[name] = repeats + 1
            self._progress.save()
            try:
                await self._handle(copy.deepcopy(envelope), repeats)
                return
            except AppDown as down:
                if not down.may_have_run:
                    job.tries[name] = repeats
                    self._progress.save()
                self._times_found_down += 1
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
            self._progress.finish(job)
            return
        wait = max(RETRY_WAITS_SEC[job.failures], retry_after(error))
        job.failures += 1
        job.due = self._clock() + wait
        log.warning("%s Trying again in %d s.%s", what, wait, stack)

    def _postpone(self, job: Job, outage: Unavailable) -> None:
        """Slack's outage is not the handler's failure, so it uses up no try."""
        job.due = self._clock() + UNAVAILABLE_WAIT_SEC
        log.warning("%s Coming back to %s later.", outage, _describe(job.bell))


def _describe(bell: Bell) -> str:
    return f"{bell.kind} {bell.ts} in {bell.channel}"
