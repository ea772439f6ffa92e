"""The named failures. Actions raise them; each endpoint only renders them.

Failure
├── Invalid            400
│   └── OAuthRefusal   400, or 401 for an unknown client
├── Unauthorized       401
├── Forbidden          403
├── NotFound           404
├── MethodNotAllowed   405
├── Conflict           409
├── Gone               410
├── TooLarge           413
├── UpgradeRequired    426
├── TooManyRequests    429
├── Internal           500
├── NotConfigured      503
└── Unavailable        503
"""

import logging
import math
import traceback
from collections.abc import Iterable
from enum import StrEnum
from typing import ClassVar

log = logging.getLogger("relay")


class Failure(Exception):
    code: ClassVar[str]
    status: int

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.field = field

    def describe(self) -> dict[str, object]:
        described: dict[str, object] = {"error": self.code, "message": self.message}
        if self.field is not None:
            described["field"] = self.field
        return described

    def headers(self) -> dict[str, str]:
        return {}


class Invalid(Failure):
    code, status = "invalid", 400


class OAuthError(StrEnum):
    """The codes of RFC 6749, 7591 and 8707 that relay gives."""

    REQUEST = "invalid_request"
    CLIENT = "invalid_client"
    GRANT = "invalid_grant"
    GRANT_TYPE = "unsupported_grant_type"
    TARGET = "invalid_target"
    REDIRECT_URI = "invalid_redirect_uri"
    CLIENT_METADATA = "invalid_client_metadata"


class OAuthRefusal(Invalid):
    def __init__(self, error: OAuthError, message: str) -> None:
        super().__init__(message)
        self.error = error
        if error is OAuthError.CLIENT:
            self.status = 401

    def describe(self) -> dict[str, object]:
        return {"error": self.error.value, "error_description": self.message}


class Unauthorized(Failure):
    code, status = "unauthorized", 401
    challenge = "Bearer"

    def headers(self) -> dict[str, str]:
        return {"www-authenticate": self.challenge}


class Forbidden(Failure):
    code, status = "forbidden", 403


class NotFound(Failure):
    code, status = "not_found", 404


class MethodNotAllowed(Failure):
    code, status = "method_not_allowed", 405

    def __init__(self, allowed: Iterable[str]) -> None:
        self.allowed = ", ".join(allowed)
        super().__init__(f"This path takes only {self.allowed}.")

    def headers(self) -> dict[str, str]:
        return {"allow": self.allowed}


class Conflict(Failure):
    code, status = "conflict", 409


class Gone(Failure):
    code, status = "gone", 410


class TooLarge(Failure):
    code, status = "too_large", 413

    def __init__(self, limit: int) -> None:
        super().__init__(f"The body is over {limit // 1024} KiB.", field="body")


class UpgradeRequired(Failure):
    code, status = "upgrade_required", 426

    def headers(self) -> dict[str, str]:
        return {"upgrade": "websocket"}


class TooManyRequests(Failure):
    code, status = "too_many_requests", 429

    def __init__(self, message: str, *, wait_ms: int) -> None:
        super().__init__(message)
        self.wait_ms = wait_ms

    def describe(self) -> dict[str, object]:
        return {**super().describe(), "retry_after_ms": self.wait_ms}

    def headers(self) -> dict[str, str]:
        return {"retry-after": str(math.ceil(self.wait_ms / 1000))}


class Internal(Failure):
    code, status = "internal", 500


class NotConfigured(Failure):
    code, status = "not_configured", 503


class Unavailable(Failure):
    code, status = "unavailable", 503

    def headers(self) -> dict[str, str]:
        return {"retry-after": "5"}


def failure_named(code: str, message: str) -> Failure:
    """A failure that the object told the Worker of."""
    kinds = {kind.code: kind for kind in (NotConfigured, Internal)}
    return kinds.get(code, Unavailable)(message)


def as_failure(error: Exception) -> Failure:
    """What to tell the caller about `error`. One that has no name is a bug, and is logged."""
    if isinstance(error, Failure):
        return error
    # An exception's message can quote a request, so only its type and place are logged.
    log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return Internal("This failed because of a bug in relay, which was logged. Try again.")
