"""What Slack sends that rings no bell: commands, interactions and the other events."""

from typing import NamedTuple
from urllib.parse import parse_qsl

from relay.base import jsontext
from relay.base.jsontext import Json
from relay.sources.slack import as_object

COMMAND, INTERACTIVE, EVENT = "command", "interactive", "event"
OFFLINE = "This app is offline at the moment. Please try again later."

_EMBEDDED_MESSAGES = ("message", "previous_message", "root")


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
        """A view opened in a Slack Connect channel names the app's workspace apart."""
        payload = self.payload
        teams = [payload.get("team_id"), payload.get("enterprise_id")]
        teams += [as_object(payload.get(name)).get("id") for name in ("team", "enterprise")]
        teams.append(as_object(payload.get("view")).get("app_installed_team_id"))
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


def without_messages(value: object) -> object:
    """An event such as `pin_added` embeds a message, whose text must reach no one by relay."""
    if isinstance(value, list):
        return [without_messages(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: without_messages(item)
        for name, item in value.items()
        if not (name in _EMBEDDED_MESSAGES and isinstance(item, dict))
    }
