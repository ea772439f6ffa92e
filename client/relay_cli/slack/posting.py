"""Standing in for Slack: events that are signed and posted as Slack does it."""

import json
import time

import httpx

from relay.sources.slack_signature import signed_headers
from relay_client import Relay

SAMPLE_CHANNEL, SAMPLE_TEAM = "C0SAMPLE", "T0SAMPLE"


def sample_event(team: str, channel: str = SAMPLE_CHANNEL, thread_ts: str | None = None) -> bytes:
    event = {"type": "message", "channel": channel, "user": "U0SAMPLE", "text": "A sample message"}
    event["ts"] = f"{time.time():.6f}"
    if thread_ts:
        event["thread_ts"] = thread_ts
    envelope = {"type": "event_callback", "team_id": team or SAMPLE_TEAM, "event": event}
    return json.dumps(envelope).encode()


async def post_as_slack(url: str, secret: str, body: bytes) -> httpx.Response:
    headers = signed_headers(secret, body, time.time())
    async with Relay(url) as stranger:
        return await stranger.request("POST", "/slack/events", body, headers)


async def ring(url: str, secret: str, body: bytes) -> bool:
    """Post an event, and return whether the relay stored a bell for it."""
    response = await post_as_slack(url, secret, body)
    return "no" not in response.headers.get_list("relay-rang")
