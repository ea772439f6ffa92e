"""Prometheus's Alertmanager, and Grafana, which sends the same shape. Neither has its own scheme.

https://prometheus.io/docs/alerting/latest/configuration/#webhook_config
"""

from itertools import takewhile

from relay.sources.api import MAX_LINK
from relay.sources.senders.scheme import Headline, Received
from relay.sources.senders.wording import capitalised, listed, phrase, prefixed

# A group can hold thousands of alerts, and each that is read is a few calls into JavaScript.
_ALERTS_READ = 10
_STATUSES = ("firing", "resolved")


def is_alert_group(webhook: Received) -> bool:
    return webhook.text("status") in _STATUSES and webhook.text("alerts.0.status") in _STATUSES


def headline(webhook: Received) -> Headline:
    status = webhook.text("status")
    every_status = (webhook.text(f"alerts.{index}.status") for index in range(_ALERTS_READ))
    statuses = list(takewhile(bool, every_status))
    is_truncated = webhook.text("truncatedAlerts") not in ("", "0")
    may_have_more = is_truncated or len(statuses) == _ALERTS_READ

    # A group fires while any of its alerts does, so it may start with some that are resolved.
    if status in statuses:
        alert = f"alerts.{statuses.index(status)}"
        labels, annotations = f"{alert}.labels", f"{alert}.annotations"
    else:
        alert, labels, annotations = "alerts.0", "commonLabels", "commonAnnotations"
    name = webhook.text(f"{labels}.alertname") or "an alert"
    place = webhook.text(f"{labels}.instance", f"{labels}.host", f"{labels}.pod")
    subject = phrase(
        f"{status.capitalize()}: {name}",
        prefixed("on ", place),
        _others(statuses.count(status) - 1, may_have_more),
    )

    described = webhook.text(*(f"{annotations}.{n}" for n in ("summary", "description", "message")))
    facts = listed(
        prefixed("severity ", webhook.text(f"{labels}.severity")),
        prefixed("job ", webhook.text(f"{labels}.job")),
        prefixed("sent to ", webhook.text("receiver")),
    )
    # Prometheus puts the rule's whole expression in its link, which can then be too long to keep.
    rule = webhook.text(f"{alert}.generatorURL")
    link = rule if 0 < len(rule) <= MAX_LINK else webhook.text("externalURL")
    return Headline(subject, described or capitalised(facts), link)


def _others(count: int, may_have_more: bool) -> str:
    if count < 1:
        return ""
    return f"and at least {count} more" if may_have_more else f"and {count} more"
