"""What relay must remember of the Slack app through an eviction. It is one column of `meta`.

It is seldom written: once a day for each kind of message event, at most twice a minute however
often listeners come and go, and for the first live event that is dropped after a listener connects.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import Any

from relay.base import jsontext
from relay.base.times import DAY, MINUTE, Clock
from relay.store.meta import Meta

# Slack does not say when an app unsubscribes from an event, so a long silence stands for that.
FORGET_AFTER = 30 * DAY
LEAVING_NOTED_EVERY = MINUTE


@dataclass(frozen=True)
class _Notes:
    heard_at: dict[str, int] = field(default_factory=dict)  # by event subscription, to the day
    has_listener: bool = False
    left_at: int = 0  # when the last listener left
    dropped_at: int = 0  # the first live event that was lost since a listener last connected


class SlackNotes:
    def __init__(self, meta: Meta, clock: Clock) -> None:
        self._columns = meta.claim("slack_notes")
        self._clock = clock

    # Which of the app's event subscriptions bring messages

    def heard(self) -> list[str]:
        return sorted(self._recent())

    def _recent(self) -> dict[str, int]:
        heard_at, now = self._read().heard_at, self._clock.now
        return {name: at for name, at in heard_at.items() if now - at < FORGET_AFTER}

    def note_heard(self, subscription: str) -> bool:
        """True if that one is new."""
        now = self._clock.now
        if now - self._read().heard_at.get(subscription, 0) < DAY:
            return False
        before = self._recent()
        self._write(heard_at=before | {subscription: now})
        return subscription not in before

    # Listeners

    def note_listening(self, has_listener: bool) -> None:
        """A leaving is written at most once a minute. A sooner one waits for a later call."""
        notes, now = self._read(), self._clock.now
        if has_listener and not notes.has_listener:
            self._write(has_listener=True)
        elif notes.has_listener and not has_listener and now - notes.left_at >= LEAVING_NOTED_EVERY:
            self._write(has_listener=False, left_at=now)

    def had_listener_within(self, duration: int) -> bool:
        notes = self._read()
        return notes.has_listener or self._clock.now - notes.left_at < duration

    def note_dropped(self) -> None:
        if not self._read().dropped_at:
            self._write(dropped_at=self._clock.now)

    def take_dropped_at(self) -> int | None:
        """For a listener that connects. It is then forgotten, so only that one is told."""
        if dropped_at := self._read().dropped_at:
            self._write(dropped_at=0)
        return dropped_at or None

    def _read(self) -> _Notes:
        return _parse(self._columns["slack_notes"])

    def _write(self, **changed: Any) -> None:
        self._columns.set(slack_notes=jsontext.dump(asdict(replace(self._read(), **changed))))


@lru_cache(maxsize=1)  # Every post from Slack reads them.
def _parse(text: str) -> _Notes:
    return _Notes(**json.loads(text))
