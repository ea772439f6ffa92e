"""What `where` costs: over stored payloads, and for a post beside streams that filter."""

import json
import time
from contextlib import ExitStack
from statistics import median

from bench.harness import against, heading, row, spread
from bench.inputs import LIMIT_MB, cpu_ms
from tests.support.senders import HOOKS, send

NO_MATCH = "workflow_run.conclusion=failure"
STREAMS = 100


def payload_of(kilobytes):
    """Many short fields, as GitHub's have. The one that is asked for comes last."""
    part = {f"field_{n}": f"https://example.com/{n}/{'x' * 12}" for n in range(20)}
    parts = [part] * (1000 * kilobytes // len(json.dumps(part)))
    return json.dumps({"parts": parts, "workflow_run": {"conclusion": "success"}}).encode()


def measure(bench):
    heading(
        "A `where` over", "Calls", "Seconds", "Rows read", "Charged", "Python's heap, MB", "Target"
    )
    for kilobytes, counts in ((25, (2000, 20_000)), (1000, (200,))):
        relay, stored = bench.relay(probed=True, **HOOKS), 0
        body = payload_of(kilobytes)
        for count in counts:
            for _ in range(count - stored):
                send(relay, "github", body).raise_for_status()
            stored, figures, heap = count, _scan(relay), relay.heap_mb()
            label = f"{count:,} payloads of {kilobytes:,} KB"
            row(label, *figures, heap, against(LIMIT_MB, heap < LIMIT_MB))
        relay.stop()
    _beside_streams(bench)


def _scan(relay):
    calls = []

    def scan():
        after = 0
        while after is not None:
            page = relay.get(f"/api/events?source=github&where={NO_MATCH}&after={after}")
            assert page["events"] == []
            calls.append(after := page["next"])

    def charged():
        return relay.get("/health")["daily_reads"]["used"]

    before, began = charged(), time.perf_counter()
    rows = relay.cost(scan)["rowsRead"]
    return len(calls), time.perf_counter() - began, rows, charged() - before


def _beside_streams(bench):
    heading("A webhook of", "Beside", "workerd's CPU, ms", "As a multiple of none", "Rows written")
    filters = {
        "no stream": [],
        "100 streams that only filter by kind": ["kind=push"] * STREAMS,
        "100 streams, each with its own value": [f"where={NO_MATCH}{n}" for n in range(STREAMS)],
        "100 streams, each with its own field": [f"where=field_{n}=x" for n in range(STREAMS)],
    }
    filters["The same, and each is told its place"] = [
        f"where=field_{n}=x&cursors=true" for n in range(STREAMS)
    ]
    relay = bench.relay(probed=True, RELAY_MAX_CLIENTS=1000, RELAY_MAX_BYTES=0, **HOOKS)
    for kilobytes, times in ((25, 100), (1000, 15)):
        body, cpu, written = payload_of(kilobytes), {label: [] for label in filters}, {}

        def post(body=body):
            send(relay, "github", body).raise_for_status()

        for _ in range(6):
            for label, queries in filters.items():
                with ExitStack() as streams:
                    for query in queries:
                        streams.enter_context(relay.socket(f"/events?{query}", by="admin"))
                    cpu[label].append(cpu_ms(relay, post, times))
                    written[label] = min(relay.cost(post)["rowsWritten"] for _ in range(3))
        for label, taken in cpu.items():
            ratios = [ours / alone for ours, alone in zip(taken, cpu["no stream"], strict=True)]
            row(f"{kilobytes:,} KB", label, median(taken[1:]), spread(ratios[1:]), written[label])
