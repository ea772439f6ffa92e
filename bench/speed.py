"""relay against the JavaScript baseline, in interleaved rounds."""

from statistics import median

from bench.harness import against, heading, row, spread

ROUNDS = 9


def compare(bench, workers, label, target, name, *, rounds=ROUNDS, **job):
    results = {worker: [] for worker in workers}
    for number in range(-1, rounds):  # The first round only warms up.
        for worker in workers[:: 1 if number % 2 else -1]:
            results[worker].append(bench.run(worker, name, **job))
    ours, theirs = (results[worker][1:] for worker in workers)
    faster_is_more = name == "rings"
    ratios = [a / b if faster_is_more else b / a for a, b in zip(ours, theirs, strict=True)]
    verdict = against(target, median(ratios) >= target) if target else "works"
    row(label, median(ours), median(theirs), spread(ratios), verdict)


def measure(bench):
    workers = [bench.relay(RELAY_MAX_CLIENTS=1000), bench.baseline()]
    for worker in workers:
        bench.run(worker, "rings", count=10_000, senders=16)
    heading("Measure", "relay", "Baseline", "relay's speed, as a ratio", "Target")
    for label, target, name, job in (
        ("Posts a second, 1 sender", 0.35, "rings", {"count": 1000}),
        ("Posts a second, 16 senders", 0.35, "rings", {"count": 2000, "senders": 16}),
        ("Post to the last of 16 clients, ms", 0.6, "fanOut", {"clients": 16, "count": 300}),
        ("Post to the last of 500 clients, ms", 1.0, "fanOut", {"clients": 500, "count": 60}),
        (
            "Post to the last of 1,000 clients, ms",
            None,
            "fanOut",
            {"clients": 1000, "count": 30, "rounds": 3},
        ),
    ):
        compare(bench, workers, label, target, name, **job)

    workers = [bench.relay(), bench.baseline()]
    for worker in workers:
        bench.run(worker, "rings", count=10_000, senders=16)
    compare(bench, workers, "Replaying 10,000 bells, ms", 8, "replay", count=10_000, rounds=3)
