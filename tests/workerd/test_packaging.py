"""The path of someone who never clones: install, init, dev, deploy."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from relay_cli.project import runtime, scaffold
from relay_cli.project.folder import Project
from relay_client.errors import RelayError
from tests.support.callers import eventually
from tests.support.stand_ins import in_process
from tests.support.workerd import ROOT, Background, Workerd, command, environment

UV = Path(sys.executable).with_name("uv")
FIRST = "from typing import"  # of what entry.py imports
# That night the island's clocks go from 02:00 to 02:30, which is 15:30 UTC.
SCHEDULE_IN_A_ZONE = """
from relay.base.errors import NotConfigured
from relay.base.times import format_time, parse_time
from relay.monitors import schedule

now = parse_time("2027-10-02T00:00Z")
try:
    cron, zone = schedule.CRON.read("15 2 * * *"), schedule.TZ.read("australia/lord_howe")
    answer = format_time(schedule.choose_schedule(None, cron, zone, now).next_after(now))
except NotConfigured as failure:
    answer = failure.message
answer
"""


def sh(*arguments, cwd=None, **env):
    done = subprocess.run(
        arguments, cwd=cwd, env=environment(**env), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository of its own, without what git ignores."""
    folder = tmp_path_factory.mktemp("clone")
    for name in sh(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    sh("git", "init", "-q", cwd=folder)
    sh("git", "add", ".", cwd=folder)
    sh(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-qm",
        "A copy",
        cwd=folder,
    )
    return folder


@pytest.fixture
def scaffolded(tmp_path, capsys):
    assert in_process(capsys, "init", tmp_path / "mine").status == 0
    return tmp_path / "mine"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_scaffolds_a_relay_that_rings(
    clone, tmp_path, scaffolded, source, start
):
    if source == "wheel":  # by way of the sdist
        sh(
            sys.executable,
            "-m",
            "build",
            "--installer",
            "uv",
            "--outdir",
            tmp_path / "dist",
            clone,
            PATH=f"{UV.parent}{os.pathsep}{os.environ['PATH']}",
        )
        [package] = (tmp_path / "dist").glob("*.whl")
    else:
        package = f"git+{clone.as_uri()}"
    sh(UV, "venv", "--python", sys.executable, tmp_path / "env")
    sh(UV, "pip", "install", "--python", tmp_path / "env", package)
    program, folder = [tmp_path / "env/bin/relay"], tmp_path / "elsewhere/mine"
    [site] = (tmp_path / "env").glob("lib/*/site-packages")
    assert not {"entry.py", "durable", "scaffold"} & {path.name for path in site.iterdir()}
    assert modules_in(clone / "client") <= modules_in(site)

    if source == "wheel":
        assert_typed(tmp_path, start())
    assert command("init", folder, program=program).returncode == 0
    assert (folder / "src/relay-files.json").read_text() == (
        scaffolded / "src/relay-files.json"
    ).read_text()
    with Background(tmp_path, *program, "dev", "--port", 0, "--demo", cwd=folder) as dev:
        dev.wait_to_say("The page is at")
        assert json.loads(dev.lines[0])["bell"]["channel"] == "C0SAMPLE"
        if source == "wheel":  # Both installs hold the same modules, so one can stand for both.
            assert_commands_find_dev(program, folder)
        children = psutil.Process(dev.process.pid).children(recursive=True)
        dev.process.send_signal(signal.SIGINT if source == "wheel" else signal.SIGKILL)
        assert dev.process.wait(20) == (0 if source == "wheel" else -signal.SIGKILL)
    assert len(children) >= 2
    eventually(
        lambda: not any(child.is_running() and child.status() != "zombie" for child in children)
    )
    assert "is not running" in command("health", program=program, cwd=folder).stderr


def assert_commands_find_dev(program, folder):
    def run(*arguments):
        return command(*arguments, program=program, cwd=folder)

    assert run("ring").returncode == 0
    assert json.loads(run("health").stdout)["latest"] == 2
    assert "Another relay dev" in run("dev", "--port", 0).stderr


def modules_in(root):
    return {path.relative_to(root) for path in root.glob("relay_cli*/**/*.py")}


def assert_typed(folder, relay):
    """A user's script, checked away from this checkout against what was installed."""
    script = shutil.copy(ROOT / "tests/support/typed_script.py", folder)
    python = ("--python-executable", folder / "env/bin/python")
    # The script ignores the errors that it must cause, and --strict reports an unused ignore.
    sh(sys.executable, "-m", "mypy", "--strict", *python, script, cwd=folder)
    printed = sh(python[1], script, relay.url, relay.token("admin"), cwd=folder)
    assert printed == "Blocking Blocking\nAsync Async\n"


def vendor(folder):
    """As `pywrangler sync` does, which cannot run without Cloudflare's and Pyodide's own servers.

    MarkupSafe comes from PyPI here, so its native speedups are dropped.
    """
    uv_pip, python = (UV, "pip"), ("--python", sys.executable)
    for_pyodide = ["--python-version", "3.14", "--python-platform", "wasm32-pyodide2024"]
    sh(*uv_pip, "compile", *python, *for_pyodide, "pyproject.toml", "-o", "pinned.txt", cwd=folder)
    sh(
        *uv_pip,
        "install",
        *python,
        "--no-deps",
        "--target=python_modules",
        "-r",
        "pinned.txt",
        cwd=folder,
    )
    for native in (folder / "python_modules").rglob("*.so"):
        native.unlink()


def contents(root):
    """Of the files that the Worker needs."""
    unneeded = {"py.typed", "relay-files.json", "README.md"}
    files = [path for path in root.rglob("*") if path.is_file() and path.name not in unneeded]
    return {path.relative_to(root): path.read_bytes() for path in files}


def bundled(original, scratch):
    """A folder with what wrangler would upload from `original`, which is checked to be whole."""
    folder = shutil.copytree(original, scratch / "deploying")
    vendor(folder)
    tools = runtime.installed(ROOT / "package.json", "wrangler")
    wrangler = (runtime.node_in(tools), tools / "node_modules/wrangler/bin/wrangler.js")
    offline = {
        "WRANGLER_SEND_METRICS": "false",
        "WRANGLER_HIDE_BANNER": "true",
        "XDG_CONFIG_HOME": str(scratch),
    }
    said = sh(
        *wrangler, "deploy", "--dry-run", "--outdir", scratch / "bundle/src", cwd=folder, **offline
    )
    assert "WARNING" not in said

    bundle = scratch / "bundle"
    (bundle / "src/python_modules").rename(bundle / "python_modules")
    shutil.copy(folder / "wrangler.toml", bundle)
    vendored = {
        path.name.split("-")[0].lower() for path in (bundle / "python_modules").glob("*.dist-info")
    }
    assert vendored == {"cronsim", "jinja2", "markupsafe", "tzdata", "workers_runtime_sdk"}

    assert contents(bundle / "src").keys() == contents(folder / "src").keys()
    return bundle


def test_wranglers_own_bundle_is_whole_and_rings(clone, scaffolded, tmp_path):
    bundle = bundled(scaffolded, tmp_path / "from-init")
    # A clone's bundle is the same, so only one of them needs to be started.
    from_clone = bundled(clone, tmp_path / "from-clone")
    assert contents(from_clone / "src") == contents(bundle / "src")
    assert (
        contents(from_clone / "python_modules").keys() == contents(bundle / "python_modules").keys()
    )
    with Workerd(tmp_path / "run", project=Project(bundle)) as relay, relay.socket() as bells:
        assert relay.ring() == bells.next()["bell"]["ts"]
        for path in ("/", "/adopting", "/static/page.css", "/client/relay.mjs"):
            assert relay.call("GET", path).status_code == 200
        assert relay.meddle(SCHEDULE_IN_A_ZONE) == "2027-10-02T15:30:00.000Z"


def test_a_folder_without_the_cron_packages_still_rings_and_says_what_it_lacks(
    scaffolded, tmp_path
):
    own = scaffolded / "pyproject.toml"
    own.write_text(re.sub(r'.*"(cronsim|tzdata).*\n', "", own.read_text()))
    [advice] = scaffold.upgrade(scaffolded, force=False)
    assert "cronsim" in advice
    vendor(scaffolded)
    with Workerd(tmp_path / "run", project=Project(scaffolded)) as relay, relay.socket() as bells:
        assert "needs the packages cronsim and tzdata" in relay.meddle(SCHEDULE_IN_A_ZONE)
        assert relay.ring() == bells.next()["bell"]["ts"]


def test_dev_has_the_zones_without_vendoring(scaffolded):
    assert "tzdata/zoneinfo/Europe/Berlin" in Project(scaffolded).uploaded_files()


@pytest.mark.parametrize(
    ("path", "before", "after", "complaint"),
    [
        ("src/relay/http/routes.py", 'served("page.css"', 'served("absent.css"', "absent.css"),
        ("src/entry.py", FIRST, f"import random; random.choice('ab')\n{FIRST}", "no randomness"),
        ("src/entry.py", FIRST, f"import os; os.urandom(1)\n{FIRST}", "global scope"),
    ],
    ids=["a missing file", "random", "urandom"],
)
def test_the_host_refuses_what_cloudflare_would(
    scaffolded, tmp_path, path, before, after, complaint
):
    (scaffolded / path).write_text((scaffolded / path).read_text().replace(before, after))
    relay = Workerd(tmp_path / "run", project=Project(scaffolded))
    with pytest.raises(RelayError, match="did not start"):
        relay.start()
    relay.stop()
    assert complaint in relay.log.read_text()


def test_dev_says_what_stops_it_and_writes_no_secrets(scaffolded, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # or `dev` would take pytest's SIGTERM
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        no_node = {"PATH": "", "RELAY_CACHE_DIR": str(tmp_path / "cache")}
        for cwd, chosen, env, status, words in (
            (scaffolded, port, {}, 1, f"Port {port} is taken"),
            (scaffolded, 0, no_node, 2, "needs Node 20"),
            (tmp_path, 0, {}, 2, "no wrangler.toml"),
        ):
            monkeypatch.chdir(cwd)
            done = in_process(capsys, "dev", "--port", chosen, **env)
            assert done.status == status
            [sentence] = done.stderr.splitlines()
            assert words in sentence
    assert not {".dev.vars", ".relay"} & {path.name for path in scaffolded.iterdir()}


def snapshot_verdict(scaffolded):
    folder, files = runtime.installed(), Project(scaffolded).uploaded_files()
    script = (runtime.node_in(folder), ROOT / "tests/support/snapshot.mjs")
    done = command(folder, program=script, stdin=json.dumps(files, default=str))
    return done.stdout.strip() or done.stderr[-2000:]


def test_the_imported_worker_fits_in_a_deploys_snapshot_even_with_a_zone_loaded(scaffolded):
    with (scaffolded / "src/entry.py").open("a") as entry:
        entry.write(f"{SCHEDULE_IN_A_ZONE}\nassert answer.startswith('2027')")
    assert snapshot_verdict(scaffolded) == "Taken"


def test_a_javascript_value_does_not_fit_in_a_snapshot(scaffolded):
    (scaffolded / "src/entry.py").write_text("import js; held = js.JSON.parse('[1]')")
    assert snapshot_verdict(scaffolded) == "Cannot serialize [1]"
