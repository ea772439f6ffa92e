"""Random histories of appends, acks, expiry, eviction and reconnects, against a plain model."""

from dataclasses import dataclass

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from relay.events.actions import post_event
from relay.identity.callers import Caller, Tier
from relay.times import SECOND
from tests.support.callers import an_event
from tests.support.world import World

RETENTION = 40 * SECOND
TARGETS = ("/ws?", "/ws?", "/events?", "/events?kind=a&")
ADMIN = Caller(Tier.ADMIN, "admin")
readers = st.integers(0, len(TARGETS) - 1)
bursts = st.sampled_from([1, 2, 31, 63, 64, 65, 100, 140])


@dataclass
class Reader:
    target: str
    link: object = None
    acked: int = 0
    place: int = 0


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

    @rule(count=bursts)
    def ring(self, count):
        self.world.ring_many(count)
        self.rung_at |= {len(self.rung_at) + n: self.world.ms for n in range(1, count + 1)}

    @rule(count=bursts, kinds=st.sampled_from(["a", "b", "ab"]))
    def post(self, count, kinds):
        for number in range(count):
            event = post_event(self.world.hub, ADMIN, an_event(kind=kinds[number % len(kinds)]))
            self.kinds[event["id"]] = event["kind"]

    @rule(number=readers, behind=st.sampled_from([-5, 0, 0, 1, 31, 32, 70]))
    def ack(self, number, behind):
        reader = self.readers[number]
        if reader.link.seqs and not reader.link.closed:
            last = reader.link.seqs[-1]
            reader.acked = max(reader.acked, min(last, last - behind))
            reader.link.ack(last - behind)

    @rule(ms=st.sampled_from([1, 1999, 2000, 15_000, 29_000, RETENTION]))
    def wait(self, ms):
        self.world.wait(ms)
        for reader in self.readers:
            reader.link.last_ping = self.world.ms
        self.world.hub.streams.sweep()

    @rule()
    def evict(self):
        self.world.evict()

    @rule(number=readers)
    def reconnect(self, number):
        reader = self.readers[number]
        if reader.link:
            reader.place = (reader.link.seqs or [reader.link.hello["seq"]])[-1]
            reader.link.leave()
        reader.link = self.world.connect(f"{reader.target}after={reader.place}")
        hello = reader.link.hello
        expired = [seq for seq, at in self.rung_at.items() if at + RETENTION <= self.world.ms]
        lost = [seq for seq in expired if seq > reader.place and reader.target.startswith("/ws")]
        assert (hello["gap"], hello["seq"]) == (bool(lost), max(lost, default=reader.place))
        reader.acked = hello["seq"]

    @invariant()
    def each_connection_is_in_order_with_nothing_skipped_or_repeated(self):
        for reader in self.readers:
            link, received = reader.link, reader.link.seqs
            owed = self.owed(reader, link.hello["seq"])
            assert received == owed[: len(received)]
            unacked = sum(seq > reader.acked for seq in received)
            assert unacked <= 131
            if link.closed:
                assert link.closed in (4008, 4009)
                assert unacked or len(received) < len(owed), "a healthy client was cut off"
            elif len(received) < len(owed):
                assert unacked >= 32, "it has room, and is kept waiting"


TestStreams = Streams.TestCase
TestStreams.settings = settings(max_examples=40, stateful_step_count=30)
