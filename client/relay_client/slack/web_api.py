"""Calling Slack's Web API with an app's own client, and telling its failures apart."""

import asyncio
import inspect
import json
import logging
import re
from collections.abc import AsyncIterator, Callable
from http.client import HTTPException
from typing import Any, Protocol

from slack_sdk.errors import SlackApiError

from relay_client.errors import Misconfigured, RelayError
from relay_client.retrying import Backoff
from relay_client.types import Json

PAGE = 200  # the most that Slack recommends
# These pace the tries of one call while Slack fails. A rate limit uses up no try.
FIRST_WAIT_SEC, LONGEST_WAIT_SEC, OUTAGE_TRIES = 0.5, 16, 7
DEFAULT_RETRY_AFTER_SEC = 30

_RATE_LIMITS = ("ratelimited", "rate_limited")
_OUTAGES = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_MIGRATIONS = ("team_added_to_org", "org_login_required")
_BAD_TOKENS = ("not_authed", "invalid_auth", "account_inactive", "token_revoked", "token_expired")

log = logging.getLogger(__name__)


class Client(Protocol):
    """slack_sdk's WebClient or AsyncWebClient."""

    def api_call(self, api_method: str, *, params: dict[str, Any]) -> Any: ...


class Unavailable(RelayError):
    """Slack keeps failing, in a way that should pass."""


class Denied(RelayError):
    """Slack refused a call, and would refuse it again."""

    def __init__(self, code: str, needed: str | None) -> None:
        super().__init__(code)
        self.code = code
        self.needed = needed  # the scope that is missing


async def call_either(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Await a coroutine function, or give any other a thread, so that the streams stay alive."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments, **keywords)
    result = await asyncio.to_thread(function, *arguments, **keywords)
    return await result if inspect.isawaitable(result) else result


class WebApi:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def call(self, method: str, **arguments: str) -> Json:
        """Return Slack's answer. Raises Unavailable, Denied, or Misconfigured for a bad token."""
        backoff, outages = Backoff(FIRST_WAIT_SEC, LONGEST_WAIT_SEC), 0
        while True:
            try:
                response = await call_either(self._client.api_call, method, params=arguments)
                return dict(response.data)
            except Exception as error:
                if not (is_temporary(error) or is_of_network(error)):
                    raise _final(error) from None
                failure = Unavailable(f"{method} keeps failing with {cause(error)}.")
                failure.retry_after_ms = 1000 * retry_after(error)
                if not failure.retry_after_ms:
                    outages += 1
                if outages == OUTAGE_TRIES:
                    raise failure from None
                wait = backoff.next_wait(failure)
                log.warning(
                    "%s failed with %s. Trying again in %.3g s.", method, cause(error), wait
                )
            await asyncio.sleep(wait)

    async def items(self, method: str, key: str, **arguments: str) -> AsyncIterator[Json]:
        """Yield the items of every page. A page may be short, or empty, and still not the last."""
        arguments["limit"] = str(PAGE)
        while True:
            page = await self.call(method, **arguments)
            for item in page[key]:
                yield item
            cursor = page.get("response_metadata", {}).get("next_cursor")
            if not cursor:
                return
            arguments["cursor"] = cursor


def is_temporary(error: BaseException) -> bool:
    """Whether Slack answered with a failure that may well pass."""
    if not isinstance(error, SlackApiError):
        return False
    # No code means that the answer was not Slack's own: a gateway's page, say.
    temporary = (None, *_RATE_LIMITS, *_OUTAGES, *_MIGRATIONS)
    return _code(error) in temporary or error.response.status_code >= 500


def is_of_network(error: BaseException) -> bool:
    """Whether it is what slack_sdk lets through when no whole answer came."""
    # aiohttp is known by name, since only async apps install it.
    is_from_aiohttp = type(error).__module__.startswith("aiohttp.")
    is_standard = isinstance(error, OSError | HTTPException | json.JSONDecodeError)
    is_about_a_file = bool(getattr(error, "filename", None))
    return (is_standard or is_from_aiohttp) and not is_about_a_file


def retry_after(error: BaseException) -> int:
    """The seconds that Slack asked for, or 0 if this is no rate limit."""
    if not isinstance(error, SlackApiError):
        return 0
    if getattr(error.response, "status_code", None) != 429 and _code(error) not in _RATE_LIMITS:
        return 0
    # The sync client gives the header twice, in two letter cases.
    headers = {name.lower(): value for name, value in error.response.headers.items()}
    asked = headers.get("retry-after", "")
    return max(1, int(asked)) if re.fullmatch(r"[0-9]{1,5}", asked) else DEFAULT_RETRY_AFTER_SEC


def cause(error: BaseException) -> str:
    """Name an error for the log. Its own message may quote what someone wrote in Slack."""
    if isinstance(error, SlackApiError):
        return _code(error) or f"status {getattr(error.response, 'status_code', 'unknown')}"
    return type(error).__name__


def _code(error: SlackApiError) -> str | None:
    match getattr(error.response, "data", None):
        case {"error": str(code)} if re.fullmatch(r"\w+", code):
            return code
    return None


def _final(error: Exception) -> Exception:
    """Return what to raise for a failure that repeating the same call would not mend."""
    if not isinstance(error, SlackApiError):
        return error
    code = cause(error)
    if code in _BAD_TOKENS:
        return Misconfigured(f"Slack refuses the bot's token ({code}). Check SLACK_BOT_TOKEN.")
    if code == "invalid_cursor":  # A page's cursor can expire while a rate limit is waited out.
        return Unavailable("Slack has forgotten where a list left off.")
    return Denied(code, error.response.get("needed"))
