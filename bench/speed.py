"""relay against a JavaScript Worker, an empty Python one and its own releases, interleaved."""

from functools import partial
from statistics import median

from bench.harness import against, heading, row, spread

ROUNDS = 7


def compare(label, ours, *others, rounds=ROUNDS):
    """Each of `others` is a name, a job and a target. A label that ends in ms is of times."""
    jobs = [ours, *(job for _, job, _ in others)]
    results = {job: [] for job in jobs}
    for number in range(-1, rounds):  # The first round only warms up.
        for job in jobs[:: 1 if number % 2 else -1]:
            results[job].append(job())
    for name, job, target in others:
        pairs = zip(results[ours][1:], results[job][1:], strict=True)
        ratios = [b / a if label.endswith("ms") else a / b for a, b in pairs]
        verdict = against(target, median(ratios) >= target) if target else ""
        row(
            label,
            median(results[ours][1:]),
            name,
            median(results[job][1:]),
            spread(ratios),
            verdict,
        )


def measure(bench):
    heading("Measure", "relay", "Against", "Its figure", "relay's speed, as a ratio", "Target")
    relay, baseline = bench.relay(RELAY_MAX_CLIENTS=1000), bench.baseline()
    empty, released = bench.empty_worker(), bench.release("0.1.0")

    def on(worker, name, **job):
        return partial(bench.run, worker, name, **job)

    for worker in (relay, baseline, empty, released):
        bench.run(worker, "rings", count=5000, senders=16)
    for senders, target in ((1, None), (16, 0.35)):
        rings = partial(on, name="rings", count=1000, senders=senders)
        compare(
            f"Slack posts a second, {senders} at a time",
            rings(relay),
            ("JavaScript", rings(baseline), target),
            ("Empty Python", rings(empty), 0.75),
            ("0.1.0", rings(released), None),
        )
    empty.stop()

    slack = ("Its Slack posts", on(relay, "rings", count=1000), 0.8)
    compare("Event posts a second", on(relay, "posts", count=1000), slack)

    for worker in (relay, released):
        worker.subscribe(worker.register(), bench.receiver_url(worker), source="behind")
    backlog = partial(on, name="backlog", count=600, source="behind")
    compare(
        "Deliveries a second out of a backlog",
        backlog(relay),
        ("0.1.0", backlog(released), 2),
        rounds=5,
    )
    released.stop()

    for clients, count, rounds in ((16, 300, ROUNDS), (500, 60, 3), (1000, 60, 3)):
        for acks, patient in (("slack-term's acks", False), ("acks as the hello allows", True)):
            fan_out = partial(on, name="fanOut", clients=clients, count=count, patient=patient)
            compare(
                f"Post to the last of {clients:,} clients, with {acks}, ms",
                fan_out(relay),
                ("JavaScript", fan_out(baseline), 1.0 if patient and clients > 16 else None),
                rounds=rounds,
            )

    relay.stop(), baseline.stop()
    measure_replay(bench)


def measure_replay(bench):
    relay, baseline, released = bench.relay(), bench.baseline(), bench.release("0.2.0")
    for worker in (relay, baseline, released):
        bench.run(worker, "rings", count=10_000, senders=16)

    def replay(worker):
        return partial(bench.run, worker, "replay", count=10_000)

    others = ("JavaScript", replay(baseline), 51), ("0.2.0", replay(released), 1)
    compare("Replaying 10,000 bells, ms", replay(relay), *others, rounds=5)
