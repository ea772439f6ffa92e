"""Running a command against its relay, with the credential that suits it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal, TypeVar

from relay_cli.output import say
from relay_cli.target import Target
from relay_client import Misconfigured, Refused, Relay, RelayError
from relay_client.types import Subscription

T = TypeVar("T")
# When a command signs as the app in RELAY_APP and RELAY_KEY:
# - "first": unless it is given --token or a profile.
# - "last": only if it has no token, or only the default profile's.
Signs = Literal["first", "last", "never"]

LONG_WAIT_MS = 30_000  # Only the daily budget asks a client to wait for longer.
ADVICE_WAIT_SEC = 3
# Only these words tell a call that the relay lacks from a record that it lacks.
NO_SUCH_PATH = "nothing at this path"


def talk(
    target: Target,
    command: Callable[[Relay], Awaitable[T]],
    *,
    admin: bool = False,
    signs: Signs | None = None,
    read_only: bool = False,
) -> T:
    """Run `command` against the target, and add advice to a refusal of its credential.

    With `admin`, RELAY_ADMIN_TOKEN is preferred to the other tokens, and by default the command
    does not sign as an app. Unless it is `read_only`, the relay is first named on stderr.
    """
    if signs is None:
        signs = "never" if admin else "last"
    relay = _relay_at(target, admin=admin, signs=signs)
    if not read_only:
        name_relay(target)
    try:
        return asyncio.run(_run(command, relay))
    except Refused as refusal:
        if refusal.code == "invalid":
            raise Misconfigured(str(refusal)) from None
        if refusal.code == "not_found" and NO_SUCH_PATH in str(refusal):
            refusal.advise("The relay may be older than this command. `relay doctor` checks that.")
        if refusal.code == "unauthorized":
            if relay.app:
                refusal.advise("Check RELAY_APP and RELAY_KEY.")
            elif credential := target.credential(admin=admin):
                refusal.advise(f"The token came from {credential.origin}.")
            else:
                raise target.missing_credential(admin=admin) from None
        raise


def name_relay(target: Target) -> None:
    """Say which relay is about to be changed, since flags, variables and files can each pick it."""
    say(f"Relay: {target.host}, from {target.url_from}.")


async def warn_of_unknown(relay: Relay, sources: list[str] | None) -> None:
    """Name the sources that may be typos. This is only advice, so it is brief and never fails."""
    if not sources:
        return
    with suppress(RelayError, TimeoutError):
        async with asyncio.timeout(ADVICE_WAIT_SEC):
            for unknown in (await relay.find_unknown_sources(sources))["unknown"]:
                say(unknown["message"])


async def _run(command: Callable[[Relay], Awaitable[T]], relay: Relay) -> T:
    async with relay:
        return await command(relay)


def _relay_at(target: Target, *, admin: bool, signs: Signs) -> Relay:
    app, key = target.app_credentials()
    if signs == "first" and (app or key) and not target.given_token:
        if not (app and key):
            raise Misconfigured(
                "To sign as an app, set both RELAY_APP and RELAY_KEY. Or give --token."
            )
        return Relay(target.url, app=app, key=key, on_retry=_RetryNotices().report)
    if signs == "last" and app and key and not target.credential(admin=admin, saved=False):
        return Relay(target.url, app=app, key=key, on_retry=_RetryNotices().report)
    return Relay(target.url, target.token(admin=admin), on_retry=_RetryNotices().report)


class _RetryNotices:
    def __init__(self) -> None:
        self._announced_until = datetime.now()

    def report(self, error: RelayError) -> None:
        """A wait until midnight is announced once, though the relay is asked again meanwhile."""
        wait_ms = error.retry_after_ms or 0
        if wait_ms <= LONG_WAIT_MS:
            say(f"{error} Retrying.")
        elif datetime.now() >= self._announced_until:
            # Half a minute more rounds the time that is shown to the nearest minute.
            until = datetime.now() + timedelta(milliseconds=wait_ms, seconds=30)
            self._announced_until = until
            say(f"{error}\nWaiting until {until:%H:%M} local time. Or run this again then.")


async def find_subscription(relay: Relay, sid: int) -> Subscription:
    if found := await relay.find_subscription(sid):
        return found
    raise RelayError(f"There is no subscription {sid}. `relay subscriptions` lists them.")
