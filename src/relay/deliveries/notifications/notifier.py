"""Sends one message to a notification's service, and judges the answer."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from relay.auth.sessions import Sessions
from relay.base.errors import as_failure
from relay.base.settings import Settings
from relay.base.times import Clock
from relay.deliveries.attempts import TOO_MANY, USER_AGENT, Answer, Attempt, Post, Webhook, judge
from relay.deliveries.destination import Destination
from relay.deliveries.guard import check_destination
from relay.deliveries.notifications import chats
from relay.deliveries.notifications.message import MessageText
from relay.deliveries.notifications.push import PUSH_HOSTS, WebPush
from relay.deliveries.subscription import Subscription
from relay.sources.notifications import MAX_SECRET_URL

PUSH = "push"


def checked_url(url: str, format: str | None, settings: Settings) -> str:
    """Raises ValueError, with words that can follow "url", and that quote none of it."""
    allow_private = settings.allow_private_urls
    clean = check_destination(url, allow_private=allow_private, longest=MAX_SECRET_URL).url
    if format == PUSH and not (allow_private or chats.is_under(clean, PUSH_HOSTS)):
        raise ValueError(f"must be on a known push service: {', '.join(PUSH_HOSTS)}")
    chats.check_shape(clean, format or chats.format_for(clean) or "")
    return clean


class Notifier(NamedTuple):
    sessions: Sessions
    web_push: WebPush
    settings: Settings
    clock: Clock
    post: Post

    def has_lost_its_owner(self, notification: Subscription) -> bool:
        """Whether it is a device whose owner is no longer let in.

        This is asked before each message, since nothing tells relay when a shared token or the list
        of Access admins changes in its settings.
        """
        device = notification.recipient and notification.recipient.device
        return bool(device and not self.sessions.lasts(notification.app, device.fingerprint))

    async def attempt(
        self, notification: Subscription, message: MessageText, seq: int | None
    ) -> Attempt:
        began, destination = self.clock.tick(), notification.destination
        try:
            checked_url(destination.url, destination.format, self.settings)
        except ValueError as reason:
            return Attempt(began, seq, error=f"url {reason}")
        try:
            request = await self._request(notification, message)
        except Exception as error:  # As a failed attempt, it is seen and stops no other batch.
            return Attempt(began, seq, error=as_failure(error).message.rstrip("."))
        headers = request.headers | {"user-agent": USER_AGENT}
        answer = await self.post(request._replace(headers=headers | dict(destination.headers)))
        made = judge(answer, seq, began, self.clock.tick(), _secrets_of(destination))
        if isinstance(answer, Answer) and answer.status == TOO_MANY:
            asked_at = made.at + chats.wait_asked_in(answer.body)
            return made._replace(retry_at=max(made.retry_at, asked_at))
        return made

    async def _request(self, notification: Subscription, message: MessageText) -> Webhook:
        url, recipient = notification.destination.url, notification.recipient
        if recipient and recipient.device:
            keys, now = recipient.device.keys, self.clock.now
            return await self.web_push.request(message, url, keys, recipient.origin, now)
        return chats.CHATS[notification.destination.format].request(message, url)


def _secrets_of(destination: Destination) -> list[str]:
    """A service may quote any part of the URL, and any part may be the secret one."""
    parts = urlsplit(destination.url)
    values = [pair.partition("=")[2] or pair for pair in parts.query.split("&")]
    in_url = [*re.split("[/:]", parts.path), *values]
    return [*in_url, *map(unquote, in_url), *dict(destination.headers).values()]
