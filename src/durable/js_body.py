"""A body that stays in JavaScript, where it is hashed and parsed."""

from contextlib import suppress
from typing import Any

import js
from pyodide.ffi import JsException, JsProxy, to_js

from durable.bridge import js_value, stringify
from relay.base import jsontext
from relay.base.bodies import START_BYTES, Document, as_text
from relay.base.errors import Invalid


class JsBody:
    def __init__(self, buffer: Any) -> None:
        self.native = buffer

    @property
    def size(self) -> int:
        return int(self.native.byteLength)

    def read(self) -> bytes:
        content: bytes = self.native.to_bytes()
        return content

    def start(self) -> bytes:
        start: bytes = self.native.slice(0, START_BYTES).to_bytes()
        return start

    def end(self, size: int) -> bytes:
        end: bytes = self.native.slice(-size).to_bytes()
        return end

    async def mac(self, key: bytes, prefix: bytes, hash: str = "SHA-256") -> bytes:
        subtle, hmac = js.crypto.subtle, js_value({"name": "HMAC", "hash": hash})
        secret = await subtle.importKey("raw", to_js(key), hmac, False, js_value(["sign"]))
        signed = self.native
        if prefix:
            signed = js.Uint8Array.new(len(prefix) + self.size)
            signed.set(to_js(prefix))
            signed.set(js.Uint8Array.new(self.native), len(prefix))
        mac: bytes = (await subtle.sign("HMAC", secret, signed)).to_bytes()
        return mac

    async def json(self, keys: tuple[str, ...]) -> object:
        try:
            kept = stringify(await js.Response.new(self.native).json(), js_value(keys))
        except JsException:
            raise Invalid("The body is not JSON, or nests too deep.", field="body") from None
        return jsontext.load(kept.encode(errors="replace"))

    def unwrapped(self, form_field: str) -> "JsBody":
        if not self.start().startswith(f"{form_field}=".encode()):
            return self
        # A string that a call returns is copied into Python, so each stays in an array.
        decoder, encoder, apply = js.TextDecoder.new(), js.TextEncoder.new(), js.Reflect.apply
        decode = apply.bind(None, decoder.decode, decoder)
        text = js.Array.of(js.Array.of(self.native)).map(decode)
        values = js.Reflect.construct(js.URLSearchParams, text).getAll(form_field)
        return JsBody(apply(encoder.encode, encoder, values).buffer)

    async def document(self) -> Document:
        with suppress(JsException):
            return _JsDocument(await js.Response.new(self.native).json())
        return _JsDocument(None)


class _JsDocument:
    def __init__(self, root: Any) -> None:
        self._root = root

    def text(self, path: str) -> str:
        value = self._root
        for key in path.split("."):
            value = js.Reflect.get(value, key) if isinstance(value, JsProxy) else None
        return as_text(value)
