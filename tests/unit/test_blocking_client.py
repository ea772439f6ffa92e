"""The client without `async`."""

import inspect
import json
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

import relay_client
from relay_client import Misconfigured, Refused
from relay_client.sync import Relay
from tests.support.callers import eventually
from tests.support.stand_ins import backlog, http_server, websocket_server
from tests.support.workerd import Background


def signatures(kind):
    methods = inspect.getmembers(kind, inspect.isfunction)
    public = (pair for pair in methods if not pair[0].startswith("_") or pair[0] == "__init__")
    return {name: inspect.signature(each) for name, each in public if "close" not in name}


def test_it_has_every_method_of_the_other():
    assert signatures(Relay) == signatures(relay_client.Relay)


def test_threads_share_it_and_each_gets_its_own_refusal():
    def refusal(number):
        with pytest.raises(Refused) as raised:
            relay.get_event(number)
        return raised.value.code

    with (
        http_server((404, {"error": "not_found", "message": "No."}, {})) as server,
        Relay(server.url) as relay,
        ThreadPoolExecutor(4) as threads,
    ):
        assert list(threads.map(refusal, range(8))) == ["not_found"] * 8


def test_a_stream_that_is_left_yields_its_last_item_again(tmp_path):
    with websocket_server(backlog(5)) as url, Relay(url) as relay:
        for bell in relay.bells(cursor=tmp_path / "cursor"):
            if bell.seq == 3:
                break
        rest = islice(relay.bells(cursor=tmp_path / "cursor"), 3)
        assert [bell.seq for bell in rest] == [3, 4, 5]


def test_closing_ends_a_stream_in_another_thread_and_leaves_no_thread(tmp_path):
    connected = threading.Event()
    with websocket_server(backlog(0)) as url, ThreadPoolExecutor(1) as threads:
        with Relay(url) as relay:
            following = threads.submit(list, relay.bells(on_connection=lambda *_: connected.set()))
            assert connected.wait(20)
        with pytest.raises(Misconfigured, match="closed"):
            following.result(20)
    assert "relay" not in [thread.name for thread in threading.enumerate()]
    with pytest.raises(Misconfigured, match="closed"):
        relay.me()


def test_a_callback_that_calls_the_relay_is_told_why_it_cannot():
    with (
        websocket_server(backlog(0)) as url,
        Relay(url) as relay,
        pytest.raises(Misconfigured, match="callback"),
    ):
        next(relay.bells(on_connection=lambda *_: relay.me()))


def test_ctrl_c_ends_a_stream_with_its_cursor_saved_though_nothing_closes_the_relay(tmp_path):
    script = """if True:
        import signal, sys
        from relay_client.sync import Relay
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for bell in Relay(sys.argv[1]).bells(cursor="cursor"):
            print(bell.seq, flush=True)
    """

    def saved():
        return json.loads((tmp_path / "cursor").read_text())["cursor"]

    with (
        websocket_server(backlog(3)) as url,
        Background(tmp_path, sys.executable, "-c", script, url) as program,
    ):
        eventually(lambda: len(program.lines) == 3 and saved() == "3.e.1")
        program.process.send_signal(signal.SIGINT)
        assert program.process.wait(20) != 0
    assert program.said.count("Traceback") == 1
    assert program.said.endswith("KeyboardInterrupt\n")
