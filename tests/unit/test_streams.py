import base64
import json
from bisect import bisect_left
from itertools import accumulate

import pytest

from relay.base.settings import Settings
from relay.base.times import HOUR, MINUTE, SECOND
from relay.http.worker import Worker
from relay.streams.machine import Close
from relay.streams.wire import KEEPALIVE, Transport
from tests.support.sqlite import Sqlite
from tests.support.world import World

UPGRADE = {"upgrade": "websocket"}


@pytest.mark.parametrize(
    ("query", "seq", "gap"),
    [
        ("", 5, False),
        ("after=&epoch=", 5, False),
        ("epoch=other", 5, False),
        ("after=5", 5, False),
        ("after=4&epoch={epoch}", 4, False),
        ("after=003", 3, False),
        ("after=2", 3, True),
        ("after=0", 3, True),
        ("after=6", 3, True),
        ("after=" + "9" * 5000, 3, True),
        ("after=4&epoch=other", 3, True),
    ],
    ids=lambda value: str(value)[:24],
)
def test_where_a_stream_starts_when_three_of_five_have_expired(world, query, seq, gap):
    world.ring_many(3)
    world.wait(30 * MINUTE)
    world.ring_many(2)
    world.wait(30 * MINUTE)
    epoch = world.hub.epochs.of_logs
    client = world.connect("/ws?" + query.format(epoch=epoch))
    assert client.hello == {
        "type": "hello",
        "seq": seq,
        "gap": gap,
        "retention_sec": 3600,
        "epoch": epoch,
        "ack": {"ms": 5000, "count": 30, "bytes": 64_000},
    }
    assert client.seqs == list(range(seq + 1, 6))


def test_last_event_id_wins_over_after(world):
    world.ring_many(3)
    assert world.connect("/ws?after=0", headers={"last-event-id": "2"}).seqs == [3]


def test_the_next_batch_follows_once_fewer_than_32_are_unacked(world):
    world.ring_many(1050)
    client = world.connect("/ws?after=0")
    client.ack(468)
    assert len(client.seqs) == 500
    world.evict()
    client.ack(469)
    assert len(client.seqs) == 1000
    client.ack(10**20)
    world.ring_many(1)
    assert client.seqs == list(range(1, 1052))


def test_events_are_replayed_100_at_a_time(world):
    world.post_many(150)
    assert len(world.connect("/events?after=0").seqs) == 100


def test_a_batch_of_bells_ends_with_the_one_that_fills_a_small_window():
    world = World(RELAY_MAX_CLIENTS=10_000)
    world.ring_many(500)
    client = world.connect("/ws?after=0")
    sizes = [len(json.dumps(frame["bell"])) for frame in client.frames]
    assert sum(sizes[:-1]) < 16_000 <= sum(sizes)


@pytest.mark.parametrize("evicted", [False, True])
def test_a_client_that_never_acks_gets_64_and_then_4008(world, evicted):
    client = world.connect()
    for _ in range(70):
        world.ring_many(1)
        if evicted:
            world.evict()
    world.wait(2 * SECOND - 1)
    assert (len(client.seqs), client.closed) == (64, None)
    world.wait(1)
    assert client.closed == 4008


def test_a_held_client_that_acks_carries_on_from_storage(world):
    client = world.connect()
    world.ring_many(500)
    while len(client.seqs) < 500:
        world.wait(1900)
        client.ack(client.seqs[-1])
    world.wait(5 * SECOND)
    assert (client.seqs, client.closed) == (list(range(1, 501)), None)


@pytest.mark.parametrize("evicted", [False, True])
def test_4009_comes_30_s_after_an_ack_fell_due(world, evicted):
    client = world.connect()
    world.wait(50 * SECOND)
    world.ring()
    for wait, closed in ((29 * SECOND, None), (SECOND, Close.STALLED)):
        world.wait(wait)
        client.ack(0)  # heard, but no progress
        if evicted:
            world.evict()
        world.get("/health")
        assert client.closed == closed


