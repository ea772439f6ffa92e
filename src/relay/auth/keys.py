"""Keys and tokens are derived, never stored.

Each is an HMAC over what it is for and a Grant. The generation makes rotation possible, and the
epoch keeps a reset of storage from reviving an old key. Users hold these values, so a change to
how they are derived is a change of stored format.
"""

import base64
import hashlib
import hmac
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from relay.base import base64url, jsontext
from relay.base.records import SHARED_NAMES
from relay.base.settings import Settings

_TOKEN = re.compile(r"rly_([a-z0-9-]{1,32})\.([0-9]{1,9})\.([0-9a-f]{0,32})\.[0-9a-f]{64}")
_PING_MAC_BYTES = 16


class Grant(NamedTuple):
    """What a credential claims. The Worker checks its MAC, and the object that it is current."""

    name: str
    generation: int = 0
    epoch: str = ""

    def __str__(self) -> str:
        return f"{self.name}.{self.generation}.{self.epoch}"


def _mac(secret: str, purpose: str, message: object) -> bytes:
    return hmac.digest(secret.encode(), f"{purpose}\n{message}".encode(), "sha256")


def same(given: str, expected: str) -> bool:
    """In constant time. A secret that is unset matches nothing."""
    return bool(expected) and hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def fingerprint(secret: str) -> str:
    return hashlib.sha256(f"fingerprint\n{secret}".encode()).hexdigest()[:24]


def identity_fingerprint(epoch: str, settings: Settings) -> str | None:
    """Tells one RELAY_IDENTITY_KEY from another, without revealing it."""
    key = settings.identity_key
    return _mac(key, "backup", epoch).hex()[:20] if key else None


def app_key(grant: Grant, settings: Settings) -> str:
    key = _mac(settings.require_identity_key(), "app key", grant)
    return "whsec_" + base64.b64encode(key).decode()


def token_for(grant: Grant, settings: Settings) -> str:
    """Empty where the secret behind it is unset."""
    if grant.name in SHARED_NAMES:
        return settings.admin_token if grant.name == "admin" else settings.token
    if not settings.identity_key:
        return ""
    return f"rly_{grant}.{_mac(settings.identity_key, 'token', grant).hex()}"


def grant_in_token(token: str, settings: Settings) -> Grant | None:
    grants = [Grant(name) for name in SHARED_NAMES]
    if found := _TOKEN.fullmatch(token):
        grants.append(Grant(found[1], int(found[2]), found[3]))
    return next((grant for grant in grants if same(token, token_for(grant, settings))), None)


def session_key(secret: str, name: str, fingerprint: str) -> str:
    """It changes with the token, so a session cannot outlive the token that began it."""
    return _mac(secret, "session", f"{name} {fingerprint}").hex()[:32]


def access_id(email: str, settings: Settings) -> str:
    """Stands for an email where others can read it. No app or person can have such an id."""
    return "access:" + _mac(settings.require_identity_key(), "access id", email).hex()[:12]


def ping_key(monitor_id: str, nonce: str, settings: Settings) -> str:
    """The Worker can check its MAC. Only the object knows whether its nonce is the current one."""
    mac = _mac(settings.require_identity_key(), "ping key", f"{monitor_id} {nonce}")
    return nonce + mac[:_PING_MAC_BYTES].hex()


def nonce_in_ping_key(key: str, monitor_id: str, settings: Settings) -> str | None:
    """None unless this relay made the key, and for that monitor."""
    nonce = key[: -2 * _PING_MAC_BYTES]
    is_readable = f"{key}{monitor_id}".isascii()
    return nonce if is_readable and same(key, ping_key(monitor_id, nonce, settings)) else None


def push_seed(settings: Settings) -> bytes:
    """The seed of the key that signs pushes. It has no epoch, so it outlives a reset of storage."""
    return hmac.digest(settings.require_identity_key().encode(), b"push key\n", "sha512")


def sign_claims(claims: Sequence[object], purpose: str, settings: Settings) -> str:
    """Text that carries the claims, so that nothing need be stored. Anyone can read them."""
    body = base64url.encode(jsontext.dump(claims).encode())
    return f"{body}.{_mac_of_claims(body, purpose, settings)}"


def verified_claims(signed: str, purpose: str, settings: Settings) -> list[Any] | None:
    """None unless this relay signed them, and for that purpose."""
    body, _, mac = signed.partition(".")
    if not (body.isascii() and same(mac, _mac_of_claims(body, purpose, settings))):
        return None
    claims: list[Any] = json.loads(base64url.decode(body))
    return claims


def _mac_of_claims(body: str, purpose: str, settings: Settings) -> str:
    return base64url.encode(_mac(settings.require_identity_key(), f"claims for {purpose}", body))
