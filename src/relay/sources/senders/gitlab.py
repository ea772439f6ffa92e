"""GitLab: https://docs.gitlab.com/user/project/integrations/webhook_events/"""

from collections.abc import Callable

from relay.sources.senders.proofs import SecretHeader, StandardSignature
from relay.sources.senders.scheme import Headline, Received, Scheme
from relay.sources.senders.wording import (
    SHORT_COMMIT,
    at_commit,
    by,
    capitalised,
    first_line,
    past_tense,
    phrase,
    prefixed,
    ref_in_words,
    words,
)

_LISTED_COMMITS = 20  # the most that a push lists
_ACTIONS = {
    # One person's approval, where `approved` means that the merge request has all that it needs.
    "approval": "approval added",
    "unapproval": "approval removed",
    "award": "added",
    "revoke": "removed",
}
_STATUSES = {"success": "passed", "manual": "waiting for a manual action"}
# Events of a group or of the whole instance, which have only an `event_name`.
_MEMBERSHIP = {
    "user_add_to_group": "added",
    "user_add_to_team": "added",
    "user_update_for_group": "updated",
    "user_update_for_team": "updated",
    "user_remove_from_group": "removed",
    "user_remove_from_team": "removed",
    "user_access_request_to_group": "requested access",
    "user_access_request_denied_for_group": "was denied access",
}


def headline(webhook: Received) -> Headline:
    if not webhook.text("object_kind", "event_name"):
        return Headline()
    what, summary, link = _EVENTS.get(webhook.kind, _other)(webhook)
    where = webhook.text(
        "project.path_with_namespace",
        "project_name",
        "path_with_namespace",
        "project_path_with_namespace",
        "group.full_path",
        "full_path",
        "group_path",
    )
    actor = by(webhook.text("user.username", "user_username", "user.name", "user_name"))
    subject = phrase(where, what) if where else capitalised(what)
    return Headline(subject, summary or capitalised(actor) or subject, link or _home(webhook))


def _home(webhook: Received) -> str:
    return webhook.text("project.web_url", "repository.homepage")


def _page(webhook: Received, section: str, name: str) -> str:
    home = _home(webhook)
    return f"{home}/-/{section}/{name}" if home and name else ""


def _action(webhook: Received) -> str:
    action = webhook.text("object_attributes.action", "action")
    return _ACTIONS.get(action) or past_tense(action)


def _status(webhook: Received, path: str) -> str:
    status = webhook.text(path)
    return _STATUSES.get(status) or words(status)


def _title(webhook: Received, key: str) -> str:
    """A confidential issue's title is hidden. Mail to a Service Desk is such an issue."""
    is_confidential = (
        webhook.text(f"{key}.confidential")
        or webhook.text("event_type").startswith("confidential")
        or webhook.header("x-gitlab-event").startswith("Confidential")
    )
    return "Confidential" if is_confidential else webhook.text(f"{key}.title")


def _push(webhook: Received) -> Headline:
    ref = ref_in_words(webhook.text("ref"))
    before, after = webhook.text("before"), webhook.text("after")
    # The commit of a ref that does not exist is all zeros.
    if after and not after.strip("0"):
        return Headline(f"{ref} deleted")
    head = webhook.text("checkout_sha")
    if before.strip("0") and after:
        link = _page(webhook, "compare", f"{before}...{after}")
    else:
        link = _page(webhook, "commit", head)
    return Headline(f"{ref} pushed", first_line(_message_of(webhook, head)), link)


def _message_of(webhook: Received, commit: str) -> str:
    for index in range(_LISTED_COMMITS):
        if not (listed := webhook.text(f"commits.{index}.id")):
            break
        if listed == commit:
            return webhook.text(f"commits.{index}.message")
    return webhook.text("message")  # of an annotated tag


def _numbered(webhook: Received) -> Headline:
    sign = "!" if webhook.kind == "merge_request" else "#"
    name = prefixed(sign, webhook.text("object_attributes.iid")) or words(webhook.kind)
    # The Test button sends no action.
    action = _action(webhook) or words(webhook.text("object_attributes.state"))
    title = _title(webhook, "object_attributes")
    return Headline(phrase(name, action), title, webhook.text("object_attributes.url"))


def _target(webhook: Received) -> tuple[str, str]:
    """The name and the title of what a comment or a reaction is on."""
    for key, sign in (("merge_request", "!"), ("issue", "#"), ("work_item", "#")):
        if number := webhook.text(f"{key}.iid"):
            return f"{sign}{number}", _title(webhook, key)
    if commit := webhook.text("commit.id"):
        return f"commit {commit[:SHORT_COMMIT]}", first_line(webhook.text("commit.message"))
    # A snippet may be private, so its title is not shown.
    return prefixed("snippet $", webhook.text("snippet.id", "project_snippet.id")), ""


