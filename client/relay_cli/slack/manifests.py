"""A Slack app's manifest: a new one, or an existing one that is changed to use a relay."""

import copy
import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from relay.base.records import BELL_KINDS, DELETE, EDIT, MESSAGE, REACTION
from relay_client import Misconfigured
from relay_client.slack.names import (
    BELL_EVENTS,
    MENTION,
    MESSAGE_EVENTS,
    REACTION_EVENTS,
    types_heard,
)
from relay_client.types import Json

_EVENTS = "settings.event_subscriptions.bot_events"
_USER_EVENTS = "settings.event_subscriptions.user_events"
_METADATA = "settings.event_subscriptions.metadata_subscriptions"
_SCOPES = "oauth_config.scopes.bot"
_COMMANDS = "features.slash_commands"
_INTERACTIVITY = "settings.interactivity"


@dataclass(frozen=True)
class Additions:
    """What an app is to have, besides what it has."""

    bells: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    interactive: bool = False


def manifest(name: str, relay_url: str | None, additions: Additions | None = None) -> Json:
    """Return a new app's manifest. Without a URL, it has only the scopes for its events."""
    additions = additions or Additions()
    blank = {
        "display_information": {"name": name},
        "features": {
            "bot_user": {"display_name": _bot_name(name)},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        },
        "oauth_config": {"scopes": {"bot": ["chat:write"]}},
        "settings": {"socket_mode_enabled": False, "token_rotation_enabled": False},
    }
    app = moved(blank, relay_url or "", replace(additions, bells=additions.bells or ("message",)))
    if not relay_url:  # Slack refuses these without a URL. Their scopes can be granted already.
        app["features"].pop("slash_commands", None)
        app["settings"] = blank["settings"]
    return app


def moved(existing: Json, relay_url: str, additions: Additions) -> Json:
    """Return the same app, with Slack's requests going to the relay. Nothing is dropped from it."""
    app, url = copy.deepcopy(existing), f"{relay_url}/slack/events"
    _section(app, "settings")["socket_mode_enabled"] = False

    _extend(app, _EVENTS, _events_for(additions.bells, _list(app, _EVENTS)))
    if _find(app, "settings.event_subscriptions", dict):
        _section(app, "settings.event_subscriptions")["request_url"] = url

    present = [command.get("command") for command in _list(app, _COMMANDS, dict)]
    for name in additions.commands:
        if name not in present:
            _extend(app, _COMMANDS, [{"command": name, "description": f"Run {name}"}])
    for command in _list(app, _COMMANDS, dict):
        command["url"] = url

    if additions.interactive or _is_interactive(app):
        urls = {"request_url": url, "message_menu_options_url": url}
        _section(app, _INTERACTIVITY).update(is_enabled=True, **urls)

    _extend(app, _SCOPES, _scopes_for(app))
    if _list(app, _SCOPES):  # Slack grants a bot's scopes only to an app with a bot user.
        app_name = _find(app, "display_information", dict).get("name")
        _section(app, "features.bot_user").setdefault("display_name", _bot_name(app_name))
    return app


def creation_link(app: Json) -> str:
    encoded = quote(json.dumps(app, separators=(",", ":")), safe="")
    return f"https://api.slack.com/apps?new_app=1&manifest_json={encoded}"


def scopes(app: Json) -> list[str]:
    return _list(app, _SCOPES)


def bell_events(app: Json) -> list[str]:
    return [event for event in BELL_EVENTS if event in _events(app)]


def bells_for(app: Json) -> tuple[str, ...]:
    """The kinds of bell behind all that Slack sends this app. An edit can be a mention too."""
    events = _events(app)
    has_messages = _has_any(events, MESSAGE_EVENTS)
    is_sent = {
        MESSAGE: has_messages or MENTION in events,
        EDIT: has_messages or MENTION in events,
        DELETE: has_messages,
        REACTION: _has_any(events, REACTION_EVENTS),
    }
    return tuple(kind for kind in BELL_KINDS if is_sent[kind])


