"""Signing and verifying by the senders' own libraries."""

import json
import subprocess
from datetime import UTC, datetime

import stripe
from standardwebhooks import Webhook

from relay_cli.project import runtime
from tests.support.callers import unique
from tests.support.senders import HOOK_SECRETS
from tests.support.tools import node_module

BODY = '{"id": "%s", "object": "event", "type": "invoice.paid",\r\n "note": "注文 😀"}'


def octokit(function, *arguments):
    module = node_module("@octokit/webhooks-methods/dist-node/index.js")
    call = f"m.{function}(...{json.dumps(arguments)})"
    script = f"import('{module}').then(async (m) => console.log(await {call}))"
    node = runtime.node_in(runtime.installed())
    return subprocess.run(
        [node, "-e", script], capture_output=True, text=True, check=True
    ).stdout.strip()


def signed_by_its_library(scheme, body, at):
    secret = HOOK_SECRETS[scheme]
    if scheme == "github":
        return {"x-hub-signature-256": octokit("sign", secret, body)}
    if scheme == "stripe":
        mac = stripe.WebhookSignature._compute_signature(f"{at}.{body}", secret)
        return {"stripe-signature": f"t={at},v1={'0' * 64},v1={mac},v0=ignored"}
    message_id = unique("msg")
    signature = Webhook(secret).sign(message_id, datetime.fromtimestamp(at, UTC), body)
    return {"webhook-id": message_id, "webhook-timestamp": str(at), "webhook-signature": signature}


def accepted_by_its_library(scheme, request):
    """Those that check a time allow only a few seconds here, where the original is minutes old."""
    secret, headers = HOOK_SECRETS[scheme], request.headers
    if scheme == "github":
        return (
            octokit("verify", secret, request.body.decode(), headers["x-hub-signature-256"])
            == "true"
        )
    if scheme == "stripe":
        return stripe.Webhook.construct_event(request.body, headers["stripe-signature"], secret, 30)
    return request.at - int(headers["webhook-timestamp"]) < 30 and Webhook(secret).verify(
        request.body, headers
    )
