"""Slack's names for its events and scopes, and how they belong together."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from relay_client.errors import Misconfigured


class ConversationType(NamedTuple):
    """One type of conversation, by the three names that Slack has for it."""

    listed_as: str  # in users.conversations
    channel_type: str  # in an event
    prefix: str  # in scopes and event subscriptions

    @property
    def event(self) -> str:
        return f"message.{self.prefix}"


PUBLIC = ConversationType("public_channel", "channel", "channels")
PRIVATE = ConversationType("private_channel", "group", "groups")
IM = ConversationType("im", "im", "im")
MPIM = ConversationType("mpim", "mpim", "mpim")
CONVERSATION_TYPES = (PUBLIC, PRIVATE, IM, MPIM)

MENTION = "app_mention"
MESSAGE_EVENTS = tuple(each.event for each in CONVERSATION_TYPES)
REACTION_EVENTS = ("reaction_added", "reaction_removed")
BELL_EVENTS = (MENTION, *MESSAGE_EVENTS, *REACTION_EVENTS)


def types_heard(events: Collection[str]) -> list[ConversationType]:
    """Return the types of conversation that these events bring messages from.

    A mention can come from any but a direct message.
    """
    return [
        each
        for each in CONVERSATION_TYPES
        if each.event in events or (MENTION in events and each != IM)
    ]


def split(given: str | Iterable[str]) -> list[str]:
    """The names in a list, or in text with commas or spaces between them."""
    return re.findall(r"[^\s,]+", given if isinstance(given, str) else ",".join(given))


def chosen(option: str, given: str | Iterable[str], known: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names that were given, in the order of `known`. Raises Misconfigured."""
    names = [name.lower() for name in split(given)]
    if unknown := [name for name in names if name not in known]:
        raise Misconfigured(f"{option} cannot have {unknown[0]}. It takes {', '.join(known)}.")
    return tuple(name for name in known if name in names)
