"""Whom the budget is holding back, in words."""

from enum import StrEnum
from typing import NamedTuple

from relay.base.times import format_time
from relay.budget.rule import ANONYMOUS, BACKGROUND, ERASER, ITSELF, SLACK, Resource

UNITS = {Resource.WRITES: "rows written", Resource.READS: "rows read", Resource.BYTES: "bytes"}

_NAMES = {
    ANONYMOUS: "anonymous callers",
    SLACK: "Slack",
    ITSELF: "relay itself",
    BACKGROUND: "background work (large retries, removals and pruning)",
    ERASER: "the erasing of old payloads",
}
_MAKE_ROOM = "Make room with `relay events prune --source {} --older-than 7d`."


class Effect(StrEnum):
    REFUSED = "refused"
    SLOWED = "slowed"
    POSTPONED = "postponed"


_EFFECTS = {
    Effect.REFUSED: ("refuses {}", "Stop whatever `relay health` shows to use most"),
    Effect.SLOWED: ("sends {} in batches, minutes apart,", "Mend or pause what is failing"),
    Effect.POSTPONED: ("puts off {}", "Wait"),
}


class Hold(NamedTuple):
    account: str
    resource: Resource
    effect: Effect
    used: int
    left: int  # for everyone
    until: int | None  # None where waiting does not help

    def in_words(self, *, named: bool = True) -> str:
        return " ".join(self.fact_and_advice(named=named))

    def fact_and_advice(self, *, named: bool = True) -> tuple[str, str]:
        """Who is held back, why and until when, and then what to do."""
        who = name_of(self.account) if named else "another caller"
        amount = f"{self.used:,} {UNITS[self.resource]}"
        left = f"{max(0, self.left):,} of {self.resource} left for others"
        if self.until is None:
            return (
                f"relay refuses new events of {who}, which holds {amount}, with {left}.",
                _MAKE_ROOM.format(self.account) if named else "An admin can make room.",
            )
        doing, remedy = _EFFECTS[self.effect]
        return (
            f"relay {doing.format(who)} until {format_time(self.until)}, after {amount} today, "
            f"with {left}.",
            f"{remedy}, or raise {self.resource} on a paid plan.",
        )


def name_of(account: str) -> str:
    if account in _NAMES:
        return _NAMES[account]
    owner, _, part = account.partition("/")
    return {"deliveries": f"{owner}'s deliveries", "bells": f"{owner}'s replays of bells"}.get(
        part, account
    )
