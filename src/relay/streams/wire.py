"""What a stream looks like on each transport, and in a socket's attachment."""

import json
import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from relay.base import jsontext, logs
from relay.base.fields import MAX_INTEGER
from relay.base.jsontext import Json
from relay.base.logs import Entry, Filter, LogName
from relay.streams.machine import Cursor, Phase

BELLS_SUBPROTOCOL = "slack-term-relay.v1"
EVENTS_SUBPROTOCOL = "relay.events.v1"
KEEPALIVE = ": ka\n\n"
LONGEST_ACK = 128  # characters; anything longer is not parsed at all

# A listener for Slack's live requests has a stream of bells that no bell matches.
LIVE = Filter(kinds=frozenset())

_POSITION = re.compile(r"([0-9]+)(?:\.([0-9a-f]{20})\.([0-9]{1,15}))?")


class Transport(StrEnum):
    WEBSOCKET = "websocket"
    SSE = "sse"
    WAITING = "waiting"  # a call that is answered once


class Position(NamedTuple):
    """Where a client wants to resume. As text, with all three parts, it is a `cursor` on the wire.

    Storage that Cloudflare has rolled back keeps its epoch, and gives out the same seqs again.
    But those entries are then newer than `at`, which is how that is noticed.
    """

    seq: int
    epoch: str | None = None
    at: int | None = None

    def __str__(self) -> str:
        return f"{self.seq}.{self.epoch}.{self.at}"

    @classmethod
    def parse(cls, text: object) -> "Position":
        """A number of any length is a seq: one that is too large is a gap, not a mistake."""
        if not (found := _POSITION.fullmatch(str(text))):
            raise ValueError(
                "(or Last-Event-ID) must be a whole number, or a cursor that relay sent"
            )
        digits = found[1].lstrip("0")[:17]  # 17 are already more than MAX_INTEGER.
        seq = min(int(digits or 0), MAX_INTEGER)
        return cls(seq, found[2], int(found[3]) if found[3] else None)


class Framing(NamedTuple):
    """All that decides which frames a client gets, so that fan-out builds each once."""

    log: LogName
    wanted: Filter
    transport: Transport
    cursors: bool
    deletions: bool = False
    heard: bool = False  # whether it is told which kinds of message event Slack sends
    acks: bool = False  # whether, as a live listener, it answers events too

    @property
    def is_live(self) -> bool:
        return self.wanted == LIVE

    def hello(self, at: Position, hello: Json) -> str:
        if self.transport is Transport.SSE:
            hello = {name: value for name, value in hello.items() if name != "ack"}
            return _sse(at if self.cursors else at.seq, "hello", jsontext.dump(hello))
        return jsontext.dump(
            {"type": "hello", **hello} | ({"cursor": str(at)} if self.cursors else {})
        )

    def progress(self, at: Position) -> str:
        """Moves a client's saved place past entries that its filter left out."""
        if self.transport is Transport.SSE:
            return _sse(at, "cursor", "{}")
        return f'{{"type":"cursor","seq":{at.seq},"cursor":"{at}"}}'

    def deletion(self, ids: list[int], count: int) -> str:
        return self._notice("deleted", {"ids": ids, "deletions": count})

    def heard_notice(self, events: list[str], bell: str | None) -> str:
        return self._notice("heard", {"heard": events, "bell": json.loads(bell) if bell else None})

    def _notice(self, name: str, about: Json) -> str:
        """A frame that moves no cursor."""
        if self.transport is Transport.SSE:
            return f"event: {name}\ndata: {jsontext.dump(about)}\n\n"
        return jsontext.dump({"type": name, **about})

    @property
    def keeps_up(self) -> bool:
        """Whether it is sent `progress` frames. Bells expire and payloads are erased, so a saved
        place that never moved would in time look like a gap.
        """
        return self.cursors and (self.log.expires or self.wanted.content is not None)

    def frame(self, entry: Entry, epoch: str) -> str:
        at = Position(entry.seq, epoch, entry.at) if self.cursors else entry.seq
        if self.transport is Transport.SSE:
            return _sse(at, self.log, entry.json)
        frame = logs.frame(self.log, entry)
        return f'{frame[:-1]},"cursor":"{at}"}}' if self.cursors else frame

    def frames(self, entries: Sequence[Entry], epoch: str) -> list[str]:
        if self.transport is Transport.WEBSOCKET and not self.cursors:
            return logs.frames(self.log, entries)
        return [self.frame(entry, epoch) for entry in entries]


class Stream(NamedTuple):
    """All that stays the same about a client while it is connected."""

    framing: Framing
    principal: str  # empty for an anonymous reader
    fingerprint: str
    address: str = ""  # of an anonymous reader. It is never saved.
    session: str = ""  # the key of the sign-in that opened it
    expires_at: int = MAX_INTEGER  # when that ends


def _sse(at: object, event: str, data: str) -> str:
    return f"id: {at!s}\nevent: {event}\ndata: {data}\n\n"


def acked_seq(message: object) -> int | None:
    if not isinstance(message, str) or len(message) > LONGEST_ACK:
        return None
    try:
        ack = json.loads(message)
    except ValueError:
        return None
    is_ack = isinstance(ack, dict) and ack.get("type") == "ack" and type(ack.get("seq")) is int
    return ack["seq"] if is_ack else None


# An attachment is one string, since an object costs more than twice as much to hand to the
# runtime. Its first line is the stream, which is packed once, and its second the cursor.


def pack_stream(stream: Stream) -> str:
    log, wanted, _, *options = stream.framing
    # Hidden sources are left out to save room. The scope is applied again on waking.
    lists = wanted._replace(hidden=frozenset()).as_lists()
    _, *whose = stream._replace(address="")
    return jsontext.dump([log, lists, options, *whose])


def pack_cursor(cursor: Cursor) -> str:
    return (
        f"\n{cursor.phase:d} {cursor.sent} {cursor.heard_at} {cursor.progress_at} {cursor.held_at} "
        f"{' '.join(map(str, cursor.unacked + cursor.sizes))}"
    )


def unpack_stream(line: str) -> Stream:
    log, lists, options, *whose = json.loads(line)
    return Stream(
        Framing(LogName(log), Filter.from_lists(lists), Transport.WEBSOCKET, *options), *whose
    )


def unpack_cursor(line: str, window: int, replay_batch: int) -> Cursor:
    phase, sent, heard_at, progress_at, held_at, *rest = map(int, line.split())
    unacked, sizes = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    return Cursor(
        window,
        replay_batch,
        sent,
        heard_at,
        Phase(phase),
        progress_at,
        held_at,
        unacked,
        sizes,
        sum(sizes),
    )
