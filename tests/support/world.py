"""All of relay in one process: `sqlite3` for storage, and a clock that moves only when told."""

import asyncio
import heapq
import itertools
import json
import selectors
from functools import cache
from random import Random

import httpx

from relay.actions.events import post_event
from relay.auth import callers
from relay.base.bodies import SmallBody
from relay.base.errors import TooLarge
from relay.base.fetching import NotFetched
from relay.base.records import Bell
from relay.base.settings import Settings
from relay.base.web import Request
from relay.deliveries.attempts import Answer
from relay.http.handler import Opening
from relay.http.worker import Worker
from relay.service import Service
from relay.store.database import Database
from relay.store.epochs import new_epoch
from relay.store.schema import open_storage
from relay.store.tabs import current_tab
from relay.streams.wire import Transport
from tests.support.access import verify_rs256
from tests.support.browsers import Crypto
from tests.support.callers import SECRETS, UNLIMITED, Caller, an_event
from tests.support.sqlite import Sqlite, stored_bells

START = 1_798_621_200_000  # 2026-12-30T09:00:00Z
ADMIN = callers.Caller(callers.Tier.ADMIN, "admin")


class Connection:
    def __init__(self, world, transport):
        self.world, self.transport = world, transport
        self.key = object()
        self.sent = []
        self.attachment = ""
        self.closed = None
        self.last_ping = 0

    def send(self, frame):
        assert self.closed is None
        self.sent.append(frame)

    def send_all(self, frames):
        for frame in frames:
            self.send(frame)

    def save(self, attachment):
        self.attachment = attachment

    def pinged_at(self):
        return self.last_ping

    def close(self, close):
        self.closed, self.attachment = close, ""

    @property
    def hello(self):
        return json.loads(self.sent[0])

    @property
    def seqs(self):
        return [frame["seq"] for frame in self.frames if frame["type"] != "cursor"]

    @property
    def frames(self):
        return [json.loads(frame) for frame in self.sent[1:]]

    def ack(self, seq):
        self.send_text(json.dumps({"type": "ack", "seq": seq}))

    def send_text(self, message):
        self.world.finish(self.world.service.receive(self.key, message))

    def leave(self):
        self.attachment = ""
        self.world.finish(self.world.service.left(self.key))


