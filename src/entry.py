"""The Worker: authenticate, bound, forward. Cloudflare finds both of its classes here."""

import gc
from typing import Any, ClassVar

from workers import WorkerEntrypoint

from durable.front import serve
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
        return await serve(request, self.env)


# What importing made lives for good, so the collector need never walk through it again.
gc.freeze()
