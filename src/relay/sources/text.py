"""Makes any text fit a headline, where refusing it would lose it."""

import re

from relay.base.terminal import ESCAPE_SEQUENCE

_NOT_IN_A_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029 ]+")


def one_line(text: str, longest: int) -> str:
    # Only the start is looked at, which bounds the work. Encoding it replaces any lone surrogate.
    start = text.lstrip()[: 16 * longest].encode(errors="replace").decode()
    line = _NOT_IN_A_LINE.sub(" ", ESCAPE_SEQUENCE.sub("", start)).strip()
    return line if len(line) <= longest else f"{line[: longest - 1]}…"
