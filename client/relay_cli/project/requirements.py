"""What a folder's own configuration lacks for this version of relay, as text to paste."""

import json
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Document = dict[str, Any]


def read(path: Path, parse: Callable[[str], Any] = tomllib.loads) -> Document:
    """An absent or unreadable file reads as empty, so all of it is reported as missing."""
    try:
        return dict(parse(path.read_text("utf-8-sig")))
    except (OSError, ValueError, TypeError):
        return {}


def missing_from(folder: Path, template: Path) -> Iterator[str]:
    theirs = read(folder / "wrangler.toml")
    # Each paragraph of the template is valid TOML by itself, and so can be pasted as it is.
    for paragraph in (template / "wrangler.toml").read_text("utf-8").split("\n\n"):
        if not all(_is_met(key, need, theirs) for key, need in tomllib.loads(paragraph).items()):
            yield f"wrangler.toml needs:\n{paragraph.strip()}"

    need = read(template / "scaffold/pyproject.toml")["project"]["dependencies"]
    if not _covers(read(folder / "pyproject.toml"), {"project": {"dependencies": need}}):
        yield f"pyproject.toml needs, under [project]:\ndependencies = {json.dumps(need)}"

    theirs = read(folder / "package.json", json.loads)
    for key, need in read(template / "package.json", json.loads).items():
        if isinstance(need, dict) and not _covers(theirs.get(key), need):
            yield f'package.json needs:\n"{key}": {json.dumps(need)}'


def _is_met(key: str, need: Any, theirs: Document) -> bool:
    match key:
        case "name" | "main" | "vars":  # which are the user's to choose
            return True
        case "compatibility_date":
            return bool(str(theirs.get(key, "")) >= need)
        case "migrations":  # The tag is the user's to choose, and [exports] can stand in for them.
            untagged = [{k: value for k, value in step.items() if k != "tag"} for step in need]
            return _covers(theirs.get(key), untagged) or "Relay" in theirs.get("exports", {})
    return _covers(theirs.get(key), need)


def _covers(have: object, need: object) -> bool:
    """Whether `have` holds all that `need` does, at any depth. It may hold more."""
    if isinstance(need, dict) and isinstance(have, dict):
        return all(_covers(have.get(key), value) for key, value in need.items())
    if isinstance(need, list) and isinstance(have, list):
        return all(any(_covers(item, wanted) for item in have) for wanted in need)
    return have == need
