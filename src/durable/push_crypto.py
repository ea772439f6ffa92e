"""Web Push's ciphers, in Web Crypto. Holding any of that at import would fail the deploy."""

from typing import Any

import js
from pyodide.ffi import to_js

from durable.bridge import js_value
from relay.base import base64url
from relay.deliveries.notifications.curve import SIZE, KeyPair
from relay.deliveries.notifications.push import Agreement

_ECDH = {"name": "ECDH", "namedCurve": "P-256"}
_ECDSA = {"name": "ECDSA", "namedCurve": "P-256", "hash": "SHA-256"}
_AES = {"name": "AES-GCM"}


class WebCrypto:
    async def agree(self, their_public: bytes) -> Agreement:
        subtle, algorithm = js.crypto.subtle, js_value(_ECDH)
        ours = await subtle.generateKey(algorithm, True, js_value(["deriveBits"]))
        algorithm.public = await _imported("raw", to_js(their_public), _ECDH, [])
        secret = await subtle.deriveBits(algorithm, ours.privateKey, 8 * SIZE)
        public = await subtle.exportKey("raw", ours.publicKey)
        return Agreement(public.to_bytes(), secret.to_bytes())

    async def encrypt(self, key: bytes, nonce: bytes, plaintext: bytes) -> bytes:
        algorithm = js_value(_AES)
        algorithm.iv = to_js(nonce)
        imported = await _imported("raw", to_js(key), _AES, ["encrypt"])
        sealed = await js.crypto.subtle.encrypt(algorithm, imported, to_js(plaintext))
        return bytes(sealed.to_bytes())

    async def sign(self, pair: KeyPair, message: bytes) -> bytes:
        parts = {"d": pair.private, "x": pair.public[1:-SIZE], "y": pair.public[-SIZE:]}
        jwk = {"kty": "EC", "crv": "P-256"} | {
            name: base64url.encode(raw) for name, raw in parts.items()
        }
        imported = await _imported("jwk", js_value(jwk), _ECDSA, ["sign"])
        signature = await js.crypto.subtle.sign(js_value(_ECDSA), imported, to_js(message))
        return bytes(signature.to_bytes())


async def _imported(form: str, key: Any, algorithm: dict[str, str], uses: list[str]) -> Any:
    return await js.crypto.subtle.importKey(form, key, js_value(algorithm), False, js_value(uses))
