"""The day's monitored jobs: some are healthy, one fails, one stops, and one pings in a loop."""

import asyncio
import itertools

from bench.soak import monitor_checker
from relay.base.times import SECOND

GRACE_MINUTES = 5
HEALTHY = {"often": 10, "hourly": 60}  # the minutes between each one's runs
TROUBLED = {"failing": 60, "stopping": 60}
STOPS_FOR_RUNS = 2
LOOPING = "looping-job"


class Jobs:
    def __init__(self, relay, callers, random):
        self._relay, self._callers = relay, callers
        self._records, self._urls = {}, {}
        for name, minutes in (HEALTHY | TROUBLED).items():
            self._urls[name] = relay.monitor(name, every=f"{minutes}m", grace=f"{GRACE_MINUTES}m")
            self._records[name] = {"allowed_sec": (minutes + GRACE_MINUTES) * 60, "pings": []}
            self._record(name, failed=False)
            relay.ms += SECOND  # for the admin's rate limit
        # Its period outlasts the wait for its loop to begin, but not the rest of most days.
        self._urls[LOOPING] = relay.monitor(LOOPING, every="15h")
        # These come late in the day, by when the loop has begun and the budget is spent.
        self._failed_run, self._first_missed_run = random.randint(16, 21), random.randint(16, 20)

    def all_day(self):
        return [self._run(name, minutes) for name, minutes in (HEALTHY | TROUBLED).items()]

    async def _run(self, name, minutes):
        missed_runs = range(self._first_missed_run, self._first_missed_run + STOPS_FOR_RUNS)
        for run in itertools.count():
            if not (name == "stopping" and run in missed_runs):
                self._ping(name, failed=name == "failing" and run == self._failed_run)
            await asyncio.sleep(minutes * 60)

    def _ping(self, name, *, failed):
        answer = self._relay.ping(self._urls[name] + ("/fail" if failed else ""), b"Output\n")
        self._callers.answers[f"{name} job"][answer.status_code] += 1
        # A refused ping is recorded too. The job did its part, and is owed the same alerts.
        self._record(name, failed=failed)

    def _record(self, name, *, failed):
        now = self._relay.now()
        self._records[name]["pings"].append({"failed": failed, "sent": now, "acknowledged": now})

    async def looping_job(self):
        await self._callers.repeat(
            "looping job", lambda _: self._relay.ping(self._urls[LOOPING]), 1
        )

    def faults(self, own_events):
        yield from monitor_checker.faults(self._records, own_events)
        if monitor_checker.alerts_about(LOOPING, own_events):
            yield f"{LOOPING} raised a false alarm"
        for name in self._records:
            if self._callers.answers[f"{name} job"].keys() != {200}:
                yield f"a ping of the {name} job was refused"
