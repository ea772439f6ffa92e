"""One short script, run on the simulator and on workerd, to compare their counts of rows."""

from typing import NamedTuple

from bench.badday import history
from bench.badday.callers import SEARCHES
from bench.badday.storage import FreePlan
from relay.base.times import SECOND
from tests.support import senders
from tests.support.callers import BUDGETED, eventually, unique
from tests.support.receiver import Receiver
from tests.support.receivers import HOOKS, ByPath
from tests.support.workerd import Workerd
from tests.support.world import World

# No retry falls due by itself, so that both make the same attempts.
SETTINGS = BUDGETED | senders.HOOKS | {"RELAY_RETRY_SCHEDULE": "3600"}
TIMES = 40


class Rows(NamedTuple):
    written: int
    read: int


def compare(folder):
    """By step: the rows, first as simulated and then on workerd."""
    simulated = _Simulated(FreePlan(), **SETTINGS)
    with Receiver() as receiver, _Real(folder, SETTINGS) as real:
        real.receiver = receiver
        steps = zip(_script(simulated), _script(real), strict=True)
        return {
            name: (simulated.rows_for(first), real.rows_for(second))
            for (name, first), (_, second) in steps
        }


def _script(relay):
    def times(work):
        return lambda: [(work(number), relay.settle()) for number in range(TIMES)]

    def import_some():
        history.begin_import(relay)
        for start in range(0, history.OLD_EVENTS + 1000, history.AT_ONCE):
            assert history.import_from(relay, start).is_success
        relay.ok("DELETE", "/api/import")

    def wake(number):
        relay.evict()
        relay.ring()

    def post_new_kinds():
        for number in range(400):
            relay.post(kind=f"loop.n{number}", dedupe=unique("key"))

    yield "Importing", import_some
    app, picky = relay.register(), relay.register()
    yield "Bells", times(lambda _: relay.ring())
    yield "Events, each of a new kind", post_new_kinds
    yield "Webhooks", times(lambda _: senders.send(relay, "github"))
    relay.subscribe(app, relay.url_that_answers(200), source="slack")
    yield "Bells, delivered", times(lambda _: relay.ring())
    yield "Bells, delivered, each after an eviction", times(wake)
    for number in range(20):  # Each fails too few times to be probed, which goes by the clock.
        relay.subscribe(picky, f"{relay.url_that_answers(400)}/{number}", source="refused")
    yield "An event that 20 receivers refuse", lambda: relay.post(source="refused")
    yield "Retrying them", lambda: relay.ok("POST", f"/api/apps/{picky.id}/deliveries/retry")
    paused = relay.subscribe(app, relay.url_that_answers(204), kind="loop")
    relay.operate(paused, body={"paused": True})
    yield "Replaying a subscription", lambda: relay.operate(paused, "replay", {"after": 0})
    yield "/metrics, after an eviction", lambda: (relay.evict(), relay.call("GET", "/metrics"))
    yield "Searching and listing", lambda: [relay.get(f"/api/events?{each}") for each in SEARCHES]
    yield "Replaying a stream", lambda: relay.replay("/events?after=0&kind=job", 1000)
    yield "Pruning", lambda: relay.ok("POST", "/api/events/prune", {"older_than": "1h"})


class _Simulated(World):
    def url_that_answers(self, status):
        ByPath(self)
        return f"{HOOKS}/{status}"

    def settle(self):
        self.wait(SECOND // 10)

    def replay(self, target, count):
        connection = self.connect(target)
        while len(connection.sent) <= count:
            connection.ack(connection.seqs[-1])
            self.settle()
        connection.leave()

    def rows_for(self, work):
        self.wait(SECOND)
        written, read = self.rows_written, self.db.rows_read
        work()
        self.wait(5 * SECOND)
        return Rows(self.rows_written - written, self.db.rows_read - read)


class _Real(Workerd):
    def url_that_answers(self, status):
        return f"{self.receiver.url}/status/{status}"

    def settle(self):
        def idle():
            due = self.probe("alarm")
            soon = due is not None and due < (self.now() + 1) * SECOND
            return not (soon or self.probe("counts")["alarmsRunning"])

        eventually(lambda: idle() and idle())

    def replay(self, target, count):
        with self.socket(target) as socket:
            socket.take(count)

    def rows_for(self, work):
        self.settle()
        cost = self.cost(lambda: (work(), self.settle()))
        return Rows(cost["rowsWritten"], cost["rowsRead"])
