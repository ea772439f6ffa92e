"""Sign-ins. A cookie is a name and a random secret, and counts while its row is there."""

from dataclasses import replace
from random import Random

from relay.auth import credentials, keys
from relay.auth.callers import Caller, Session, Tier
from relay.auth.registry import Registry
from relay.base.settings import Settings
from relay.base.times import Clock
from relay.base.web import Request
from relay.store.database import Database
from relay.store.expiring import Expiring

_BY_ACCESS = "access:"  # how the name of someone whom Cloudflare Access admitted starts


class Sessions:
    def __init__(
        self, db: Database, settings: Settings, registry: Registry, clock: Clock, random: Random
    ) -> None:
        self._db = db
        self.expiring = Expiring(db, "sessions")
        self._settings = settings
        self._registry = registry
        self._clock = clock
        self._random = random

    def start(self, who: Caller, expires_at: int, email: str | None = None) -> str:
        """Returns the cookie."""
        secret = self._random.randbytes(32).hex()
        key = keys.session_key(secret, who.name, who.fingerprint)
        self._db.execute("INSERT INTO sessions VALUES (?, ?, ?)", key, expires_at, email)
        return f"{who.name}.{secret}"

    def end(self, session: Session) -> None:
        self._db.execute("DELETE FROM sessions WHERE key = ?", session.key)

    def identify(self, request: Request) -> Caller:
        """A browser sends its cookie unasked, so one that has ended counts as none."""
        name, _, secret = credentials.cookie_in(request).partition(".")
        if (who := self._holder(name)) and secret.isascii():
            who = self._in_session(who, keys.session_key(secret, name, who.fingerprint))
        if not (who and who.session):
            return Caller(Tier.ANON, address=request.address)
        if who.session.email and who.tier is Tier.ADMIN:
            # relay's own events will name them by this id, so admins must be able to look it up.
            self._db.execute(
                "INSERT OR IGNORE INTO access_admins VALUES (?, ?)", name, who.session.email
            )
        return replace(who, origin=request.origin)

    def still_counts(self, name: str, fingerprint: str, session_key: str) -> Caller | None:
        """Whom an open stream is for, unless its credential has stopped counting."""
        if not name:
            return Caller(Tier.ANON) if self._settings.if_readable(Settings.public) else None
        if (who := self._holder(name)) is None or who.fingerprint != fingerprint:
            return None
        return self._in_session(who, session_key) if session_key else who

    def lasts(self, name: str, fingerprint: str) -> bool:
        """Whether a credential still counts, judged without any sign-in.

        Access does not tell relay who has left. So of those whom it admits, only admins last.
        """
        if (who := self._holder(name)) is None or who.fingerprint != fingerprint:
            return False
        access = self._settings.working_access
        if not (access and name.startswith(_BY_ACCESS)):
            return True
        return any(keys.access_id(email, self._settings) == name for email in access.admins)

    def admitted(self, email: str) -> Caller | None:
        """Who someone is, once Cloudflare Access has vouched for their email."""
        who = self._holder(keys.access_id(email, self._settings))
        access = self._settings.working_access
        if who and access and email in access.admins:
            return replace(who, tier=Tier.ADMIN)
        return who

    def access_admins(self, limit: int) -> dict[str, str]:
        """The email behind each id that has been an admin's."""
        rows = self._db.query("SELECT id, email FROM access_admins LIMIT ?", limit)
        return {row[0]: row[1] for row in rows}

    def _holder(self, name: str) -> Caller | None:
        if not name.startswith(_BY_ACCESS):
            return self._registry.current(name)
        if access := self._settings.working_access:
            return Caller(Tier.USER, name, keys.fingerprint(f"{access.issuer} {access.audience}"))
        return None

    def _in_session(self, who: Caller, key: str) -> Caller | None:
        rows = self._db.query(
            "SELECT key, expires_at, email FROM sessions WHERE key = ? AND expires_at > ?",
            *(key, self._clock.now),
        )
        if not rows:
            return None
        session = Session(*rows[0])
        holder = self.admitted(session.email) if session.email else who
        return holder and replace(holder, session=session)
