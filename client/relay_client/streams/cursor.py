"""A stream's position, kept in a file so that a rerun carries on from it."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import AsyncFileLock, Timeout

from relay_client.errors import Misconfigured
from relay_client.types import Json

# Long enough for a stream that is being closed, or a process that is exiting, to let go.
LOCK_WAIT_SEC = 1


class Position(NamedTuple):
    """The relay's own cursor, or else a seq with the epoch that it counts in, if that is known."""

    after: str | int | None = None
    epoch: str | None = None


class CursorFile:
    def __init__(self, path: Path, log: str) -> None:
        self._path = path
        self._real = path.resolve()  # so that a symlink shares its target's lock, and survives
        self._log = log

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        if self._real.is_dir():
            raise Misconfigured(f"{self._path} is a folder. Name a file for the cursor.")
        if not self._real.parent.is_dir():
            raise Misconfigured(f"Cannot write {self._path}: its folder does not exist.")
        lock = AsyncFileLock(self._beside("lock"), timeout=LOCK_WAIT_SEC, run_in_executor=False)
        try:
            await lock.acquire()
        except Timeout:
            raise Misconfigured(
                f"{self._path} is in use by another listener. Stop that one, or name another file."
            ) from None
        except OSError as error:
            raise self._unusable("write", error) from None
        try:
            yield
        finally:
            await lock.release()

    def load(self) -> Position:
        match self.read():
            case None:
                return Position()
            case {"cursor": str(cursor)} if re.fullmatch(r"[0-9]+\.[!-~]+", cursor):
                return Position(cursor)
            case {"seq": int(seq), "epoch": str(epoch)} if seq >= 0:
                return Position(seq, epoch)
        raise self.not_a_cursor()

    def read(self) -> Json | None:
        """Return all that was saved, or None if there is no file yet."""
        try:
            saved = json.loads(self._real.read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unusable("read", error) from None
        except ValueError:
            saved = None
        if not isinstance(saved, dict) or saved.get("log", self._log) != self._log:
            raise self.not_a_cursor()
        return saved

    def save(self, position: Position, **more: object) -> None:
        """Replace the file in one step, so that a crash cannot leave half of it."""
        draft = self._beside("new")
        try:
            draft.write_text(json.dumps({"cursor": position.after, "log": self._log} | more) + "\n")
            draft.replace(self._real)
        except OSError as error:
            raise self._unusable("write", error) from None

    def not_a_cursor(self) -> Misconfigured:
        return Misconfigured(f"{self._path} is not a cursor of {self._log}s. Name another file.")

    def _beside(self, suffix: str) -> Path:
        return self._real.with_name(f".{self._real.name}.{suffix}")

    def _unusable(self, verb: str, error: OSError) -> Misconfigured:
        return Misconfigured(f"Cannot {verb} {self._path}: {error.strerror}.")
