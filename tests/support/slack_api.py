"""A stand-in for Slack: a workspace, the events that it sends, and its Web API.

The API pages, rate-limits and fails as the real one is documented to.
"""

import json
import time
import uuid
from collections import defaultdict
from decimal import Decimal
from urllib.parse import parse_qsl, urlsplit

from tests.support.receiver import Handler, Receiver

BOT, PERSON, TEAM, APP = "U0BOT", "U0PERSON", "T0TEST", "A0TEST"
ORGANISATION = "E0TEST"
PAGE = 2  # Slack may return fewer than `limit`
MENTION = f"<@{BOT}> hello"

# For each conversation: its type in a list, its type in an event, and the start of its scopes.
CONVERSATIONS = {
    "C0ONE": ("public_channel", "channel", "channels"),
    "C0TWO": ("public_channel", "channel", "channels"),
    "C0QUIET": ("public_channel", "channel", "channels"),
    "C0PRIVATE": ("private_channel", "group", "groups"),
    "C0GROUP": ("mpim", "mpim", "mpim"),
    "D0DIRECT": ("im", "im", "im"),
}


class Refusal(Exception):
    def __init__(self, error, **more):
        self.body = {"ok": False, "error": error, **more}


class Workspace:
    """What people do in it returns the event that Slack would send."""

    def __init__(self, clock=time.time):
        self.clock, self.page = clock, PAGE
        self.channels = {channel: [] for channel in CONVERSATIONS}
        self.calls, self.posted, self.too_soon = [], [], []
        self.hidden = set()  # each ts that history does not show yet
        self.missing_scopes = set()
        self.team = TEAM
        self.teams = None  # for an organisation's token: each workspace, with its conversations
        self.broken = {}  # channel → the error that reading it gives
        self._faults, self._closed_until, self._last = defaultdict(list), {}, Decimal(0)

    def say(self, channel, text="hello", **more):
        message = {"type": "message", "ts": self._ts(), "user": PERSON, "text": text, "team": TEAM}
        message |= {"client_msg_id": str(uuid.uuid4())} | more
        self.channels[channel].append(message)
        upload = {"subtype": "file_share"} if "files" in message else {}  # History leaves it out.
        return message | upload | _place(channel, message["ts"])

    def edit(self, said, text):
        message, at = self._find(said), self._ts()
        previous = dict(message)
        message |= {"text": text, "edited": {"user": PERSON, "ts": f"{at.split('.')[0]}.000000"}}
        return _change("message_changed", said, at, previous) | {"message": dict(message)}

    def update(self, said, text):
        """As a bot does with chat.update."""
        change = self.edit(said, text)
        self._find(said)["edited"]["user"] = said["bot_id"]
        return change

    def delete(self, said):
        self.channels[said["channel"]].remove(previous := self._find(said))
        return _change("message_deleted", said, self._ts(), previous) | {"deleted_ts": said["ts"]}

    def react(self, said, reaction="eyes", verb="added"):
        item = {"type": "message", "channel": said["channel"], "ts": said["ts"]}
        event = {"type": f"reaction_{verb}", "user": "U0FAN", "reaction": reaction, "item": item}
        return event | {"item_user": said["user"], "event_ts": self._ts()}

    def fail(self, method, *faults):
        """For its next calls: an error's name, a status, "hang up" or ("ratelimited", seconds)."""
        self._faults[method] += faults

    def reads(self):
        return [given for method, given in self.calls if method in _READS]

    def answer(self, method, given):
        """A status, a body and headers. A body of None hangs up."""
        answer = self._answer(method, given)
        self.calls.append((method, given))
        return answer

    def _answer(self, method, given):
        if self.clock() < self._closed_until.get(method, 0):
            self.too_soon.append(method)
        match self._faults[method].pop(0) if self._faults[method] else None:
            case "ratelimited", seconds:
                self._closed_until[method] = self.clock() + seconds
                return 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": str(seconds)}
            case "hang up":
                return 0, None, {}
            case int(status):
                return status, "<html>Not Slack's own page</html>", {}
            case str(error):
                return 200, {"ok": False, "error": error}, {}
        try:
            return 200, {"ok": True} | getattr(self, method.replace(".", "_"))(given), {}
        except Refusal as refusal:
            return 200, refusal.body, {}

    def auth_test(self, given):
        me = {"user_id": BOT, "bot_id": "B0BOT", "is_enterprise_install": bool(self.teams)}
        ids = {"team_id": ORGANISATION, "enterprise_id": ORGANISATION}
        return me | (ids if self.teams else {"team_id": self.team})

    def auth_teams_list(self, given):
        return self._page("teams", [{"id": team} for team in self.teams], given)

    def bots_info(self, given):
        self._need("users:read")
        return {"bot": {"id": given["bot"], "app_id": APP}}

    def chat_postMessage(self, given):
        thread = {"thread_ts": given["thread_ts"]} if given.get("thread_ts") else {}
        said = self.say(given["channel"], given["text"], user=BOT, bot_id="B0BOT", **thread)
        self.posted.append(said)
        return {"ts": said["ts"]}

    def users_conversations(self, given):
        found = [c for c, names in CONVERSATIONS.items() if names[0] == given["types"]]
        self._need(f"{CONVERSATIONS[found[0]][2]}:read")
        if self.teams and "team_id" not in given:
            raise Refusal("missing_argument")
        team = given.get("team_id", self.team)
        found = [channel for channel in found if not self.teams or channel in self.teams[team]]
        return self._page("channels", [_info(c) | {"context_team_id": team} for c in found], given)

    def conversations_info(self, given):
        self._open(given["channel"], "read")
        return {"channel": _info(given["channel"])}

    def conversations_history(self, given):
        said = self._shown(given["channel"])
        tops = [m for m in said if not _is_reply(m) or m.get("subtype") == "thread_broadcast"]
        if "oldest" in given and "latest" not in given:  # Slack then pages from the old end.
            page = self._page("messages", _within(tops, given), given)
            return page | {"messages": page["messages"][::-1]}
        return self._page("messages", _within(tops, given)[::-1], given)

    def conversations_replies(self, given):
        said = self._shown(given["channel"])
        if not (first := [message for message in said if message["ts"] == given["ts"]]):
            raise Refusal("thread_not_found")
        replies = [m for m in said if _is_reply(m) and m["thread_ts"] == given["ts"]]
        return self._page("messages", first + _within(replies, given), given)

    def _shown(self, channel):
        self._open(channel, "history")
        said = {m["ts"]: dict(m) for m in self.channels[channel] if m["ts"] not in self.hidden}
        for reply in list(filter(_is_reply, said.values())):
            if top := said.get(reply["thread_ts"]):
                count = top.get("reply_count", 0) + 1
                top |= {"thread_ts": top["ts"], "latest_reply": reply["ts"], "reply_count": count}
        return list(said.values())

    def _open(self, channel, permission):
        if channel not in CONVERSATIONS or channel in self.broken:
            raise Refusal(self.broken.get(channel, "channel_not_found"))
        self._need(f"{CONVERSATIONS[channel][2]}:{permission}")

    def _need(self, scope):
        if scope in self.missing_scopes:
            raise Refusal("missing_scope", needed=scope, provided="chat:write")

    def _page(self, key, items, given):
        start = int(given.get("cursor") or 0)
        end = start + min(self.page, int(given.get("limit", 100)))
        cursor = {"next_cursor": str(end) if end < len(items) else ""}
        return {key: items[start:end], "has_more": end < len(items), "response_metadata": cursor}

    def _find(self, said):
        return next(m for m in self.channels[said["channel"]] if m["ts"] == said["ts"])

    def _ts(self):
        self._last = max(Decimal(f"{self.clock():.6f}"), self._last) + Decimal("0.000001")
        return str(self._last)


