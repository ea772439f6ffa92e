"""Events and bells as records, and how any record becomes JSON."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from typing import NamedTuple

from relay.base import jsontext
from relay.base.bodies import Body
from relay.base.jsontext import Json
from relay.base.times import Time

OWN_SOURCE = "relay"
SLACK_SOURCE = "slack"
SHARED_NAMES = ("admin", "user")  # the holders of RELAY_ADMIN_TOKEN and RELAY_TOKEN
MESSAGE, EDIT, DELETE, REACTION = BELL_KINDS = ("message", "edit", "delete", "reaction")


class Bell(NamedTuple):
    """Says where and when a Slack message was posted, and never what it said."""

    channel: str
    key: str  # A message's ts. For another kind: that kind, a space, and what tells it from others.
    json: str
    subscription: str = ""  # Slack's name for its kind of event, such as `message.im`. Not stored.

    @property
    def kind(self) -> str:
        return self.key.partition(" ")[0] if " " in self.key else MESSAGE

    @property
    def stamp(self) -> int:
        """When the message was posted or the change was made, in microseconds by Slack's clock."""
        if (kind := self.kind) == MESSAGE:
            ts = self.key
        elif kind == DELETE:
            ts = json.loads(self.json)["event_ts"]
        else:
            ts = self.key.split(" ")[2]
        return int(float(ts) * 1_000_000)


@dataclass(frozen=True)
class AboutPayload:
    content_type: str | None
    bytes: int


@dataclass(frozen=True)
class Payload:
    """A webhook as it came, less its credentials."""

    content_type: str | None
    headers: dict[str, str]
    body: Body

    def about(self) -> str:
        return to_json(AboutPayload(self.content_type, self.body.size))


@dataclass(frozen=True)
class Draft:
    """An event that a source has checked, and that is not stored yet."""

    source: str
    kind: str
    subject: str
    summary: str
    link: str | None = None
    data: Json | None = None
    occurred_at: int | None = None
    dedupe: str | None = None
    payload: Payload | None = None


@dataclass(frozen=True)
class Event:
    id: int
    source: str
    kind: str
    subject: str
    summary: str
    link: str | None
    data: Json | None
    occurred_at: Time
    received_at: Time
    dedupe: str | None
    payload: AboutPayload | None = None


@dataclass(frozen=True)
class StoredEvent:
    """An `Event` as its stored text, which is served without being parsed."""

    json: str

    def parse(self) -> Event:
        fields = json.loads(self.json)
        about = fields.pop("payload")
        return Event(**fields, payload=about and AboutPayload(**about))


def to_json(value: object) -> str:
    return "".join(_pieces(value))


def to_json_bytes(value: object) -> bytes:
    """It encodes piece by piece. In one string, one emoji makes every character take 4 bytes."""
    return b"".join(piece.encode(errors="replace") for piece in _pieces(value))


def _pieces(value: object) -> Iterator[str]:
    if isinstance(value, StoredEvent):
        yield value.json
    elif isinstance(value, list):
        yield "["
        for number, item in enumerate(value):
            yield "," if number else ""
            yield from _pieces(item)
        yield "]"
    elif isinstance(value, dict) or is_dataclass(value):
        members = value if isinstance(value, dict) else vars(value)
        yield "{"
        for number, (name, item) in enumerate(members.items()):
            yield f"{',' if number else ''}{jsontext.dump(name)}:"
            yield from _pieces(item)
        yield "}"
    else:
        yield jsontext.dump(value)
