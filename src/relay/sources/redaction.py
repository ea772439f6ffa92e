"""Removes email addresses and secrets from the free text in a headline.

A title or a commit's message is free text, and may quote an email address or a password in a URL.
"""

import re
from collections.abc import Iterable
from urllib.parse import unquote

REMOVED = "[removed]"
# A shorter secret may be an ordinary word, and removing that word would give it away.
_SHORTEST_SECRET = 12

_LOGIN_IN_URL = re.compile(r"(?<=://)[^\s/]+(?=@)")
# Versions, as in react@18.2.0-rc.a, and images, as in logo@2x.png, only look like addresses.
_EMAIL_ADDRESS = re.compile(
    r"(?<![\w.+%-])[\w.+%-]+@(?!v?[0-9]+\.[0-9x]|[0-9]x\.)(?:[\w-]+\.)+[^\W\d_]{2,}"
)


def redacted(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, REMOVED)
    if "@" not in text:
        return text
    return _EMAIL_ADDRESS.sub(REMOVED, _LOGIN_IN_URL.sub(REMOVED, text))


def is_safe_link(link: str, secrets: Iterable[str]) -> bool:
    """A link with a part removed would lead nowhere, so it is kept whole or not at all."""
    spelled_out = unquote(link)
    return redacted(spelled_out, secrets) == spelled_out
