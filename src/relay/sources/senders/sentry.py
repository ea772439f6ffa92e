"""Sentry: https://docs.sentry.io/integrations/integration-platform/webhooks/

An error is shown by its type. Its `title` and its value quote whatever the program was handling,
such as a password or an address, and its `culprit` can be a URL with a token in it.
"""

from relay.sources.senders.proofs import BodySignature
from relay.sources.senders.scheme import Headline, Received, Scheme
from relay.sources.senders.wording import (
    by,
    capitalised,
    first_line,
    listed,
    phrase,
    prefixed,
    titled,
    words,
)


def headline(webhook: Received) -> Headline:
    resource, _, action = webhook.kind.partition(".")
    match resource:
        case "issue":
            return _error(webhook, "data.issue", _issue_action(webhook, action))
        case "error":
            return _error(webhook, "data.error", "New error")
        case "event_alert":
            rule = webhook.text("data.triggered_rule", "data.issue_alert.title")
            return _error(webhook, "data.event", "Alert", rule)
        case "activity_alert":
            return _error(webhook, "data.issue", "Alert", words(webhook.text("data.activity.type")))
        case "metric_alert":
            return _metric_alert(webhook, action)
    if not action:
        return Headline()
    # Comments, installations and whatever Sentry adds. An installation's `code` is a secret.
    what = capitalised(words(webhook.kind))
    issue = prefixed("on issue ", webhook.text("data.issue_id", "data.group_id"))
    facts = listed(
        prefixed("project ", webhook.text("data.project_slug")),
        prefixed("integration ", webhook.text("data.installation.app.slug")),
        _actor(webhook),
    )
    return Headline(phrase(what, issue), capitalised(facts) or what)


def _actor(webhook: Received) -> str:
    return by(webhook.text("actor.name")) if webhook.text("actor.type") == "user" else ""


def _issue_action(webhook: Received, action: str) -> str:
    substatus = webhook.text("data.issue.substatus")
    if action == "unresolved" and substatus in ("regressed", "escalating"):
        return f"Issue {substatus}"
    return "New issue" if action == "created" else phrase("Issue", words(action))


def _error(webhook: Received, key: str, what: str, cause: str = "") -> Headline:
    short_id, level = webhook.text(f"{key}.shortId"), webhook.text(f"{key}.level")
    # A logged message has no type. Issues that are not errors, such as slow queries, have a sort.
    sort = words(webhook.text(f"{key}.issueType"))
    name = webhook.text(f"{key}.metadata.type") or (sort if sort != "error" else "")
    place = prefixed("in ", webhook.text(f"{key}.metadata.function"))
    summary = listed(
        cause,
        short_id or prefixed("project ", webhook.text(f"{key}.project.slug")),
        place,
        prefixed("level ", level),
        webhook.text(f"{key}.environment", f"{key}.platform"),
        _actor(webhook),
    )
    # The field `url` is the API's.
    link = webhook.text(f"{key}.web_url", f"{key}.permalink")
    return Headline(titled(what, name or short_id or cause), capitalised(summary), link)


def _metric_alert(webhook: Received, action: str) -> Headline:
    rule = webhook.text("data.metric_alert.alert_rule.name", "data.metric_alert.title")
    # The rule's filter follows the measurement, and may pick out a customer.
    measured = webhook.text("data.description_text").replace("\\n", "\n")
    subject = titled(capitalised(words(action)) or "Alert", rule)
    return Headline(subject, first_line(measured), webhook.text("data.web_url"))


SCHEME = Scheme(
    (BodySignature("sentry-hook-signature"),),
    id=("request-id",),  # new on each send, so it marks only relay's own second tries
    kind=(("sentry-hook-resource",), (".action",)),
    headline=headline,
)
