"""A failure at any statement of any action leaves memory and storage alike."""

from itertools import count

import pytest

from relay.base.logs import Filter
from relay.base.times import DAY, MINUTE, SECOND
from relay.store.database import SqlError
from tests.support.backups import export, send
from tests.support.callers import an_event, envelope
from tests.support.receivers import HOOKS as URL
from tests.support.receivers import ByPath
from tests.support.senders import HOOKS
from tests.support.senders import send as send_webhook
from tests.support.sqlite import Sqlite
from tests.support.world import World

FILTERS = (Filter(), Filter.of("shop", None), Filter.of(None, "rare"), Filter.of("ci", "build"))
SUBSCRIPTION = "/api/apps/app/subscriptions/1"


class FailingOnce(Sqlite):
    """Its commit counts as a statement too."""

    left = -1  # statements before the one that fails

    def _step(self):
        self.left -= 1
        if self.left == -1:
            raise SqlError("The disk failed.")

    def _run(self, sql, parameters):
        self._step()
        return super()._run(sql, parameters)

    def transaction(self, work):
        super().transaction(lambda: (work(), self._step()))


@pytest.fixture(scope="module")
def used():
    world = World(**HOOKS)
    receivers = ByPath(world)
    receivers.subscribe("200", app=world.register("app"))
    world.operate({"app": "app", "id": 1}, body={"paused": True})
    receivers.subscribe("400", "ci", app=world.register("failing"))
    receivers.subscribe("503", "slack", app=world.register("bot"))
    world.rare = world.post(kind="rare")["id"]
    world.post(source="ci", kind="build")
    world.ring_many(3)
    world.wait(MINUTE)
    world.post_many(40)
    world.newest = world.post(kind="only")["id"]
    world.hub.db.transaction(world.hub.directory.checkpoint)  # so that deleting has to uncount
    world.wait(SECOND)
    world.backup = export(world)
    return world


def remembered(world):
    """What the caches have a say in."""
    hub = world.hub
    subscriptions = hub.queue.subscriptions.all()
    return {
        "latest": (hub.events.latest, hub.bells.latest, hub.epochs.of_logs, hub.epochs.of_keys),
        "events": [hub.events.read(wanted, 0, 100) for wanted in FILTERS],
        "counts": [hub.events.count(wanted, 0, hub.events.latest, 100) for wanted in FILTERS],
        "bells": (hub.bells.read(Filter(), 0, 100), hub.bells.expired_through(world.ms)),
        "sources": hub.directory.sources(Filter()),
        "hooks": (hub.hook_sources.reserved, hub.hook_sources.clashes),
        "scopes": [hub.registry.scope_of(app) for app in ("app", "new")],
        "due": [
            (max(at, world.ms), each.id)
            for at, each in sorted(hub.queue.in_order(), key=lambda timed: timed[1].id)
        ],
        "owed": hub.queue.count(subscriptions),
    }


def calling(method, path, body=None):
    return lambda world, used: world.call(method, path.format(used=used), body)


def importing(world, used):
    if world.call("POST", "/api/import", {"file": "backup", "last_id": 100}).is_success:
        send(world, used.backup, 0, 24)


ACTIONS = {
    "post": calling("POST", "/api/events", an_event(kind="rare.new", dedupe="once")),
    "webhook": lambda world, used: send_webhook(world, "github"),
    "ring": lambda world, used: world.slack(envelope()),
    "delete": calling("DELETE", "/api/events/{used.rare}"),
    # It looks for its source's new last event, at a moment when its topic has none.
    "delete the newest": calling("DELETE", "/api/events/{used.newest}"),
    "prune": calling("POST", "/api/events/prune", {"older_than": "30s"}),
    "register": calling("POST", "/api/apps", {"id": "new", "sources": ["ci"]}),
    "scope": calling("PATCH", "/api/apps/app", {"sources": ["ci"]}),
    "rotate": calling("POST", "/api/apps/app/rotate"),
    "revoke": calling("POST", "/api/apps/bot/revoke"),
    "subscribe": calling("POST", "/api/apps/app/subscriptions", {"kind": "rare", "url": URL}),
    "resume": calling("PATCH", SUBSCRIPTION, {"paused": False}),
    "replay": calling("POST", "/api/apps/failing/subscriptions/2/replay", {"after": 0}),
    "unsubscribe": calling("DELETE", SUBSCRIPTION),
    "retry": calling("POST", "/api/deliveries/1/retry"),
    "retry all": calling("POST", "/api/apps/failing/deliveries/retry"),
    "clear": calling("POST", "/api/apps/failing/deliveries/clear"),
    "alarm": lambda world, used: world.run(world.ring_alarm()),
    "import": importing,
}


@pytest.mark.slow
@pytest.mark.parametrize("warm", [False, True], ids=["just woken", "warm"])
@pytest.mark.parametrize("name", ACTIONS)
def test_a_relay_that_failed_sees_what_one_that_woke_afresh_would(used, name, warm):
    world = World(FailingOnce(), **HOOKS)
    ByPath(world)
    world.ms = used.ms + DAY * (name == "alarm")
    stored = World().hub.db._sqlite if name == "import" else used.db
    for failing in count():
        stored.connection.backup(world.db.connection)
        world.evict()
        assert remembered(world) if warm else world.hub
        world.db.left = failing
        ACTIONS[name](world, used)
        reached, world.db.left = world.db.left < 0, -1
        carried_on = remembered(world)
        world.evict()
        assert carried_on == remembered(world), f"after statement {failing} failed"
        if not reached:
            break
    assert failing, "No statement was reached."
