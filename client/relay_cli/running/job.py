"""Running the job, with our input, environment and open files."""

import errno
import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from relay_cli.display import plain
from relay_cli.running.copying import STDERR, STDIN, STDOUT, Copier, Tail, copiers_for
from relay_cli.running.signals import SignalPasser, end_as, end_on_signal

CANNOT_START = 127  # as in a shell


class Ending(NamedTuple):
    returncode: int  # negative for a signal
    output: bytes  # the end of it
    was_stopped: bool  # whether we were asked to stop meanwhile


def run_job(command: Sequence[str], *, keeps_output: bool) -> Ending:
    """Run the job to its end. Without `keeps_output`, it writes straight to our streams."""
    tail = Tail()
    by_stream = copiers_for(tail) if keeps_output else {}
    copiers = set(by_stream.values())
    signals = SignalPasser()
    job, problem = None, None
    try:
        job = _start(command, by_stream)
        signals.pass_to(job)
    except OSError as error:
        problem = f"Cannot run {command[0]}: {error.strerror}."
    for copier in copiers:
        copier.begin()
    returncode = job.wait() if job else CANNOT_START

    end_on_signal(returncode)
    signals.close()
    for copier in copiers:
        copier.finish()
        if copier.lost:
            # The job's own write would have failed. A dump onto a full disk is no success.
            problem = f"Cannot write the job's output: {copier.lost.strerror}."
            returncode = returncode or 1
            end_on_signal(returncode)
    if problem:
        complain(problem)
        tail.add(f"relay: {plain(problem)}\n".encode())
    return Ending(returncode, tail.content if keeps_output else b"", signals.asked_to_stop)


def run_unreported(command: Sequence[str], mistake: str) -> NoReturn:
    """Run the job of a command line that could not be read, and end as the job did."""
    fill_closed_streams()
    ending = run_job(command, keeps_output=False)
    complain(f"This run was not reported. {mistake}")
    end_as(ending.returncode)


def complain(message: str) -> None:
    """Write one line to stderr. If that cannot be done, it must not fail the job."""
    with suppress(OSError):
        os.write(STDERR, f"relay: {plain(' '.join(message.split()))}\n".encode())


def leave_pipeline() -> None:
    """Close stdin and stdout, so that the rest of a pipeline need not wait for the last ping."""
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, STDIN)
    os.dup2(nothing, STDOUT)
    os.close(nothing)


def fill_closed_streams() -> None:
    """Open /dev/null in place of any standard stream that is closed.

    Otherwise a socket could take its number, and be written to in its place. The job does not
    inherit these, so they are still closed for it.
    """
    number = os.open(os.devnull, os.O_RDWR)
    while number <= STDERR:
        number = os.open(os.devnull, os.O_RDWR)
    os.close(number)


def _start(command: Sequence[str], copiers: dict[int, Copier]) -> "subprocess.Popen[bytes]":
    pipes = {stream: copier.job_end for stream, copier in copiers.items()}

    def spawn(*arguments: str) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            arguments,
            stdout=pipes.get(STDOUT),
            stderr=pipes.get(STDERR),
            env=_given_environment(),
            close_fds=False,  # A caller may pass more, as flock and <(…) do.
        )

    try:
        return spawn(*command)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # It is a script without a #! line, which cron's shell would have run itself.
        return spawn("/bin/sh", shutil.which(command[0]) or command[0], *command[1:])


def _given_environment() -> dict[str, str]:
    """The environment as this process was given it, before Python changed it.

    Python sets LC_CTYPE where there is no locale, as under cron (PEP 538). That would change what
    grep and sed match. Linux keeps the original in /proc.
    """
    environment = dict(os.environ)
    with suppress(OSError):
        given = Path("/proc/self/environ").read_bytes().split(b"\0")
        environment.pop("LC_CTYPE", None)
        for variable in given:
            if variable.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(variable.partition(b"=")[2])
    return environment
