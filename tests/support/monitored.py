"""A stand-in for a relay's monitors, on loopback."""

import json
from contextlib import suppress
from typing import NamedTuple

from tests.support.receiver import Handler, Receiver

PING_KEY = "s3cret-ping-key"


class Call(NamedTuple):
    method: str
    path: str
    body: bytes
    authorization: str | None


class _Monitors(Handler):
    def do_GET(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.calls.append(Call(self.command, self.path, body, self.headers["authorization"]))
        instead = server.instead.get(self.command)
        with suppress(OSError):
            if instead == "hang":
                server.closing.wait(60)
            elif instead:
                status, failure, headers = instead
                self._answer(status, headers.items(), json.dumps(failure).encode())
            elif self.command == "POST":
                self._answer(200, body=b"OK")
            else:
                self._answer(200, body=json.dumps({"ping_url": server.ping_url}).encode())

    do_PUT = do_POST = do_GET


class MonitorServer(Receiver):
    """`instead` holds, by method, "hang" or an answer: its status, JSON and headers."""

    def __init__(self):
        self.calls = []
        super().__init__(_Monitors)
        self.ping_url = f"{self.url}/ping/{PING_KEY}/backup"

    def refuse(self, method, status, code, message="No.", **headers):
        self.instead[method] = (status, {"error": code, "message": message}, headers)

    @property
    def pings(self):
        """The last part of each one's path."""
        return [call.path.rpartition("/")[2] for call in self.calls if call.method == "POST"]