_READS = ("conversations.history", "conversations.replies")


COMMAND = {"command": "/order", "text": "two cafés & a bun", "team_id": TEAM, "user_id": PERSON}
COMMAND |= {"channel_id": "C0ONE", "trigger_id": "1.2.a"}
_WHO = {"team": {"id": TEAM}, "user": {"id": PERSON, "team_id": TEAM}, "trigger_id": "1.2.b"}
_MORE = {"type": "button", "block_id": "menu", "action_id": "more"}
BUTTON = _WHO | {"type": "block_actions", "actions": [_MORE]}
MODAL = _WHO | {"type": "view_submission", "view": {"type": "modal", "callback_id": "order"}}
ERRORS = {"response_action": "errors", "errors": {"size": "Choose a size."}}


def send(relay, event):
    relay.slack(envelope := envelope_of(event)).raise_for_status()
    return envelope


def submit(relay, fields):
    return relay.slack_form(**fields if "command" in fields else {"payload": json.dumps(fields)})


def live_event(event_type, **more):
    return envelope_of({"type": event_type, "event_ts": "1767086100.000200", **more})


def envelope_of(event):
    installed = {"enterprise_id": None, "team_id": TEAM, "user_id": BOT, "is_bot": True}
    return {
        "token": "verification-token",
        "team_id": TEAM,
        "api_app_id": APP,
        "event": event,
        "type": "event_callback",
        "event_id": f"Ev{uuid.uuid4().hex[:10].upper()}",
        "event_time": int(float(event["event_ts"])),
        "authorizations": [installed | {"is_enterprise_install": False}],
        "is_ext_shared_channel": False,
        "event_context": "4-opaque",
    }


def mention_of(said):
    return {name: said[name] for name in said.keys() - {"channel_type"}} | {"type": "app_mention"}


def _place(channel, at):
    return {"channel": channel, "event_ts": at, "channel_type": CONVERSATIONS[channel][1]}


def _change(subtype, said, at, previous):
    event = {"type": "message", "subtype": subtype, "hidden": True, "ts": at}
    return event | {"previous_message": previous} | _place(said["channel"], at)


def _info(channel):
    kind = CONVERSATIONS[channel][0]
    flags = {"is_private": kind != "public_channel", "is_mpim": kind == "mpim"}
    return {"id": channel} | ({"is_im": True} if kind == "im" else flags)


def _is_reply(message):
    return message.get("thread_ts", message["ts"]) != message["ts"]


def _within(messages, given):
    margin = Decimal("0.0000001") * (given.get("inclusive") in ("true", "1"))
    oldest, latest = Decimal(given.get("oldest", 0)), Decimal(given.get("latest", "inf"))
    return [m for m in messages if oldest - margin < Decimal(m["ts"]) < latest + margin]


class _Api(Handler):
    def do_POST(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        given = dict(parse_qsl(url.query))
        given |= json.loads(sent) if sent[:1] == "{" else dict(parse_qsl(sent))
        status, body, headers = self.server.answer(url.path.lstrip("/"), given)
        if body is not None:
            is_page = isinstance(body, str)
            headers["content-type"] = "text/html" if is_page else "application/json"
            self._answer(status, headers.items(), (body if is_page else json.dumps(body)).encode())


class Slack(Workspace, Receiver):
    """A workspace whose API is served on loopback."""

    def __init__(self):
        Workspace.__init__(self)
        Receiver.__init__(self, _Api)
        self.base_url = f"{self.url}/"
