"""Admits work by the rule, and charges it the rows that the runtime reports.

Past one of Cloudflare's quotas every statement fails, Slack's too. So each input runs inside
`charging`, and asks `admit` before any work that is not free.
"""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from relay.base import jsontext
from relay.base.errors import Failure, TooManyRequests, Unavailable
from relay.base.settings import Settings
from relay.base.times import DAY, Clock, format_optional_time, next_midnight
from relay.budget.holds import Effect, Hold, name_of
from relay.budget.meter import SHARED, Meter
from relay.budget.quota import Quota
from relay.budget.rule import (
    BACKGROUND,
    BULK,
    BULK_READING,
    DELIVERING,
    FAILURES,
    FREE,
    POSTING,
    Reserve,
    Resource,
    WorkClass,
    account_of,
    has_room,
    part_of,
)
from relay.store.alerts import Alert, Alerts
from relay.store.database import Database
from relay.store.holdings import Holdings
from relay.store.meta import Meta
from relay.store.tabs import OpenTab, Tab, current_tab

# Saving the meters is a row written, so it is done once in this many rows.
_STEPS = {Resource.WRITES: 64, Resource.READS: 3200}
_SETTINGS = {Resource.WRITES: Settings.daily_rows, Resource.READS: Settings.daily_reads}
MAX_HOLDS = 50  # refusals that are remembered in a day, and as many holds of other effects
MAX_ALERTS = 10  # a day, about accounts that are refused


@dataclass(frozen=True)
class Usage:
    used: int
    limit: int  # 0 where it is lifted

    @property
    def share(self) -> float:
        return self.used / self.limit if self.limit else 0


class Due(NamedTuple):
    """When some work of the alarm's can go on, and who pays for it."""

    at: int
    account: str
    work_class: WorkClass = FREE


class _Verdict(NamedTuple):
    """Where some work would be charged, and from when it may go on."""

    pool: str
    account: str  # within that pool
    spent: Resource | None = None  # the resource of which it has no share left in the shared pool
    from_time: int = 0


