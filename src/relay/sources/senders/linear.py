"""Linear: https://linear.app/developers/webhooks"""

from relay.sources.senders.proofs import BodySignature
from relay.sources.senders.scheme import Headline, Received, Scheme
from relay.sources.senders.wording import (
    by,
    capitalised,
    listed,
    past_tense,
    phrase,
    prefixed,
    titled,
    words,
)

# Where the name of each type is. Types that are not listed show neither a name nor a link, which
# has the name in it too: a customer's, a user's, or that of an attached support conversation.
_NAMES = {
    "Comment": ("data.projectUpdate.project.name",),
    "Cycle": ("data.name",),
    "Document": ("data.title",),
    "Initiative": ("data.name",),
    "InitiativeUpdate": ("data.initiative.name",),
    "IssueLabel": ("data.name",),
    "Project": ("data.name",),
    "ProjectLabel": ("data.name",),
    "ProjectUpdate": ("data.project.name",),
    "Reaction": (),
    "Release": ("data.name",),
}
_NOUNS = {
    "CustomerNeed": "customer request",
    "IssueSLA": "SLA",
    "OAuthApp": "OAuth app",
    "AppUserNotification": "",
}
# Where a webhook that is not of the type Issue has the issue that it is about.
_ISSUES = ("data.issue", "issueData", "notification.issue", "agentSession.issue")


def headline(webhook: Received) -> Headline:
    sort, action = webhook.text("type"), past_tense(webhook.text("action"))
    if not sort:
        return Headline()
    noun = _NOUNS.get(sort, words(sort))
    # Other actors include the customers who write in by mail or chat.
    actor = by(webhook.text("actor.name")) if webhook.text("actor.type") == "user" else ""
    link = webhook.text("url") if sort == "Issue" or sort in _NAMES else ""

    if sort == "Issue":
        name = webhook.text("data.identifier") or "Issue"
        subject = titled(phrase(name, action), webhook.text("data.title"))
        facts, link = _state_of_issue(webhook), link or webhook.text("data.url")
    elif issue := next((key for key in _ISSUES if webhook.text(f"{key}.title")), None):
        name = webhook.text(f"{issue}.identifier") or "Issue"
        subject = titled(phrase(name, noun, action), webhook.text(f"{issue}.title"))
        facts, link = webhook.text(f"{issue}.state.name"), link or webhook.text(f"{issue}.url")
    else:
        number = webhook.text("data.number") if sort == "Cycle" else ""
        what = capitalised(phrase(noun, number, action))
        subject = titled(what, webhook.text(*_NAMES.get(sort, ())))
        has_status = sort in _NAMES
        facts = words(webhook.text("data.status.name", "data.health")) if has_status else ""
    return Headline(subject, capitalised(listed(facts, actor) or phrase(noun, action)), link)


def _state_of_issue(webhook: Received) -> str:
    state = webhook.text("data.state.name")
    if webhook.text("updatedFrom.stateId"):
        state = prefixed("moved to ", state)
    has_priority = webhook.text("data.priority") != "0"
    priority = webhook.text("data.priorityLabel").lower() if has_priority else ""
    return listed(state, priority and f"{priority} priority")


SCHEME = Scheme(
    (BodySignature("linear-signature"),),
    id=("linear-delivery",),
    kind=((".type",), (".action",)),
    headline=headline,
)
