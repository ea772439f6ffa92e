"""How a message becomes a request to a chat service. This does no I/O.

Each format keeps an event's text as text: it can mention no one, and can disguise no link.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from relay.base import jsontext
from relay.base.times import SECOND
from relay.deliveries.attempts import LONGEST_RETRY_AFTER, Webhook
from relay.deliveries.notifications.message import MessageText

_JSON = {"content-type": "application/json"}
_GOOGLE_CHAT = "chat.googleapis.com"
_TELEGRAM_FIELDS = ("chat_id", "message_thread_id", "disable_notification")

_ZERO_WIDTH_SPACE = "\u200b"
# Mattermost and Telegram make a mention of a plain @name, and neither has an escape for it.
_MENTION = re.compile(r"(?<![^\W_])@(?=\w)")
# Mattermost reads Markdown in what is written for Slack, so [a](b) would be a link there.
_END_OF_A_LABEL = re.compile(r"\](?=[(\[:])")
_SLACK_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Google Chat has Slack's <…> markup, but its docs give no escape for it.
_GOOGLE_LOOKALIKES = str.maketrans("<>", "\u2039\u203a")
_DISCORD_MARKUP = re.compile(r"[\\*_~`|<>\[\]#]|^\s*-")


def _without_mentions(text: str) -> str:
    return _MENTION.sub(f"@{_ZERO_WIDTH_SPACE}", text)


def _for_slack(message: MessageText, url: str) -> Webhook:
    escapes = _GOOGLE_LOOKALIKES if urlsplit(url).hostname == _GOOGLE_CHAT else _SLACK_ENTITIES

    def plain(text: str) -> str:
        unlinked = _END_OF_A_LABEL.sub(f"]{_ZERO_WIDTH_SPACE}", text)
        return _without_mentions(unlinked).translate(escapes)

    label = plain(f"Open on {urlsplit(message.link).hostname}")
    lines = [f"*{plain(message.title)}*", *map(plain, message.lines), f"<{message.link}|{label}>"]
    return Webhook(url, _JSON, jsontext.dump({"text": "\n".join(lines)}))


def _for_discord(message: MessageText, url: str) -> Webhook:
    def plain(text: str) -> str:
        escaped = _DISCORD_MARKUP.sub(lambda found: f"\\{found[0].lstrip()}", text)
        return _without_mentions(escaped)

    # The brackets keep Discord from adding a preview of the link.
    lines = [f"**{plain(message.title)}**", *map(plain, message.lines), f"<{message.link}>"]
    body = {"content": "\n".join(lines), "allowed_mentions": {"parse": []}}
    # Without `wait`, Discord answers 204 even for a message that it did not save.
    parts = urlsplit(url)
    query = urlencode(dict(parse_qsl(parts.query)) | {"wait": "true"})
    return Webhook(parts._replace(query=query).geturl(), _JSON, jsontext.dump(body))


def _for_telegram(message: MessageText, url: str) -> Webhook:
    """The URL's query moves into the body, less any `parse_mode`, which would turn markup on."""
    parts = urlsplit(url)
    fields = {name: value for name, value in parse_qsl(parts.query) if name in _TELEGRAM_FIELDS}
    body = fields | {"text": _as_lines(message)}
    return Webhook(parts._replace(query="").geturl(), _JSON, jsontext.dump(body))


def _as_text(message: MessageText, url: str) -> Webhook:
    """ntfy opens the link in `x-click` when its notification is tapped."""
    click = quote(message.link, safe="%/:?#[]@!$&'*+,;=")
    headers = {"content-type": "text/plain; charset=utf-8", "x-click": click}
    return Webhook(url, headers, _as_lines(message))


def _as_lines(message: MessageText) -> str:
    return "\n".join([*map(_without_mentions, [message.title, *message.lines]), message.link])


class Chat(NamedTuple):
    write: Callable[[MessageText, str], Webhook]
    # In bytes of the whole body, which is never less than the characters that a service counts.
    longest: int
    hosts: tuple[str, ...]  # A URL on one of these, or a subdomain, needs no `format`.

    def request(self, message: MessageText, url: str) -> Webhook:
        whole = self.write(message, url)
        if len(str(whole.body).encode()) <= self.longest:
            return whole
        return self.write(message.shortened(), url)


CHATS = {
    "slack": Chat(_for_slack, 4000, ("hooks.slack.com", "hooks.slack-gov.com", _GOOGLE_CHAT)),
    "discord": Chat(_for_discord, 2000, ("discord.com", "discordapp.com")),
    "telegram": Chat(_for_telegram, 4096, ("api.telegram.org",)),
    "text": Chat(_as_text, 4096, ("ntfy.sh",)),
}


def is_under(url: str, hosts: tuple[str, ...]) -> bool:
    """Whether the URL is on one of these hosts, or on a subdomain of one."""
    name = (urlsplit(url).hostname or "").removesuffix(".")
    return any(name == host or name.endswith(f".{host}") for host in hosts)


def format_for(url: str) -> str | None:
    return next((name for name, chat in CHATS.items() if is_under(url, chat.hosts)), None)


def check_shape(url: str, format: str) -> None:
    """Raises ValueError, with words that can follow "url"."""
    parts = urlsplit(url)
    names_a_chat = "chat_id" in dict(parse_qsl(parts.query))
    if format == "telegram" and not (parts.path.lower().endswith("/sendmessage") and names_a_chat):
        raise ValueError("must end in /bot<token>/sendMessage?chat_id=<id> for Telegram")
    if format_for(url) and not parts.path.strip("/"):
        raise ValueError("must be the whole URL that the service gave, not only its host")


def wait_asked_in(body: bytes) -> int:
    """Discord and Telegram give a 429's wait in its body, in seconds."""
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        answer = json.loads(body)
        seconds = float(answer.get("parameters", answer)["retry_after"])
        return int(min(max(0, seconds) * SECOND, LONGEST_RETRY_AFTER))
    return 0
