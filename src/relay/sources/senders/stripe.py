"""Stripe: https://docs.stripe.com/api/events/types"""

import re

from relay.base.bodies import Document
from relay.base.logs import kinds_above
from relay.sources.senders.proofs import StripeSignature
from relay.sources.senders.scheme import Headline, Received, Scheme

# Amounts are in a currency's smallest unit, which is a hundredth unless it is listed here.
_WHOLE_UNITS = (
    *("bif", "clp", "djf", "gnf", "jpy", "kmf", "krw", "mga"),
    *("pyg", "rwf", "vnd", "vuv", "xaf", "xof", "xpf"),
)
_THOUSANDTHS = ("bhd", "jod", "kwd", "omr", "tnd")

# The field that holds the amount which a type is about. The longest match counts, and a type
# without one shows no amount, since a wrong one is worse than none.
_AMOUNT_FIELDS = {
    "application_fee": "amount",
    "application_fee.refunded": "amount_refunded",
    "charge": "amount",
    "charge.captured": "amount_captured",
    "charge.refunded": "amount_refunded",
    "checkout.session": "amount_total",
    "credit_note": "amount",
    "invoice": "amount_due",
    "invoice.overpaid": "amount_overpaid",
    "invoice.paid": "amount_paid",
    "invoice.payment_succeeded": "amount_paid",
    "invoice_payment.paid": "amount_paid",
    "invoiceitem": "amount",
    "payment_intent": "amount",
    "payment_intent.amount_capturable_updated": "amount_capturable",
    "payment_intent.partially_funded": None,
    "payment_intent.succeeded": "amount_received",
    "payout": "amount",
    "quote": "amount_total",
    "refund": "amount",
    "topup": "amount",
    "transfer": "amount",
    "transfer.reversed": "amount_reversed",
}
# These add up over several events, so one event is about the difference that it made.
_RUNNING_TOTALS = ("amount_captured", "amount_refunded", "amount_reversed")


def headline(webhook: Received) -> Headline:
    """It names no customer, since headlines are for more readers than payloads are."""
    body, kind = webhook.body, webhook.kind
    what = kind.replace(".", " ").replace("_", " ").capitalize()
    amount, currency = _amount(body, kind), body.text("data.object.currency").lower()
    if amount is not None and currency:
        places = _decimal_places(currency)
        what += f": {amount / 10**places:,.{places}f} {currency.upper()}"

    live = bool(body.text("livemode"))
    is_customer = body.text("data.object.object") == "customer"
    name = "" if is_customer else body.text("data.object.id")
    status = body.text("data.object.status").replace("_", " ")
    facts = (name, status, "live mode" if live else "test mode")
    link = f"https://dashboard.stripe.com/{'' if live else 'test/'}events/{body.text('id')}"
    return Headline(what, ", ".join(filter(None, facts)), link if body.text("id") else "")


def _decimal_places(currency: str) -> int:
    if currency in _WHOLE_UNITS:
        return 0
    return 3 if currency in _THOUSANDTHS else 2


def _amount(body: Document, kind: str) -> int | None:
    matches = [_AMOUNT_FIELDS[each] for each in kinds_above(kind) if each in _AMOUNT_FIELDS]
    field = matches[-1] if matches else None
    amount = _integer(body.text(f"data.object.{field}")) if field else None
    if amount is not None and field in _RUNNING_TOTALS:
        return amount - (_integer(body.text(f"data.previous_attributes.{field}")) or 0)
    return amount


def _integer(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?[0-9]{1,15}", text) else None


SCHEME = Scheme((StripeSignature(),), id=(".id",), kind=((".type",),), headline=headline)
