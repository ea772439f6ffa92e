import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from bench.soak import checker, sabotage
from bench.soak.monitor_checker import ALERT_KINDS
from bench.soak.run import soak


def describe(journal):
    receivers, readers = journal["receivers"], journal["readers"].values()
    connections = [connection for reader in readers for connection in reader["connections"]]
    bells, events = journal["acknowledged"].values()
    hooks = sum(key in journal["payloads"] for key in events)
    frames = sum(len(connection["frames"]) for connection in connections)
    pauses, replays = receivers["/paused"]["pauses"], receivers["/replayed"]["replays"]
    print("Troubles:", dict(journal["troubles"]))
    print(f"Acknowledged: {len(bells)} bells, {len(events) - hooks} events, {hooks} webhooks")
    print("Answers to posts:", dict(journal["statuses"]))
    print(f"Frames: {frames}, over {len(connections)} connections")
    print(f"Pauses: {len(pauses)}. Replays: {len(replays)}")
    for path, receiver in receivers.items():
        keys = [each["key"] for each in receiver["accepted"]]
        dead = len(receiver["dead"]) + receiver["dead_bells"]
        print(f"{path}: {len(set(keys))} accepted, {len(keys) - len(set(keys))} again, {dead} dead")
    for path, chat in journal["chats"].items():
        print(f"{path}: {len(chat['messages'])} messages accepted, {chat['failures']} failed")
    pings = sum(len(job["pings"]) - 1 for job in journal["jobs"].values())
    alerts = Counter(
        f"{event['kind']} ({event['data']['reason']})"
        for event in journal["events"]
        if event["kind"] in ALERT_KINDS
    )
    print(f"Pings: {pings}, of {len(journal['jobs'])} jobs. Alerts:", dict(alerts))


def run_whole(folder, options):
    """Returns whether nothing was lost."""
    print(f"{options.seconds} s, {options.kills} kills, seed {options.seed}", flush=True)
    began = time.monotonic()
    journal = soak(folder, seconds=options.seconds, kills=options.kills, seed=options.seed)
    print(f"It took {time.monotonic() - began:.0f} s in all.")
    describe(journal)
    found = checker.faults(journal)
    print(*found or ["Nothing was lost."], sep="\n", flush=True)
    return not found


def run_broken(folder, name, seed):
    """Returns whether the checker noticed."""
    *_, expected = sabotage.BREAKAGES[name]
    broken = sabotage.broken_copy(folder, name)
    journal = soak(folder / "run", seconds=30, kills=4, seed=seed, project=broken)
    noticed = [fault for fault in checker.faults(journal) if expected in fault]
    print(f"Broken on purpose ({name}):", noticed[0] if noticed else "NOT NOTICED", flush=True)
    return bool(noticed)


parser = argparse.ArgumentParser(prog="python -m bench.soak")
parser.add_argument("--seconds", type=int, default=600, help="80 or more, for a job to stop")
parser.add_argument("--kills", type=int, default=48)
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
parser.add_argument(
    "--only", choices=("whole", "broken", *sabotage.BREAKAGES), help="which copies to run"
)
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    results = []
    if options.only in (None, "whole"):
        results.append(run_whole(Path(scratch, "whole"), options))
    for number, name in enumerate(sabotage.BREAKAGES):
        if options.only in (None, "broken", name):
            results.append(run_broken(Path(scratch, str(number)), name, options.seed))
sys.exit(not all(results))
