"""The local runtime is the one that Cloudflare runs."""

import json
import mmap
import re

from relay_cli.project import runtime
from relay_cli.project.folder import Project
from tests.support.workerd import ROOT

# The flag that picks a Pyodide in workerd, and the compatibility date that turns it on.
FLAG, SINCE = b"pythonWorkers314", "2026-09-08"


def test_pyodide_is_pinned_to_the_one_that_workerd_names_for_our_date():
    modules = runtime.installed() / "node_modules"
    [workerd] = modules.glob("@cloudflare/workerd-*/bin/workerd")
    with workerd.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary:
        listed = dict(re.findall(rb"(pythonWorkers\w*)\0+(\d+\.\d+\.\d+)\0sha256", binary))
    pinned = json.loads((modules / "pyodide/package.json").read_text())["version"]
    newest = max(listed.values(), key=lambda version: [*map(int, version.split(b"."))])
    assert Project(ROOT).config["compatibility_date"] >= SINCE
    assert listed[FLAG] == pinned.encode()
    assert newest == listed[FLAG], "workerd has a newer Pyodide: see which date turns it on"
