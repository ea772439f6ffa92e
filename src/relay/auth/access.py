"""Verifies the JWT with which Cloudflare Access says who signed in."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from relay.base import base64url, jsontext
from relay.base.errors import Invalid, Unauthorized, Unavailable
from relay.base.fetching import Fetch, NotFetched
from relay.base.jsontext import Json
from relay.base.setting_values import Access
from relay.base.times import HOUR, MINUTE, SECOND, Clock

MAX_TOKEN = 16_384  # characters
MAX_KEYS_BYTES = 64 * 1024
KEYS_KEPT_FOR = HOUR
FETCHES_A_MINUTE = 5  # An unknown key id causes a fetch, and anyone can make one up.
CLOCK_SKEW = MINUTE


# Given a JSON Web Key, what was signed and the signature.
VerifyRs256 = Callable[[Json, bytes, bytes], Awaitable[bool]]


class Admitted(NamedTuple):
    email: str
    expires_at: int


class AccessTokens:
    def __init__(self, fetch: Fetch, verify_rs256: VerifyRs256, clock: Clock) -> None:
        self._fetch = fetch
        self._verify_rs256 = verify_rs256
        self._clock = clock
        self._keys: list[Json] = []
        self._fresh_until = 0
        self._fetched_at: deque[int] = deque([0], FETCHES_A_MINUTE)
        self._fetching = asyncio.Lock()  # Sign-ins that come together share one fetch.

    async def verify(self, token: str, access: Access) -> Admitted:
        header, claims, signature = _parts(token)
        if header.get("alg") != "RS256":
            raise _refused("is not signed with RS256")
        key = await self._key(header.get("kid"), access)
        signed = token.rpartition(".")[0].encode()
        if not (key and await self._verify_rs256(key, signed, signature)):
            raise _refused("is not signed by a key of RELAY_ACCESS_ISSUER")
        return _admitted(claims, access, self._clock.tick())

    async def _key(self, key_id: object, access: Access) -> Json | None:
        if self._clock.now >= self._fresh_until:
            self._keys = []
        if not self._known(key_id):
            async with self._fetching:
                now = self._clock.now
                if not self._known(key_id) and now - self._fetched_at[0] >= MINUTE:
                    self._fetched_at.append(now)
                    self._keys = await self._keys_at(f"{access.issuer}/cdn-cgi/access/certs")
                    self._fresh_until = now + KEYS_KEPT_FOR
        if not self._keys:
            raise Unavailable("relay could not get the keys of RELAY_ACCESS_ISSUER. Try again.")
        return self._known(key_id)

    def _known(self, key_id: object) -> Json | None:
        return next((key for key in self._keys if key.get("kid") == key_id), None)

    async def _keys_at(self, url: str) -> list[Json]:
        try:
            document: Any = jsontext.load(await self._fetch(url, MAX_KEYS_BYTES))
            return [dict(key) for key in document["keys"]]
        except (NotFetched, Invalid, KeyError, TypeError, ValueError):
            raise Unavailable(f"relay could not get Access's keys from {url}.") from None


def _parts(token: str) -> tuple[Json, Json, bytes]:
    if not token:
        raise Unauthorized(
            "This request did not come through Cloudflare Access, which must guard /signin/access."
        )
    if len(token) > MAX_TOKEN:
        raise _refused("is not a JWT")
    try:
        head, body, signature = map(base64url.decode, token.split("."))
        header, claims = jsontext.load(head), jsontext.load(body)
    except (ValueError, Invalid):
        raise _refused("is not a JWT") from None
    if not (isinstance(header, dict) and isinstance(claims, dict)):
        raise _refused("is not a JWT")
    return header, claims, signature


def _admitted(claims: Json, access: Access, now: int) -> Admitted:
    audience, expires, starts = claims.get("aud"), claims.get("exp"), claims.get("nbf", 0)
    if claims.get("iss") != access.issuer:
        raise _refused("is not from RELAY_ACCESS_ISSUER")
    if access.audience not in (audience if isinstance(audience, list) else [audience]):
        raise _refused("is for another application than RELAY_ACCESS_AUDIENCE")
    if not (isinstance(expires, int) and now < expires * SECOND):
        raise _refused("has expired")
    if not (isinstance(starts, int) and starts * SECOND <= now + CLOCK_SKEW):
        raise _refused("is not valid yet")
    email = claims.get("email")
    if not (isinstance(email, str) and "@" in email and email.isprintable()):
        raise _refused("names no email, so it may be a service token")
    # Only ASCII is lowercased. Otherwise the Kelvin sign would pass for a k in an admin's email.
    return Admitted(email.encode().lower().decode(), expires * SECOND)


def _refused(why: str) -> Unauthorized:
    return Unauthorized(f"The token from Cloudflare Access {why}.")
