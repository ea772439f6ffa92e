"""Webhook senders, written from their own docs. The signing here shares no code with relay's."""

import base64
import hmac
import json

from tests.support.callers import unique

STANDARD_SECRET = "whsec_" + base64.b64encode(b"a key for standard webhooks").decode()
HOOK_SECRETS = {
    "github": "It's a Secret to Everybody",
    "stripe": "whsec_stripe_does_not_decode_this",
    "gitlab": "gitlab:token:with:colons",
    "bitbucket": "bitbucket-webhook-secret",
    "shopify": "shopify-client-secret",
    "linear": "lin_wh_linear-secret",
    "sentry": "sentry-client-secret",
    "standard": STANDARD_SECRET,
    "hmac": "an:hmac:key:with:colons",
    "token": "a-token-for-a-plain-sender",
}
# Each hook's id is its scheme.
HOOKS = {f"RELAY_HOOK_{name.upper()}": f"{name}:{secret}" for name, secret in HOOK_SECRETS.items()}
# Nothing in this header's name says that it holds a credential.
HOOKS["RELAY_HOOK_HMAC"] = f"hmac:X-Check:{HOOK_SECRETS['hmac']}"
HOOKS["RELAY_HOOK_GITLAB_SIGNED"] = f"gitlab:{STANDARD_SECRET}"


def _mac(key, content):
    return hmac.digest(key if isinstance(key, bytes) else key.encode(), content, "sha256")


def headers_from(scheme, body, now, *, secret=None, delivery=None):
    secret, delivery, now = secret or HOOK_SECRETS[scheme], delivery or unique("d"), int(now)
    mac = _mac(secret, body)
    match scheme:
        case "github":
            own = {"x-hub-signature-256": f"sha256={mac.hex()}", "x-github-delivery": delivery}
            own["x-github-event"] = "pull_request"
        case "stripe":
            own = {"stripe-signature": f"t={now},v1={_mac(secret, b'%d.%s' % (now, body)).hex()}"}
        case "gitlab":
            own = {"x-gitlab-token": secret, "idempotency-key": delivery}
        case "bitbucket":
            own = {"x-hub-signature": f"sha256={mac.hex()}", "x-request-uuid": delivery}
            own["x-event-key"] = "pullrequest:created"
        case "shopify":
            own = {"x-shopify-hmac-sha256": base64.b64encode(mac).decode()}
            own |= {"x-shopify-webhook-id": delivery, "x-shopify-topic": "orders/create"}
        case "linear":
            own = {"linear-signature": mac.hex(), "linear-delivery": delivery}
        case "sentry":
            own = {"sentry-hook-signature": mac.hex(), "request-id": delivery}
            own["sentry-hook-resource"] = "issue"
        case "standard":
            key = base64.b64decode(secret.removeprefix("whsec_"))
            signature = base64.b64encode(_mac(key, f"{delivery}.{now}.".encode() + body)).decode()
            own = {"webhook-id": delivery, "webhook-timestamp": str(now)}
            own["webhook-signature"] = f"v1,{signature}"
        case "hmac":
            own = {"x-check": mac.hex(), "idempotency-key": delivery}
        case "token":
            own = {"authorization": f"Bearer {secret}", "idempotency-key": delivery}
    return {"content-type": "application/json", **own}


def send(relay, scheme, body=b"{}", *, to=None, at=None, headers=None, **options):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    sent = headers_from(scheme, body, at or relay.now(), **options) | (headers or {})
    sent = {name: value for name, value in sent.items() if value is not None}
    return relay.call("POST", f"/hooks/{to or scheme}", body, by=None, headers=sent)


def take(relay, scheme, body=b"{}", **options):
    """The event that a webhook became."""
    answer = send(relay, scheme, body, **options)
    assert answer.status_code == 200, answer.text
    return relay.get(f"/api/events/{answer.json()['id']}")
