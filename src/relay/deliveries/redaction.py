"""Removes secrets from a receiver's answer, which may quote the request. This does no I/O."""

import re
from collections.abc import Iterable

# A longer secret is looked for in pieces, since the answer may have been cut in the middle of it.
_PIECE = 32  # characters
# A shorter secret can occur by chance, so it is looked for only as a whole word.
_SHORT = 6  # characters
# A piece is less than twice _PIECE long, and an escape such as \u002f takes six bytes.
_LONGEST_ESCAPED_PIECE = 2 * _PIECE * 6  # bytes
_TOKEN = re.compile(rf"""[^\s=;,"']{{{_SHORT},}}""")
_LETTERS_AND_DIGITS = re.compile(r"[A-Za-z0-9]+")
_REMOVED = b"[removed]"


def redact(body: bytes, secrets: Iterable[str], *, is_cut_short: bool) -> bytes:
    pieces = {piece for secret in secrets for part in _parts(secret) for piece in _pieces(part)}
    # Each attempt has a new signature, and compiling a pattern for it takes milliseconds.
    pieces = {piece for piece in pieces if _may_occur(piece, body)}
    text = body
    if pieces:
        patterns = "|".join(map(_pattern_for, sorted(pieces, key=len, reverse=True)))
        text = re.sub(f"(?:{patterns})++".encode(), _REMOVED, body)
    if is_cut_short and _REMOVED in text:
        # It quotes secrets, so it may end in half a piece, which no pattern matches.
        after_last_secret = text.rindex(_REMOVED) + len(_REMOVED)
        return text[: max(after_last_secret, len(text) - _LONGEST_ESCAPED_PIECE)]
    return text


def _parts(secret: str) -> set[str]:
    """A receiver may quote a token without what surrounds it, such as Bearer or session=."""
    return {secret, *secret.split()[-1:], *_TOKEN.findall(secret)} - {""}


def _may_occur(piece: str, body: bytes) -> bool:
    """No escape changes a letter or a digit, so each run of those must be there as it is."""
    return all(run.encode() in body for run in _LETTERS_AND_DIGITS.findall(piece))


def _pattern_for(piece: str) -> str:
    pattern = f"{re.escape(piece)}|{_as_escaped(piece)}"
    if len(piece) >= _SHORT:
        return pattern
    return rf"(?:(?<!\w)|(?<=%20))(?:{pattern})(?!\w)"


def _pieces(secret: str) -> list[str]:
    """The last piece takes the remainder too, so that none is short enough to occur by chance."""
    starts = range(0, max(1, len(secret) - _PIECE + 1), _PIECE)
    return [*(secret[at : at + _PIECE] for at in starts[:-1]), secret[starts[-1] :]]


def _as_escaped(piece: str) -> str:
    """A pattern for the piece as JSON, HTML or a URL would escape it.

    Its groups are atomic, so that no answer can make it backtrack.
    """

    def spellings(mark: str) -> str:
        code, plain = ord(mark), re.escape(mark)
        numbered = rf"(?i:%{code:02x}|\\u{code:04x}|&#x0*{code:x};|&#0*{code};)"
        return rf"(?>{numbered}|&[a-z]{{2,6}};|\\{plain}|{plain}|\+)"

    return "".join(each if each.isalnum() else spellings(each) for each in piece)
