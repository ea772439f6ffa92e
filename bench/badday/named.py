"""Days that each have one kind of trouble, under the default settings.

Each function's docstring names its day. It returns what came of it, and whether that is right.
"""

import asyncio
from random import Random

from bench.badday import history
from bench.badday.callers import LARGE_PAYLOAD, SLACK_HOURS, Callers
from bench.badday.day import bad_day, later, until_midnight
from bench.badday.relay import BusyWorld
from bench.badday.storage import FreePlan
from relay.base.times import DAY, HOUR, MINUTE, SECOND, parse_time
from relay.deliveries.attempts import Answer
from relay_cli.tui import health
from relay_cli.tui.polling import Polling
from tests.support import forms, senders
from tests.support.callers import DEFAULT_LIMITS, an_event
from tests.support.receivers import ByPath
from tests.support.services import simulated
from tests.support.world import World

ALL_DAY = SLACK_HOURS["all day"]
SETTINGS = DEFAULT_LIMITS | senders.HOOKS


class Scene:
    """A relay that sleeps when it can, on the free plan, from midnight to midnight."""

    def __init__(self):
        self.relay = BusyWorld(FreePlan(), 0, **SETTINGS)
        self.relay.ms = history.MIDNIGHT - HOUR
        self.callers, self.receivers = Callers(self.relay, Random(0)), ByPath(self.relay)

    def play(self, *parts):
        self.relay.ms = history.MIDNIGHT
        self.relay.inputs.clear()
        self.relay.db.begin_day()
        self.relay.run(until_midnight(self.relay, self.callers, parts))

    def refused(self):
        """The callers that ever were."""
        answers = self.callers.answers.items()
        return sorted(caller for caller, statuses in answers if max(statuses) >= 400)

    def verdict(self, *expected):
        refused, db = self.refused(), self.relay.db
        words = f"Refused: {', '.join(refused) or 'no one'}. {db.rows_written:,} rows written"
        return words, refused == sorted(expected) and not db.refused


def _plain_world():
    world = World(FreePlan(), **SETTINGS)
    world.ms = history.MIDNIGHT
    return world, ByPath(world)


def _subscribe_many(world, receivers, count, path, source):
    made = []
    for number in range(count):
        if number % 20 == 0:
            app = world.register()
        made.append(world.subscribe(app, receivers.url(f"{path}-{number}"), source=source))
        world.wait(SECOND)
    return made


def _reads_for(world, work):
    world.evict()
    before = world.db.rows_read
    work()
    return world.db.rows_read - before


def early_bells():
    """14,000 bells before 06:00, and a quiet hook"""
    scene = Scene()
    scene.play(scene.callers.slack((0, 6), 14_000), scene.callers.quiet_hook())
    return scene.verdict()


def a_looping_app():
    """A looping app, 2,000 bells and a quiet hook that each have a subscriber, and a quiet app"""
    scene = Scene()
    callers, relay = scene.callers, scene.relay
    scene.receivers.subscribe("200", "slack"), scene.receivers.subscribe("201", "linear")
    looping, quiet = relay.register("looping"), relay.register("quiet")
    scene.play(
        callers.looping_app(looping),
        *(callers.slack(ALL_DAY, 2000), callers.quiet_hook(), callers.quiet_app(quiet)),
    )
    return scene.verdict("looping app (one kind)")


def a_flaky_subscriber():
    """12,000 bells, a subscriber that fails 30% of them, and a quiet hook"""
    scene, random = Scene(), Random(0)
    scene.receivers.subscribe("200", "slack")

    async def flaky(webhook):
        await asyncio.sleep(0.02)
        return Answer(500 if random.random() < 0.3 else 200)

    scene.relay.destination = flaky
    scene.play(scene.callers.slack(ALL_DAY, 12_000), scene.callers.quiet_hook())
    return scene.verdict()


def five_looping_apps():
    """Five looping apps, one after another, and a quiet hook"""
    scene = Scene()
    apps = [scene.relay.register(f"looping-{number}") for number in range(5)]
    loops = (later(3 * HOUR * at, scene.callers.looping_app(app)) for at, app in enumerate(apps))
    scene.play(*loops, scene.callers.quiet_hook())
    return scene.verdict(*(f"{app.id} app (one kind)" for app in apps))


def two_flooded_hooks():
    """Two flooded hooks, a third that is quiet, and an app that posts 100 events"""
    scene = Scene()
    callers, quiet = scene.callers, scene.relay.register("quiet")
    floods = (callers.small_hooks("github"), later(3 * HOUR, callers.small_hooks("sentry")))
    scene.play(*floods, callers.quiet_hook(), callers.quiet_app(quiet, 864))
    return scene.verdict("flooded github", "flooded sentry")


