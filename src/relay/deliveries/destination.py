"""Where a subscription sends, in which format, with which headers, and for whom."""

import json
from typing import NamedTuple
from urllib.parse import urlsplit

from relay.sources.own_headers import Headers


class Destination(NamedTuple):
    url: str
    format: str = "relay"
    headers: Headers = ()  # Their values are secrets.

    def __repr__(self) -> str:
        return f"<destination with {len(self.headers)} headers>"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    def moved(self, url: str) -> "Destination":
        """A token for one host must not go to another."""
        same_host = urlsplit(url)[:2] == urlsplit(self.url)[:2]
        return self._replace(url=url, headers=self.headers if same_host else ())


class PushKeys(NamedTuple):
    """A browser's, in base64url."""

    p256dh: str
    auth: str


class Device(NamedTuple):
    keys: PushKeys
    fingerprint: str  # of its owner's token, with which it ends
    session: str | None  # the key of its browser's sign-in, whose signing out ends it too


class Recipient(NamedTuple):
    """What a notification has beside its destination."""

    origin: str  # of this relay, for links, since no request tells the alarm
    name: str | None = None
    device: Device | None = None

    @classmethod
    def load(cls, text: str) -> "Recipient":
        origin, name, device = json.loads(text)
        return cls(origin, name, device and Device(PushKeys(*device[0]), *device[1:]))
