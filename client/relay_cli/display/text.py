"""Other people's text, made safe for a terminal."""

import json
import re
from collections.abc import Mapping
from typing import Any

from rich.text import Text

Record = Mapping[str, Any]  # any answer of the API

# Control characters, which start escape codes; line separators; the marks that reverse the
# direction of text; and lone surrogates, which UTF-8 cannot encode.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: object) -> str:
    """The value as one line, with a replacement mark for each unsafe character."""
    return "" if value is None else _UNSAFE.sub("\ufffd", str(value))


def plain_lines(content: bytes) -> str:
    """Any bytes as text that keeps its lines and tabs."""
    text = content.decode(errors="replace").replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: found[0] if found[0] in "\n\t" else "\ufffd", text)


def cell(value: object) -> Text:
    """`plain` as a Text, so that Rich does not read it as markup."""
    return Text(plain(value))


def safe_json(value: object, indent: int | None = None) -> str:
    """JSON of the same value, with an escape for each character that could act on a terminal."""
    text = json.dumps(
        value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":")
    )
    # JSON has escaped the newlines within strings, so any that are left belong to the indentation.
    return _UNSAFE.sub(lambda found: "\n" if found[0] == "\n" else f"\\u{ord(found[0]):04x}", text)
