"""What a notification says, whichever service it goes to. This does no I/O."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from relay.base.logs import Count
from relay.base.records import Event
from relay.deliveries.subscription import Topic

MAX_LISTED = 5  # events in one message
MAX_COUNTED = 1000  # of the events beyond those
LONGEST_ITEM = 140  # characters, for one event in a list
SHORT_LINE = 40  # characters. A message that is too long has each of its lines cut to this.
LONGEST_LINK = 600  # bytes, so that a link leaves room for the text in every service's limit

# These would end a link early in a chat's markup, or begin an entity or a mention within it.
_UNSAFE_IN_A_LINK = re.compile(r"""[<>|()"`]|&(?=(?:amp|lt|gt);)|(?<![/\w])@""")
# A link is labelled with its host, so it must have no user name that could pass for one.
_PLAIN_HOST = re.compile(r"(?i)https?://([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?([/?#]|$)")


class MessageText(NamedTuple):
    """Its title and lines are plain text, which a format must keep so."""

    title: str
    lines: list[str]
    link: str  # the event's own, or else `page`
    page: str  # on this relay

    def shortened(self) -> "MessageText":
        lines = [_clipped(line, SHORT_LINE) for line in self.lines]
        return self._replace(title=_clipped(self.title, SHORT_LINE), lines=lines)


def about_events(events: Sequence[Event], more: Count, topic: Topic, origin: str) -> MessageText:
    """`more` counts those that come after `events`, and that the message stands for too."""
    if len(events) == 1 and not more:
        return _about_one(events[0], origin)
    lines = [_clipped(f"• {each.source}: {_headline(each)}", LONGEST_ITEM) for each in events]
    if more:
        lines.append(f"and {more} more")
    timeline = _timeline_from(events[0].id, topic, origin)
    return MessageText(f"{more.plus(Count(len(events)))} events", lines, timeline, timeline)


def about_a_test(origin: str) -> MessageText:
    page = f"{origin}/notifications"
    return MessageText("This is a test", ["Messages from your relay will arrive here."], page, page)


def _about_one(event: Event, origin: str) -> MessageText:
    page = f"{origin}/events/{event.id}"
    link = _UNSAFE_IN_A_LINK.sub(lambda found: f"%{ord(found[0]):02X}", event.link or "")
    is_usable = _PLAIN_HOST.match(link) and _fits(link)
    summary = [event.summary] if _summary_adds_anything(event) else []
    lines = [*summary, f"From {event.source}"]
    return MessageText(event.subject, lines, link if is_usable else page, page)


def _headline(event: Event) -> str:
    return f"{event.subject} · {event.summary}" if _summary_adds_anything(event) else event.subject


def _summary_adds_anything(event: Event) -> bool:
    return event.summary.casefold().strip(" .") not in event.subject.casefold()


def _timeline_from(first: int, topic: Topic, origin: str) -> str:
    """A link to these events on the timeline. It leaves out filters that make it too long."""
    names = {"source": topic.source, "kind": topic.kind}
    content = {"q": topic.q, "where": topic.conditions}
    for filters in (names | content, names):
        given = {name: value for name, value in filters.items() if value}
        link = f"{origin}/?{urlencode(given | {'after': first - 1}, doseq=True)}"
        if _fits(link):
            return link
    return f"{origin}/?after={first - 1}"


def _fits(link: str) -> bool:
    return len(link.encode()) <= LONGEST_LINK


def _clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1].rstrip()}…"
