"""A monitor's fields, and what a ping says. The paths are those of healthchecks.io."""

import codecs
import re
from enum import Enum
from typing import NamedTuple

from relay.base import terminal
from relay.base.bodies import Body, SmallBody
from relay.base.errors import Failure, Invalid, TooLarge
from relay.base.fields import text, whole
from relay.base.limits import KEPT_OUTPUT
from relay.sources import media_types, plain_text

# A ping key's nonce need only differ from the monitor's earlier ones. The MAC makes it unguessable.
NONCE_BYTES = 6

_ID = re.compile("[a-z0-9_-]+")
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _read_id(typed: str) -> str:
    tidy = typed.strip().lower()
    if not _ID.fullmatch(tidy):
        raise ValueError("must be letters, digits, hyphens and underscores")
    return tidy


MONITOR_ID = text("id", 64, _read_id).about("The monitor's id, such as backup.")
FAILURES = (
    whole("failures", 1, 1000).optional().about("How many in a row make it down. 1 by default.")
)


class PingKind(Enum):
    SUCCESS = ""
    FAILURE = "fail"
    START = "start"
    LOG = "log"


class Ping(NamedTuple):
    kind: PingKind
    exit_status: int | None = None  # of a failure


def read_ping(last_segment: str) -> Ping:
    word = last_segment.lower()
    if re.fullmatch("[0-9]{1,3}", word) and int(word) <= 255:
        return Ping(PingKind.FAILURE, int(word)) if int(word) else Ping(PingKind.SUCCESS)
    try:
        return Ping(PingKind(word))
    except ValueError:
        raise Invalid(
            "After a ping URL can come /start, /fail, /log, or an exit status from 0 to 255."
        ) from None


def in_place_of_output(failure: Failure) -> Body:
    """A body that says why the job's own could not be read."""
    note = f"relay kept none of this output. {failure.message}"
    if isinstance(failure, TooLarge):
        note += f" Send only its end, as `tail -c {KEPT_OUTPUT}` gives it."
    # The mark makes it read as UTF-8, whatever charset the request declares.
    return SmallBody(codecs.BOM_UTF8 + note.encode())


def output_in(body: Body, content_type: str) -> str:
    """The end of a ping's body, as a terminal would have shown it. No text is refused."""
    try:
        charset = media_types.charset(content_type)
    except Invalid:
        charset = "utf-8"
    end = body.end(KEPT_OUTPUT)
    if body.size > KEPT_OUTPUT and (start := body.start()).startswith(_UTF_16_MARKS):
        end = start[:2] + end  # PowerShell writes UTF-16, and only the first two bytes say so.
    # Escape sequences that move the cursor can make the text longer, so it is cut again.
    return terminal.shown(plain_text.decoded(end, charset)).rstrip()[-KEPT_OUTPUT:]
