"""Stand-ins for chat and push services, written from their docs.

Each enforces its service's limits, and works out whom a message would mention and which links it
would show. The same ones answer in the simulated world and on loopback, so a URL's first segment
names its service.
"""

import asyncio
import html
import json
import re
import threading
import time
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from markdown_it import MarkdownIt

from relay.deliveries.attempts import Answer
from tests.support.browsers import Browser, verified_claims
from tests.support.receiver import Handler, Receiver

SECRET = "s3cr3tTok3nOfTheUrl"
# The format that each takes, its real host, and a path like those that it gives out.
SERVICES = {
    "slack": ("slack", "hooks.slack.com", f"/services/T000/B000/{SECRET}"),
    "mattermost": ("slack", "chat.example.com", f"/hooks/{SECRET}"),
    "google": ("slack", "chat.googleapis.com", f"/v1/spaces/A/messages?key=k3y&token={SECRET}%3D"),
    "discord": ("discord", "discord.com", f"/api/webhooks/1234/{SECRET}"),
    "telegram": ("telegram", "api.telegram.org", f"/bot99:{SECRET}/sendMessage?chat_id=-1007"),
    "ntfy": ("text", "ntfy.sh", f"/{SECRET}"),
    "push": ("push", "fcm.googleapis.com", f"/send/{SECRET}"),
}
CHATS = [name for name in SERVICES if name != "push"]

_SLACK_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


class Shown(NamedTuple):
    service: str
    at: float
    text: str  # as it was sent
    mentions: list
    links: list  # each with the label that stands in its place, or None


class RefusedError(Exception):
    def __init__(self, status, body="", retry_after=""):
        self.answer = Answer(status, retry_after, body.encode())


def _require(condition, status, body):
    if not condition:
        raise RefusedError(status, body if isinstance(body, str) else json.dumps(body))


def _markdown_links(text):
    rendered = MarkdownIt().disable("html_inline").render(text)
    found = re.findall(r'<(?:a href|img src)="(.*?)"[^>]*>([^<]*)', rendered)
    links = [(html.unescape(url), html.unescape(label)) for url, label in found]
    return [(url, None if label == url else label) for url, label in links]


