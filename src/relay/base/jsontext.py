"""JSON as the standard has it, which is stricter than `json.loads`."""

import json
import re
from itertools import accumulate
from typing import Any, NoReturn

from relay.base.errors import Invalid

Json = dict[str, Any]

# The parser recurses, and overflowing WebAssembly's stack ends the whole interpreter.
MAX_DEPTH = 128

_ESCAPE = re.compile(r"\\.")
_BRACKET = re.compile(r"[\[\]{}]")


def _refuse_constant(name: str) -> NoReturn:
    raise json.JSONDecodeError(f"{name} is no JSON number", "", 0)


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode
dump = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def nests_deeper(text: str, limit: int) -> bool:
    if text.count("[") + text.count("{") <= limit:
        return False
    outside_strings = "".join(_ESCAPE.sub("", text).split('"')[::2])
    steps = (1 if bracket in "[{" else -1 for bracket in _BRACKET.findall(outside_strings))
    return any(depth > limit for depth in accumulate(steps))


def load(body: bytes, what: str = "The body", *, is_one_line: bool = False) -> object:
    """`what` is the subject of the sentence that says what is wrong."""
    if body.startswith(b"\x1f\x8b"):
        raise Invalid(f"{what} is compressed with gzip. Send it uncompressed.", field="body")
    try:
        text = body.decode(json.detect_encoding(body))
        if not nests_deeper(text, MAX_DEPTH):
            return _decode(text)
        cause = f"nests more than {MAX_DEPTH} levels deep"
    except UnicodeDecodeError:
        cause = "is not UTF-8 text"
    except json.JSONDecodeError as error:
        line = "" if is_one_line else f"line {error.lineno}, "
        where = f" at {line}column {error.colno}" if error.doc else ""
        cause = f"is not JSON ({error.msg.removesuffix(' at')}{where})"
    except ValueError:
        cause = "holds an integer of more than 4,300 digits"
    raise Invalid(f"{what} {cause}.", field="body")
