"""An event from plain text, as `curl -d "Backup done"` sends it. No text is refused."""

import json
from bisect import bisect_left

from relay.base import jsontext, terminal
from relay.base.jsontext import Json
from relay.base.limits import MAX_SUBJECT, MAX_SUMMARY
from relay.sources.api import MAX_DATA_BYTES
from relay.sources.text import one_line

_END_LOOKED_AT = 16 * MAX_SUMMARY  # characters of a long text, from which its summary is made
_LONGEST_WORD = 30  # characters. A summary may start in the middle of a longer word.


def decoded(body: bytes, charset: str) -> str:
    """A byte order mark wins over the charset, as it does in a browser."""
    marked = body.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))
    return body.decode(json.detect_encoding(body) if marked else charset, "replace")


def read(given: object) -> str:
    if not isinstance(given, str):
        raise ValueError("must be a string")
    return terminal.shown(given.encode(errors="replace").decode()).strip()


def fields_of(text: str, kind: str) -> Json:
    first, _, rest = text.partition("\n")
    subject = one_line(first, MAX_SUBJECT) or one_line(text, MAX_SUBJECT) or kind
    summary = _end_of(rest) or _end_of(first) or subject
    # The text goes into `data` only if the subject and the summary leave some of it out.
    is_whole = not text or (first.strip() == subject and rest.strip() in ("", summary))
    return {"subject": subject, "summary": summary, "data": None if is_whole else _as_data(text)}


def _end_of(text: str) -> str:
    """As much of the text's end as fits a summary, since a log ends with its failure."""
    end = one_line(text[-_END_LOOKED_AT:], _END_LOOKED_AT)
    if len(end) <= MAX_SUMMARY:
        return end
    end = end[-(MAX_SUMMARY - 1) :]
    part_of_a_word, _, whole_words = end.partition(" ")
    return f"…{whole_words if len(part_of_a_word) < _LONGEST_WORD else end}"


def _as_data(text: str) -> Json:
    """The whole text if `data` can hold it, or else the longest end of it that fits."""

    def fits(data: Json) -> bool:
        return len(jsontext.dump(data).encode()) <= MAX_DATA_BYTES

    if fits(whole := {"text": text}):
        return whole
    start = bisect_left(
        range(len(text)), True, key=lambda at: fits({"text": text[at:], "cut": True})
    )
    return {"text": text[start:], "cut": True}
