"""The records of a backup, one to a line. The command checks a whole file with this before it
sends any, and the relay checks each again.

A record without a `type` is an event, so a plain export is a backup too.
"""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from relay.base.errors import Invalid
from relay.base.fields import Field, choice, flag, line, matching, read_fields, text, whole
from relay.base.limits import MAX_KEPT_HEADERS, MAX_PAYLOAD
from relay.base.times import parse_time
from relay.monitors.schedule import CRON, EVERY, GRACE, TZ
from relay.sources.api import (
    KIND_FILTER,
    POSTED_FIELDS,
    SCOPE_SOURCES,
    SOURCE_FILTER,
    WHERE,
    Q,
    identifier,
)
from relay.sources.notifications import NAME, SECRET_URL
from relay.sources.own_headers import HEADERS
from relay.sources.pings import FAILURES, MONITOR_ID, NONCE_BYTES
from relay.sources.slack import SCOPE_CHANNELS

VERSION = 4
# The first record and the last. A file that has only the first was cut short.
HEADER, END = "relay-export", "end"
MAX_ID = 10**14  # leaves room for all that can be posted afterwards
MAX_EPOCHS = 10
# Deliveries define these, and sources may not import deliveries. A test keeps the two lists equal.
CHAT_FORMATS = ("slack", "discord", "telegram", "text")


@dataclass(frozen=True)
class Record:
    type: str
    fields: dict[str, Any]


def _time(name: str) -> Field:
    return text(name, 64, parse_time)


def _with_commas(names: Field) -> Field:
    """A field of several names, read as a subscription stores them: sorted, with commas."""
    return replace(names, read=lambda given: ",".join(sorted(cast(set[str], names.read(given)))))


def _read_times(value: object) -> tuple[object, ...]:
    if not isinstance(value, list) or len(value) > 4:
        raise ValueError("must be a list of up to 4 times")
    return tuple(map(_time("").read, value))


def _read_headers(value: object) -> object:
    """It accepts all that a hook may keep, which includes tabs and other control characters."""
    if isinstance(value, dict):
        texts = [*value, *value.values()]
        are_ascii = all(isinstance(each, str) and each.isascii() for each in texts)
        if are_ascii and sum(map(len, texts)) <= MAX_KEPT_HEADERS:
            return value
    raise ValueError("must be an object of HTTP headers")


def _read_base64(value: object) -> bytes:
    try:
        body = base64.b64decode(value, validate=True) if isinstance(value, str) else None
    except ValueError:
        body = None
    if body is None or len(body) > MAX_PAYLOAD:
        raise ValueError("must be the base64 of at most 1 MiB")
    return body


def _read_epochs(value: object) -> object:
    if not isinstance(value, dict) or len(value) > MAX_EPOCHS:
        raise ValueError(f"must be an object of up to {MAX_EPOCHS} epochs, each with its last id")
    return {KEY_EPOCH.read(epoch): LAST_ID.read(last_id) for epoch, last_id in value.items()}


EVENT_ID = whole("id", 1, MAX_ID)
LAST_ID = whole("last_id", 0, MAX_ID)
KEY_EPOCH = matching("key_epoch", 20, "[0-9a-f]{20}", "20 hexadecimal digits")
# What the first record says about the relay that the backup came from.
ORIGIN = (
    _time("exported_at").optional().about("New ids skip 1,000 for each second since this time."),
    Field("epochs", {"type": "object"}, _read_epochs)
    .optional()
    .about("Those in which cursors still count, each with the last id that does."),
    whole("pruned_through", 0, MAX_ID).optional().about("The last event that had been pruned."),
    replace(KEY_EPOCH, name="key_fingerprint")
    .optional()
    .about("Of the RELAY_IDENTITY_KEY that its keys and tokens need."),
)
# The fields that older backups lack, by type of record.
LATER_FIELDS = {
    HEADER: ORIGIN,
    # `lost` counts its undelivered entries that no backup can hold.
    "subscription": (
        Q,
        WHERE.optional(()),
        HEADERS.optional(()),
        whole("lost", 0, MAX_ID).optional(0),
        flag("lost_more").optional(False),
    ),
}

_FIELDS: dict[str, tuple[Field, ...]] = {
    HEADER: (whole("version", 1, VERSION), LAST_ID, KEY_EPOCH, *ORIGIN),
    "hook": (identifier("source"),),
    "monitor": (
        MONITOR_ID,
        line("owner", 32),
        matching("nonce", 12, f"[0-9a-f]{{{2 * NONCE_BYTES}}}", "12 hexadecimal digits"),
        *(EVERY, CRON, TZ, GRACE, FAILURES),
        choice("state", "new", "up", "down", "paused"),
        choice("reason", "failed", "missed", "unfinished").optional(),
        _time("down_at").optional(),
        _time("last_success_at").optional(),
        _time("created_at"),
    ),
    "principal": (
        identifier("id"),
        choice("tier", "app", "user", "admin", "agent"),
        line("name", 80),
        whole("generation", 1, 10**8),
        _time("created_at"),
        Field("rotations", {}, _read_times).optional(()),
        _time("revoked_at").optional(),
        SCOPE_SOURCES,
        SCOPE_CHANNELS,
    ),
    "subscription": (
        EVENT_ID,
        identifier("app"),
        _with_commas(SOURCE_FILTER),
        _with_commas(KIND_FILTER),
        text("url", 512),
        flag("original").optional(False),
        *LATER_FIELDS["subscription"],
        choice("state", "active", "paused", "disabled", "revoked"),
        _time("created_at"),
    ),
    "notification": (
        EVENT_ID,
        _with_commas(SOURCE_FILTER),
        _with_commas(KIND_FILTER),
        SECRET_URL,
        choice("format", *CHAT_FORMATS),
        NAME,
        *LATER_FIELDS["subscription"],
        choice("state", "active", "paused", "disabled"),
        _time("created_at"),
    ),
    "event": (
        EVENT_ID,
        identifier("source"),
        *(field for field in POSTED_FIELDS if field.name != "source"),
        _time("received_at"),
        Field("payload", {}, lambda about: about).optional(),
    ),
    "payload": (
        replace(EVENT_ID, name="event"),
        line("content_type", 200).optional(),
        Field("headers", {}, _read_headers),
        Field("body", {}, _read_base64),
    ),
    "undelivered": (replace(EVENT_ID, name="event"), replace(EVENT_ID, name="subscription")),
    END: (),
}
_TYPE = choice("type", *_FIELDS).optional("event")


def read_record(value: object) -> Record:
    if not isinstance(value, Mapping):
        raise Invalid("It must be a JSON object.")
    given = dict(value)
    record_type = read_fields([_TYPE], {"type": given.pop("type", None)})["type"]
    return Record(record_type, read_fields(_FIELDS[record_type], given))
