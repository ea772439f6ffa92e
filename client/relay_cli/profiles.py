"""Saved sign-ins: a TOML file with a table for each, which only its owner can read."""

import os
import re
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from platformdirs import user_config_path

from relay_cli.project.env_files import decoded
from relay_client import Misconfigured
from relay_client.network import tidy_url

DEFAULT = "default"
_KEYS = ("url", "token")


@dataclass(frozen=True)
class Profile:
    name: str
    url: str
    token: str = field(repr=False)


def path() -> Path:
    folder = os.environ.get("RELAY_CONFIG_DIR") or user_config_path("relay")
    return Path(folder).expanduser() / "profiles.toml"


def tidy_name(typed: str) -> str:
    name = typed.strip().lower()
    if not re.fullmatch(r"[a-z0-9_-]{1,32}", name):
        raise Misconfigured("A profile's name must be 1 to 32 letters, digits, _ and -.")
    return name


def load() -> dict[str, Profile]:
    return _parse(_text())


def named(name: str) -> Profile:
    saved = load()
    if name not in saved:
        others = f"The profiles are {', '.join(saved)}." if saved else "`relay login` saves one."
        raise Misconfigured(f"There is no profile {name}. {others}")
    return saved[name]


def save(profile: Profile) -> None:
    _replace(profile.name, {"url": profile.url, "token": profile.token})


def remove(name: str) -> None:
    _replace(name, None)


def _text() -> str:
    try:
        return re.sub(r"\r\n?", "\n", decoded(str(path()), path().read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise Misconfigured(f"Cannot read {path()}: {error.strerror}.") from None


def _parse(text: str) -> dict[str, Profile]:
    try:
        tables = tomllib.loads(text + "\n")  # so that a fault in the last line has a number too
    except tomllib.TOMLDecodeError as error:
        raise Misconfigured(
            f'{path()} is not TOML: {error}. Its lines look like [name] and url = "https://…".'
        ) from None
    profiles: dict[str, Profile] = {}
    for heading, table in tables.items():
        with _naming_the_line(text, heading):
            if not isinstance(table, dict):
                raise Misconfigured(f"It must come under a heading, such as [{DEFAULT}].")
            name = tidy_name(heading)
            if name in profiles:
                raise Misconfigured(f"The profile {name} is there twice.")
        values: dict[str, str] = {}
        for written_key, value in table.items():
            with _naming_the_line(text, heading, written_key):
                key = written_key.lower()
                if key not in _KEYS or key in values:
                    raise Misconfigured("A profile has one url, one token, and nothing else.")
                values[key] = _value(key, value)
        with _naming_the_line(text, heading):
            for key in _KEYS:
                if key not in values:
                    raise Misconfigured(f"The profile {name} has no {key}.")
        profiles[name] = Profile(name, **values)
    return profiles


@contextmanager
def _naming_the_line(text: str, *keys: str) -> Iterator[None]:
    """Add to a mistake the line on which these keys, a heading and perhaps one under it, stand."""
    try:
        yield
    except Misconfigured as mistake:
        raise Misconfigured(f"Line {_line_of(text, *keys)} of {path()}: {mistake}") from None


def _value(key: str, value: object) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise Misconfigured(f"The {key} must be text in quotes, and not empty.")
    if key == "url":
        return tidy_url(value)
    if not (value.strip().isascii() and value.strip().isprintable()):
        raise Misconfigured("The token must be one line of ASCII. Copy it again.")
    return value.strip()


def _line_of(text: str, *keys: str) -> int:
    """tomllib keeps no positions, so this finds the shortest start of the text with these keys."""
    lines = text.split("\n")
    for number in range(1, len(lines)):
        try:
            found = tomllib.loads("\n".join(lines[:number]))
            for key in keys:
                found = found[key]
        except (tomllib.TOMLDecodeError, KeyError):
            continue
        return number
    return len(lines)


def _replace(name: str, values: dict[str, str] | None) -> None:
    """Write one profile, or remove it. The others stay as they were, with their comments."""
    import tomlkit  # It is slow to import, and most commands do not need it.

    file = path().resolve()  # so that a symlink survives
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(file.with_name(f".{file.name}.lock")):
        text = _text()
        _parse(text)  # A file with a mistake is reported, and not rewritten.
        document = tomlkit.parse(text)
        heading = next((each for each in document if tidy_name(each) == name), name)
        if values:
            document[heading] = values
        else:
            document.pop(heading, None)
        handle, draft = tempfile.mkstemp(dir=file.parent)  # which has mode 600 from the start
        try:
            with os.fdopen(handle, "w", encoding="utf-8") as stream:
                stream.write(document.as_string())
            Path(draft).replace(file)
        finally:
            Path(draft).unlink(missing_ok=True)
