"""An event's fields, and the rule for each."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from relay.base import jsontext
from relay.base.conditions import MAX_CONDITION, MAX_CONDITIONS, Condition, parse_condition
from relay.base.fields import Field, line, matching, several, text
from relay.base.limits import MAX_SUBJECT, MAX_SUMMARY
from relay.base.records import OWN_SOURCE, SLACK_SOURCE
from relay.base.times import parse_time

RESERVED_SOURCES = (OWN_SOURCE, SLACK_SOURCE)
MAX_KIND, MAX_LINK, MAX_DEDUPE = 64, 512, 200
MAX_DATA_BYTES = 16 * 1024
MAX_DATA_DEPTH = 32

# Browsers drop or reinterpret these, so a link that held one would not lead where it says.
_NOT_IN_A_LINK = re.compile(r"[\s\\\x00-\x1f\x7f-\x9f]")


def identifier(name: str) -> Field:
    """The rule for a source, which is also the rule for an app's or a person's id."""
    return matching(name, 32, "[a-z0-9-]+", "lowercase letters, digits and hyphens")


def read_link(link: str) -> str:
    link = link.strip()
    try:
        parts = urlsplit(link)
        absolute = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        absolute = False
    if not absolute or _NOT_IN_A_LINK.search(link):
        raise ValueError("must be an absolute http or https URL, without spaces")
    return link


def _read_data(data: object) -> object:
    if not isinstance(data, dict):
        raise ValueError("must be a JSON object")
    try:
        encoded = jsontext.dump(data)
        size = len(encoded.encode())
    except UnicodeEncodeError:
        raise ValueError("holds half of a surrogate pair, which is not text") from None
    except ValueError:
        raise ValueError("holds a decimal number too large for a double") from None
    if size > MAX_DATA_BYTES:
        raise ValueError(f"must be at most {MAX_DATA_BYTES} bytes as compact JSON, not {size}")
    if jsontext.nests_deeper(encoded, MAX_DATA_DEPTH):
        raise ValueError(f"must nest at most {MAX_DATA_DEPTH} levels deep")
    return data


def read_where(given: object) -> tuple[Condition, ...]:
    conditions = [given] if isinstance(given, str) else given
    if not isinstance(conditions, list) or not all(isinstance(each, str) for each in conditions):
        raise ValueError('must be a list of strings, such as ["ref=refs/heads/main"]')
    if len(conditions) > MAX_CONDITIONS:
        raise ValueError(f"must have at most {MAX_CONDITIONS} conditions, not {len(conditions)}")
    parsed = {parse_condition(str(_CONDITION.read(each))) for each in conditions}
    return tuple(sorted(parsed))


_CONDITION = text("where", MAX_CONDITION)

KIND = matching(
    "kind",
    MAX_KIND,
    r"[a-z0-9_-]+(\.[a-z0-9_-]+)*",
    "dotted segments of lowercase letters, digits, _ and -, such as order.placed",
)

SCOPE_SOURCES = replace(several(identifier("source"), least=0), name="sources").optional()
SOURCE_FILTER = (
    several(identifier("source")).optional().about("Only events from these sources, with commas.")
)
KIND_FILTER = (
    several(KIND, 10)
    .optional()
    .about(
        "Only these kinds, with commas, and those under them: "
        "order matches order.placed, but not orders.x."
    )
)
Q = (
    text("q", 200)
    .optional()
    .about("Words that must all occur in the subject, summary, source, kind or data.text.")
)
WHERE = (
    Field(
        "where",
        {"type": "array", "items": _CONDITION.schema, "maxItems": MAX_CONDITIONS},
        read_where,
    )
    .optional()
    .about(
        "Conditions that must all hold, on the fields of data or of a webhook's JSON payload: "
        "a.0.b=x, a=x,y (either), a=x* (starts so), a=* (is there), a!=x."
    )
)

POSTED_FIELDS = (
    identifier("source").optional().about("Who it is from. An app or agent may leave it out."),
    KIND.about("What happened, such as order.placed."),
    line("subject", MAX_SUBJECT).about("What it happened to, in one line."),
    line("summary", MAX_SUMMARY).about("One sentence for a person to read."),
    text("link", MAX_LINK, read_link).optional().about("An http or https URL with more."),
    Field("data", {"type": "object", "additionalProperties": True}, _read_data)
    .optional()
    .about("Any JSON object, up to 16 KiB and 32 levels."),
    text("occurred_at", 64, parse_time)
    .optional()
    .about("ISO 8601 with Z or an offset. Defaults to now."),
    text("dedupe", MAX_DEDUPE)
    .optional()
    .about("Unique per source. Posting it again returns the first event and changes nothing."),
)
