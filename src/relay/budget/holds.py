"""Whom the budget is holding back, in words."""

from enum import StrEnum
from typing import NamedTuple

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


# For each effect, what relay does to the account, and what a person can do about it.
_EFFECTS = {
    Effect.REFUSED: ("refuses {}", "Stop what is using most"),
    Effect.SLOWED: ("sends {} in batches, minutes apart,", "Pause any receiver that is failing"),
    Effect.POSTPONED: ("puts off {}", "Wait"),
}


class Hold(NamedTuple):
    account: str
    resource: Resource
    effect: Effect
    used: int
    until: int | None  # the next midnight, or None where waiting does not help

    def in_words(self, *, named: bool = True) -> str:
        return " ".join(self.fact_and_advice(named=named))

    def fact_and_advice(self, *, named: bool = True) -> tuple[str, str]:
        """Who is held back, until when and why, and then what to do."""
        who = name_of(self.account) if named else "another caller"
        why = f"its share of {self.resource} is spent, at {self.used:,} {UNITS[self.resource]}"
        if self.until is None:
            remedy = _MAKE_ROOM.format(self.account) if named else "An admin can make room."
            return f"relay refuses new events of {who}: {why}.", remedy
        doing, remedy = _EFFECTS[self.effect]
        return (
            f"relay {doing.format(who)} until midnight UTC: {why}.",
            f"{remedy}, or raise that limit on a paid plan.",
        )


def name_of(account: str) -> str:
    """An account in words. `rule.py` makes the names that this takes apart."""
    if account in _NAMES:
        return _NAMES[account]
    owner, _, part = account.partition("/")
    thing, _, name = part.partition("-")
    if owner == ITSELF and name:
        return f"{thing} {name}"
    if part == "bells":
        return f"{owner}'s replays of bells"
    return f"{owner}'s {part}" if part else account
