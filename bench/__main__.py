"""Usage: python -m bench [PART]...

The parts are speed, bells, cost, filters, latency, fairness, memory, inputs and hazards.
"""

import os
import platform
import sys

from bench import bells, cost, fairness, filters, hazards, inputs, latency, memory, speed
from bench.harness import Bench

PARTS = {
    part.__name__.removeprefix("bench."): part
    for part in (speed, bells, cost, filters, latency, fairness, memory, inputs, hazards)
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no part called {', '.join(unknown)}. {__doc__}")
print(f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores")
for name in sys.argv[1:] or PARTS:
    with Bench() as bench:
        PARTS[name].measure(bench)