def test_4010_comes_after_90_s_without_a_ping_or_an_ack(world):
    pinging, acking, silent = (world.connect() for _ in range(3))
    world.wait(89 * SECOND)
    pinging.last_ping = world.ms
    acking.ack(0)
    assert world.get("/health")["clients"] == 3
    world.wait(SECOND)
    world.evict()
    assert world.get("/health")["clients"] == 2
    assert (silent.closed, world.alarms_set) == (4010, 0)


def test_a_bell_that_expires_in_mid_replay_closes_the_stream(world):
    world.ring_many(550)
    world.wait(HOUR - 1)
    client = world.connect("/ws?after=0")
    world.wait(1)
    client.ack(500)
    assert (len(client.seqs), client.closed) == (500, 4008)
    assert world.connect("/ws?after=500").hello["gap"] is True


def test_junk_frames_change_nothing(world):
    client = world.connect()
    world.ring()
    saved = client.attachment
    for junk in (
        b"\0",
        "",
        "{",
        "[]",
        "[" * 9999,
        '{"type":"ack"}',
        '{"type":"ack","seq":true}',
        '{"type":"ack","seq":"1"}',
        '{"seq":1}',
    ):
        client.send_text(junk)
    assert (client.attachment, client.closed) == (saved, None)


def test_a_broken_connection_disturbs_no_other(world):
    broken, healthy = world.connect(), world.connect()
    broken.closed = Close.DONE
    world.ring()
    assert (healthy.seqs, world.get("/health")["clients"]) == ([1], 1)


def test_under_a_filter_unacked_counts_frames(world):
    client = world.connect("/events?kind=wanted")
    for _ in range(65):
        world.post(kind="other")
        world.post(kind="wanted.one")
        world.evict()
    assert client.seqs == list(range(2, 129, 2))
    client.ack(2)
    assert client.seqs[-1] == 130


def test_bells_never_reach_an_events_stream(world):
    client = world.connect("/events?source=slack")
    world.ring()
    assert (client.hello["retention_sec"], client.seqs) == (None, [])


def test_a_deleted_event_is_no_gap(world):
    for _ in range(3):
        world.post()
    for doomed in (1, 3):
        world.ok("DELETE", f"/api/events/{doomed}")
    world.evict()
    client = world.connect("/events?after=0")
    assert (client.hello["gap"], client.seqs) == (False, [2])
    assert world.connect("/events?after=3").hello["gap"] is False


@pytest.mark.parametrize(
    ("offered", "status", "selected"),
    [
        ("slack-term-relay.v1, bearer.{}", 101, "slack-term-relay.v1"),
        ("chat,bearer.{},slack-term-relay.v1", 101, "slack-term-relay.v1"),
        ("bearer.{}", 401, None),
        ("relay.events.v1, bearer.{}", 401, None),
        ("slack-term-relay.v1", 401, None),
        ("slack-term-relay.v1, bearer.", 401, None),
        ("slack-term-relay.v1, bearer.!{}", 401, None),
    ],
)
def test_the_bearer_subprotocol(offered, status, selected):
    world = World(RELAY_TOKEN="tøken?>?>")
    token = base64.urlsafe_b64encode("tøken?>?>".encode()).decode().rstrip("=")
    headers = UPGRADE | {"sec-websocket-protocol": offered.format(token)}
    response = world.call("GET", "/ws", by=None, headers=headers)
    assert (response.status_code, response.headers.get("sec-websocket-protocol")) == (
        status,
        selected,
    )


def test_a_socket_whose_token_stopped_counting_is_closed_at_the_next_wake(world):
    world.configure(RELAY_PUBLIC=True)
    person = world.person("user")["token"]
    clients = [world.connect("/events", by=by) for by in ("user", None, person, "admin")]
    assert world.token("user") not in clients[0].attachment
    world.configure(RELAY_TOKEN="new", RELAY_PUBLIC=False, RELAY_IDENTITY_KEY="new")
    world.post()
    assert [(client.closed, client.seqs) for client in clients] == [(4001, [])] * 3 + [(None, [2])]


