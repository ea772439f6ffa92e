"""`relay run`, as a process of its own, against a stand-in for the relay."""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from subprocess import PIPE

import psutil
import pytest

from relay_client.pings import KEPT_OUTPUT
from tests.support.callers import eventually
from tests.support.monitored import PING_KEY, MonitorServer
from tests.support.receiver import unused_port
from tests.support.workerd import environment

pytestmark = pytest.mark.slow  # Each starts an interpreter.

LAUNCHER = """
import json, sys
from relay_cli.commands import run
from relay_cli.main import main
run.WAITS = run.Waits(**json.loads(sys.argv.pop(1)))
main()
"""
# It prints each signal that it gets, and ends when its input does.
LISTENER = """
import os, signal, sys
for each in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(each, lambda number, _: os.write(1, b"%d\\n" % number))
os.write(1, b"ready\\n")
sys.stdin.read()
"""


@pytest.fixture
def server():
    with MonitorServer() as running:
        yield running


@pytest.fixture
def launch(server, tmp_path):
    """`job` is a line for sh, or else the arguments. `shell` is a line that runs "$@".

    `first` holds the options that stand before `run`.
    """

    @contextmanager
    def launch(job, *options, first=(), waits=None, shell=None, **env):
        job = ("sh", "-c", job) if isinstance(job, str) else job
        waits = json.dumps({"before_job": 60, "first_retry": 0.01} | (waits or {}))
        arguments = (*first, "run", "backup", *options, "--", *job)
        command = [sys.executable, "-c", LAUNCHER, waits, *arguments]
        variables = environment(**{"RELAY_URL": server.url, "RELAY_TOKEN": "token"} | env)
        with subprocess.Popen(
            ["sh", "-c", shell, "sh", *command] if shell else command,
            env={name: value for name, value in variables.items() if value is not None},
            cwd=tmp_path,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    return launch


@pytest.fixture
def run(launch):
    def run(*arguments, stdin=b"", **more):
        with launch(*arguments, **more) as process:
            stdout, stderr = process.communicate(stdin, timeout=100)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    return run


# The relay


def test_it_defines_the_monitor_and_passes_everything_through(run, server):
    content = random.Random(1).randbytes(1_000_000)
    options = ("--cron", "0 3 * * *", "--failures", "2")
    done = run(r"printf 'no\377' >&2; cat; exit 3", *options, stdin=content, TZ="Asia/Tokyo")
    assert done.stdout == content
    assert done.stderr == b"no\xff"
    assert done.returncode == 3
    put, _, end = server.calls
    assert put.path == "/api/monitors/backup"
    assert json.loads(put.body) == {"cron": "0 3 * * *", "tz": "Asia/Tokyo", "failures": 2}
    assert put.authorization == "Bearer token"
    assert server.pings == ["start", "3"]
    assert len(end.body) == KEPT_OUTPUT
    # Two pipes have no order between them, so stderr's bytes may be anywhere in it.
    assert end.body.replace(done.stderr, b"").endswith(content[-9000:])
    assert end.authorization is None


def test_a_ping_url_needs_no_token_and_output_can_be_withheld(run, server):
    alone = {"RELAY_PING_URL": server.ping_url, "RELAY_URL": None, "RELAY_TOKEN": None}
    done = run("echo private", "--no-output", **alone)
    assert done.stdout == b"private\n"
    assert done.stderr == b""
    assert [call.body for call in server.calls] == [b"", b""]
    assert server.pings == ["start", "0"]


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("hanging", "did not answer"),
        ("down", "Cannot reach"),
        ("unnamed", "No relay is named"),
        ("an empty token", "--token is empty"),
        ("another's URL", "another monitor's"),
    ],
)
def test_trouble_with_the_relay_is_one_line_and_the_job_runs(run, server, trouble, words):
    server.instead["GET"] = "hang"
    options = {
        "down": ("--url", f"http://127.0.0.1:{unused_port()}"),
        "an empty token": ("--token", ""),
        "another's URL": ("--ping-url", f"{server.ping_url}-2"),
    }.get(trouble, ())
    brief = {"before_job": 0.05, "last_ping": 0.05}
    waits = {"hanging": brief, "down": {"first_retry": 100}}.get(trouble)
    done = run("echo ran; exit 4", *options, waits=waits, RELAY_URL=server.url if waits else None)
    assert done.stdout == b"ran\n"
    assert done.returncode == 4
    [line] = done.stderr.decode().splitlines()
    assert words in line
    assert PING_KEY not in line


