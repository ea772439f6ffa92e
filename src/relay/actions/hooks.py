"""Taking hooks' webhooks, reading their payloads, and erasing those."""

import codecs
from contextlib import suppress
from dataclasses import dataclass

from relay.actions.action import action
from relay.actions.events import EVENT_ID, visible_head
from relay.auth.callers import ADMINS, READERS, Caller
from relay.base.bodies import Body
from relay.base.errors import Conflict, Forbidden, Gone, Invalid, NotConfigured, NotFound
from relay.base.fields import whole
from relay.base.limits import MAX_PAYLOAD
from relay.base.logs import Filter
from relay.base.records import Payload, StoredEvent
from relay.base.setting_values import Hook
from relay.base.settings import Settings, hook_variable
from relay.base.times import Time, format_optional_time, format_time
from relay.base.web import Request
from relay.hub import Hub
from relay.sources import hooks, media_types
from relay.sources.api import identifier
from relay.store.budget import Priority
from relay.store.topics import Span


@dataclass(frozen=True)
class Taken:
    id: int


@dataclass(frozen=True)
class Repeat(Taken):
    """Senders show this answer to whoever asked them to send a webhook again."""

    repeat: bool
    message: str


@dataclass(frozen=True)
class HookSummary:
    id: str
    scheme: str | None
    url: str
    rotating: bool
    problem: str | None
    last_event_id: int | None
    last_event_at: Time | None


@dataclass(frozen=True)
class Hooks:
    hooks: list[HookSummary]


@dataclass(frozen=True)
class Download:
    """Bytes, which go out as they are and in a way that no browser renders."""

    name: str
    body: Body
    request_headers: dict[str, str] | None = None


@dataclass(frozen=True)
class PayloadText:
    content_type: str | None
    bytes: int
    text: str
    next: int | None


@dataclass(frozen=True)
class Erasure:
    kept_days: int | None
    at: Time | None  # None where today's setting does not explain it


async def take(hub: Hub, hook: Hook, request: Request, secret_in_path: str | None) -> Taken:
    """The sender's signature, checked in the Worker, is what authorises this."""
    if clash := hub.hook_sources.clashes.get(hook.id):
        raise NotConfigured(clash)
    erase_by = hub.payloads.erase_by(hub.clock.now)  # first, so that none is kept for ever
    draft = await hooks.draft_of(hook, request, secret_in_path, hub.clock.now)
    if draft.dedupe and (first := hub.events.find(hook.id, draft.dedupe)):
        return _repeat_of(first.seq)
    hub.budget.require_writes(hook.id, Priority.LAST_REFUSED)
    hub.budget.take_bytes(hook.id, lambda: request.content.size)
    entry = hub.append(draft, hook.id)
    assert entry
    hub.schedule.need(erase_by)
    return Taken(entry.seq)


def _repeat_of(event_id: int) -> Repeat:
    message = (
        f"This is a repeat of event {event_id}, so nothing was stored or forwarded. To send that "
        f"event again, run `relay forward URL --id {event_id}`, or `relay subscriptions replay SID "
        f"--after {event_id - 1}`, which also sends what came after it."
    )
    return Repeat(event_id, repeat=True, message=message)


def erase_payloads(hub: Hub) -> None:
    def erase() -> None:
        if through := hub.payloads.erase_expired(hub.clock.now):
            for subscription in hub.queue.subscriptions.of_originals():
                hub.queue.subscriptions.erase_responses(subscription, range(1, through + 1))

    hub.db.transaction(erase)


@action(ADMINS)
def list_hooks(hub: Hub, who: Caller) -> Hooks:
    """List the hooks, those whose secret is gone too, each with its last event."""
    hub.budget.require_reads(who.name)
    ids = sorted(hub.hook_sources.taken | hub.settings.hook_ids)
    return Hooks([_summary(hub, who, hook_id) for hook_id in ids])


@action(ADMINS, identifier("id").about("The hook's id."))
def get_hook(hub: Hub, who: Caller, *, id: str) -> HookSummary:
    """Get one hook. For an id that is no hook's yet, `problem` says if one could not have it."""
    hub.budget.require_reads(who.name)
    return _summary(hub, who, id)


