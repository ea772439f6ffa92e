"""Slack's requests that cannot be read back later, passed to one listener and never stored.

A request is open until it is answered, or for ANSWER_WITHIN. Meanwhile the listener that has it can
ask how long is left, which needs no two clocks to agree, or decline it, so that another is asked.
"""

import asyncio
import json
from collections.abc import Hashable
from contextlib import suppress
from random import Random
from typing import NamedTuple

from relay.base import jsontext
from relay.base.errors import Invalid
from relay.base.limits import MAX_LIVE_ANSWER
from relay.base.schedule import WaitFor
from relay.base.times import SECOND
from relay.streams.clients import Client
from relay.streams.manager import StreamManager

ANSWER_WITHIN = 2500  # ms. Slack waits 3 s.
MAX_AWAITED = 100
# Slack sends an event again, and a command never. So a burst of events leaves room for commands.
MAX_AWAITED_BEFORE_AN_EVENT = MAX_AWAITED // 2


class LiveAnswer(NamedTuple):
    body: object


class _Awaited(NamedTuple):
    listener: Client
    deadline: float  # by the event loop's clock
    answer: asyncio.Future[LiveAnswer | None]  # None if it is declined

    def left(self) -> int:
        """The milliseconds until the deadline."""
        return max(0, round((self.deadline - self.answer.get_loop().time()) * SECOND))


class LiveRequests:
    def __init__(self, streams: StreamManager, wait_for: WaitFor, random: Random) -> None:
        self._streams = streams
        self._wait_for = wait_for
        self._random = random
        # By the listener that was asked, and the request's id.
        self.awaited: dict[tuple[Hashable, str], _Awaited] = {}

    async def ask(
        self, kind: str, payload: object, *, is_event: bool = False, needs_answer: bool = True
    ) -> LiveAnswer | None:
        """None unless a listener takes it in time.

        A listener that did not ask for `acks` owes no answer to an event, so it counts as having
        taken the event: at once, or at the deadline if the event `needs_answer`.
        """
        if len(self.awaited) >= (MAX_AWAITED_BEFORE_AN_EVENT if is_event else MAX_AWAITED):
            return None
        deadline = asyncio.get_running_loop().time() + ANSWER_WITHIN / SECOND
        request_id = self._random.randbytes(8).hex()
        # As ASCII, since Slack's JSON can hold half of a surrogate pair.
        frame = json.dumps({"type": "live", "id": request_id, "kind": kind, "payload": payload})
        for listener in self._streams.listeners():
            if not self._streams.send(listener, frame):
                continue
            if_silent = LiveAnswer(None) if is_event and not listener.stream.framing.acks else None
            if if_silent and not needs_answer:
                return if_silent
            answer = await self._wait(listener, request_id, deadline)
            if not answer.done():
                return if_silent
            if answer.result():
                return answer.result()
        return None

    async def _wait(
        self, listener: Client, request_id: str, deadline: float
    ) -> asyncio.Future[LiveAnswer | None]:
        loop, key = asyncio.get_running_loop(), (listener.connection.key, request_id)
        self.awaited[key] = awaited = _Awaited(listener, deadline, loop.create_future())
        try:
            await self._wait_for(awaited.answer, awaited.left())
        finally:
            del self.awaited[key]
        return awaited.answer

    def receive(self, listener: Hashable, message: object) -> None:
        if not (isinstance(message, str) and len(message) <= MAX_LIVE_ANSWER):
            return
        if not any(asked == listener for asked, _ in self.awaited):
            return
        with suppress(Invalid):
            match jsontext.load(message.encode(errors="replace")):
                case {"type": str(verb), "id": str(request_id), **rest}:
                    awaited = self.awaited.get((listener, request_id))
                    if awaited and not awaited.answer.done():
                        self._act_on(verb, request_id, awaited, rest.get("body"))

    def _act_on(self, verb: str, request_id: str, awaited: _Awaited, body: object) -> None:
        if verb == "answer":
            awaited.answer.set_result(LiveAnswer(body))
        elif verb == "decline":
            awaited.answer.set_result(None)
        elif verb == "check":
            frame = {"type": "open", "id": request_id, "left_ms": awaited.left()}
            self._streams.send(awaited.listener, jsontext.dump(frame))
