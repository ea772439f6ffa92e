"""An event from plain text, as `curl -d "Backup done"` sends it. No text is refused."""

import json
from bisect import bisect_left

from relay.base import jsontext, terminal
from relay.base.jsontext import Json
from relay.base.limits import MAX_SUBJECT, MAX_SUMMARY
from relay.sources.api import MAX_DATA_BYTES
from relay.sources.text import one_line

_END_LOOKED_AT, _LONGEST_WORD = 16 * MAX_SUMMARY, 30  # characters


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
    said_it_all = not text or (first.strip(), rest.strip() or summary) == (subject, summary)
    return {"subject": subject, "summary": summary, "data": None if said_it_all else _as_data(text)}


def _end_of(text: str) -> str:
    """A log's failure is at its end."""
    end = one_line(text[-_END_LOOKED_AT:], _END_LOOKED_AT)
    if len(end) <= MAX_SUMMARY:
        return end
    end = end[-(MAX_SUMMARY - 1) :]
    part_of_a_word, _, whole_words = end.partition(" ")
    return f"…{whole_words if len(part_of_a_word) < _LONGEST_WORD else end}"


def _as_data(text: str) -> Json:
    """Of a log, it is the end that matters."""

    def fits(data: Json) -> bool:
        return len(jsontext.dump(data).encode()) <= MAX_DATA_BYTES

    if fits(whole := {"text": text}):
        return whole
    start = bisect_left(
        range(len(text)), True, key=lambda at: fits({"text": text[at:], "cut": True})
    )
    return {"text": text[start:], "cut": True}
