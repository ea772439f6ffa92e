"""Rows, as the runtime counts them. `make bench` has the same at a larger scale."""

import pytest

from tests.support import seeding
from tests.support.callers import BUDGETED, eventually, unique
from tests.support.sqlite import stored_bells


def test_a_bell_writes_one_row_and_a_repeat_none_and_each_alarm_erases_many(start):
    relay = start(RELAY_RETENTION_SEC=3, **BUDGETED)
    relay.get("/health")

    def live_and_expire():
        for _ in range(300):
            relay.ring(ts=relay.ring())
        eventually(lambda: relay.probe("alarm") is None and not stored_bells(relay.sql))

    cost = relay.cost(live_and_expire)
    # A slower machine has more alarms for as many bells. Each is set, and erases with one row.
    assert 1 < (cost["rowsWritten"] - 2 * cost["alarmsSet"]) / 300 <= 1.1
    assert cost["rowsRead"] < 3 * 300 + 30 * cost["alarms"]


@pytest.mark.parametrize("evicted", [False, True], ids=["busy", "evicted between posts"])
def test_events_and_deliveries_cost_what_the_docs_say(start, receiver, evicted):
    relay = start(**BUDGETED)
    deep = ".".join("k" * 32)

    def rows_each(count, source, subscribers=0):
        def post():
            for _ in range(count):
                before = len(receiver.received)
                relay.post(source=source, kind=deep, dedupe=unique("key"))
                eventually(lambda before=before: len(receiver.received) == before + subscribers)
                eventually(lambda: relay.probe("counts")["alarmsRunning"] == 0)
                if evicted:
                    relay.evict()

        return relay.cost(post)["rowsWritten"] / count

    for source, count in (("one", 1), ("four", 4)):
        app = relay.register()
        for number in range(count):
            relay.subscribe(app, f"{receiver.url}/ok/{number}", source=source)
    alone, one, four = rows_each(60, "none"), rows_each(30, "one", 1), rows_each(30, "four", 4)
    assert alone <= 3.3
    assert one - alone <= 3.2
    assert (four - one) / 3 <= 1.1

    paused = relay.operate(relay.subscription(app), body={"paused": True})
    relay.operate(paused, "replay", {"after": 0})
    before = len(receiver.received)

    def drain():
        relay.operate(paused, body={"paused": False})
        eventually(lambda: len(receiver.received) == before + 30)
        eventually(lambda: relay.probe("counts")["alarmsRunning"] == 0)

    resuming = 5  # its row and its event
    assert (relay.cost(drain)["rowsWritten"] - resuming) / 30 <= 0.2


def test_reads_cost_the_same_with_a_hundred_times_the_events(start):
    relay = start(**BUDGETED)
    seeding.begin_with_1000(relay, source="rare", kind="rare")

    def resume(query):
        with relay.socket(f"/events?{query}") as socket:
            socket.next()

    def costs():
        queries = [
            *("", "source=source-3", "kind=order", "kind=order.shipped&source=source-2"),
            *("kind=none", "after=5&kind=order", "before=900", "q=order"),
        ]
        paths = [f"/api/events?limit=10&{query}" for query in queries]
        reads = {
            path: lambda path=path: relay.call("GET", path).raise_for_status()
            for path in (*paths, "/api/sources", "/", "/?kind=order", "/metrics")
        }
        reads |= {
            query: lambda query=query: resume(query) for query in ("after=0", "after=0&kind=order")
        }
        relay.evict()
        relay.get("/health")
        return {name: relay.cost(read)["rowsRead"] for name, read in reads.items()}

    few = costs()
    seeding.multiply_events(relay, 100)
    reports = []
    checking = relay.cost(lambda: reports.append(relay.check()))
    assert reports[0]["rows"]["events"] == 100_000
    assert checking["rowsRead"] < 1.05 * sum(reports[0]["rows"].values())
    assert costs() == pytest.approx(few, abs=5)
    assert 0 < max(few.values()) < 700


def test_the_budget_counts_what_the_runtime_does(start, receiver):
    relay = start(RELAY_RETRY_SCHEDULE="0.01,0.01", **BUDGETED)
    for path in ("/ok", "/status/500"):
        relay.subscribe(relay.register(), receiver.url + path, source="shop")

    def used():
        health = relay.get("/health")
        return health["daily_rows"]["used"], health["daily_reads"]["used"]

    def work():
        relay.post(), relay.post(), relay.get("/api/events?kind=order")
        eventually(lambda: relay.get("/api/deliveries")["dead"] == 2)

    before = used()
    counted = relay.cost(work)
    written, read = (after - was for after, was in zip(used(), before, strict=True))
    assert written == pytest.approx(counted["rowsWritten"], abs=2)
    assert read == pytest.approx(counted["rowsRead"], abs=10)


def test_searching_and_pruning_read_a_bounded_number_of_rows(start):
    relay = start(**BUDGETED)
    seeding.begin_with_1000(relay)

    def costs():
        queries = ("q=absent", "q=absent&kind=order", "q=absent&after=0", "since=1d", "until=1d")
        calls = {query: ("GET", f"/api/events?{query}") for query in queries}
        calls["count"] = ("POST", "/api/events/prune", {"older_than": "0s", "dry_run": True})
        calls["prune"] = ("POST", "/api/events/prune", {"older_than": "0s"})
        relay.get("/health")
        return {name: relay.cost(lambda call=call: relay.ok(*call)) for name, call in calls.items()}

    seeding.multiply_events(relay, 20)
    few = costs()
    seeding.multiply_events(relay, 10)
    measured = costs()
    for name, cost in measured.items():
        assert cost["rowsRead"] == pytest.approx(few[name]["rowsRead"], abs=20, rel=0.05), name
        assert cost["rowsRead"] < 9000
    assert measured.pop("prune")["rowsWritten"] < 250 * 3.2
    assert max(cost["rowsWritten"] for cost in measured.values()) <= 3, "the meters' own rows"
