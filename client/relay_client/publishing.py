"""Plain text of any length, as a body that the relay takes."""

import codecs
import json
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from relay.base.limits import MAX_BODY
from relay.base.terminal import Terminal
from relay_client.errors import Misconfigured

FIRST_LINE_BYTES = 4096  # far more than a subject holds
_LEFT_OUT = "\n…\n".encode()
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def checked_kind(typed: str) -> str:
    """Check a kind here, since it goes in a path, where other text could name another call."""
    from relay.sources.api import KIND  # Few programs need the fields' rules loaded.

    try:
        return str(KIND.read(typed.strip().lower()))
    except ValueError as rule:
        raise Misconfigured(f"kind {rule}.") from None


def pieces_of(stream: BinaryIO) -> Iterator[str]:
    """Decode a file as the relay would, but a piece at a time, since it may be of any size."""
    piece = stream.read(MAX_BODY)
    encoding = json.detect_encoding(piece) if piece.startswith(_BYTE_ORDER_MARKS) else "utf-8"
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    while piece:
        yield decoder.decode(piece)
        piece = stream.read(MAX_BODY)
    yield decoder.decode(b"", final=True)


def fitted(pieces: Iterable[str]) -> str:
    """Return the text as a terminal would show it. If it is too long, its middle is left out."""
    kept, first_line = b"", None
    for piece in _as_shown(pieces):
        kept += (piece if kept else piece.lstrip()).encode(errors="replace")
        if first_line is None and len(kept) > MAX_BODY:
            first_line = kept[:FIRST_LINE_BYTES].partition(b"\n")[0]
        kept = kept[-MAX_BODY:]
    if first_line is not None:
        kept = first_line + _LEFT_OUT + kept[len(first_line) + len(_LEFT_OUT) :]
    return kept.decode(errors="ignore")  # A cut can fall inside a character.


def _as_shown(pieces: Iterable[str]) -> Iterator[str]:
    terminal = Terminal()
    for piece in pieces:
        for start in range(0, len(piece), MAX_BODY):
            yield terminal.write(piece[start : start + MAX_BODY])
    yield terminal.close()