def _comment(webhook: Received) -> Headline:
    name, title = _target(webhook)
    what = phrase(name, "comment", _action(webhook) or "created")
    return Headline(what, title, webhook.text("object_attributes.url"))


def _reaction(webhook: Received) -> Headline:
    name, title = _target(webhook)
    what = phrase(name, "reaction", webhook.text("object_attributes.name"), _action(webhook))
    return Headline(what, title, webhook.text("object_attributes.awarded_on_url"))


def _pipeline(webhook: Received) -> Headline:
    ref, commit = webhook.text("object_attributes.ref"), webhook.text("object_attributes.sha")
    page = _page(webhook, "pipelines", webhook.text("object_attributes.id"))
    return Headline(
        phrase("pipeline", _status(webhook, "object_attributes.status"), prefixed("on ", ref)),
        at_commit("", commit, webhook.text("commit.title", "commit.message")),
        webhook.text("object_attributes.url") or page,
    )


def _job(webhook: Received) -> Headline:
    name, status = webhook.text("build_name"), _status(webhook, "build_status")
    if status == "failed" and webhook.text("build_allow_failure"):
        status = "failed (allowed)"
    return Headline(
        phrase("job", name, status, prefixed("on ", webhook.text("ref"))),
        at_commit("", webhook.text("sha"), webhook.text("commit.message")),
        _page(webhook, "jobs", webhook.text("build_id")),
    )


def _deployment(webhook: Received) -> Headline:
    status = webhook.text("status")
    outcome = "succeeded" if status == "success" else words(status)
    return Headline(
        phrase("deployment", prefixed("to ", webhook.text("environment")), outcome),
        at_commit(*map(webhook.text, ("ref", "short_sha", "commit_title"))),
        webhook.text("deployable_url", "commit_url"),
    )


def _release(webhook: Received) -> Headline:
    tag, name = webhook.text("tag"), webhook.text("name")
    summary = name if name not in ("", tag) else first_line(webhook.text("description"))
    return Headline(phrase("release", tag, _action(webhook)), summary, webhook.text("url"))


def _feature_flag(webhook: Received) -> Headline:
    state = "turned on" if webhook.text("object_attributes.active") else "turned off"
    what = phrase("feature flag", webhook.text("object_attributes.name"), state)
    return Headline(what, first_line(webhook.text("object_attributes.description")))


def _access_token(webhook: Received) -> Headline:
    what = phrase("access token", webhook.text("object_attributes.name"), "expires soon")
    return Headline(what, prefixed("It expires on ", webhook.text("object_attributes.expires_at")))


def _vulnerability(webhook: Received) -> Headline:
    severity, state, title, link = (
        webhook.text(f"object_attributes.{field}")
        for field in ("severity", "state", "title", "url")
    )
    return Headline(phrase("vulnerability", state, severity and f"({severity})"), title, link)


def _membership(webhook: Received) -> Headline:
    what = phrase("member", webhook.text("user_username"), _MEMBERSHIP[webhook.kind])
    role = webhook.text("group_access", "access_level")
    return Headline(what, prefixed("Role: ", role) or capitalised(what))


def _other(webhook: Received) -> Headline:
    """Wiki pages, milestones, names such as `project_create`, and whatever GitLab adds."""
    *thing, last_word = words(webhook.kind).split() or [""]
    what = phrase(*thing, past_tense(last_word), _action(webhook))
    summary = _title(webhook, "object_attributes") or capitalised(what)
    return Headline(what, summary, webhook.text("object_attributes.url"))


_EVENTS: dict[str, Callable[[Received], Headline]] = {
    "push": _push,
    "tag_push": _push,
    "merge_request": _numbered,
    "issue": _numbered,
    "work_item": _numbered,
    "note": _comment,
    "emoji": _reaction,
    "pipeline": _pipeline,
    "build": _job,
    "deployment": _deployment,
    "release": _release,
    "feature_flag": _feature_flag,
    "access_token": _access_token,
    "vulnerability": _vulnerability,
    **dict.fromkeys(_MEMBERSHIP, _membership),
}

SCHEME = Scheme(
    (SecretHeader("x-gitlab-token"), StandardSignature("webhook")),
    id=("idempotency-key", "webhook-id"),
    kind=((".object_kind", ".event_name"),),
    headline=headline,
)
