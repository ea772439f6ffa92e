"""Rows, as the runtime counts them."""

import pytest

from tests.support import seeding
from tests.support.callers import eventually


def test_a_bell_writes_three_rows_in_its_life_and_a_repeat_none(start):
    relay = start(RELAY_RETENTION_SEC=3)
    relay.get("/health")

    def live_and_expire():
        for _ in range(300):
            relay.ring(ts=relay.ring())
        eventually(lambda: relay.probe("alarm") is None and not relay.sql("SELECT 1 FROM bells"))

    cost = relay.cost(live_and_expire)
    assert cost["rowsWritten"] - cost["alarmsSet"] == 3 * 300 + 1
    assert (cost["rowsRead"] - 8 * cost["alarms"]) / 300 < 10


def test_reads_cost_the_same_with_a_hundred_times_the_events(start):
    relay = start()
    relay.post(source="rare", kind="rare")
    seeding.post_events(relay, 999)

    def resume(query):
        with relay.socket(f"/events?{query}") as socket:
            socket.next()

    def costs():
        queries = [
            "",
            "source=source-3",
            "kind=order",
            "kind=order.shipped&source=source-2",
            "kind=none",
            "after=5&kind=order",
            "before=900",
        ]
        paths = [f"/api/events?limit=10&{query}" for query in queries] + [
            "/api/sources",
            "/",
            "/?kind=order",
        ]
        reads = {
            path: lambda path=path: relay.call("GET", path).raise_for_status() for path in paths
        }
        reads |= {
            query: lambda query=query: resume(query) for query in ("after=0", "after=0&kind=order")
        }
        return {name: relay.cost(read)["rowsRead"] for name, read in reads.items()}

    few = costs()
    seeding.multiply_events(relay, 100)
    assert relay.get("/api/check")["rows"]["events"] == 100_000
    assert costs() == pytest.approx(few, abs=2)
    assert 0 < max(few.values()) < 300


@pytest.mark.parametrize(("path", "attempts"), [(None, 0), ("/ok", 1), ("/status/500", 3)])
def test_the_budget_charges_about_what_the_runtime_counts(start, receiver, path, attempts):
    relay = start(RELAY_RETRY_SCHEDULE="0.01,0.01")
    app = relay.register()
    if path:
        relay.subscribe(app, receiver.url + path, source="shop")
    relay.post(dedupe="warm")

    def post_and_settle(number):
        relay.post(dedupe=str(number))
        eventually(lambda: len(receiver.received) == attempts * (number + 2))
        eventually(lambda: not relay.get("/api/deliveries")["pending"])

    eventually(lambda: not relay.get("/api/deliveries")["pending"])
    charged = -relay.get("/health")["daily_rows"]["used"]
    counted = relay.cost(lambda: [post_and_settle(number) for number in range(10)])["rowsWritten"]
    charged += relay.get("/health")["daily_rows"]["used"]
    assert counted <= charged <= 1.2 * counted
