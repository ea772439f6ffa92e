"""The destination guard: where relay is willing to send.

The runtime parses a URL by WHATWG's rules, not Python's. So the guard admits only spellings that
both read alike, and returns one that neither will change, since `r1` signs the path as sent.
"""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

MAX_URL = 512
PRIVATE_SUFFIXES = (".localhost", ".local", ".internal")

_URL = re.compile(
    r"(?P<scheme>[A-Za-z]+)://(?P<authority>[^/?#]*)(?P<path>[^?#]*)(\?(?P<query>[^#]*))?(#.*)?"
)
_AUTHORITY = re.compile(
    r"(?P<host>[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?|\[[0-9a-f:.]+\])(:(?P<port>[0-9]{1,5}))?"
)
# A host whose last label is a number is an IPv4 address, in any of its many spellings.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_UNSAFE = re.compile(r"[\s\\\x00-\x1f\x7f-\x9f]")
_LEFT_ALONE = "/?%:@!$&()*+,;=[]"


class CheckedUrl(NamedTuple):
    url: str
    target: str  # the path with its query


def check_destination(url: str, *, allow_private: bool, longest: int = MAX_URL) -> CheckedUrl:
    """Raises ValueError, with words that can follow "url"."""
    url = url.strip()
    parts = _URL.fullmatch(url)
    if parts is None or _UNSAFE.search(url):
        raise ValueError("must be an absolute URL, without spaces or backslashes")
    scheme, authority = parts["scheme"].lower(), parts["authority"].lower()
    if scheme not in (("https", "http") if allow_private else ("https",)):
        raise ValueError("must start with https://")
    _check_authority(authority, allow_private=allow_private)
    if any(unquote(segment) in (".", "..") for segment in parts["path"].split("/")):
        raise ValueError("must not have . or .. in its path")
    path = quote(parts["path"], _LEFT_ALONE)
    query = f"?{quote(parts['query'], _LEFT_ALONE)}" if parts["query"] else ""
    clean = f"{scheme}://{authority}{path}{query}"
    if len(clean) > longest:
        raise ValueError(f"must have at most {longest} characters once it is percent-encoded")
    return CheckedUrl(clean, f"{path or '/'}{query}")


def _check_authority(authority: str, *, allow_private: bool) -> None:
    if "@" in authority:
        raise ValueError("must not hold a user name or password")
    parts = _AUTHORITY.fullmatch(authority)
    if parts is None or not 0 < int(parts["port"] or 443) < 65536:
        raise ValueError("must have a valid host and port (write a name in punycode)")
    if allow_private:
        return
    host = parts["host"].removesuffix(".")
    if host.startswith("[") or _NUMBER.fullmatch(host.rpartition(".")[2]):
        raise ValueError("must name a host, not an IP address")
    if "." not in host or host.endswith(PRIVATE_SUFFIXES):
        raise ValueError("must name a public host")
