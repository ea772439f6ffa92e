"""A token bucket. All that its user must keep is one time: when it will be full again."""

from typing import NamedTuple


class TokenBucket(NamedTuple):
    held: int  # tokens, when it is full
    refilled_every: int  # in the same unit as the times that it is given

    def next_token_at(self, full_at: int) -> int:
        return full_at - (self.held - 1) * self.refilled_every

    def full_at_after_taking(self, full_at: int, now: int) -> int:
        return max(full_at, now) + self.refilled_every