def fill(world, target, by, headers=UPGRADE):
    opened = 0
    while (answer := world.call("GET", target, by=by, headers=headers)).status_code != 503:
        opened += 1
    assert answer.headers["retry-after"]
    return opened


def test_event_streams_leave_a_reserve_for_bells_and_no_one_caller_takes_the_rest():
    world = World(RELAY_PUBLIC=True)
    agent = world.person("agent")["token"]
    assert fill(world, "/events", None) == 50
    assert fill(world, "/events", agent) == 60
    assert fill(world, "/events", "admin") == 20
    assert fill(world, "/ws", "user") == 20
    world.connections[-1].leave()
    world.evict()
    assert fill(world, "/ws", "user") == 1


def test_bell_streams_may_fill_the_limit(world):
    assert fill(world, "/ws", "user") == 100


@pytest.mark.parametrize(
    ("target", "by", "places"),
    [("/stream", "user", 16), ("/events", "user", 10), ("/events", None, 4)],
)
def test_a_new_sse_reader_replaces_its_callers_oldest(target, by, places):
    world = World(RELAY_PUBLIC=True)
    readers = [world.connect(target, by=by, transport=Transport.SSE) for _ in range(places + 2)]
    assert [reader.closed for reader in readers] == [Close.DONE] * 2 + [None] * places
    if places != 10:
        other = {"by": by and "admin", "headers": {"cf-connecting-ip": "192.0.2.1"}}
        assert world.call("GET", target, **other).status_code == 503


def sse(world, target, last_id=None):
    """As an EventSource would: the hello, each entry's seq, and the id to send back."""
    headers = {"last-event-id": last_id} if last_id else {}
    reader = world.connect(target, transport=Transport.SSE, headers=headers)
    reader.leave()
    ids = [frame.split("\n")[0].removeprefix("id: ") for frame in reader.sent]
    hello = json.loads(reader.sent[0].partition("data: ")[2])
    return hello["gap"], [int(each.split(".")[0]) for each in ids[1:]], ids[-1]


def test_an_event_source_is_told_of_a_gap_when_the_storage_is_another():
    before, after = World(seed=1), World(seed=2)
    before.post_many(2), after.post_many(4)
    *_, last_id = sse(before, "/events?after=0")
    assert sse(before, "/events?after=0", last_id)[:2] == (False, [])
    assert sse(after, "/events?after=0", last_id)[:2] == (True, [1, 2, 3, 4])


@pytest.mark.parametrize("target", ["/events?", "/stream?cursors=true&"])
def test_a_cursor_notices_storage_that_was_restored_from_a_backup(world, target):
    append = world.post_many if target == "/events?" else world.ring_many
    append(1)
    world.db.connection.backup((backup := Sqlite()).connection)
    *_, before_backup = sse(world, f"{target}after=0")
    world.wait(SECOND)
    append(5)
    *_, after_backup = sse(world, f"{target}after=0")
    world.db = backup
    world.evict()
    world.wait(SECOND)
    append(8)
    assert sse(world, target, after_backup)[:2] == (True, list(range(1, 10)))
    assert sse(world, target, before_backup)[:2] == (False, list(range(2, 10)))


def test_a_sockets_frames_carry_cursors_only_when_asked(world):
    plain, asking = world.connect(), world.connect("/ws?cursors=true")
    world.evict()
    world.ring_many(2)
    cursor = json.loads(asking.sent[1])["cursor"]
    assert "cursor" not in "".join(plain.sent)
    assert world.connect(f"/ws?after={cursor}").seqs == [2]


@pytest.mark.parametrize("path", ["/events", "/stream"])
def test_a_stale_epoch_in_an_event_sources_url_is_one_gap(world, path):
    world.post_many(2), world.ring_many(2)
    gap, seqs, last_id = sse(world, f"{path}?after=1&epoch=stale")
    assert (gap, seqs) == (True, [1, 2])
    assert sse(world, f"{path}?after=1&epoch=stale", last_id)[:2] == (False, [])


