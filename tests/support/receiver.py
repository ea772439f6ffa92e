"""A webhook receiver on loopback. The path says how it behaves: /ok, /status/503, /hang, /drip."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Received(NamedTuple):
    at: float
    target: str
    headers: dict
    body: bytes

    @property
    def frame(self):
        return json.loads(self.body)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        receiver.received.append(Received(time.time(), self.path, headers, body))
        url = urlsplit(self.path)
        with suppress(OSError):
            match receiver.instead.get(url.path, url.path).split("/")[1:3]:
                case ["hang", *_]:
                    receiver.closing.wait(60)
                case ["drip", part]:
                    self._drip(part)
                case ["slow", *_]:
                    time.sleep(0.2)
                    self._answer(200)
                case ["echo", status]:
                    echo = {"signature": headers["webhook-signature"], "body": body.decode()}
                    echo = {"token": headers.get("authorization")} | echo
                    self._answer(int(status), body=json.dumps(echo).replace("/", "\\/").encode())
                case ["late", status]:
                    receiver.answer_now.wait(20)
                    self._answer(int(status))
                case ["status", status]:
                    self._answer(int(status), parse_qsl(url.query))
                case _:
                    self._answer(200)

    def _answer(self, status, headers=(), body=b"the receiver's own words"):
        body = b"" if status == 204 else body
        self.send_response(status)
        for header in (*headers, ("content-length", len(body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def _drip(self, part):
        head = b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n"
        self.wfile.write(head + (b"\r\n" if part == "body" else b"x-slow: "))
        for _ in range(200):
            if not self.server.closing.wait(0.25):
                self.wfile.write(b"x")

    def log_message(self, *arguments):
        pass


class Receiver(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler=Handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        self.instead = {}  # path → the path whose behaviour it now has
        self.answer_now = threading.Event()  # for /late/…
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def at(self, path):
        return [request for request in self.received if request.target.split("?")[0] == path]

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
