"""Loopback servers for the client's tests, which say what a real relay would not say on demand."""

import json
import os
import select
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import pytest
import typer.main
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from relay_cli.main import main
from tests.support.receiver import Handler, Received, Receiver
from tests.support.workerd import environment

KEY = "whsec_" + "A" * 43 + "="


def hello(seq=0, gap=False, **ack):
    ack = {"ms": 5000, "count": 30, "bytes": 1_000_000} | ack
    frame = {"type": "hello", "seq": seq, "gap": gap, "epoch": "e", "ack": ack}
    return frame | {"cursor": f"{seq}.e.1"}


def bell(seq, channel="C0TEST"):
    frame = {"type": "bell", "seq": seq, "bell": {"channel": channel, "ts": "1767086100.000200"}}
    return frame | {"cursor": f"{seq}.e.1"}


def query_of(target):
    return dict(parse_qsl(urlsplit(target).query))


@contextmanager
def websocket_server(script, **options):
    """`script(send, connection)` runs for each connection. Yields the server's URL."""

    def handle(connection):
        def send(*frames):
            for frame in frames:
                connection.send(json.dumps(frame, ensure_ascii=False))

        with suppress(ConnectionClosed):
            script(send, connection)

    with serve(handle, "127.0.0.1", 0, close_timeout=0.1, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}"


def backlog(count, channel="C0TEST"):
    """A script: bells 1 to `count`, from where the client asks, and then nothing."""

    def script(send, connection):
        after = int(query_of(connection.request.path).get("after", "0").partition(".")[0])
        send(hello(after), *(bell(seq, channel) for seq in range(after + 1, count + 1)))
        for _ in connection:
            pass

    return script


@contextmanager
def http_server(*answers):
    """Each answer is (status, JSON, headers), or None to hang up. The last one repeats."""

    class Scripted(Handler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            received = self.server.received
            received.append(Received(0, self.path, headers, body))
            if answer := answers[min(len(received), len(answers)) - 1]:
                status, content, more = answer
                self.protocol_version, self.close_connection = "HTTP/1.1", True
                self.send_response(status)
                text = json.dumps(content).encode()
                for header in {"content-length": len(text), "connection": "close", **more}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(text)

        do_POST = do_PATCH = do_DELETE = do_GET

    with Receiver(Scripted) as server:
        yield server


@contextmanager
def socks_proxy(to_url):
    """SOCKS5 that takes every host name to `to_url`. Yields its own URL."""

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            for reply in (b"\5\0", b"\5\0\0\1" + bytes(6)):  # to the greeting, then to CONNECT
                client.recv(512)
                client.sendall(reply)
            with socket.create_connection(("127.0.0.1", urlsplit(to_url).port)) as relay:
                while ready := select.select([client, relay], [], [], 10)[0]:
                    if not (data := ready[0].recv(65536)):
                        break
                    (relay if ready[0] is client else client).sendall(data)

    with Receiver(Tunnel) as proxy:
        yield proxy.url.replace("http", "socks5h")


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


_command_tree = cache(typer.main.get_command)  # Typer would build it anew for each run.


def in_process(capsys, *arguments, relay=None, **env):
    """Runs the command without the second that a new interpreter takes."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exited:
        wanted = environment(relay, **env)
        for name in os.environ.keys() - wanted.keys():
            patch.delenv(name)
        for name, value in wanted.items():
            patch.setenv(name, value)
        patch.setattr(typer.main, "get_command", _command_tree)
        patch.setattr(sys, "argv", ["relay", *map(str, arguments)])
        main()
    return Outcome(exited.value.code, *capsys.readouterr())
