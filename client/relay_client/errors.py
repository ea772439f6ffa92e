"""What the client raises. Each message is one sentence or two, with the next step.

RelayError
├── Misconfigured   the caller's own arguments, settings or files
├── Unreachable     no answer, or none that a relay would give
└── Refused         the relay said no
"""

import json


class RelayError(Exception):
    pass


class Misconfigured(RelayError):
    pass


class Unreachable(RelayError):
    pass


class Refused(RelayError):
    def __init__(self, status: int, body: bytes) -> None:
        try:
            failure = dict(json.loads(body))
        except (ValueError, TypeError):
            failure = {}
        fallback = f"The server answered {status}, and not as a relay does. Check the URL."
        super().__init__(failure.get("message", fallback))
        self.status = status
        self.code: str | None = failure.get("error")
        self.field: str | None = failure.get("field")
        self.retry_after_ms: int | None = failure.get("retry_after_ms")
