"""The Worker in real workerd, on a port and a data folder of its own."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil

from relay_cli.project import server
from relay_cli.project.folder import Project
from tests.support.callers import SECRETS, UNLIMITED, Caller, eventually

ROOT = Path(__file__).parents[2]
NO_PROFILES = os.devnull  # as a folder, it holds nothing and cannot be written
PROBED = {"probe.mjs": Path(__file__).with_name("probe.mjs"), **server.HOST_MODULES}
USUAL = SECRETS | UNLIMITED | {"RELAY_ALLOW_PRIVATE_URLS": True}


class Workerd(Caller):
    def __init__(self, folder, settings=None, *, project=None, modules=PROBED):
        self.folder = folder
        self.data, self.log = folder / "data", folder / "workerd.log"
        self.settings = USUAL | (settings or {})
        self.project, self.modules = project or Project(ROOT), modules
        self.port = 0
        self.started_with = None  # the settings that a kill would bring back
        self._running = ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self, **changed):
        self.settings = self.settings | changed
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self._running.enter_context(self.log.open("ab"))
        url, self._node = self._running.enter_context(
            server.serve(
                self.project,
                self._variables(),
                port=self.port,
                data=self.data,
                modules=self.modules,
                log=log,
            )
        )
        self.port = httpx.URL(url).port
        super().__init__(url, self.settings)
        self._running.callback(self.http.close)
        self.started_with = self.settings

    def _variables(self):
        return {name: value for name, value in self.settings.items() if value is not None}

    def stop(self):
        self.started_with = None
        self._running.close()

    def configure(self, **changed):
        """As on Cloudflare, where an isolate can outlive a change of its settings."""
        self.settings = self.settings | changed
        self.probe("configure", self._variables())

    def restart(self, **changed):
        self.stop()
        self.start(**changed)

    def process(self):
        [workerd] = [p for p in psutil.Process(self._node.pid).children() if "workerd" in p.name()]
        return workerd

    def kill(self):
        """SIGKILL. Miniflare starts another on the same port and data."""
        assert self.settings == self.started_with, "a kill would undo `configure`"
        killed = self.process()
        killed.kill()
        eventually(lambda: not killed.is_running())

    def wait_until_up(self):
        def answers():
            try:
                return self.http.get("/static/icon.svg", timeout=2).is_success
            except httpx.TransportError:
                return False

        eventually(answers, timeout=90)

    def probe(self, *command):
        response = self.call("POST", "/__probe", command, by=None)
        assert response.is_success, response.text
        return response.json()

    def meddle(self, python):
        """Runs Python inside the Worker, which is then fit for no other test."""
        self.started_with = None
        return self.probe("python", python)

    def sql(self, statement, *parameters):
        return self.probe("sql", statement, *parameters)

    def cost(self, work):
        """What the runtime counted while `work` ran."""
        before = self.probe("counts")
        work()
        return {name: count - before[name] for name, count in self.probe("counts").items()}

    def evict(self):
        """At once. Unlike a real eviction, it drops the sockets."""
        self.probe("evict")

    def heap_mb(self):
        return self.probe("heapBytes") / 1_000_000

    def idle(self):
        """Long enough for workerd to evict an object that nothing keeps awake."""
        time.sleep(12.5)

    def database(self):
        [path] = [
            p
            for p in self.data.rglob("*.sqlite")
            if p.name != "metadata.sqlite" and "Relay" in str(p.parent)
        ]
        return path

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.data.rglob("*") if path.is_file())


def environment(relay=None, **more):
    """This process's, without anything that names another relay."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name == "RELAY_CACHE_DIR" or not name.startswith(("RELAY_", "SLACK_"))
    }
    kept["RELAY_CONFIG_DIR"] = NO_PROFILES
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile itself again
    if relay:
        kept |= {"RELAY_URL": relay.url} | {name: relay.settings[name] for name in SECRETS}
    return kept | more


RELAY = (sys.executable, "-m", "relay_cli")


def command(*arguments, relay=None, cwd=None, stdin=None, program=RELAY, **env):
    return subprocess.run(
        [*program, *map(str, arguments)],
        env=environment(relay, **env),
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=200,
    )


class Background:
    """A program whose output is kept in files, stopped when the block ends."""

    def __init__(self, folder, *arguments, env=None, cwd=None):
        stem = folder / f"program-{time.time_ns()}"
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                [*map(str, arguments)],
                stdout=out,
                stderr=err,
                env=env or environment(),
                cwd=cwd or folder,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self.process.terminate()
        return self.process.wait(20)

    @property
    def lines(self):
        return self._out.read_text().split("\n")[:-1]

    @property
    def said(self):
        return self._err.read_text()

    def wait_to_say(self, words, timeout=90):
        eventually(lambda: words in self.said or self.process.poll() is not None, timeout)
        assert words in self.said, self.said
