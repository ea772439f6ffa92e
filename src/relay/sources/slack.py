"""Which of Slack's envelopes ring, and the few fields of one that relay may keep."""

import hmac
import re
from collections.abc import Set
from dataclasses import replace
from typing import TypeGuard

from relay.base import jsontext
from relay.base.fields import choice, several, text
from relay.base.jsontext import Json
from relay.base.records import BELL_KINDS, DELETE, EDIT, MESSAGE, REACTION, Bell

_CHANNEL = re.compile(r"[CDG][A-Z0-9]{2,31}")
_TS = re.compile(r"[0-9]{6,12}\.[0-9]{1,9}")
_USER = re.compile(r"[UW][A-Z0-9]{1,31}")
_EMOJI = re.compile(r"[\w+':.-]{1,120}")

BELL_KIND_FILTER = (
    several(choice("kind", *BELL_KINDS))
    .optional()
    .about("Which kinds of bell, with commas. By default, only `message`.")
)
CHANNEL = text("channel", 32, lambda given: _read_channel(given.strip().upper()))
SCOPE_CHANNELS = replace(several(CHANNEL, 200, least=0), name="channels").optional()

_ONLY_MESSAGES = frozenset([MESSAGE])
# Tuples, since what is looked up in them may be any JSON value, hashable or not.
NOTICES = (
    *("channel_join", "channel_leave", "group_join", "group_leave"),
    *("channel_topic", "channel_purpose", "channel_name", "pinned_item", "unpinned_item"),
    *("group_topic", "group_purpose", "group_name"),
)
_SILENT_SUBTYPES = ("message_changed", "message_deleted", "message_replied", *NOTICES)
# By the `channel_type` of the events that each brings.
_SUBSCRIPTIONS = {
    "channel": "message.channels",
    "group": "message.groups",
    "im": "message.im",
    "app_home": "message.im",
    "mpim": "message.mpim",
}

# Every key that this module reads, but for an edit's `text`.
# The rest of a large envelope never enters Python.
KEYS = (
    *("type", "challenge", "event", "team_id", "enterprise_id", "api_app_id", "authorizations"),
    *("is_bot", "user_id", "subtype", "hidden", "channel", "ts", "thread_ts", "user"),
    *("app_id", "bot_profile", "message", "previous_message", "edited", "deleted_ts"),
    *("event_ts", "item", "reaction", "channel_type"),
)


def challenge_in(envelope: object) -> str | None:
    fields = as_object(envelope)
    challenge = fields.get("challenge") if fields.get("type") == "url_verification" else None
    return challenge if isinstance(challenge, str) else None


def bell_in(
    envelope: object, team_id: str = "", kinds: Set[str] = _ONLY_MESSAGES, secret: str = ""
) -> Bell | None:
    """`secret` keys the digest that tells two edits apart."""
    outer = as_object(envelope)
    if outer.get("type") != "event_callback" or not _is_for(outer, team_id):
        return None
    event = as_object(outer.get("event"))
    bell = _bell_for(outer, event, kinds, secret)
    return bell._replace(subscription=_subscription_of(event)) if bell else None


def _subscription_of(event: Json) -> str:
    if event["type"] == "app_mention":
        return "app_mention"
    channel_type = event.get("channel_type") if event["type"] == "message" else None
    return _SUBSCRIPTIONS.get(channel_type, "") if isinstance(channel_type, str) else ""


def _bell_for(outer: Json, event: Json, kinds: Set[str], secret: str) -> Bell | None:
    match event.get("type"), event.get("subtype"):
        case "message", "message_changed":
            return _edit(outer, event, _changed_message(event), secret) if EDIT in kinds else None
        case "message", "message_deleted":
            return _deletion(outer, event) if DELETE in kinds else None
        case "app_mention", _ if EDIT in kinds and event.get("edited"):
            return _edit(outer, event, event, secret)
        case (("message" | "app_mention"), subtype) if MESSAGE in kinds:
            silent = event.get("hidden") or subtype in _SILENT_SUBTYPES
            return None if silent else _message(outer, event)
        case (("reaction_added" | "reaction_removed"), _) if REACTION in kinds:
            return _reaction(outer, event)
    return None


def is_other_event(envelope: object, team_id: str) -> bool:
    """Whether it may be passed on live, if it rings no bell. Of messages, only a notice is."""
    outer = as_object(envelope)
    event = as_object(outer.get("event"))
    kind = event.get("type")
    is_event = outer.get("type") == "event_callback" and isinstance(kind, str)
    may_pass = kind not in ("message", "app_mention") or is_notice(event)
    return is_event and may_pass and _is_for(outer, team_id)


def is_notice(event: Json) -> bool:
    """Whether it is a message that Slack wrote itself, such as that someone joined."""
    return event.get("type") == "message" and event.get("subtype") in NOTICES


def is_rate_limit(envelope: object, team_id: str) -> bool:
    outer = as_object(envelope)
    # It names only a workspace, which an organisation's id cannot be compared with.
    return outer.get("type") == "app_rate_limited" and (
        team_id.startswith("E") or _is_for(outer, team_id)
    )


