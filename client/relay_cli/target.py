"""Which relay a command talks to, and with which secret.

Flags win, then the environment, this folder's running relay, and the default profile. A secret
goes only to the relay that it was given for:

- A profile's token goes to that profile's URL, and a picked profile sends no other.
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
    value: str = field(repr=False)
    origin: str


def from_environment(*names: str) -> str:
    found = _first_variable(*names)
    return found.value if found else ""


def overriding_variables() -> list[str]:
    return [name for name in (*_URLS, *_READ_FIRST) if from_environment(name)]


def picked_name(given: str | None) -> str | None:
    name = given or from_environment("RELAY_PROFILE")
    return profiles.tidy_name(name) if name else None


def named_url(flags: Flags) -> str | None:
    """Only a relay that was asked for: neither this folder's, nor the default profile's."""
    found, _ = _named(flags)
    return found.value if found else None


def host_of(url: str) -> str:
    return httpx.URL(url).netloc.decode()


@dataclass(frozen=True)
class Target:
    url: str
    url_from: str
    given_token: str | None = field(repr=False)
    is_dev: bool
    picked: Profile | None

    @classmethod
    def find(cls, flags: Flags) -> "Target":
        dev, (named, picked) = address.find(Path.cwd()), _named(flags)
        found = (
            named
            or (Found(dev, "this folder's `relay dev`") if dev else None)
            or _url_of(profiles.load().get(profiles.DEFAULT))
        )
        if not found:
            raise _no_relay()
        is_dev = bool(dev and _is_same(found.value, dev))
        return cls(found.value, found.origin, flags.token, is_dev, picked)

    @property
    def host(self) -> str:
        return host_of(self.url)

    def setting(self, *names: str) -> str:
        found = self._variable(*names) or self._in_folder(*names)
        return found.value if found else ""

    def credential(self, *, admin: bool, saved: bool = True) -> Found | None:
        """The token to send. Without `saved`, never the default profile's."""
        if self.given_token:
            return Found(self.given_token, "--token")
        if self.picked:
            return self._token_of(self.picked)
        names = _ADMIN_FIRST if admin else _READ_FIRST
        return (
            self._variable(*names)
            or self._in_folder(*names)
            or (self._token_of(profiles.load().get(profiles.DEFAULT)) if saved else None)
        )

    def token(self, *, admin: bool) -> str:
        found = self.credential(admin=admin)
        return found.value if found else ""

    def tokens(self) -> dict[str, str]:
        """Every token at hand for this relay, by where it came from."""
        first = self.credential(admin=False)
        settings = {name: self.setting(name) for name in _READ_FIRST if self.setting(name)}
        if first and (self.given_token or self.picked or first.value not in settings.values()):
            return {first.origin: first.value}
        return settings

    def app_credentials(self) -> tuple[str, str]:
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
        set_here = (name for name in names if from_environment(name))
        return _first_variable(*(name for name in set_here if not self._other_relay(name)))

    def _other_relay(self, variable: str) -> Found | None:
        """The relay that the environment names for one of its secrets, unless it is this one."""
        urls = _URLS[::-1] if variable == "SLACK_RELAY_TOKEN" else _URLS
        named = _first_variable(*urls)
        if not named and (name := picked_name(None)):
            named = _url_of(profiles.load().get(name))
        with suppress(Misconfigured):
            return None if not named or _is_same(tidy_url(named.value), self.url) else named
        return named

    def _in_folder(self, *names: str) -> Found | None:
        local = variables.read(Project(Path.cwd())) if self.is_dev else {}
        name = next((name for name in names if local.get(name)), None)
        return Found(str(local[name]).strip(), f"{name} in this folder") if name else None

    def _token_of(self, profile: Profile | None) -> Found | None:
        if profile and _is_same(profile.url, self.url):
            return Found(profile.token, f"the profile {profile.name}")
        return None


def _named(flags: Flags) -> tuple[Found | None, Profile | None]:
    """The relay that was asked for, and the picked profile if that is its."""
    name = picked_name(flags.profile)
    picked = profiles.named(name) if name else None
    if flags.url or flags.profile:
        url, profile_from = Found(flags.url, "--url") if flags.url else None, "--profile"
    else:
        url, profile_from = _first_variable(*_URLS), "RELAY_PROFILE"
    if url is None:
        return _url_of(picked), picked
    url = Found(tidy_url(url.value), url.origin)
    if picked is None or _is_same(picked.url, url.value):
        return url, picked
    if flags.url and not flags.profile:
        return url, None  # The flag beats RELAY_PROFILE.
    raise Misconfigured(
        f"{url.origin} names {url.value}, but {profile_from} names the profile {picked.name}, "
        f"which is {picked.url}. Give only one of them."
    )


def _first_variable(*names: str) -> Found | None:
    found = (Found(os.environ.get(name, "").strip(), name) for name in names)
    return next((each for each in found if each.value), None)


def _url_of(profile: Profile | None) -> Found | None:
    return Found(profile.url, f"the profile {profile.name}") if profile else None


def _is_same(one: str, other: str) -> bool:
    return len({url.replace("//localhost:", "//127.0.0.1:") for url in (one, other)}) == 1


def _no_relay() -> Misconfigured | Unreachable:
    if (Path.cwd() / address.STATE).is_dir():
        return Unreachable("This folder's relay is not running. Run `relay dev`, or give --url.")
    if saved := profiles.load():
        return Misconfigured(f"No relay is named. Give --profile, one of {', '.join(saved)}.")
    return Misconfigured(
        "No relay is named. Run `relay login URL` or `relay dev`, give --url, or set RELAY_URL."
    )
