"""Calls a relay over HTTP as each kind of caller. The signing here shares no code with relay's."""

import base64
import hmac
import itertools
import json
import threading
import time
import uuid
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

import httpx
from slack_sdk.signature import SignatureVerifier
from websockets.sync.client import connect

SECRETS = {
    "SLACK_SIGNING_SECRET": "slack-signing-secret-for-tests",
    "RELAY_TOKEN": "read-token-for-tests",
    "RELAY_ADMIN_TOKEN": "admin-token-for-tests",
    "RELAY_IDENTITY_KEY": "identity-key-for-tests",
}
UNLIMITED = {
    "RELAY_WRITE_RATE": "100000,100000",
    "RELAY_READ_RATE": "100000,100000",
    "RELAY_DAILY_ROWS": 0,
    "RELAY_DAILY_READS": 0,
}
DEFAULT_LIMITS = dict.fromkeys(UNLIMITED)
BUDGETED = dict.fromkeys(("RELAY_DAILY_ROWS", "RELAY_DAILY_READS"))  # but without rate limits

_serial = itertools.count()
_last_moment, _stamping = 0, threading.Lock()


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def new_ts():
    """Now, as Slack would stamp it: never the same twice."""
    global _last_moment
    with _stamping:
        _last_moment = max(_last_moment + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(_last_moment, 1_000_000))


def envelope(outer=None, **event):
    message = {"type": "message", "channel": "C0TEST", "ts": new_ts(), "user": "U0SENDER"}
    return {"type": "event_callback", "team_id": "T0TEST", "event": message | event} | (outer or {})


def edited(ts, text="after", *, edited_ts=None, **message):
    now = {"ts": ts, "text": text, "edited": {"ts": edited_ts or new_ts()}, **message}
    change = {"message": now, "previous_message": {"ts": ts, "text": "before"}}
    return envelope(subtype="message_changed", hidden=True, user=None, **change)


def deleted(ts, **message):
    before = {"ts": ts, "text": "before", **message}
    return envelope(subtype="message_deleted", hidden=True, deleted_ts=ts, previous_message=before)


def reacted(ts, type="reaction_added", user="U0ONE", reaction="+1::skin-tone-2"):
    item = {"type": "message", "channel": "C0TEST", "ts": ts}
    event = {"type": type, "user": user, "reaction": reaction, "item": item, "event_ts": new_ts()}
    return envelope({"event": event})


def each_kind(at, message_at=None, channel="C0TEST"):
    """A message, and an edit, a deletion and a reaction, all made at this time in milliseconds."""
    now, ts = (f"{ms / 1000:.3f}{next(_serial) % 1000:03}" for ms in (at, message_at or at))
    edit, deletion, reaction = edited(ts, edited_ts=now), deleted(ts), reacted(ts)
    for change in (edit, deletion):
        change["event"] |= {"ts": now, "channel": channel}
    reaction["event"]["event_ts"], reaction["event"]["item"]["channel"] = now, channel
    return [envelope(ts=now, channel=channel), edit, deletion, reaction]


def an_event(**fields):
    return {"source": "shop", "kind": "order.placed", "subject": "Order", "summary": "Two"} | fields


class App(NamedTuple):
    id: str
    key: str

    def sign(self, method, target, body, now, message_id=None):
        parts = [self.id, message_id or unique("msg"), str(int(now))]
        signed = "\n".join(["r1", method, target, *parts, ""]).encode() + body
        mac = hmac.digest(base64.b64decode(self.key[6:]), signed, "sha256")
        names = ("relay-app", "webhook-id", "webhook-timestamp", "webhook-signature")
        return dict(zip(names, [*parts, "r1," + base64.b64encode(mac).decode()], strict=True))


