"""The Worker's settings, in one table.

A value that cannot be read is never taken for "off". Asking for it raises NotConfigured, so exactly
the endpoints that depend on it are disabled. Only a limit falls back to its default. Either way,
`problems` names it for /health.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, partial
from typing import Generic, Self, TypeVar, overload

from relay.base import setting_values as parse
from relay.base.errors import NotConfigured
from relay.base.records import MESSAGE, OWN_SOURCE, SLACK_SOURCE
from relay.base.setting_values import Access, Hook

T = TypeVar("T")

_HOOK, _PREVIOUS = "RELAY_HOOK_", "_PREVIOUS"

# A name this similar to a setting's counts as a misspelling of it. SLACK_BOT_TOKEN does not.
_LIKENESS = 0.8
_OTHER_PROGRAMS = (
    "RELAY_KEY",
    "RELAY_PROFILE",
    "SLACK_RELAY_TOKEN",
    "SLACK_APP_ID",
    "SLACK_CLIENT_SECRET",
)


class Setting(Generic[T]):
    """`meanwhile` tells the user what relay does for as long as the value is invalid."""

    def __init__(
        self, name: str, read: Callable[[str], T], default: str = "", meanwhile: str = ""
    ) -> None:
        self.name, self.read, self.default, self.meanwhile = name, read, default, meanwhile

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute = attribute

    @overload
    def __get__(self, settings: None, owner: type) -> Self: ...

    @overload
    def __get__(self, settings: "Settings", owner: type) -> T: ...

    def __get__(self, settings: "Settings | None", owner: type) -> Self | T:
        """Reached only for an invalid value. A valid one is in the instance's own dictionary."""
        if settings is None:
            return self
        raise NotConfigured(settings.problems[self.name])


# Slack's history cannot bring back an edit, a deletion or a reaction, so where those ring, a bell
# outlasts a weekend by default.
_RETENTION_OF_CHANGES_SEC = 3 * 86_400
_ROWS = parse.whole(0, 10**11)
# An invalid limit falls back to its default. Nearly every request depends on a limit, so refusing
# them all would lose webhooks and shut the admin out.
_DEFAULT_LIMIT = "the default limit applies"
_NO_ACCESS = "no one can sign in by Cloudflare Access"


