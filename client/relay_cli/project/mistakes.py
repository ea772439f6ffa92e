"""Settings that are written where wrangler does not look, and so never reach the Worker."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from relay.base import settings
from relay_cli.project import env_files, variables


def outside_vars(config: Mapping[str, Any]) -> list[str]:
    """A line above [vars] belongs to whichever table comes before it, or to none."""
    sentences = []
    for table, name in _keys(config, ()):
        if settings.meant_by(name):
            place = f"under [{table}]" if table else "at the top"
            sentences.append(
                f"{name} is {place} in wrangler.toml, where it is ignored. "
                "Move it below the line [vars]."
            )
    return sentences


def hooks_among_vars(config: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} is under [vars], where git and Cloudflare's dashboard show its secret. Remove it, "
        "deploy, and run `relay hooks add`."
        for name in config.get("vars", {})
        if variables.is_hook(variables.capitals(name))
    ]


def hidden_by_dev_vars(folder: Path) -> list[str]:
    dev_vars = folder / env_files.DEV_VARS
    if not dev_vars.exists():
        return []
    return [
        f"{name} in {path.name} is ignored, because {dev_vars.name} exists. Move it there."
        for path in env_files.dot_env_files(folder)
        for name in _settings_among(env_files.names_in(path), but=env_files.names_in(dev_vars))
    ]


def never_deployed(folder: Path, config: Mapping[str, Any]) -> list[str]:
    """Secrets, which hooks are too, are left out, since they do not belong under [vars]."""
    return [
        f"{name} is in {path.name}, which a deploy leaves out. To deploy it, put it under [vars] "
        "in wrangler.toml."
        for path in env_files.dot_env_files(folder)
        for name in _settings_among(
            env_files.names_in(path), but=[*config.get("vars", {}), *settings.SECRETS]
        )
        if not variables.is_hook(variables.capitals(name))
    ]


def _settings_among(names: Iterable[str], but: Iterable[str]) -> list[str]:
    """The names that mean a setting of relay's, even if misspelt, which none in `but` means."""
    unwanted = {None, *map(settings.meant_by, but)}
    return [name for name in names if settings.meant_by(name) not in unwanted]


def _keys(value: object, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each key outside the tables of variables, as its table's dotted name and its own."""
    match path, value:
        case (("vars",) | ("env", _, "vars") | ("previews", "vars"), _):
            pass
        case _, list(items):
            for item in items:
                yield from _keys(item, path)
        case _, dict(table):
            for name, inner in table.items():
                yield ".".join(path), name
                yield from _keys(inner, (*path, name))
