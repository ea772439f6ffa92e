"""Slack's requests that cannot be read back later, passed to one listener and never stored."""

import asyncio
import json
from collections.abc import Hashable
from contextlib import suppress
from random import Random
from typing import NamedTuple

from relay.base import jsontext
from relay.base.errors import Invalid
from relay.base.limits import MAX_LIVE_ANSWER
from relay.base.times import SECOND
from relay.streams.manager import StreamManager

ANSWER_WITHIN = 2500  # ms. Slack waits 3 s.
MAX_AWAITED = 100


class LiveAnswer(NamedTuple):
    body: object


class LiveRequests:
    def __init__(self, streams: StreamManager, random: Random) -> None:
        self._streams = streams
        self._random = random
        # By the listener that was asked, and the request's id.
        self.awaited: dict[tuple[Hashable, object], asyncio.Future[LiveAnswer]] = {}

    def tell(self, kind: str, payload: object) -> tuple[Hashable, str] | None:
        """None without a listener."""
        request_id = self._random.randbytes(8).hex()
        # As ASCII, since Slack's JSON can hold half of a surrogate pair.
        frame = json.dumps({"type": "live", "id": request_id, "kind": kind, "payload": payload})
        listener = self._streams.send_live(frame)
        return None if listener is None else (listener, request_id)

    async def ask(self, kind: str, payload: object) -> LiveAnswer | None:
        """None without a listener, or without its answer in time."""
        if len(self.awaited) >= MAX_AWAITED or not (asked := self.tell(kind, payload)):
            return None
        answer = self.awaited[asked] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([answer], timeout=ANSWER_WITHIN / SECOND)
        finally:
            del self.awaited[asked]
        return answer.result() if answer.done() else None

    def receive(self, listener: Hashable, message: object) -> None:
        if not (isinstance(message, str) and len(message) <= MAX_LIVE_ANSWER):
            return
        if not any(asked == listener for asked, _ in self.awaited):
            return
        with suppress(Invalid):
            match jsontext.load(message.encode(errors="replace")):
                case {"type": "answer", "id": str(request_id), **rest}:
                    answer = self.awaited.get((listener, request_id))
                    if answer and not answer.done():
                        answer.set_result(LiveAnswer(rest.get("body")))
