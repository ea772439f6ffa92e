"""Compares jobs' pings with the alerts about them. It imports nothing of relay's.

    jobs    {monitor: {"allowed_sec": its period and its grace together,
                       "pings": [{"failed": bool, "sent", "acknowledged"}]}}
    events  relay's own, in order, as its API gives them

Times are Unix seconds. A job's first ping stands for the making of its monitor. A ping took effect
at some time between when it was first sent and when it was acknowledged, so a deadline that falls
between the two may or may not have been missed.
"""

from collections import deque
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

ALERT_KINDS = ("monitor.down", "monitor.up")
# Deadlines that crowd are checked once a minute, and relay may be restarting just then.
NOTICED_WITHIN_SEC = 120
CLOCK_SLACK_SEC = 1
NO_JOB_STOPPED = "no job stopped, so nothing was shown of missed runs"
NO_JOB_LASTED = "no job outlasted its first deadline, so nothing was shown of false alarms"


class _Alert(NamedTuple):
    what: str  # "up", or the reason why it is down
    at: float


def time_of(event):
    return datetime.fromisoformat(event["received_at"]).timestamp()


def faults(jobs, events):
    if any(event["kind"] == "alerts.capped" and "monitor" in event["subject"] for event in events):
        yield "a daily limit held alerts back, so the jobs cannot be judged"
        return
    for monitor, job in jobs.items():
        # One wrong alert puts all that follow out of step, so only the first fault is telling.
        if fault := next(_job_faults(job, alerts_about(monitor, events)), None):
            yield f"{monitor} {fault}"
    yield from _nothing_shown(jobs.values())


def alerts_about(monitor, events):
    return deque(
        _Alert("up" if event["kind"] == "monitor.up" else event["data"]["reason"], time_of(event))
        for event in events
        if event["kind"] in ALERT_KINDS and event["data"]["monitor"] == monitor
    )


def _job_faults(job, alerts):
    def take(what, earliest, latest):
        """Whether the next alert is that one."""
        if not alerts or alerts[0].what != what:
            return False
        if not earliest - CLOCK_SLACK_SEC <= alerts[0].at <= latest + CLOCK_SLACK_SEC:
            return False
        alerts.popleft()
        return True

    is_down = False
    for last, ping in pairwise(job["pings"]):
        if not is_down:
            earliest_deadline = last["sent"] + job["allowed_sec"]
            latest_deadline = last["acknowledged"] + job["allowed_sec"]
            noticed_by = min(latest_deadline + NOTICED_WITHIN_SEC, ping["acknowledged"])
            is_down = take("missed", earliest_deadline, noticed_by)
            if not is_down and _surely_stopped(job, last, ping):
                yield "stopped, and no monitor.down came in time"
        if not is_down and alerts and alerts[0].at < ping["sent"] - CLOCK_SLACK_SEC:
            yield f"raised a false alarm: {alerts[0]}"
        goes_down, recovers = ping["failed"] and not is_down, is_down and not ping["failed"]
        if goes_down and not take("failed", ping["sent"], ping["acknowledged"]):
            yield "failed, and the next alert was not its monitor.down"
        if recovers and not take("up", ping["sent"], ping["acknowledged"]):
            yield "recovered, and the next alert was not its monitor.up"
        is_down = ping["failed"]
    if alerts:
        yield f"raised a false alarm: {alerts[0]}"


def _surely_stopped(job, last, ping):
    return ping["sent"] > last["acknowledged"] + job["allowed_sec"] + CLOCK_SLACK_SEC


def _nothing_shown(jobs):
    steps = [(job, last, ping) for job in jobs for last, ping in pairwise(job["pings"])]
    if not any(last["failed"] and not ping["failed"] for _, last, ping in steps):
        yield "no job failed and recovered, so nothing was shown of failures"
    if not any(_surely_stopped(*step) for step in steps):
        yield NO_JOB_STOPPED
    # Had relay ignored such a ping, the monitor would have missed the deadline that it began with.
    if not any(
        ping["acknowledged"] < last["sent"] + job["allowed_sec"]
        and _surely_stopped(job, job["pings"][0], ping)
        and not last["failed"]
        for job, last, ping in steps
    ):
        yield NO_JOB_LASTED