class Budget:
    def __init__(
        self,
        db: Database,
        meta: Meta,
        holdings: Holdings,
        alerts: Alerts,
        kept_reserves: Callable[[], tuple[Reserve, ...]],
        settings: Settings,
        clock: Clock,
        random: Random,
    ) -> None:
        self._db = db
        self._stored = meta.claim("usage")
        self._holdings = holdings
        self._alerts = alerts
        self._kept_reserves = kept_reserves
        self._settings = settings
        self._clock = clock
        self._random = random
        saved = json.loads(self._stored["usage"])
        self._begin_day(saved if saved.get("day", 0) >= clock.now // DAY else {})

    # Admitting

    def admit(
        self, account: str, work_class: WorkClass, operation: str = "", source: str = ""
    ) -> None:
        """Raises if it is refused. Otherwise this input's further rows are charged to it.

        `source` is the one that the work stores events of, where that is not the account.
        """
        self.charge()
        verdict = self._judge(account, work_class, operation)
        if verdict.spent and verdict.from_time > self._clock.now:
            hold = self._refuse(account, verdict.spent)
            wait = next_midnight(self._clock.now) - self._clock.now
            raise TooManyRequests(hold.in_words(), wait_ms=wait)
        if work_class.bytes and not self._has_bytes(source or account, work_class.bytes):
            raise Unavailable(self._refuse(source or account, Resource.BYTES).in_words())
        tab = current_tab()
        tab.pool, tab.account = verdict.pool, verdict.account

    def would_admit(self, work_class: WorkClass) -> bool:
        """Whether this input's account could also do such work, without a reserve."""
        tab = current_tab()
        return tab.pool == SHARED and not self._judge(tab.account, work_class).spent

    def slows(self, account: str) -> bool:
        """Whether an account's deliveries go in batches."""
        return self._judge(account, DELIVERING).spent is not None

    def when(self, wanted: Due) -> Due:
        """When some of the alarm's work may go on. That work is put off, and never refused."""
        at, account, work_class = wanted
        midnight = next_midnight(self._clock.now)
        verdict = self._judge(account, work_class)
        if at >= midnight or not verdict.spent:
            return wanted
        every = work_class.reserve.every if work_class.reserve else 0
        if every:
            at += -at % every  # Round it up to a multiple.
            self._note_hold(account, verdict.spent, Effect.SLOWED)
        elif verdict.from_time >= midnight:
            self._note_hold(account, verdict.spent, Effect.POSTPONED)
        return wanted._replace(at=min(midnight, max(at, verdict.from_time)))

    def _judge(self, account: str, work_class: WorkClass, operation: str = "") -> _Verdict:
        """Apply the rule to the shared pool and then, if that is spent, to the work's reserve."""
        factors = {Resource.WRITES: work_class.writes, Resource.READS: work_class.reads}
        quotas = {
            resource: self._quota(resource, limit)
            for resource, factor in factors.items()
            if factor and (limit := self._settings.require(_SETTINGS[resource]))
        }
        spent = [each for each, quota in quotas.items() if not quota.admits(account, factors[each])]
        if not spent:
            return _Verdict(SHARED, account)
        start_of_day = self._day * DAY
        if not (reserve := work_class.reserve):
            return _Verdict(SHARED, account, spent[0], start_of_day + DAY)
        part = part_of(account, operation) if reserve.by_operation else account
        # The work must wait until both its own part and the account's failures have room.
        parts = {part: reserve.factor, part_of(account, FAILURES): reserve.failures_factor}
        time_of_day = max(
            quota.reserve_admits_from(reserve, each, factor)
            for quota in quotas.values()
            for each, factor in parts.items()
            if factor
        )
        return _Verdict(reserve.name, part, spent[0], start_of_day + time_of_day)

    def _quota(self, resource: Resource, limit: int) -> Quota:
        self._turn_the_day()
        return Quota(resource, limit, self._meters[resource], self._kept_reserves())

    def _has_bytes(self, source: str, factor: float) -> bool:
        if not (limit := self._settings.max_bytes):
            return True
        size = self._db.size()
        # If all sources together have room then so has each, and this one need not be measured.
        if has_room(size, factor, limit - size):
            return True
        return has_room(self._held_by(source), factor, limit - size)

    def _held_by(self, source: str) -> int:
        """Finding out measures every source's events, so it is not the caller who pays for it."""
        may_catch_up = not self._judge(BACKGROUND, BULK_READING).spent
        with self.charging(BACKGROUND):
            return self._holdings.of(source, may_catch_up=may_catch_up)

    # Charging

    def charging(self, account: str, work_class: WorkClass = FREE) -> AbstractContextManager[None]:
        """Charge the rows that this task uses to an account, whatever runs while it waits."""
        pool = SHARED if work_class is FREE else self._judge(account, work_class).pool
        return OpenTab(Tab(account, pool), self.charge)

    def note_failure(self) -> None:
        """If this work draws on a reserve, the rest of it counts among its account's failures."""
        if (tab := current_tab()).pool != SHARED:
            tab.account = part_of(tab.account, FAILURES)

    def charge(self) -> None:
        """Move this input's rows so far to the meters. It never raises."""
        tab = current_tab()
        self._turn_the_day()
        if tab.written:
            self._unsaved |= self._meters[Resource.WRITES].add(tab.pool, tab.account, tab.written)
        if tab.read:
            self._unsaved |= self._meters[Resource.READS].add(tab.pool, tab.account, tab.read)
        tab.written = tab.read = 0
        # Saving inside a transaction could be rolled back, so that waits for a later charge.
        if self._unsaved and not (self._db.write_failed or self._db.in_transaction):
            with suppress(Failure):
                self._save()
                self.charge()  # for the row that saving wrote

    def _save(self) -> None:
        meters = {resource.name.lower(): meter.saved for resource, meter in self._meters.items()}
        self._stored.set(usage=jsontext.dump({"day": self._day, "holds": self._holds, **meters}))
        self._unsaved = False

    def _begin_day(self, saved: jsontext.Json) -> None:
        self._day: int = saved.get("day", self._clock.now // DAY)
        self._meters = {
            resource: Meter(step, saved.get(resource.name.lower(), {}), self._random)
            for resource, step in _STEPS.items()
        }
        # Each is an account, a resource and an effect.
        self._holds: list[list[str]] = saved.get("holds", [])
        self._unsaved = False

    def _turn_the_day(self) -> None:
        if self._clock.now // DAY > self._day:
            self._begin_day({})

    # Recording and reporting who is held back

    def _refuse(self, account: str, resource: Resource) -> Hold:
        """Record a refusal. An account's first of the day raises an alert."""
        hold = self._describe(account, resource, Effect.REFUSED)
        refused = {each for each, _, effect in self._holds if effect == Effect.REFUSED}
        if account in refused or len(refused) >= MAX_ALERTS:
            self._note_hold(account, resource, Effect.REFUSED)
            return hold

        def announce() -> None:
            self._alerts.post(_alert_about(hold))
            self._note_hold(account, resource, Effect.REFUSED)
            self._save()

        before = list(self._holds)
        try:
            self._db.transaction(announce)
        except Failure:  # The next refusal tries again.
            self._holds = before
        return hold

    def _note_hold(self, account: str, resource: Resource, effect: Effect) -> None:
        noted = [account, resource.value, effect.value]
        # Refusals have a limit of their own, so that many slowed apps cannot crowd them out.
        refusals = sum(how == Effect.REFUSED for _, _, how in self._holds)
        alike = refusals if effect is Effect.REFUSED else len(self._holds) - refusals
        if noted not in self._holds and alike < MAX_HOLDS:
            self._holds.append(noted)
            self._unsaved = True

    def _describe(self, account: str, resource: Resource, effect: Effect) -> Hold:
        if resource is Resource.BYTES:
            return Hold(account, resource, effect, self._held_by(account), None)
        used = self.by_account(resource)[account]
        return Hold(account, resource, effect, used, next_midnight(self._clock.now))

    def holds(self) -> list[Hold]:
        """Today's holds, except any that a higher limit or freed storage has since ended."""
        self._turn_the_day()
        noted = (
            self._describe(each, Resource(what), Effect(how)) for each, what, how in self._holds
        )
        return [hold for hold in noted if self._still_applies(hold)]

    def _still_applies(self, hold: Hold) -> bool:
        usage = self.usage(hold.resource)
        if not usage.limit:
            return False
        if hold.resource is Resource.BYTES:
            return not self._has_bytes(hold.account, POSTING.bytes)
        factor = DELIVERING.writes if hold.effect is Effect.SLOWED else BULK.writes
        return not self._quota(hold.resource, usage.limit).admits(hold.account, factor)

    def usage(self, resource: Resource) -> Usage:
        if resource is Resource.BYTES:
            return Usage(self._db.size(), self._settings.max_bytes)
        quota = self._quota(resource, 0)
        in_reserves = quota.meter.totals.total() - quota.meter.totals[SHARED]
        return Usage(quota.shared + in_reserves, self._settings.require(_SETTINGS[resource]))

    def by_account(self, resource: Resource) -> Counter[str]:
        """The rows that each account has used today, in the shared pool and all reserves."""
        self._turn_the_day()
        found: Counter[str] = Counter()
        for used in self._meters[resource].used.values():
            for part, rows in used.items():
                found[account_of(part)] += rows
        return found


def _alert_about(hold: Hold) -> Alert:
    fact, advice = hold.fact_and_advice()
    data = {
        "account": hold.account or None,
        "setting": hold.resource.value,
        "used": hold.used,
        "until": format_optional_time(hold.until),
        "advice": advice,
    }
    subject = f"The budget refuses {name_of(hold.account)}"
    return Alert("budget.refusing", subject, fact, data)
