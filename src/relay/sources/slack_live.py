"""What Slack sends that rings no bell: commands, interactions and the other events."""

from typing import NamedTuple
from urllib.parse import parse_qsl

from relay.base import jsontext
from relay.base.jsontext import Json
from relay.sources.slack import as_object, is_notice

COMMAND, INTERACTIVE, EVENT = "command", "interactive", "event"
OFFLINE = "This app is offline at the moment. Please try again later."

_EMBEDDED_MESSAGES = ("message", "previous_message", "root")
# What is under these is the app's own data, with names that the app chose.
_APPS_OWN = ("inputs", "event_payload", "values")
# All that passes of a notice. A topic or a purpose is what someone wrote, as a message's text is.
_OF_A_NOTICE = (
    *("type", "subtype", "hidden", "channel", "channel_type", "ts", "event_ts", "team"),
    *("user", "inviter", "name", "old_name", "item_type"),
)


class Interaction(NamedTuple):
    kind: str
    payload: Json

    @classmethod
    def read(cls, body: bytes) -> "Interaction":
        fields = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
        if "payload" in fields:
            return cls(INTERACTIVE, as_object(jsontext.load(fields["payload"].encode())))
        return cls(COMMAND, fields)

    def is_for(self, team_id: str) -> bool:
        """In a Slack Connect channel, only `app_installed_team_id` may name the app's workspace."""
        payload = self.payload
        teams = [payload.get("team_id"), payload.get("enterprise_id")]
        teams += [as_object(payload.get(name)).get("id") for name in ("team", "enterprise")]
        teams.append(as_object(payload.get("view")).get("app_installed_team_id"))
        if not payload.get("team"):  # as for an app that a whole organisation has installed
            teams.append(as_object(payload.get("user")).get("team_id"))
        return not team_id or team_id in teams

    def saying(self, words: str) -> Json | None:
        """An answer that shows the person some words, where Slack can show any."""
        if self.kind == COMMAND:
            return {"response_type": "ephemeral", "text": words}
        if self.payload.get("type") != "view_submission":
            return None
        # On top of their form, so that what they typed is still there behind it.
        view = {
            "type": "modal",
            "title": {"type": "plain_text", "text": "Not sent"},
            "close": {"type": "plain_text", "text": "Back"},
            "blocks": [{"type": "section", "text": {"type": "plain_text", "text": words}}],
        }
        return {"response_action": "push", "view": view}


def is_workflow_step(envelope: Json) -> bool:
    """Slack takes the answer to such an event to mean that the app has done the step."""
    return as_object(envelope.get("event")).get("type") == "function_executed"


def without_text(envelope: Json) -> object:
    """The text of a message must reach no one by relay."""
    event = as_object(envelope.get("event"))
    if is_notice(event):
        kept = {name: event[name] for name in _OF_A_NOTICE if name in event}
        return envelope | {"event": kept | {"text": ""}}  # Listeners count on there being a text.
    return _without_messages(envelope)


def _without_messages(value: object) -> object:
    """An event such as `pin_added` embeds one."""
    if isinstance(value, list):
        return [_without_messages(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: item if name in _APPS_OWN else _without_messages(item)
        for name, item in value.items()
        if not (name in _EMBEDDED_MESSAGES and isinstance(item, dict))
    }
