"""Receivers for the simulated world. A URL's path says how it answers: /200, /503?60, /hang."""

import asyncio
import json

from relay.deliveries.attempts import TIMEOUT, Answer, NoAnswer

HOOKS = "https://hooks.example.com"
LATENCY = 20


class ByPath:
    def __init__(self, world):
        self.world = world
        self.instead = {}  # path → the path whose behaviour it now has
        self.accepted = []  # (time, path, frame)
        world.destination = self

    async def __call__(self, webhook):
        if not webhook.url.startswith(HOOKS):
            return NoAnswer.UNREACHABLE
        path = webhook.url.removeprefix(f"{HOOKS}/")
        behaviour, _, retry_after = self.instead.get(path, path).partition("?")
        if behaviour.startswith("hang"):
            await asyncio.sleep(TIMEOUT / 1000)
            return NoAnswer.TIMEOUT
        await asyncio.sleep(LATENCY / 1000)
        frame = json.loads(webhook.body)
        # An event can ask for an answer of its own.
        status = (frame.get("event", {}).get("data") or {}).get("answer") or int(behaviour[:3])
        if status < 300:
            self.accepted.append((self.world.ms, path, frame))
        return Answer(status, retry_after, b"" if status < 300 else webhook.body.encode())

    def url(self, path):
        return f"{HOOKS}/{path}"

    def seqs(self, path):
        return [frame["seq"] for _, to, frame in self.accepted if to == path]

    def subscribe(self, path, source="shop", app=None, **more):
        app = app or self.world.register()
        self.world.subscribe(app, f"{HOOKS}/{path}", source=source, **more)
        return app
