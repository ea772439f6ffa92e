"""How an entry becomes a request to an app. A new format is a row in FORMATS."""

import json
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from relay.auth.registry import Registry
from relay.base.bodies import Body
from relay.base.errors import Conflict, Gone
from relay.base.logs import Entry, frame
from relay.base.messages import Message
from relay.base.settings import Settings
from relay.base.times import SECOND, Clock
from relay.deliveries.attempts import USER_AGENT, Attempt, Post, Webhook, judge
from relay.deliveries.guard import check_destination
from relay.deliveries.subscription import Subscription
from relay.deliveries.webhook_ids import WebhookIds
from relay.sources.hooks import proofs_in
from relay.sources.originals import original_request
from relay.store.payloads import Payloads


class Outgoing(NamedTuple):
    subscription: Subscription
    webhook_id: str
    frame: str
    seq: int | None  # None for a test


class _Signed(NamedTuple):
    headers: dict[str, str]
    body: str | Body
    secrets: list[str]  # to remove from the receiver's answer


class Courier(NamedTuple):
    """Signs a request to an app, sends it, and judges the answer."""

    registry: Registry
    payloads: Payloads
    settings: Settings
    clock: Clock
    post: Post
    webhook_ids: WebhookIds

    async def deliver(self, subscription: Subscription, entry: Entry) -> Attempt:
        webhook_id = self.webhook_ids.of(subscription.id, entry.seq)
        body = frame(subscription.topic.log, entry)
        return await self.attempt(Outgoing(subscription, webhook_id, body, entry.seq))

    async def attempt(self, outgoing: Outgoing) -> Attempt:
        began, seq, destination = self.clock.tick(), outgoing.seq, outgoing.subscription.destination
        try:  # The settings may have changed since the URL was accepted.
            to = check_destination(destination.url, allow_private=self.settings.allow_private_urls)
        except ValueError as reason:
            return Attempt(began, seq, error=f"url {reason}")
        try:
            signed = await FORMATS[destination.format].sign(self, outgoing, to.target)
        except (Gone, Conflict) as missing:  # The original request can no longer be rebuilt.
            return Attempt(began, seq, error=missing.message.rstrip("."), unsendable=True)
        own = dict(destination.headers)
        answer = await self.post(Webhook(to.url, signed.headers | own, signed.body))
        return judge(answer, seq, began, self.clock.tick(), [*signed.secrets, *own.values()])


async def _as_relay(courier: Courier, outgoing: Outgoing, target: str) -> _Signed:
    now, app = courier.clock.now, courier.registry.get(outgoing.subscription.app)
    assert app, "apps are never deleted"
    timestamp, body = str(now // SECOND), outgoing.frame
    message = Message("POST", target, app.id, outgoing.webhook_id, timestamp, body.encode())
    keys = courier.registry.delivery_keys(app, now)
    signatures = [sign(key) for key in keys for sign in (message.v1, message.r1)]
    headers = message.headers(signatures)
    headers |= {"content-type": "application/json", "user-agent": USER_AGENT}
    without_versions = [each.partition(",")[2] for each in signatures]
    return _Signed(headers, body, secrets=without_versions)


async def _as_original(courier: Courier, outgoing: Outgoing, target: str) -> _Signed:
    if outgoing.seq is None:  # A test has no original.
        return await _as_relay(courier, outgoing, target)
    source, settings = json.loads(outgoing.frame)["event"]["source"], courier.settings
    headers, body = await original_request(
        courier.payloads, settings, outgoing.seq, source, courier.clock.now, reveal=True
    )
    hook = settings.hooks[source]
    return _Signed(headers, body, [hook.secret, *proofs_in(hook, headers)])


class Format(NamedTuple):
    sign: Callable[[Courier, Outgoing, str], Awaitable[_Signed]]
    sends_payloads: bool  # If so, its source must be a hook, and entries expire with payloads.


FORMATS = {
    "relay": Format(_as_relay, sends_payloads=False),
    "original": Format(_as_original, sends_payloads=True),
}


def sends_payloads(subscription: Subscription) -> bool:
    return not subscription.recipient and FORMATS[subscription.destination.format].sends_payloads
