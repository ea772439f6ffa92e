"""The tiers, and who counts as what."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from relay.base.errors import Forbidden, Unauthorized
from relay.base.logs import LogName
from relay.base.settings import Settings


class Tier(StrEnum):
    ANON = "anon"
    USER = "user"
    ADMIN = "admin"
    APP = "app"
    AGENT = "agent"


READERS = frozenset(Tier)
MEMBERS = frozenset({Tier.USER, Tier.ADMIN})
POSTERS = frozenset({Tier.ADMIN, Tier.APP, Tier.AGENT})
NAMED = MEMBERS | POSTERS
ADMINS = frozenset({Tier.ADMIN})


@dataclass(frozen=True, slots=True)
class Scope:
    """All that an app or a person may read. With no scope, they read everything but payloads."""

    sources: frozenset[str] = frozenset()
    channels: frozenset[str] = frozenset()

    def in_log(self, log: LogName) -> frozenset[str]:
        return {LogName.EVENT: self.sources, LogName.BELL: self.channels}[log]


class Session(NamedTuple):
    """One browser's sign-in."""

    key: str
    expires_at: int
    email: str | None = None  # of someone whom Cloudflare Access admitted


@dataclass(frozen=True, slots=True)
class Caller:
    tier: Tier
    name: str = ""
    fingerprint: str = ""  # of the token or key, which a hibernating socket keeps in its place
    message_digest: str | None = None  # of a signed request, the same on a retry
    scope: Scope | None = None
    address: str = ""  # of an anonymous caller
    origin: str = ""  # the relay's own, as they reached it
    session: Session | None = None


ANONYMOUS = Caller(Tier.ANON)


def permits(who: Caller, tiers: frozenset[Tier], settings: Settings) -> bool:
    return who.tier in tiers and (who.tier is not Tier.ANON or bool(settings.public))


def authorise(who: Caller, tiers: frozenset[Tier], settings: Settings) -> None:
    if permits(who, tiers, settings):
        return
    if who.tier is Tier.ANON:
        raise Unauthorized("This needs a token, sent as `Authorization: Bearer <token>`.")
    allowed = " or ".join(tier for tier in Tier if tier in tiers and tier is not Tier.ANON)
    raise Forbidden(f"This needs the tier {allowed}, and {who.name} has the tier {who.tier}.")