def _message(outer: Json, event: Json) -> Bell | None:
    fields = _place(outer, event.get("channel"), event.get("ts"), event)
    return Bell(fields["channel"], fields["ts"], jsontext.dump(fields)) if fields else None


def _changed_message(event: Json) -> Json:
    """Empty unless its text changed, since Slack also sends this for a link's preview."""
    message, before = as_object(event.get("message")), as_object(event.get("previous_message"))
    changed = message.get("text") != before.get("text") if before else message.get("edited")
    return message if changed else {}


def _edit(outer: Json, event: Json, message: Json, secret: str) -> Bell | None:
    fields = _place(outer, event.get("channel"), message.get("ts"), message)
    edited_ts, text = as_object(message.get("edited")).get("ts"), str(message.get("text"))
    is_mention = message is event
    event_ts = edited_ts if is_mention else event.get("event_ts", event.get("ts"))
    if not _matches(edited_ts, _TS):
        return _change(EDIT, fields, event_ts, event_ts)
    if not (is_mention or "<@" in text):
        return _change(EDIT, fields, event_ts, edited_ts)  # The log compares its `event_ts` too.
    # An edit that mentions the app comes as two events. They share only the text and `edited.ts`,
    # which is in whole seconds. The digest is keyed and short, so it does not reveal the text.
    digest = hmac.digest(secret.encode(), b"edit:" + text.encode(errors="replace"), "sha256")
    return _change(EDIT, fields, event_ts, edited_ts, digest.hex()[:6])


def _deletion(outer: Json, event: Json) -> Bell | None:
    message = as_object(event.get("previous_message"))
    fields = _place(outer, event.get("channel"), event.get("deleted_ts"), message)
    return _change(DELETE, fields, event.get("event_ts", event.get("ts")))


def _reaction(outer: Json, event: Json) -> Bell | None:
    item, user, reaction = as_object(event.get("item")), event.get("user"), event.get("reaction")
    fields = _place(outer, item.get("channel"), item.get("ts"), {"user": user})
    if not (
        fields
        and item.get("type") == "message"
        and _matches(user, _USER)
        and _matches(reaction, _EMOJI)
    ):
        return None
    removed, event_ts = event["type"] == "reaction_removed", event.get("event_ts")
    fields |= {"reaction": reaction, "user": user, "removed": removed}
    return _change(REACTION, fields, event_ts, event_ts, user, reaction, removed)


def _place(outer: Json, channel: object, ts: object, message: Json) -> Json:
    """All that is kept of a message. Empty unless it is well formed."""
    if not (_matches(channel, _CHANNEL) and _matches(ts, _TS)):
        return {}
    fields = {"channel": channel, "ts": ts}
    if (thread_ts := message.get("thread_ts")) != ts and _matches(thread_ts, _TS):
        fields["thread_ts"] = thread_ts
    if bot := _own_bot(outer, message):
        fields["self"] = bot
    return fields


def _change(kind: str, fields: Json, event_ts: object, *telling_apart: object) -> Bell | None:
    """A bell for a change. A repeat is known by its kind, its message and `telling_apart`."""
    if not (fields and _matches(event_ts, _TS)):
        return None
    key = " ".join(map(str, (kind, fields["ts"], *telling_apart)))
    return Bell(
        fields["channel"], key, jsontext.dump(fields | {"kind": kind, "event_ts": event_ts})
    )


def _is_for(envelope: Json, team_id: str) -> bool:
    return not team_id or team_id in _teams_of(envelope)


def _teams_of(envelope: Json) -> list[object]:
    """In a Slack Connect channel, `team_id` can name the other workspace."""
    installs = _authorizations(envelope)
    ids = [install.get(key) for install in installs for key in ("team_id", "enterprise_id")]
    return [envelope.get("team_id"), *ids]


def _own_bot(envelope: Json, event: Json) -> str | None:
    """The app's own bot user, if that is who posted. No other author is ever recorded."""
    installs = _authorizations(envelope)
    if not installs or installs[0].get("is_bot") is not True:
        return None
    bot, app = installs[0].get("user_id"), envelope.get("api_app_id")
    if event.get("user") is not None:
        posted = event["user"] == bot
    else:
        posters = (event.get("app_id"), as_object(event.get("bot_profile")).get("app_id"))
        posted = isinstance(app, str) and app in posters
    return bot if posted and _matches(bot, _USER) else None


def _authorizations(envelope: Json) -> list[Json]:
    listed = envelope.get("authorizations")
    return [as_object(item) for item in listed] if isinstance(listed, list) else []


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _matches(value: object, pattern: re.Pattern[str]) -> TypeGuard[str]:
    return isinstance(value, str) and pattern.fullmatch(value) is not None


def _read_channel(channel: str) -> str:
    if not (_CHANNEL.fullmatch(channel) and re.search("[0-9]", channel)):
        raise ValueError("must be a channel's id, such as C0123ABCD, and not its name")
    return channel
