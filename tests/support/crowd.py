"""A relay in busy use: 30 apps, 100 subscriptions, 300 dead deliveries and 1,000 events.

It is made in the simulated world, which is far quicker, and then moved into a workerd.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from relay.base.times import HOUR, MINUTE
from relay.deliveries.attempts import Answer
from tests.support import seeding
from tests.support.senders import HOOKS, take
from tests.support.world import World

KINDS = ("build", "build.passed", "build.failed", "deploy.finished", "order.placed", "note")
MARKUP = '<img src=x onerror="document.title=1"><b>{{7*7}}</b>\x1b[31m'


def fill(relay, receiver_url):
    with ThreadPoolExecutor(1) as apart:  # from Playwright's event loop
        dump = apart.submit(_simulate, receiver_url).result()
    seeding.move_in(relay, dump)


@cache
def _simulate(receiver_url):
    """Each app has ten dead deliveries, and `app-00` has the oldest."""
    world = World(RELAY_ALLOW_PRIVATE_URLS=True, **HOOKS)
    world.ms, world.destination = int(time.time() * 1000) - 12 * HOUR, _refuse
    apps = [world.register(f"app-{number:02}", f"Team {number}'s app") for number in range(30)]
    for number, app in enumerate(apps):
        world.subscribe(app, f"{receiver_url}/status/422", source="shop", kind=f"to-{number}")
    for number in range(70):
        world.subscribe(apps[number % 30], f"{receiver_url}/ok/{number}", source=f"quiet-{number}")
    for number in range(300):
        world.post_many(1, kind=f"to-{number // 10}", subject=f"Order {number}")
        world.wait(MINUTE)
    for number in range(199):
        source, kind = "ci" if number % 2 else f"source-{number % 60}", KINDS[number // 2 % 6]
        link = "https://ci.example.com/run" if number % 3 == 0 else None
        world.post_many(
            1, source=source, kind=kind, subject=f"Run {number}", link=link, data={"n": number}
        )
        world.wait(MINUTE)
    pull = {"number": 7, "title": "Mend the kettle", "body": MARKUP}
    take(world, "github", {"action": "opened", "pull_request": pull})
    world.wait(3 * HOUR)
    world.post_many(1000 - world.hub.events.latest, source="chatter")
    assert world.get("/api/deliveries?limit=1")["dead"] == 300
    return world.db.dump()


def multiply(relay, times):
    """Its events and its dead deliveries."""
    relay.sql("UPDATE subscriptions SET dead = dead * ?", times)
    relay.sql("UPDATE subscriptions SET cursor = ?", 1000 * times)
    others = "subscription, app, log, status, attempt, next_at, free_attempts, unused, outcome_at"
    for copy in range(1, times):
        relay.sql(
            f"""INSERT INTO deliveries (id, seq, {others})
                SELECT id + ?1, seq + ?1, {others} FROM deliveries WHERE id < 1000""",
            1000 * copy,
        )
    relay.sql("UPDATE dispatch SET state = json_set(state, '$.through', ?)", 1000 * times)
    seeding.multiply_events(relay, times)


async def _refuse(webhook):
    return Answer(422, "", MARKUP.encode())
