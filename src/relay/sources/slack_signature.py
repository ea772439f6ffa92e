"""Slack's request signing: https://docs.slack.dev/authentication/verifying-requests-from-slack"""

import hmac
import re

from relay.base.bodies import Body
from relay.base.errors import NotConfigured, Unauthorized
from relay.base.times import SECOND
from relay.base.web import Request

TIMESTAMP_HEADER = "x-slack-request-timestamp"
SIGNATURE_HEADER = "x-slack-signature"
TOLERANCE_SEC = 300

_TIMESTAMP = re.compile(r"[0-9]{1,12}")
_SIGNATURE = re.compile(r"v0=[0-9a-f]{64}")


def signed_headers(secret: str, body: bytes, now_sec: float) -> dict[str, str]:
    """The two headers that Slack would send with this body."""
    timestamp = str(int(now_sec))
    mac = hmac.digest(secret.encode(), _prefix(timestamp) + body, "sha256")
    return {TIMESTAMP_HEADER: timestamp, SIGNATURE_HEADER: f"v0={mac.hex()}"}


def check_headers(request: Request, secret: str, now: int) -> None:
    """All that can be refused without reading the body."""
    if not secret:
        raise NotConfigured(
            "Slack's endpoint is disabled until the secret SLACK_SIGNING_SECRET is set."
        )
    timestamp = request.header(TIMESTAMP_HEADER)
    if not (
        _TIMESTAMP.fullmatch(timestamp) and _SIGNATURE.fullmatch(request.header(SIGNATURE_HEADER))
    ):
        raise Unauthorized("Slack's signature or timestamp header is missing or malformed.")
    if abs(now // SECOND - int(timestamp)) > TOLERANCE_SEC:
        raise Unauthorized(f"The timestamp is more than {TOLERANCE_SEC} s from relay's clock.")


async def check_body(request: Request, body: Body, secret: str) -> None:
    """Call `check_headers` first."""
    mac = await body.mac(secret.encode(), _prefix(request.header(TIMESTAMP_HEADER)))
    if not hmac.compare_digest(f"v0={mac.hex()}", request.header(SIGNATURE_HEADER)):
        raise Unauthorized("The signature does not match. Check SLACK_SIGNING_SECRET.")


def _prefix(timestamp: str) -> bytes:
    return f"v0:{timestamp}:".encode()
