"""The inputs that take the most memory, for the tests and the benchmark."""

import socket
import struct
from contextlib import ExitStack, contextmanager, suppress

from tests.support.callers import unique


def _nested(depth, inner):
    return {"a": _nested(depth - 1, inner)} if depth else inner


# Each is just under 16 KiB. One emoji makes every character of a text take four bytes in Python.
DATA = {
    "objects": {"emoji": "😀", "objects": [{"a": {}}] * 1800},
    "escapes": {"emoji": "😀", "text": '"' * 8100},
    "nested": {"emoji": "😀", "a": _nested(29, [0] * 8000)},
}


def post_and_read_everywhere(relay, data, count):
    source = unique("s")
    posted = [relay.post(source=source, data=data)["id"] for _ in range(count)]
    exported, after = [], 0
    while after is not None:
        page = relay.get(f"/api/events?source={source}&limit=200&after={after}")
        exported, after = exported + [event["id"] for event in page["events"]], page["next"]
    assert exported == posted
    listing = {"name": "list_events", "arguments": {"source": source, "limit": 200}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": listing}
    assert relay.ok("POST", "/mcp", call)["result"]["isError"] is False
    assert "result" in relay.ok("POST", "/mcp", [call] * 20)[0]
    for path in (f"/?source={source}", f"/events/{posted[0]}"):
        relay.call("GET", path).raise_for_status()
    with relay.socket(f"/events?source={source}&after=0") as stream:
        for _ in posted:
            stream.ack(stream.next()["seq"])
    with relay.sse(f"/events?source={source}&after=0") as stream:
        for _ in range(count + 1):
            next(stream)


def begin_post(relay, body, length=None):
    """Sends only the head. Without a length, the body is to be chunked."""
    sender = socket.create_connection(("127.0.0.1", relay.port), timeout=20)
    framing = {"content-length": length} if length else {"transfer-encoding": "chunked"}
    headers = relay.slack_headers(body) | {"host": "relay"} | framing
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    sender.sendall(f"POST /slack/events HTTP/1.1\r\n{lines}\r\n".encode())
    return sender


def reset(sender):
    """By TCP RST, after which the runtime never resumes the request."""
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sender.close()


def status_line(sender):
    return sender.recv(4096).partition(b"\r\n")[0]


@contextmanager
def unfinished_posts(relay, count):
    """Each sends a megabyte under a wrong signature, and then stalls."""
    with ExitStack() as stack:
        senders = []
        for _ in range(count):
            senders.append(sender := stack.enter_context(begin_post(relay, b"another body")))
            with suppress(ConnectionError):
                sender.sendall(b"%x\r\n%s\r\n" % (1_000_000, b" " * 1_000_000))
        yield senders


def post_bytewise(relay, body):
    with begin_post(relay, body) as sender:
        sender.sendall(b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n")
        return status_line(sender)
