"""The headers that an admin may give a subscription to send, in a call or in a backup."""

import re
from collections.abc import Iterable

from relay.base.errors import Invalid
from relay.base.fields import Field

MAX_HEADERS, MAX_NAME, MAX_VALUE = 5, 64, 2048

Headers = tuple[tuple[str, str], ...]  # with lowercase names, in order

_NAME = re.compile(rf"[a-z0-9!#$%&'*+.^_`|~-]{{1,{MAX_NAME}}}")
_SET_BY_RELAY = re.compile(r"(webhook|relay)-.*|content-(type|encoding)|user-agent")
# Cloudflare Access reads the headers that start with cf-access-, and Cloudflare sets the others.
_SET_BY_THE_RUNTIME = re.compile(
    r"cf-(?!access-).*|mf-.*|x-forwarded-.*|x-real-ip|cdn-loop|host|content-length|connection"
    r"|keep-alive|proxy-connection|te|trailer|transfer-encoding|accept-encoding|upgrade|expect"
)


def _read_headers(given: object) -> Headers:
    """No error quotes a value, nor an invalid name, which may be a whole header with its secret."""
    if not isinstance(given, dict):
        raise ValueError("must be an object of names, each with its value")
    if len(given) > MAX_HEADERS:
        raise ValueError(f"must be at most {MAX_HEADERS}, and not {len(given)}")
    headers: dict[str, str] = {}
    for typed, value in given.items():
        name = typed.strip().lower()
        if not _NAME.fullmatch(name):
            raise ValueError(
                f"must have names of up to {MAX_NAME} letters, digits and hyphens, as in X-Token"
            )
        if _SET_BY_RELAY.fullmatch(name):
            raise ValueError(f"must not have {name}, which relay sets")
        if _SET_BY_THE_RUNTIME.fullmatch(name):
            raise ValueError(f"must not have {name}, which the runtime sets")
        if name in headers:
            raise ValueError(f"must not have {name} twice")
        headers[name] = _read_value(name, value)
    return tuple(sorted(headers.items()))


def _read_value(name: str, given: object) -> str:
    value = given.strip() if isinstance(given, str) else ""
    if not value:
        raise ValueError(f"must give {name} a value, as text")
    if len(value) > MAX_VALUE:
        raise ValueError(f"must give {name} at most {MAX_VALUE:,} characters")
    if not (value.isascii() and value.isprintable()):
        raise ValueError(f"must give {name} one line of ASCII characters")
    if name == "authorization" and value.lower() in ("bearer", "basic"):  # as from an unset $TOKEN
        raise ValueError(f"must give {name} a token after {value}")
    return value


_SCHEMA = {
    "type": "object",
    "additionalProperties": {"type": "string"},
    "maxProperties": MAX_HEADERS,
}
HEADERS = (
    Field("headers", _SCHEMA, _read_headers)
    .optional()
    .about("Up to five to send too. Their values are never shown again.")
)


def headers_in(lines: Iterable[str]) -> dict[str, str]:
    """Parse headers as people type them, `Name: value`. The field HEADERS checks the rest."""
    headers: dict[str, str] = {}
    for line in filter(str.strip, lines):
        name, colon, value = line.partition(":")
        if not colon:
            raise Invalid(
                "A header is a name, a colon and a value, as in X-Token: abc.", field="headers"
            )
        if name.strip() in headers:
            raise Invalid("A header must not be given twice.", field="headers")
        headers[name.strip()] = value.strip()
    return headers
