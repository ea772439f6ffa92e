"""A monitor as JSON, for its row. Reading it back needs no cron package."""

from dataclasses import asdict, astuple

from relay.base.jsontext import Json
from relay.monitors.monitor import JobRun, Monitor, MonitorState, Outage, RunOutcome
from relay.monitors.schedule import Cron, Every


def to_json(monitor: Monitor) -> Json:
    """Each run is a list, since its field names would fill most of the row. None is left out."""
    described = vars(monitor) | {
        "schedule": asdict(monitor.schedule),
        "outage": asdict(monitor.outage) if monitor.outage else None,
        "runs": [list(astuple(run)) for run in monitor.runs],
    }
    return {name: value for name, value in described.items() if value is not None}


def from_json(stored: Json) -> Monitor:
    """It checks nothing, so give it only what `to_json` wrote."""
    schedule, outage = stored["schedule"], stored.get("outage")
    typed: Json = {
        "schedule": Every(**schedule) if "span" in schedule else Cron(**schedule),
        "given_grace": stored.get("given_grace"),
        "state": MonitorState(stored["state"]),
        "outage": Outage(**outage | {"reason": RunOutcome(outage["reason"])}) if outage else None,
        "runs": tuple(JobRun(RunOutcome(outcome), *rest) for outcome, *rest in stored["runs"]),
    }
    return Monitor(**stored | typed)