def test_an_empty_flag_before_run_does_not_stop_the_job(run, server):
    done = run("echo ran; exit 4", first=("--token", ""))
    assert done.stdout == b"ran\n"
    assert done.returncode == 4
    assert b"--token is empty" in done.stderr
    assert server.calls == []


def test_a_refused_schedule_is_one_line_and_the_run_is_still_reported(run, server):
    server.refuse("PUT", 400, "invalid", "cron never fires.")
    done = run("true", "--cron", "0 0 30 2 *", "--tz", "UTC")
    assert done.stderr == b"relay: The monitor backup was left as it is. cron never fires.\n"
    assert done.returncode == 0
    assert server.pings == ["start", "0"]


def test_a_relay_that_is_back_by_the_end_gets_the_last_ping(launch, server):
    server.refuse("PUT", 503, "unavailable")
    with launch("echo began; cat", "--every", "1h") as process:
        assert process.stdout.readline() == b"began\n"
        server.instead.clear()
        assert process.communicate()[1] == b""
    assert server.pings == ["0"]


# The job


def test_a_command_that_cannot_start_is_a_failure(run, server):
    done = run(["./absent"])
    assert done.returncode == 127
    assert done.stderr == b"relay: Cannot run ./absent: No such file or directory.\n"
    assert server.calls[0].method == "GET"
    assert server.pings == ["start", "127"]
    assert server.calls[-1].body == done.stderr


def test_the_job_finds_things_as_cron_left_them(run, tmp_path):
    script = tmp_path / "without-a-first-line"
    script.write_text('kill -HUP $$; echo "${LC_CTYPE-no locale}" >&7; cat 2>&- || echo no input')
    script.chmod(0o700)
    no_locale = dict.fromkeys(("LANG", "LC_ALL", "LC_CTYPE"))
    done = run([script], shell='trap "" HUP; exec "$@" 7>&2 <&-', **no_locale)
    assert done.stderr == b"no locale\n"
    assert done.stdout == b"no input\n"


def test_merged_streams_keep_their_order(run):
    job = "for n in $(seq 300); do echo out $n; echo err $n >&2; done"
    done = run(job, shell='exec "$@" 2>&1')
    assert done.stdout.decode() == "".join(f"out {n}\nerr {n}\n" for n in range(1, 301))


def test_a_reader_that_leaves_ends_the_job_as_it_would_have(launch):
    with launch(["yes"]) as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert process.wait(100) == -signal.SIGPIPE


def test_output_that_cannot_be_written_is_a_failure(run, server):
    done = run("echo dump", shell='exec "$@" >/dev/full')
    assert done.returncode == 1
    assert b"No space left" in done.stderr
    assert server.pings == ["start", "1"]


def test_a_process_that_is_left_behind_is_neither_awaited_nor_cut_off(launch):
    with launch("exec 7<&0; (read line <&7; echo $line) & echo first") as process:
        assert process.wait(100) == 0
        assert process.communicate(b"later\n")[0] == b"first\nlater\n"


def test_memory_does_not_grow_with_the_output(launch):
    def memory_after(megabytes):
        process.stdin.write(f"{megabytes}000000\n".encode())
        process.stdin.flush()
        for _ in range(megabytes):
            assert len(process.stdout.read(1_000_000)) == 1_000_000
        return psutil.Process(process.pid).memory_info().rss

    with launch("while read size; do head -c $size /dev/zero; done") as process:
        at_first = memory_after(1)
        assert memory_after(100) - at_first < 10_000_000


# Signals


def test_each_signal_reaches_the_job_once_whether_for_us_or_for_the_group(launch):
    def has_witness():
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(process.pid).children()
            return any(each.name() == "cat" and each.status() == "sleeping" for each in children)

    with launch(f"exec {shlex.join([sys.executable, '-c', LISTENER])}") as process:
        assert process.stdout.readline() == b"ready\n"
        for send, number in (
            (os.kill, signal.SIGUSR1),
            (os.killpg, signal.SIGINT),
            (os.kill, signal.SIGTERM),
            (os.killpg, signal.SIGHUP),
            (os.kill, signal.SIGINT),
        ):
            eventually(has_witness)
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
        assert process.communicate()[0] == b""
        assert process.returncode == 0


def test_it_dies_of_the_signal_that_killed_the_job_after_reporting_it(launch, server):
    with launch("echo ready; exec sleep 100") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(100) == -signal.SIGTERM
    assert server.pings == ["start", "143"]


def test_a_signal_during_the_last_ping_keeps_the_jobs_status(launch, server):
    server.instead["POST"] = "hang"
    with launch("exit 5", waits={"before_job": 0}) as process:
        assert process.stdout.read() == b""  # which ends with the job
        process.terminate()
        assert process.wait(100) == 5
