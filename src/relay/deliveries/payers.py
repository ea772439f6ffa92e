"""Whose budget a subscription's sending is charged to. This does no I/O."""

from typing import NamedTuple

from relay.base.records import OWN_SOURCE
from relay.budget.rule import (
    ALERTING,
    DELIVERING,
    WorkClass,
    deliveries_of,
    devices_of,
    notification_number,
)
from relay.deliveries.subscription import Topic


class Payer(NamedTuple):
    account: str  # Accounts also take turns to send.
    work_class: WorkClass


def payer_for_app(app: str) -> Payer:
    return Payer(deliveries_of(app), DELIVERING)


def payer_for(subscription_id: int, owner: str, topic: Topic) -> Payer:
    if not topic.is_for_people:
        return payer_for_app(owner)
    account = notification_number(subscription_id) if owner == OWN_SOURCE else devices_of(owner)
    # The budget keeps a reserve for alerts. Only a notification whose one source is relay may use
    # it, since a flood from another source would use it up.
    return Payer(account, ALERTING if topic.source == OWN_SOURCE else DELIVERING)
