"""Works out which events a chat was told of. It imports nothing of relay's.

    messages  [{"at", "text"}], as the chat accepted them, in the format `text`
    events    [{"id", "subject"}], which are all that the notification matches, in order

A message stands for a run of those events. It shows one, or it lists some and counts the rest.
"""

import re
from typing import NamedTuple

TEST_TITLE = "This is a test"


class Coverage(NamedTuple):
    told_at: dict  # by an event's id, the time of the first message that stood for it
    faults: list


class _Message(NamedTuple):
    first_id: int | None  # An event that has a link of its own is known only by its subject.
    count: int
    is_at_least: bool  # as in "1,005+ events"
    shown: list  # a line for each event that it lists


def _parse(text):
    title, *lines, link = text.split("\n")
    if summary := re.fullmatch(r"([\d,]+)(\+?) events", title):
        first_id = int(re.search(r"after=(\d+)", link)[1]) + 1
        listed = [line for line in lines if line.startswith("•")]
        return _Message(first_id, int(summary[1].replace(",", "")), bool(summary[2]), listed)
    page = re.search(r"/events/(\d+)$", link)
    return _Message(int(page[1]) if page else None, 1, False, [title])


def _place_of(message, events, previous):
    """Where in `events` it begins, or None. `previous` is the places of the message before."""
    for place in (*range(previous.stop, len(events)), *reversed(range(previous.stop))):
        if message.first_id is None:
            if events[place]["subject"] == message.shown[0]:
                return place
        elif events[place]["id"] == message.first_id:
            return place
    return None


def coverage(messages, events):
    told_at, faults = {}, []
    previous, uncounted_at = range(0), None
    for accepted in messages:
        if accepted["text"].startswith(TEST_TITLE):
            continue
        message = _parse(accepted["text"])
        start = _place_of(message, events, previous)
        if start is None:
            faults.append(f"a message is outside its filter: {message.shown[0]}")
            continue
        if uncounted_at is not None:  # The message before stood for everything up to this one.
            told_at |= {event["id"]: uncounted_at for event in events[previous.stop : start]}
        # The message that was in flight at a restart may come again, and no other.
        if previous.start != start < previous.stop:
            faults.append(f"event {events[start]['id']} was told of again")
        run = events[start : start + message.count]
        if len(run) < message.count:
            faults.append(f"a message counted {message.count} events, of {len(run)}")
        for event, line in zip(run, message.shown, strict=False):
            if event["subject"] not in line:
                faults.append(f"a message listed {line!r} in place of event {event['id']}")
        for event in run:
            told_at.setdefault(event["id"], accepted["at"])
        previous = range(start, start + len(run))
        uncounted_at = accepted["at"] if message.is_at_least else None
    if uncounted_at is not None:
        told_at |= {event["id"]: uncounted_at for event in events[previous.stop :]}
    return Coverage(told_at, faults)
