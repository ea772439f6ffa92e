"""The last webhook that each hook refused. Some senders never retry, so a person must be told.

A stranger can cause the refusal of a webhook that was not verified. So those have a row of their
own, which is written at most hourly, and no reason ever holds what a sender wrote.
"""

from typing import NamedTuple

from relay.base.times import DAY, HOUR, MINUTE, Clock
from relay.store.alerts import Alert, Alerts
from relay.store.database import Database

UNAUTHORIZED = 401
# A flood that the budget refuses must not go on writing rows.
VERIFIED_EVERY, UNVERIFIED_EVERY = 10 * MINUTE, HOUR


class Refusal(NamedTuple):
    hook: str
    verified: bool
    status: int
    reason: str
    at: int
    announced_at: int = 0
    failing_since: int = 0  # the first refused signature since a webhook was last accepted

    def is_current(self, now: int) -> bool:
        return bool(self.failing_since) if self.status == UNAUTHORIZED else now - self.at < DAY


class HookRefusals:
    def __init__(self, db: Database, alerts: Alerts, clock: Clock) -> None:
        self._db = db
        self._alerts = alerts
        self._clock = clock

    def current(self, hook: str) -> Refusal | None:
        """The refusal to show. One that a stranger could cause never hides a verified webhook's."""
        found = (each for each in self._of(hook) if each.is_current(self._clock.now))
        return max(found, key=lambda each: each.verified, default=None)

    def record(self, hook: str, status: int, reason: str, *, verified: bool) -> None:
        now = self._clock.now
        stored = (each for each in self._of(hook) if each.verified == verified)
        old = next(stored, Refusal(hook, verified, 0, "", at=0))
        is_signature = status == UNAUTHORIZED
        if now - old.at < (VERIFIED_EVERY if verified else UNVERIFIED_EVERY):
            return
        if old.failing_since and not is_signature:
            return  # A wrong secret loses every webhook, so no lesser refusal may replace it.
        failing_since = (old.failing_since or now) if is_signature else 0
        # A run of wrong signatures raises one alert, and no row raises more than one a day.
        is_news = verified or old.announced_at < failing_since
        announces = is_news and now - old.announced_at >= DAY
        announced_at = now if announces else old.announced_at
        new = Refusal(hook, verified, status, reason, now, announced_at, failing_since)

        def store() -> None:
            values = (hook, int(verified), status, reason, now, announced_at, failing_since)
            self._db.execute("REPLACE INTO hook_refusals VALUES (?, ?, ?, ?, ?, ?, ?)", *values)
            if announces:
                self._alerts.post(_alert_about(new))

        self._db.transaction(store)

    def note_accepted(self, hook: str) -> None:
        """End a run of refused signatures. If there is none, this writes no row."""
        self._db.execute(
            "UPDATE hook_refusals SET failing_since = 0 WHERE hook = ? AND failing_since",
            hook,
        )

    def _of(self, hook: str) -> list[Refusal]:
        columns = ", ".join(Refusal._fields)
        rows = self._db.query(f"SELECT {columns} FROM hook_refusals WHERE hook = ?", hook)
        return list(map(Refusal._make, rows))


def _alert_about(refusal: Refusal) -> Alert:
    data = {"hook": refusal.hook, "status": refusal.status, "reason": refusal.reason}
    summary = f"Answered {refusal.status}: {refusal.reason}"
    return Alert("hook.refusing", f"The hook {refusal.hook} refuses webhooks", summary, data)
