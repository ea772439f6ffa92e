"""Gives an OAuth client tokens for a code or a refresh token, each of which works once.

The grant counts how often that was done, and each code or token names the count that it is for.
So a refresh writes one row, and one that was used before is known however old it is.
"""

from dataclasses import dataclass

from relay.actions import principals
from relay.auth import oauth_tokens
from relay.auth.callers import Caller, Tier
from relay.auth.oauth_tokens import OAuthGrant, TokenClaims, TokenKind
from relay.auth.registry import Principal
from relay.base.records import OWN_SOURCE
from relay.base.times import MINUTE, SECOND
from relay.base.web import Request
from relay.budget.rule import REFRESHING
from relay.hub import Hub
from relay.oauth.requests import bad_grant
from relay.store.alerts import Alert

# A client that lost the answer to a refresh may ask again for this long.
LOST_ANSWER_ALLOWANCE = MINUTE

_RELAY_ITSELF = Caller(Tier.ADMIN, OWN_SOURCE)


@dataclass(frozen=True)
class Tokens:
    access_token: str
    refresh_token: str
    expires_in: int  # seconds
    token_type: str = "Bearer"


def exchange(hub: Hub, claims: TokenClaims, request: Request) -> Tokens:
    """`claims` are those that `read_token_request` has verified."""
    person, now = hub.registry.get(claims.person.name), hub.clock.now
    if not (person and person.live_grant and hub.registry.grant_of(person) == claims.person):
        hub.rate_limits.spend_failure(request.address, now, write=False)
        raise bad_grant("This connection has ended. Connect the client again.")

    grant = person.live_grant
    if claims.serial != grant.serial and not _asks_again(claims, grant, now):
        what = "refresh token" if claims.serial else "code"
        _end_for_reuse(hub, person, what)
        raise bad_grant(f"That {what} was used before, so this connection has been ended.")

    # Apart from its tool calls' bucket, since some clients give up their tokens on any refusal.
    refreshes = Caller(person.tier, f"{person.id}/refreshes")
    hub.rate_limits.spend(refreshes, request.address, now, write=False)
    if claims.serial == grant.serial:
        hub.budget.admit(person.id, REFRESHING)
        grant = grant._replace(serial=grant.serial + 1, issued_at=now)
        hub.registry.save_oauth(person.id, grant)
    issued = TokenClaims(claims.person, grant.client, grant.serial, grant.issued_at)
    return Tokens(
        oauth_tokens.issue(TokenKind.ACCESS, issued, request.origin, hub.settings),
        oauth_tokens.issue(TokenKind.REFRESH, issued, request.origin, hub.settings),
        expires_in=(grant.issued_at + TokenKind.ACCESS.lifetime - now) // SECOND,
    )


def _asks_again(claims: TokenClaims, grant: OAuthGrant, now: int) -> bool:
    """Whether this is the refresh token that was just replaced. It gets the same answer again."""
    is_the_last_one = 0 < claims.serial == grant.serial - 1
    return is_the_last_one and now < grant.issued_at + LOST_ANSWER_ALLOWANCE


def _end_for_reuse(hub: Hub, person: Principal, what: str) -> None:
    """Two parties may hold it, and relay cannot tell which is the client (RFC 9700, 4.14.2)."""
    summary = (
        f"An old {what} of {person.id}'s was used again, as a stolen one would be. "
        f"relay revoked {person.id}. Connect the client again."
    )

    def store() -> None:
        principals.revoke(hub, _RELAY_ITSELF, person)
        hub.alerts.post(Alert("oauth.reused", person.id, summary, {"person": person.id}))

    hub.db.transaction(store)
