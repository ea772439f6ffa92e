"""What has been dispatched and what is unfinished, kept in the cursor's file. It holds no text."""

import bisect
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from pathlib import Path

from relay_client.errors import Misconfigured
from relay_client.slack.envelopes import key_of
from relay_client.slack.names import MENTION, MESSAGE_EVENTS
from relay_client.slack.outages import Outage, Outages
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
    due: float = 0  # when it is next to be tried, by the wall clock
    # For each of its events, how many tries may have reached the app.
    tries: dict[str, int] = field(default_factory=dict)
    # The kinds of event that it is to be handled as, too, once the relay has seen Slack send them.
    held_for: list[str] = field(default_factory=list)


class Progress:
    def __init__(self, file: CursorFile | None, bot: str, now: float) -> None:
        self._file = file
        self._bot = bot
        self.position = Position()
        self.since = Decimal(f"{now:.6f}")  # Catching up has found all that was said before this.
        # Each list or conversation that Slack refuses to show, with the time to read it from.
        self.behind: dict[str, Decimal] = {}
        # The message events that Slack sends this app, each with when that ended, if it has.
        # It is None until the relay has said.
        self.heard_until: dict[str, float | None] | None = None
        self.outages = Outages([])
        self.unfinished: dict[str, Job] = {}  # by `key_of` the bell
        self.held: dict[str, Job] = {}  # jobs with nothing to do until their `held_for` is heard
        self._seen: list[str] = []  # sorted
        self._forgotten: dict[str, str] = {}  # for each channel, the newest ts that left `_seen`

    @classmethod
    @asynccontextmanager
    async def kept_in(cls, path: Path | None, bot: str, now: float) -> AsyncIterator["Progress"]:
        """Lock and load the file, which must be this bot's. Without one, nothing is kept."""
        if path is None:
            yield cls(None, bot, now)
            return
        file = CursorFile(path, "Slack event")
        async with file.locked():
            progress = cls(file, bot, now)
            if (saved := file.read()) is not None:
                try:
                    progress._restore(saved)
                except (AttributeError, KeyError, TypeError, ValueError, ArithmeticError):
                    raise file.not_a_cursor() from None
                if saved.get("bot") != bot:
                    raise Misconfigured(f"{path} is another Slack app's. Name another file.")
            progress.save()
            yield progress

    def hear(self, events: Iterable[str], now: float) -> None:
        """Note which kinds of message event Slack sends the app.

        A kind that is no longer named ends now, and still counts for earlier messages. Otherwise
        those would be lost to a relay that is new or was restored, which names no kinds.
        """
        ended = {name: until or now for name, until in (self.heard_until or {}).items()}
        self.heard_until = ended | dict.fromkeys(events)
        self.save()

    def was_heard(self, event: str, when: float) -> bool:
        """Whether a message from that time is to be handled as this kind of event."""
        until = (self.heard_until or {}).get(event, 0)
        return until is None or when < until

    def has_seen(self, bell: Bell) -> bool:
        """Whether it has been begun. One that is too old to be remembered is taken to have been."""
        too_old = Decimal(bell.event_ts or bell.ts) <= Decimal(self._forgotten.get(bell.channel, 0))
        return too_old or self._remembers(key_of(bell))

    def claim_mention(self, bell: Bell, edited_ts: str) -> bool:
        """Whether this bell is the one that gives the mention in an edited message.

        If a message is edited before it is read, its own bell and the edit's both find the same
        text. The mention goes to whichever asks first, so that it comes once.
        """
        version = f"{edited_ts} {bell.channel} mention {bell.ts}"
        other_kind = "edit" if bell.kind == "message" else "message"
        if self._remembers(f"{version} {other_kind}"):
            return False
        self._remember(f"{version} {bell.kind}")
        return True

    def _remembers(self, key: str) -> bool:
        at = bisect.bisect_left(self._seen, key)
        return self._seen[at : at + 1] == [key]

    def _remember(self, key: str) -> None:
        if not self._remembers(key):
            bisect.insort(self._seen, key)
        while len(self._seen) > MOST_SEEN:
            ts, channel, *_ = self._seen.pop(0).split()
            self._forgotten[channel] = ts

    def begin(self, job: Job) -> Job:
        """Save the job, so that it outlives both a crash and the relay's retention."""
        key = key_of(job.bell)
        self._remember(key)
        self.unfinished[key] = job
        self.save()
        return job

    def finish(self, job: Job) -> None:
        key = key_of(job.bell)
        del self.unfinished[key]
        if job.held_for:
            self.held[key] = job
        self.save()

    def save(self) -> None:
        if self._file:
            self._file.save(
                self.position,
                bot=self._bot,
                since=str(self.since),
                behind={part: str(since) for part, since in self.behind.items()},
                heard_until=self.heard_until,
                unfinished=[asdict(job) for job in self.unfinished.values()],
                held=[asdict(job) for job in self.held.values()],
                outages=[asdict(outage) for outage in self.outages.kept],
                forgotten=self._forgotten,
                seen=self._seen,
            )

    def _restore(self, saved: Json) -> None:
        self.position = Position(saved["cursor"])
        self.since = Decimal(saved["since"])
        self.behind = {part: Decimal(at) for part, at in dict(saved.get("behind", {})).items()}
        # A file from before the relay could say belongs to an app that got every kind.
        heard_until = saved.get("heard_until", dict.fromkeys((MENTION, *MESSAGE_EVENTS)))
        self.heard_until = None if heard_until is None else dict(heard_until)
        self.outages = Outages([Outage(**outage) for outage in saved.get("outages", [])])
        self.unfinished = _restore_jobs(saved["unfinished"])
        # A job that is in both must stay one object, so that it has one record of what is handled.
        held = _restore_jobs(saved.get("held", []))
        self.held = {key: self.unfinished.get(key, job) for key, job in held.items()}
        self._seen = sorted(saved["seen"])
        self._forgotten = dict(saved["forgotten"])


def _restore_jobs(saved: list[Json]) -> dict[str, Job]:
    jobs = {}
    for fields in saved:
        bell = Bell(**fields.pop("bell"))
        jobs[key_of(bell)] = Job(bell, **fields)
    return jobs
