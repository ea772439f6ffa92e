"""Talk to a relay: post and list its events, follow its streams, and manage it.

    async with Relay(url, token) as relay:
        async for item in relay.bells(cursor="bells.cursor"):
            ...

`relay_client.sync.Relay` is the same without `async`, and `relay_client.types` has the answers.
"""

from relay_client.api import Relay
from relay_client.errors import Misconfigured, Refused, RelayError, Unreachable
from relay_client.types import Awaited, Bell, Event, Gap, Imported, Webhook

__all__ = [
    "Awaited",
    "Bell",
    "Event",
    "Gap",
    "Imported",
    "Misconfigured",
    "Refused",
    "Relay",
    "RelayError",
    "Unreachable",
    "Webhook",
]
