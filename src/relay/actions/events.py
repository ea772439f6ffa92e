"""Posting, getting and deleting an event."""

from typing import Any

from relay.actions.action import Created, action
from relay.auth.callers import ADMINS, POSTERS, READERS, Caller, Tier
from relay.base.errors import Forbidden, Invalid, NotFound
from relay.base.fields import Field, text, whole
from relay.base.logs import Head
from relay.base.records import Draft, StoredEvent
from relay.budget.rule import FREE, POSTING, SAFETY
from relay.hub import Hub
from relay.sources import plain_text
from relay.sources.api import KIND, MAX_KIND, POSTED_FIELDS, RESERVED_SOURCES

EVENT_ID = whole("id").about("The event's id.")


@action(POSTERS, POSTING, *POSTED_FIELDS)
def post_event(
    hub: Hub, who: Caller, *, source: str | None, dedupe: str | None, **content: Any
) -> Created[StoredEvent] | StoredEvent:
    """Post an event to the timeline. Give `dedupe` to make a retry safe."""
    draft = Draft(_source_for(hub, who, source), dedupe=dedupe or who.message_digest, **content)
    if draft.dedupe and (first := hub.events.find(draft.source, draft.dedupe)):
        return StoredEvent(first.json)
    return Created(StoredEvent(hub.append(draft).json))


@action(
    POSTERS,
    POSTING,
    text("kind", MAX_KIND, lambda typed: KIND.read(typed.lower())).about("Such as backup.done."),
    *(field for field in POSTED_FIELDS if field.name in ("source", "link", "dedupe")),
    Field("text", {"type": "string"}, plain_text.read).about("Any text."),
)
def publish(
    hub: Hub, who: Caller, *, kind: str, source: str | None, text: str, **more: str | None
) -> Created[StoredEvent] | StoredEvent:
    """Post plain text. Its first line is the subject, and the rest the summary."""
    fields = {
        "kind": kind,
        # An Access admin's id is like `access:3f2a`, and a source cannot have a colon.
        "source": source or who.name.partition(":")[0],
        **plain_text.fields_of(text, kind),
        **more,
    }
    return post_event(hub, who, fields)


def _source_for(hub: Hub, who: Caller, source: str | None) -> str:
    if who.tier is not Tier.ADMIN:
        if source not in (None, who.name):
            raise Forbidden(
                f"{who.name} may post only under its own id. Leave out source.", field="source"
            )
        return who.name
    if source is None:
        raise Invalid("source is required when an admin posts.", field="source")
    if source in RESERVED_SOURCES:
        raise Invalid(f"source {source} is reserved for relay's own use.", field="source")
    if source in hub.hook_sources.reserved:
        raise Invalid(f"source {source} belongs to a hook.", field="source")
    return source


@action(READERS, FREE, EVENT_ID)
def get_event(hub: Hub, who: Caller, *, id: int) -> StoredEvent:
    """Get one event by its id."""
    entry = hub.events.get(visible_head(hub, who, id).id)
    assert entry
    return StoredEvent(entry.json)


@action(ADMINS, SAFETY, EVENT_ID)
def delete_event(hub: Hub, who: Caller, *, id: int) -> None:
    """Delete an event for good. Its deliveries that have not arrived are dropped."""
    head = visible_head(hub, who, id)
    hub.db.transaction(lambda: hub.remove([head], are_lost=False))


def visible_head(hub: Hub, who: Caller, event_id: int) -> Head:
    """An event outside a caller's scope is refused in the same words as one that is not there."""
    head = hub.events.head(event_id)
    if head is None or not hub.scopes.narrow(who, hub.events.name).has_source(head.source):
        raise NotFound(f"There is no event {event_id}.", field="id")
    return head
