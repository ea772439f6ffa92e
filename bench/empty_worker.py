"""The least that a Python Worker can do with a post: read it, and call an object that does nothing.

It takes relay's own short cuts past the SDK's wrappers, so what it costs is the platform's.
"""

import js
from workers import DurableObject, WorkerEntrypoint

new_response = js.Response.new


class Default(WorkerEntrypoint):
    shared = None

    def __new__(cls, *arguments):
        cls.shared = cls.shared or super().__new__(cls)
        return cls.shared

    async def fetch(self, request):
        await request.js_object.text()
        await self.env.RELAY.getByName("relay").ring()
        return new_response()


def keep_env(self, ctx, env):
    self.env = env


Default.__init__ = keep_env


class Relay(DurableObject):
    async def ring(self):
        pass
