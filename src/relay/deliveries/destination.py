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
        """With a new URL. Another host drops the headers, which may hold the old host's token."""
        same_host = urlsplit(url)[:2] == urlsplit(self.url)[:2]
        return self._replace(url=url, headers=self.headers if same_host else ())


class PushKeys(NamedTuple):
    """The keys that a browser gives for encrypting its pushes, in base64url."""

    p256dh: str
    auth: str


class Device(NamedTuple):
    keys: PushKeys
    fingerprint: str  # of its owner's token. The device ends when that token does.
    session: str | None  # the key of its browser's sign-in. Signing out ends the device too.


class Recipient(NamedTuple):
    """What a notification has beside its destination."""

    origin: str  # of this relay, for links. The alarm has no request to learn it from.
    name: str | None = None
    device: Device | None = None

    @classmethod
    def load(cls, text: str) -> "Recipient":
        origin, name, device = json.loads(text)
        if device is None:
            return cls(origin, name)
        keys, fingerprint, session = device
        return cls(origin, name, Device(PushKeys(*keys), fingerprint, session))
