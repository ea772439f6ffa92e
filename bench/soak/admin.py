"""An admin who keeps pausing one subscription and replaying another, and records when."""

import asyncio
import time
from contextlib import suppress

from bench.soak.posters import TROUBLE

# More than one run sends. A replay never moves a cursor forwards, and that lags by up to a run.
REPLAYED = 60


def _path_of(subscription):
    return f"/api/apps/{subscription['app']}/subscriptions/{subscription['id']}"


class Admin:
    def __init__(self, relay, http, random):
        self.relay, self.http, self.random = relay, http, random
        self.pauses, self.replays = [], []

    async def keep_pausing(self, subscription):
        while True:
            await asyncio.sleep(self.random.uniform(0.2, 4))
            await self.insist("PATCH", _path_of(subscription), {"paused": True})
            began = time.monotonic()
            await asyncio.sleep(self.random.uniform(0.5, 4))
            self.pauses.append({"from": began, "until": time.monotonic()})
            await self.resume(subscription)

    async def resume(self, subscription):
        await self.insist("PATCH", _path_of(subscription), {"paused": False})

    async def keep_replaying(self, subscription, accepted):
        while True:
            await asyncio.sleep(self.random.uniform(4, 12))
            if not accepted:
                continue
            sent = sorted({each["seq"] for each in accepted if each["seq"] <= accepted[-1]["seq"]})
            after, asked_at = sent[-REPLAYED:][0] - 1, time.monotonic()
            await self.insist("POST", f"{_path_of(subscription)}/replay", {"after": after})
            self.replays.append({"after": after, "at": asked_at})

    async def insist(self, method, path, body):
        headers = self.relay.credentials("admin")
        while True:
            with suppress(*TROUBLE):
                async with self.http.request(
                    method, self.relay.url + path, json=body, headers=headers
                ) as answer:
                    if answer.ok:
                        return
                    assert answer.status >= 500, await answer.text()
            await asyncio.sleep(0.2)
