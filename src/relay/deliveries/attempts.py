"""One request to a receiver, and what its answer means."""

import re
from collections.abc import Callable, Coroutine, Iterable
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import StrEnum
from typing import Any, NamedTuple

from relay import __version__
from relay.base.bodies import Body
from relay.base.times import DAY, SECOND
from relay.deliveries.redaction import redact

USER_AGENT = f"relay/{__version__}"
TIMEOUT = 15 * SECOND
RESPONSE_BYTES = 512  # of a failure's answer are kept for an admin to read
# More is read than is kept, so that a secret that the cut would halve is still recognised.
READ_BYTES = 2048
LONGEST_RETRY_AFTER = DAY

# These say that the message itself is wrong, so sending it again would not help.
# Any other failure may pass, as it does after a deploy.
REFUSALS = (400, 413, 415, 422)
NOT_FOUND, GONE, TOO_MANY = 404, 410, 429


class Webhook(NamedTuple):
    url: str
    headers: dict[str, str]
    body: str | Body


class Answer(NamedTuple):
    status: int
    retry_after: str = ""
    body: bytes = b""  # of a failure: as much as came in time, up to READ_BYTES


class NoAnswer(StrEnum):
    """Why no answer came. The runtime's own words are never kept, since they can quote the URL."""

    TIMEOUT = "no answer within 15 s"
    UNREACHABLE = "unreachable"


# Sends a webhook without following redirects. It never raises, and returns within TIMEOUT.
Post = Callable[[Webhook], Coroutine[Any, Any, Answer | NoAnswer]]


class Attempt(NamedTuple):
    """The outcome of one request. It is stored as a JSON list, so its fields keep their order."""

    at: int  # when it ended
    seq: int | None  # of the entry that was sent, or None for a test
    status: int | None = None
    error: str | None = None
    duration_ms: int = 0
    response: str | None = None
    retry_at: int = 0  # the earliest that the receiver wants another
    delivery: int | None = None  # the id of the row that it was made for, if it had one
    number: int = 1  # among the attempts for its entry
    unsendable: bool = False  # No request was made, and none ever can be.


def judge(
    answer: Answer | NoAnswer, seq: int | None, began: int, now: int, secrets: Iterable[str]
) -> Attempt:
    if isinstance(answer, NoAnswer):
        return Attempt(now, seq, None, answer.value, now - began)
    if 200 <= answer.status < 300:
        return Attempt(now, seq, answer.status, None, now - began)
    retry_at = now + min(_asked_wait(answer.retry_after.strip(), now), LONGEST_RETRY_AFTER)
    error, response = f"HTTP {answer.status}", _excerpt(answer.body, secrets)
    return Attempt(now, seq, answer.status, error, now - began, response, retry_at)


def _excerpt(body: bytes, secrets: Iterable[str]) -> str | None:
    if not body:
        return None
    text = redact(body, secrets, is_cut_short=len(body) >= READ_BYTES)
    return text[:RESPONSE_BYTES].decode(errors="replace")


def _asked_wait(retry_after: str, now: int) -> int:
    """The wait in a Retry-After header, which gives either seconds or a date."""
    if re.fullmatch(r"[0-9]+", retry_after):
        return int(min(float(retry_after) * SECOND, LONGEST_RETRY_AFTER))
    try:
        moment = parsedate_to_datetime(retry_after)
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) * SECOND - now
    except (ValueError, OverflowError):
        return 0
