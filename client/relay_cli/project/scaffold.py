"""Writes a deployable folder, and brings relay's own files in one up to date."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import relay
from relay_cli.project import requirements
from relay_client import Misconfigured, RelayError

# A wheel carries these files as data, laid out as they are in a clone.
_PACKAGE = Path(__file__).parents[1]
TEMPLATE = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent.parent

ENTRY = "src/entry.py"
# The digest of each file as relay wrote it, so that an upgrade can tell it from the user's own.
RECORD = "src/relay-files.json"

_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")

Files = Mapping[str, bytes]


def worker_name(folder: Path, given: str | None) -> str:
    """The given name, or else the folder's with only what Cloudflare allows in a name."""
    if given is None:
        original = folder.resolve().name
        letters = unicodedata.normalize("NFKD", original).lower()
        unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
        name = re.sub(r"[^a-z0-9]+", "-", unaccented).strip("-")
    else:
        original = given
        name = given.strip().lower()
    if not _NAME.fullmatch(name):
        raise Misconfigured(
            f"{original!r} cannot name a Worker: give --name with 1 to 63 lowercase letters, "
            "digits and inner hyphens."
        )
    return name


def create(folder: Path, name: str, *, force: bool) -> None:
    files = {**_configuration(name), **_with_record(_source())}
    existing = [path for path in files if (folder / path).exists()]
    if existing and not force:
        advice = "use --upgrade" if "wrangler.toml" in existing else "name an empty folder"
        raise RelayError(
            f"{folder} already has {_some(existing)}, so nothing was written: "
            f"{advice}, or --force to replace them."
        )
    _write_all(folder, files)


def upgrade(folder: Path, *, force: bool) -> list[str]:
    """Replace relay's own files under src/, and return what is left for the user to do."""
    if not (folder / "wrangler.toml").is_file():
        raise Misconfigured(
            f"{folder} has no wrangler.toml, the only form that relay reads: "
            "convert yours to TOML, or run `relay init` without --upgrade."
        )
    main = Path(requirements.read(folder / "wrangler.toml").get("main", ENTRY))
    if main.parent != Path("src"):
        raise Misconfigured(f"relay's files go in src/, so move {main} there and change `main`.")
    source, recorded = _source(), _read_record(folder)

    def edited(path: str) -> bool:
        if not (folder / path).is_file():
            return False
        # It is relay's own if it is as an earlier version wrote it, or as this one would.
        ours = (recorded.get(path), _digest(source.get(path, b"")))
        return _digest((folder / path).read_bytes()) not in ours

    files = dict(_with_record(source))
    todo = list(requirements.missing_from(folder, TEMPLATE))
    if main != Path(ENTRY) or edited(ENTRY):
        del files[ENTRY]
        todo.append(f"{main} is your own, and was kept. It must export Relay and call serve().")
    changed = [path for path in source if path != ENTRY and edited(path)]
    if changed and not force:
        raise RelayError(
            f"You have changed {_some(changed)}, so nothing was written: --force replaces them."
        )
    dropped = [path for path in recorded if path not in source and not edited(path)]
    _write_all(folder, files)
    for path in dropped:
        (folder / path).unlink(missing_ok=True)
    return todo


def _source() -> Files:
    files = {ENTRY: (TEMPLATE / ENTRY).read_bytes()}
    for package in (Path(relay.__file__).parent, TEMPLATE / "src/durable"):
        for path in sorted(package.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[f"src/{path.relative_to(package.parent).as_posix()}"] = path.read_bytes()
    return files


def _configuration(name: str) -> Files:
    templates = {
        "wrangler.toml": "wrangler.toml",
        "package.json": "package.json",
        "pyproject.toml": "scaffold/pyproject.toml",
        "README.md": "scaffold/README.md",
        ".gitignore": "scaffold/gitignore",
    }
    # The name in a TOML file, in package.json, or in the README's title.
    own_name = re.compile(r'^(name = "| +"name": "|# )relay\b', re.MULTILINE)
    return {
        path: own_name.sub(rf"\g<1>{name}", (TEMPLATE / source).read_text("utf-8"), 1).encode()
        for path, source in templates.items()
    }


def _digest(content: bytes) -> str:
    """Line endings do not count, since git may change them on Windows."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _with_record(source: Files) -> Files:
    record = json.dumps({path: _digest(content) for path, content in source.items()}, indent=2)
    return {**source, RECORD: f"{record}\n".encode()}


def _read_record(folder: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        record = dict(json.loads((folder / RECORD).read_bytes()))
        # An upgrade deletes files that the record names, so it must not lead outside src/.
        return {path: digest for path, digest in record.items() if _is_in_src(path)}
    return {}


def _is_in_src(path: str) -> bool:
    return path.startswith("src/") and ".." not in Path(path).parts


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - 8} more" if len(paths) > 8 else ""
    return ", ".join(paths[:8]) + more


def _write_all(folder: Path, files: Files) -> None:
    """Write every file or none. Each is drafted beside its place before any is moved in."""
    new_folders: list[Path] = []
    drafts: dict[Path, Path] = {}
    try:
        for name, content in files.items():
            path = folder / name
            for parent in reversed(path.parents):
                if not parent.is_dir():
                    parent.mkdir()
                    new_folders.append(parent)
            if path.is_dir():
                raise IsADirectoryError(0, "it is a folder", str(path))
            drafts[path] = path.with_name(f".{path.name}.new")
            drafts[path].write_bytes(content)
    except OSError as error:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
        for new_folder in reversed(new_folders):
            with suppress(OSError):
                new_folder.rmdir()
        raise RelayError(
            f"Cannot write {error.filename or folder} ({error.strerror}), so nothing was written: "
            "choose another folder."
        ) from None
    for path, draft in drafts.items():
        draft.replace(path)
