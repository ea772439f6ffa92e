"""`Relay`'s methods for notifications. Admins manage them all, and a user their own devices."""

from typing import cast

from relay_client import types
from relay_client.calls import Calls
from relay_client.streams.filters import content_in, names_in
from relay_client.types import OneOrMore


class NotificationCalls(Calls):
    async def list_notifications(self) -> types.NotificationList:
        """Return every notification, oldest first. None shows more of its URL than the host."""
        return cast(types.NotificationList, await self._api("GET", "notifications"))

    async def add_notification(
        self,
        url: str,
        *,
        format: str | None = None,
        name: str | None = None,
        headers: dict[str, str] | None = None,
        source: OneOrMore = None,
        kind: OneOrMore = None,
        q: str | None = None,
        where: OneOrMore = None,
    ) -> types.Notification:
        """Send matching events to a chat's webhook, as messages. Without a filter, it sends alerts.

        `format` is `slack`, `discord`, `telegram` or `text`, and a known service needs none.
        Returns the notification, also if it was there already.
        """
        fields = content_in(q, where) | names_in(source=source, kind=kind)
        fields |= {"url": url, "format": format, "name": name, "headers": headers}
        return cast(types.Notification, await self._api("POST", "notifications", **fields))

    async def get_notification(self, notification_id: int) -> types.NotificationWithAttempts:
        """Return a notification with its last 20 attempts."""
        found = await self._api("GET", "notifications", notification_id)
        return cast(types.NotificationWithAttempts, found)

    async def update_notification(
        self,
        notification_id: int,
        *,
        url: str | None = None,
        name: str | None = None,
        headers: dict[str, str] | None = None,
        paused: bool | None = None,
    ) -> types.Notification:
        """Change a notification's URL or name, replace its headers, or pause or resume it."""
        fields = {"url": url, "name": name, "headers": headers, "paused": paused}
        changed = await self._api("PATCH", "notifications", notification_id, **fields)
        return cast(types.Notification, changed)

    async def test_notification(self, notification_id: int) -> types.Attempt:
        """Send a test message now, and return the attempt. A failure is its `error`, not raised."""
        made = await self._api("POST", "notifications", notification_id, "test")
        return cast(types.Attempt, made)

    async def remove_notification(self, notification_id: int) -> None:
        """Remove a notification. What waits for it is not sent."""
        await self._api("DELETE", "notifications", notification_id)
