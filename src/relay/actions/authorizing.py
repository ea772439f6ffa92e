"""An admin's answer to an OAuth client. Approving registers a person, whose tokens it then gets."""

import re
from typing import NamedTuple

from relay.actions import principals
from relay.actions.action import action
from relay.actions.principals import Person
from relay.auth import keys, oauth_tokens
from relay.auth.callers import ADMINS, Caller, Scope, Tier
from relay.auth.oauth_tokens import OAuthGrant, TokenClaims, TokenKind
from relay.auth.registry import Principal
from relay.base.errors import Conflict, Gone, Invalid, OAuthError, OAuthRefusal
from relay.base.fields import choice, flag, text
from relay.budget.rule import CHANGING, READING
from relay.hub import Hub
from relay.oauth import clients
from relay.oauth.clients import OAuthClient
from relay.oauth.requests import MAX_QUERY, AuthorizationRequest, read_authorization_request
from relay.sources.api import SCOPE_SOURCES, identifier

_QUERY = text("query", MAX_QUERY).about("The query of the client's authorization request.")


class Review(NamedTuple):
    request: AuthorizationRequest
    client: OAuthClient
    suggested_id: str
    earlier: list[Person]  # registered for this same client, and not revoked


@action(ADMINS, READING, _QUERY)
async def review_client(hub: Hub, who: Caller, *, query: str) -> Review:
    """Say which client is asking, and change nothing."""
    request, client = await _checked(hub, who, query)
    earlier = [
        principals.describe_person(hub, each)
        for each in hub.registry.newest_first()
        if _is_connected_to(each, request)
    ]
    return Review(request, client, _suggested_id(hub, client), earlier)


@action(ADMINS, READING, _QUERY)
async def deny_client(hub: Hub, who: Caller, *, query: str) -> str:
    """Return the address that tells the client of the refusal."""
    request, _ = await _checked(hub, who, query)
    return request.answered(who.origin, error="access_denied")


@action(
    ADMINS,
    CHANGING,
    _QUERY,
    identifier("id").about("The new person's id, which is also the source of its events."),
    choice("reads", "all", "named").optional("all"),
    SCOPE_SOURCES,
    flag("posts").optional(False),
    identifier("replaces").optional().about("An earlier person of this client's, to revoke."),
)
async def approve_client(
    hub: Hub,
    who: Caller,
    *,
    query: str,
    id: str,
    reads: str,
    sources: frozenset[str] | None,
    posts: bool,
    replaces: str | None,
) -> str:
    """Register a person for the client. Return the address that hands the client its code."""
    scope = _scope_for(reads, sources)
    request, client = await _checked(hub, who, query)
    approval = keys.fingerprint(ascii((query, sorted(sources or ()), posts, replaces)))
    person = hub.registry.get(id)
    if not (person and _is_repeat(person, approval, hub.clock.now)):
        client_key, now = keys.fingerprint(request.client_id), hub.clock.now
        grant = OAuthGrant(client_key, client.name, request.redirect.host, approval, 0, now)
        tier = Tier.AGENT if posts else Tier.USER
        person = Principal(id, tier, id, 1, created_at=now, scope=scope, oauth=grant)
        _register(hub, who, person, _earlier(hub, replaces, request) if replaces else None)
    return request.answered(who.origin, code=_code_for(hub, person, request, who.origin))


async def _checked(hub: Hub, who: Caller, query: str) -> tuple[AuthorizationRequest, OAuthClient]:
    request = read_authorization_request(query, who.origin)
    client = await clients.look_up(request.client_id, hub.fetch, hub.settings)
    hub.clock.tick()
    if not client.allows(request.redirect):
        raise OAuthRefusal(OAuthError.REDIRECT_URI, "redirect_uri is not one of that client's.")
    return request, client


def _scope_for(reads: str, sources: frozenset[str] | None) -> Scope | None:
    if reads == "named" and not sources:
        raise Invalid("Name at least one source, or let it read all events.", field="sources")
    if reads == "all" and sources:
        raise Invalid("Select “Only the named sources”, or empty that list.", field="sources")
    return Scope(sources) if sources else None


def _suggested_id(hub: Hub, client: OAuthClient) -> str:
    """It ends in random digits, or a client could name itself after a source and post as that."""
    words = "-".join(re.findall("[a-z0-9]+", client.name.lower()))[:24].rstrip("-")
    return f"{words or 'client'}-{hub.random.randbytes(2).hex()}"


def _is_connected_to(person: Principal, request: AuthorizationRequest) -> bool:
    grant = person.live_grant
    return grant is not None and grant.client == keys.fingerprint(request.client_id)


def _is_repeat(person: Principal, approval: str, now: int) -> bool:
    """After a double click on Approve, the browser follows only the second answer."""
    grant = person.live_grant
    if grant is None or grant.approval != approval:
        return False
    if grant.serial:
        raise Gone(f"That client is connected already, as {person.id}. You can go back to it.")
    return now < grant.expires_at


def _earlier(hub: Hub, person_id: str, request: AuthorizationRequest) -> Principal:
    person = hub.registry.get(person_id)
    if not (person and _is_connected_to(person, request)):
        raise Conflict(f"{person_id} is not connected to this client.", field="replaces")
    return person


def _register(hub: Hub, who: Caller, person: Principal, replaced: Principal | None) -> None:
    def store() -> None:
        if replaced:  # First, so that it also works when MAX_ACTIVE people are active.
            principals.revoke(hub, who, replaced)
        principals.register(hub, who, person)

    hub.db.transaction(store)


def _code_for(hub: Hub, person: Principal, request: AuthorizationRequest, origin: str) -> str:
    assert person.oauth
    claims = TokenClaims(
        hub.registry.grant_of(person),
        person.oauth.client,
        person.oauth.serial,
        person.oauth.issued_at,
        keys.fingerprint(request.redirect.uri),
        request.code_challenge,
    )
    return oauth_tokens.issue(TokenKind.CODE, claims, origin, hub.settings)
