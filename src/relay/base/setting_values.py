"""The kinds of value that settings have, and how each is read from text.

Each parser raises ValueError, with words that can follow "must be".
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NamedTuple

from relay.base.records import BELL_KINDS
from relay.base.times import SECOND

HOOK_SCHEMES = (
    *("github", "stripe", "gitlab", "bitbucket", "shopify", "linear", "sentry"),
    *("standard", "hmac", "token"),
)
SOURCE = re.compile(r"[a-z0-9-]{1,32}")

_AS_SOURCE = "source:"  # marks a word of RELAY_PUBLIC that would pass for a misspelt flag
_DECIMAL = re.compile(r"[0-9]{1,9}(\.[0-9]{1,6})?")
# Cloudflare or relay reads or replaces these, so a signature in one would be lost, or stored.
_NOT_FOR_A_SIGNATURE = re.compile(
    r"(cf|mf|relay|x-forwarded)-.*|content-(type|length|encoding)|idempotency-key|x-real-ip|cdn-loop"
    r"|host|connection|keep-alive|te|trailer|transfer-encoding|accept-encoding|upgrade|expect"
)
_FLAGS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(
    ("false", "0", "no", "off"), False
)


class Rate(NamedTuple):
    held: int
    per_second: float


@dataclass(frozen=True)
class Public:
    """Which events anyone may read."""

    everything: bool  # but hooks' and relay's own
    sources: frozenset[str]

    def __bool__(self) -> bool:
        return self.everything or bool(self.sources)


@dataclass(frozen=True)
class Hook:
    id: str
    scheme: str
    secret: str = field(repr=False)
    previous: str = field(default="", repr=False)
    header: str = ""  # in lowercase. Only the scheme hmac has one, which holds the signature.

    @property
    def secrets(self) -> tuple[str, ...]:
        return (self.secret, self.previous) if self.previous else (self.secret,)


class Access(NamedTuple):
    """The Cloudflare Access application that guards /signin/access."""

    issuer: str
    audience: str
    admins: frozenset[str]


def whole(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (re.fullmatch(r"[0-9]{1,12}", text) and low <= int(text) <= high):
            raise ValueError(
                f"a whole number from {low} to {high}, in digits alone, without commas or a unit"
            )
        return int(text)

    return parse


def flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise ValueError("true or false")
    return _FLAGS[text.lower()]


def _words(text: str) -> frozenset[str]:
    return frozenset(re.split(r"[\s,]+", text.lower().strip(" ,")))


def public(text: str) -> Public:
    words = _words(text)
    flags, sources = {_FLAGS[word] for word in words & _FLAGS.keys()}, words - _FLAGS.keys()
    if misspelt := next(filter(_is_nearly_a_flag, sorted(sources)), None):
        raise ValueError(
            f"true, false or a list of sources, and {misspelt} looks like a misspelt flag "
            f"(write {_AS_SOURCE}{misspelt} for a source of that name)"
        )
    sources = frozenset(source.removeprefix(_AS_SOURCE) for source in sources)
    if (False in flags and len(words) > 1) or not all(map(SOURCE.fullmatch, sources)):
        raise ValueError("true, false or a list of sources, such as shop,gh")
    return Public(True in flags, sources)


def _is_nearly_a_flag(word: str) -> bool:
    """The short flags are a letter away from many real names, so only their anagrams count."""
    is_anagram = any(sorted(word) == sorted(flag) for flag in _FLAGS)
    return is_anagram or bool(get_close_matches(word, ("true", "false"), cutoff=0.75))


def bell_kinds(text: str) -> frozenset[str]:
    kinds = frozenset(word.removesuffix("s") for word in _words(text))
    if not kinds <= set(BELL_KINDS):
        raise ValueError(f"a list of any of {', '.join(BELL_KINDS)}")
    return kinds


def hook(hook_id: str, text: str) -> Hook:
    scheme, _, secret = (part.strip() for part in text.partition(":"))
    if scheme.lower() == "hmac":
        return _hmac_hook(hook_id, secret)
    if scheme.lower() not in HOOK_SCHEMES or not secret:
        raise ValueError(f"a scheme ({', '.join(HOOK_SCHEMES)}), a colon and the secret")
    if scheme.lower() == "standard" and not re.fullmatch(r"(whsec_)?[A-Za-z0-9+/]{16,}=*", secret):
        raise ValueError("standard: and the sender's whole secret, which is whsec_ and base64")
    return Hook(hook_id, scheme.lower(), secret)


def _hmac_hook(hook_id: str, text: str) -> Hook:
    name, _, secret = (part.strip() for part in text.partition(":"))
    form = "hmac:<header name>:<secret>"
    if not secret:
        raise ValueError(f"{form}, such as hmac:X-Signature:abc123")
    try:
        return Hook(hook_id, "hmac", secret, header=signature_header(name))
    except ValueError as rule:
        raise ValueError(f"{form}, with {rule}") from None


def signature_header(text: str) -> str:
    """What is not a header's name is never quoted, since it may be a misplaced secret."""
    name = text.strip().removesuffix(":").lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", name):
        raise ValueError(
            "a header's name of up to 64 letters, digits and hyphens, as X-Signature is"
        )
    if _NOT_FOR_A_SIGNATURE.fullmatch(name):
        raise ValueError(f"a header other than {name}, which relay or Cloudflare uses")
    return name


