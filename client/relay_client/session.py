"""HTTP to one relay: sending a request, and trying it again when that is safe."""

import asyncio
import json
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any

import httpx

from relay_client.endpoint import Endpoint, new_message_id
from relay_client.errors import CLOSED, Misconfigured, Refused, RelayError
from relay_client.network import NETWORK_ERRORS, transport_for
from relay_client.retrying import Backoff

Timeout = float | httpx.Timeout | None
OnRetry = Callable[[RelayError], object]

DEFAULT_TIMEOUT_SEC = 30
FIRST_WAIT_SEC, LONGEST_WAIT_SEC = 0.5, 8
# A rate limit is waited out. A longer wait means that the daily budget is spent.
LONGEST_RATE_LIMIT_MS, RATE_LIMIT_TRIES = 5000, 10
# Through an outage, as in the served clients: six tries in about 15 s.
LONGEST_OUTAGE_MS, OUTAGE_TRIES = 30_000, 6


class Patience(IntEnum):
    """What a call waits out before it raises. Each includes those before it."""

    NONE = 0
    RATE_LIMITS = 1
    OUTAGES = 2  # only for a call that is safe to repeat
    BUDGET = 3  # for a step of long work, which can then take until midnight UTC


class Session:
    """The connections to one relay, and its credential."""

    def __init__(
        self,
        endpoint: Endpoint,
        timeout: Timeout = DEFAULT_TIMEOUT_SEC,
        transport: httpx.AsyncBaseTransport | None = None,
        on_retry: OnRetry | None = None,
    ) -> None:
        self.endpoint = endpoint
        self.on_retry = on_retry or (lambda error: None)
        self.has_own_transport = transport is not None
        self.http = httpx.AsyncClient(
            transport=transport or transport_for(endpoint.url), timeout=timeout
        )
        self.streaming: set[asyncio.Task[None]] = set()  # Each open stream's task ends with this.

    async def aclose(self) -> None:
        await self.http.aclose()
        for task in tuple(self.streaming):
            await self.end_stream(task)

    async def end_stream(self, task: asyncio.Task[None]) -> None:
        if not task.cancelling():  # A second cancellation would leave its socket half closed.
            task.cancel()
        await asyncio.wait([task])
        self.streaming.discard(task)

    def require_open(self) -> None:
        if self.http.is_closed:
            raise Misconfigured(CLOSED)

    async def call(
        self,
        method: str,
        path: str,
        fields: Mapping[str, Any],
        patience: Patience = Patience.RATE_LIMITS,
        *,
        text: str | None = None,
        held_sec: float = 0,
    ) -> Any:
        """As `request`, and returns the answer's JSON object."""
        response = await self.request(method, path, fields, patience, text=text, held_sec=held_sec)
        try:
            return {} if response.status_code == 204 else dict(response.json())
        except (ValueError, TypeError):
            raise Refused(response.status_code, b"") from None

    async def request(
        self,
        method: str,
        path: str,
        fields: Mapping[str, Any],
        patience: Patience = Patience.RATE_LIMITS,
        *,
        text: str | None = None,
        held_sec: float = 0,
    ) -> httpx.Response:
        """Send a request, and try it again as far as `patience` allows.

        The fields are the JSON body of a POST, PUT or PATCH. For another method, or if `text` is
        the body, they are the query. Those that are None are left out.
        """
        given = {name: value for name, value in fields.items() if value is not None}
        if text is None and method in ("POST", "PUT", "PATCH"):
            target, body, headers = path, json.dumps(given).encode(), {}
        else:
            target = f"{path}?{httpx.QueryParams(given)}" if given else path
            body = (text or "").encode()
            headers = {} if text is None else {"content-type": "text/plain; charset=utf-8"}

        message_id = new_message_id()  # the same on each try, so that relay can tell a repeat
        backoff = Backoff(FIRST_WAIT_SEC, LONGEST_WAIT_SEC)
        while True:
            try:
                return await self.send(method, target, body, headers, message_id, held_sec)
            except RelayError as error:
                if not _waits_out(error, patience, tries=backoff.failures + 1):
                    raise
                if not _is_rate_limit(error):
                    self.on_retry(error)
                await asyncio.sleep(backoff.next_wait(error))

    async def send(
        self,
        method: str,
        target: str,
        body: bytes,
        headers: Mapping[str, str],
        message_id: str | None = None,
        held_sec: float = 0,
    ) -> httpx.Response:
        """Try once, and raise unless it gets a 2xx. The relay may wait `held_sec` to answer."""
        self.require_open()
        if not target.startswith("/"):  # It would run on from the host's name, and name another.
            raise Misconfigured(f"A path starts with a slash, as in /api/me, and not {target!r}.")
        url = httpx.URL(self.endpoint.url + target)
        own = self.endpoint.headers(method, url, body, message_id)
        timeout = httpx.Timeout(self.http.timeout)
        if timeout.read:
            timeout.read += held_sec
        try:
            response = await self.http.request(
                method,
                url,
                headers={"content-type": "application/json", **own, **headers},
                content=body,
                timeout=timeout,
            )
        except NETWORK_ERRORS as error:
            raise self.endpoint.unreachable(error) from None
        if not response.is_success:
            raise self.endpoint.refused(response.status_code, response.content, response.headers)
        return response


def _waits_out(error: RelayError, patience: Patience, tries: int) -> bool:
    if patience is Patience.BUDGET and _asks_to_wait(error):
        return True
    if _is_rate_limit(error):
        return patience >= Patience.RATE_LIMITS and tries < RATE_LIMIT_TRIES
    if isinstance(error, Refused) and (not error.is_temporary or error.code == "not_configured"):
        return False
    ends_soon = (error.retry_after_ms or 0) <= LONGEST_OUTAGE_MS
    return patience >= Patience.OUTAGES and ends_soon and tries < OUTAGE_TRIES


def _asks_to_wait(error: RelayError) -> bool:
    return isinstance(error, Refused) and error.status == 429 and error.retry_after_ms is not None


def _is_rate_limit(error: RelayError) -> bool:
    return _asks_to_wait(error) and (error.retry_after_ms or 0) <= LONGEST_RATE_LIMIT_MS
