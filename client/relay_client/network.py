"""URLs as people type them, and the way to each: directly, or through a proxy."""

import ipaddress
import re
import ssl
import urllib.request
from contextlib import suppress

import httpx
from socksio import SOCKSError

from relay import __version__
from relay_client.errors import Misconfigured

__all__ = ["NETWORK_ERRORS", "USER_AGENT", "http_url", "is_loopback", "tidy_url", "transport_for"]

USER_AGENT = f"relay/{__version__}"  # Cloudflare can refuse Python's default.
NETWORK_ERRORS = (httpx.HTTPError, SOCKSError)  # httpcore lets the second through

_LOOPBACK = ("127.0.0.0/8", "::1", "0.0.0.0")
_SCHEMES = ("http", "https", "socks5", "socks5h")


def http_url(text: str) -> httpx.URL | None:
    """Parse an HTTP URL, or return None. Without a scheme it is HTTPS, except on loopback."""
    typed = text.strip()
    try:
        url = httpx.URL(typed if "://" in typed else f"https://{typed}")
        if "://" not in typed and is_loopback(url.host):
            url = httpx.URL(f"http://{typed}")
        usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536
    except (httpx.InvalidURL, UnicodeError):
        return None
    return url.copy_with(fragment=None) if usable else None


def tidy_url(text: str) -> str:
    """A relay's URL in one spelling, without a last slash. Raises Misconfigured."""
    url = http_url(re.sub(r"(?i)^ws(?=s?://)", "http", text.strip()))
    if not url or url.userinfo or url.query:
        raise Misconfigured("The relay's URL must look like https://relay.example.com.")
    return str(url).rstrip("/")


def is_loopback(host: str) -> bool:
    """Whether it is this machine, as every name under `.localhost` is (RFC 6761)."""
    is_named = host.rstrip(".").rpartition(".")[2] == "localhost"
    return is_named or any(_is_within(host, network) for network in _LOOPBACK)


def transport_for(url: str, *, verify: bool = True) -> httpx.AsyncHTTPTransport:
    """Return a transport that uses the environment's proxy, if any. Raises Misconfigured."""
    proxy = proxy_for(url)
    if url.startswith("http:") and not proxy:
        # This context trusts no one. Loading the usual certificates takes longer than a call.
        return httpx.AsyncHTTPTransport(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    return httpx.AsyncHTTPTransport(proxy=proxy, verify=verify)


def proxy_for(relay_url: str) -> str | None:
    """Return the proxy that the environment names for a URL, if any. Raises Misconfigured.

    httpx and websockets each read the environment in their own way, and both send loopback
    through a proxy. httpx also fails on an IPv6 range in NO_PROXY. So this chooses for both.
    """
    url, proxies = httpx.URL(relay_url), urllib.request.getproxies()
    chosen = url.scheme if url.scheme in proxies else "all"
    if chosen not in proxies or _is_direct(url, proxies.get("no", "")):
        return None
    # GNOME writes socks://, and curl takes a bare host as HTTP.
    proxy = proxies[chosen].strip().replace("socks://", "socks5h://")
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(proxy if "://" in proxy else f"http://{proxy}")
        if parsed.scheme in _SCHEMES and parsed.host and (parsed.port or 0) < 65536:
            return str(parsed.copy_with(raw_path=b""))
    # The value is left out, since it may hold a password.
    raise Misconfigured(f"{chosen.upper()}_PROXY must be an http, https or socks5 URL.")


def _is_direct(url: httpx.URL, no_proxy: str) -> bool:
    exempt = [entry.strip() for entry in no_proxy.split(",")]
    return bool(
        is_loopback(url.host)
        or "*" in exempt
        or any(_is_within(url.host, network) for network in exempt)
        or urllib.request.proxy_bypass(url.netloc.decode())
    )


def _is_within(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:  # one of them is a name
        return False
