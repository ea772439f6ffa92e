"""Telling a monitor that its job began or ended, with its ping URL and no token."""

import httpx

from relay.base.limits import KEPT_OUTPUT
from relay_client.endpoint import Endpoint
from relay_client.errors import Misconfigured, Refused
from relay_client.network import NETWORK_ERRORS, USER_AGENT, http_url, transport_for
from relay_client.session import DEFAULT_TIMEOUT_SEC

__all__ = ["PingUrl"]


class PingUrl:
    """The URL is a secret, so no error shows more of it than its host.

    Each ping is one try, and raises Refused or Unreachable.
    """

    def __init__(self, url: str) -> None:
        parsed = http_url(url)
        key_and_id = parsed.path.split("/ping/")[-1].strip("/") if parsed else ""
        if parsed is None or key_and_id.count("/") != 1:
            raise Misconfigured("A ping URL must look like https://relay.example.com/ping/KEY/ID.")
        self._url = parsed.copy_with(path=parsed.path.rstrip("/"))
        self._relay = Endpoint(f"{parsed.scheme}://{parsed.netloc.decode()}")

    @property
    def monitor_id(self) -> str:
        return self._url.path.rpartition("/")[2]

    async def start(self) -> None:
        """Say that a run began, which gives its duration."""
        await self._send("start", b"")

    async def finish(self, exit_status: int = 0, output: bytes = b"") -> None:
        """Say that a run ended: well with 0, or badly with 1 to 255."""
        if not 0 <= exit_status <= 255:
            raise Misconfigured(f"An exit status is from 0 to 255, and not {exit_status}.")
        await self._send(str(exit_status), output[-KEPT_OUTPUT:])

    async def _send(self, suffix: str, body: bytes) -> None:
        url = self._url.copy_with(path=f"{self._url.path}/{suffix}")
        headers = {"user-agent": USER_AGENT, "content-type": "text/plain"}
        transport = transport_for(self._relay.url)
        try:
            async with httpx.AsyncClient(transport=transport, timeout=DEFAULT_TIMEOUT_SEC) as http:
                response = await http.post(url, content=body, headers=headers)
        except NETWORK_ERRORS as error:
            raise self._relay.unreachable(error) from None
        if not response.is_success:
            raise _refusal(response)


def _refusal(response: httpx.Response) -> Refused:
    # Only this header is passed on, since a redirect's location would quote the URL.
    wait = {"retry-after": response.headers.get("retry-after", "")}
    refusal = Refused(response.status_code, response.content, wait)
    if refusal.status == 404:
        refusal.args = ("No monitor has this ping URL. It may have been rotated or removed.",)
    return refusal
