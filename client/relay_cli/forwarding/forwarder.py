"""Forwarding events to a server.

Invariants:

- One request is in flight at a time, and events go in order.
- The saved cursor passes an event only once the target has accepted it, or it has been reported
  as refused, given up on or unsendable. So a crash repeats one request at most, and skips none.
- When too many refusals in a row end the run, the cursor goes back to before the first of them.
"""

import shlex
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import NamedTuple

from relay_cli.display import Record
from relay_cli.forwarding.retries import ADVICE_AFTER, GAP, Retries, Say
from relay_cli.forwarding.target import LocalServer, ServerAnswer
from relay_cli.forwarding.webhooks import Unsendable, Webhooks
from relay_client import Refused, Relay, RelayError, Unreachable
from relay_client.streams import Position, Stream

# This many refusals in a row suggest that the server has a wrong secret, not that events are bad.
MOST_REFUSALS = 3
# Senders' libraries accept a signature for 300 s. Asking the relay for a new one at every try
# would spend the free plan's requests on a target that is down.
SIGN_AGAIN_SEC = 60

FIRST_RUN = (
    "This cursor is new, so it starts from now. To get what came before, run this once with "
    "--since 2d, or with --after and an event's id."
)


class _Refusal(NamedTuple):
    event_id: int
    position_before: Position


class Forwarder:
    def __init__(
        self,
        relay: Relay,
        target: LocalServer,
        say: Say,
        on_answer: Callable[[Record, ServerAnswer], object],
        give_up_after: int | None = None,
    ) -> None:
        self._give_up_after = give_up_after
        self._webhooks = Webhooks(relay)
        self._target = target
        self._say = say
        self._on_answer = on_answer

    async def send_once(self, event: Record) -> None:
        answer = await self._target.post(await self._webhooks.of(event))
        self._on_answer(event, answer)
        if not answer.accepted:
            raise RelayError(f"{self._target.name} answered {answer}.")

    async def follow(self, stream: Stream, *, afresh: bool) -> None:
        """Forward each event. With `afresh`, the stream's own start overrides the saved one."""
        in_a_row: list[_Refusal] = []
        async with stream.checkpoint() as (saved, save):
            before = Position() if afresh else saved
            if before == Position() and not afresh:
                self._say(FIRST_RUN)
            async with aclosing(stream.steps(before)) as steps:
                async for frame, position in steps:
                    if frame and frame["type"] == "gap":
                        self._say(GAP)
                    elif frame:
                        answer = await self.send(frame["event"])
                        if answer and answer.accepted:
                            in_a_row.clear()
                        elif answer:
                            in_a_row.append(_Refusal(frame["seq"], before))
                    if len(in_a_row) == MOST_REFUSALS:
                        save(in_a_row[0].position_before)
                        raise self._too_many(in_a_row[0].event_id, in_a_row[-1].event_id)
                    save(position)
                    before = position

    async def send(self, event: Record) -> ServerAnswer | None:
        """Send an event, and return the target's last answer, or None if it cannot be sent."""
        try:
            answer = await self._until_answered(event)
        except Unsendable as reason:
            self._say(f"Event {event['id']} ({event['kind']}) is passed over. {reason}")
            return None
        self._on_answer(event, answer)
        if not answer.accepted:
            again = f"relay forward {shlex.quote(str(self._target.url))} --id {event['id']}"
            what = "was refused with" if answer.refused else "is passed over, after"
            self._say(f"Event {event['id']} {what} {answer}. To send it again: {again}")
        return answer

    async def _until_answered(self, event: Record) -> ServerAnswer:
        """Try until the target accepts or refuses it, through its outages and the relay's."""
        retries, failures = Retries(self._say), 0
        webhook, signed_at = None, 0.0
        while True:
            try:
                # This uses the wall clock, since the monotonic one stops while a laptop sleeps.
                if not webhook or abs(time.time() - signed_at) > SIGN_AGAIN_SEC:
                    webhook, signed_at = await self._webhooks.of(event), time.time()
                answer = await self._target.post(webhook)
            except Unreachable as error:
                await retries.wait(error)
            except Refused as refusal:
                if refusal.code and not refusal.is_temporary:
                    raise
                await retries.wait(refusal)
            else:
                failures += 1
                if answer.accepted or answer.refused or failures == self._give_up_after:
                    return answer
                if failures == ADVICE_AFTER and not self._give_up_after:
                    self._say(
                        f"Event {event['id']} has failed {failures} times, and holds up the rest. "
                        f"To get past it, stop this, and run it once with --after {event['id']}, "
                        f"or with --give-up-after {ADVICE_AFTER}."
                    )
                await retries.wait(RelayError(f"Event {event['id']} was answered with {answer}."))

    def _too_many(self, first: int, last: int) -> RelayError:
        return RelayError(
            f"{self._target.name} refused {MOST_REFUSALS} in a row, so the fault is probably its "
            "own, such as a secret that is not the hook's. "
            f"A rerun starts at event {first}, unless it has --since or --after. "
            f"To skip them instead, add --after {last}."
        )
