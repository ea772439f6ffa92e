"""One request to a receiver, and what its answer means."""

import re
from collections.abc import Callable, Coroutine, Iterable
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import StrEnum
from typing import Any, NamedTuple

from relay.base.bodies import Body
from relay.base.times import DAY, SECOND

TIMEOUT = 15 * SECOND
RESPONSE_BYTES = 512
# More is read than is kept, so that a secret that the cut would halve is still recognised.
READ_BYTES = 2048
_PIECE = 32  # characters. A longer secret is looked for in pieces, since its end may not be read.
_SHORT = 6  # characters. A shorter secret occurs by chance, so it is looked for as a whole word.
_TOKEN = re.compile(rf"""[^\s=;,"']{{{_SHORT},}}""")
_REMOVED = b"[removed]"
LONGEST_RETRY_AFTER = DAY

# These speak of the message. Any other failure may pass, as during a deploy.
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
    """Never the runtime's own words, which can quote the URL."""

    TIMEOUT = "no answer within 15 s"
    UNREACHABLE = "unreachable"


# Sends a webhook without following redirects. It never raises, and returns within TIMEOUT.
Post = Callable[[Webhook], Coroutine[Any, Any, Answer | NoAnswer]]


class Attempt(NamedTuple):
    at: int  # when it ended
    seq: int | None  # None for a test
    status: int | None = None
    error: str | None = None
    duration_ms: int = 0
    response: str | None = None
    retry_at: int = 0  # the earliest that the receiver wants another
    delivery: int | None = None  # the id of the row that it was made for, if it had one
    number: int = 1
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
    pieces = {piece for secret in secrets for part in _parts(secret) for piece in _pieces(part)}
    patterns = "|".join(map(_pattern_for, sorted(pieces, key=len, reverse=True)))
    text = re.sub(f"(?:{patterns})++".encode(), _REMOVED, body) if pieces else body
    if len(body) >= READ_BYTES and _REMOVED in text:  # It may end in a part of a piece.
        text = text[: max(text.rindex(_REMOVED) + len(_REMOVED), len(text) - 6 * 2 * _PIECE)]
    return text[:RESPONSE_BYTES].decode(errors="replace")


def _parts(secret: str) -> set[str]:
    """A receiver may quote a token without what surrounds it, such as Bearer or session=."""
    return {secret, *secret.split()[-1:], *_TOKEN.findall(secret)} - {""}


def _pattern_for(piece: str) -> str:
    pattern = f"{re.escape(piece)}|{_as_escaped(piece)}"
    if len(piece) >= _SHORT:
        return pattern
    return rf"(?:(?<!\w)|(?<=%20))(?:{pattern})(?!\w)"


def _pieces(secret: str) -> list[str]:
    """The last one takes what is left over, so that none is short enough to occur by chance."""
    starts = range(0, max(1, len(secret) - _PIECE + 1), _PIECE)
    return [*(secret[at : at + _PIECE] for at in starts[:-1]), secret[starts[-1] :]]


def _as_escaped(piece: str) -> str:
    """For JSON, HTML or a URL. The groups are atomic, so that no answer makes it backtrack."""

    def spellings(mark: str) -> str:
        code, plain = ord(mark), re.escape(mark)
        numbered = rf"(?i:%{code:02x}|\\u{code:04x}|&#x0*{code:x};|&#0*{code};)"
        return rf"(?>{numbered}|&[a-z]{{2,6}};|\\{plain}|{plain}|\+)"

    return "".join(each if each.isalnum() else spellings(each) for each in piece)


def _asked_wait(retry_after: str, now: int) -> int:
    if re.fullmatch(r"[0-9]+", retry_after):
        return int(min(float(retry_after) * SECOND, LONGEST_RETRY_AFTER))
    try:
        moment = parsedate_to_datetime(retry_after)
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) * SECOND - now
    except (ValueError, OverflowError):
        return 0
