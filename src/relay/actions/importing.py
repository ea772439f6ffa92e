"""Restoring a backup into an empty relay, which then continues the old one's log of events.

Nothing that is restored is sent to a subscriber. The records are counted in the same transaction
as they are stored, so an import can be run again, after a break or after its end.
"""

from dataclasses import dataclass, replace

from relay.actions.action import action
from relay.actions.alarm import plan
from relay.actions.restorer import Restorer
from relay.auth.callers import ADMINS, Caller
from relay.auth.keys import identity_fingerprint
from relay.base.errors import Conflict
from relay.base.fields import Field, flag, line, whole
from relay.base.limits import MAX_IMPORT_RECORDS
from relay.base.logs import EVERYTHING, Head
from relay.base.records import OWN_SOURCE
from relay.base.restoration import Restoration
from relay.base.times import SECOND
from relay.budget.rule import CHANGING, IMPORTING
from relay.hub import Hub
from relay.sources.backup import END, KEY_EPOCH, LAST_ID, ORIGIN, Record, read_record
from relay.store.epochs import new_epoch
from relay.store.topics import Span

MAX_OWN_EVENTS = 1000
# No relay takes posts this fast, so no id that the old one gave out after the backup is used again.
IDS_SKIPPED_PER_SECOND = 1000

_FILE = line("file", 128).about("Names the backup, as a digest of its records does.")


@dataclass(frozen=True)
class Imported:
    imported: int  # records of the file, so far


@dataclass(frozen=True)
class Begun(Imported):
    paused: bool
    same_identity_key: bool | None  # None if the backup does not say which it had


@action(
    ADMINS,
    CHANGING,
    _FILE,
    LAST_ID.about("The highest id that its events had. Posts go on after it."),
    KEY_EPOCH.optional().about("From its first record, so that its keys and tokens work."),
    *ORIGIN,
    flag("paused").optional(False).about("Whether to restore everything that sends as paused."),
    flag("new_identity_key")
    .optional(False)
    .about("Whether to go on although this relay has another RELAY_IDENTITY_KEY."),
)
def begin_import(
    hub: Hub,
    who: Caller,
    *,
    file: str,
    last_id: int,
    key_epoch: str | None,
    exported_at: int | None,
    epochs: dict[str, int] | None,
    pruned_through: int | None,
    key_fingerprint: str | None,
    paused: bool,
    new_identity_key: bool,
) -> Begun:
    """Reserve a backup's ids in a relay that holds only its own events, or say how far it got."""
    begun = hub.events.restoration
    resumed = begun.file == file
    own = [] if resumed else _require_unused(hub)
    own_fingerprint = identity_fingerprint(key_epoch or "", hub.settings)
    same_key = key_fingerprint == own_fingerprint if key_fingerprint else None
    if same_key is False and not new_identity_key:
        raise Conflict(
            "This relay's RELAY_IDENTITY_KEY is not the one that the backup was made with, so no "
            "key or token in it would work. Set the old one, or go on with --new-identity-key.",
            field="key_fingerprint",
        )
    if resumed:
        if paused and not begun.paused:
            raise Conflict(
                "This import began without --paused, so its subscriptions may be sending. Go on "
                "without it, and pause them with `relay subscriptions pause`.",
                field="paused",
            )
        return Begun(begun.records, begun.paused, same_key)

    since_export = 0 if exported_at is None else max(0, hub.clock.now - max(0, exported_at))
    if epochs is None:
        # Version 1 does not say. Unless its relay had been restored, its two epochs were the same.
        epochs = {key_epoch: last_id} if key_epoch else {}
    restoration = Restoration(
        file=file,
        paused=paused,
        has_end=key_epoch is not None,
        under_way=last_id > 0,
        last_id=last_id,
        new_ids_after=last_id + since_export * IDS_SKIPPED_PER_SECOND // SECOND,
        epochs=epochs,
        missing_through=pruned_through or 0,
    )
    hub.db.transaction(lambda: _start_afresh(hub, own, restoration, key_epoch))
    hub.streams.close_all()
    return Begun(0, paused, same_key)


def _require_unused(hub: Hub) -> list[Head]:
    """Raises unless the relay is new. Returns its own events, which the import will remove."""
    own, through = hub.events.heads(EVERYTHING, Span(0, hub.events.latest), MAX_OWN_EVENTS)
    if (
        through < hub.events.latest
        or any(head.source != OWN_SOURCE for head in own)
        or hub.registry.oldest_first(0, 1)
    ):
        raise Conflict("This relay holds events, apps or people already. Import into a new one.")
    if hub.queue.has_any() or hub.monitors.summary.total:
        raise Conflict("This relay has notifications or monitors. Remove them, and then import.")
    return own


def _start_afresh(
    hub: Hub, own: list[Head], restoration: Restoration, key_epoch: str | None
) -> None:
    hub.remove(own, are_lost=False)
    for follower in (hub.events, hub.directory):
        follower.restart_after(restoration.new_ids_after)
    hub.holdings.restart()
    hub.epochs.replace(new_epoch(hub.random), key_epoch or hub.epochs.of_keys)
    hub.events.note_restoration(restoration)


def _read_records(records: object) -> list[Record]:
    if not (isinstance(records, list) and len(records) <= MAX_IMPORT_RECORDS):
        raise ValueError(f"must be a list of at most {MAX_IMPORT_RECORDS}")
    return [read_record(record) for record in records]


@action(
    ADMINS,
    IMPORTING,
    _FILE,
    whole("start").about(
        "How many records come before these. Unless all are stored, none of these is."
    ),
    Field("records", {"type": "array", "items": {"type": "object"}}, _read_records),
)
def import_records(
    hub: Hub, who: Caller, *, file: str, start: int, records: list[Record]
) -> Imported:
    """Store the next records of a backup, and say how many of them all are stored."""
    before = hub.events.restoration
    if before.file != file:
        raise Conflict(
            "The import of this file has not begun. POST /api/import begins it.", field="file"
        )
    if start != before.records:
        return Imported(before.records)
    after = _having_stored(before, records)

    def store() -> None:
        restorer = Restorer(hub, who.origin)
        for record in records:
            restorer.store(record)
        restorer.finish()
        hub.events.note_restoration(after)

    hub.db.transaction(store)
    hub.hook_sources.forget()
    hub.streams.catch_up()
    plan(hub)
    return Imported(after.records)


def _having_stored(before: Restoration, records: list[Record]) -> Restoration:
    last = max((each.fields["id"] for each in records if each.type == "event"), default=0)
    ends_plain_export = not before.has_end and last == before.last_id
    ended = ends_plain_export or any(each.type == END for each in records)
    return replace(
        before,
        records=before.records + len(records),
        under_way=before.under_way and not ended,
        # The last event does not count as restored, since its payload may come with the next call.
        restored_through=max(before.restored_through, last - 1),
    )


@action(ADMINS, CHANGING)
def abandon_import(hub: Hub, who: Caller) -> None:
    """Keep what an unfinished import has stored. Streams that were owed the rest get a gap."""
    if not (begun := hub.events.restoration).under_way:
        raise Conflict("No import is under way.")
    given_up = replace(begun, file=None, under_way=False, missing_through=begun.last_id)
    hub.db.transaction(lambda: hub.events.note_restoration(given_up))
    hub.streams.cut_off_behind(hub.events)
    hub.streams.catch_up()
