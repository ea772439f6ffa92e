"""What a Content-Type says of a body."""

import codecs
import re
from contextlib import suppress

from relay.base.errors import Invalid

FORM = "application/x-www-form-urlencoded"
BYTE_ORDER_MARK = "\ufeff"
MARKED_CHARSETS = ("utf-16", "utf-32")

_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^\s";]+)', re.IGNORECASE)
# By Python's names for them. Its other codecs, such as punycode, are no charsets.
_REAL_CHARSETS = re.compile(r"utf-(8|16|32)|ascii|iso8859|cp|koi8|mac|euc|gb|big5|shift_jis|tis")
# None is one that a browser would run when the saved file is opened, as it would .html or .xml.
_EXTENSIONS = {"json": ".json", "csv": ".csv", "text/": ".txt", "xml": ".txt", FORM: ".txt"}


def charset(content_type: str | None) -> str:
    """The name of a codec. It is UTF-8 unless another is declared."""
    declared = _CHARSET.search(content_type or "")
    if not declared:
        return "utf-8"
    with suppress(LookupError, ValueError):
        name = codecs.lookup(declared[1][:32]).name
        if _REAL_CHARSETS.match(name):
            # Clients that say ASCII send UTF-8 too, and true ASCII reads the same as either.
            return "utf-8" if name == "ascii" else name
    raise Invalid("relay does not know the charset in Content-Type. Send UTF-8.", field="body")


def with_byte_order(charset: str, start: bytes) -> str:
    """For one of MARKED_CHARSETS, a codec that can read a body from its middle.

    Only a mark in `start`, the body's first four bytes, gives the byte order. Without a mark it is
    taken as little-endian, as Windows writes it.
    """
    big_endian = f"{charset}-be"
    return big_endian if start.startswith(BYTE_ORDER_MARK.encode(big_endian)) else f"{charset}-le"


def extension(content_type: str | None) -> str:
    media_type = (content_type or "").partition(";")[0].lower()
    return next((end for part, end in _EXTENSIONS.items() if part in media_type), ".bin")
