"""Taking hooks' webhooks, reading their payloads, and erasing those."""

import codecs
from contextlib import suppress
from dataclasses import dataclass

from relay.actions.action import action
from relay.actions.events import EVENT_ID, visible_head
from relay.auth.callers import ADMINS, READERS, Caller
from relay.base.bodies import Body
from relay.base.errors import Failure, Forbidden, Invalid, NotConfigured, NotFound
from relay.base.fields import whole
from relay.base.limits import MAX_PAYLOAD
from relay.base.logs import Filter
from relay.base.records import StoredEvent
from relay.base.setting_values import Hook
from relay.base.settings import Settings, hook_variable
from relay.base.times import Time, format_optional_time, format_time
from relay.base.web import Request
from relay.budget.rule import FREE, HOOK, READING
from relay.deliveries import upkeep
from relay.hub import Hub
from relay.sources import hooks, media_types
from relay.sources.api import identifier
from relay.sources.originals import original_request
from relay.store.payloads import erased
from relay.store.tabs import current_tab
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
class Refused:
    status: int
    reason: str
    at: Time


@dataclass(frozen=True)
class HookSummary:
    id: str
    scheme: str | None
    url: str
    rotating: bool
    problem: str | None
    last_event_id: int | None
    last_event_at: Time | None
    refused: Refused | None  # the last webhook that it refused, for as long as that is shown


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
    """What became of an erased payload."""

    kept_days: int | None
    at: Time | None  # None where today's setting does not explain it


async def take(hub: Hub, hook: Hook, request: Request, secret_in_path: str | None) -> Taken:
    """The sender's signature, checked in the Worker, is what authorises this."""
    current_tab().account = hook.id
    try:
        return await _take(hub, hook, request, secret_in_path)
    except Failure as refusal:
        with suppress(Failure):
            hub.hook_refusals.record(hook.id, refusal.status, refusal.message, verified=True)
        raise


async def _take(hub: Hub, hook: Hook, request: Request, secret_in_path: str | None) -> Taken:
    if clash := hub.hook_sources.clashes.get(hook.id):
        raise NotConfigured(clash)
    # This raises if RELAY_PAYLOAD_DAYS is unreadable. It comes first, so that no payload is stored
    # without a time to erase it.
    erase_by = hub.payloads.expires_at(hub.clock.now)
    draft = await hooks.draft_of(hook, request, secret_in_path, hub.clock.now)
    if draft.dedupe and (first := hub.events.find(hook.id, draft.dedupe)):
        hub.hook_refusals.note_accepted(hook.id)
        return _repeat_of(first.seq)
    hub.budget.admit(hook.id, HOOK)
    hub.hook_refusals.note_accepted(hook.id)
    entry = hub.append(draft)
    hub.schedule.need(erase_by)
    return Taken(entry.seq)


def note_unverified(hub: Hub, hook_id: str, status: int, reason: str) -> None:
    """Record a webhook that the Worker refused, for its signature or its size."""
    if hook_id in hub.settings.hook_ids:
        hub.hook_refusals.record(hook_id, status, reason, verified=False)


def _repeat_of(event_id: int) -> Repeat:
    message = (
        f"This is a repeat of event {event_id}, so nothing was stored or forwarded. To send that "
        f"event again, run `relay forward URL --id {event_id}`, or `relay subscriptions replay SID "
        f"--after {event_id - 1}`, which also sends what came after it."
    )
    return Repeat(event_id, repeat=True, message=message)


def erase_payloads(hub: Hub) -> None:
    first = hub.payloads.first() or 0
    last = upkeep.end_of_step(hub.queue, first, hub.payloads.next_to_erase(hub.clock.now))

    def erase() -> None:
        upkeep.before_erasing_payloads(hub.queue, last)
        hub.holdings.release_payloads(last)
        hub.payloads.erase_through(last)
        hub.events.contents.forget()
        upkeep.after_erasing_payloads(hub.queue, first, last)

    hub.db.transaction(erase)
    hub.streams.cut_off_behind(hub.events)


@action(ADMINS, READING)
def list_hooks(hub: Hub, who: Caller) -> Hooks:
    """List the hooks, those whose secret is gone too, each with its last event."""
    ids = sorted(hub.hook_sources.taken | hub.settings.hook_ids)
    return Hooks([_summary(hub, who, hook_id) for hook_id in ids])


