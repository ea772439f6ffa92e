"""Ways to break relay for one day, each of which that day's checks must notice."""

from unittest.mock import patch

from bench.badday.day import bad_day
from relay.budget.rule import DELIVERING
from relay.store.contents import Contents

SEED = 23  # The budget is spent within the first hour of this day.
_search = Contents.search


def _search_for_one(*arguments, **options):
    found = _search(*arguments, **options)
    return found._replace(ids=found.ids[:1])


# name → (what is replaced, what replaces it, words of the fault that must be found)
BREAKAGES = {
    "alerts wait in line with deliveries": (
        "relay.deliveries.payers.ALERTING",
        DELIVERING,
        "not told in good time",
    ),
    "deadlines are never checked": (
        "relay.monitors.table.MonitorTable.due",
        lambda table: None,
        "no monitor.down came in time",
    ),
    "a scan keeps only its first match": (
        "relay.store.contents.Contents.search",
        _search_for_one,
        "the filter on payloads missed",
    ),
}


def faults_noticed(name):
    target, instead, expected = BREAKAGES[name]
    with patch(target, instead):
        return [fault for fault in bad_day(SEED).faults() if expected in fault]
