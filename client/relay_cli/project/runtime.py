"""Installs npm packages into the user's cache, once for each set of pinned versions."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from relay_client import Misconfigured, RelayError

HOST = Path(__file__).parent / "host"


def installed(manifest: Path = HOST / "package.json", what: str = "the local runtime") -> Path:
    """Install `manifest`'s packages unless that is done, and return the folder that holds them."""
    files = {"package.json": manifest.read_bytes()}
    files |= {path.name: path.read_bytes() for path in manifest.parent.glob("postinstall.mjs")}
    cache = Path(os.environ.get("RELAY_CACHE_DIR") or user_cache_path("relay")).absolute()
    folder = cache / hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
    finished = folder / "finished"
    if finished.exists():
        return folder
    npm = shutil.which("npm")
    if not (npm and shutil.which("node")):
        raise Misconfigured("relay dev needs Node 20 or later, with npm: see https://nodejs.org.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not finished.exists():  # Whoever had the lock may have installed them meanwhile.
            print(f"Installing {what} into {folder}, once.", file=sys.stderr, flush=True)
            for name, content in files.items():
                (folder / name).write_bytes(content)
            quiet = ["--no-audit", "--no-fund", "--no-package-lock", "--loglevel=error"]
            command = [npm, "install", "--ignore-scripts=false", "--include=dev", *quiet]
            # npm's output goes to stderr, since stdout is for results.
            done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=2)
            if done.returncode:
                raise RelayError(f"npm could not install {what}. Check the network and try again.")
            finished.touch()
    return folder


def node_in(folder: Path) -> Path:
    """npm's `node` package, since Miniflare needs a newer Node than many systems have."""
    return folder / "node_modules/node/bin" / ("node.exe" if os.name == "nt" else "node")
