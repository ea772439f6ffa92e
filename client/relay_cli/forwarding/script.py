"""Running a shell command for each entry of a stream."""

import asyncio
import os
import signal
from contextlib import aclosing, suppress
from itertools import count

from relay_cli.display import safe_json
from relay_cli.forwarding.retries import ADVICE_AFTER, GAP, Retries, Say
from relay_client import Misconfigured, RelayError
from relay_client.streams import Frame, Stream

STOP_SEC = 1.5  # between SIGTERM and SIGKILL. `relay` itself has 3 s to stop.
_NOT_RUN = {126: "cannot be run", 127: "was not found"}  # what a shell means by these


async def run_for_each(stream: Stream, command: str, say: Say) -> None:
    async with aclosing(stream.frames()) as frames:
        async for frame in frames:
            if frame["type"] == "gap":
                say(GAP)
                continue
            await _run_until_it_succeeds(command, frame, say)


async def _run_until_it_succeeds(command: str, frame: Frame, say: Say) -> None:
    retries, entry = Retries(say), f"{frame['type']} {frame['seq']}"
    for tries in count(1):
        status = await _run(command, f"{safe_json(frame)}\n".encode())
        if status == 0:
            return
        if status in _NOT_RUN:
            raise Misconfigured(f"The command {_NOT_RUN[status]} (exit status {status}).")
        if tries == ADVICE_AFTER:
            say(f"To get past {entry}, run this once with --after {frame['seq']}.")
        ending = f"exited with {status}" if status > 0 else f"got signal {-status}"
        await retries.wait(RelayError(f"The command {ending} on {entry}."))


async def _run(command: str, stdin: bytes) -> int:
    # The command gets a session of its own, so that all of a pipeline can be stopped.
    process = await asyncio.create_subprocess_shell(
        command, stdin=asyncio.subprocess.PIPE, start_new_session=True
    )
    try:
        await process.communicate(stdin)
    except asyncio.CancelledError:
        await _stop(process)
        raise
    return await process.wait()


async def _stop(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        if not hasattr(os, "killpg"):  # Windows has no process groups to signal.
            process.kill()
            return
        os.killpg(process.pid, signal.SIGTERM)
        try:
            await asyncio.wait_for(process.wait(), STOP_SEC)
        except TimeoutError:
            os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
