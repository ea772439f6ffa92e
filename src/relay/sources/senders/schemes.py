"""Every scheme, by the name that a hook's setting gives it.

A new sender also needs its name in HOOK_SCHEMES, and for `relay hooks`, a guide and a sample.
"""

from relay.base.setting_values import Hook
from relay.sources.senders import (
    bitbucket,
    generic,
    github,
    gitlab,
    linear,
    sentry,
    shopify,
    stripe,
)
from relay.sources.senders.proofs import SignatureInAnySpelling
from relay.sources.senders.scheme import Scheme

SCHEMES = {
    "github": github.SCHEME,
    "stripe": stripe.SCHEME,
    "gitlab": gitlab.SCHEME,
    "bitbucket": bitbucket.SCHEME,
    "shopify": shopify.SCHEME,
    "linear": linear.SCHEME,
    "sentry": sentry.SCHEME,
    "standard": generic.STANDARD,
    "hmac": generic.HMAC,
    "token": generic.TOKEN,
}


def scheme_of(hook: Hook) -> Scheme:
    scheme = SCHEMES[hook.scheme]
    if hook.header:
        return scheme._replace(proofs=(SignatureInAnySpelling(hook.header),))
    return scheme