def _summary(hub: Hub, who: Caller, hook_id: str) -> HookSummary:
    hook = hub.settings.hooks.get(hook_id)
    clash = hub.hook_sources.clash(hook_id)
    newest = hub.events.walk(Filter.of(hook_id, None), Span(hub.events.latest + 1, 0), 1).entries
    last = newest[0] if newest and not clash else None
    return HookSummary(
        hook_id,
        scheme=hook.scheme if hook else None,
        url=f"{who.origin}/hooks/{hook_id}",
        rotating=bool(hook and hook.previous),
        problem=hub.settings.problems.get(hook_variable(hook_id), clash),
        last_event_id=last.seq if last else None,
        last_event_at=format_time(last.at) if last else None,
    )


@action(READERS, EVENT_ID)
def download_payload(hub: Hub, who: Caller, *, id: int) -> Download:
    """Get a hook's payload, byte for byte. It is for admins, and tokens whose scope names it."""
    _source_to_read(hub, who, id)
    payload = _stored(hub, id)
    return Download(f"event-{id}{media_types.extension(payload.content_type)}", payload.body)


@action(READERS, EVENT_ID)
async def download_original(hub: Hub, who: Caller, *, id: int) -> Download:
    """Get a hook's payload and, in `relay-headers`, the headers to send it with, signed afresh."""
    source = _source_to_read(hub, who, id)
    headers, body = await original_request(hub, id, source, reveal=who.tier in ADMINS)
    return Download(f"event-{id}", body, headers)


@action(
    READERS,
    EVENT_ID,
    whole("offset").optional(0).about("In bytes. Pass `next` to go on."),
    whole("length", 4, 64_000).optional(6000).about("In bytes."),
)
def get_payload(hub: Hub, who: Caller, *, id: int, offset: int, length: int) -> PayloadText:
    """Read the webhook behind an event that has a `payload`, as text, a part at a time."""
    _source_to_read(hub, who, id)
    entry, part = hub.events.get(id), hub.payloads.part(id, min(offset, MAX_PAYLOAD), length)
    if not (entry and (about := StoredEvent(entry.json).parse().payload) and part is not None):
        raise _erased(id)
    charset = "utf-8"
    with suppress(Invalid):  # A verified body is never refused, whatever its sender declared.
        charset = media_types.charset(about.content_type)
    decoder, end = codecs.getincrementaldecoder(charset)("replace"), offset + len(part)
    text = decoder.decode(part, final=end >= about.bytes)
    half_a_character, _ = decoder.getstate()
    more = end - len(half_a_character) if end < about.bytes else None
    return PayloadText(about.content_type, about.bytes, text, more)


@action(READERS, EVENT_ID)
def get_erasure(hub: Hub, who: Caller, *, id: int) -> Erasure | None:
    """Say what became of the payload of an event that has none, if it ever had one."""
    head = visible_head(hub, who, id)
    if head.source not in hub.hook_sources.taken:
        return None
    days = hub.settings.if_readable(Settings.payload_days)
    erased_at = hub.payloads.erase_by(head.at) if days else None
    is_past = erased_at is not None and erased_at <= hub.clock.now
    return Erasure(days, format_optional_time(erased_at if is_past else None))


async def original_request(
    hub: Hub, event_id: int, source: str, *, reveal: bool
) -> tuple[dict[str, str], Body]:
    payload = _stored(hub, event_id)
    if not (hook := hub.settings.hooks.get(source)):
        raise Conflict(f"{hook_variable(source)} is not set, so its webhooks cannot be signed.")
    headers = await hooks.signed(hook, payload.headers, payload.body, hub.clock.now, reveal=reveal)
    return headers | {"relay-event-id": str(event_id)}, payload.body


def _source_to_read(hub: Hub, who: Caller, event_id: int) -> str:
    source = visible_head(hub, who, event_id).source
    if source not in hub.hook_sources.taken:
        raise NotFound(
            f"Event {event_id} did not come from a hook, so it has no payload.", field="id"
        )
    if not hub.scopes.may_read_payloads(who, source):
        raise Forbidden(f"Payloads are for admins, and for tokens whose scope names {source}.")
    return source


def _stored(hub: Hub, event_id: int) -> Payload:
    if payload := hub.payloads.get(event_id):
        return payload
    raise _erased(event_id)


def _erased(event_id: int) -> Gone:
    return Gone(f"The payload of event {event_id} was erased (RELAY_PAYLOAD_DAYS).", field="id")
