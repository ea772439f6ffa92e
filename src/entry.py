"""The Worker: authenticate, bound, forward. Cloudflare finds both of its classes here."""

from typing import Any

from workers import WorkerEntrypoint

from durable.front import serve
from durable.relay_object import Relay

__all__ = ["Default", "Relay"]


class Default(WorkerEntrypoint):
    async def fetch(self, request: Any) -> Any:
        return await serve(request, self.env)
