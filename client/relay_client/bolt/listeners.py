"""Learning when a request's listeners have finished, and how.

Bolt answers an event at once, runs its listeners on an executor or as tasks, and keeps their
exceptions to itself. So parts of the app's listener runner are wrapped. Outside `watching` and
`only_before`, the wrappers pass everything through.
"""

import asyncio
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any

from slack_bolt.version import __version__ as bolt_version

from relay_client.errors import Misconfigured
from relay_client.streams.live import Deadline

# What is wrapped, and the parameters of the one method of each that Bolt calls.
_OF_BOTH = {
    "listener_error_handler.handle": ("error", "request", "response"),
    "lazy_listener_runner.start": ("function", "request"),
}
_OF_THREADS = {"listener_executor.submit": (), "lazy_listener_runner.executor.submit": ()}
_OF_TASKS = {"listener_start_handler.handle": ("request", "response")}


@dataclass
class Listeners:
    """The listeners that one request has started, and what they have raised."""

    executor: Executor
    running: list[Future[Any] | asyncio.Task[Any]] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)

    async def finished(self) -> None:
        while True:
            await asyncio.sleep(0)  # A task that Bolt has just made reports in when it first runs.
            if not self.running:
                return
            await asyncio.gather(asyncio.wrap_future(self.running.pop()), return_exceptions=True)


class Gate:
    """Lets all of a live request's listeners run, or none if the first would begin too late."""

    def __init__(self, deadline: Deadline | None) -> None:
        self._deadline = deadline
        self._lock = threading.Lock()
        self._is_open: bool | None = None  # until it is first asked

    def opens(self, *, is_acked: bool = False) -> bool:
        """Whether the listeners may run. The first call decides, for all of them.

        Middleware can ack before any listener begins, and they must then run however late.
        """
        with self._lock:
            if self._is_open is None:
                self._is_open = is_acked or not self._deadline or self._deadline.left() > 0
            return self._is_open


_current: ContextVar[Listeners | None] = ContextVar("listeners", default=None)
_gate: ContextVar[Gate | None] = ContextVar("gate", default=None)


@contextmanager
def watching(executor: Executor) -> Iterator[Listeners]:
    """Follow the listeners of what is dispatched inside. Sync ones run on `executor`."""
    listeners = Listeners(executor)
    token = _current.set(listeners)
    try:
        yield listeners
    finally:
        _current.reset(token)


@contextmanager
def only_before(deadline: Deadline | None) -> Iterator[Gate]:
    """What is dispatched inside does not run if it waits past `deadline` for the app's threads."""
    gate = Gate(deadline)
    token = _gate.set(gate)
    try:
        yield gate
    finally:
        _gate.reset(token)


def require_known(app: object, *, has_threads: bool) -> None:
    """Raise Misconfigured unless Bolt has each method that is wrapped here.

    Otherwise a listener that failed, or had not finished, would count as done.
    """
    expected = _OF_BOTH | (_OF_THREADS if has_threads else _OF_TASKS)
    for path, parameters in expected.items():
        if not _takes(app, f"listener_runner.{path}", parameters):
            raise Misconfigured(
                f"slack_bolt {bolt_version} does not run listeners as this relay expects "
                f"(listener_runner.{path} differs), so events could be lost. Install slack_bolt "
                "1.31, or upgrade relay, or run the app behind `relay forward --slack`."
            )


def _takes(owner: Any, path: str, parameters: tuple[str, ...]) -> bool:
    """Whether the method at a dotted path exists, and can be called with these keywords."""
    *names, method = path.split(".")
    try:
        for name in names:
            owner = getattr(owner, name)
        function = getattr(owner._inner if isinstance(owner, _Wrapper) else owner, method)
        if parameters:
            inspect.signature(function).bind(**dict.fromkeys(parameters))
    except (AttributeError, TypeError):
        return False
    return True


def instrument(runner: Any) -> None:
    """Wrap the parts of an App's or an AsyncApp's `listener_runner`. A repeat changes nothing."""
    lazy = runner.lazy_listener_runner
    if hasattr(runner, "listener_executor"):
        _wrap(runner, "listener_executor", _Executor)
        _wrap(lazy, "executor", _Executor)
        _wrap(runner, "lazy_listener_runner", _LazyThreads)
    else:
        _wrap(runner, "listener_start_handler", _StartHandler)
        _wrap(runner, "lazy_listener_runner", _LazyTasks)
    _wrap(runner, "listener_error_handler", _ErrorHandler)


class _Wrapper:
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


def _wrap(owner: object, name: str, wrapper: type[_Wrapper]) -> None:
    inner = getattr(owner, name)
    if not isinstance(inner, wrapper):
        setattr(owner, name, wrapper(inner))


class _Executor(_Wrapper):
    def submit(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        call = functools.partial(function, *arguments, **keywords)
        if gate := _gate.get():
            return self._inner.submit(lambda: call() if gate.opens() else None)
        listeners = _current.get()
        if listeners is None:
            return self._inner.submit(call)
        # The app's own threads are left to commands, which then never wait behind a backlog.
        # Before 1.31.2, Bolt does not carry the context into the listener's thread itself.
        future = listeners.executor.submit(copy_context().run, call)
        listeners.running.append(future)
        return future


class _StartHandler(_Wrapper):
    def handle(self, **arguments: Any) -> Any:
        _note_task()
        return self._inner.handle(**arguments)


class _ErrorHandler(_Wrapper):
    def handle(self, error: Exception, **arguments: Any) -> Any:
        _note_error(error)
        return self._inner.handle(error=error, **arguments)


class _LazyThreads(_Wrapper):
    def start(self, function: Callable[..., Any], request: object) -> None:
        @functools.wraps(function)  # Bolt chooses the arguments by their names.
        def watched(**arguments: Any) -> None:
            with _noting_errors():
                function(**arguments)

        self._inner.start(function=watched, request=request)


class _LazyTasks(_Wrapper):
    def start(self, function: Callable[..., Any], request: object) -> None:
        @functools.wraps(function)
        async def watched(**arguments: Any) -> None:
            _note_task()
            with _noting_errors():
                await function(**arguments)

        self._inner.start(function=watched, request=request)


def _note_task() -> None:
    if (listeners := _current.get()) and (task := asyncio.current_task()):
        listeners.running.append(task)


def _note_error(error: Exception) -> None:
    if listeners := _current.get():
        listeners.errors.append(error)


@contextmanager
def _noting_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _note_error(error)
        raise
