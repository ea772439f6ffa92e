import argparse
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench.badday.calibration import compare
from bench.badday.day import BUDGETS, bad_day
from bench.badday.named import DAYS
from bench.harness import heading, row

# For each budget, a day on which it is what stops the callers.
LIFTED_ON = dict(zip(BUDGETS, (20, 20, 1), strict=True))


def calibrate():
    with tempfile.TemporaryDirectory() as scratch:
        steps = compare(Path(scratch))
    heading("Step", "Written, simulated", "On workerd", "Read, simulated", "On workerd")
    rows = {
        name: (ours.written, real.written, ours.read, real.read)
        for name, (ours, real) in steps.items()
    }
    for name, counts in (*rows.items(), ("All", map(sum, zip(*rows.values(), strict=True)))):
        row(name, *counts)


def run_days(seeds):
    """Returns whether all went well."""
    heading(
        "Seed", "Day", "Written", "Read", "MB", "Requests", "Wakes", "Latest bell (s)", "Faults"
    )
    well, served = True, Counter()
    for seed in seeds:
        day = bad_day(seed)
        figures = (day.rows_written, day.rows_read, day.bytes / 1e6, day.requests)
        faults = "; ".join(day.faults())
        row(str(seed), day.plot, *figures, day.inputs["wakes"], day.latest_bell // 1000, faults)
        well &= not faults
        for caller, statuses in day.answers.items():
            served[caller] += sum(count for status, count in statuses.items() if status < 300)
    heading("Caller", "Calls served, on all days")
    for caller, count in sorted(served.items()):
        row(caller, f"{count:,}")
    return well


def run_named(names):
    """Returns whether each came out right."""
    heading("Day", "Result", "Right")
    well = True
    for day in DAYS:
        if day.__name__ in names or not names:
            result, is_right = day()
            row(day.__doc__, result, "yes" if is_right else "NO")
            well &= is_right
    return well


def lift_each_budget():
    """Returns whether Slack lost a post each time, which shows that the check can fail."""
    days = {name: bad_day(seed, **{name: 0}) for name, seed in LIFTED_ON.items()}
    heading("Lifted", "Written", "Read", "MB", "Faults")
    for name, day in days.items():
        row(name, day.rows_written, day.rows_read, day.bytes / 1e6, "; ".join(day.faults()))
    return all(day.lost_a_bell_at for day in days.values())


parser = argparse.ArgumentParser(prog="python -m bench.badday")
parser.add_argument("--days", type=int, default=24)
parser.add_argument("--seed", type=int, default=0, help="of the first day")
parser.add_argument("--named", nargs="*", help="run only these named days, or all of them")
options = parser.parse_args()

logging.disable(logging.ERROR)
if options.named is not None:
    sys.exit(not run_named(options.named))
calibrate()
results = [run_named([]), run_days(range(options.seed, options.seed + options.days))]
sys.exit(not (lift_each_budget() and all(results)))