class Services:
    def __init__(self, now=time.time, base=None):
        self.now, self.base = now, base
        self.shown = []
        self.requests = []  # (time, service)
        self.too_fast = 0
        self.instead = {}  # service → the Answer that it gives for now
        self.browser = Browser()
        self.pushes = []  # (what the browser decrypted, the token's claims, its key)

    def fields(self, service, suffix=""):
        """What adds a notification to it."""
        format, host, path = SERVICES[service]
        url = f"{self.base or f'https://{host}'}/{service}{suffix}{path}"
        keys = {"keys": self.browser.keys} if format == "push" else {}
        return {"url": url, "format": format, **keys}

    def add(self, relay, service="slack", *, by="admin", suffix="", **more):
        return relay.ok("POST", "/api/notifications", self.fields(service, suffix) | more, by=by)

    def texts(self, service=None):
        return [each.text for each in self.shown if service in (None, each.service)]

    def answer(self, url, headers, body):
        parts, now = urlsplit(url), self.now()
        place = parts.path.split("/")[1]
        service = place.partition("-")[0]
        last = max((at for at, to in self.requests if to == place), default=None)
        self.requests.append((now, place))
        if place in self.instead:
            return self.instead[place]
        if service != "push" and last is not None and now - last < 0.999:
            self.too_fast += 1
            return Answer(429, "1", b"rate_limited")
        try:
            shown = getattr(self, f"_{service}")(parts, headers, body)
        except RefusedError as refusal:
            return refusal.answer
        self.shown.append(Shown(place, now, *shown))
        return Answer(201 if service == "push" else 200)

    def _slack(self, url, headers, body):
        text = json.loads(body).get("text")
        _require(text and "json" in headers["content-type"], 400, "invalid_payload")
        _require(len(text) <= 4000, 400, "msg_too_long")
        marked = _SLACK_MARKUP.findall(text)
        mentions = [target for target, _ in marked if target.startswith(("!", "@", "users/"))]
        links = [(target, label or None) for target, label in marked if target not in mentions]
        return text, mentions, links

    def _google(self, url, headers, body):
        _require(set(json.loads(body)) == {"text"}, 400, {"error": {"message": "Unknown name"}})
        return self._slack(url, headers, body)

    def _mattermost(self, url, headers, body):
        text, mentions, _ = self._slack(url, headers, body)
        markdown = re.sub(r"<([^<>|]+)\|([^<>|]+)>", r"[\2](\1)", text)
        words = re.findall(r"[\w:.@-]+", html.unescape(re.sub(r"\]\(.*?\)", "", markdown)))
        mentions += [word for word in words if re.match(r"[:._-]*@\w", word)]
        return text, mentions, _markdown_links(markdown)

    def _discord(self, url, headers, body):
        sent = json.loads(body)
        _require(0 < len(sent["content"]) <= 2000, 400, {"message": "Invalid Form Body"})
        _require(dict(parse_qsl(url.query)).get("wait") == "true", 204, "")
        parses = sent.get("allowed_mentions", {}).get("parse", ["everyone"])
        mentions = re.findall(r"@everyone|@here|<@[!&]?\d+>", sent["content"]) if parses else []
        return sent["content"], mentions, _markdown_links(sent["content"])

    def _telegram(self, url, headers, body):
        sent = dict(parse_qsl(url.query)) | json.loads(body)
        _require(sent.get("chat_id"), 400, {"description": "Bad Request: chat_id is empty"})
        units = len(sent["text"].encode("utf-16-le")) // 2
        _require(units <= 4096, 400, {"description": "Bad Request: message is too long"})
        links = _markdown_links(sent["text"]) if "parse_mode" in sent else []
        return sent["text"], re.findall(r"\B@\w{2,32}", sent["text"]), links

    def _ntfy(self, url, headers, body):
        _require(len(body) <= 4096, 413, {"error": "attachment too large"})
        return body.decode(), [], [(headers["x-click"], None)]

    def _push(self, url, headers, body):
        claims, key = verified_claims(headers["authorization"])
        is_current = 0 < claims["exp"] - self.now() <= 24 * 3600
        is_ours = claims["aud"] == (self.base or f"https://{url.netloc}")
        _require(is_current and is_ours and claims["sub"], 403, {"reason": "BadJwtToken"})
        _require(int(headers.get("ttl", 0)) > 0, 400, {"reason": "BadTtl"})
        _require(headers["content-encoding"] == "aes128gcm", 400, {"reason": "BadEncoding"})
        _require(len(body) <= 2500, 413, {"reason": "PayloadTooLarge"})
        self.pushes.append((plaintext := self.browser.decrypt(body).decode(), claims, key))
        shown = json.loads(plaintext)["notification"]
        return "\n".join(shown.values()), [], [(shown["navigate"], None)]


def simulated(world):
    services = Services(world.now)

    async def destination(webhook):
        await asyncio.sleep(0.02)
        body = webhook.body.encode() if isinstance(webhook.body, str) else webhook.body.read()
        return services.answer(webhook.url, webhook.headers, body)

    world.destination = destination
    return services


class _Handler(Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        answer = self.server.services.answer(self.path, self.headers, body)
        self.server.may_answer.wait(20)
        retry_after = [("retry-after", answer.retry_after)] if answer.retry_after else []
        with suppress(OSError):
            self._answer(answer.status, retry_after, answer.body or b"ok")


class OnLoopback(Receiver):
    def __init__(self):
        super().__init__(_Handler)
        self.services = Services(base=self.url)
        self.may_answer = threading.Event()  # While it is clear, a message stays in flight.
        self.may_answer.set()


def ranges_covered(texts):
    """For each message, its first event's id, how many it stands for, and whether maybe more."""
    for text in texts:
        if many := re.match(r"\W*([\d,]+)(\+?) events", text):
            after = int(re.search(r"after=(\d+)", text)[1])
            yield after + 1, int(many[1].replace(",", "")), bool(many[2])
        else:
            yield int(re.search(r"/events/(\d+)", text)[1]), 1, False


def assert_covers(texts, first, last):
    """Each message must begin where the one before it ended. The events' ids have no holes."""
    ranges = list(ranges_covered(texts))
    assert ranges[0][0] == first
    for (start, count, more), (following, *_) in pairwise([*ranges, (last + 1,)]):
        assert following - start > count if more else following - start == count, ranges
