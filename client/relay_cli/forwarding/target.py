"""One request to the server that events are forwarded to, and what its answer means."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import httpx

from relay.base.limits import MAX_LIVE_ANSWER
from relay.deliveries.attempts import REFUSALS
from relay_client import Misconfigured, Unreachable, Webhook
from relay_client.network import NETWORK_ERRORS, USER_AGENT, is_loopback, transport_for

# Longer than any sender waits, since a local server may be compiling, or at a breakpoint.
TIMEOUT_SEC = 60
EXCERPT_BYTES = 200
# This much of an answer is kept. One byte more than the relay passes on shows that it is too long.
BODY_BYTES = MAX_LIVE_ANSWER + 1
BODY_SEC = 1  # to wait for the body, once the status has come

OnSent = Callable[[], Awaitable[object]]


class NotConnected(Unreachable):
    """Nothing of the request was sent."""


class ServerAnswer(NamedTuple):
    status: int
    duration_ms: int
    headers: httpx.Headers
    body: bytes  # as much as came in time

    @property
    def accepted(self) -> bool:
        return 200 <= self.status < 300

    @property
    def refused(self) -> bool:
        return self.status in REFUSALS

    def __str__(self) -> str:
        """Give the status, with where it redirects to or the start of its body."""
        if 300 <= self.status < 400 and "location" in self.headers:
            detail = f"a redirect to {self.headers['location']}, which is not followed"
        else:
            detail = " ".join(self.body[:EXCERPT_BYTES].decode(errors="replace").split())
        return f"{self.status} ({detail})" if detail else str(self.status)


class LocalServer:
    def __init__(self, url: httpx.URL, *, insecure: bool = False) -> None:
        if insecure and not is_loopback(url.host):
            raise Misconfigured(
                "--insecure is only for a server on this machine, such as localhost."
            )
        self.url = url
        self.name = url.netloc.decode()  # The rest of the URL may hold a secret.
        self._http = httpx.AsyncClient(transport=transport_for(str(url), verify=not insecure))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def post(self, webhook: Webhook, on_sent: OnSent | None = None) -> ServerAnswer:
        """`on_sent` is called once the whole request is written, which is before its answer."""
        headers = httpx.Headers({"user-agent": USER_AGENT} | webhook.headers, encoding="utf-8")
        # `build_request` would add httpx's own headers, and any cookies that the target has set.
        request = httpx.Request("POST", self.url, headers=headers, content=webhook.body)
        if self.url.host.rstrip(".").endswith(".localhost"):
            # Many resolvers do not know these names. Host and the certificate's name stay as given.
            request.url = self.url.copy_with(host="localhost")
            request.extensions["sni_hostname"] = self.url.host
        if on_sent:
            request.extensions["trace"] = partial(_trace, on_sent)
        began = time.monotonic()
        try:
            async with asyncio.timeout(TIMEOUT_SEC):
                response = await self._http.send(request, stream=True)
        except (TimeoutError, httpx.TimeoutException):
            raise Unreachable(f"{self.name} did not answer within {TIMEOUT_SEC} s.") from None
        except NETWORK_ERRORS as error:
            cause = str(error).rstrip(".") or type(error).__name__
            is_untrusted = "CERTIFICATE_VERIFY_FAILED" in cause and is_loopback(self.url.host)
            advice = " Add --insecure to skip the check of its certificate." if is_untrusted else ""
            failure = NotConnected if isinstance(error, httpx.ConnectError) else Unreachable
            raise failure(f"Cannot reach {self.name} ({cause}).{advice}") from None
        duration_ms = round((time.monotonic() - began) * 1000)
        try:
            return ServerAnswer(
                response.status_code, duration_ms, response.headers, await _body(response)
            )
        finally:
            await response.aclose()


async def _trace(on_sent: OnSent, step: str, details: object) -> None:
    """httpcore calls this at each step: https://www.encode.io/httpcore/extensions/#trace"""
    if step.endswith(".send_request_body.complete"):
        await on_sent()


async def _body(response: httpx.Response) -> bytes:
    start = b""
    # Read to its end, or a server that is still writing would log a broken pipe.
    with suppress(TimeoutError, *NETWORK_ERRORS):
        async with asyncio.timeout(BODY_SEC):
            async for chunk in response.aiter_raw():
                start += chunk[: BODY_BYTES - len(start)]
    return start
