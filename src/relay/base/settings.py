"""The Worker's settings, read in one place.

A value that cannot be read is never guessed at. It is an `Unreadable`, which `usable` refuses, so
exactly the endpoints that depend on it are disabled. `problems` names it for /health.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache, partial
from typing import NamedTuple, TypeVar

from relay.base.errors import NotConfigured
from relay.base.records import BELL_KINDS, MESSAGE, OWN_SOURCE, SLACK_SOURCE
from relay.base.times import SECOND

T = TypeVar("T")

SECRETS = ("SLACK_SIGNING_SECRET", "RELAY_TOKEN", "RELAY_ADMIN_TOKEN", "RELAY_IDENTITY_KEY")
NAMES = (
    *SECRETS,
    *("SLACK_TEAM_ID", "RELAY_PUBLIC", "RELAY_RETENTION_SEC", "RELAY_MAX_CLIENTS"),
    *("RELAY_DAILY_ROWS", "RELAY_DAILY_READS", "RELAY_MAX_BYTES"),
    *("RELAY_WRITE_RATE", "RELAY_READ_RATE", "RELAY_RETRY_SCHEDULE", "RELAY_ALLOW_PRIVATE_URLS"),
    *("RELAY_PAYLOAD_DAYS", "RELAY_EVENT_DAYS", "RELAY_SLACK_BELLS", "RELAY_SLACK_LIVE"),
    *("RELAY_ACCESS_ISSUER", "RELAY_ACCESS_AUDIENCE", "RELAY_ACCESS_ADMINS"),
)
HOOK_SCHEMES = ("github", "stripe", "gitlab", "shopify", "linear", "sentry", "standard", "token")
_DEFAULT_RATE = "the default rate limit applies"
# What follows from each setting while it is unreadable.
_MEANWHILE = {
    "SLACK_TEAM_ID": "Slack's posts are refused",
    "RELAY_PUBLIC": "nothing is public",
    "RELAY_RETENTION_SEC": "bells are not taken, streamed or erased",
    "RELAY_MAX_CLIENTS": "streams are refused",
    "RELAY_DAILY_ROWS": "events, webhooks and most changes are refused, and deliveries wait",
    "RELAY_DAILY_READS": "listings and long replays are refused",
    "RELAY_MAX_BYTES": "events and webhooks are refused",
    "RELAY_WRITE_RATE": _DEFAULT_RATE,
    "RELAY_READ_RATE": _DEFAULT_RATE,
    "RELAY_RETRY_SCHEDULE": "deliveries wait",
    "RELAY_ALLOW_PRIVATE_URLS": "deliveries wait",
    "RELAY_PAYLOAD_DAYS": "webhooks are refused",
    "RELAY_EVENT_DAYS": "no event is pruned",
    "RELAY_SLACK_BELLS": "Slack's events are refused",
    "RELAY_SLACK_LIVE": "Slack's commands and interactions are refused",
    "RELAY_ACCESS_ISSUER": "no one can sign in by Cloudflare Access",
    "RELAY_ACCESS_ADMINS": "no one can sign in by Cloudflare Access",
}

_HOOK, _PREVIOUS = "RELAY_HOOK_", "_PREVIOUS"
_AS_SOURCE = "source:"  # marks a word of RELAY_PUBLIC that would pass for a misspelt flag
_SOURCE = re.compile(r"[a-z0-9-]{1,32}")

# How like one of those a name must be to count as misspelt. SLACK_BOT_TOKEN is not.
_LIKENESS = 0.8
_OTHER_PROGRAMS = (
    "RELAY_KEY",
    "RELAY_PROFILE",
    "SLACK_RELAY_TOKEN",
    "SLACK_APP_ID",
    "SLACK_CLIENT_SECRET",
)

_DECIMAL = re.compile(r"[0-9]{1,9}(\.[0-9]{1,6})?")
_FLAGS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(
    ("false", "0", "no", "off"), False
)


@dataclass(frozen=True)
class Unreadable:
    problem: str

    def __bool__(self) -> bool:
        return False


def usable(value: T | Unreadable) -> T:
    if isinstance(value, Unreadable):
        raise NotConfigured(value.problem)
    return value


def if_readable(value: T | Unreadable) -> T | None:
    return None if isinstance(value, Unreadable) else value


class Rate(NamedTuple):
    held: int
    per_second: float


@dataclass(frozen=True)
class Public:
    """Which events anyone may read."""

    everything: bool  # but hooks' and relay's own
    sources: frozenset[str]

    def __bool__(self) -> bool:
        return self.everything or bool(self.sources)


@dataclass(frozen=True)
class Hook:
    id: str
    scheme: str
    secret: str = field(repr=False)
    previous: str = field(default="", repr=False)

    @property
    def secrets(self) -> tuple[str, ...]:
        return (self.secret, self.previous) if self.previous else (self.secret,)


class Access(NamedTuple):
    """The Cloudflare Access application that guards /signin/access."""

    issuer: str
    audience: str
    admins: frozenset[str]


def hook_variable(hook_id: str) -> str:
    return _HOOK + _normal(hook_id)


class Settings:
    def __init__(self, env: Mapping[str, object]) -> None:
        self.problems: dict[str, str] = {}
        self._texts = dict(self._by_name(env))
        read = self._read

        self.slack_signing_secret = self._texts.get("SLACK_SIGNING_SECRET", "")
        self.token = self._texts.get("RELAY_TOKEN", "")
        self.admin_token = self._texts.get("RELAY_ADMIN_TOKEN", "")
        self.identity_key = self._texts.get("RELAY_IDENTITY_KEY", "")
        self.slack_team_id = read("SLACK_TEAM_ID", _team, "")
        self.public = read("RELAY_PUBLIC", _public, "false")
        self.retention_sec = read("RELAY_RETENTION_SEC", _whole(1, 30 * 86_400), "3600")
        self.max_clients = read("RELAY_MAX_CLIENTS", _whole(1, 10_000), "100")
        self.daily_rows = read("RELAY_DAILY_ROWS", _whole(0, 10**11), "60000")
        self.daily_reads = read("RELAY_DAILY_READS", _whole(0, 10**11), "3000000")
        self.max_bytes = read("RELAY_MAX_BYTES", _whole(0, 10**11), "900000000")
        self.write_rate = self._read_rate("RELAY_WRITE_RATE", "20,2")
        self.read_rate = self._read_rate("RELAY_READ_RATE", "120,20")
        self.retry_waits = read("RELAY_RETRY_SCHEDULE", _waits, "5,300,1800,7200,18000,36000,36000")
        self.allow_private_urls = read("RELAY_ALLOW_PRIVATE_URLS", _flag, "false")
        self.payload_days = read("RELAY_PAYLOAD_DAYS", _whole(1, 3650), "14")
        self.event_days = read("RELAY_EVENT_DAYS", _whole(0, 36_500), "0")  # 0 is for good
        self.slack_bells = read("RELAY_SLACK_BELLS", _bell_kinds, MESSAGE)
        self.slack_live = read("RELAY_SLACK_LIVE", _flag, "false")
        self.hooks = self._read_hooks()
        self.access = self._read_access()

        if self.admin_token and self.admin_token == self.token:
            # Or everyone who was given the read token would be an admin.
            self.admin_token = ""
            self.problems["RELAY_ADMIN_TOKEN"] = "RELAY_ADMIN_TOKEN must differ from RELAY_TOKEN."

    def require_identity_key(self) -> str:
        if not self.identity_key:
            raise NotConfigured("Apps and people need the secret RELAY_IDENTITY_KEY to be set.")
        return self.identity_key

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

    def _read_hooks(self) -> dict[str, Hook | Unreadable]:
        hooks: dict[str, Hook | Unreadable] = {}
        for name in sorted(name for name in self._texts if name.startswith(_HOOK)):
            hook_id = name.removeprefix(_HOOK).removesuffix(_PREVIOUS).lower().replace("_", "-")
            if not _SOURCE.fullmatch(hook_id) or hook_id in (OWN_SOURCE, SLACK_SOURCE):
                self.problems[name] = (
                    f"{name} must end in an id of 1 to 32 letters, digits and underscores, "
                    "other than RELAY and SLACK."
                )
            elif not name.endswith(_PREVIOUS):
                hooks[hook_id] = self._read(name, partial(_hook, hook_id), "")
            elif hook := if_readable(hooks.get(hook_id)):
                if previous := if_readable(self._read(name, partial(_previous, hook), "")):
                    hooks[hook_id] = replace(hook, previous=previous)
            elif hook_id not in hooks:
                self.problems[name] = f"{name} is set, but {hook_variable(hook_id)} is not."
        return hooks

    def _read_access(self) -> Access | Unreadable | None:
        local = bool(self.allow_private_urls)
        issuer = self._read("RELAY_ACCESS_ISSUER", partial(_issuer, local=local), "")
        audience = self._texts.get("RELAY_ACCESS_AUDIENCE", "")
        admins = self._read("RELAY_ACCESS_ADMINS", _emails, "")
        if isinstance(issuer, Unreadable):
            return issuer
        if isinstance(admins, Unreadable):
            return admins
        if not (issuer or audience or admins):
            return None
        needs = {
            "RELAY_ACCESS_ISSUER": issuer,
            "RELAY_ACCESS_AUDIENCE": audience,
            "RELAY_IDENTITY_KEY": self.identity_key,
        }
        if unset := next((name for name, value in needs.items() if not value), None):
            self.problems[unset] = f"Signing in by Cloudflare Access needs {unset} to be set."
            return Unreadable(self.problems[unset])
        return Access(issuer, audience, admins)

    def _read_rate(self, name: str, default: str) -> Rate:
        """Nearly every request is limited, so refusing them would shut the admin out too."""
        return if_readable(self._read(name, _rate, default)) or _rate(default)

    def _read(self, name: str, parse: Callable[[str], T], default: str) -> T | Unreadable:
        try:
            return parse(self._texts.get(name, default))
        except ValueError as expected:
            meanwhile = f" Until it is, {_MEANWHILE[name]}." if name in _MEANWHILE else ""
            self.problems[name] = f"{name} must be {expected}.{meanwhile}"
            return Unreadable(self.problems[name])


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


# Each parser raises ValueError, with words that can follow "must be".


def _whole(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (re.fullmatch(r"[0-9]{1,12}", text) and low <= int(text) <= high):
            raise ValueError(
                f"a whole number from {low} to {high}, in digits alone, without commas or a unit"
            )
        return int(text)

    return parse


def _flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise ValueError("true or false")
    return _FLAGS[text.lower()]


def _words(text: str) -> frozenset[str]:
    return frozenset(re.split(r"[\s,]+", text.lower().strip(" ,")))


def _public(text: str) -> Public:
    words = _words(text)
    flags, sources = {_FLAGS[word] for word in words & _FLAGS.keys()}, words - _FLAGS.keys()
    if misspelt := next(filter(_is_nearly_a_flag, sorted(sources)), None):
        raise ValueError(
            f"true, false or a list of sources, and {misspelt} looks like a misspelt flag "
            f"(write {_AS_SOURCE}{misspelt} for a source of that name)"
        )
    sources = frozenset(source.removeprefix(_AS_SOURCE) for source in sources)
    if (False in flags and len(words) > 1) or not all(map(_SOURCE.fullmatch, sources)):
        raise ValueError("true, false or a list of sources, such as shop,gh")
    return Public(True in flags, sources)


def _is_nearly_a_flag(word: str) -> bool:
    """The short flags are a letter away from many real names, so only their anagrams count."""
    is_anagram = any(sorted(word) == sorted(flag) for flag in _FLAGS)
    return is_anagram or bool(get_close_matches(word, ("true", "false"), cutoff=0.75))


def _bell_kinds(text: str) -> frozenset[str]:
    kinds = frozenset(word.removesuffix("s") for word in _words(text))
    if not kinds <= set(BELL_KINDS):
        raise ValueError(f"a list of any of {', '.join(BELL_KINDS)}")
    return kinds


def _hook(hook_id: str, text: str) -> Hook:
    scheme, _, secret = (part.strip() for part in text.partition(":"))
    if scheme.lower() not in HOOK_SCHEMES or not secret:
        raise ValueError(f"a scheme ({', '.join(HOOK_SCHEMES)}), a colon and the secret")
    if scheme.lower() == "standard" and not re.fullmatch(r"(whsec_)?[A-Za-z0-9+/]{16,}=*", secret):
        raise ValueError("standard: and the sender's whole secret, which is whsec_ and base64")
    return Hook(hook_id, scheme.lower(), secret)


def _previous(hook: Hook, text: str) -> str:
    """With or without its scheme."""
    named = text.partition(":")[0].strip().lower() in HOOK_SCHEMES and ":" in text
    previous = _hook(hook.id, text if named else f"{hook.scheme}:{text}")
    if previous.scheme != hook.scheme:
        raise ValueError(f"a secret for {hook.scheme}, as the hook's own is")
    return previous.secret


def _issuer(text: str, *, local: bool) -> str:
    issuer = text.lower().rstrip("/")
    if found := re.fullmatch(r"(?:https://)?([a-z0-9-]+\.cloudflareaccess\.com)", issuer):
        return f"https://{found[1]}"
    if text and not (local and re.fullmatch(r"http://(localhost|127\.0\.0\.1):[0-9]+", issuer)):
        raise ValueError("https://<team>.cloudflareaccess.com")
    return issuer


def _emails(text: str) -> frozenset[str]:
    emails = _words(text.replace(";", ",")) - {""}
    if not all(re.fullmatch(r"[^@<>\"]+@[^@<>\"]+", email) for email in emails):
        raise ValueError("a list of email addresses, with commas")
    return emails


def _team(text: str) -> str:
    if not re.fullmatch(r"([TE][A-Z0-9]+)?", text.upper()):
        raise ValueError("one Slack workspace or organisation id, such as T0123ABCD")
    return text.upper()


def _numbers(text: str) -> list[float]:
    """The numbers in a list such as `20, 2`, or none if any of it is not a number."""
    parts = [part.strip() for part in text.split(",")]
    return [float(part) for part in parts] if all(map(_DECIMAL.fullmatch, parts)) else []


def _rate(text: str) -> Rate:
    match _numbers(text):
        case [held, per_second] if held >= 1 and held.is_integer() and per_second > 0:
            return Rate(int(held), per_second)
    raise ValueError("the size of a burst and then the calls a second, such as 20,2")


def _waits(text: str) -> tuple[int, ...]:
    if not 1 <= len(seconds := _numbers(text)) <= 20:
        raise ValueError("1 to 20 waits in seconds, such as 5,300,1800")
    return tuple(round(wait * SECOND) for wait in seconds)
