"""Which relay a command talks to, and with which secret.

Flags win, then the environment, this folder's running relay, and the default profile. A secret
goes only to the relay that it was given for:

- A profile's token goes to that profile's URL. If --profile or RELAY_PROFILE picks a profile, no
  token or key from the environment is sent in its place.
- A folder's secrets go to that folder's `relay dev`.
- Where the environment names a relay, its secrets go to that one alone.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import httpx

from relay_cli import profiles
from relay_cli.profiles import Profile
from relay_cli.project import address, variables
from relay_cli.project.folder import Project
from relay_client import Misconfigured, Unreachable
from relay_client.network import tidy_url

_URLS = ("RELAY_URL", "SLACK_RELAY_URL")
_READ_FIRST = ("RELAY_TOKEN", "SLACK_RELAY_TOKEN", "RELAY_ADMIN_TOKEN")
_ADMIN_FIRST = ("RELAY_ADMIN_TOKEN", "RELAY_TOKEN", "SLACK_RELAY_TOKEN")


class Flags(NamedTuple):
    url: str | None = None
    token: str | None = None
    profile: str | None = None


@dataclass(frozen=True)
class Found:
    """A URL or a secret, and where it came from in words that a message can use."""

    value: str = field(repr=False)
    origin: str


def from_environment(*names: str) -> str:
    """The value of the first of these variables that is set, or else an empty string."""
    found = _first_variable(*names)
    return found.value if found else ""


def overriding_variables() -> list[str]:
    """The variables that are set, and would win over the default profile."""
    return [name for name in (*_URLS, *_READ_FIRST) if from_environment(name)]


def picked_name(given: str | None) -> str | None:
    """The name of the profile that --profile, or else RELAY_PROFILE, picks."""
    name = given or from_environment("RELAY_PROFILE")
    return profiles.tidy_name(name) if name else None


def named_url(flags: Flags) -> str | None:
    """The URL that a flag or a variable asks for. It is never this folder's or the default one."""
    found, _ = _named(flags)
    return found.value if found else None


def host_of(url: str) -> str:
    return httpx.URL(url).netloc.decode()


