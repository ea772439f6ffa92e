"""Whose rows a statement uses. Inputs interleave where they await, so each task has a tab."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from relay.base.records import OWN_SOURCE


@dataclass(slots=True)
class Tab:
    """Rows as the runtime counts them, which the budget has yet to charge."""

    account: str = OWN_SOURCE
    pool: str = ""
    read: int = 0
    written: int = 0


_current: ContextVar[Tab | None] = ContextVar("tab", default=None)


def current_tab() -> Tab:
    return _current.get() or Tab()


@contextmanager
def opening(tab: Tab, settle: Callable[[], None]) -> Iterator[None]:
    token, is_abandoned = _current.set(tab), False
    try:
        yield
    except GeneratorExit:  # Its task is being collected as garbage, in the midst of another.
        is_abandoned = True
        raise
    finally:
        if not is_abandoned:
            settle()
            _current.reset(token)
