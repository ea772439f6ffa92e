"""The four headers that sign posts to relay and deliveries from it.

`r1` covers the method and the path too, and is all that relay accepts. `v1` is Standard
Webhooks' signature (https://www.standardwebhooks.com), which deliveries carry as well.
"""

import base64
import hashlib
import hmac
import re
from collections.abc import Sequence
from typing import NamedTuple

HEADER_RULES = {
    "relay-app": re.compile(r"[a-z0-9-]{1,32}"),
    "webhook-id": re.compile(r"[A-Za-z0-9_-]{1,128}"),
    "webhook-timestamp": re.compile(r"[0-9]{1,12}"),
    "webhook-signature": re.compile(r"[!-~ ]{1,1024}"),
}


class Message(NamedTuple):
    method: str
    target: str  # the path with its query, as sent
    app: str
    id: str
    timestamp: str
    body: bytes

    def r1(self, key: str) -> str:
        head = ("r1", self.method, self.target, self.app, self.id, self.timestamp, "")
        return "r1," + _sign(key, "\n".join(head).encode() + self.body)

    def v1(self, key: str) -> str:
        return "v1," + _sign(key, f"{self.id}.{self.timestamp}.".encode() + self.body)

    def headers(self, signatures: Sequence[str]) -> dict[str, str]:
        values = (self.app, self.id, self.timestamp, " ".join(signatures))
        return dict(zip(HEADER_RULES, values, strict=True))

    def digest(self) -> str:
        """The same for a retry. It covers the body, so an id reused by mistake loses no event."""
        return hashlib.sha256(f"{self.id}\n".encode() + self.body).hexdigest()[:32]


def _sign(key: str, content: bytes) -> str:
    secret = base64.b64decode(key.removeprefix("whsec_"))
    return base64.b64encode(hmac.digest(secret, content, "sha256")).decode()
