"""Registering, rotating and revoking apps and people, which together are the principals."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from relay.actions import monitors
from relay.actions.action import Created, action
from relay.actions.announcing import announce
from relay.auth.callers import ADMINS, READERS, Caller, Scope, Tier
from relay.auth.oauth_tokens import OAuthGrant
from relay.auth.registry import Principal
from relay.base.errors import Conflict, Invalid, NotFound
from relay.base.fields import choice, flag, line
from relay.base.records import OWN_SOURCE, SHARED_NAMES, Draft
from relay.base.times import Time, format_optional_time, format_time
from relay.budget.rule import CHANGING, FREE, SAFETY, SAFETY_SCREEN
from relay.deliveries import upkeep
from relay.hub import Hub
from relay.sources.api import RESERVED_SOURCES, SCOPE_SOURCES, identifier
from relay.sources.slack import SCOPE_CHANNELS

MAX_ACTIVE = 200

APP_ID = identifier("id").about("The app's id, which is also the source of its events.")
_PERSON_ID = identifier("id").about("The person's id.")
_SCOPE = (
    SCOPE_SOURCES.about("It reads only these sources' events, and their payloads."),
    SCOPE_CHANNELS.about("It hears only these channels' bells."),
)
_UNSCOPED = flag("unscoped").optional(False).about("Remove the scope, in place of changing it.")

Names = frozenset[str] | None


@dataclass(frozen=True)
class Me:
    tier: Tier
    name: str | None
    sources: list[str] | None
    channels: list[str] | None


@dataclass(frozen=True)
class _Registered:
    id: str
    generation: int
    created_at: Time
    rotated_at: Time | None
    revoked_at: Time | None
    sources: list[str] | None
    channels: list[str] | None


@dataclass(frozen=True)
class App(_Registered):
    name: str


@dataclass(frozen=True)
class ApprovedClient:
    client_name: str  # as the client itself gave it
    redirect_host: str
    refreshed_at: Time | None  # None until it has fetched its first tokens
    expires_at: Time  # unless it refreshes before then
    expired: bool


@dataclass(frozen=True)
class Person(_Registered):
    tier: Literal[Tier.USER, Tier.ADMIN, Tier.AGENT]
    oauth: ApprovedClient | None


@dataclass(frozen=True)
class AppWithKey(App):
    key: str


@dataclass(frozen=True)
class PersonWithToken(Person):
    token: str


@dataclass(frozen=True)
class ScopePreview:
    dying: int
    dying_more: bool  # Counting stopped, so there may be more.


@dataclass(frozen=True)
class Apps:
    apps: list[App]


@dataclass(frozen=True)
class People:
    people: list[Person]


@action(READERS, FREE)
def whoami(hub: Hub, who: Caller) -> Me:
    """Say who this credential belongs to."""
    return Me(who.tier, who.name or None, **_lists(who.scope))


@action(
    ADMINS,
    CHANGING,
    APP_ID,
    line("name", 80).optional().about("A name to show in lists. Defaults to the id."),
    *_SCOPE,
)
def register_app(
    hub: Hub, who: Caller, *, id: str, name: str | None, **lists: Names
) -> Created[AppWithKey]:
    """Register an app. Its key is shown only in this answer. With one list, the other is empty."""
    app = Principal(id, Tier.APP, name or id, generation=1, created_at=hub.clock.now)
    return Created(_with_key(hub, register(hub, who, _scoped(app, **lists))))


@action(
    ADMINS,
    CHANGING,
    _PERSON_ID,
    choice("tier", Tier.USER.value, Tier.ADMIN.value, Tier.AGENT.value),
    *_SCOPE,
)
def register_person(
    hub: Hub, who: Caller, *, id: str, tier: str, **lists: Names
) -> Created[PersonWithToken]:
    """Register a person or an agent. Their token is shown only in this answer."""
    person = Principal(id, Tier(tier), id, generation=1, created_at=hub.clock.now)
    return Created(_with_token(hub, register(hub, who, _scoped(person, **lists))))


@action(ADMINS, SAFETY, APP_ID, *_SCOPE, _UNSCOPED)
def scope_app(hub: Hub, who: Caller, *, id: str, unscoped: bool, **lists: Names) -> App:
    """Change what an app and its subscriptions may read. Its streams end.

    Its waiting deliveries that are outside the new scope die, and can be retried later.
    """
    return _app(_rescope(hub, who, require_app(hub, id), unscoped, **lists))


@action(ADMINS, SAFETY_SCREEN, APP_ID, *_SCOPE, _UNSCOPED)
def preview_scope(
    hub: Hub, who: Caller, *, id: str, unscoped: bool, **lists: Names
) -> ScopePreview:
    """Count the waiting deliveries that a new scope would make dead, and change nothing."""
    scope = _with_new_scope(require_app(hub, id), unscoped, **lists).scope
    return ScopePreview(*upkeep.count_outside(hub.queue, id, scope))


@action(ADMINS, SAFETY, _PERSON_ID, *_SCOPE, _UNSCOPED)
def scope_person(hub: Hub, who: Caller, *, id: str, unscoped: bool, **lists: Names) -> Person:
    """Change what a person or an agent may read. Their streams end."""
    return describe_person(hub, _rescope(hub, who, _require_person(hub, id), unscoped, **lists))


@action(ADMINS, SAFETY_SCREEN)
def list_apps(hub: Hub, who: Caller) -> Apps:
    """List the apps, newest first, without their keys."""
    return Apps([_app(each) for each in hub.registry.newest_first() if each.tier is Tier.APP])


@action(ADMINS, SAFETY_SCREEN)
def list_people(hub: Hub, who: Caller) -> People:
    """List the people and agents, newest first, without their tokens."""
    return People(
        [
            describe_person(hub, each)
            for each in hub.registry.newest_first()
            if each.tier is not Tier.APP
        ]
    )


@action(ADMINS, FREE, APP_ID)
def get_app(hub: Hub, who: Caller, *, id: str) -> App:
    """Get an app, without its key."""
    return _app(require_app(hub, id))


@action(ADMINS, FREE, _PERSON_ID)
def get_person(hub: Hub, who: Caller, *, id: str) -> Person:
    """Get a person or an agent, without their token."""
    return describe_person(hub, _require_person(hub, id))


@action(ADMINS, SAFETY, APP_ID)
def rotate_app(hub: Hub, who: Caller, *, id: str) -> AppWithKey:
    """Give an app a new key. relay stops accepting the old one at once."""
    return _with_key(hub, _rotate(hub, who, require_app(hub, id)))


@action(ADMINS, SAFETY, _PERSON_ID)
def rotate_person(hub: Hub, who: Caller, *, id: str) -> PersonWithToken:
    """Give a person a new token. The old one stops working at once."""
    return _with_token(hub, _rotate(hub, who, _require_person(hub, id)))


@action(ADMINS, FREE, APP_ID)
def revoke_app(hub: Hub, who: Caller, *, id: str) -> App:
    """Shut an app out for good. Its waiting deliveries die, and its id stays taken."""
    return _app(revoke(hub, who, require_app(hub, id)))


@action(ADMINS, FREE, _PERSON_ID)
def revoke_person(hub: Hub, who: Caller, *, id: str) -> Person:
    """Shut a person out for good. Their id stays taken."""
    return describe_person(hub, revoke(hub, who, _require_person(hub, id)))


def require_app(hub: Hub, app_id: str, field: str = "id") -> Principal:
    principal = hub.registry.get(app_id)
    if principal is None or principal.tier is not Tier.APP:
        raise NotFound(f"There is no app {app_id}.", field=field)
    return principal


def require_active(principal: Principal) -> Principal:
    if principal.revoked_at is not None:
        raise Conflict(f"{principal.id} was revoked, and that cannot be undone.", field="id")
    return principal


def _require_person(hub: Hub, person_id: str) -> Principal:
    principal = hub.registry.get(person_id)
    if principal is None or principal.tier is Tier.APP:
        raise NotFound(f"There is no person {person_id}.", field="id")
    return principal


def _scoped(principal: Principal, *, sources: Names, channels: Names) -> Principal:
    """A list that is not given stays as it was, or is empty where there was no scope."""
    if sources is None and channels is None:
        return principal
    if principal.tier is Tier.ADMIN:
        raise Invalid("An admin reads everything, and can have no scope.", field="sources")
    was = principal.scope or Scope()
    scope = Scope(
        was.sources if sources is None else sources, was.channels if channels is None else channels
    )
    return replace(principal, scope=scope)


def _with_new_scope(principal: Principal, unscoped: bool, **lists: Names) -> Principal:
    if unscoped == any(names is not None for names in lists.values()):
        raise Invalid(
            "Give sources or channels to set a scope, or unscoped to remove it.", field="sources"
        )
    require_active(principal)
    return replace(principal, scope=None) if unscoped else _scoped(principal, **lists)


def _rescope(
    hub: Hub, who: Caller, principal: Principal, unscoped: bool, **lists: Names
) -> Principal:
    changed = _with_new_scope(principal, unscoped, **lists)
    if changed != principal:
        save = partial(hub.registry.save, changed)
        hub.db.transaction(lambda: upkeep.rescope(hub.queue, hub.jobs, changed.id, save))
        hub.streams.dismiss(changed.id)
        _announce(hub, who, "scoped", changed)
    return changed


def register(hub: Hub, who: Caller, principal: Principal) -> Principal:
    hub.settings.require_identity_key()
    principal_id = principal.id
    if principal_id in RESERVED_SOURCES:
        raise Invalid(f"id {principal_id} is reserved for relay's own use.", field="id")
    if principal_id in SHARED_NAMES or hub.registry.get(principal_id):
        raise Conflict(f"id {principal_id} is taken.", field="id")
    if principal_id in hub.hook_sources.reserved:
        raise Conflict(f"id {principal_id} belongs to a hook.", field="id")
    if hub.registry.count_active() >= MAX_ACTIVE:
        raise Conflict(f"{MAX_ACTIVE} apps and people are active already. Revoke one first.")
    hub.registry.save(principal)
    _announce(hub, who, "registered", principal)
    return principal


def _rotate(hub: Hub, who: Caller, principal: Principal) -> Principal:
    hub.settings.require_identity_key()
    principal = require_active(principal).rotated(hub.clock.now)

    def store() -> None:
        hub.registry.save(principal)
        upkeep.end_devices(hub.queue, hub.jobs, principal.id)

    hub.db.transaction(store)
    hub.streams.dismiss(principal.id)
    _announce(hub, who, "rotated", principal)
    return principal


def revoke(hub: Hub, who: Caller, principal: Principal) -> Principal:
    if principal.revoked_at is not None:
        return principal
    revoked = replace(principal, revoked_at=hub.clock.now)

    def store() -> None:
        hub.registry.save(revoked)
        upkeep.revoke(hub.queue, hub.jobs, revoked.id)
        upkeep.end_devices(hub.queue, hub.jobs, revoked.id)
        monitors.rotate_all_of(hub, revoked.id)
        hub.db.after_commit(lambda: hub.streams.dismiss(revoked.id))

    hub.db.transaction(store)
    _announce(hub, who, "revoked", revoked)
    return revoked


def _announce(hub: Hub, who: Caller, verb: str, principal: Principal) -> None:
    kind = f"{'app' if principal.tier is Tier.APP else 'person'}.{verb}"
    announce(hub, Draft(OWN_SOURCE, kind, principal.id, f"{who.name} {verb} {principal.id}"))


def _registered(principal: Principal) -> _Registered:
    return _Registered(
        principal.id,
        principal.generation,
        format_time(principal.created_at),
        format_optional_time(next(iter(principal.rotations), None)),
        format_optional_time(principal.revoked_at),
        **_lists(principal.scope),
    )


def _lists(scope: Scope | None) -> dict[str, list[str] | None]:
    return {
        "sources": sorted(scope.sources) if scope else None,
        "channels": sorted(scope.channels) if scope else None,
    }


def _app(principal: Principal) -> App:
    return App(**vars(_registered(principal)), name=principal.name)


def describe_person(hub: Hub, principal: Principal) -> Person:
    assert principal.tier is not Tier.APP and principal.tier is not Tier.ANON
    client = _approved_client(principal.oauth, hub.clock.now) if principal.oauth else None
    return Person(**vars(_registered(principal)), tier=principal.tier, oauth=client)


def _approved_client(grant: OAuthGrant, now: int) -> ApprovedClient:
    refreshed_at = format_time(grant.issued_at) if grant.serial else None
    return ApprovedClient(
        grant.client_name,
        grant.redirect_host,
        refreshed_at,
        format_time(grant.expires_at),
        expired=now >= grant.expires_at,
    )


def with_secret(hub: Hub, principal: Principal) -> AppWithKey | PersonWithToken:
    return (_with_key if principal.tier is Tier.APP else _with_token)(hub, principal)


def _with_key(hub: Hub, principal: Principal) -> AppWithKey:
    return AppWithKey(**vars(_app(principal)), key=hub.registry.secret_of(principal))


def _with_token(hub: Hub, principal: Principal) -> PersonWithToken:
    return PersonWithToken(
        **vars(describe_person(hub, principal)), token=hub.registry.secret_of(principal)
    )
