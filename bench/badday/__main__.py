import argparse
import logging
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.badday import sabotage
from bench.badday.calibration import compare
from bench.badday.day import BUDGETS, bad_day
from bench.badday.named import DAYS
from bench.harness import heading, row

# For each budget, a day on which it is what stops the callers.
LIFTED_ON = dict(zip(BUDGETS, (20, 20, 42), strict=True))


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


# Each `report_` function takes futures, prints what comes of them, and returns whether all is well.


def report_days(days):
    costs = ("Written", "Read", "MB", "Requests", "Wakes")
    waits = ("Latest bell (s)", "Alerts", "Latest alert (s)", "Matches", "Latest match (s)")
    heading("Seed", "Day", *costs, *waits, "Faults")
    well, served = True, Counter()
    for seed, future in days.items():
        day = future.result()
        faults = "; ".join(day.faults())
        row(
            str(seed),
            day.plot,
            *(day.rows_written, day.rows_read, day.bytes / 1e6, day.requests, day.inputs["wakes"]),
            day.latest_bell // 1000,
            *(day.alerts, day.latest_alert // 1000, day.matches, day.latest_match // 1000),
            faults,
        )
        well &= not faults
        for caller, statuses in day.answers.items():
            served[caller] += sum(count for status, count in statuses.items() if status < 300)
    heading("Caller", "Calls served, on all days")
    for caller, count in sorted(served.items()):
        row(caller, f"{count:,}")
    return well


def report_named(days):
    heading("Day", "Result", "Right")
    well = True
    for title, future in days.items():
        result, is_right = future.result()
        row(title, result, "yes" if is_right else "NO")
        well &= is_right
    return well


def report_lifted(days):
    """Slack must lose a post each time, which shows that the check can fail."""
    heading("Lifted", "Written", "Read", "MB", "Faults")
    for name, future in days.items():
        day = future.result()
        row(name, day.rows_written, day.rows_read, day.bytes / 1e6, "; ".join(day.faults()))
    return all(future.result().lost_a_bell_at for future in days.values())


def report_broken(days):
    heading("Broken on purpose", "Noticed")
    for name, future in days.items():
        row(name, "; ".join(future.result()) or "NOT NOTICED")
    return all(future.result() for future in days.values())


def start_named(pool, names):
    return {day.__doc__: pool.submit(day) for day in DAYS if day.__name__ in names or not names}


def start_broken(pool):
    return {name: pool.submit(sabotage.faults_noticed, name) for name in sabotage.BREAKAGES}


def run(pool, options):
    """Returns whether all went well."""
    if options.named is not None:
        return report_named(start_named(pool, options.named))
    if options.broken:
        return report_broken(start_broken(pool))
    # All are started before any is awaited, so that no process waits for the end of a table.
    named = start_named(pool, [])
    seeds = range(options.seed, options.seed + options.days)
    days = {seed: pool.submit(bad_day, seed) for seed in seeds}
    lifted = {name: pool.submit(bad_day, seed, **{name: 0}) for name, seed in LIFTED_ON.items()}
    broken = start_broken(pool)
    calibrate()
    results = [report_named(named), report_days(days), report_lifted(lifted), report_broken(broken)]
    return all(results)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.badday")
    parser.add_argument("--days", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0, help="of the first day")
    parser.add_argument("--named", nargs="*", help="run only these named days, or all of them")
    parser.add_argument("--broken", action="store_true", help="run only the days on a broken relay")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="days that run at once")
    options = parser.parse_args()

    logging.disable(logging.ERROR)
    # Each day has its own process, or what an earlier day cached could hide a breakage.
    pool = ProcessPoolExecutor(
        options.jobs, initializer=logging.disable, initargs=[logging.ERROR], max_tasks_per_child=1
    )
    try:
        sys.exit(not run(pool, options))
    finally:
        pool.shutdown(cancel_futures=True)  # After a fault, the days that remain are not run.


if __name__ == "__main__":
    main()
