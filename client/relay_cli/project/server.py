"""Starts and stops the local runtime."""

import json
import os
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from filelock import FileLock, Timeout

from relay_cli.project import runtime
from relay_cli.project.folder import Project
from relay_client import RelayError

STOP_SEC = 5
HOST_MODULES = {name: runtime.HOST / name for name in ("host.mjs", "python.mjs")}


class Running(NamedTuple):
    url: str
    process: "subprocess.Popen[str]"


@contextmanager
def serve(
    project: Project,
    variables: Mapping[str, object],
    *,
    port: int,
    data: Path,
    modules: Mapping[str, Path] = HOST_MODULES,
    log: IO[bytes] | None = None,
) -> Iterator[Running]:
    """Run the Worker until the block ends.

    The first of `modules` is the main one. Tests put one before the host, to observe it.
    """
    port, folder = prepare(port)
    plan = {
        "runtime": folder,
        "entry": project.main.stem,
        "files": project.uploaded_files(),
        "modules": dict(modules),
        "options": project.runtime_options()
        | {"port": port, "bindings": dict(variables), "resourcePersistencePath": data.absolute()},
    }
    with ExitStack() as stack:
        data.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(data / "lock", blocking=False))
        except Timeout:
            raise RelayError(
                f"Another relay dev is using {data}. Stop it, or give --data."
            ) from None
        process = subprocess.Popen(
            [runtime.node_in(folder), runtime.HOST / "run.mjs"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )
        stack.callback(_stop, process)
        assert process.stdin and process.stdout
        print(json.dumps(plan, default=str), file=process.stdin, flush=True)
        url = process.stdout.readline().strip()
        if not url.startswith("http://"):
            raise RelayError("The Worker did not start. The lines above say why.")
        yield Running(url, process)


def prepare(port: int) -> tuple[int, Path]:
    """Return the port and the runtime's folder, or raise with the reason why nothing can start."""
    return _free_port(port), runtime.installed()


def _free_port(port: int) -> int:
    """A port of 0 is chosen here, so that a workerd that crashes comes back on the same one."""
    try:
        with socket.create_server(("127.0.0.1", port)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        raise RelayError(f"Port {port} is taken. Stop what uses it, or give --port.") from None


def _stop(process: "subprocess.Popen[str]") -> None:
    with suppress(subprocess.TimeoutExpired, OSError):
        process.communicate(timeout=STOP_SEC)  # This closes its stdin, which tells it to stop.
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)  # The group has workerd in it too.
        else:
            process.kill()
    process.wait()
