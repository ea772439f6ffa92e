"""The local relay's settings: the environment, then .dev.vars or .env, then wrangler.toml."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from relay.base import settings
from relay_cli.project import env_files
from relay_cli.project.folder import Project

T = TypeVar("T")


def fresh_secrets() -> dict[str, str]:
    return {name: secrets.token_hex(32) for name in settings.SECRETS}


def is_hook(name: str) -> bool:
    return name.startswith(settings.hook_variable(""))


def is_setting(name: str) -> bool:
    return name in settings.NAMES or is_hook(name)


def capitals(name: str) -> str:
    return name.upper().replace("-", "_")


def in_environment() -> dict[str, str]:
    return in_capitals(
        {name: value for name, value in os.environ.items() if value and is_setting(name)}
    )


def in_files(folder: Path) -> dict[str, str]:
    return in_capitals(env_files.read(env_files.in_use(folder)))


def in_capitals(values: Mapping[str, T]) -> dict[str, T]:
    """relay reads its names in any case. With one spelling, one file can override another."""
    respelt: dict[str, T] = {}
    for name, value in values.items():
        proper = capitals(name)
        if not is_setting(proper):
            respelt[name] = value
        elif name == proper or proper not in values:  # The documented spelling wins.
            respelt[proper] = value
    return respelt


def read(project: Project) -> dict[str, object]:
    return {
        "RELAY_ALLOW_PRIVATE_URLS": True,  # so that it can deliver to a server on this machine
        **in_capitals(project.config.get("vars", {})),
        **{name: value for name, value in in_files(project.folder).items() if value},
        **in_environment(),
    }


def generate_missing(project: Project) -> tuple[list[str], Path]:
    """Make and save the secrets that are set nowhere, and return their names and their file.

    A secret that is left empty, as in `NAME=`, counts as set.
    """
    named = read(project).keys() | in_files(project.folder).keys()
    missing = {name: value for name, value in fresh_secrets().items() if name not in named}
    if missing:
        save(project.folder, missing)
    return list(missing), env_files.for_secrets(project.folder)


def save(folder: Path, values: Mapping[str, str]) -> None:
    """Adds secrets to the file that `relay dev` reads, where git will not see them."""
    path, ignore = env_files.for_secrets(folder), folder / ".gitignore"
    if path.name not in env_files.text_of(ignore).split():
        _append(ignore, f"{path.name}\n")
    path.touch(0o600)
    _append(path, "".join(env_files.assignment(path, *pair) for pair in values.items()))


def _append(path: Path, lines: str) -> None:
    text = env_files.text_of(path)
    if text and not text.endswith("\n"):
        text += "\n"
    path.write_bytes((text + lines).encode())
