"""Web Push: a message encrypted for one browser (RFC 8291), with a token that tells the push
service who sends it (VAPID, RFC 8292).
"""

import hmac
from random import Random
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

from relay.auth.keys import push_seed
from relay.base import base64url, jsontext
from relay.base.bodies import SmallBody
from relay.base.fields import Field
from relay.base.settings import Settings
from relay.base.times import DAY, HOUR, SECOND
from relay.deliveries.attempts import Webhook
from relay.deliveries.destination import PushKeys
from relay.deliveries.notifications import curve
from relay.deliveries.notifications.message import MessageText

PUSH_HOSTS = (
    "fcm.googleapis.com",
    "updates.push.services.mozilla.com",
    "push.apple.com",
    "notify.windows.com",
)
LONGEST_PLAINTEXT = 2300  # bytes. Some services take less than the 4,096 that the RFC promises.
KEPT_FOR = 7 * DAY  # by the push service, for a device that is off
# A token may last a day, and Apple asks that it is not renewed more than once an hour.
TOKEN_RENEWED_EVERY, TOKEN_LASTS = 6 * HOUR, 12 * HOUR

_SALT_BYTES = _AUTH_BYTES = _KEY_BYTES = 16
_NONCE_BYTES = 12
_RECORD_SIZE = 4096
_LAST_RECORD = b"\x02"


class Agreement(NamedTuple):
    public: bytes  # of a key that was made for this message alone
    secret: bytes


class Crypto(Protocol):
    """What the runtime does, and the standard library cannot."""

    async def agree(self, their_public: bytes) -> Agreement:
        """ECDH on P-256."""

    async def encrypt(self, key: bytes, nonce: bytes, plaintext: bytes) -> bytes:
        """AES-GCM, with the tag at the end."""

    async def sign(self, pair: curve.KeyPair, message: bytes) -> bytes:
        """ECDSA on P-256 with SHA-256, as r and then s."""


def _read_keys(given: object) -> PushKeys:
    keys = given if isinstance(given, dict) else {}
    try:
        public, auth = base64url.decode(keys["p256dh"]), base64url.decode(keys["auth"])
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            "must have p256dh and auth in base64url, as a browser gives them"
        ) from None
    if not curve.is_public_key(public) or len(auth) != _AUTH_BYTES:
        raise ValueError(f"must have a P-256 public key as p256dh, and {_AUTH_BYTES} bytes as auth")
    return PushKeys(base64url.encode(public), base64url.encode(auth))


KEYS = Field(
    "keys",
    {"type": "object", "properties": {name: {"type": "string"} for name in PushKeys._fields}},
    _read_keys,
)


class WebPush:
    def __init__(self, crypto: Crypto, settings: Settings, random: Random) -> None:
        self._crypto = crypto
        self._settings = settings
        self._random = random
        self._tokens: dict[tuple[str, str], str] = {}  # by the push service and the sender
        self._tokens_from = 0

    @property
    def _pair(self) -> curve.KeyPair:
        return curve.key_pair_from(push_seed(self._settings))

    @property
    def public_key(self) -> str:
        return base64url.encode(self._pair.public)

    async def request(
        self, message: MessageText, url: str, keys: PushKeys, origin: str, now: int
    ) -> Webhook:
        plaintext = _plaintext(message)
        if len(plaintext) > LONGEST_PLAINTEXT:
            plaintext = _plaintext(message.shortened())
        body = await encrypt(self._crypto, plaintext, keys, self._random.randbytes(_SALT_BYTES))
        headers = {
            "authorization": f"vapid t={await self._token(url, origin, now)}, k={self.public_key}",
            "content-encoding": "aes128gcm",
            "content-type": "application/octet-stream",
            "ttl": str(KEPT_FOR // SECOND),
            "urgency": "high",  # Otherwise a phone that is asleep gets it much later.
        }
        return Webhook(url, headers, SmallBody(body))

    async def _token(self, url: str, origin: str, now: int) -> str:
        period = now - now % TOKEN_RENEWED_EVERY
        if period != self._tokens_from:
            self._tokens, self._tokens_from = {}, period
        service = "{0.scheme}://{0.netloc}".format(urlsplit(url))
        if (service, origin) not in self._tokens:
            claims = {"aud": service, "exp": (period + TOKEN_LASTS) // SECOND, "sub": origin}
            parts = ({"typ": "JWT", "alg": "ES256"}, claims)
            signed = ".".join(base64url.encode(jsontext.dump(part).encode()) for part in parts)
            signature = await self._crypto.sign(self._pair, signed.encode())
            self._tokens[service, origin] = f"{signed}.{base64url.encode(signature)}"
        return self._tokens[service, origin]


def _plaintext(message: MessageText) -> bytes:
    """Declarative Web Push, which Safari shows by itself. Elsewhere, service-worker.js shows it."""
    shown = {"title": message.title, "body": "\n".join(message.lines), "navigate": message.page}
    return jsontext.dump({"web_push": 8030, "notification": shown}).encode()


async def encrypt(crypto: Crypto, plaintext: bytes, keys: PushKeys, salt: bytes) -> bytes:
    """RFC 8291, section 3.4, in the one record of RFC 8188."""
    their_public = base64url.decode(keys.p256dh)
    public, secret = await crypto.agree(their_public)
    material = _hkdf(
        base64url.decode(keys.auth), secret, b"WebPush: info\0" + their_public + public
    )
    key = _hkdf(salt, material, b"Content-Encoding: aes128gcm\0")[:_KEY_BYTES]
    nonce = _hkdf(salt, material, b"Content-Encoding: nonce\0")[:_NONCE_BYTES]
    header = salt + _RECORD_SIZE.to_bytes(4) + len(public).to_bytes(1) + public
    return header + await crypto.encrypt(key, nonce, plaintext + _LAST_RECORD)


def _hkdf(salt: bytes, material: bytes, info: bytes) -> bytes:
    """HKDF with SHA-256 (RFC 5869), as far as its first 32 bytes, which is all that is needed."""
    return hmac.digest(hmac.digest(salt, material, "sha256"), info + b"\x01", "sha256")
