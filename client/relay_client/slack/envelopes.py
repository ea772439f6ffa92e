"""Rebuilding what Slack's Events API would have sent, from a bell and its message."""

import hashlib
import json
import re
from dataclasses import dataclass

from relay_client.slack.history import Conversation
from relay_client.slack.names import IM, MENTION
from relay_client.types import Bell, Json

# What a message gathers after it is posted. History has these, and its event did not.
_GATHERED = (
    *("reply_count", "reply_users", "reply_users_count", "latest_reply", "is_locked"),
    *("subscribed", "last_read", "unread_count", "reactions", "pinned_to", "pinned_info", "edited"),
)


@dataclass(frozen=True)
class Installation:
    """The app in its workspace."""

    user_id: str
    bot_id: str | None
    team_id: str | None
    enterprise_id: str | None
    is_enterprise_install: bool
    app_id: str | None

    def wrote(self, message: Json) -> bool:
        by_bot = self.bot_id is not None and message.get("bot_id") == self.bot_id
        return by_bot or message.get("user") == self.user_id

    def is_mentioned_in(self, message: Json) -> bool:
        content = json.dumps([message.get("text"), message.get("blocks")])
        return bool(re.search(f'<@{self.user_id}[>|]|"user_id": "{self.user_id}"', content))


def key_of(bell: Bell) -> str:
    """Return what identifies a bell, whether it rang or its message was found in history.

    A key starts with the time and the channel, so keys sort by time. Cursors' files hold them.
    """
    parts: list[str | None] = [bell.event_ts or bell.ts, bell.channel]
    if bell.kind != "message":
        parts += [bell.kind, bell.ts, bell.user, bell.reaction, "removed" if bell.removed else None]
    if bell.kind == "edit" and (bell.event_ts or "").endswith(".000000"):
        parts.append(str(bell.seq))  # A mention gives only the second, which two edits can share.
    return " ".join(filter(None, parts))


def rebuild(
    bell: Bell, message: Json | None, where: Conversation, app: Installation
) -> dict[str, Json]:
    """The envelopes, each under the name of the event subscription that would have sent it."""
    events = _events(bell, message, where, app)
    return {name: _envelope(event, bell, where, app) for name, event in events.items()}


def _events(
    bell: Bell, message: Json | None, where: Conversation, app: Installation
) -> dict[str, Json]:
    if bell.kind == "reaction":
        event = _reaction(bell, message)
        return {event["type"]: event}
    place = {"channel": bell.channel, "event_ts": bell.event_ts or bell.ts}
    if bell.kind == "delete":
        event = _change("message_deleted", bell, bell.own_bot) | {"deleted_ts": bell.ts}
    elif message is None:
        return {}
    elif bell.kind == "edit":
        event = _change("message_changed", bell, message.get("user")) | {"message": message}
    elif message.get("subtype") == "tombstone":  # deleted, but kept for its replies
        return {}
    else:
        message = _as_posted(message)
        event = ({"subtype": "file_share"} if message.get("files") else {}) | message
    as_message = {"type": "message", "channel_type": where.type.channel_type}
    events = {where.type.event: event | place | as_message}
    # Slack sends no mention from a direct message.
    is_mention = message and where.type != IM and app.is_mentioned_in(message)
    if message and is_mention and _may_mention(bell, message):
        events[MENTION] = message | place | {"type": MENTION}
    return events


def _may_mention(bell: Bell, message: Json) -> bool:
    """An edit gives a mention only if a person made it, and it is the message's last.

    Slack shows only the last text, so earlier edits would each repeat that mention.
    """
    if bell.kind != "edit":
        return True
    if "bot_id" in message or "edited" not in message:
        return False
    last_edited = float(message["edited"].get("ts", 0))
    return last_edited <= float(bell.event_ts or 0) + 1  # Slack marks an edit in whole seconds.


def _as_posted(message: Json) -> Json:
    """Return the message without the fields that it has gained since it was posted."""
    began_a_thread = message.get("thread_ts") == message["ts"]
    later = (*_GATHERED, "thread_ts") if began_a_thread else _GATHERED
    return {name: value for name, value in message.items() if name not in later}


def _change(subtype: str, bell: Bell, author: str | None) -> Json:
    """Return what the events of an edit and of a deletion have in common."""
    known = {"type": "message", "ts": bell.ts, "thread_ts": bell.thread_ts, "user": author}
    previous = {name: value for name, value in known.items() if value}
    return {"subtype": subtype, "hidden": True, "ts": bell.event_ts, "previous_message": previous}


def _reaction(bell: Bell, message: Json | None) -> Json:
    event: Json = {
        "type": "reaction_removed" if bell.removed else "reaction_added",
        "user": bell.user,
        "reaction": bell.reaction,
        "item": {"type": "message", "channel": bell.channel, "ts": bell.ts},
        "event_ts": bell.event_ts,
    }
    if message and "user" in message:
        event["item_user"] = message["user"]
    return event


def _envelope(event: Json, bell: Bell, where: Conversation, app: Installation) -> Json:
    digest = hashlib.sha256(f"{event['type']} {key_of(bell)}".encode()).hexdigest()
    authorization = {
        "enterprise_id": app.enterprise_id,
        "team_id": None if app.is_enterprise_install else app.team_id,
        "user_id": app.user_id,
        "is_bot": app.bot_id is not None,
        "is_enterprise_install": app.is_enterprise_install,
    }
    # An organisation's token spans workspaces, so only the conversation can say which this is.
    team_id = where.team_id if app.is_enterprise_install and where.team_id else app.team_id
    ids = {"team_id": team_id, "enterprise_id": app.enterprise_id, "api_app_id": app.app_id}
    return {name: value for name, value in ids.items() if value} | {
        "type": "event_callback",
        "event": event,
        "event_id": f"Ev{digest[:16].upper()}",  # not Slack's, but the same on every try
        "event_time": int(float(event["event_ts"])),
        "authorizations": [authorization],
        "is_ext_shared_channel": where.is_ext_shared,
    }
