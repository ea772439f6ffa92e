"""Getting each signal to the job once, and ending as the job did.

The job stays in our process group, so the terminal, Ctrl-Z and a SIGKILL for the group treat it as
they would without us. So a signal for the whole group, such as Ctrl-C, reaches the job by itself,
and only one that is for us alone must be passed on. A handler cannot tell those apart.

So an idle `cat`, called the witness here, runs in the group. A signal for the group kills it, and
one for us alone never reaches it. After each signal, its fate shows which kind that was.
"""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from relay_cli.running.copying import CAT

# A service manager signals its processes one by one, so the witness may hear a little after us.
WITNESS_WAIT_SEC = 0.2
# A witness can also die alone, as by `killall cat`. It is replaced within this time, or a later
# signal would be taken as one for the group.
WITNESS_CHECK_SEC = 1

if sys.platform == "win32":  # where the console signals every process, and nothing else can
    STOPPING, OTHERS = (signal.SIGINT,), ()
else:
    import resource

    STOPPING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
    OTHERS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)


class SignalPasser:
    """Until `close`, it catches the signals that would end this process, and passes them on."""

    def __init__(self) -> None:
        self.asked_to_stop = False
        self._thread: threading.Thread | None = None
        self._witness = _new_witness()
        # Python writes each signal's number here at once, whichever thread it interrupts.
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        signal.set_wakeup_fd(self._wakeup_writer.fileno())
        for number in _not_ignored():
            signal.signal(number, self._note)
        if sys.platform != "win32":
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, the job's status is lost.

    def pass_to(self, job: "subprocess.Popen[bytes]") -> None:
        if self._witness_is_dead():  # What killed it may have come before the job existed.
            self._replace_witness()
        self._thread = threading.Thread(target=self._pass_each, args=(job,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        self._wakeup_writer.close()
        if self._thread:
            self._thread.join()
        self._wakeup_reader.close()
        self._dismiss_witness()

    def _note(self, number: int, frame: object) -> None:
        if number in STOPPING:
            self.asked_to_stop = True

    def _pass_each(self, job: "subprocess.Popen[bytes]") -> None:
        while True:
            # This is asked before the wait, so that we have time to get the signal that killed it.
            was_dead = self._witness_is_dead()
            if not select.select([self._wakeup_reader], [], [], WITNESS_CHECK_SEC)[0]:
                if was_dead:
                    self._replace_witness()
            elif self._wakeup_reader.recv(1, socket.MSG_PEEK):
                self._pass_heard(job)
            else:
                return  # `close` has closed the other end.

    def _pass_heard(self, job: "subprocess.Popen[bytes]") -> None:
        """Pass on the signals that have come, except one that the job got with the group."""
        for_the_group = self._signal_that_killed_witness()
        # `timeout` signals us and then the group. Reading after that wait gets both together.
        heard = self._wakeup_reader.recv(256)
        if for_the_group is not None:
            self._replace_witness()
        if sys.platform == "win32":
            return
        with suppress(OSError):  # The job has ended, or now runs as another user.
            for number in heard:
                job_got_it = number == for_the_group and os.getpgid(job.pid) == os.getpgrp()
                if not job_got_it:
                    job.send_signal(number)

    def _signal_that_killed_witness(self) -> int | None:
        if self._witness:
            with suppress(subprocess.TimeoutExpired):
                return -self._witness.wait(WITNESS_WAIT_SEC)
        return None

    def _witness_is_dead(self) -> bool:
        return self._witness is not None and self._witness.poll() is not None

    def _replace_witness(self) -> None:
        self._dismiss_witness()
        self._witness = _new_witness()

    def _dismiss_witness(self) -> None:
        if self._witness:
            self._witness.kill()
            self._witness.communicate()  # closes its pipe


def _new_witness() -> "subprocess.Popen[bytes] | None":
    """None if it cannot start. Every signal is then passed on, since twice is better than never."""
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", 'ulimit -c 0; exec "$0"', CAT],  # or SIGQUIT would leave a core file
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    except OSError:
        return None


def _not_ignored() -> list[int]:
    """The signals to catch. One that is ignored, as under nohup, must stay so for the job."""
    return [each for each in (*STOPPING, *OTHERS) if signal.getsignal(each) is not signal.SIG_IGN]


def end_on_signal(returncode: int) -> None:
    """From now on, a stopping signal ends this process at once, and as the job ended."""
    for number in _not_ignored():
        handler = (lambda *_: end_as(returncode)) if number in STOPPING else signal.SIG_IGN
        signal.signal(number, handler)


def exit_status_of(returncode: int) -> int:
    """The status as a shell gives it. Python's is negative for a signal, or larger on Windows."""
    return 128 - returncode if returncode < 0 else min(returncode, 255)


def end_as(returncode: int) -> NoReturn:
    """End this process with the job's status, or by the signal that killed the job.

    It skips Python's own exit, which would wait for a thread that is stuck looking up a name.
    """
    if returncode < 0 and sys.platform != "win32":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours could replace the job's core file.
        with suppress(OSError):  # SIGKILL has no handler to remove.
            signal.signal(-returncode, signal.SIG_DFL)
        signal.raise_signal(-returncode)
    # The first process of a container gets here even so, since it cannot signal itself.
    os._exit(exit_status_of(returncode) if returncode < 0 else returncode)
