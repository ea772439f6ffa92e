"""Starts the two Workers and the load, and prints figures."""

import json
import shutil
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from relay_cli.project import runtime, server
from relay_cli.project.folder import Project
from tests.support.callers import SECRETS
from tests.support.workerd import PROBED, ROOT, Workerd

HERE = Path(__file__).parent
RELEASE, RELEASE_COMMIT = "0.2.0", "829483b"  # The targets are multiples of its speed.


class Bench(ExitStack):
    def __enter__(self):
        super().__enter__()
        folder = runtime.installed()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [runtime.node_in(folder), HERE / "load.mjs", folder]
        self._load = self.enter_context(subprocess.Popen(command, **pipes))
        return self

    def folder(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def relay(self, *, probed=False, project=None, **settings):
        """Timed runs go without the probe, which takes time of its own."""
        modules = PROBED if probed else server.HOST_MODULES
        return self.enter_context(
            Workerd(self.folder(), settings, modules=modules, project=project)
        )

    def baseline(self):
        modules = {"baseline.mjs": HERE / "baseline.mjs"}
        return self.enter_context(Workerd(self.folder(), modules=modules))

    def empty_worker(self):
        folder = self.folder()
        shutil.copy(ROOT / "wrangler.toml", folder)
        (folder / "src").mkdir()
        shutil.copy(HERE / "empty_worker.py", folder / "src/entry.py")
        return self.relay(project=Project(folder))

    def release(self, **settings):
        """From git, so this clone must have its history."""
        folder, paths = self.folder(), ("src", "wrangler.toml")
        archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT, *paths], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        return self.relay(project=Project(folder), **settings)

    def run(self, worker, name, **job):
        job |= {"name": name, "url": worker.url, **SECRETS}
        print(json.dumps(job), file=self._load.stdin, flush=True)
        return float(self._load.stdout.readline())

    def receiver_url(self, worker):
        return f"http://127.0.0.1:{self.run(worker, 'receiverPort'):.0f}"


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values):
    return f"{figure(statistics.median(values))} ({figure(min(values))}–{figure(max(values))})"


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(c if isinstance(c, str) else figure(c) for c in cells), "|", flush=True)


def against(target, met):
    return f"{target}: {'met' if met else 'MISSED'}"
