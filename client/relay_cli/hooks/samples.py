"""Made-up webhooks, shaped as each sender's are. Each has a new id, so that none is a repeat."""

import time
import uuid
from datetime import UTC, datetime
from typing import NamedTuple

from relay.base.setting_values import Hook
from relay_client.types import Json


class Shape(NamedTuple):
    """Where a sender puts a webhook's id and type. A header that it does not send is empty."""

    id_header: str = ""
    # The header that names the type of event, and the sample's type.
    event_header: str = ""
    event: str = ""
    event_is_in_query: bool = False  # as ?kind=


SHAPES = {
    "github": Shape("x-github-delivery", "x-github-event", "pull_request"),
    "stripe": Shape(),
    "gitlab": Shape("idempotency-key", "x-gitlab-event", "Push Hook"),
    "bitbucket": Shape("x-request-uuid", "x-event-key", "pullrequest:created"),
    "shopify": Shape("x-shopify-webhook-id", "x-shopify-topic", "orders/create"),
    "linear": Shape("linear-delivery", "linear-event", "Issue"),
    "sentry": Shape("request-id", "sentry-hook-resource", "issue"),
    "standard": Shape("webhook-id"),
    "hmac": Shape("idempotency-key", event_is_in_query=True),
    "token": Shape("idempotency-key", event_is_in_query=True),
}


def headers(hook: Hook, event: str | None) -> dict[str, str]:
    shape, delivery = SHAPES[hook.scheme], str(uuid.uuid4())
    named = {shape.id_header: delivery, shape.event_header: event or shape.event}
    if hook.scheme == "gitlab" and hook.secret.startswith("whsec_"):
        # A signing token, which is never sent itself. The empty header asks for a signature.
        named |= {"webhook-id": delivery, "webhook-signature": ""}
    if hook.scheme == "shopify":
        named["x-shopify-shop-domain"] = "shop.example"
    return {name: value for name, value in named.items() if name}


def body(scheme: str) -> Json:
    now, title = time.time(), "A sample from relay"
    commit = uuid.uuid4().hex + "0" * 8
    note = {"title": title, "message": "It was sent by `relay hooks send`."}
    bodies: dict[str, Json] = {
        "github": {
            "action": "opened",
            "number": 42,
            "pull_request": {
                "number": 42,
                "state": "open",
                "title": title,
                "html_url": "https://github.example/octo/site/pull/42",
            },
            "repository": {"name": "site", "full_name": "octo/site"},
            "sender": {"login": "octo"},
        },
        "stripe": {
            "id": f"evt_{uuid.uuid4().hex}",
            "object": "event",
            "type": "invoice.paid",
            "created": int(now),
            "livemode": False,
            "data": {
                "object": {
                    "id": "in_sample",
                    "object": "invoice",
                    "amount_paid": 2000,
                    "currency": "usd",
                }
            },
        },
        "gitlab": {
            "object_kind": "push",
            "ref": "refs/heads/main",
            "checkout_sha": commit,
            "project": {
                "path_with_namespace": "octo/site",
                "web_url": "https://gitlab.example/octo/site",
            },
            "commits": [{"id": commit, "title": title, "message": title}],
        },
        "bitbucket": {
            "pullrequest": {
                "id": 42,
                "state": "OPEN",
                "title": title,
                "links": {"html": {"href": "https://bitbucket.example/octo/site/pull-requests/42"}},
            },
            "repository": {"name": "site", "full_name": "octo/site"},
            "actor": {"nickname": "octo"},
        },
        "shopify": {"id": 1001, "name": "#1001", "total_price": "20.00", "currency": "USD"},
        "linear": {
            "type": "Issue",
            "action": "create",
            "data": {"identifier": "ENG-42", "title": title, "state": {"name": "Todo"}},
            "url": "https://linear.example/octo/issue/ENG-42",
            "webhookTimestamp": int(now * 1000),
        },
        "sentry": {
            "action": "created",
            "data": {
                "issue": {
                    "id": "42",
                    "shortId": "SITE-42",
                    "level": "error",
                    "title": f"SampleError: {title}",
                    "metadata": {"type": "SampleError", "value": title},
                    "web_url": "https://sentry.example/issues/42/",
                }
            },
        },
        "standard": {
            "type": "sample.created",
            "timestamp": datetime.fromtimestamp(now, UTC).isoformat(),
            "data": {"title": title},
        },
        "hmac": note,
        "token": note,
    }
    return bodies[scheme]
