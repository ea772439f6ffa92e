"""Memory over 300,000 mixed requests, and over 520 deliveries that fail."""

import json
import os
from itertools import pairwise
from unittest import mock

import httpx
from websockets.sync.client import connect

from bench.harness import against, heading, row
from relay_cli.project.folder import Project
from tests.support.callers import eventually
from tests.support.receiver import Receiver, unused_port
from tests.support.workerd import ROOT

# V8 collects lazily when it has room. Deployed, it has not.
V8_CAP = {"MINIFLARE_WORKERD_V8_FLAGS": "--max-old-space-size=48 --max-semi-space-size=2"}
MB = 1_000_000


class Inspected(Project):
    port = unused_port()

    def runtime_options(self):
        return super().runtime_options() | {"inspectorPort": self.port}

    def v8_bytes(self):
        targets = httpx.get(f"http://127.0.0.1:{self.port}/json").json()
        [url] = [t["webSocketDebuggerUrl"] for t in targets if t["id"].endswith("relay")]
        with connect(url, max_size=None, close_timeout=0.1) as inspector:
            inspector.send(json.dumps({"id": 1, "method": "Runtime.getHeapUsage"}))
            replies = map(json.loads, inspector)
            return next(reply for reply in replies if reply.get("id") == 1)["result"]["totalSize"]


def measure(bench):
    project = Inspected(ROOT)
    settings = {"RELAY_RETENTION_SEC": 20, "RELAY_RETRY_SCHEDULE": [0.01] * 19}
    with mock.patch.dict(os.environ, V8_CAP):
        relay = bench.relay(probed=True, project=project, RELAY_MAX_CLIENTS=1000, **settings)
    relay.subscribe(relay.register(), bench.receiver_url(relay), source="shop")
    samples = []

    def sample(label):
        pyodide, v8 = relay.probe("heapBytes") / MB, project.v8_bytes() / MB
        objects = relay.probe("python", "import gc; gc.collect(); len(gc.get_objects())")
        samples.append((pyodide, pyodide + v8))
        row(label, pyodide, objects, v8, pyodide + v8)

    heading("After", "Pyodide's heap, MB", "Python's live objects", "V8's heap, MB", "Both, MB")
    for before, total in pairwise((0, 20_000, 100_000, 200_000, 300_000)):
        bench.run(relay, "mixed", count=total - before, senders=8)
        sample(f"{total:,} mixed requests")
    _fail_deliveries(relay)
    sample("520 more deliveries time out or are refused")
    flat, peak = samples[0][0] == samples[-1][0] < 48, max(both for _, both in samples)
    row("Target", against("flat, under 48", flat), "", "", against("under 100", peak < 100))
    bench.run(relay, "fanOut", clients=1000, count=100, patient=True)
    sample("100 bells to each of 1,000 clients")


def _fail_deliveries(relay):
    eventually(lambda: not relay.get("/api/deliveries")["pending"], timeout=300)
    relay.probe("python", "import durable.outbound; durable.outbound.TIMEOUT = 50")
    with Receiver() as receiver:
        for url in (f"{receiver.url}/hang", f"http://127.0.0.1:{unused_port()}/") * 13:
            relay.subscribe(relay.register(), url, source="doomed")
        relay.post(source="doomed")
        eventually(lambda: relay.get("/api/deliveries")["dead"] == 26, timeout=120)
