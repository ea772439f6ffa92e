"""A stand-in for Slack's Web API, which pages and rate-limits as the real one is documented to."""

import json
import time
from decimal import Decimal
from urllib.parse import parse_qsl, urlsplit

from tests.support.receiver import Handler, Receiver

BOT, PAGE = "U0BOT", 2  # Slack may return fewer than `limit`


class Api(Handler):
    def do_POST(self):
        slack, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        given = dict(parse_qsl(url.query)) | (
            json.loads(body) if body[:1] == "{" else dict(parse_qsl(body))
        )
        method = url.path.lstrip("/")
        slack.calls.append((method, given))
        if time.monotonic() < slack.closed_until.get(method, 0):
            slack.too_soon.append(method)
        if method in slack.limit_next:
            slack.limit_next.remove(method)
            slack.closed_until[method] = time.monotonic() + 1
            return self._json(429, {"ok": False, "error": "ratelimited"}, [("Retry-After", 1)])
        return self._json(200, {"ok": True} | getattr(slack, method.replace(".", "_"))(given))

    def _json(self, status, value, headers=()):
        self.send_response(status)
        for header in (*headers, ("content-type", "application/json")):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


class Slack(Receiver):
    def __init__(self):
        super().__init__(Api)
        self.channels = {"C0ONE": [], "C0QUIET": [], "C0TWO": [], "D0DIRECT": []}
        self.calls, self.answered, self.too_soon = [], [], []
        self.limit_next, self.closed_until = set(), {}
        self.hidden = set()

    def say(self, channel, text, **more):
        self.channels[channel].append(
            message := {"ts": f"{time.time():.6f}", "user": "U0PERSON", "text": text} | more
        )
        return {"channel": channel, **message}

    def auth_test(self, given):
        return {"user_id": BOT, "bot_id": "B0BOT"}

    def chat_postMessage(self, given):
        self.say(given["channel"], given["text"], user=BOT, thread_ts=given["thread_ts"])
        self.answered.append(given["thread_ts"])
        return {}

    def users_conversations(self, given):
        if "mpim" in given["types"]:
            return {"ok": False, "error": "missing_scope"}
        initial = {"public_channel": "C", "private_channel": "G", "im": "D"}[given["types"]]
        return _page("channels", [{"id": c} for c in self.channels if c[0] == initial], given)

    def conversations_history(self, given):
        if given["channel"] not in self.channels:
            return {"ok": False, "error": "channel_not_found"}
        said = self.channels[given["channel"]]
        tops = [dict(message) for message in self._within(given) if "thread_ts" not in message]
        for top in tops:
            if replies := [
                message["ts"] for message in said if message.get("thread_ts") == top["ts"]
            ]:
                top |= {"thread_ts": top["ts"], "latest_reply": replies[-1]}
        return _page("messages", tops[::-1], given)

    def conversations_replies(self, given):
        parent = [
            message for message in self.channels[given["channel"]] if message["ts"] == given["ts"]
        ]
        replies = [
            message for message in self._within(given) if message.get("thread_ts") == given["ts"]
        ]
        return _page("messages", parent + replies, given)

    def _within(self, given):
        slack = Decimal("0.0000001") * (given.get("inclusive") == "true")
        oldest, latest = (
            Decimal(given.get("oldest", 0)) - slack,
            Decimal(given.get("latest", "inf")) + slack,
        )
        said = self.channels[given["channel"]]
        return [
            m for m in said if oldest < Decimal(m["ts"]) < latest and m["ts"] not in self.hidden
        ]


def _page(key, items, given):
    start = int(given.get("cursor") or 0)
    more = start + PAGE < len(items)
    cursor = {"next_cursor": str(start + PAGE) if more else ""}
    return {key: items[start : start + PAGE], "has_more": more, "response_metadata": cursor}
