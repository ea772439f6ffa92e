"""SlackEvents between a stand-in relay and a stand-in Slack, on a clock that skips every wait."""

import asyncio
import selectors
from contextlib import asynccontextmanager, suppress

from slack_sdk.web import SlackResponse

from relay_client import Bell, Relay
from relay_client.slack.events import SlackEvents
from relay_client.slack.names import MENTION, MESSAGE_EVENTS
from relay_client.streams.cursor import Position
from relay_client.streams.stream import Step
from tests.support.slack_api import BOT, Workspace

BEGINNING = 1_800_000_000


class _SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Nothing is left that could ever happen."
        self.now += timeout
        return super().select(0)


class Scene:
    def __init__(self, cursor):
        selector = _SkippingSelector()
        self.loop = asyncio.SelectorEventLoop(selector)
        self.loop.time = lambda: selector.now
        self.slack = Workspace(self.clock)
        self.relay = Relay("http://127.0.0.1:1")  # never called: `steps` stands in for it
        self.cursor = cursor
        self.bells, self.expired, self.envelopes = [], 0, []
        self.tries = []  # the id of each event that was handed over, and its count of repeats
        self.heard = [MENTION, *MESSAGE_EVENTS]  # what the relay says that Slack sends
        self.down_for_sec = 0  # before the relay's hello
        self._rang, self._on_heard = asyncio.Event(), None

    def clock(self):
        return BEGINNING + self.loop.time()

    def ring(self, event):
        self.bells.append(_bell_for(event))
        self._rang.set()
        return event

    def hear(self, subscription, event):
        """The relay learns of a kind of event from this one, which may ring no new bell."""
        self.heard = [*self.heard, subscription]
        self._on_heard(self.heard, Bell.from_frame({"seq": 0, "bell": _bell_for(event)}))

    def expire(self):
        self.expired = len(self.bells)

    @asynccontextmanager
    async def relay_down(self, seconds):
        """What is said inside comes in the middle of an outage of the relay."""
        self._on_connection(False, "It is down.")
        await asyncio.sleep(seconds / 2)
        self._on_connection(False, "It is down.")
        yield
        await asyncio.sleep(seconds / 2)
        self._on_connection(True, "websocket")

    async def steps(self, stream, start):
        await asyncio.sleep(self.down_for_sec)
        self._on_connection = stream._on_connection
        self._on_heard = stream._on_heard or (lambda heard, bell: None)
        self._on_heard(self.heard, None)
        seq = int(start.after.split(".")[0]) if start.after else len(self.bells)
        gap, seq = seq < self.expired, max(seq, self.expired)
        yield Step({"type": "gap"} if gap else None, Position(f"{seq}.e"))
        while True:
            while seq < len(self.bells):
                seq += 1
                frame = {"type": "bell", "seq": seq, "bell": self.bells[seq - 1]}
                yield Step(frame, Position(f"{seq}.e"))
            self._rang.clear()
            await self._rang.wait()

    async def api_call(self, method, *, params):
        status, body, headers = self.slack.answer(method, dict(params))
        return SlackResponse(
            client=None,
            http_verb="POST",
            api_url=method,
            req_args={},
            data=body if isinstance(body, dict) else {},
            headers=headers,
            status_code=status,
        ).validate()

    @asynccontextmanager
    async def running(self, first=None, **options):
        """An envelope counts as handled once `first`, if given, has returned for its event."""

        async def handle(envelope, repeats):
            self.tries.append((envelope["event_id"], repeats))
            if first:
                await first(envelope["event"])
            self.envelopes.append(envelope)

        options = {"cursor": self.cursor, "clock": self.clock} | options
        task = asyncio.create_task(SlackEvents(self.relay, self, **options).feed(handle))
        try:
            await asyncio.sleep(0.1)
            yield
            await asyncio.sleep(0.1)
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def run_for(self, seconds, *arguments, **options):
        async with self.running(*arguments, **options):
            await asyncio.sleep(seconds)

    @property
    def events(self):
        return [envelope["event"] for envelope in self.envelopes]

    @property
    def texts(self):
        return [event["text"] for event in self.events]


def _bell_for(event):
    if item := event.get("item"):
        about = {name: event[name] for name in ("reaction", "user", "event_ts")}
        more = {"kind": "reaction", "removed": event["type"] == "reaction_removed"}
        return {"channel": item["channel"], "ts": item["ts"]} | about | more
    message = event.get("previous_message", event)
    bell = {"channel": event["channel"]} | {
        n: message[n] for n in ("ts", "thread_ts") if n in message
    }
    if kind := {"message_changed": "edit", "message_deleted": "delete"}.get(event.get("subtype")):
        bell |= {"kind": kind, "event_ts": event["event_ts"]}
    return bell | ({"self": BOT} if message.get("user") == BOT else {})
