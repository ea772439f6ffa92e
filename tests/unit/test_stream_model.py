"""Random histories of appends, acks, expiry, eviction and reconnects, against a plain model."""

from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from relay.base.times import SECOND
from tests.support.world import World

RETENTION = 10 * SECOND  # short, so that bells expire under clients that are not yet stalled
TARGETS = ("/ws?", "/ws?", "/events?", "/events?kind=a&")
readers = st.integers(0, len(TARGETS) - 1)
bursts = st.sampled_from([1, 2, 31, 63, 64, 65, 100, 140])


@dataclass
class Reader:
    target: str
    client: object = None
    acked: int = 0
    place: int = 0

    @property
    def unacked(self):
        return sum(seq > self.acked for seq in self.client.seqs)


class Streams(RuleBasedStateMachine):
    @initialize()
    def open(self):
        self.world = World(RELAY_RETENTION_SEC=RETENTION // SECOND)
        self.rung_at = {}
        self.kinds = {}
        self.readers = [Reader(target) for target in TARGETS]
        for number in range(len(TARGETS)):
            self.reconnect(number)

    def owed(self, reader, after):
        """The seqs that a reader's filter matches."""
        if reader.target.startswith("/ws"):
            return [seq for seq in self.rung_at if seq > after]
        wanted = "a" if "kind=a" in reader.target else ""
        return [seq for seq, kind in self.kinds.items() if seq > after and kind.startswith(wanted)]

    @contextmanager
    def appending(self):
        """A new entry never takes a client past its window."""
        before = [reader.unacked for reader in self.readers]
        yield
        for reader, unacked in zip(self.readers, before, strict=True):
            assert reader.unacked <= max(unacked, 64)

    @rule(count=bursts, evicted=st.booleans())
    def ring(self, count, evicted):
        if evicted:
            self.evict()
        with self.appending():
            self.world.ring_many(count)
        self.rung_at |= {len(self.rung_at) + n: self.world.ms for n in range(1, count + 1)}

    @rule(count=bursts, kinds=st.sampled_from(["a", "b", "ab"]))
    def post(self, count, kinds):
        with self.appending():
            for kind in islice(cycle(kinds), count):
                self.world.post_many(1, kind=kind)
                self.kinds[self.world.hub.events.latest] = kind

    @rule(number=readers, behind=st.sampled_from([-5, 0, 0, 1, 31, 32, 70]))
    def ack(self, number, behind):
        reader = self.readers[number]
        if reader.client.seqs and not reader.client.closed:
            last = reader.client.seqs[-1]
            reader.acked = max(reader.acked, min(last, last - behind))
            reader.client.ack(last - behind)

    @rule(ms=st.sampled_from([1, 1999, 2000, RETENTION - 1, RETENTION, 29_000]))
    def wait(self, ms):
        self.world.wait(ms)
        for reader in self.readers:
            reader.client.last_ping = self.world.ms
        self.world.hub.streams.sweep()

    @rule(number=readers, ms=st.sampled_from([1999, RETENTION]))
    def fall_behind(self, number, ms):
        """Rare by chance alone: time passes in the midst of a long replay."""
        self.ring(200, evicted=False)
        self.reconnect(number)
        self.wait(ms)
        self.ack(number, behind=0)

    @rule()
    def evict(self):
        self.world.evict()

    @rule(number=readers)
    def reconnect(self, number):
        reader = self.readers[number]
        if reader.client:
            reader.place = (reader.client.seqs or [reader.client.hello["seq"]])[-1]
            reader.client.leave()
        reader.client = self.world.connect(f"{reader.target}after={reader.place}")
        hello = reader.client.hello
        expired = [seq for seq, at in self.rung_at.items() if at + RETENTION <= self.world.ms]
        lost = [seq for seq in expired if seq > reader.place and reader.target.startswith("/ws")]
        assert (hello["gap"], hello["seq"]) == (bool(lost), max(lost, default=reader.place))
        reader.acked = hello["seq"]

    @invariant()
    def each_connection_is_in_order_with_nothing_skipped_or_repeated(self):
        for reader in self.readers:
            client, received = reader.client, reader.client.seqs
            owed = self.owed(reader, client.hello["seq"])
            assert received == owed[: len(received)]
            unacked = reader.unacked
            assert unacked <= 31 + (500 if reader.target.startswith("/ws") else 100)
            if client.closed:
                assert client.closed in (4008, 4009)
                assert unacked or len(received) < len(owed), "a healthy client was cut off"
            elif len(received) < len(owed):
                assert unacked >= 32, "it has room, and is kept waiting"


TestStreams = Streams.TestCase
TestStreams.pytestmark = [pytest.mark.slow]
TestStreams.settings = settings(max_examples=30, stateful_step_count=25, phases=[Phase.generate])
