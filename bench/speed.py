"""relay against an earlier release, a JavaScript Worker and an empty Python one, interleaved."""

import time
from functools import partial
from statistics import median

from bench.harness import RELEASE, against, heading, row, spread

JAVASCRIPT, EMPTY = "JavaScript", "Empty Python"


def compare(label, job, relay, others, *, target, rounds):
    """`job` measures one Worker. A label that ends in ms is of times, and any other of rates.

    `others` are by name, and the target is for the ratio to the release.
    """
    workers = [relay, *others.values()]
    results = {worker: [] for worker in workers}
    for worker in workers:
        job(worker)  # This round only warms up.
    for number in range(rounds):
        for worker in workers if number % 2 else reversed(workers):
            results[worker].append(job(worker))
    for name, other in others.items():
        pairs = zip(results[relay], results[other], strict=True)
        ratios = [
            theirs / ours if label.endswith("ms") else ours / theirs for ours, theirs in pairs
        ]
        verdict = against(target, median(ratios) >= target) if name == RELEASE else ""
        row(label, median(results[relay]), name, median(results[other]), spread(ratios), verdict)


def measure(bench):
    heading("Measure", "relay", "Against", "Its figure", "relay's speed, as a ratio", "Target")
    relay, release = bench.relay(RELAY_MAX_CLIENTS=1000), bench.release(RELAY_MAX_CLIENTS=1000)
    javascript, empty = bench.baseline(), bench.empty_worker()
    # These warm each Worker up, and are what is replayed.
    for worker in (relay, release, javascript, empty):
        bench.run(worker, "rings", count=10_000, senders=16)

    def load(name, **job):
        return partial(bench.run, name=name, **job)

    beside = {RELEASE: release, JAVASCRIPT: javascript}
    replay = load("replay", count=10_000)
    compare("Replaying 10,000 bells, ms", replay, relay, {RELEASE: release}, target=1.5, rounds=21)
    compare("The same, ms", replay, relay, {JAVASCRIPT: javascript}, target=None, rounds=1)

    for senders in (1, 16):
        label = f"Slack posts for each CPU-second, {senders} at a time"
        job = partial(_posts_per_cpu_second, bench, senders)
        compare(label, job, relay, beside | {EMPTY: empty}, target=1.1, rounds=15)
    empty.stop()

    for clients, count, rounds in ((16, 200, 15), (500, 40, 7), (1000, 40, 7)):
        fan_out = load("fanOut", clients=clients, count=count, patient=True)
        label = f"Post to the last of {clients:,} clients, ms"
        compare(label, fan_out, relay, beside, target=1, rounds=rounds)
    javascript.stop()

    beside = {RELEASE: release}
    compare("Event posts a second", load("posts", count=400), relay, beside, target=1, rounds=15)
    for worker in (relay, release):
        worker.subscribe(worker.register(), bench.receiver_url(worker), source="behind")
    backlog = load("backlog", count=600, source="behind")
    compare("Deliveries a second out of a backlog", backlog, relay, beside, target=1, rounds=9)
    relay.stop(), release.stop()

    relay, beside = bench.relay(), {RELEASE: bench.release()}
    compare("First page view in a new isolate, ms", _first_view, relay, beside, target=10, rounds=5)


def _posts_per_cpu_second(bench, senders, worker):
    count, process = 600, worker.process()
    before = sum(process.cpu_times()[:2])
    bench.run(worker, "rings", count=count, senders=senders)
    return count / (sum(process.cpu_times()[:2]) - before)


def _first_view(worker):
    """A post comes first, so that what any first request costs is not counted as the page's."""
    worker.restart()
    worker.post()
    began = time.perf_counter()
    worker.call("GET", "/").raise_for_status()
    return (time.perf_counter() - began) * 1000
