"""`relay forward --slack`: serving a Slack app as the Bolt handler does, but over HTTP."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from slack_sdk import WebClient

from relay_cli.forwarding.retries import Say
from relay_cli.forwarding.slack_server import OnAnswer, SlackServer
from relay_cli.forwarding.target import LocalServer
from relay_cli.stopping import STOP_SEC, until_stopped
from relay_client import Misconfigured, Relay
from relay_client.network import http_url
from relay_client.slack import names, serving

NO_EVENTS = "none"


@dataclass(frozen=True)
class SlackOptions:
    bot_token: str = field(repr=False)
    signing_secret: str = field(repr=False)
    api_url: str  # Empty means Slack's own.
    hear: list[str] | None
    channels: list[str]
    own: bool
    cursor: Path


async def forward_slack(
    relay: Relay, server: LocalServer, options: SlackOptions, say: Say, on_answer: OnAnswer
) -> None:
    """Forward until Ctrl-C or SIGTERM."""
    client = _client(options.bot_token, options.api_url)
    hear = _events_in(options.hear)
    events = serving.SlackEvents(
        relay,
        client,
        cursor=options.cursor,
        events=hear,
        channels=options.channels,
        own=options.own,
        concurrency=1,  # A server answers an event at once, and so gets them strictly in order.
    )
    app = SlackServer(server, options.signing_secret, say, on_answer)
    log, saying = logging.getLogger("relay_client"), _Saying(say)
    log.setLevel(logging.INFO)
    log.addHandler(saying)
    try:
        await until_stopped(
            serving.serve(relay, app, None if hear == () else events, client),
            stop_sec=serving.STOP_SEC + STOP_SEC,
        )
    finally:
        log.removeHandler(saying)


def _client(token: str, api_url: str) -> WebClient:
    if token.startswith("xapp-"):
        raise Misconfigured("SLACK_BOT_TOKEN is an app-level token. Give the bot's, xoxb-….")
    if not (token.isascii() and token.isprintable()):
        raise Misconfigured("SLACK_BOT_TOKEN has a character that no token has. Copy it again.")
    if not (url := http_url(api_url or WebClient.BASE_URL)):
        raise Misconfigured("SLACK_API_URL must look like https://slack-gov.com/api/.")
    return WebClient(token, base_url=f"{str(url).rstrip('/')}/")


def _events_in(hear: list[str] | None) -> tuple[str, ...] | None:
    """Read `--hear`. None means the default, and an empty tuple means live requests only."""
    if hear is None:
        return None
    chosen = names.chosen("--hear", hear, (*names.BELL_EVENTS, NO_EVENTS))
    if NO_EVENTS in chosen and len(chosen) > 1:
        raise Misconfigured(f"--hear {NO_EVENTS} cannot go with an event.")
    return tuple(name for name in chosen if name != NO_EVENTS)


class _Saying(logging.Handler):
    """Shows the library's log as the command's own messages."""

    def __init__(self, say: Say) -> None:
        super().__init__()
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())
