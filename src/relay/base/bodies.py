"""A request's whole body. A large one stays outside Python, whose heap never shrinks."""

import hmac
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import parse_qs

from relay.base import jsontext
from relay.base.errors import Invalid

START_BYTES = 32
LONGEST_TEXT = 2000  # characters of one value in a Document


class Document(Protocol):
    def text(self, path: str) -> str:
        """The string, whole number or `true` at a path such as `issue.title`. Otherwise empty."""


# Bytes as the runtime holds them, which SQL and HTTP take without a copy in Python. Deployed, that
# is a JavaScript array, and nothing but the adapters looks inside.
Native = bytes


class Body(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def native(self) -> Native: ...

    def read(self) -> bytes: ...

    def start(self) -> bytes:
        """Its first START_BYTES."""

    def end(self, size: int) -> bytes:
        """Its last bytes, up to so many."""

    async def mac(self, key: bytes, prefix: bytes, hash: str = "SHA-256") -> bytes:
        """The HMAC of `prefix` and the body."""

    async def json(self, keys: tuple[str, ...]) -> object:
        """The body as JSON, or Invalid. At any depth, keys other than `keys` may be left out."""

    def unwrapped(self, form_field: str) -> "Body":
        """That field, if this is a form that starts with it. Otherwise the body itself."""

    async def document(self) -> Document:
        """The body as JSON. Anything else has no values."""


@dataclass(slots=True)
class SmallBody:
    native: bytes

    @property
    def size(self) -> int:
        return len(self.native)

    def read(self) -> bytes:
        return self.native

    def start(self) -> bytes:
        return self.native[:START_BYTES]

    def end(self, size: int) -> bytes:
        return self.native[-size:]

    async def mac(self, key: bytes, prefix: bytes, hash: str = "SHA-256") -> bytes:
        return hmac.digest(key, prefix + self.native, hash.replace("-", "").lower())

    async def json(self, keys: tuple[str, ...]) -> object:
        return jsontext.load(self.native)

    def unwrapped(self, form_field: str) -> "SmallBody":
        if not self.native.startswith(f"{form_field}=".encode()):
            return self
        fields = parse_qs(self.native.decode(errors="replace"), keep_blank_values=True)
        return SmallBody(fields[form_field][0].encode())

    async def document(self) -> Document:
        with suppress(Invalid):
            return _Parsed(jsontext.load(self.native))
        return _Parsed(None)


@dataclass(slots=True)
class _Parsed:
    root: object

    def text(self, path: str) -> str:
        value = self.root
        for key in path.split("."):
            if isinstance(value, dict):
                value = value.get(key)
            elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
                value = value[int(key)]
            else:
                return ""
        return as_text(value)


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value[:LONGEST_TEXT]
    return str(value).lower() if value is True or type(value) is int else ""
