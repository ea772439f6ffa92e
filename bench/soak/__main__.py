import argparse
import random
import sys
import tempfile
from pathlib import Path

from bench.soak import checker, sabotage
from bench.soak.run import soak

parser = argparse.ArgumentParser(prog="python -m bench.soak")
parser.add_argument("--seconds", type=int, default=600)
parser.add_argument("--kills", type=int, default=24)
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    print(f"{options.seconds} s, {options.kills} kills, seed {options.seed}", flush=True)
    journal = soak(Path(scratch, "whole"), **vars(options))
    found = checker.faults(journal) + [journal["integrity"]] * (journal["integrity"] != "ok")
    hooks, readers = journal["hooks"].values(), journal["readers"].values()
    connections = [connection for reader in readers for connection in reader["connections"]]
    print("Acknowledged:", {log: len(keys) for log, keys in journal["acknowledged"].items()})
    print("Answers to posts:", journal["statuses"])
    print(
        f"Frames: {sum(len(c['frames']) for c in connections)}, over {len(connections)} connections"
    )
    print("Deliveries accepted:", sum(len(hook["accepted"]) for hook in hooks))
    print("Deliveries dead:", sum(len(hook["dead"]) + hook["dead_bells"] for hook in hooks))
    print(*found or ["Nothing was lost."], sep="\n", flush=True)

    for number, (name, (*_, expected)) in enumerate(sabotage.BREAKAGES.items()):
        folder = Path(scratch, str(number))
        broken = sabotage.broken_copy(folder, name)
        journal = soak(folder / "run", seconds=15, kills=1, seed=options.seed, project=broken)
        noticed = [fault for fault in checker.faults(journal) if expected in fault]
        print(f"Broken on purpose ({name}):", noticed[0] if noticed else "NOT NOTICED", flush=True)
        found += [name] * (not noticed)
sys.exit(bool(found))
