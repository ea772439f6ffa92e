"""Slack, an app and GitHub, which post to the relay and record what it acknowledged."""

import asyncio
import hashlib
import itertools
import json
import time
from collections import Counter
from contextlib import suppress

import aiohttp

from bench.soak import contents
from tests.support.callers import an_event, envelope
from tests.support.senders import headers_from

KINDS = ("order", "build")
HOOK = "github"
PAYLOAD_BYTES = {0: 1, 300: 150, 20_000: 43, 100_000: 5, 1024 * 1024: 1}  # size → weight
TROUBLE = (aiohttp.ClientError, OSError, TimeoutError)


class Poster:
    """Posts until it gets a 2xx, as Slack and the served clients do, or sometimes gives up."""

    def __init__(self, relay, http, random, app):
        self.relay, self.http, self.random, self.app = relay, http, random, app
        self.acknowledged = {"bell": [], "event": []}
        self.posted_at, self.payloads, self.statuses = {}, {}, Counter()
        self.traits = {}
        self.serial = itertools.count()
        self._events = itertools.cycle(contents.EVENTS)
        self._payloads = itertools.cycle(contents.PAYLOADS)

    async def run(self, what):
        make = {"bell": self._bell, "event": self._event, "hook": self._hook}[what]
        while True:
            key, path, body, sign = make()
            self.posted_at[key] = time.monotonic()
            for _ in range(self.random.choice((1, 50))):
                if await self._post(path, body, sign()):
                    self.acknowledged["bell" if what == "bell" else "event"].append(key)
                    break
                await asyncio.sleep(0.2)
            await asyncio.sleep(self.random.expovariate(4))

    async def _post(self, path, body, headers):
        with suppress(*TROUBLE):
            async with self.http.post(self.relay.url + path, data=body, headers=headers) as answer:
                self.statuses[answer.status] += 1
                return answer.ok
        return False

    def _bell(self):
        body = json.dumps(sent := envelope()).encode()
        return sent["event"]["ts"], "/slack/events", body, lambda: self.relay.slack_headers(body)

    def _event(self):
        kind, path = self.random.choice(KINDS), "/api/events"
        key = f"{kind}-{next(self.serial)}"
        content, self.traits[key] = next(self._events)
        event = an_event(source=None, kind=f"{kind}.done", subject=key, dedupe=key, **content)
        body = json.dumps(event).encode()
        return key, path, body, lambda: self.relay.credentials(self.app, "POST", path, body)

    def _hook(self):
        key = f"{HOOK}-{next(self.serial)}"
        [size] = self.random.choices(list(PAYLOAD_BYTES), list(PAYLOAD_BYTES.values()))
        content, self.traits[key] = next(self._payloads)
        body = self.random.randbytes(size)
        if content:  # The fields come last, so that all of a large payload must be parsed.
            padding = body.hex()[: max(0, size - 100)]
            body = json.dumps({"padding": padding, **content}).encode()
        self.payloads[key] = hashlib.sha256(body).hexdigest()
        headers = headers_from(HOOK, body, self.relay.now(), delivery=key)
        return key, f"/hooks/{HOOK}", body, lambda: headers
