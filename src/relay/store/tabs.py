"""A tab counts the rows that one input uses. Inputs interleave, so each task has its own."""

from collections.abc import Callable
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


class OpenTab:
    """Within this context, rows go on the tab. `settle` is called at its end.

    Every input enters one, and a class costs it less than a generator would.
    """

    __slots__ = ("_settle", "_tab", "_token")

    def __init__(self, tab: Tab, settle: Callable[[], None]) -> None:
        self._tab, self._settle = tab, settle

    def __enter__(self) -> None:
        self._token = _current.set(self._tab)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        # With GeneratorExit, its task is being collected as garbage while another task runs.
        if kind is not GeneratorExit:
            self._settle()
            _current.reset(self._token)
