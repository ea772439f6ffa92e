"""Starting and ending a browser's session. The credential itself authorises these."""

from dataclasses import dataclass
from typing import NamedTuple

from relay.actions.action import action
from relay.auth import credentials
from relay.auth.callers import ADMINS, Caller, Tier
from relay.base.errors import NotConfigured
from relay.base.times import DAY, next_hour
from relay.base.web import Request
from relay.budget.rule import CHANGING, SAFETY_SCREEN, SIGNING_IN
from relay.deliveries import upkeep
from relay.hub import Hub

LONGEST_SESSION = 30 * DAY
MAX_ADMINS_LISTED = 500


class SignedIn(NamedTuple):
    name: str
    cookie: str
    expires_at: int


@dataclass(frozen=True)
class AccessAdmin:
    id: str
    email: str


@dataclass(frozen=True)
class AccessAdmins:
    admins: list[AccessAdmin]


def sign_in(hub: Hub, token: str, request: Request) -> SignedIn:
    who = hub.registry.identify(credentials.grant_for(token, hub.settings), request)
    return _start(hub, who, hub.clock.now + LONGEST_SESSION)


async def sign_in_by_access(hub: Hub, assertion: str) -> SignedIn:
    if (access := hub.settings.access()) is None:
        raise NotConfigured(
            "Signing in by Cloudflare Access needs RELAY_ACCESS_ISSUER and RELAY_ACCESS_AUDIENCE."
        )
    email, expires_at = await hub.access_tokens.verify(assertion, access)
    who = hub.sessions.admitted(email)
    assert who
    return _start(hub, who, min(expires_at, hub.clock.now + LONGEST_SESSION), email)


def _start(hub: Hub, who: Caller, expires_at: int, email: str | None = None) -> SignedIn:
    # An admin must get in to revoke whoever spent the budget.
    hub.budget.admit(who.name, SIGNING_IN if who.tier is Tier.ADMIN else CHANGING)
    cookie = hub.sessions.start(who, expires_at, email)
    hub.schedule.need(next_hour(expires_at))
    return SignedIn(who.name, cookie, expires_at)


def sign_out(hub: Hub, who: Caller, *, keeps_devices: bool = False) -> None:
    if not (session := who.session):
        return

    def store() -> None:
        hub.sessions.end(session)
        if not keeps_devices:
            upkeep.end_devices(hub.queue, hub.jobs, who.name, session.key)

    hub.db.transaction(store)
    hub.streams.dismiss(who.name, session.key)


@action(ADMINS, SAFETY_SCREEN)
def list_access_admins(hub: Hub, who: Caller) -> AccessAdmins:
    """List who is behind each id that relay's own events give an admin from Cloudflare Access."""
    found = hub.sessions.access_admins(MAX_ADMINS_LISTED)
    return AccessAdmins([AccessAdmin(id, found[id]) for id in sorted(found, key=found.__getitem__)])