@dataclass(frozen=True)
class Target:
    url: str
    url_from: str
    given_token: str | None = field(repr=False)
    is_dev: bool  # whether it is the `relay dev` that runs in this folder
    picked: Profile | None  # by --profile or RELAY_PROFILE

    @classmethod
    def find(cls, flags: Flags) -> "Target":
        dev_url = address.find(Path.cwd())
        found, picked = _named(flags)
        if not found and dev_url:
            found = Found(dev_url, "this folder's `relay dev`")
        if not found:
            found = _url_of(_default_profile())
        if not found:
            raise _no_relay()
        is_dev = bool(dev_url and _is_same(found.value, dev_url))
        return cls(found.value, found.origin, flags.token, is_dev, picked)

    @property
    def host(self) -> str:
        return host_of(self.url)

    def setting(self, *names: str) -> str:
        """The first of these that is set for this relay, in the environment or this folder."""
        found = self._variable(*names) or self._in_folder(*names)
        return found.value if found else ""

    def credential(self, *, admin: bool, saved: bool = True) -> Found | None:
        """The token to send. Without `saved`, never the default profile's."""
        if self.given_token:
            return Found(self.given_token, "--token")
        if self.picked:
            return self._token_of(self.picked)
        names = _ADMIN_FIRST if admin else _READ_FIRST
        found = self._variable(*names) or self._in_folder(*names)
        if saved and not found:
            return self._token_of(_default_profile())
        return found

    def token(self, *, admin: bool) -> str:
        found = self.credential(admin=admin)
        return found.value if found else ""

    def tokens(self) -> dict[str, str]:
        """Every token at hand for this relay, by where it came from."""
        chosen = self.credential(admin=False)
        settings = {name: self.setting(name) for name in _READ_FIRST if self.setting(name)}
        if chosen is None:
            return settings
        is_from_a_setting = (
            not (self.given_token or self.picked) and chosen.value in settings.values()
        )
        return settings if is_from_a_setting else {chosen.origin: chosen.value}

    def app_credentials(self) -> tuple[str, str]:
        """RELAY_APP and RELAY_KEY. Each is empty if it is unset, or is not for this relay."""
        if self.picked or self._other_relay("RELAY_KEY"):
            return "", ""
        return from_environment("RELAY_APP").lower(), from_environment("RELAY_KEY")

    def withheld(self, *names: str) -> str:
        """A sentence on the first of these variables that is set, but for another relay."""
        for name in names:
            if from_environment(name) and (other := self._other_relay(name)):
                return f"{name} goes with {other.origin}, so it is not used for {self.host}."
        return ""

    def missing_credential(self, *, admin: bool) -> Misconfigured:
        names = _ADMIN_FIRST if admin else _READ_FIRST
        if withheld := self.withheld(*names, "RELAY_KEY"):
            return Misconfigured(f"This needs a token. {withheld} Give --token or --profile.")
        if empty := [name for name in names if name in os.environ]:
            return Misconfigured(f"This needs a token, and {empty[0]} is set but empty.")
        advice = f"This needs a token. Run `relay login`, give --token or set {names[0]}."
        if any(self.app_credentials()) and not all(self.app_credentials()) and not admin:
            advice += " To sign as an app instead, set both RELAY_APP and RELAY_KEY."
        return Misconfigured(advice)

    def _variable(self, *names: str) -> Found | None:
        for name in names:
            found = _first_variable(name)
            if found and not self._other_relay(name):
                return found
        return None

    def _other_relay(self, variable: str) -> Found | None:
        """The relay that the environment names for one of its secrets, unless it is this one."""
        if variable == "SLACK_RELAY_TOKEN":
            named = _first_variable("SLACK_RELAY_URL", "RELAY_URL")
        else:
            named = _first_variable(*_URLS)
        if not named and (name := picked_name(None)):
            named = _url_of(profiles.load().get(name))
        with suppress(Misconfigured):  # A URL that cannot be read is not this relay's.
            if named and _is_same(tidy_url(named.value), self.url):
                return None
        return named

    def _in_folder(self, *names: str) -> Found | None:
        if not self.is_dev:
            return None
        settings = variables.read(Project(Path.cwd()))
        for name in names:
            if settings.get(name):
                return Found(str(settings[name]).strip(), f"{name} in this folder")
        return None

    def _token_of(self, profile: Profile | None) -> Found | None:
        if profile and _is_same(profile.url, self.url):
            return Found(profile.token, f"the profile {profile.name}")
        return None


def _named(flags: Flags) -> tuple[Found | None, Profile | None]:
    """The URL that a flag or a variable asks for, and the picked profile if it is for that URL."""
    name = picked_name(flags.profile)
    picked = profiles.named(name) if name else None
    if flags.url or flags.profile:
        url = Found(flags.url, "--url") if flags.url else None
    else:
        url = _first_variable(*_URLS)
    if url is None:
        return _url_of(picked), picked
    url = Found(tidy_url(url.value), url.origin)
    if picked is None or _is_same(picked.url, url.value):
        return url, picked
    if flags.url and not flags.profile:
        return url, None  # The flag beats RELAY_PROFILE.
    profile_from = "--profile" if flags.profile else "RELAY_PROFILE"
    raise Misconfigured(
        f"{url.origin} names {url.value}, but {profile_from} names the profile {picked.name}, "
        f"which is {picked.url}. Give only one of them."
    )


def _first_variable(*names: str) -> Found | None:
    for name in names:
        value = os.environ.get(name, "").strip()
        if value:
            return Found(value, name)
    return None


def _default_profile() -> Profile | None:
    return profiles.load().get(profiles.DEFAULT)


def _url_of(profile: Profile | None) -> Found | None:
    return Found(profile.url, f"the profile {profile.name}") if profile else None


def _is_same(one: str, other: str) -> bool:
    def by_address(url: str) -> str:
        return url.replace("//localhost:", "//127.0.0.1:")

    return by_address(one) == by_address(other)


def _no_relay() -> Misconfigured | Unreachable:
    if (Path.cwd() / address.STATE).is_dir():
        return Unreachable("This folder's relay is not running. Run `relay dev`, or give --url.")
    if saved := profiles.load():
        return Misconfigured(f"No relay is named. Give --profile, one of {', '.join(saved)}.")
    return Misconfigured(
        "No relay is named. Run `relay login URL` or `relay dev`, give --url, or set RELAY_URL."
    )
