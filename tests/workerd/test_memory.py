"""The worst inputs that fit the limits leave Python's heap, which never shrinks, under 48 MB."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from select import select

import pytest

from tests.support import heavy
from tests.support.callers import envelope, eventually
from tests.support.workerd import Workerd

LIMIT_MB = 48
UNFINISHED = "import durable.bodies as b; f'{len(b._Untimed.began)} {len(b._Reading.unfinished)}'"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Workerd(tmp_path_factory.mktemp("memory")) as relay:
        yield relay


@pytest.mark.parametrize("data", heavy.DATA)
def test_the_largest_events_by_every_way_out(own, data):
    heavy.post_and_read_everywhere(own, heavy.DATA[data], count=50)
    assert own.heap_mb() < LIMIT_MB


def test_unfinished_bodies_are_dropped_oldest_first_and_slack_is_still_heard(own):
    with heavy.unfinished_posts(own, count=40) as senders:
        own.ring()
        answers = [sender.recv(4096) for sender in senders]
    assert answers[0].startswith(b"HTTP/1.1 503")
    assert any(b"within 10 s" in answer for answer in answers)
    assert own.heap_mb() < LIMIT_MB


def test_only_so_many_small_bodies_may_stall_for_ever(own):
    with ExitStack() as stack:
        senders = [stack.enter_context(heavy.begin_post(own, b"12345", 5)) for _ in range(70)]
        eventually(lambda: own.probe("python", UNFINISHED) == "64 6")
        own.ring()
        eventually(lambda: own.probe("python", UNFINISHED) == "64 0")
        answered, _, _ = select(senders, [], [], 5)
        assert b"within 10 s" in answered[0].recv(4096)
    eventually(lambda: own.probe("python", UNFINISHED) == "0 0")


def test_uploads_that_were_reset_keep_no_large_body_out(own):
    body = json.dumps(envelope()).encode().ljust(1_000_000)
    senders = [heavy.begin_post(own, body, len(body)) for _ in range(17)]
    for sender in senders:
        sender.sendall(body[:900_000])
    eventually(
        lambda: own.probe("python", "import durable.bodies as b; b._Reading.total") > 15_000_000
    )
    for sender in senders:
        heavy.reset(sender)
    assert own.slack(body).status_code == 200


def test_small_bodies_that_were_reset_give_their_places_back(own):
    senders = [heavy.begin_post(own, b"12345", 5) for _ in range(64)]
    eventually(lambda: own.probe("python", UNFINISHED).startswith("64 "))
    for sender in senders:
        heavy.reset(sender)
    own.probe("python", "b._Untimed.began = {each: 0 for each in b._Untimed.began}")  # long ago
    own.ring()
    assert own.probe("python", UNFINISHED).startswith("0 ")


def test_a_waiting_call_that_was_reset_gives_its_place_back(own):
    def waiting():
        return 'relay_connections{transport="waiting"} 1' in own.call("GET", "/metrics").text

    with socket.create_connection(("127.0.0.1", own.port)) as caller:
        head = f"host: relay\r\nauthorization: Bearer {own.token('user')}"
        caller.sendall(f"GET /api/events?wait=1 HTTP/1.1\r\n{head}\r\n\r\n".encode())
        eventually(waiting)
        heavy.reset(caller)
    eventually(lambda: not waiting(), timeout=10)


def test_a_body_in_thousands_of_chunks_enters_python_only_a_few_times(own):
    own.probe(
        "python",
        "from durable.bodies import _Reading\n"
        "waits, wait_for = [], _Reading.wait_for\n"
        "_Reading.wait_for = lambda *given: waits.append(1) or wait_for(*given)",
    )
    body = json.dumps(envelope()).encode().ljust(20_000)
    assert heavy.post_bytewise(own, body).startswith(b"HTTP/1.1 200")
    assert own.probe("python", "_Reading.wait_for = wait_for; len(waits)") == 2


def test_a_large_envelopes_text_never_enters_python(own):
    before = own.heap_mb()
    with own.socket() as bells:
        ts = own.ring(text="😀" * 85_000, blocks=[{"type": "section"}] * 100)
        assert bells.next()["bell"] == {"channel": "C0TEST", "ts": ts}
    assert own.heap_mb() == before


def test_a_socket_that_acks_blindly_is_sent_little(own):
    for _ in range(300):
        own.post(source="large", data={"text": "x" * 16_000})
    with own.socket("/events?source=large&after=0") as stream:
        for _ in range(50):
            stream.ack(10**15)
        frames = []
        with pytest.raises(TimeoutError):
            while True:
                frames.append(stream.next(timeout=1))
    assert 10 < len(frames) < 200


COUNT_TIMERS = """
import asyncio, gc
gc.collect()
sum(type(each) is asyncio.Handle for each in gc.get_objects())
"""


def test_neither_answered_waits_nor_a_busy_sender_leave_timers_behind(start, receiver):
    relay = start()
    with ThreadPoolExecutor(20) as callers:
        waits = [callers.submit(relay.get, "/api/events?wait=50") for _ in range(20)]
        eventually(lambda: relay.get("/health")["clients"] == 20)
        relay.post()
        assert all(each.result()["events"] for each in waits)
    assert relay.probe("python", COUNT_TIMERS) < 10

    relay.subscribe(relay.register(), f"{receiver.url}/late/200", source="shop")
    relay.post()
    eventually(lambda: receiver.received)
    with ThreadPoolExecutor(8) as posters:
        list(posters.map(lambda _: relay.post(), range(100)))
    assert relay.probe("python", COUNT_TIMERS) < 10
    receiver.answer_now.set()
