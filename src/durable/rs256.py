"""Verifies a JWT's signature in Web Crypto."""

import js
from pyodide.ffi import JsException, to_js

from durable.bridge import js_value
from relay.base.jsontext import Json

_RS256 = {"name": "RSASSA-PKCS1-v1_5", "hash": "SHA-256"}


async def verify(key: Json, signed: bytes, signature: bytes) -> bool:
    subtle, algorithm = js.crypto.subtle, js_value(_RS256)
    try:
        public = await subtle.importKey(
            "jwk", js_value(key), algorithm, False, js_value(["verify"])
        )
        return bool(await subtle.verify(algorithm, public, to_js(signature), to_js(signed)))
    except JsException:
        return False