def live_events(app: Json, bells: Iterable[str]) -> list[str]:
    """Return the app's events that ring no bell, and so are lost while the app is off."""
    ringing = {MENTION, *MESSAGE_EVENTS, *(REACTION_EVENTS if REACTION in bells else ())}
    events = _events(app)
    if _list(app, _METADATA, dict):
        events += [
            "message_metadata_posted",
            "message_metadata_updated",
            "message_metadata_deleted",
        ]
    if _find(app, "functions", dict):
        events.append("function_executed")
    return [event for event in dict.fromkeys(events) if event not in ringing]


def hears_as_a_person(app: Json) -> bool:
    """Whether the app subscribes to messages on a user's behalf, which its bot may not see."""
    return _has_any(_list(app, _USER_EVENTS), MESSAGE_EVENTS)


def relay_settings(app: Json, bells: Iterable[str]) -> dict[str, str]:
    """What the relay must have set for this app, beyond its defaults."""
    kinds = set(bells)
    if types_heard(_events(app)):
        kinds.add(MESSAGE)
    settings = {}
    if kinds - {MESSAGE}:
        settings["RELAY_SLACK_BELLS"] = ",".join(kind for kind in BELL_KINDS if kind in kinds)
    if live_events(app, kinds) or _list(app, _COMMANDS, dict) or _is_interactive(app):
        settings["RELAY_SLACK_LIVE"] = "true"
    return settings


def _events(app: Json) -> list[str]:
    return [*_list(app, _EVENTS), *_list(app, _USER_EVENTS)]


def _has_any(names: Iterable[str], wanted: Iterable[str]) -> bool:
    return not set(names).isdisjoint(wanted)


def _bot_name(app_name: object) -> str:
    """Slack allows a bot's name only a to z, digits, and `-`, `_` and `.`."""
    decomposed = unicodedata.normalize("NFKD", str(app_name).casefold())
    unaccented = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    return re.sub(r"[^a-z0-9._-]+", "-", unaccented).strip("-")[:80] or "bot"


def _events_for(bells: tuple[str, ...], present: list[str]) -> list[str]:
    """Return the events behind these bells. An app that hears only some messages gains no more."""
    events: list[str] = []
    if MESSAGE in bells and not types_heard(present):
        events += [MENTION, *MESSAGE_EVENTS]
    if _has_any(bells, (EDIT, DELETE)) and not _has_any(present, MESSAGE_EVENTS):
        events += MESSAGE_EVENTS
    if REACTION in bells:
        events += REACTION_EVENTS
    return events


def _scopes_for(app: Json) -> list[str]:
    events = _list(app, _EVENTS)
    needed = ["app_mentions:read"] if MENTION in events else []
    for each in types_heard(events):  # to read a bell's message, and to list where to catch up
        needed += [f"{each.prefix}:history", f"{each.prefix}:read"]
    if _has_any(events, REACTION_EVENTS):
        needed.append("reactions:read")
    if _list(app, _COMMANDS, dict):
        needed.append("commands")
    return needed


def _is_interactive(app: Json) -> bool:
    return bool(_find(app, f"{_INTERACTIVITY}.is_enabled", bool))


def _find(app: Json, path: str, expected: type) -> Any:
    """Return the value at a dotted path, or None if it is absent or as empty as YAML's `key:`."""
    parent, _, key = path.rpartition(".")
    section = _find(app, parent, dict) if parent else app
    value = section.get(key) if section else None
    if not (value is None or isinstance(value, expected)):
        shape = {dict: "a section with keys", list: "a list", bool: "true or false"}[expected]
        raise Misconfigured(f"The manifest's {path} must be {shape}.")
    return value


def _list(app: Json, path: str, of: type = str) -> list[Any]:
    items = _find(app, path, list) or []
    if not all(isinstance(item, of) for item in items):
        shape = "a name" if of is str else "a section with keys"
        raise Misconfigured(f"Each item of the manifest's {path} must be {shape}.")
    return items


def _section(app: Json, path: str) -> Json:
    """Return the section at a dotted path, and make it and its parents if they are absent."""
    parent, _, key = path.rpartition(".")
    section: Json = _find(app, path, dict) or {}
    holder = _section(app, parent) if parent else app
    holder[key] = section
    return section


def _extend(app: Json, path: str, items: Iterable[Any]) -> None:
    """Add to the list at a dotted path each item that it lacks."""
    parent, _, key = path.rpartition(".")
    for item in items:
        present = _find(app, path, list) or []
        if item not in present:
            _section(app, parent)[key] = [*present, item]
