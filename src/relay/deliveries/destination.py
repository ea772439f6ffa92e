"""Where a subscription sends, in which format, and with which headers of its own."""

from typing import NamedTuple
from urllib.parse import urlsplit

from relay.sources.own_headers import Headers


class Destination(NamedTuple):
    url: str
    format: str = "relay"
    headers: Headers = ()  # Their values are secrets.

    def __repr__(self) -> str:
        return f"<destination with {len(self.headers)} headers>"

    def moved(self, url: str) -> "Destination":
        """A token for one host must not go to another."""
        same_host = urlsplit(url)[:2] == urlsplit(self.url)[:2]
        return self._replace(url=url, headers=self.headers if same_host else ())