class Caller:
    """`by` is "admin", "user", a token, an App, or None for a stranger."""

    def __init__(self, url, settings, transport=None):
        self.url = url
        self.settings = settings
        self.http = httpx.Client(base_url=url, transport=transport, timeout=30, trust_env=False)
        self._may_hang_up = False

    def now(self):
        return time.time()

    def token(self, by):
        name = {"admin": "RELAY_ADMIN_TOKEN", "user": "RELAY_TOKEN"}.get(by)
        return self.settings[name] if name else by

    def credentials(self, by, method="GET", target="/", body=b""):
        if isinstance(by, App):
            return by.sign(method, target, body, self.now())
        return {"authorization": f"Bearer {self.token(by)}"} if by else {}

    def call(self, method, target, body=None, *, by="admin", headers=None):
        content = (
            body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        )
        headers = self.credentials(by, method, target, content) | (headers or {})
        self.http.cookies.clear()
        return self.send(method, target, content, headers)

    def send(self, method, target, content, headers):
        may_hang_up, self._may_hang_up = self._may_hang_up, False
        try:
            response = self.http.request(method, target, content=content, headers=headers)
        except (httpx.RemoteProtocolError, httpx.ReadError):
            if not may_hang_up:
                raise
            response = self.http.request(method, target, content=content, headers=headers)
        # Once it has answered without reading the body, workerd may hang up unannounced. relay
        # answers so when it refuses a request, and when a ping's output cannot be read.
        self._may_hang_up = response.is_error or (bool(content) and "/ping/" in target)
        return response

    def ok(self, method, target, body=None, **options):
        response = self.call(method, target, body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, target, **options):
        return self.ok("GET", target, **options)

    def post(self, **fields):
        return self.ok("POST", "/api/events", an_event(**fields))

    def register(self, app_id=None, name="An app"):
        made = self.ok("POST", "/api/apps", {"id": app_id or unique("app"), "name": name})
        return App(made["id"], made["key"])

    def person(self, tier, **scope):
        return self.ok("POST", "/api/people", {"id": unique(tier), "tier": tier} | scope)

    def subscribe(self, app, url, **filters):
        return self.ok("POST", f"/api/apps/{app.id}/subscriptions", {"url": url, **filters})

    def subscription(self, app, number=0):
        made = self.get(f"/api/apps/{app.id}/subscriptions")["subscriptions"][number]
        return self.get(f"/api/apps/{app.id}/subscriptions/{made['id']}")

    def operate(self, subscription, verb="", body=None):
        path = f"/api/apps/{subscription['app']}/subscriptions/{subscription['id']}"
        return self.ok("POST" if verb else "PATCH", f"{path}/{verb}".rstrip("/"), body or {})

    def monitor(self, monitor_id="backup", *, by="admin", **fields):
        """Defines it, and returns the path of its ping URL."""
        fields = fields if "cron" in fields else {"every": "1h"} | fields
        made = self.ok("PUT", f"/api/monitors/{monitor_id}", fields, by=by)
        return made["ping_url"].removeprefix(self.url)

    def ping(self, path, body=None, headers=None):
        return self.call("GET" if body is None else "POST", path, body, by=None, headers=headers)

    def check(self):
        report = self.get("/api/check")
        while report["next"]:
            report = self.get(f"/api/check?after={report['next']}")
        return report

    def deliveries(self, app, status=""):
        return self.get(f"/api/deliveries?app={app.id}&status={status}&limit=200")["deliveries"]

    def slack_headers(self, body, at=None):
        timestamp = str(int(self.now() if at is None else at))
        verifier = SignatureVerifier(self.settings["SLACK_SIGNING_SECRET"])
        try:
            signature = verifier.generate_signature(timestamp=timestamp, body=body)
        except UnicodeDecodeError:  # slack_sdk signs only text
            secret = self.settings["SLACK_SIGNING_SECRET"].encode()
            signature = (
                "v0="
                + hmac.digest(secret, b"v0:%s:%s" % (timestamp.encode(), body), "sha256").hex()
            )
        return {"x-slack-request-timestamp": timestamp, "x-slack-signature": signature}

    def slack(self, sent, at=None):
        body = sent if isinstance(sent, bytes) else json.dumps(sent).encode()
        return self.call(
            "POST", "/slack/events", body, by=None, headers=self.slack_headers(body, at)
        )

    def slack_form(self, **fields):
        body = urlencode(fields).encode()
        headers = self.slack_headers(body) | {"content-type": "application/x-www-form-urlencoded"}
        return self.call("POST", "/slack/events", body, by=None, headers=headers)

    def ring(self, **event):
        sent = envelope(**event)
        response = self.slack(sent)
        assert (response.status_code, response.text) == (200, "")
        return sent["event"]["ts"]

    @contextmanager
    def socket(self, target="/ws", *, by="user", headers=None, **options):
        headers = self.credentials(by, "GET", target) | (headers or {})
        url = self.url.replace("http", "ws", 1) + target
        options = {
            "close_timeout": 0.1,
            "ping_interval": None,
            "max_queue": None,
            "proxy": None,
        } | options
        with connect(url, additional_headers=headers, **options) as connection:
            yield Socket(connection)

    @contextmanager
    def sse(self, target="/stream", *, by="user", headers=None):
        headers = self.credentials(by, "GET", target) | (headers or {})
        with self.http.stream("GET", target, headers=headers, timeout=40) as response:
            assert response.status_code == 200, response.read()
            yield _blocks(response.iter_lines())


def _blocks(lines):
    while block := list(itertools.takewhile(bool, lines)):
        yield dict(line.split(": ", 1) for line in block)


class Socket:
    def __init__(self, connection):
        self.connection = connection
        self.send = connection.send
        self.hello = self.next()

    def next(self, timeout=15):
        return json.loads(self.connection.recv(timeout))

    def ack(self, seq):
        self.send(json.dumps({"type": "ack", "seq": seq}))

    def take(self, count):
        """Acks as it goes."""
        frames = []
        while len(frames) < count:
            frames.append(self.next())
            if len(frames) % 32 == 0 or len(frames) == count:
                self.ack(frames[-1]["seq"])
        return frames

    def until_closed(self):
        """The frames up to the close, and its code and reason."""
        frames = []
        protocol = self.connection.protocol
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            try:
                frames.append(self.next(timeout=0.1))
            except Exception:  # The close frame can come long before the connection's end.
                if protocol.close_rcvd:
                    return frames, (protocol.close_rcvd.code, protocol.close_rcvd.reason)
        raise AssertionError(f"still open, after {len(frames)} frames")


def eventually(check, timeout=30):
    """The first true value of `check`."""
    began = time.monotonic()
    while not (value := check()):
        waited = time.monotonic() - began
        assert waited < timeout, f"still {value!r} after {timeout} s"
        time.sleep(min(0.01 + waited / 10, 0.2))  # A check can cost the relay milliseconds.
    return value
