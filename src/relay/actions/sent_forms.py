"""A form does its work once, however often a browser sends it."""

import hashlib
from contextlib import suppress

from relay.actions.principals import AppWithKey, PersonWithToken, with_secret
from relay.actions.signing_in import LONGEST_SESSION
from relay.auth import credentials
from relay.auth.callers import Caller
from relay.base.errors import Failure
from relay.base.times import DAY, MINUTE
from relay.base.web import Request
from relay.budget.rule import CHANGING
from relay.hub import Hub
from relay.store.sent_forms import SentForm

SECRET_SHOWN_FOR = 5 * MINUTE

WithSecret = AppWithKey | PersonWithToken


def key_of(request: Request, once: str) -> str:
    """A digest that is the same only for a repeat of the same form.

    `once` is random for each screen that is shown. The body counts too, so a form that was changed
    after going back is a new one.
    """
    return _digest(once, request.path, request.body)


def record(
    hub: Hub, who: Caller, request: Request, key: str, notice: str, result: object
) -> SentForm:
    """Remember what a form did. It never raises, since the work is done and must be shown.

    Once the budget is spent, only a form that showed a secret is stored. Repeating any other would
    change nothing more.
    """
    now = hub.clock.now
    # It outlives any session that could send it again. A day's forms expire together, in one wake.
    expires_at = now - now % DAY + DAY + LONGEST_SESSION
    sent = SentForm(key, expires_at, now, who.name, _credential(request), notice)
    with suppress(Failure):
        if isinstance(result, WithSecret):
            sent = sent._replace(principal=result.id, generation=result.generation)
        elif not hub.budget.would_admit(CHANGING):
            return sent
        hub.sent_forms.add(sent)
        hub.schedule.need(sent.expires_at)
    return sent


def secret_again(hub: Hub, who: Caller, request: Request, sent: SentForm) -> WithSecret | None:
    """The key or token that a form showed, if this caller may still be shown it.

    Someone who rotated their own token is signed out by that, and is recognised by their old
    cookie.
    """
    ended_own = sent.principal == sent.sender and sent.credential == _credential(request)
    if not (ended_own or who.name == sent.sender):
        return None
    principal = hub.registry.get(sent.principal) if sent.principal else None
    if not principal or principal.generation != sent.generation or principal.revoked_at:
        return None
    return with_secret(hub, principal) if hub.clock.now < sent.sent_at + SECRET_SHOWN_FOR else None


def notice_for(hub: Hub, who: Caller, key: str) -> str | None:
    sent = hub.sent_forms.get(key)
    return sent.notice if sent and sent.sender == who.name else None


def _credential(request: Request) -> str:
    return _digest(request.header("authorization"), credentials.cookie_in(request))


def _digest(*parts: str | bytes) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
