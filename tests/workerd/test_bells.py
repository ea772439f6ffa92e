import asyncio
import base64
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tests.support.callers import eventually, new_ts


def burst(relay, count):
    with ThreadPoolExecutor(50) as pool:
        return list(pool.map(lambda _: relay.ring(), range(count)))


def test_a_bell_comes_out_of_both_transports(relay):
    parent, token = new_ts(), base64.urlsafe_b64encode(relay.token("user").encode()).decode()
    offers = ["other", "slack-term-relay.v1", f"bearer.{token.rstrip('=')}"]
    with relay.socket(by=None, subprotocols=offers) as socket, relay.sse() as sse:
        hello, health = next(sse), relay.get("/health")
        assert socket.connection.subprotocol == "slack-term-relay.v1"
        expected = {
            "seq": health["latest"],
            "gap": False,
            "retention_sec": 3600,
            "epoch": health["epoch"],
        }
        assert socket.hello == {"type": "hello", **expected, "ack": socket.hello["ack"]}
        assert (hello["event"], hello["id"], json.loads(hello["data"])) == (
            "hello",
            str(health["latest"]),
            expected,
        )
        assert min(health["websocket_clients"], health["sse_clients"]) >= 1

        bell = {"channel": "C0TEST", "ts": relay.ring(thread_ts=parent), "thread_ts": parent}
        seq = health["latest"] + 1
        assert socket.next() == {"type": "bell", "seq": seq, "bell": bell}
        assert next(sse) == {
            "id": str(seq),
            "event": "bell",
            "data": json.dumps(bell, separators=(",", ":")),
        }


def test_a_wrong_token_opens_no_socket(relay):
    with pytest.raises(InvalidStatus, match="401"), relay.socket(by="wrong"):
        pass


def test_a_backlog_joins_live_bells_with_nothing_lost_or_repeated(relay):
    after = relay.get("/health")["latest"]
    burst(relay, 250)
    with (
        relay.socket(f"/ws?after={after}") as socket,
        relay.sse(headers={"last-event-id": str(after)}) as sse,
    ):
        (poster := threading.Thread(target=burst, args=(relay, 100))).start()
        expected = list(range(after + 1, after + 351))
        assert [frame["seq"] for frame in socket.take(350)] == expected
        assert [int(next(sse)["id"]) for _ in range(351)][1:] == expected
        poster.join()


def test_a_burst_cuts_off_only_the_client_that_never_acks(relay):
    def read_acking_late(socket):
        seen = []
        while len(seen) < 500:
            seen.append(frame := socket.next())
            if len(seen) % 32 == 0:
                threading.Timer(0.5, socket.ack, [frame["seq"]]).start()
        time.sleep(0.6)
        return seen

    with (
        relay.socket() as prompt,
        relay.socket() as late,
        relay.socket() as never,
        ThreadPoolExecutor() as pool,
    ):
        readers = [pool.submit(prompt.take, 500), pool.submit(read_acking_late, late)]
        rung = burst(relay, 500)
        frames, close = never.until_closed()
        assert (len(frames), close) == (64, (4008, "overflow"))
        for reader in readers:
            seen = reader.result()
            assert sorted(frame["bell"]["ts"] for frame in seen) == sorted(rung)
            assert [frame["seq"] - never.hello["seq"] for frame in seen] == list(range(1, 501))


def test_junk_frames_disturb_no_one(relay):
    with relay.socket() as noisy, relay.socket() as other:
        for junk in (
            b"\x00\xff",
            "",
            "{",
            "null",
            "[" * 500_000,
            '{"type":"ack","seq":1e999}',
            '{"type":"ack","seq":-1}',
        ):
            noisy.send(junk)
        noisy.ack(10**30)
        ts = relay.ring()
        assert noisy.next()["bell"]["ts"] == other.next()["bell"]["ts"] == ts


def test_a_thousand_clients_are_served_and_the_next_is_refused(start):
    relay = start(RELAY_MAX_CLIENTS=1000)
    url, headers = f"ws://127.0.0.1:{relay.port}/ws", relay.credentials("user")

    async def greeted():
        socket = await connect(url, additional_headers=headers, proxy=None, close_timeout=0.1)
        await socket.recv()
        return socket

    async def crowd():
        sockets = [await greeted() for _ in range(1000)]
        with pytest.raises(InvalidStatus, match="503") as refusal:
            await greeted()
        assert refusal.value.response.headers["retry-after"]
        ts = relay.ring()
        assert {json.loads(await socket.recv())["bell"]["ts"] for socket in sockets} == {ts}
        await asyncio.gather(*(socket.close() for socket in sockets))

    asyncio.run(crowd())
    eventually(lambda: relay.get("/health")["clients"] == 0)
