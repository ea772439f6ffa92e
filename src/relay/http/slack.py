"""Slack's posts. The Worker verifies and reads them, and of a message the object hears only the
bell. With RELAY_SLACK_LIVE, the Worker hands on whole what a listener must see at once.
"""

import json
import re

from relay.actions.announcing import announce_oversized_event, announce_rate_limit
from relay.base import jsontext
from relay.base.bodies import Body
from relay.base.errors import NotConfigured, TooLarge, Unavailable, failure_named
from relay.base.jsontext import Json
from relay.base.records import EDIT
from relay.base.times import MINUTE
from relay.base.web import Request, Response, text_response
from relay.budget.rule import SLACK
from relay.http.handler import Forwarded, Handler, InObject, InWorker, require_uncompressed
from relay.hub import Hub
from relay.sources import media_types, slack, slack_live, slack_signature
from relay.sources.slack import as_object
from relay.sources.slack_live import Interaction
from relay.store.tabs import current_tab

# Anything else that the object answers to a bell is a failure's code and message.
RANG, REPEAT = "", "repeat"

LONGEST_SSL_CHECK = 256  # bytes
LONGEST_LIVE = 256 * 1024  # bytes. Python parses these whole.
# Slack tries an event again at once, after a minute, and after five.
LAST_RETRY = 3
LAST_RETRY_AFTER = 5 * MINUTE
LIVE_IS_OFF = "This relay takes commands and interactions only once RELAY_SLACK_LIVE is true."


class SlackEvents(Handler):
    body_limit = 1024 * 1024

    def screen(self, call: InWorker) -> None:
        """Its credential is a signature of the body, which `answer` checks."""

    async def answer(self, call: InWorker) -> Response | Forwarded:
        request, secret = call.request, call.settings.slack_signing_secret
        if _may_be_ssl_check(request):  # which Slack does not sign
            body = await call.exchange.read_body(LONGEST_SSL_CHECK)
            if b"ssl_check=1" in body.read().split(b"&"):
                return Response()
        slack_signature.check_headers(request, secret, call.now)
        require_uncompressed(request)
        body = await call.exchange.read_body(self.body_limit)
        await slack_signature.check_body(request, body, secret)
        if not _is_form(request, body):
            return await self._answer_event(call, body)
        if call.settings.slack_live:
            if body.size > LONGEST_LIVE:
                raise TooLarge(LONGEST_LIVE)
            return await call.exchange.forward(self.body_limit, idempotent=False)
        if body.start().startswith(b"payload="):
            raise NotConfigured(LIVE_IS_OFF)
        return _shown(Interaction(slack_live.COMMAND, {}).saying(LIVE_IS_OFF))

    async def _answer_event(self, call: InWorker, body: Body) -> Response | Forwarded:
        settings = call.settings
        kinds = settings.slack_bells
        # The text is needed only to tell an edit from a link's preview, and two edits apart.
        envelope = await body.json((*slack.KEYS, "text") if EDIT in kinds else slack.KEYS)
        if (challenge := slack.challenge_in(envelope)) is not None:
            return text_response(challenge, "text/plain; charset=utf-8")
        team_id = settings.slack_team_id
        if bell := slack.bell_in(envelope, team_id, kinds, settings.slack_signing_secret):
            if (outcome := await call.exchange.ring(bell)) == RANG:
                return Response()
            if outcome != REPEAT:
                raise failure_named(*outcome.split(" ", 1))
            return _rang_nothing()
        is_live = slack.is_other_event(envelope, team_id) and settings.slack_live
        if is_live or slack.is_rate_limit(envelope, team_id):
            return await call.exchange.forward(self.body_limit, idempotent=False)
        return _rang_nothing()

    async def serve(self, call: InObject) -> Response:
        hub, request = call.hub, call.request
        current_tab().account = SLACK
        if not _is_form(request, request.content):
            return await _serve_event(hub, request)
        form = Interaction.read(request.body)
        if not form.is_for(hub.settings.slack_team_id):
            return Response()
        if answer := await hub.live.ask(*form):
            return _shown(answer.body)
        if offline := form.saying(slack_live.OFFLINE):
            return _shown(offline)
        raise Unavailable(slack_live.OFFLINE)  # Slack then marks the button with a warning.


async def _serve_event(hub: Hub, request: Request) -> Response:
    if request.content.size > LONGEST_LIVE:
        announce_oversized_event(hub, LONGEST_LIVE)
        return _rang_nothing()
    envelope = as_object(jsontext.load(request.body))
    if slack.is_rate_limit(envelope, ""):
        announce_rate_limit(hub)
    elif not await _is_taken(hub, envelope):
        if _is_worth_a_retry(hub, request):
            raise Unavailable(slack_live.OFFLINE)
        hub.slack_notes.note_dropped()
    return _rang_nothing()


async def _is_taken(hub: Hub, envelope: Json) -> bool:
    payload, is_step = slack_live.without_text(envelope), slack_live.is_workflow_step(envelope)
    return bool(await hub.live.ask(slack_live.EVENT, payload, is_event=True, needs_answer=is_step))


def _is_worth_a_retry(hub: Hub, request: Request) -> bool:
    """Not for an app that stays off, since Slack disables a URL that nearly always fails."""
    retry = request.header("x-slack-retry-num")
    if retry.isdecimal() and float(retry) >= LAST_RETRY:
        return False
    hub.streams.report_listening()
    return hub.slack_notes.had_listener_within(LAST_RETRY_AFTER)


def _says_form(request: Request) -> bool:
    return request.header("content-type").startswith(media_types.FORM)


def _is_form(request: Request, body: Body) -> bool:
    """The content type is not enough, since curl sends JSON with it too."""
    return _says_form(request) and re.match(rb"\w+=", body.start()) is not None


def _may_be_ssl_check(request: Request) -> bool:
    length = request.header("content-length")
    return _says_form(request) and length.isdecimal() and float(length) <= LONGEST_SSL_CHECK


def _shown(body: object) -> Response:
    if isinstance(body, str):
        return text_response(body, "text/plain; charset=utf-8")
    return Response() if body is None else text_response(json.dumps(body), "application/json")


def _rang_nothing() -> Response:
    return Response(200, None, {"relay-rang": "no"})
