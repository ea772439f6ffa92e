"""The ways in which senders prove a webhook. Each both reads a proof and makes one afresh.

Every signature that relay verifies is an HMAC-SHA256 of a prefix and the raw body.
"""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Protocol

from relay.base.bodies import Body
from relay.base.errors import Unauthorized
from relay.base.times import SECOND

TOLERANCE_SEC = 300
_KEY_PREFIX = "whsec_"  # of a Standard Webhooks signing key
_ANY_SPELLING = re.compile(
    r"(?P<label>(?i:sha256=))?(?:(?P<hex>[0-9A-Fa-f]{64})|(?P<base64>[A-Za-z0-9+/]{43}=))"
)

Headers = Mapping[str, str]


class Signed(NamedTuple):
    prefix: bytes
    macs: list[bytes]  # Any one of them may match.


class Proof(Protocol):
    """One way to show that a request comes from whoever has the secret."""

    @property
    def header(self) -> str: ...

    @property
    def reveals_secret(self) -> bool: ...

    def claim(self, headers: Headers, now: int) -> Signed | str:
        """A signature to check, or what is given as the secret itself. Raises Unauthorized."""

    def key(self, secret: str) -> bytes: ...

    def placeholder(self, value: str) -> str:
        """What is stored of the header, for `fresh` to fill in."""

    def suits(self, headers: Headers, secret: str) -> bool:
        """Whether a stored request may be given this proof, under the hook's secret of today."""

    async def fresh(
        self, headers: Headers, body: Body, secret: str, now: int
    ) -> dict[str, str]: ...


class _Base:
    reveals_secret = False

    def key(self, secret: str) -> bytes:
        return secret.encode()

    def placeholder(self, value: str) -> str:
        return ""

    def suits(self, headers: Headers, secret: str) -> bool:
        return True


class BodySignature(_Base):
    def __init__(
        self, header: str, label: str = "", *, as_hex: bool = True, hash: str = "SHA-256"
    ) -> None:
        self.header, self._label, self._as_hex, self._hash = header, label, as_hex, hash

    def claim(self, headers: Headers, now: int) -> Signed:
        given = headers[self.header].strip().removeprefix(self._label)
        return Signed(b"", _decoded([given], as_hex=self._as_hex))

    async def fresh(self, headers: Headers, body: Body, secret: str, now: int) -> dict[str, str]:
        mac = await body.mac(self.key(secret), b"", self._hash)
        return {self.header: self._label + (mac.hex() if self._as_hex else _base64(mac))}


class SignatureInAnySpelling(_Base):
    """Hex or base64, with or without a label. Only the spelling is stored, as in `sha256=hex`."""

    def __init__(self, header: str) -> None:
        self.header = header

    def claim(self, headers: Headers, now: int) -> Signed:
        if not (found := _ANY_SPELLING.fullmatch(headers[self.header].strip())):
            raise Unauthorized(
                f"The signature is malformed. {self.header} must be the body's HMAC-SHA256 in hex "
                "or base64, with or without sha256= before it."
            )
        return Signed(b"", _decoded([found["hex"] or found["base64"]], as_hex=bool(found["hex"])))

    def placeholder(self, value: str) -> str:
        if not (found := _ANY_SPELLING.fullmatch(value.strip())):
            return ""
        label = found["label"] or ""
        if found["base64"]:
            return f"{label}base64"
        return f"{label}HEX" if found["hex"].isupper() else f"{label}hex"

    async def fresh(self, headers: Headers, body: Body, secret: str, now: int) -> dict[str, str]:
        label, equals, encoding = headers.get(self.header, "").rpartition("=")
        mac = await body.mac(self.key(secret), b"")
        spellings = {"base64": _base64(mac), "HEX": mac.hex().upper()}
        return {self.header: label + equals + spellings.get(encoding, mac.hex())}