def previous_secret(current: Hook, text: str) -> str:
    """With or without its scheme and, for hmac, its header."""
    start = text.partition(":")[0].strip().lower() if ":" in text else None
    if start not in HOOK_SCHEMES:
        if current.header and start != current.header:
            text = f"{current.header}:{text}"
        text = f"{current.scheme}:{text}"
    previous = hook(current.id, text)
    if previous.scheme != current.scheme:
        raise ValueError(f"a secret for {current.scheme}, as the hook's own is")
    if previous.header != current.header:
        raise ValueError(f"a secret for the header {current.header}, as the hook's own is")
    return previous.secret


def issuer(text: str, *, local: bool) -> str:
    url = text.lower().rstrip("/")
    if found := re.fullmatch(r"(?:https://)?([a-z0-9-]+\.cloudflareaccess\.com)", url):
        return f"https://{found[1]}"
    if text and not (local and re.fullmatch(r"http://(localhost|127\.0\.0\.1):[0-9]+", url)):
        raise ValueError("https://<team>.cloudflareaccess.com")
    return url


def emails(text: str) -> frozenset[str]:
    listed = _words(text.replace(";", ",")) - {""}
    if not all(re.fullmatch(r"[^@<>\"]+@[^@<>\"]+", email) for email in listed):
        raise ValueError("a list of email addresses, with commas")
    return listed


def team(text: str) -> str:
    if not re.fullmatch(r"([TE][A-Z0-9]+)?", text.upper()):
        raise ValueError("one Slack workspace or organisation id, such as T0123ABCD")
    return text.upper()


def _numbers(text: str) -> list[float]:
    """The numbers in a list such as `20, 2`, or none if any of it is not a number."""
    parts = [part.strip() for part in text.split(",")]
    return [float(part) for part in parts] if all(map(_DECIMAL.fullmatch, parts)) else []


def rate(text: str) -> Rate:
    match _numbers(text):
        case [held, per_second] if held >= 1 and held.is_integer() and per_second > 0:
            return Rate(int(held), per_second)
    raise ValueError("the size of a burst and then the calls a second, such as 20,2")


def waits(text: str) -> tuple[int, ...]:
    if not 1 <= len(seconds := _numbers(text)) <= 20:
        raise ValueError("1 to 20 waits in seconds, such as 5,300,1800")
    return tuple(round(wait * SECOND) for wait in seconds)
