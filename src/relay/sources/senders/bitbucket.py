"""Bitbucket Cloud and Data Center, which sign alike but share few fields.

Where paths are listed, Cloud's come first.
https://support.atlassian.com/bitbucket-cloud/docs/event-payloads/
https://confluence.atlassian.com/bitbucketserver/event-payload-938025882.html
"""

from relay.sources.senders.proofs import BodySignature
from relay.sources.senders.scheme import Headline, Received, Scheme
from relay.sources.senders.wording import (
    SHORT_COMMIT,
    by,
    capitalised,
    first_line,
    phrase,
    prefixed,
    ref_in_words,
    titled,
    words,
)

# What follows the first segment of a kind, where Bitbucket's own pages have other words for it.
_ACTIONS = {
    "created": "opened",
    "fulfilled": "merged",
    "rejected": "declined",
    "changes_request_created": "changes requested",
    "push": "pushed",
    "from_ref_updated": "pushed",
    "reviewer.approved": "approved",
    "reviewer.unapproved": "unapproved",
    "reviewer.needs_work": "changes requested",
    "reviewer.changes_requested": "changes requested",
    "reviewer.updated": "reviewers updated",
}
_REPOSITORY_ACTIONS = {"fork": "forked", "transfer": "transferred"}
_BUILD_STATES = {"SUCCESSFUL": "passed", "INPROGRESS": "running"}
_DATA_CENTER_REPOSITORIES = ("repository", "pullRequest.toRef.repository", "new")


def headline(webhook: Received) -> Headline:
    thing, _, action = webhook.kind.partition(".")
    if thing in ("pullrequest", "pr"):
        what, summary, link = _pull_request(webhook, action)
    elif thing == "issue":
        what, summary, link = _issue(webhook, action)
    elif webhook.kind == "repo.push":
        what, summary, link = _cloud_push(webhook)
    elif webhook.kind == "repo.refs_changed":
        what, summary, link = _data_center_push(webhook)
    elif action.startswith("commit_status"):
        what, summary, link = _build(webhook)
    elif "comment" in action:
        what, summary, link = _commit_comment(webhook, action)
    elif thing == "repo":
        what = phrase("repository", _REPOSITORY_ACTIONS.get(action) or words(action))
        summary, link = webhook.text("fork.full_name"), webhook.text("fork.links.html.href")
    else:
        what, summary, link = words(webhook.kind), "", ""

    where, home = _repository(webhook)
    actor = by(webhook.text("actor.display_name", "actor.nickname", "actor.displayName"))
    subject = phrase(where, what) if where else capitalised(what)
    return Headline(subject, summary or capitalised(actor), link or home)


def _repository(webhook: Received) -> tuple[str, str]:
    """Its name and its page."""
    for key in _DATA_CENTER_REPOSITORIES:
        project, slug = webhook.text(f"{key}.project.key"), webhook.text(f"{key}.slug")
        if project and slug and not webhook.text(f"{key}.full_name"):
            return f"{project}/{slug}", webhook.text(f"{key}.links.self.0.href")
    return webhook.text("repository.full_name"), webhook.text("repository.links.html.href")


def _pull_request(webhook: Received, action: str) -> Headline:
    name = prefixed("#", webhook.text("pullrequest.id", "pullRequest.id")) or "pull request"
    link = webhook.text(
        "comment.links.html.href", "pullrequest.links.html.href", "pullRequest.links.self.0.href"
    )
    title = webhook.text("pullrequest.title", "pullRequest.title")
    return Headline(phrase(name, _ACTIONS.get(action) or words(action)), title, link)


def _issue(webhook: Received, action: str) -> Headline:
    """Issues and pull requests are numbered apart, so a number alone would not say which."""
    number = prefixed("#", webhook.text("issue.id"))
    what = phrase("issue", number, _ACTIONS.get(action) or words(action))
    link = webhook.text("comment.links.html.href", "issue.links.html.href")
    return Headline(what, webhook.text("issue.title"), link)


def _commit_comment(webhook: Received, action: str) -> Headline:
    commit = webhook.text("commit.hash", "commit")[:SHORT_COMMIT]
    what = phrase("commit", commit, words(action.removeprefix("commit_")))
    message = first_line(webhook.text("commit.message"))
    return Headline(what, message, webhook.text("comment.links.html.href"))


def _cloud_push(webhook: Received) -> Headline:
    new, old = "push.changes.0.new", "push.changes.0.old"
    if webhook.text(f"{old}.name") and not webhook.text(f"{new}.name"):
        verb = "deleted"
    else:
        verb = "force-pushed" if webhook.text("push.changes.0.forced") else "pushed"
    sort = "tag" if webhook.text(f"{new}.type", f"{old}.type").endswith("tag") else "branch"
    has_more = webhook.text("push.changes.1.new.name", "push.changes.1.old.name")
    what = phrase(sort, webhook.text(f"{new}.name", f"{old}.name"), verb)
    return Headline(
        f"{what}, with other refs" if has_more else what,
        first_line(webhook.text(f"{new}.target.message")),
        webhook.text("push.changes.0.links.html.href", f"{new}.links.html.href"),
    )


def _data_center_push(webhook: Received) -> Headline:
    verb = "deleted" if webhook.text("changes.0.type") == "DELETE" else "pushed"
    what = phrase(ref_in_words(webhook.text("changes.0.ref.id", "changes.0.refId")), verb)
    has_more = webhook.text("changes.1.type")
    message = first_line(webhook.text("toCommit.message"))
    return Headline(f"{what}, with other refs" if has_more else what, message)


def _build(webhook: Received) -> Headline:
    state, branch, name, description, link = (
        webhook.text(f"commit_status.{field}")
        for field in ("state", "refname", "name", "description", "url")
    )
    what = phrase("build", _BUILD_STATES.get(state) or words(state), prefixed("on ", branch))
    return Headline(what, titled(name, first_line(description)), link)


SCHEME = Scheme(
    (BodySignature("x-hub-signature", "sha256="),),
    id=("x-request-uuid", "x-request-id"),
    kind=(("x-event-key",),),
    headline=headline,
)
