"""Where a relay is, and how a request to it says who is asking."""

import re
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

import httpx

from relay.base.messages import Message
from relay_client.errors import Misconfigured, Refused, Unreachable
from relay_client.network import USER_AGENT, proxy_for


def new_message_id() -> str:
    return f"msg_{uuid.uuid4().hex}"


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str = field(default="", repr=False)
    app: str = ""
    key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not (self.token.isascii() and self.token.isprintable()):
            raise Misconfigured("The token must be one line of ASCII. Copy it again.")
        is_app_id = re.fullmatch(r"[a-z0-9-]+", self.app)
        is_whole_key = re.fullmatch(r"whsec_[A-Za-z0-9+/]{43}=", self.key)
        if (self.app or self.key) and not (is_app_id and is_whole_key):
            raise Misconfigured("Signing needs an app's id and its whole key, from whsec_ on.")

    def headers(
        self, method: str, url: httpx.URL, body: bytes = b"", message_id: str | None = None
    ) -> dict[str, str]:
        """Return the headers that say who is asking: an app's signature, a token, or neither."""
        headers = {"user-agent": USER_AGENT}
        if self.key:
            message_id, timestamp = message_id or new_message_id(), str(int(time.time()))
            message = Message(method, url.raw_path.decode(), self.app, message_id, timestamp, body)
            headers |= message.headers([message.r1(self.key)])
        elif self.token:
            headers["authorization"] = f"Bearer {self.token}"
        return headers

    def refused(self, status: int, body: bytes, headers: Mapping[str, str]) -> Refused:
        refusal = Refused(status, body, headers)
        if status == 401 and self.token.lower().startswith("bearer "):
            refusal.advise("Give the token alone, without the word Bearer.")
        elif status == 401 and self.token.startswith("whsec_"):
            refusal.advise("That is an app's key, which signs requests and is not a token.")
        return refusal

    def unreachable(self, error: BaseException) -> Unreachable:
        cause = str(error).rstrip(".") or type(error).__name__
        if proxy := proxy_for(self.url):
            through = f"through the proxy {httpx.URL(proxy).netloc.decode()}"
            return Unreachable(
                f"Cannot reach {self.url} {through} ({cause}). Check the URL and the proxy."
            )
        return Unreachable(
            f"Cannot reach {self.url} ({cause}). Check the URL, and that the relay is running."
        )