LARGE = {"text": "x" * 16_000}


def sent_bytes(*clients):
    return sum(len(frame) for client in clients for frame in client.sent)


@pytest.mark.parametrize("evicted", [False, True])
def test_a_live_client_that_reads_nothing_is_sent_one_window_of_bytes(world, evicted):
    client = world.connect("/events")
    for _ in range(30):
        world.post_many(1, data=LARGE)
        world.evict() if evicted else None
    assert 160_000 <= sent_bytes(client) < 180_000


@pytest.mark.slow
def test_acking_blindly_gets_a_bounded_number_of_bytes_a_second(world):
    world.post_many(1500, data=LARGE)
    greedy = [world.connect("/events?after=0")]

    def bytes_in_a_second():
        before = sent_bytes(*greedy)
        for _ in range(20):
            world.wait(50)
            for client in greedy * 3:
                client.ack(10**15)
        return sent_bytes(*greedy) - before

    assert bytes_in_a_second() < 3_300_000
    assert bytes_in_a_second() == pytest.approx(1_000_000, rel=0.2)
    greedy += [world.connect("/events?after=0") for _ in range(20)]
    bytes_in_a_second()
    assert bytes_in_a_second() == pytest.approx(4_000_000, rel=0.1)
    assert {client.closed for client in greedy} == {None}


@pytest.mark.parametrize("data", [None, LARGE], ids=["small", "large"])
def test_a_client_that_acks_as_the_hello_allows_is_never_kept_waiting(world, data):
    world.post_many(100, data=data)
    client, acked = world.connect("/events?after=0"), 1
    advice = client.hello["ack"]
    for round in range(60):
        world.post_many(5 * (round > 30), data=data)
        while True:
            owed = list(accumulate(len(frame) for frame in client.sent[acked:]))
            due = min(advice["count"], 1 + bisect_left(owed, advice["bytes"]))
            if due > len(owed):
                break
            acked += due
            client.ack(json.loads(client.sent[acked - 1])["seq"])
        world.wait(100)
    assert (client.seqs, client.closed) == (list(range(1, 246)), None)


def test_a_stream_that_cannot_be_read_is_closed_and_the_fault_is_logged(world, caplog):
    world.ring_many(550)
    client = world.connect("/ws?after=0")
    world.db.fail_on = "FROM bell_slices"
    client.ack(500)
    assert client.closed == 1011
    assert "closed with 1011" in caplog.text


def test_a_new_worker_before_an_old_object_asks_for_patience(world):
    world.worker = Worker(Settings(world.settings | {"RELAY_TOKEN": "new"}))
    answers = [world.call("GET", "/ws", by=by, headers=UPGRADE) for by in ("user", "new")]
    assert [answer.status_code for answer in answers] == [401, 503]
    world.configure(RELAY_TOKEN="new")
    assert world.connect(by="new").hello


def test_sse_has_keepalives_a_lifetime_and_no_overflow(world):
    idle, slow = (world.connect(path, transport=Transport.SSE) for path in ("/events", "/stream"))
    world.ring_many(500)
    closed_at = {}
    for second in range(5, 605, 5):
        world.wait(5 * SECOND)
        for client in (idle, slow):
            world.hub.streams.beat(client.key)
            if client.closed:
                closed_at.setdefault(client.closed, second)
    assert closed_at == {Close.STALLED: 30, Close.DONE: 600}
    assert idle.sent[1:] == [KEEPALIVE] * 23
    assert sum("event: bell" in frame for frame in slow.sent) == 64


def test_a_slow_replay_that_acks_is_not_taken_for_stalled_across_evictions(world):
    world.ring_many(600)
    client = world.connect("/ws?after=0")
    for seq in range(30, 480, 30):
        client.ack(seq - 1)
        client.ack(seq)
        world.wait(25 * SECOND)
        world.evict()
        assert world.get("/health")["clients"] == 1
    client.ack(480)
    assert client.seqs == list(range(1, 601))
