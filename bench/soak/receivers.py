"""One server for subscriptions, chats and `relay forward`. It records what it accepts."""

import asyncio
import hashlib
import hmac
import json
import time
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web

from bench.soak import chats
from bench.soak.checker import identity
from bench.soak.posters import HOOK, KINDS, TROUBLE
from tests.support.senders import HOOK_SECRETS

HANG_SEC = 16  # longer than relay waits


class Path(NamedTuple):
    source: str
    kind: str | None
    answers: dict  # each with its weight
    takes_sec: float = 0
    trait: str | None = None  # that its filter on content looks for

    @property
    def owed(self):
        """How the keys of the entries that it should get begin."""
        return {"slack": [""], HOOK: [HOOK]}.get(self.source, [self.kind] if self.kind else KINDS)


PATHS = {
    "/steady": Path("shop", None, {200: 1}),
    "/flaky": Path("shop", "order", {200: 600, 503: 200, 429: 50, 302: 50, "drop": 99, "hang": 1}),
    "/picky": Path("shop", "build", {200: 9, 400: 1}),
    "/bells": Path("slack", None, {200: 9, 500: 1}),
    "/original": Path(HOOK, None, {200: 9, 503: 1}),
    # Slow, so that kills and pauses land in the middle of its turns.
    "/paused": Path("shop", "order", {200: 1}, takes_sec=0.15),
    "/replayed": Path("shop", "build", {200: 1}),
    "/words": Path("shop", None, {200: 1}, trait="urgent"),
    "/fields": Path("shop", None, {200: 19, 503: 1}, trait="failed"),
    "/payloads": Path(HOOK, None, {200: 1}, trait="tagged"),
    "/forward": Path(HOOK, None, {200: 38, 503: 1, "drop": 1}),
}


class Receivers:
    def __init__(self, random):
        self.random = random
        self.accepted = {path: [] for path in PATHS}
        self.chats = {path: chats.Chat(random) for path in chats.TOPICS}

    async def __aenter__(self):
        def request(*arguments):
            return web.BaseRequest(*arguments, asyncio.get_running_loop(), client_max_size=2**21)

        server = web.Server(self._answer, request_factory=request)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def _answer(self, request):
        with suppress(*TROUBLE):  # The sender may be killed in mid-request.
            body = await request.read()
            if request.path in self.chats:
                answer = self.chats[request.path].answer(body)
                await asyncio.sleep(chats.TAKES_SEC)
            else:
                answer = await self._receive(request, body)
            if isinstance(answer, int):
                return web.Response(status=answer)
        if request.transport:
            request.transport.abort()
        return web.Response(status=500)

    async def _receive(self, request, body):
        path = PATHS[request.path]
        [answer] = self.random.choices(list(path.answers), list(path.answers.values()))
        if answer == 200:
            read = _original if path.source == HOOK else _frame
            self.accepted[request.path].append(
                {"at": time.monotonic(), **read(request.headers, body)}
            )
        await asyncio.sleep(HANG_SEC if answer == "hang" else path.takes_sec)
        return answer


def _frame(headers, body):
    frame = json.loads(body)
    return {"key": identity(frame), "seq": frame["seq"], "id": headers["webhook-id"]}


def _original(headers, body):
    signature = "sha256=" + hmac.digest(HOOK_SECRETS[HOOK].encode(), body, "sha256").hex()
    return {
        "key": headers["x-github-delivery"],
        "seq": int(headers["relay-event-id"]),
        "id": headers["relay-event-id"],
        "payload": hashlib.sha256(body).hexdigest(),
        "signed": headers["x-hub-signature-256"] == signature,
    }
