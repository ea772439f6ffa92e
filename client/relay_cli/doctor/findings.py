"""What a check can find."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    NOT_CONFIGURED = "not_configured"  # the relay has this feature turned off
    NOT_TRIED = "not_tried"  # it may work, but it needs a credential or a newer relay


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str


class Skipped(Exception):
    """Raised by a check that cannot run, with the reason."""

    def __init__(self, detail: str, status: Status = Status.NOT_TRIED) -> None:
        super().__init__(detail)
        self.status = status