@action(ADMINS, READING, identifier("id").about("The hook's id."))
def get_hook(hub: Hub, who: Caller, *, id: str) -> HookSummary:
    """Get one hook. For an id that is no hook's yet, `problem` says if one could not have it."""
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
        refused=current_refusal(hub, hook_id),
    )


def current_refusal(hub: Hub, hook_id: str) -> Refused | None:
    refusal = hub.hook_refusals.current(hook_id)
    return Refused(refusal.status, refusal.reason, format_time(refusal.at)) if refusal else None


@action(READERS, FREE, EVENT_ID)
def download_payload(hub: Hub, who: Caller, *, id: int) -> Download:
    """Get a hook's payload, byte for byte. It is for admins, and tokens whose scope names it."""
    _source_to_read(hub, who, id)
    if not (payload := hub.payloads.get(id)):
        raise erased(id)
    return Download(f"event-{id}{media_types.extension(payload.content_type)}", payload.body)


@action(READERS, FREE, EVENT_ID)
async def download_original(hub: Hub, who: Caller, *, id: int) -> Download:
    """Get a hook's payload and, in `relay-headers`, the headers to send it with, signed afresh."""
    source = _source_to_read(hub, who, id)
    headers, body = await original_request(
        hub.payloads, hub.settings, id, source, hub.clock.now, reveal=who.tier in ADMINS
    )
    return Download(f"event-{id}", body, headers)


@action(
    READERS,
    FREE,
    EVENT_ID,
    whole("offset").optional(0).about("In bytes. Pass `next` to go on."),
    whole("length", 4, 64_000).optional(6000).about("In bytes."),
)
def get_payload(hub: Hub, who: Caller, *, id: int, offset: int, length: int) -> PayloadText:
    """Read the webhook behind an event that has a `payload`, as text, a part at a time."""
    _source_to_read(hub, who, id)
    entry = hub.events.get(id)
    about = StoredEvent(entry.json).parse().payload if entry else None
    part = hub.payloads.part(id, min(offset, MAX_PAYLOAD), length)
    if about is None or part is None:
        raise erased(id)
    codec = _codec_of(hub, id, about.content_type)
    decoder = codecs.getincrementaldecoder(codec)("replace")
    end = offset + len(part)
    text = decoder.decode(part, final=end >= about.bytes)
    if offset == 0 and codec != "utf-8":  # The mark has done its job, and is no part of the text.
        text = text.removeprefix(media_types.BYTE_ORDER_MARK)
    half_a_character, _ = decoder.getstate()
    more = end - len(half_a_character) if end < about.bytes else None
    return PayloadText(about.content_type, about.bytes, text, more)


def _codec_of(hub: Hub, event_id: int, content_type: str | None) -> str:
    try:
        charset = media_types.charset(content_type)
    except Invalid:  # A verified body is never refused, whatever its sender declared.
        return "utf-8"
    if charset not in media_types.MARKED_CHARSETS:
        return charset
    return media_types.with_byte_order(charset, hub.payloads.part(event_id, 0, 4) or b"")


@action(READERS, FREE, EVENT_ID)
def get_erasure(hub: Hub, who: Caller, *, id: int) -> Erasure | None:
    """Say what became of the payload of an event that has none, if it ever had one."""
    head = visible_head(hub, who, id)
    if head.source not in hub.hook_sources.taken:
        return None
    days = hub.settings.if_readable(Settings.payload_days)
    erased_at = hub.payloads.expires_at(head.at) if days else None
    is_past = erased_at is not None and erased_at <= hub.clock.now
    return Erasure(days, format_optional_time(erased_at if is_past else None))


def _source_to_read(hub: Hub, who: Caller, event_id: int) -> str:
    source = visible_head(hub, who, event_id).source
    if source not in hub.hook_sources.taken:
        raise NotFound(
            f"Event {event_id} did not come from a hook, so it has no payload.", field="id"
        )
    if not hub.scopes.may_read_payloads(who, source):
        raise Forbidden(f"Payloads are for admins, and for tokens whose scope names {source}.")
    return source
