"""How other commands find the `relay dev` of this folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

STATE = ".relay"
DEFAULT_PORT = 8787


def state_folder(folder: Path) -> Path:
    state = folder / STATE
    state.mkdir(exist_ok=True)
    (state / ".gitignore").write_text("*\n")
    return state


@contextmanager
def published(folder: Path, url: str) -> Iterator[None]:
    """Leave `url` for `find`, and hold a lock for as long as the relay runs.

    The file outlives a crash and the lock does not, so no token goes to whoever has the port next.
    """
    state = state_folder(folder)
    lock = FileLock(state / "running", timeout=0.5)
    try:
        lock.acquire()
        (state / "url").write_text(url)
    except Timeout:
        pass  # Another `relay dev` runs here, with its own --data. Commands keep going to it.
    try:
        yield
    finally:
        lock.release()


def find(folder: Path) -> str | None:
    """The URL of this folder's `relay dev`, if one is running."""
    if last_used(folder) is None:
        return None
    try:
        with FileLock(folder / STATE / "running", blocking=False):
            return None  # No one held the lock, so the URL is stale.
    except Timeout:
        return last_used(folder)


def last_used(folder: Path) -> str | None:
    """The URL at which it last ran. Once it has stopped, anyone may have that port."""
    file = folder / STATE / "url"
    return file.read_text() if file.is_file() else None
