"""A stream's connections: acks, backoff and cursors."""

import asyncio
import json
import threading
from contextlib import aclosing

import httpx
import pytest
from websockets.asyncio.server import serve

from relay_client import Bell, Misconfigured, Relay, Unreachable, retrying
from relay_client.streams import transports
from relay_client.streams.cursor import CursorFile, Position
from relay_client.streams.stream import Stream
from tests.support.receiver import Handler, Receiver
from tests.support.stand_ins import bell, hello, http_server, query_of, websocket_server

LAST = 99  # the seq at which `follow` stops
NEVER_MS = 10**7


def follow(url, **options):
    async def take():
        taken = []
        async with (
            asyncio.timeout(20),
            aclosing(Stream(Relay(url).session, "bell", **options).frames()) as frames,
        ):
            async for frame in frames:
                if frame.get("seq") == LAST:
                    break
                taken.append(frame)
        return taken

    return asyncio.run(take())


def acks_for(*frames, expected):
    """The last bell is sent once `expected` acks have come, and then the client closes."""
    acks, finished = [], threading.Event()

    def script(send, connection):
        send(*frames)
        acks.extend(connection.recv(20) for _ in range(expected))
        send(bell(LAST))
        acks.extend(connection)
        finished.set()

    with websocket_server(script) as url:
        follow(url)
        finished.wait(20)
    return [json.loads(ack)["seq"] for ack in acks]


def test_it_acks_at_the_hellos_count_and_on_closing():
    bells = map(bell, range(1, 8))
    assert acks_for(hello(count=3, ms=NEVER_MS), *bells, expected=2) == [3, 6, LAST]


def test_it_acks_at_the_hellos_size_in_utf_8():
    bells = (bell(seq, "注" * 200) for seq in range(1, 6))  # about 700 bytes, in 300 characters
    assert acks_for(hello(bytes=1000, ms=NEVER_MS), *bells, expected=2) == [2, 4, LAST]


def test_it_acks_after_the_hellos_delay_but_never_a_cursor_frame():
    moved = {"type": "cursor", "seq": 7, "cursor": "7.e.1"}
    assert acks_for(hello(ms=20), bell(1), moved, expected=1) == [1, LAST]


def test_a_socket_pings_and_gives_up_on_a_silent_relay(monkeypatch):
    monkeypatch.setattr(transports, "PING_SEC", 0.05)
    monkeypatch.setattr(transports, "SILENCE_SEC", 0.3)
    heard = []

    async def listen(url):
        async for _ in transports.over_websocket(Relay(url).session, httpx.URL(url)):
            pass

    with (
        websocket_server(lambda send, connection: heard.extend(connection)) as url,
        pytest.raises(Unreachable, match="silent"),
    ):
        asyncio.run(listen(url))
    assert set(heard) == {"ping"}


@pytest.fixture
def waits(monkeypatch):
    """What a stream would have slept between connections, without jitter. The fifth ends it."""
    slept, sleep = [], asyncio.sleep

    async def record(seconds):
        slept.extend([seconds] if seconds else [])
        if seconds and len(slept) == 5:
            raise Unreachable("Enough.")
        await sleep(0)

    monkeypatch.setattr(retrying.random, "uniform", lambda low, high: low)
    monkeypatch.setattr(retrying.asyncio, "sleep", record)
    return slept


@pytest.mark.parametrize(("lasted_sec", "expected"), [(30, [0.25, 0.5, 1, 2, 4]), (0, [0.25] * 5)])
def test_backoff_resets_only_after_a_connection_has_lasted(
    monkeypatch, waits, lasted_sec, expected
):
    monkeypatch.setattr(retrying, "LASTED_SEC", lasted_sec)

    def hello_and_fail(send, connection):
        send(hello())
        connection.close(1011, "fault")

    with websocket_server(hello_and_fail) as url, pytest.raises(Unreachable, match="Enough"):
        follow(url)
    assert waits == expected


@pytest.mark.parametrize("transport", ["websocket", "sse"])
def test_a_busy_relay_is_waited_out_for_as_long_as_it_asks_within_reason(waits, transport):
    answers = (
        (503, {"error": "unavailable", "message": "Full."}, {"retry-after": "5"}),
        (429, {"error": "too_many_requests", "message": "Spent.", "retry_after_ms": 10**7}, {}),
        (429, "A proxy's page", {"retry-after": "7"}),
        (503, {"error": "not_configured", "message": "Set it."}, {}),
    )
    with http_server(*answers) as server, pytest.raises(Unreachable, match="Enough"):
        follow(server.url, transport=transport)
    assert waits == [5, 300, 7, 2, 4]


