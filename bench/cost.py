"""Rows and wakes as the runtime counts them, with little stored and with ten times as much."""

import time
from typing import NamedTuple

from bench.harness import against, figure, heading, row
from tests.support import seeding
from tests.support.callers import BUDGETED, eventually, unique
from tests.support.services import OnLoopback

TARGETS = {
    "A bell, until its erasure": 1.1,
    "An event with dedupe": 3.3,
    "The same with a kind of 32 segments": 3.3,
    "With one subscriber, each sent alone, more": 3.2,
    "Each further subscriber, more": 1.1,
    "A delivery out of a backlog": 0.2,
    "With a notification, each in a message of its own, more": 3.2,
    "A ping, with its output": 1.1,
    "A page of 50 filtered events": None,
    "The page, as a user": None,
    "The page, as an admin": None,
}


class Cost(NamedTuple):
    written: float
    read: float

    def less(self, other):
        return Cost(self.written - other.written, self.read - other.read)

    def over(self, count):
        return Cost(self.written / count, self.read / count)


def measure(bench):
    columns = {
        f"{events:,} events, {subscriptions} subscriptions, {life}": figures
        for events, subscriptions in ((20_000, 20), (200_000, 200))
        for life, figures in _hub_at(bench, events, subscriptions).items()
    }
    heading("Rows written; rows read", "Target", *columns)
    for label, target in TARGETS.items():
        costs = [column[label] for column in columns.values()]
        verdict = against(target, all(written <= target for written, _ in costs)) if target else ""
        row(label, verdict, *(f"{written:.2f}; {figure(read)}" for written, read in costs))


def _hub_at(bench, events, subscriptions):
    relay = bench.relay(probed=True, **BUDGETED)
    seeding.begin_with_1000(relay)
    seeding.multiply_events(relay, events // 1000)
    hook, apps = bench.receiver_url(relay), [relay.register() for _ in range(subscriptions // 10)]
    sources = ["one", *["four"] * 4, *(f"quiet-{n}" for n in range(subscriptions - 5))]
    for number, source in enumerate(sources):
        relay.subscribe(apps[number % len(apps)], f"{hook}/{number}", source=source)
    return {
        life: _costs(bench, relay, apps[0], evicted=life == "evicted")
        for life in ("busy", "evicted")
    }


def _costs(bench, relay, app, *, evicted):
    def settle():
        eventually(lambda: not relay.probe("counts")["alarmsRunning"])
        if evicted:
            relay.evict()

    def each(count, work, per=1):
        settle()
        cost = relay.cost(lambda: [(work(), settle()) for _ in range(count)])
        return Cost(cost["rowsWritten"], cost["rowsRead"]).over(count * per)

    def delivered(source, subscribers):
        return each(
            200, lambda: bench.run(relay, "deliveries", count=1, each=subscribers, source=source)
        )

    def backlog():
        subscription = relay.subscription(app)
        relay.operate(subscription, body={"paused": True})
        bench.run(relay, "posts", count=1000, source="one")

        def drain():
            relay.operate(subscription, body={"paused": False})
            while relay.probe("counts")["alarmsRunning"] or relay.subscription(app)["pending"]:
                time.sleep(0.5)

        return each(1, drain, per=1000)

    def notified():
        """Fifty chats take one message each, since a chat's later ones would have to wait."""
        sources = [unique("told") for _ in range(50)]
        with OnLoopback() as loopback:
            services = loopback.services
            added = [services.add(relay, suffix=f"-{name}", source=name) for name in sources]

            def post():
                before = len(services.shown)
                relay.post(source=sources[before], dedupe=unique("key"))
                eventually(lambda: len(services.shown) > before)

            cost = each(len(sources), post)
        for made in added:
            relay.ok("DELETE", f"/api/notifications/{made['id']}")
        # So many new sources make the next checkpoint dear, which is no cost of another measure.
        bench.run(relay, "posts", count=1000, source="shop")
        return cost.less(event)

    def pinged():
        url = relay.monitor(cron="0 3 * * *", tz="Europe/Berlin")
        cost = each(300, lambda: relay.ping(url, b"Done\n" * 2000).raise_for_status())
        relay.ok("DELETE", "/api/monitors/backup")
        return cost

    # A thousand, so that each includes one checkpoint of the counters.
    event = each(1000, lambda: relay.post(dedupe=unique("key")))
    deep = each(1000, lambda: relay.post(kind=".".join("k" * 32), dedupe=unique("key")))
    one, four = delivered("one", 1), delivered("four", 4)
    costs = (event, deep, one.less(event), four.less(one).over(3), backlog(), notified(), pinged())
    reads = [
        each(1, lambda path=path, by=by: relay.call("GET", path, by=by).raise_for_status())
        for path, by in (("/api/events?kind=order.paid", "user"), ("/", "user"), ("/", "admin"))
    ]
    bell = each(500, relay.ring)
    return dict(zip(TARGETS, (bell, *costs, *reads), strict=True))
