"""Apps and people: their rows, and whether a credential of theirs is still current."""

import json
from dataclasses import dataclass, replace

from relay.auth import keys, signing
from relay.auth.callers import Caller, Scope, Tier
from relay.auth.credentials import Presented
from relay.auth.keys import Grant
from relay.auth.oauth_tokens import OAuthGrant
from relay.base.errors import Unauthorized
from relay.base.records import SHARED_NAMES
from relay.base.settings import Settings
from relay.base.times import DAY
from relay.base.web import Request
from relay.store.database import Database, Value
from relay.store.epochs import Epochs

# Deliveries are signed with a retired key for this long, so that a receiver can switch calmly.
KEY_OVERLAP = DAY
# More than one, because someone who loses a new key rotates again.
MAX_RETIRED_KEYS = 4

_COLUMNS = "id, tier, name, generation, created_at, rotations, revoked_at, scope, oauth"


@dataclass(frozen=True)
class Principal:
    id: str
    tier: Tier
    name: str
    generation: int
    created_at: int
    rotations: tuple[int, ...] = ()
    revoked_at: int | None = None
    scope: Scope | None = None
    oauth: OAuthGrant | None = None

    @property
    def live_grant(self) -> OAuthGrant | None:
        """A revoked person keeps its OAuth grant only to show which client it was for."""
        return self.oauth if self.revoked_at is None else None

    def rotated(self, now: int) -> "Principal":
        """That also ends its OAuth grant, whose tokens name the old generation."""
        rotations = (now, *self.rotations)[:MAX_RETIRED_KEYS]
        return replace(self, generation=self.generation + 1, rotations=rotations, oauth=None)


class Registry:
    def __init__(self, db: Database, settings: Settings, epochs: Epochs) -> None:
        self._db = db
        self._settings = settings
        self._epochs = epochs
        self._scopes: dict[str, Scope | None] = {}
        db.on_rollback(self._scopes.clear)

    # Rows

    def get(self, principal_id: str) -> Principal | None:
        return next(iter(self._select("WHERE id = ?", principal_id)), None)

    def newest_first(self) -> list[Principal]:
        return self._select("ORDER BY rowid DESC")

    def oldest_first(self, skipping: int, limit: int) -> list[Principal]:
        """None is ever deleted, so rowids have no holes."""
        return self._select("WHERE rowid > ? ORDER BY rowid LIMIT ?", skipping, limit)

    def count_active(self) -> int:
        return int(self._db.query("SELECT count(*) FROM holders WHERE revoked_at IS NULL")[0][0])

    def has_active(self) -> bool:
        return bool(self._db.query("SELECT 1 FROM holders WHERE revoked_at IS NULL LIMIT 1"))

    def scope_of(self, principal_id: str) -> Scope | None:
        """Remembered, since each of an app's subscriptions asks."""
        if principal_id not in self._scopes:
            principal = self.get(principal_id)
            self._scopes[principal_id] = principal.scope if principal else None
        return self._scopes[principal_id]

    def _select(self, clause: str, *parameters: Value) -> list[Principal]:
        rows = self._db.query(f"SELECT {_COLUMNS} FROM holders {clause}", *parameters)
        return [
            Principal(
                id,
                Tier(tier),
                name,
                generation,
                created,
                tuple(json.loads(rotated)),
                revoked,
                _scope_in(scope),
                OAuthGrant(**json.loads(oauth)) if oauth else None,
            )
            for id, tier, name, generation, created, rotated, revoked, scope, oauth in rows
        ]

    def save(self, principal: Principal) -> None:
        scope = principal.scope
        lists = scope and {"sources": sorted(scope.sources), "channels": sorted(scope.channels)}
        self._db.execute(
            f"""INSERT INTO holders ({_COLUMNS}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
                ON CONFLICT DO UPDATE
                SET generation = ?4, rotations = ?6, revoked_at = ?7, scope = ?8, oauth = ?9""",
            *(principal.id, principal.tier.value, principal.name),
            *(principal.generation, principal.created_at, json.dumps(principal.rotations)),
            *(principal.revoked_at, json.dumps(lists) if lists else None),
            json.dumps(principal.oauth._asdict()) if principal.oauth else None,
        )
        self._scopes.pop(principal.id, None)

    def save_oauth(self, person_id: str, grant: OAuthGrant) -> None:
        """It writes one row. `save` writes two, since it also sets an indexed column."""
        text = json.dumps(grant._asdict())
        self._db.execute("UPDATE holders SET oauth = ? WHERE id = ?", text, person_id)

    # Secrets

    def grant_of(self, principal: Principal) -> Grant:
        return Grant(principal.id, principal.generation, self._epochs.of_keys)

    def secret_of(self, principal: Principal) -> str:
        """An app's key, or a person's token."""
        derive = keys.app_key if principal.tier is Tier.APP else keys.token_for
        return derive(self.grant_of(principal), self._settings)

    def delivery_keys(self, app: Principal, now: int) -> list[str]:
        retired = sum(now < at + KEY_OVERLAP for at in app.rotations)
        generations = range(app.generation, app.generation - retired - 1, -1)
        return [self.secret_of(replace(app, generation=number)) for number in generations]

    # Callers

    def identify(self, credential: Grant | Presented, request: Request) -> Caller:
        """Finish what `credentials.presented` began, for all but a session."""
        if credential is Presented.NOTHING:
            return Caller(Tier.ANON, address=request.address)
        if credential is Presented.SIGNATURE:
            app = self._active(request.header("relay-app"))
            key = self.secret_of(app) if app and app.tier is Tier.APP else None
            message = signing.verified_message(request, key)
            assert app and key
            fingerprint, digest = keys.fingerprint(key), message.digest()
            return Caller(Tier.APP, app.id, fingerprint, digest, app.scope, origin=request.origin)
        assert isinstance(credential, Grant)
        who = self.current(credential.name)
        if who and who.fingerprint == keys.fingerprint(keys.token_for(credential, self._settings)):
            return replace(who, origin=request.origin)
        raise Unauthorized("That token was rotated or revoked.", field="token")

    def current(self, name: str) -> Caller | None:
        """The holder of that name, with the fingerprint of the token or key that counts now."""
        if name in SHARED_NAMES:
            return Caller(
                Tier(name), name, keys.fingerprint(keys.token_for(Grant(name), self._settings))
            )
        if self._settings.identity_key and (principal := self._active(name)):
            fingerprint = keys.fingerprint(self.secret_of(principal))
            return Caller(principal.tier, name, fingerprint, scope=principal.scope)
        return None

    def _active(self, principal_id: str) -> Principal | None:
        principal = self.get(principal_id)
        return principal if principal and principal.revoked_at is None else None


def _scope_in(text: str | None) -> Scope | None:
    if not text:
        return None
    return Scope(**{name: frozenset(items) for name, items in json.loads(text).items()})
