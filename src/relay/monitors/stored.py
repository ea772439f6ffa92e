"""A monitor as JSON, for its row and for backups. Reading it back needs no cron package."""

from dataclasses import astuple

from relay.base.jsontext import Json
from relay.monitors.monitor import JobRun, Monitor, MonitorState, Outage, RunOutcome
from relay.monitors.schedule import Cron, Every


def to_json(monitor: Monitor) -> Json:
    """Runs are lists, since their names would be most of the row. What is None is left out."""
    described = vars(monitor) | {
        "schedule": vars(monitor.schedule).copy(),
        "outage": monitor.outage and vars(monitor.outage).copy(),
        "runs": [list(astuple(run)) for run in monitor.runs],
    }
    return {name: value for name, value in described.items() if value is not None}


def from_json(stored: Json) -> Monitor:
    """It trusts what `to_json` wrote, so check a backup's values first."""
    schedule, outage = stored["schedule"], stored.get("outage")
    typed: Json = {
        "schedule": Every(**schedule) if "span" in schedule else Cron(**schedule),
        "given_grace": stored.get("given_grace"),
        "state": MonitorState(stored["state"]),
        "outage": outage and Outage(**outage | {"reason": RunOutcome(outage["reason"])}),
        "runs": tuple(JobRun(RunOutcome(outcome), *rest) for outcome, *rest in stored["runs"]),
    }
    return Monitor(**stored | typed)
