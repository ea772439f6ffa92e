"""A Worker's folder, read as wrangler reads it."""

import importlib.util
import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from relay_client import Misconfigured

# What wrangler uploads when no rule says more.
DEFAULT_GLOBS = ("**/*.py", "**/*.txt", "**/*.html", "**/*.sql", "**/*.bin", "**/*.wasm")
# What pywrangler would vendor. The command depends on the same versions, so they are at hand.
WORKER_PACKAGES = ("workers", "jinja2", "markupsafe", "cronsim", "tzdata")
_NATIVE = (".so", ".pyd")  # built for this machine, so Pyodide cannot load them
_MEND = "`relay init . --upgrade` prints what to add."


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.config = tomllib.loads((folder / "wrangler.toml").read_text("utf-8-sig"))
        except FileNotFoundError:
            raise Misconfigured(
                "There is no wrangler.toml here. Run this in a folder that `relay init` wrote."
            ) from None
        except ValueError as error:
            raise Misconfigured(f"wrangler.toml cannot be read: {error}.") from None
        self.main: Path = folder / self.config.get("main", "")
        if self.main.suffix != ".py" or not self.main.is_file():
            raise Misconfigured("`main` in wrangler.toml must name the Worker's Python file.")
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", str(self.config.get("compatibility_date"))):
            raise Misconfigured('wrangler.toml needs a compatibility_date, such as "2026-12-01".')
        bindings = self.config.get("durable_objects", {}).get("bindings", [])
        if {"name": "RELAY", "class_name": "Relay"} not in bindings:
            raise Misconfigured(f"wrangler.toml does not bind RELAY to the class Relay. {_MEND}")

    def uploaded_files(self) -> dict[str, Path]:
        """The files that a deploy would upload, by the path under which Python finds each.

        It raises if the rules leave out a file that relay serves, since the deployed page would
        lack it.
        """
        rules = self.config.get("rules", [])
        globs = [*DEFAULT_GLOBS, *(glob for rule in rules for glob in rule.get("globs", []))]
        present = _files_in(self.main.parent)
        own = {
            name: path
            for name, path in present.items()
            if any(fnmatchcase(name, glob.replace("**/", "*")) for glob in globs)
        }
        for name in present.keys() - own.keys():
            is_leftover = "/." in name or name.endswith("~")  # as editors leave them
            if name.startswith("relay/http/") and not is_leftover:
                raise Misconfigured(f"The rules in wrangler.toml leave out {name}. {_MEND}")
        return self._vendored() | own

    def _vendored(self) -> dict[str, Path]:
        """The Worker's packages: those that pywrangler has vendored, or else this command's own."""
        if (self.folder / "python_modules").is_dir():
            return _files_in(self.folder / "python_modules")
        files: dict[str, Path] = {}
        for package in WORKER_PACKAGES:
            spec = importlib.util.find_spec(package)
            assert spec and spec.origin, f"relay depends on {package}"
            found = _files_in(Path(spec.origin).parent).items()
            files |= {
                f"{package}/{name}": path for name, path in found if path.suffix not in _NATIVE
            }
        return files

    def runtime_options(self) -> dict[str, Any]:
        """Miniflare's options. The host is a JavaScript Worker, so it gets no flag for Python."""
        flags = [
            flag for flag in self.config.get("compatibility_flags", []) if "python" not in flag
        ]
        return {
            "name": "relay",  # It names the storage, which must outlive a renaming of the Worker.
            "compatibilityDate": str(self.config["compatibility_date"]),
            # With Node's globals, Pyodide believes that it is in Node.
            "compatibilityFlags": [*flags, "no_nodejs_compat", "no_nodejs_compat_v2"],
            "durableObjects": {"RELAY": {"className": "Relay", "useSQLite": True}},
        }


def _files_in(root: Path) -> dict[str, Path]:
    return {
        path.relative_to(root).as_posix(): path.absolute()
        for path in root.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
