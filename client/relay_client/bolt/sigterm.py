"""SIGTERM, as Docker and systemd send it. By default it would kill the app inside a listener."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def exiting_on_sigterm(begin_to_stop: Callable[[], bool]) -> Iterator[None]:
    """The signal calls `begin_to_stop`, and the process exits when the block has ended.

    It exits at once if that returns False, or at a second signal. An app's own handler is left be.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    was_signalled = False

    def stop(number: int, frame: object) -> None:
        nonlocal was_signalled
        was_signalled = True
        signal.signal(number, signal.SIG_DFL)
        if not begin_to_stop():
            raise SystemExit

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is stop:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if was_signalled:
        raise SystemExit
