"""The cursor file of a `relay forward` that is given none."""

import hashlib
import json
from collections.abc import Mapping
from itertools import product
from pathlib import Path

import httpx
from platformdirs import user_state_path

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def own_cursor(relay_url: str, filters: Mapping[str, list[str] | None], url: httpx.URL) -> Path:
    """Return the file for this relay, filter and URL.

    `localhost` and `127.0.0.1` are one server, so a run under either goes on from the file that
    was used last under any name for this machine.
    """
    folder = user_state_path("relay") / "forward"
    folder.mkdir(parents=True, exist_ok=True)
    query = {name: ",".join(values) for name, values in filters.items() if values}
    paths = []
    for relay, target in product(_spellings(httpx.URL(relay_url)), _spellings(url)):
        name = hashlib.sha256(json.dumps([relay, query, target]).encode()).hexdigest()[:16]
        paths.append(folder / f"{name}.cursor")
    used = [path for path in paths if path.exists()]
    return max(used, key=lambda path: path.stat().st_mtime, default=paths[0])


def _spellings(url: httpx.URL) -> list[str]:
    hosts = _THIS_MACHINE if url.host in _THIS_MACHINE else [url.host]
    return [str(url.copy_with(host=host)) for host in hosts]