def test_a_socket_resumes_from_the_relays_cursor_and_yields_only_entries(waits, tmp_path):
    (file := tmp_path / "cursor").write_text('{"seq": 1, "epoch": "e", "log": "bell"}')
    asked = []

    def script(send, connection):
        asked.append(query_of(connection.request.path))
        if len(asked) == 1:
            moved = {"type": "cursor", "seq": 7, "cursor": "7.e.9"}
            send(hello(1), bell(2), moved, {"type": "novel"}, {"type": "novel", "seq": 8})
        else:
            send(hello(7), bell(LAST))

    with websocket_server(script) as url:
        assert follow(url, cursor=file) == [{"type": "bell", "seq": 2, "bell": bell(2)["bell"]}]
    assert asked == [
        {"after": "1", "epoch": "e", "cursors": "true"},
        {"after": "7.e.9", "cursors": "true"},
    ]


def test_sse_saves_a_cursor_frame_and_yields_only_entries(tmp_path):
    class Sse(Handler):
        def do_GET(self):
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
                b'id: 1.e.1\nevent: hello\ndata: {"seq":1,"gap":false}\n\n'
                b"id: 2.e.1\nevent: bell\ndata: {}\n\n"
                b"id: 7.e.9\nevent: cursor\n\n"
                b"id: 8\nevent: novel\ndata: not JSON\n\n"
                b"id: 99.e.1\nevent: bell\ndata: {}\n\n"
            )

    with Receiver(Sse) as server:
        frames = follow(server.url, transport="sse", cursor=tmp_path / "cursor")
    assert frames == [{"type": "bell", "seq": 2, "bell": {}}]
    assert CursorFile(tmp_path / "cursor", "bell").load() == Position("7.e.9")


@pytest.mark.parametrize(
    "saved", ["", "7", '{"cursor": ""}', '{"cursor": 7}', '{"cursor": "7.e.1", "log": "event"}']
)
def test_a_file_that_is_not_this_logs_cursor_is_refused(tmp_path, saved):
    (tmp_path / "cursor").write_text(saved)
    with pytest.raises(Misconfigured, match="not a cursor of bells"):
        CursorFile(tmp_path / "cursor", "bell").load()


def test_a_close_frame_ends_a_socket_though_the_server_never_hangs_up():
    async def lingering_relay(connection):
        await connection.send(json.dumps({"type": "bell", "seq": 1}))
        connection.transport.pause_reading()
        connection.transport.write(b"\x88\x09\x0f\xa1revoked")
        await left.wait()
        connection.transport.abort()

    async def listen():
        async with serve(lingering_relay, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            frames = transports.over_websocket(Relay(url).session, httpx.URL(url))
            try:
                assert (await anext(frames))["seq"] == 1
                with pytest.raises(Unreachable, match="4001 revoked"):
                    await asyncio.wait_for(anext(frames), transports.PING_SEC / 2)
            finally:
                left.set()

    left = asyncio.Event()
    asyncio.run(listen())


def first_bell(frame, **filters):
    """What `Relay.bells` asked for, and what it made of `frame`."""
    asked = {}

    def script(send, connection):
        asked.update(query_of(connection.request.path))
        send(hello(), frame)

    async def listen(url):
        async with Relay(url) as relay, aclosing(relay.bells(**filters)) as bells:
            return await anext(bells)

    with websocket_server(script) as url:
        return asked, asyncio.run(listen(url))


def test_bells_are_narrowed_by_text_or_by_a_list():
    asked, _ = first_bell(bell(1), kind="message,edit", channel=["C0ONE", "C0TWO"])
    assert asked == {"kind": "message,edit", "channel": "C0ONE,C0TWO", "cursors": "true"}


def test_a_reactions_bell_says_who_did_what_and_skips_unknown_fields():
    fields = {"channel": "C0ONE", "ts": "1.1", "kind": "reaction", "event_ts": "2.2"}
    fields |= {"reaction": "eyes", "user": "U0FAN", "removed": True}
    _, made = first_bell(bell(1) | {"bell": fields | {"novel": 1}})
    assert made == Bell(1, **fields)
