"""What posts hold, and the filters that look for it.

A trait names a filter. Each sample says which traits it has, so no code here judges a filter. Most
samples without a trait only just miss it.
"""

from typing import NamedTuple

FILTERS = {
    "urgent": {"q": "disk FULL"},
    "failed": {"where": ["runs.0.status=failure,timed_out", "sender.type!=Bot"]},
    "tagged": {"q": "closed", "where": ["ref=refs/tags/*"]},
}


class Sample(NamedTuple):
    content: dict | None  # None stands for bytes that are not JSON.
    traits: tuple = ()


def _event(summary, statuses, **more_data):
    runs = [{"status": status} for status in statuses]
    return {"summary": summary, "data": {"runs": runs, **more_data}}


EVENTS = (
    Sample(_event("Disk is full", ["failure"], sender={"type": "User"}), ("urgent", "failed")),
    Sample(_event("Disk is fine", ["failure"], sender={"type": "Bot"})),
    Sample(_event("The log", ["success", "failure"], text="full DISK"), ("urgent",)),
    Sample(_event("Queue is full", ["timed_out"], note="disk"), ("failed",)),
    Sample(_event("Two", ["Failure"])),
)
# GitHub's `action` becomes part of the event's kind, which is where `q` finds it.
PAYLOADS = (
    Sample({"action": "closed", "ref": "refs/tags/v1"}, ("tagged",)),
    Sample({"action": "closed", "ref": "refs/heads/refs/tags/v1"}),
    Sample(None),
    Sample({"action": "closed", "ref": "refs/tags/"}, ("tagged",)),
    Sample({"action": "opened", "ref": "refs/tags/v2", "note": "closed"}),
    Sample(None),
)
