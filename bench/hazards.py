"""What one caller or receiver can cost the rest, under default settings.

Whole days run on the simulated clock, whose count of rows written is an upper bound. The rest
runs on workerd.
"""

import asyncio
import logging
import time

from bench.harness import heading, row
from relay.base.times import DAY, HOUR, MINUTE, SECOND
from tests.support import seeding
from tests.support.callers import BUDGETED, DEFAULT_LIMITS, an_event, eventually
from tests.support.receiver import Receiver
from tests.support.receivers import ByPath
from tests.support.world import World

OUTAGE_SEC = 180


def measure(bench):
    logging.disable(logging.ERROR)
    heading("Input", "Result")
    for hazard in (_dead_subscriber, _dead_bell_subscribers, _deploy, _hanging_app, _looping_app):
        row(hazard.__doc__, hazard())
    for hazard in (_bulk_calls, _long_reads, _every_statement_fails):
        row(hazard.__doc__, hazard(bench))


def _midnight_world():
    world = World(**DEFAULT_LIMITS)
    world.wait(15 * HOUR)
    return world, ByPath(world)


def _a_day(source, dead, posts):
    """Posts refused, and rows written."""
    world, receivers = _midnight_world()
    for _ in range(dead):
        receivers.subscribe("503", source)
    refused = 0
    for number in range(posts):
        if source == "slack":
            world.ring_many(1)
        else:
            refused += world.call("POST", "/api/events", an_event(dedupe=str(number))).is_error
        world.wait(DAY // posts)
    return refused, world.rows_written


def _dead_subscriber():
    """A subscriber answers 503, with an event a minute"""
    (refused, rows), (_, alone) = (_a_day("shop", dead, 1440) for dead in (1, 0))
    return f"{refused} of 1,440 posts refused. The dead endpoint costs {rows - alone:,} rows"


def _dead_bell_subscribers():
    """Three `slack` subscribers answer 503, with 10,000 bells"""
    (_, rows), (_, alone) = (_a_day("slack", dead, 10_000) for dead in (3, 0))
    return f"{rows / 10_000:.2f} rows a bell. Each dead endpoint costs {(rows - alone) // 3:,} rows"


def _deploy():
    """Receivers answer 404, 401 and 403 during a three-minute deploy"""
    world, receivers = _midnight_world()
    for status in ("404", "401", "403"):
        receivers.subscribe(status, "slack")
    for _ in range(12):
        world.ring()
        world.wait(15 * SECOND)
    receivers.instead, mended = dict.fromkeys(("404", "401", "403"), "200"), world.ms
    world.wait(2 * HOUR)
    dead, last = world.get("/api/deliveries")["dead"], receivers.accepted[-1][0] - mended
    arrived = len(receivers.accepted)
    return f"{arrived} of 36 arrive, within {last // SECOND} s of its end. {dead} are dead"


def _hanging_app():
    """20 subscriptions of one app hang"""
    world, receivers = _midnight_world()
    stuck = world.register()
    for number in range(20):
        receivers.subscribe(f"hang{number}", "slow", stuck)
        world.wait(SECOND)
    receivers.subscribe("200")
    world.post_many(5, source="slow")
    posted_at = {}

    async def post_meanwhile():
        running = asyncio.ensure_future(world._keep_time(world.ms + 5 * MINUTE))
        for data in ({"answer": 400}, *[None] * 40):
            await asyncio.sleep(5.3)
            posted_at[world.post(data=data)["id"]] = world.ms
        await running

    world.run(post_meanwhile())
    waits = sorted((at - posted_at[frame["seq"]]) / SECOND for at, _, frame in receivers.accepted)
    return f"Another app waits {waits[-1]:.2f} s at most"


def _looping_app():
    """One app posts with a 32-segment kind, within its rate limit"""
    world, _ = _midnight_world()
    looping, other, began = world.register(), world.register(), world.ms
    event = an_event(source=None, kind=".".join("k" * 32))
    while world.call("POST", "/api/events", event, by=looping).is_success:
        world.wait(SECOND // 2)
    status = world.call("POST", "/api/events", an_event(source=None), by=other).status_code
    minutes = (world.ms - began) // MINUTE
    return f"It alone is refused, after {minutes} minutes. Another app gets {status}"


def _bulk_calls(bench):
    """Retry all, or revoke, with 10,000 waiting"""
    relay, receiver = bench.relay(probed=True, **BUDGETED), bench.enter_context(Receiver())
    relay.subscribe(app := relay.register(), f"{receiver.url}/status/503", source="shop")
    bench.run(relay, "posts", count=10_000, senders=8)
    assert relay.subscription(app)["pending_more"]
    retry, revoke = (
        relay.cost(lambda path=path: relay.ok("POST", f"/api/apps/{app.id}/{path}"))["rowsWritten"]
        for path in ("deliveries/retry", "revoke")
    )
    return f"{retry} and {revoke} rows written"


def _long_reads(bench):
    """An anonymous filtered replay of 200,000 events; `relay check`"""
    relay = bench.relay(probed=True, RELAY_PUBLIC=True, **BUDGETED)
    seeding.begin_with_1000(relay)
    seeding.multiply_events(relay, 200)
    frames = []

    def replay():
        with relay.socket("/events?kind=order&after=0", by=None) as socket:
            while not socket.connection.protocol.close_rcvd:
                try:
                    frames.append(socket.next(timeout=2))
                except Exception:  # closed, or at its end
                    break
                if len(frames) % 30 == 0:
                    socket.ack(frames[-1]["seq"])

    replayed, checked = (relay.cost(work)["rowsRead"] for work in (replay, relay.check))
    return (
        f"The replay is stopped after {len(frames):,} events and {replayed:,} rows read. "
        f"The check reads {checked:,}"
    )


def _every_statement_fails(bench):
    """Every statement fails for three minutes while a retry is due, and no request comes"""
    relay, receiver = bench.relay(probed=True), bench.enter_context(Receiver())
    relay.subscribe(relay.register(), f"{receiver.url}/status/503", source="shop")
    relay.post()
    eventually(lambda: relay.sql("SELECT 1 FROM deliveries"))
    relay.probe("fail", ".")
    relay.evict()
    alarms = relay.cost(lambda: time.sleep(OUTAGE_SEC))["alarms"]
    relay.probe("fail", None)
    mended = time.time()
    eventually(lambda: len(receiver.received) == 2, timeout=60)
    late = receiver.received[1].at - mended
    return f"The alarm ran {alarms} times, and sent it {late:.0f} s afterwards"
