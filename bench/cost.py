"""Rows and wakes as the runtime counts them, with little stored and with ten times as much."""

from bench.harness import against, heading, row
from tests.support import seeding
from tests.support.callers import eventually

BELLS_AN_HOUR = 3600
# The clock runs 100 times too fast: 100 bells a second, kept for 36 s. The same number are
# stored and expire for each wake as at a bell a second, kept for an hour.
SPEED_UP = 100


def measure(bench):
    _bells(bench)
    _hub(bench)


def _bells(bench):
    relay = bench.relay(probed=True, RELAY_RETENTION_SEC=3600 // SPEED_UP)

    def an_hour():
        assert bench.run(relay, "paced", count=BELLS_AN_HOUR, rate=SPEED_UP) > 0.98 * SPEED_UP

    an_hour()
    bench.run(relay, "paced", count=200, rate=SPEED_UP)  # until expiry is in its stride
    cost = relay.cost(an_hour)
    written, read = (cost[name] / BELLS_AN_HOUR for name in ("rowsWritten", "rowsRead"))
    heading("At a bell a second, with an hour's stored", "relay", "Target")
    row("Rows written per bell", written, against("3.1 or fewer", written <= 3.1))
    row("Rows read per bell", read, against("10 or fewer", read <= 10))
    row("Alarm wakes an hour", cost["alarms"], against("61 or fewer", cost["alarms"] <= 61))
    eventually(lambda: not relay.sql("SELECT 1 FROM bells LIMIT 1"), timeout=60)
    armed = relay.probe("alarm") is not None
    row("Alarms set once it is empty", int(armed), against("none", not armed))


def _hub(bench):
    columns = [_hub_at(bench, scale) for scale in (1, 10)]
    heading("Measure", "3,600 bells, 10,000 events, 100 subscriptions", "Ten times each")
    for label in columns[0]:
        row(label, *(column[label] for column in columns))


def _hub_at(bench, scale):
    relay = bench.relay(probed=True)
    seeding.post_events(relay, 500)
    seeding.multiply_events(relay, 20 * scale)
    bench.run(relay, "rings", count=BELLS_AN_HOUR * scale, senders=16)
    hook = bench.receiver_url(relay)
    for _ in range(5 * scale):
        app = relay.register()
        for number in range(20):
            relay.subscribe(app, hook, source=app.id, kind=f"k{number}")
    relay.subscribe(relay.register(), hook, source="one")
    for _ in range(10):
        relay.subscribe(relay.register(), hook, source="ten")

    def per(count, work):
        cost = relay.cost(work)
        return {name: total / count for name, total in cost.items()}

    def deliver_one_by_one():
        for _ in range(100):
            bench.run(relay, "deliveries", count=1, each=1, source="one")
            eventually(lambda: relay.probe("counts") == relay.probe("counts"))

    bell = per(500, lambda: bench.run(relay, "rings", count=500))
    event = per(500, lambda: bench.run(relay, "posts", count=500))
    both = per(100, deliver_one_by_one)
    figures = {
        "Rows read to store a bell": bell["rowsRead"],
        "Rows written per event": event["rowsWritten"],
        "Rows read per event": event["rowsRead"],
        "Rows written per delivery, sent alone": both["rowsWritten"] - event["rowsWritten"],
        "Rows read per delivery, sent alone": both["rowsRead"] - event["rowsRead"],
        "Rows read for 50 filtered events": per(1, lambda: relay.get("/api/events?kind=order"))[
            "rowsRead"
        ],
        "Rows read for the page, as a user": per(1, lambda: relay.call("GET", "/", by="user"))[
            "rowsRead"
        ],
        "Rows read for the page, as an admin": per(1, lambda: relay.call("GET", "/"))["rowsRead"],
    }
    relay.idle()
    figures["Rows read to wake and store a bell"] = relay.cost(relay.ring)["rowsRead"]
    relay.modules = {name: path for name, path in relay.modules.items() if name != "probe.mjs"}
    relay.restart()
    for label, name, job in (
        ("Slack posts a second", "rings", {"count": 1500}),
        ("Event posts a second", "posts", {"count": 1000}),
        (
            "Deliveries a second, ten to an event",
            "deliveries",
            {"count": 100, "each": 10, "source": "ten"},
        ),
    ):
        figures[label] = sorted(bench.run(relay, name, senders=16, **job) for _ in range(3))[1]
    relay.stop()
    return figures
