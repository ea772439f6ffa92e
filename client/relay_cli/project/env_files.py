""".dev.vars and .env, chosen and expanded as wrangler does it.

https://developers.cloudflare.com/workers/local-development/environment-variables/
"""

import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from relay_client import Misconfigured

DEV_VARS = ".dev.vars"
DOT_ENV = (".env", ".env.local")  # The second overrides the first.

# python-dotenv's own expansion differs: it knows only braces, and reads the environment too.
_REFERENCE = re.compile(
    r"""
    \\\$                                        # an escaped dollar sign
    | \$\{ (?P<braced>[^{}]+?)                  # ${NAME}
        (?: :? (?P<operator>[-+]) (?P<other>[^{}]*) )?  # ${NAME:-if unset} or ${NAME:+if set}
      \}
    | \$ (?P<bare>[A-Za-z_][A-Za-z0-9_]*)       # $NAME
    """,
    re.VERBOSE,
)


def dot_env_files(folder: Path) -> list[Path]:
    # A folder named .env is a virtualenv.
    return [folder / name for name in DOT_ENV if (folder / name).is_file()]


def in_use(folder: Path) -> list[Path]:
    if (folder / DEV_VARS).exists():
        return [folder / DEV_VARS]
    turned_off = os.environ.get("CLOUDFLARE_LOAD_DEV_VARS_FROM_DOT_ENV", "").lower() == "false"
    return [] if turned_off else dot_env_files(folder)


def for_secrets(folder: Path) -> Path:
    """The file to add secrets to. Beside a .env, that is .env.local.

    A new .dev.vars would hide .env, and .env itself is often committed.
    """
    uses_dot_env = any(path.name in DOT_ENV for path in in_use(folder))
    return folder / (DOT_ENV[-1] if uses_dot_env else DEV_VARS)


def read(paths: Sequence[Path]) -> dict[str, str]:
    """The variables that these files set. References are expanded only in .env and .env.local."""
    values = {name: value for path in paths for name, value in _assignments(path)}
    if not any(path.name in DOT_ENV for path in paths):
        return values
    expanded: dict[str, str] = {}
    for name, value in values.items():
        expanded[name] = _REFERENCE.sub(lambda found: _expand(found, expanded), value)
    return expanded


def names_in(path: Path) -> list[str]:
    """The names that a file sets. It never fails, since an unused file may hold anything."""
    try:
        return [binding.key for binding in _bindings(path) if binding.key]
    except (Misconfigured, OSError):
        return []


def text_of(path: Path) -> str:
    return decoded(path.name, path.read_bytes() if path.exists() else b"")


def decoded(name: str, content: bytes) -> str:
    """Decode UTF-8, or the UTF-16 and byte order marks that Windows programs write."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise Misconfigured(f"{name} is not UTF-8 text. Save it as that.") from None


def assignment(path: Path, name: str, value: str) -> str:
    """A line for that file. `value` is one line, without a single quote or a backslash."""
    if not re.fullmatch(r"[\w:+/=.-]*", value):
        if path.name in DOT_ENV:  # where $ starts a reference, even in quotes
            value = value.replace("$", "\\$")
        value = f"'{value}'"
    return f"{name}={value}\n"


def remove(path: Path, is_unwanted: Callable[[str], bool]) -> None:
    """Removes the lines that set those names, and keeps the rest as they are."""
    bindings = list(parse_stream(io.StringIO(text_of(path), newline="")))
    kept = [binding for binding in bindings if not (binding.key and is_unwanted(binding.key))]
    if kept != bindings:
        path.write_bytes("".join(binding.original.string for binding in kept).encode())


def _bindings(path: Path) -> Iterator[Binding]:
    return parse_stream(io.StringIO(text_of(path), newline=None))


def _assignments(path: Path) -> Iterator[tuple[str, str]]:
    for binding in _bindings(path):
        if binding.error or (binding.key and binding.value is None):
            # python-dotenv counts the blank lines above a line as its start.
            blank_lines = len(binding.original.string) - len(binding.original.string.lstrip("\n"))
            line = binding.original.line + blank_lines
            raise Misconfigured(f"Line {line} of {path.name} must look like NAME=value.")
        if binding.key:
            yield binding.key, binding.value or ""


def _expand(reference: re.Match[str], earlier: Mapping[str, str]) -> str:
    name = reference["braced"] or reference["bare"]
    if not name:
        return "$"  # It was escaped.
    value = earlier.get(name, "")
    other = reference["other"] or ""
    if reference["operator"] == "+":
        return other if value else ""
    return value or other
