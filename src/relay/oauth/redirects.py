"""Where a browser may be sent with a code."""

import re
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from relay.base.errors import OAuthError, OAuthRefusal
from relay.deliveries.guard import MAX_URL, check_destination

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
# A browser handles these itself, so no app can own one.
_BROWSERS_SCHEMES = (
    *("javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "view-source"),
    *("ftp", "ws", "wss"),
)
# RFC 3986's characters, without the # that would begin a fragment. The slash after the scheme
# keeps `claude.ai:443/done` from passing for an app's scheme.
_ABSOLUTE_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):/[\w.~:/?@!$&'()*+,;=%\[\]-]+", re.ASCII)


class RedirectKind(StrEnum):
    WEBSITE = "website"
    LOOPBACK = "loopback"
    APP = "app"


class RedirectUri(NamedTuple):
    uri: str
    kind: RedirectKind
    host: str  # For an app this is its scheme, since the rest of its URI can claim anything.

    @property
    def registered_form(self) -> str:
        """A program on loopback takes whichever port is free (RFC 8252, section 7.3)."""
        if self.kind is not RedirectKind.LOOPBACK:
            return self.uri
        parts = urlsplit(self.uri)
        without_port = re.sub(r":[0-9]+$", "", parts.netloc)
        return parts._replace(netloc=without_port, path=parts.path or "/").geturl()

    def with_answer(self, answer: dict[str, str]) -> str:
        return f"{self.uri}{'&' if '?' in self.uri else '?'}{urlencode(answer)}"


def read_redirect_uri(uri: str) -> RedirectUri:
    try:
        return _read(uri)
    except ValueError as reason:
        raise OAuthRefusal(OAuthError.REDIRECT_URI, f"A redirect URI {reason}.") from None


def _read(uri: str) -> RedirectUri:
    if len(uri) > MAX_URL:
        raise ValueError(f"must have at most {MAX_URL} characters")
    if not (parts := _ABSOLUTE_URI.fullmatch(uri)):
        raise ValueError(
            "must start with a scheme and a slash, and be in ASCII, with no space or #"
        )
    scheme = parts[1].lower()
    if scheme in _BROWSERS_SCHEMES:
        raise ValueError(f"must not start with {scheme}:")
    if scheme not in ("http", "https"):
        return RedirectUri(uri, RedirectKind.APP, f"{scheme}:")
    # The guard admits only what a browser reads as Python does, so the host shown is the real one.
    host = urlsplit(check_destination(uri, allow_private=True).url).hostname or ""
    if host in _LOOPBACK_HOSTS:
        return RedirectUri(uri, RedirectKind.LOOPBACK, host)
    if scheme == "http":
        raise ValueError("must start with https://, unless its host is localhost or 127.0.0.1")
    return RedirectUri(uri, RedirectKind.WEBSITE, host)
