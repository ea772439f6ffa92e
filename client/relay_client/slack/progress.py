"""What has been dispatched and what is unfinished, kept in the cursor's file. It holds no text."""

import bisect
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from pathlib import Path

from relay_client.errors import Misconfigured
from relay_client.slack.envelopes import key_of
from relay_client.streams.cursor import CursorFile, Position
from relay_client.types import Bell, Json

# Slack can send a bell hours after catching up found its message. This many are recognised.
MOST_SEEN = 5000


@dataclass
class Job:
    """A bell whose events are being handled, or are to be tried again."""

    bell: Bell
    handled: list[str] = field(default_factory=list)  # Of a message and its mention, one may fail.
    failures: int = 0
    due: float = 0


class Progress:
    def __init__(self, file: CursorFile | None, bot: str, now: float) -> None:
        self._file = file
        self._bot = bot
        self.position = Position()
        self.since = Decimal(f"{now:.6f}")  # Catching up has found all that was said before this.
        self.unfinished: dict[str, Job] = {}
        self._seen: list[str] = []  # sorted
        self._forgotten: dict[str, str] = {}  # for each channel, the newest ts that left `_seen`

    @classmethod
    @asynccontextmanager
    async def kept_in(cls, path: Path | None, bot: str, now: float) -> AsyncIterator["Progress"]:
        if path is None:
            yield cls(None, bot, now)
            return
        file = CursorFile(path, "Slack event")
        async with file.locked():
            progress = cls(file, bot, now)
            if (saved := file.read()) is not None:
                try:
                    progress._restore(saved)
                except (KeyError, TypeError, ValueError, ArithmeticError):
                    raise file.not_a_cursor() from None
                if saved.get("bot") != bot:
                    raise Misconfigured(f"{path} is another Slack app's. Name another file.")
            progress.save()
            yield progress

    def has_seen(self, bell: Bell) -> bool:
        key = key_of(bell)
        at = bisect.bisect_left(self._seen, key)
        too_old = Decimal(bell.event_ts or bell.ts) <= Decimal(self._forgotten.get(bell.channel, 0))
        return too_old or self._seen[at : at + 1] == [key]

    def begin(self, bell: Bell) -> Job:
        """From here on the file has it, so it outlives both a crash and the relay's retention."""
        bisect.insort(self._seen, key := key_of(bell))
        while len(self._seen) > MOST_SEEN:
            ts, channel, *_ = self._seen.pop(0).split()
            self._forgotten[channel] = ts
        self.unfinished[key] = job = Job(bell)
        self.save()
        return job

    def finish(self, job: Job) -> None:
        del self.unfinished[key_of(job.bell)]
        self.save()

    def save(self) -> None:
        if self._file:
            self._file.save(
                self.position,
                bot=self._bot,
                since=str(self.since),
                unfinished=[asdict(job) for job in self.unfinished.values()],
                forgotten=self._forgotten,
                seen=self._seen,
            )

    def _restore(self, saved: Json) -> None:
        self.position = Position(saved["cursor"])
        self.since = Decimal(saved["since"])
        jobs = (Job(**job | {"bell": Bell(**job["bell"])}) for job in saved["unfinished"])
        self.unfinished = {key_of(job.bell): job for job in jobs}
        self._seen, self._forgotten = sorted(saved["seen"]), dict(saved["forgotten"])
