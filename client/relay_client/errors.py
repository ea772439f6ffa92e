"""What the client raises. Each message is one sentence or two, with the next step.

RelayError
├── Misconfigured   the caller's own arguments, settings or files
├── Unreachable     no answer, or none that a relay would give
└── Refused         the relay said no
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

CLOSED = "This Relay is closed."
TOO_OLD_FOR_SLACK = "The relay is too old for this Slack client. Upgrade it to 0.5.0 or later."


class RelayError(Exception):
    """The base of all that the library raises. `str(error)` is fit to show to a person."""

    retry_after_ms: int | None = None  # how long the other side asked to be left alone

    def __reduce__(self) -> tuple[object, ...]:
        # By default it would be rebuilt from its message, which is not what `Refused` takes.
        return _rebuilt, (type(self), self.args), vars(self)


class Misconfigured(RelayError):
    """An argument, a setting or a file of the caller's own is wrong. Trying again cannot help."""


class Unreachable(RelayError):
    """No answer came, or none that a relay would give. The call may still have taken effect."""


class Refused(RelayError):
    """The relay, or something in front of it, answered with an error.

    `status` is the HTTP status. `code` is the relay's name for the error, such as `not_found`, and
    is None if the answer was not the relay's own. `field` names the argument at fault, if any.
    """

    def __init__(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        failure, headers = _failure_in(body), headers or {}
        super().__init__(failure.get("message") or _describe(status, headers.get("location")))
        self.status = status
        self.code: str | None = failure.get("error")
        self.field: str | None = failure.get("field")
        self.retry_after_ms = failure.get("retry_after_ms")
        seconds = headers.get("retry-after", "")
        if self.retry_after_ms is None and re.fullmatch(r"[0-9]{1,9}", seconds):
            self.retry_after_ms = int(seconds) * 1000

    @property
    def is_temporary(self) -> bool:
        """Whether the same call may work later."""
        return self.status in (408, 429) or self.status >= 500

    def advise(self, sentence: str) -> None:
        """Add a next step to the message."""
        self.args = (f"{self} {sentence}",)


def _rebuilt(kind: type[RelayError], args: tuple[object, ...]) -> RelayError:
    return kind.__new__(kind, *args)


def _failure_in(body: bytes) -> dict[str, Any]:
    """Return the relay's description of an error, or {} for another body, such as a proxy's."""
    with suppress(ValueError):
        match json.loads(body):
            case {"error": str(), "message": str()} as failure:
                return dict(failure)
    return {}


def _describe(status: int, location: str | None) -> str:
    if location and 300 <= status < 400:
        # Following it would take the credential elsewhere, or turn a post into a GET.
        target = location.partition("?")[0]
        return f"The URL redirects ({status}) to {target}. Give the relay's own URL instead."
    if status == 429 or status >= 500:
        return f"Something in front of the relay answered {status}."
    return f"The server answered {status}, and not as a relay does. Check the URL."
