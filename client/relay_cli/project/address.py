"""How other commands find the `relay dev` of this folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

STATE = ".relay"


def state_folder(folder: Path) -> Path:
    state = folder / STATE
    state.mkdir(exist_ok=True)
    (state / ".gitignore").write_text("*\n")
    return state


@contextmanager
def published(folder: Path, url: str) -> Iterator[None]:
    """The lock shows that it still runs, so no token goes to whoever has the port next."""
    state = state_folder(folder)
    lock = FileLock(state / "running", timeout=0.5)
    try:
        lock.acquire()
        (state / "url").write_text(url)
    except Timeout:
        pass  # A second one, with --data. The first keeps the name.
    try:
        yield
    finally:
        lock.release()


def find(folder: Path) -> str | None:
    state = folder / STATE
    if not (state / "url").is_file():
        return None
    try:
        with FileLock(state / "running", blocking=False):
            return None
    except Timeout:
        return (state / "url").read_text()
