"""An event loop in a thread, which blocking code hands its work to."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from relay_client.errors import CLOSED, Misconfigured

T = TypeVar("T")

POLL_SEC = 0.2  # On Windows, Ctrl-C cannot interrupt a wait without a timeout.


class BackgroundLoop:
    def __init__(self, on_close: Callable[[], Awaitable[object]]) -> None:
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._lock = threading.RLock()  # so that no work is handed in after the closing
        self._is_closed = False
        self._thread = threading.Thread(
            target=self._serve, args=(on_close,), name="relay", daemon=True
        )
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the loop, and wait for its result. Ctrl-C cancels it."""
        if self._is_own_thread():
            work.close()
            raise Misconfigured("A callback of a blocking Relay cannot call that Relay's methods.")
        future = self._submit(work)
        try:
            while not future.done():
                wait([future], POLL_SEC)
            return future.result()
        except CancelledError:
            raise Misconfigured(CLOSED) from None
        finally:
            future.cancel()

    def iterate(self, items: AsyncGenerator[T]) -> Generator[T]:
        """Each item is asked for only when the caller asks, since that is what saves a cursor."""
        in_use = asyncio.Lock()  # After Ctrl-C, the cancelled step must end before the closing.

        async def step() -> list[T]:
            """Return a list of the next item, which is empty at the end."""
            async with in_use:
                with suppress(StopAsyncIteration):
                    return [await anext(items)]
            return []

        async def finish() -> None:
            async with in_use:
                await items.aclose()

        try:
            while found := self.run(step()):
                yield found[0]
        finally:
            with suppress(Misconfigured):  # The loop has closed, and the items with it.
                # The garbage collector can end an iterator on any thread, also on the loop's own.
                if self._is_own_thread():
                    self._submit(finish())
                else:
                    self.run(finish())

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._loop.call_soon_threadsafe(self._closing.set)
        if not self._is_own_thread():
            self._thread.join()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._is_closed:
                work.close()
                raise Misconfigured(CLOSED)
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def _serve(self, on_close: Callable[[], Awaitable[object]]) -> None:
        async def until_closed() -> None:
            await self._closing.wait()
            running = asyncio.all_tasks() - {asyncio.current_task()}
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
            await on_close()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_closed())
