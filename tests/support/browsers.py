"""A browser's side of Web Push, by http_ece and py_vapid, and relay's ciphers by `cryptography`."""

import base64
import json
import os

import http_ece
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from py_vapid import Vapid02

from relay.deliveries.notifications.push import Agreement

CURVE = ec.SECP256R1()


def encoded(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def decoded(text):
    return base64.urlsafe_b64decode(f"{text}==")


def private_key(raw):
    return ec.derive_private_key(int.from_bytes(raw), CURVE)


def public_bytes(key):
    return key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


class Browser:
    def __init__(self):
        self._key, self._auth = ec.generate_private_key(CURVE), os.urandom(16)
        self.keys = {"p256dh": encoded(public_bytes(self._key)), "auth": encoded(self._auth)}

    def decrypt(self, body):
        return http_ece.decrypt(body, private_key=self._key, auth_secret=self._auth)


def verified_claims(authorization):
    """And the key that they were signed with. py_vapid cannot read the space that the RFC has."""
    assert Vapid02.verify(authorization.replace(", ", ","))
    token, key = (part.partition("=")[2] for part in authorization.split(", "))
    return json.loads(decoded(token.split(".")[1])), key


class Crypto:
    """What Web Crypto does in the Worker."""

    def __init__(self, fixed_key=None):
        self._fixed_key = fixed_key

    async def agree(self, their_public):
        ours = self._fixed_key or ec.generate_private_key(CURVE)
        theirs = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, their_public)
        return Agreement(public_bytes(ours), ours.exchange(ec.ECDH(), theirs))

    async def encrypt(self, key, nonce, plaintext):
        return AESGCM(key).encrypt(nonce, plaintext, None)

    async def sign(self, pair, message):
        signature = private_key(pair.private).sign(message, ec.ECDSA(hashes.SHA256()))
        return b"".join(half.to_bytes(32) for half in decode_dss_signature(signature))
