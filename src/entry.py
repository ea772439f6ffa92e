"""The Worker: authenticate, bound, forward. Cloudflare finds both of its classes here."""

import gc
from typing import Any, ClassVar

from workers import WorkerEntrypoint

from durable.front import respond
from durable.relay_object import Relay

__all__ = ["Default", "Relay"]


class Default(WorkerEntrypoint):
    _shared: ClassVar["Default | None"] = None

    def __new__(cls, *arguments: object) -> "Default":
        """One instance serves every request, since the runtime inspects each new one's `fetch`.

        So keep nothing of a request on it, and do not use `self.ctx`.
        """
        cls._shared = cls._shared or super().__new__(cls)
        return cls._shared

    async def fetch(self, request: Any) -> Any:
        return await respond(request.js_object, self.env)


def _keep_env(self: Default, ctx: Any, env: Any) -> None:
    self.env = env


# The SDK would wrap `ctx` and `env` anew for each request, and relay needs neither wrapper. It does
# that around any `__init__` in the class's body, so this one is set afterwards.
Default.__init__ = _keep_env  # type: ignore[method-assign,assignment]

# What importing made lives for good, so the collector need never walk through it again.
gc.freeze()