def full_storage():
    """One hook stores all that it may, and another takes 100 posts of 25 KB a day, for 13 days"""
    world, _ = _plain_world()

    def flood():
        return senders.send(world, "token", LARGE_PAYLOAD).is_success

    stored, refused = sum(iter(flood, False)), 0
    for _ in range(1300):
        refused += senders.send(world, "linear", b"x" * 25_000).is_error
        world.wait(DAY // 100)
        stored += flood()
    return f"The first stored {stored} MiB. {refused} of the second's were refused", not refused


def a_short_outage():
    """100 subscriptions answer 503 for ten minutes, and are then mended and retried"""
    world, receivers = _plain_world()
    made = _subscribe_many(world, receivers, 100, "503", "shop")
    world.post_many(3)
    world.wait(10 * MINUTE)
    receivers.instead = {f"503-{number}": "200" for number in range(100)}
    for app in {each["app"] for each in made}:
        world.ok("POST", f"/api/apps/{app}/deliveries/retry")
    world.wait(MINUTE)
    sent = len(receivers.accepted)
    world.post()
    world.wait(MINUTE)
    reached = len(receivers.accepted) - sent
    words = f"{sent} of 300 were sent within a minute, and a new event reached {reached}"
    return words, (sent, reached) == (300, 100)


def many_paused():
    """500 paused subscriptions to one source, which posts varied kinds"""
    world, receivers = _plain_world()
    for each in _subscribe_many(world, receivers, 500, "200", "shop"):
        world.operate(each, body={"paused": True})
        world.wait(SECOND)
    reads = []
    for number in range(100):
        reads.append(_reads_for(world, lambda kind=f"k{number}": world.post(kind=kind)))
        world.wait(MINUTE)
    return f"A post that wakes the object reads {max(reads)} rows at most", max(reads) < 100


def many_to_slack():
    """500 subscriptions to Slack, on a relay that sleeps between posts"""
    most = {}
    for count in (5, 500):
        world, receivers = _plain_world()
        _subscribe_many(world, receivers, count, "200", "slack")
        reads = []
        for _ in range(150):
            reads.append(_reads_for(world, world.ring))
            world.wait(20 * SECOND)
        most[count] = max(reads)
    words = f"A wake reads {most[500]} rows at most, and {most[5]} with five subscriptions"
    return words, most[500] < 100


def an_admins_script():
    """An admin's script signs in, changes a scope, rotates and pauses, twice a second"""
    scene = Scene()
    relay, origin = scene.relay, {"origin": scene.relay.url}
    app, script = scene.receivers.subscribe("200"), relay.person("admin")
    by, path = script["token"], f"/api/apps/{app.id}"
    calls = (
        lambda _: forms.submit(relay, "/signin", origin, token=by),
        lambda odd: relay.call("PATCH", path, {"sources": ["shop", f"s{odd}"]}, by=by),
        lambda _: relay.call("POST", f"{path}/rotate", by=by),
        lambda odd: relay.call("PATCH", f"{path}/subscriptions/1", {"paused": odd}, by=by),
    )
    revoked = []

    async def loop():
        for number in range(2 * 6 * 3600):
            answer = calls[number % 4](number // 4 % 2)
            scene.callers.answers["the script"][answer.status_code] += 1
            await asyncio.sleep(0.5)
        revoked.append(forms.submit(relay, "/signin", origin, token=relay.token("admin")))
        revoked.append(relay.call("POST", f"/api/people/{script['id']}/revoke"))

    scene.play(loop(), scene.callers.slack(ALL_DAY))
    words, is_right = scene.verdict("the script")
    statuses = [answer.status_code for answer in revoked]
    return f"{words}. Signing in and revoking: {statuses}", is_right and statuses == [303, 200]


def a_terminal_left_open():
    """The terminal UI is left open on a hundred deliveries"""
    world, receivers = _plain_world()
    _subscribe_many(world, receivers, 20, "400", "shop")
    for _ in range(5):
        world.post()
        world.wait(HOUR)

    def a_day():
        polling, before, end = Polling(), world.db.rows_read, world.ms + DAY
        requests, health_at = 0, 0
        while world.ms < end:
            world.evict()
            answer = world.call("GET", "/api/deliveries?limit=100")
            polling.obey(answer.json().get("retry_after_ms"), world.now())
            next_at, requests = world.ms + polling.next_wait(world.now()) * SECOND, requests + 1
            while (health_at := max(health_at, world.ms)) < min(next_at, end):
                world.wait(health_at - world.ms)
                world.get("/health")
                health_at, requests = health_at + health.POLL_SEC * SECOND, requests + 1
            world.wait(int(next_at - world.ms))
        return requests, world.db.rows_read - before

    requests, reads = a_day()
    words = f"{requests:,} requests and {reads:,} rows read in a day"
    # These reads are estimated from SQLite's steps, so a wider row counts as more than one.
    return words, requests <= 1700 and reads <= 240_000


def spent_reads():
    """An admin's reads are spent"""
    world, _ = _plain_world()
    person = world.person("user")
    world.spend("admin", read=2_100_000)
    listing = world.call("GET", "/api/events").status_code
    stream = world.connect(f"/events?after={world.hub.events.latest}", by="admin")
    event = senders.send(world, "github").json()["id"]
    original = world.call("GET", f"/api/events/{event}/original").status_code
    cookie = forms.sign_in(world) | {"origin": world.url}
    screens = ("/people", f"/people/{person['id']}", f"/people/{person['id']}/revoke", "/apps")
    way = [world.call("GET", path, by=None, headers=cookie).status_code for path in screens]
    revoked = forms.submit(world, screens[2], cookie).status_code
    words = (
        f"A listing: {listing}. Following: event {stream.seqs[0]}, whose original is {original}. "
        f"The way to Revoke: {way}, and then {revoked}"
    )
    return words, (listing, original, way, revoked) == (429, 200, [200] * 4, 303)


def ten_subscriptions():
    """Bad days with ten subscriptions to Slack, which posts all day, or only at night"""
    days = [bad_day(seed, ten_healthy=True) for seed in (20, 23)]
    missed, latest = max(day.bells_missed for day in days), max(day.latest_bell for day in days)
    faults = [fault for day in days for fault in day.faults()]
    return f"{missed} missed, and the latest came after {latest // SECOND} s. {faults}", not faults


def many_bells():
    """Bad days with 18,000 bells, all day or only in the evening"""
    days = [bad_day(seed, 18_000) for seed in (20, 22)]
    faults = [fault for day in days for fault in day.faults()]
    written = max(day.rows_written for day in days)
    return "; ".join(faults) or f"Every post was stored, with {written:,} rows written", not faults


def _fitting(world, post, gap):
    count = 0
    while post().is_success:
        count += 1
        world.wait(gap)
    return count


def events_in_a_day():
    """One caller posts until it is refused: alone, and with a subscriber"""
    counts = []
    for subscribed in (False, True):
        world = World(**DEFAULT_LIMITS)
        world.ms, app, serial = history.MIDNIGHT, world.register("app"), world.serial
        if subscribed:
            ByPath(world).subscribe("200", "app")

        def post(world=world, app=app, serial=serial):
            event = an_event(source=None, dedupe=str(next(serial)))
            return world.call("POST", "/api/events", event, by=app)

        counts.append(_fitting(world, post, 2 * SECOND))
    return "{:,} events, or {:,}".format(*counts), counts[0] >= 17_000 and counts[1] >= 10_500


def _monitored_day(count, every_minutes, signals):
    """The jobs are spread evenly, so that nearly every ping wakes the relay."""
    scene = Scene()
    relay, gap = scene.relay, every_minutes * MINUTE
    relay.ms = history.MIDNIGHT - MINUTE
    urls = []
    for number in range(count):
        urls.append(
            relay.monitor(f"job-{number}", every=f"{every_minutes}m", grace=f"{gap // MINUTE}m")
        )
        relay.ms += 50  # for the rate limit

    def job(url):
        def run(_):
            return [relay.ping(url + signal, b"Done\n") for signal in signals][-1]

        return scene.callers.repeat("job", run, gap / SECOND)

    scene.play(*(later(gap * number // count, job(url)) for number, url in enumerate(urls)))
    words, is_right = scene.verdict()
    pings, read, alarms = relay.inputs["requests"], relay.db.rows_read, relay.inputs["alarms"]
    false_alerts = relay.get("/api/events?kind=monitor.down")["events"]
    return f"{words} and {read:,} read, by {pings:,} pings and {alarms:,} alarms", (
        is_right and not false_alerts
    )


def hourly_monitors():
    """200 hourly jobs that each ping their start and their end"""
    return _monitored_day(200, 60, ("/start", "/0"))


def frequent_monitors():
    """Ten jobs that each ping once a minute"""
    return _monitored_day(10, 1, ("",))


def an_alert_on_a_spent_day():
    """Five apps loop in turn, beside a chat that takes their events and one that takes alerts"""
    scene = Scene()
    relay, services = scene.relay, simulated(scene.relay)
    services.add(relay, "slack"), services.add(relay, "discord", kind="loop")
    apps = [relay.register(f"looping-{number}") for number in range(5)]
    loops = (later(3 * HOUR * n, scene.callers.looping_app(app)) for n, app in enumerate(apps))
    scene.play(scene.callers.slack(ALL_DAY, 10_000), *loops)
    alerts = relay.get("/api/events?kind=budget.refusing&after=0", by="user")["events"]
    told = [each for each in services.shown if each.service == "slack"]
    delays = [
        next(each.at * SECOND for each in told if alert["subject"] in each.text)
        - parse_time(alert["received_at"])
        for alert in alerts
    ]
    words = (
        f"{len(alerts)} alerts reached the chat, the latest after {max(delays):,.0f} ms. The loops "
        f"made {len(services.texts('discord')):,} messages. {relay.db.rows_written:,} rows written"
    )
    return words, len(alerts) == len(apps) and max(delays) < MINUTE and not relay.db.refused


DAYS = (
    *(early_bells, a_looping_app, a_flaky_subscriber, five_looping_apps, two_flooded_hooks),
    *(full_storage, a_short_outage, many_paused, many_to_slack, an_admins_script),
    *(a_terminal_left_open, spent_reads, ten_subscriptions, many_bells, events_in_a_day),
    *(hourly_monitors, frequent_monitors, an_alert_on_a_spent_day),
)
