"""The `SlackApp` of `relay forward --slack`: a server that takes Slack's Events API.

When the server fails on an event, it is sent Slack's `url_verification`. If it fails on that too,
it is down, and the event waits. Otherwise the event itself is to blame, and uses up a try.

The operating system accepts requests for a frozen or busy server, which would run a command after
the person was told that it failed. So a request with a deadline is sent only once the server has
answered Slack's `ssl_check`, and no other request is sent between the two.
"""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from urllib.parse import urlencode

from relay.sources.media_types import FORM
from relay.sources.slack import as_object
from relay.sources.slack_live import COMMAND, EVENT, INTERACTIVE
from relay.sources.slack_signature import signed_headers
from relay_cli.forwarding.retries import Say
from relay_cli.forwarding.target import LocalServer, NotConnected, ServerAnswer
from relay_client import Unreachable, Webhook
from relay_client.slack.serving import (
    AppDown,
    AppFailed,
    Deadline,
    Declined,
    LiveReply,
    LiveRequest,
    TooLate,
)
from relay_client.types import Json

# On a connection that is kept, a server's hanging up would look like its failing on a request.
_HEADERS = {"connection": "close"}
# The two requests of Slack's that an app answers without doing anything. Slack signs only one.
_SSL_CHECK = Webhook(_HEADERS | {"content-type": FORM}, b"ssl_check=1")
_URL_VERIFICATION = {"type": "url_verification", "challenge": "relay", "token": ""}
# Bolt for Python answers an event that none of its listeners wants with a 404 that says so.
_UNWANTED = (b'"unhandled request"', b'"no next() calls in middleware"')
_NOT_LET_IN = (401, 403)
_ADVICE = {
    **dict.fromkeys(_NOT_LET_IN, " Check that it has the same SLACK_SIGNING_SECRET."),
    **dict.fromkeys((404, 405), " Check the URL's path, which for Bolt is /slack/events."),
}

# Called with what was sent, such as `app_mention` or `/deploy`, its id if any, and the answer.
OnAnswer = Callable[[str, str | None, ServerAnswer], object]


class SlackServer:
    def __init__(self, server: LocalServer, secret: str, say: Say, on_answer: OnAnswer) -> None:
        self._server = server
        self._secret = secret
        self._say = say
        self._on_answer = on_answer
        self._outage = ""  # the cause that was last shown, while the server is down
        self._sending = asyncio.Lock()  # held until a request is written, not until it is answered

    async def handle(self, envelope: Json, repeats: int) -> None:
        await self._post_event(envelope, repeats)

    async def respond(self, request: LiveRequest, repeats: int) -> LiveReply | None:
        kind, payload, deadline = request
        if deadline is None:
            try:
                await self._post_event(payload, repeats)
            except AppFailed as failure:
                self._say(f"A live event failed, and is left to Slack's retries. {failure}")
                return None
            return LiveReply(None)
        answer = await self._post(kind, payload, repeats, deadline)
        self._report(kind, payload, answer)
        if answer.status in _NOT_LET_IN:
            raise Declined(f"{self._server.name} answered {answer.status}.{_ADVICE[answer.status]}")
        if not answer.accepted:
            self._say("Slack is told that this failed, though the app may still be running it.")
            return None
        text = answer.body.decode(errors="replace")
        return LiveReply.of(text, answer.headers.get("content-type", ""))

    async def _post_event(self, envelope: Json, repeats: int) -> None:
        try:
            answer = await self._post(EVENT, envelope, repeats)
        except AppDown as down:
            if down.may_have_run and not await self._probe(may_have_run=True):
                raise AppFailed(str(down)) from None
            self._announce(down)
            raise
        if _is_final(answer):
            self._report(EVENT, envelope, answer)
            return
        outage = await self._probe(may_have_run=answer.status >= 500)
        if outage:
            self._announce(outage)
            raise outage
        self._report(EVENT, envelope, answer)
        raise AppFailed(f"{self._server.name} answered {answer.status}.")

    async def _probe(self, *, may_have_run: bool) -> AppDown | None:
        """Return why the server takes no event at all, or None if it passes `url_verification`."""
        try:
            status = (await self._post(EVENT, _URL_VERIFICATION, 0)).status
        except AppDown as down:
            return AppDown(str(down), may_have_run=may_have_run)
        if 200 <= status < 300:
            return None
        words = f"{self._server.name} answers even Slack's url_verification with {status}."
        return AppDown(words + _ADVICE.get(status, ""), may_have_run=may_have_run)

    async def _post(
        self, kind: str, payload: Json, repeats: int, deadline: Deadline | None = None
    ) -> ServerAnswer:
        async with AsyncExitStack() as turn:
            await turn.enter_async_context(self._sending)
            if deadline:
                await self._require_ready(deadline)
            request = self._as_slack_sends(kind, payload, repeats)
            try:
                return await self._server.post(request, on_sent=turn.aclose)
            except Unreachable as error:
                may_have_run = not isinstance(error, NotConnected)
                raise AppDown(str(error), may_have_run=may_have_run) from None

    async def _require_ready(self, deadline: Deadline) -> None:
        """Raise AppDown or TooLate unless the server answers Slack's `ssl_check` in time."""
        try:
            async with asyncio.timeout(deadline.left()):
                await self._server.post(_SSL_CHECK)
        except TimeoutError:
            raise AppDown(f"{self._server.name} is not answering.", may_have_run=False) from None
        except Unreachable as error:
            raise AppDown(str(error), may_have_run=False) from None
        if deadline.left() <= 0:
            raise TooLate

    def _as_slack_sends(self, kind: str, payload: Json, repeats: int) -> Webhook:
        text = json.dumps(payload, separators=(",", ":"))
        if kind == INTERACTIVE:
            text = urlencode({"payload": text})
        elif kind != EVENT:
            text = urlencode(payload)
        body = text.encode()
        headers = _HEADERS | signed_headers(self._secret, body, time.time())
        headers["content-type"] = "application/json" if kind == EVENT else FORM
        if repeats:
            headers |= {"x-slack-retry-num": str(repeats), "x-slack-retry-reason": "unknown_error"}
        return Webhook(headers, body)

    def _announce(self, down: AppDown) -> None:
        """Show the cause only if it is new. A night's outage would fill the terminal."""
        if str(down) != self._outage:
            self._outage = str(down)
            self._say(f"{down} Events wait for it.")

    def _report(self, kind: str, payload: Json, answer: ServerAnswer) -> None:
        self._outage = ""
        about = as_object(payload.get("event")) if kind == EVENT else payload
        name = about.get("command") if kind == COMMAND else about.get("subtype", about.get("type"))
        self._on_answer(str(name), payload.get("event_id"), answer)


def _is_final(answer: ServerAnswer) -> bool:
    """Whether the server has taken the event, or does not want it again."""
    is_unwanted = answer.status == 404 and any(words in answer.body for words in _UNWANTED)
    return answer.accepted or is_unwanted or answer.headers.get("x-slack-no-retry") == "1"
