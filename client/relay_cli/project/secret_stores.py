"""Where a Worker's secrets are kept: on Cloudflare, through wrangler, or in this folder's files."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Protocol

from relay_cli.project import env_files, variables
from relay_client import Misconfigured, RelayError


class SecretStore(Protocol):
    @property
    def place(self) -> str:
        """Words that can follow "is set"."""

    @property
    def name(self) -> str:
        """The relay whose secrets these are, in words that can start a question."""

    def names(self) -> set[str]: ...

    def put(self, name: str, value: str) -> None: ...

    def delete(self, name: str) -> None: ...


class Deployed:
    def __init__(self, folder: Path, worker: str) -> None:
        self.name, self.place = f"The Worker {worker}", f"on Cloudflare, in the Worker {worker}"
        self._folder = folder
        # As `npx` would, so that wrangler finds the folder's own Node. But nothing is downloaded.
        self._path = os.pathsep.join([str(folder / "node_modules/.bin"), *os.get_exec_path()])
        wrangler = shutil.which("wrangler", path=self._path)
        if not wrangler:
            raise Misconfigured(
                "wrangler is not installed. Run `npm install` here, or add --local."
            )
        self._wrangler = wrangler

    def names(self) -> set[str]:
        printed = self._secret("list", "--format", "json")
        try:
            # wrangler may print notices around the list, which is the first line to start with [.
            start = 0 if printed.startswith("[") else printed.index("\n[") + 1
            secrets, _ = json.JSONDecoder().raw_decode(printed, start)
            return {secret["name"] for secret in secrets}
        except (ValueError, KeyError, TypeError):
            raise RelayError("`wrangler secret list` did not print a list of secrets.") from None

    def put(self, name: str, value: str) -> None:
        self._secret("put", name, stdin=value)  # Other users can read a process's arguments.

    def delete(self, name: str) -> None:
        self._secret("delete", name)  # Without a terminal, wrangler does not ask again.

    def _secret(self, verb: str, *arguments: str, stdin: str = "") -> str:
        done = subprocess.run(
            [self._wrangler, "secret", verb, *arguments],
            cwd=self._folder,
            env=os.environ | {"PATH": self._path},
            input=stdin,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        if done.returncode:
            raise RelayError(
                f"`wrangler secret {verb}` failed, and the lines above say why. It needs "
                "`npx wrangler login` and a deployed relay. For `relay dev`, add --local."
            )
        return done.stdout


class Local:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.name = "This folder's relay"
        self.place = f"in {env_files.for_secrets(folder).name}"

    def names(self) -> set[str]:
        return {name for name, value in variables.in_files(self._folder).items() if value}

    def put(self, name: str, value: str) -> None:
        if re.search(r"['\\]", value):  # wrangler and python-dotenv read their escapes differently
            raise Misconfigured(
                f"A secret with ' or \\ cannot be kept {self.place}. Export {name} instead."
            )
        self.delete(name)
        variables.save(self._folder, {name: value})

    def delete(self, name: str) -> None:
        for path in env_files.in_use(self._folder):
            env_files.remove(path, lambda given: variables.capitals(given) == name)
