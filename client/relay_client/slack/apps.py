"""What the Slack client needs of an app, whether that is Bolt in this process or a server."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from relay_client.errors import RelayError
from relay_client.streams.live import LiveReply, LiveRequest
from relay_client.types import Json

# The longest wait between tries at an app that is down. Whoever restarts it is waiting.
LONGEST_DOWN_WAIT_SEC = 3

# It is called with an envelope, and the number of times that the app may have had it before.
Handle = Callable[[Json, int], Awaitable[object]]


class AppDown(RelayError):
    """The app takes nothing at the moment. Its events wait in order, and use up no tries."""

    def __init__(self, message: str, *, may_have_run: bool) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run  # False only if this try surely never reached the app


class AppFailed(RelayError):
    """The app failed on this one event. The message says how, and holds nothing of the event."""


class SlackApp(Protocol):
    """Either method may raise AppDown. `repeats` is how often the app may have had it before."""

    async def handle(self, envelope: Json, repeats: int) -> None:
        """Take an event that was rebuilt from a bell. Raise to have it tried again."""

    async def respond(self, request: LiveRequest, repeats: int) -> LiveReply | None:
        """Take a live request. None means that it failed. Raise TooLate to leave it undone."""
