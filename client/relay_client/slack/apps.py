"""The last step, which is all that differs between a Bolt app in this process and a server."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from relay_client.errors import RelayError
from relay_client.streams.live import LiveReply, LiveRequest
from relay_client.types import Json

# Between tries while an app is down. It is short, since someone who restarts an app is waiting.
LONGEST_DOWN_WAIT_SEC = 3

# Given an envelope, and how many times the app may have been given it before.
Handle = Callable[[Json, int], Awaitable[object]]


class AppDown(RelayError):
    """The app takes nothing at the moment. Its events wait in order, and use up no tries."""

    def __init__(self, message: str, *, may_have_run: bool) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run


class AppFailed(RelayError):
    """The app failed on this one event. The message says how, and holds nothing of the event."""


class SlackApp(Protocol):
    """Either method may raise AppDown. `repeats` is how often the app may have had it before."""

    async def handle(self, envelope: Json, repeats: int) -> None:
        """Take an event that was rebuilt from a bell. Raise to have it tried again."""

    async def respond(self, request: LiveRequest, repeats: int) -> LiveReply | None:
        """Take a live request. None means that it failed. Raise TooLate to leave it undone."""