class StripeSignature(_Base):
    header = "stripe-signature"

    def claim(self, headers: Headers, now: int) -> Signed:
        pairs = [part.strip().partition("=") for part in headers[self.header].split(",")]
        time = _recent(next((value for name, _, value in pairs if name == "t"), ""), now)
        given = [value for name, _, value in pairs if name == "v1"]
        return Signed(f"{time}.".encode(), _decoded(given, as_hex=True))

    async def fresh(self, headers: Headers, body: Body, secret: str, now: int) -> dict[str, str]:
        mac = await body.mac(self.key(secret), f"{now // SECOND}.".encode())
        return {self.header: f"t={now // SECOND},v1={mac.hex()}"}


class StandardSignature(_Base):
    """https://www.standardwebhooks.com"""

    def __init__(self, brand: str) -> None:
        self.header = f"{brand}-signature"
        self._id = f"{brand}-id"
        self._time = f"{brand}-timestamp"

    def key(self, secret: str) -> bytes:
        with suppress(ValueError):
            return base64.b64decode(secret.removeprefix(_KEY_PREFIX) + "==") or secret.encode()
        return secret.encode()

    def claim(self, headers: Headers, now: int) -> Signed:
        time = _recent(headers.get(self._time, ""), now)
        given = [part[3:] for part in headers[self.header].split() if part.startswith("v1,")]
        return Signed(self._prefix(headers, time), _decoded(given, as_hex=False))

    async def fresh(self, headers: Headers, body: Body, secret: str, now: int) -> dict[str, str]:
        time = str(now // SECOND)
        mac = await body.mac(self.key(secret), self._prefix(headers, time))
        return {self._time: time, self.header: f"v1,{_base64(mac)}"}

    def _prefix(self, headers: Headers, time: str) -> bytes:
        return f"{headers.get(self._id, '')}.{time}.".encode(errors="replace")


class SecretHeader(_Base):
    reveals_secret = True

    def __init__(self, header: str) -> None:
        self.header = header

    def claim(self, headers: Headers, now: int) -> str:
        return headers[self.header].strip()

    def placeholder(self, value: str) -> str:
        return _KEY_PREFIX if value.strip().startswith(_KEY_PREFIX) else ""

    def suits(self, headers: Headers, secret: str) -> bool:
        """A signing key is sent in the clear only if the sender itself sent it that way."""
        return not secret.startswith(_KEY_PREFIX) or headers.get(self.header) == _KEY_PREFIX

    async def fresh(self, headers: Headers, body: Body, secret: str, now: int) -> dict[str, str]:
        return {self.header: secret}


class Authorization(_Base):
    """A bearer token, or a Basic password under any user name."""

    header = "authorization"
    reveals_secret = True

    def claim(self, headers: Headers, now: int) -> str:
        return self._parts(headers[self.header])[1]

    def placeholder(self, value: str) -> str:
        user, secret = self._parts(value)
        return "" if user is None else f"Basic {user.replace(secret, '')}"

    async def fresh(self, headers: Headers, body: Body, secret: str, now: int) -> dict[str, str]:
        basic, _, user = headers.get(self.header, "").partition(" ")
        pair = _base64(f"{user}:{secret}".encode())
        return {self.header: f"Basic {pair}" if basic else f"Bearer {secret}"}

    def _parts(self, value: str) -> tuple[str | None, str]:
        """The user name, which only Basic has, and the secret."""
        scheme, _, given = value.strip().partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(given).decode().partition(":")
                return user, password
        return None, given.strip() if scheme.lower() == "bearer" else value


def looks_like_a_signature(value: str) -> bool:
    return bool(_ANY_SPELLING.fullmatch(value.strip()))


def _recent(time: str, now: int) -> str:
    if not re.fullmatch(r"[0-9]{1,12}", time):
        raise Unauthorized("The signature's timestamp is missing or malformed.")
    if abs(now // SECOND - int(time)) > TOLERANCE_SEC:
        raise Unauthorized(f"The signed time is more than {TOLERANCE_SEC} s from relay's clock.")
    return time


def _decoded(given: list[str], *, as_hex: bool) -> list[bytes]:
    macs = []
    for text in given:
        with suppress(ValueError):
            macs.append(bytes.fromhex(text) if as_hex else base64.b64decode(text, validate=True))
    if not any(len(mac) == 32 for mac in macs):
        raise Unauthorized("The signature is malformed.")
    return macs


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