class SimulatedLoop(asyncio.SelectorEventLoop):
    """Where a real loop would wait, this moves the world's clock."""

    def __init__(self, world):
        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                assert timeout is not None, "deadlock"
                world.ms += -int(-timeout * 1000 // 1)
                return []

        super().__init__(Selector())
        self.world = world

    def time(self):
        return (self.world.ms - START) / 1000


class Runtime:
    """What a Durable Object would offer, for one life of it."""

    def __init__(self, world):
        self.world = world
        self.sqlite, self.random, self.version = world.db, world.random, world.version
        self.settings, self.crypto = Settings(world.settings), Crypto()
        self.verify_rs256 = verify_rs256

    def read_clock(self):
        """Like Cloudflare's, it gains with each reading while no time passes, then steps back."""
        self.world.drift += 1
        return self.world.ms + (self.world.drift - 1) * self.world.restless

    def set_alarm(self, at):
        self.world.alarm = at
        self.world.alarms_set += 1

    async def get_alarm(self):
        return self.world.alarm

    def call_later(self, wait, work):
        heapq.heappush(self.world.timers, (self.world.ms + wait, next(self.world.serial), work))

    async def wait_for(self, future, longest):
        await asyncio.wait([future], timeout=longest / 1000)

    def sockets(self):
        return [(each, each.attachment) for each in self.world.connections if each.attachment]

    async def post(self, webhook):
        self.world.sent.append((self.world.ms, webhook))
        return await self.world.destination(webhook)

    async def fetch(self, url, limit):
        return _fetch_from_loopback(url, limit)


def _fetch_from_loopback(url, limit):
    """It blocks, since the simulated loop has no sockets."""
    assert httpx.URL(url).host == "127.0.0.1"
    with httpx.Client(trust_env=False, verify=False) as http:
        response = http.get(url)
    if response.status_code != 200:
        raise NotFetched(f"was answered with HTTP {response.status_code}")
    if len(response.content) > limit:
        raise NotFetched(f"is over {limit // 1024} KiB")
    return response.content


class Exchange:
    """What the runtime would do for the Worker."""

    def __init__(self, world, request, body):
        self.world, self.request, self.body = world, request, body

    async def read_body(self, limit):
        if len(self.body) > limit:
            raise TooLarge(limit)
        return SmallBody(self.body)

    def replace_body(self, body):
        self.body = body.read()

    async def forward(self, body_limit, *, idempotent):
        self.request.content = await self.read_body(body_limit)
        answer = await self.world.service.fetch(self.request)
        if isinstance(answer, Opening):
            connection = Connection(self.world, answer.admission.stream.framing.transport)
            self.world.connections.append(connection)
            self.world.hub.streams.connect(connection, answer.admission)
            return answer.response
        return answer

    async def ring(self, bell):
        return await self.world.service.ring(bell)

    async def tell_of_refusal(self, *refusal):
        await self.world.service.refused(*refusal)


@cache
def _migrated():
    """Once, since migrating would otherwise be a fifth of all that these tests do."""
    open_storage(Database(db := Sqlite()), Random())
    return db.connection.serialize()


def _empty_storage(epoch):
    (db := Sqlite()).connection.deserialize(_migrated())
    db.rows("UPDATE meta SET epoch = ?", epoch)
    return db


class World(Caller):
    """With `restless`, the clock drifts. That suits any test that checks no exact time."""

    def __init__(self, db=None, seed=0, *, restless=False, version="", **settings):
        self._ms, self.drift, self.restless = START, 0, restless
        self.random = Random(seed)
        self.db = db or _empty_storage(new_epoch(self.random))
        self.version = version
        self.alarm = None
        self.alarms_set = self.alarms_run = 0
        self.serial = itertools.count()
        self.connections = []
        self.sent = []  # (time, webhook)
        self.destination = self._accept
        self._loop = SimulatedLoop(self)
        transport = httpx.MockTransport(self._handle)
        super().__init__("https://relay.test", SECRETS | UNLIMITED, transport)
        self.configure(**settings)

    def __del__(self):
        self._loop.close()

    def now(self):
        return self.ms / 1000

    def configure(self, **changed):
        self.settings = self.settings | changed
        self.worker = Worker(Settings(self.settings))
        self.evict()

    # The object

    def evict(self):
        self.timers = []
        self.service = Service(Runtime(self))

    @property
    def hub(self):
        return self.finish(self.service._awake())

    @property
    def rows_written(self):
        return self.db.rows_written + self.alarms_set

    # Time

    @property
    def ms(self):
        return self._ms

    @ms.setter
    def ms(self, value):
        if value != self._ms:
            self._ms, self.drift = value, 0

    def wait(self, ms):
        """Let time pass, and run each alarm and timer that falls in it."""
        until = self.ms + ms
        if self._next_at() <= until:
            self.run(self._keep_time(until))
        self.ms = max(self.ms, until)

    def run(self, coroutine):
        return self._loop.run_until_complete(coroutine)

    def finish(self, coroutine):
        """Runs what should need no waiting, which can then be done from within a running task."""
        if coroutine is None:
            return None
        try:
            coroutine.send(None)
        except StopIteration as done:
            return done.value
        raise AssertionError("it waited")

    def _next_at(self):
        times = [self.alarm, self.timers[0][0] if self.timers else None]
        return min((at for at in times if at is not None), default=float("inf"))

    async def _keep_time(self, until):
        runs_without_time_passing = 0
        while (at := self._next_at()) <= until:
            began = self.ms
            self.ms = max(self.ms, at)
            if self.timers and self.timers[0][0] == at:
                heapq.heappop(self.timers)[2]()
            else:
                await self.ring_alarm()
            runs_without_time_passing = (runs_without_time_passing + 1) * (self.ms == began)
            assert runs_without_time_passing < 500, "the alarm spins"

    async def ring_alarm(self):
        self.alarm = None
        self.alarms_run += 1
        await self.service.alarm()

    async def _accept(self, webhook):
        return Answer(200)

    # Requests

    def send(self, method, target, content, headers):
        """Without httpx's client, whose cookies and redirects cost as much as relay's own work."""
        url = target if "://" in target.partition("?")[0] else self.url + target
        sent = httpx.Request(method, url, content=content, headers=headers)
        response = self._handle(sent)
        response.request = sent
        return response

    def _handle(self, sent):
        request = Request(sent.method, str(sent.url), dict(sent.headers))
        serving = self.worker.serve(request, Exchange(self, request, sent.read()), self.ms)
        answer = self.finish(serving) if self._loop.is_running() else self.run(serving)
        body = answer.body or ""
        content = body.encode(errors="replace") if isinstance(body, str) else body.read()
        return httpx.Response(answer.status, headers=answer.headers, content=content)

    def connect(self, target="/ws", *, by="user", transport=Transport.WEBSOCKET, headers=None):
        upgrade = {"upgrade": "websocket"} if transport is Transport.WEBSOCKET else {}
        response = self.call("GET", target, by=by, headers=upgrade | (headers or {}))
        assert response.status_code in (101, 200), response.text
        return self.connections[-1]

    def ring_many(self, count):
        for _ in range(count):
            ts = "{}.{:06}".format(*divmod(self.ms * 1000 + self.hub.bells.latest + 1, 10**6))
            bell = Bell("C0TEST", ts, json.dumps({"channel": "C0TEST", "ts": ts}))
            assert self.finish(self.service.ring(bell)) == ""

    def post_many(self, count, **fields):
        """Far quicker than by HTTP."""
        for _ in range(count):
            with self.hub.budget.charging(ADMIN.name):
                post_event(self.hub, ADMIN, an_event(**fields))

    def spend(self, account, *, written=0, read=0, pool=""):
        """As if that account had used so many rows."""
        with self.hub.budget.charging(account):
            tab = current_tab()
            tab.written, tab.read, tab.pool = written, read, pool

    def stored_bells(self):
        return stored_bells(self.db.rows)

    def count(self, table):
        return self.db.rows(f"SELECT count(*) FROM {table}")[0][0]
