"""Verifies a request that an app has signed."""

from relay.auth.keys import same
from relay.base.errors import Unauthorized
from relay.base.messages import HEADER_RULES, Message
from relay.base.times import SECOND
from relay.base.web import Request

TOLERANCE_SEC = 300


def is_signed(request: Request) -> bool:
    return "relay-app" in request.headers or "webhook-signature" in request.headers


def check_headers(request: Request, now: int) -> None:
    """All that can be refused without the app's key."""
    for name, rule in HEADER_RULES.items():
        if not rule.fullmatch(request.header(name)):
            raise Unauthorized(f"The header {name} is missing or malformed.", field=name)
    if abs(now // SECOND - int(request.header("webhook-timestamp"))) > TOLERANCE_SEC:
        raise Unauthorized(
            f"webhook-timestamp, in Unix seconds, is over {TOLERANCE_SEC} s from relay's clock.",
            field="webhook-timestamp",
        )


def verified_message(request: Request, key: str | None) -> Message:
    """An unknown app (`key` is None) is refused in the same words as a wrong signature."""
    app, message_id, timestamp, signatures = map(request.header, HEADER_RULES)
    message = Message(request.method, request.target, app, message_id, timestamp, request.body)
    expected = message.r1(key) if key else ""
    if not any(same(signature, expected) for signature in signatures.split()):
        raise Unauthorized(
            "No r1 signature matches the current key of that app. /adopting says how to sign.",
            field="webhook-signature",
        )
    return message
