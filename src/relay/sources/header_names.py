"""Which of a sender's headers relay must not keep, by their names alone."""

import re

_OF_THE_CONNECTION = re.compile(
    r"(cf|mf|cdn|sec|proxy|relay|x-forwarded|x-original|x-vercel|x-envoy)-.*"
    r"|host|connection|keep-alive|te|trailer|upgrade|expect|via|forwarded|referer"
    r"|content-length|transfer-encoding|accept-encoding"
)
_CREDENTIAL_OR_ADDRESS = re.compile(
    r"auth|cookie|token|secret|passw|session|credential|jwt|signature|hmac"
    r"|-keys?(-|$)|apikey|(^|-)ip(-|$)|addr"
)
# Names that only look like a credential's. Bitbucket gives an event's type in X-Event-Key, Twilio
# marks a repeat with I-Twilio-Idempotency-Token, and PayPal names its hash in PayPal-Auth-Algo.
_HARMLESS = re.compile(
    r"(event|idempotency|dedupe?|deduplication|routing|partition|message|issue|project)-key"
    r"|idempotency-token|author(?!i[sz])|auth-(algo|version)"
)


def is_private(name: str) -> bool:
    """`name` is in lowercase. What may be a credential counts as one."""
    name = name.replace("_", "-")
    return bool(
        _OF_THE_CONNECTION.fullmatch(name) or _CREDENTIAL_OR_ADDRESS.search(_HARMLESS.sub("", name))
    )
