"""Shopify: https://shopify.dev/docs/api/webhooks

A classic webhook has a topic such as `orders/paid`. One from Shopify's Events has a topic such as
`Product`, its action apart, and headers without `x-`.
"""

import re
from typing import NamedTuple

from relay.sources.senders.proofs import BodySignature
from relay.sources.senders.scheme import Headline, Received, Scheme
from relay.sources.senders.wording import (
    capitalised,
    listed,
    past_tense,
    phrase,
    prefixed,
    titled,
    words,
)

_TOPIC = ("x-shopify-topic", "shopify-topic")
_ACTION = "shopify-action"
_SHOP_DOMAIN = re.compile(r"[a-z0-9-]+\.myshopify\.com")


class _Resource(NamedTuple):
    """The paths of what may be shown of one sort of thing."""

    name: str = ""
    amount: str = ""
    states: tuple[str, ...] = ("status",)
    section: str = ""  # of the shop's admin pages, where each has its own
    is_part_of_order: bool = False  # and so is on that order's page


# Anything else shows its topic alone, since elsewhere a `name` may be a customer's or a company's.
# The links in a body are never used: an order's and a checkout's let anyone in as the customer.
_RESOURCES = {
    "order": _Resource("name", "total_price", ("financial_status", "fulfillment_status"), "orders"),
    "draft order": _Resource("name", "total_price", section="draft_orders"),
    "checkout": _Resource(amount="total_price"),
    "refund": _Resource(amount="transactions.0.amount", is_part_of_order=True),
    "order transaction": _Resource("", "amount", ("kind", "status"), is_part_of_order=True),
    "tender transaction": _Resource(amount="amount", is_part_of_order=True),
    "dispute": _Resource("", "amount", ("type", "reason", "status"), is_part_of_order=True),
    "fulfillment": _Resource("name", "", ("status", "shipment_status"), is_part_of_order=True),
    "fulfillment event": _Resource(is_part_of_order=True),
    "fulfillment order": _Resource(states=("fulfillment_order.status",)),
    "product": _Resource("title", section="products"),
    "product listing": _Resource("product_listing.title"),
    "collection": _Resource("title", section="collections"),
    "inventory item": _Resource("sku"),
    "inventory level": _Resource(states=("available",)),
    "location": _Resource("name"),
    "theme": _Resource("name", states=("role",)),
    "app subscription": _Resource("app_subscription.name", states=("app_subscription.status",)),
    "bulk operation": _Resource(),
}
_UNKNOWN = _Resource(states=())
# For the states that mean little by themselves.
_LABELS = {
    "financial_status": "payment ",
    "fulfillment_status": "fulfillment ",
    "available": "available: ",
}
_ACTIONS = {"redact": "erasure requested", "data_request": "data requested"}


def headline(webhook: Received) -> Headline:
    things, _, action = webhook.header(*_TOPIC).partition("/")
    if not things:
        return Headline()
    noun, action = _singular(words(things)), action or webhook.header(_ACTION)
    resource = _RESOURCES.get(noun, _UNKNOWN)
    # Events put the thing under `data`, if their subscription's query asks for it.
    queried = f"data.{things[:1].lower()}{things[1:]}.{resource.name}"
    name = webhook.text(resource.name, queried) if resource.name else ""
    what = capitalised(phrase(noun, name, _ACTIONS.get(action) or past_tense(action)))

    shop = webhook.header("x-shopify-shop-domain", "shopify-shop-domain")
    is_test = webhook.header("x-shopify-test") == "true" or webhook.text("test") == "true"
    states = (
        prefixed(_LABELS.get(path, ""), words(webhook.text(path))) for path in resource.states
    )
    summary = listed(capitalised(listed(*states)), shop, "test" if is_test else "")
    page = "" if action == "delete" else _page(webhook, resource, things)
    link = f"https://{shop}/admin/{page}" if _SHOP_DOMAIN.fullmatch(shop) else ""
    return Headline(titled(what, _amount(webhook, resource)), summary, link.removesuffix("/"))


def _singular(noun: str) -> str:
    return f"{noun.removesuffix('ies')}y" if noun.endswith("ies") else noun.removesuffix("s")


def _amount(webhook: Received, resource: _Resource) -> str:
    if resource.amount.startswith("transactions.") and webhook.text("transactions.1.amount"):
        return ""  # One part of a refund would pass for all of it.
    amount = webhook.text(resource.amount)
    currency = webhook.text("currency", "transactions.0.currency")
    return f"{amount} {currency}" if amount and currency else ""


def _page(webhook: Received, resource: _Resource, things: str) -> str:
    """Ids in text come first, since a long one that is a JSON number cannot be read."""
    order = webhook.header("x-shopify-order-id")
    if resource.is_part_of_order:
        section, id_text = "orders", order or webhook.text("order_id")
    else:
        section = resource.section
        of_event = f"query_variables.{things[:1].lower()}{things[1:]}Id"
        id_text = (
            webhook.header("shopify-resource-id")
            or (order if section == "orders" else "")
            or webhook.text("admin_graphql_api_id", of_event, "id", "order_edit.order_id")
        )
    number = id_text.rpartition("/")[2]  # as in gid://shopify/Order/1001
    return f"{section}/{number}" if section and re.fullmatch(r"[0-9]+", number) else section


SCHEME = Scheme(
    (
        BodySignature("x-shopify-hmac-sha256", as_hex=False),
        BodySignature("shopify-hmac-sha256", as_hex=False),
    ),
    id=("x-shopify-webhook-id", "shopify-webhook-id"),
    kind=(_TOPIC, (_ACTION,)),
    headline=headline,
)