class Settings:
    slack_signing_secret = Setting("SLACK_SIGNING_SECRET", str)
    token = Setting("RELAY_TOKEN", str)
    admin_token = Setting("RELAY_ADMIN_TOKEN", str)
    identity_key = Setting("RELAY_IDENTITY_KEY", str)

    slack_team_id = Setting("SLACK_TEAM_ID", parse.team, "", "Slack's posts are refused")
    slack_bells = Setting(
        "RELAY_SLACK_BELLS", parse.bell_kinds, MESSAGE, "Slack's events are refused"
    )
    slack_live = Setting(
        "RELAY_SLACK_LIVE", parse.flag, "false", "Slack's commands and interactions are refused"
    )
    public = Setting("RELAY_PUBLIC", parse.public, "false", "nothing is public")
    max_clients = Setting("RELAY_MAX_CLIENTS", parse.whole(1, 10_000), "100", "streams are refused")

    retention_sec = Setting(
        "RELAY_RETENTION_SEC",
        parse.whole(1, 30 * 86_400),
        "3600",
        "bells are not taken, streamed or erased",
    )
    payload_days = Setting("RELAY_PAYLOAD_DAYS", parse.whole(1, 3650), "14", "webhooks are refused")
    event_days = Setting("RELAY_EVENT_DAYS", parse.whole(0, 36_500), "0", "no event is pruned")

    daily_rows = Setting("RELAY_DAILY_ROWS", _ROWS, "70000", _DEFAULT_LIMIT)
    daily_reads = Setting("RELAY_DAILY_READS", _ROWS, "3000000", _DEFAULT_LIMIT)
    max_bytes = Setting("RELAY_MAX_BYTES", _ROWS, "900000000", _DEFAULT_LIMIT)
    write_rate = Setting("RELAY_WRITE_RATE", parse.rate, "20,2", _DEFAULT_LIMIT)
    read_rate = Setting("RELAY_READ_RATE", parse.rate, "120,20", _DEFAULT_LIMIT)

    retry_waits = Setting(
        "RELAY_RETRY_SCHEDULE", parse.waits, "5,300,1800,7200,18000,36000,36000", "deliveries wait"
    )
    allow_private_urls = Setting("RELAY_ALLOW_PRIVATE_URLS", parse.flag, "false", "deliveries wait")

    access_issuer = Setting("RELAY_ACCESS_ISSUER", str, "", _NO_ACCESS)  # `access` checks it.
    access_audience = Setting("RELAY_ACCESS_AUDIENCE", str)
    access_admins = Setting("RELAY_ACCESS_ADMINS", parse.emails, "", _NO_ACCESS)

    def __init__(self, env: Mapping[str, object]) -> None:
        self.problems: dict[str, str] = {}
        self._texts = dict(self._by_name(env))
        for setting in _TABLE:
            with suppress(NotConfigured):
                vars(self)[setting.attribute] = self._read(setting)
            if setting.meanwhile is _DEFAULT_LIMIT:
                vars(self).setdefault(setting.attribute, setting.read(setting.default))

        # Invalid kinds count as changes, or a typo in them would erase days of bells.
        may_hold_changes = self.if_readable(Settings.slack_bells) != frozenset([MESSAGE])
        if may_hold_changes and Settings.retention_sec.name not in self._texts:
            vars(self)["retention_sec"] = _RETENTION_OF_CHANGES_SEC

        self.hook_ids: set[str] = set()  # of every hook that is declared
        self.hooks: dict[str, Hook] = {}  # those that can be read
        self._read_hooks()

        self.working_access: Access | None = None
        with suppress(NotConfigured):
            self.working_access = self.access()

        if self.admin_token and self.admin_token == self.token:
            # Or everyone who was given the read token would be an admin.
            vars(self)["admin_token"] = ""
            self.problems["RELAY_ADMIN_TOKEN"] = "RELAY_ADMIN_TOKEN must differ from RELAY_TOKEN."

    def if_readable(self, setting: Setting[T]) -> T | None:
        """For what must work whatever the setting is, such as /health."""
        value: T | None = vars(self).get(setting.attribute)
        return value

    def require(self, setting: Setting[T]) -> T:
        value: T = getattr(self, setting.attribute)
        return value

    def require_identity_key(self) -> str:
        if not self.identity_key:
            raise NotConfigured("Apps and people need the secret RELAY_IDENTITY_KEY to be set.")
        return self.identity_key

    @property
    def offers_oauth(self) -> bool:
        """Its tokens are derived from the identity key, and only an admin can approve a client."""
        has_admin = self.admin_token or (self.working_access and self.working_access.admins)
        return bool(self.identity_key and has_admin)

    def hook(self, hook_id: str) -> Hook | None:
        if hook_id in self.hook_ids and hook_id not in self.hooks:
            raise NotConfigured(self.problems[hook_variable(hook_id)])
        return self.hooks.get(hook_id)

    def access(self) -> Access | None:
        """None where signing in by Cloudflare Access is not set up at all."""
        local = self.if_readable(Settings.allow_private_urls) is True
        check_issuer = partial(parse.issuer, local=local)
        issuer = self._read(Setting(Settings.access_issuer.name, check_issuer, "", _NO_ACCESS))
        admins = self.access_admins
        if not (issuer or self.access_audience or admins):
            return None
        for needed in (Settings.access_issuer, Settings.access_audience, Settings.identity_key):
            if not self.if_readable(needed):
                problem = f"Signing in by Cloudflare Access needs {needed.name} to be set."
                self.problems[needed.name] = problem
                raise NotConfigured(problem)
        return Access(issuer, self.access_audience, admins)

    def _by_name(self, env: Mapping[str, object]) -> Iterator[tuple[str, str]]:
        """Where a setting is spelled in two ways, the documented one comes last, and wins."""
        for given in sorted(env, key=lambda given: given == _normal(given)):
            name, text = meant_by(given), _as_text(env[given])
            if not (name and text):
                continue
            if name != _normal(given):
                self.problems[given] = f"{given} is not a setting. Did you mean {name}?"
                continue
            if _as_text(env.get(name)) not in ("", text):
                self.problems[given] = f"{given} differs from {name}, and is ignored. Remove one."
            yield name, text

    def _read_hooks(self) -> None:
        for name in sorted(name for name in self._texts if name.startswith(_HOOK)):
            hook_id = name.removeprefix(_HOOK).removesuffix(_PREVIOUS).lower().replace("_", "-")
            with suppress(NotConfigured):
                self._read_hook(name, hook_id)

    def _read_hook(self, name: str, hook_id: str) -> None:
        if not parse.SOURCE.fullmatch(hook_id) or hook_id in (OWN_SOURCE, SLACK_SOURCE):
            self.problems[name] = (
                f"{name} must end in an id of 1 to 32 letters, digits and underscores, "
                "other than RELAY and SLACK."
            )
        elif not name.endswith(_PREVIOUS):
            self.hook_ids.add(hook_id)
            self.hooks[hook_id] = self._read(Setting(name, partial(parse.hook, hook_id)))
        elif hook := self.hook(hook_id):
            previous = self._read(Setting(name, partial(parse.previous_secret, hook)))
            self.hooks[hook_id] = replace(hook, previous=previous)
        else:
            self.problems[name] = f"{name} is set, but {hook_variable(hook_id)} is not."

    def _read(self, setting: Setting[T]) -> T:
        try:
            return setting.read(self._texts.get(setting.name, setting.default))
        except ValueError as expected:
            meanwhile = f" Until it is, {setting.meanwhile}." if setting.meanwhile else ""
            self.problems[setting.name] = f"{setting.name} must be {expected}.{meanwhile}"
            raise NotConfigured(self.problems[setting.name]) from None


_TABLE = [each for each in vars(Settings).values() if isinstance(each, Setting)]
NAMES = tuple(setting.name for setting in _TABLE)
SECRETS = tuple(
    setting.name
    for setting in (
        Settings.slack_signing_secret,
        Settings.token,
        Settings.admin_token,
        Settings.identity_key,
    )
)


def hook_variable(hook_id: str) -> str:
    return _HOOK + _normal(hook_id)


@cache
def meant_by(given: str) -> str | None:
    """The setting that a variable's name spells or misspells, if any."""
    if (name := _normal(given)) in NAMES or name.startswith(_HOOK):
        return name
    if found := re.fullmatch(r"RELAY_(?:HOOKS|WEBHOOKS?)_(.+)", name):
        return _HOOK + found[1]
    if name in _OTHER_PROGRAMS:
        return None
    return next(iter(get_close_matches(name, NAMES, n=1, cutoff=_LIKENESS)), None)


def _normal(given: str) -> str:
    return given.strip().upper().replace("-", "_")


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(value).strip()
