"""`relay listen` as one end of a pipe."""

import asyncio
import json
import os
import select
import subprocess
from contextlib import contextmanager

import pytest

from relay_client import Misconfigured, Relay
from tests.support.callers import eventually
from tests.support.stand_ins import backlog, bell, query_of, websocket_server
from tests.support.workerd import RELAY, environment


@pytest.fixture
def url():
    with websocket_server(backlog(5)) as url:
        yield url


@pytest.fixture
def cursor(tmp_path):
    return tmp_path / "cursor"


@contextmanager
def listening(url, *options, **streams):
    command = [*RELAY, "listen", "--url", url, *options]
    streams = {"stdout": subprocess.PIPE} | streams
    with subprocess.Popen(command, env=environment(), bufsize=0, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def take(process, count):
    """Unbuffered, a byte at a time, as a shell's `read` takes them."""
    return [json.loads(process.stdout.readline()) for _ in range(count)]


def saved_seq(cursor):
    return int(json.loads(cursor.read_text())["cursor"].partition(".")[0])


@pytest.mark.parametrize("count", [1, 3, 5])
@pytest.mark.slow
def test_the_last_line_that_a_reader_took_before_it_left_comes_again(url, cursor, count):
    with listening(url, "--cursor", cursor) as process:
        take(process, count)
        process.stdout.close()
        process.wait(20)
    assert saved_seq(cursor) == count - 1


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.slow
def test_after_sigterm_only_the_lines_that_were_not_taken_come_again(url, cursor, count):
    with listening(url, "--cursor", cursor) as process:
        take(process, count)
        process.terminate()
        assert process.wait(20) == 0
    assert saved_seq(cursor) == count


@pytest.mark.slow
def test_it_exits_when_its_reader_leaves_though_the_stream_is_quiet(url):
    with listening(url) as process:
        last = take(process, 5)[-1]
        process.stdout.close()
        assert process.wait(20) == 1
    assert last == {"type": "bell", "seq": 5, "bell": bell(5)["bell"]}


def test_without_events_kind_asks_for_kinds_of_bell():
    asked = []

    def script(send, connection):
        asked.append(query_of(connection.request.path))
        backlog(1)(send, connection)

    with websocket_server(script) as url, listening(url, "--kind", "Reaction,edit") as process:
        take(process, 1)
    assert asked[0]["kind"] == "edit,reaction"


@pytest.mark.slow
def test_sigterm_ends_it_while_stdout_is_blocked():
    unread, full = os.pipe()
    with websocket_server(backlog(20, "C" * 10_000)) as url, listening(url, stdout=full) as process:
        eventually(lambda: not select.select([], [full], [], 0)[1])
        process.terminate()
        assert process.wait(20) == 0
    os.close(unread)
    os.close(full)


def test_a_second_listener_is_told_that_the_cursor_is_in_use(url, cursor, tmp_path, monkeypatch):
    monkeypatch.setattr("relay_client.streams.cursor.LOCK_WAIT_SEC", 0)
    (alias := tmp_path / "alias").symlink_to(cursor)

    async def listen_twice():
        async with Relay(url) as relay:
            await anext(first := relay.bells(cursor=cursor))
            with pytest.raises(Misconfigured, match="alias is in use by another listener"):
                await anext(relay.bells(cursor=alias))
            await first.aclose()

    asyncio.run(listen_twice())


def test_a_loop_that_was_left_lets_the_next_one_have_its_cursor(url, cursor):
    async def leave_twice():
        async with Relay(url) as relay:
            for last in (2, 4):
                async for item in relay.bells(cursor=cursor):
                    if item.seq == last:
                        break
            return saved_seq(cursor)

    assert asyncio.run(leave_twice()) == 3
