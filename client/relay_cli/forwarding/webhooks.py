"""What is sent for an event: a hook's original request, or else the event's frame."""

from relay.base import jsontext
from relay_cli.display import Record
from relay_client import Refused, Relay, RelayError, Webhook


class Unsendable(RelayError):
    """A hook's event whose payload, or whose hook's secret, is gone."""


class Webhooks:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        # An event whose payload was erased looks like any other without data. Only the relay can
        # tell them apart, so it is asked once for each source.
        self._not_hooks: set[str] = set()

    async def of(self, event: Record) -> Webhook:
        source = event["source"]
        if event["payload"]:
            self._not_hooks.discard(source)
        if event["data"] is None and source not in self._not_hooks:
            if original := await self._original(event):
                return original
            self._not_hooks.add(source)
        headers = {"content-type": "application/json", "relay-event-id": str(event["id"])}
        frame = {"type": "event", "seq": event["id"], "event": event}
        return Webhook(headers, jsontext.dump(frame).encode())

    async def _original(self, event: Record) -> Webhook | None:
        """Return the hook's original request, or None if the event did not come from a hook."""
        try:
            return await self._relay.get_original(event["id"])
        except Refused as refusal:
            if refusal.code == "not_found" and not event["payload"]:
                return None
            if refusal.code == "forbidden" and not event["payload"]:
                raise Unsendable("Its payload was erased.") from None
            if refusal.code in ("not_found", "gone", "conflict"):
                raise Unsendable(str(refusal)) from None
            if refusal.code == "forbidden":
                refusal.advise(
                    "Set RELAY_ADMIN_TOKEN, or use a token from "
                    f"`relay people register NAME --source {event['source']}`."
                )
            raise
