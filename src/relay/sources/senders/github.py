"""GitHub, and Gitea, Forgejo and Gogs, which copy its webhooks.

https://docs.github.com/en/webhooks/webhook-events-and-payloads
"""

from typing import NamedTuple

from relay.base.bodies import Document
from relay.sources.senders.proofs import BodySignature
from relay.sources.senders.scheme import Headline, Received, Scheme
from relay.sources.senders.wording import at_commit, first_line


class _About(NamedTuple):
    """Where a webhook describes the thing that it is about.

    Each field is a list of paths with spaces between, and the first that has a value is used.
    """

    name: str = ""
    summary: str = ""
    link: str = ""
    outcome: str = ""  # in place of the action
    branch: str = ""
    commit: str = ""


_NUMBERED = "pull_request.number issue.number discussion.number"
_TITLE = "pull_request.title issue.title discussion.title"
_PAGE = "comment.html_url review.html_url pull_request.html_url issue.html_url discussion.html_url"

_GITHUB = {
    "check_run": _About(
        "check_run.name",
        "check_run.output.title",
        "check_run.html_url",
        "check_run.conclusion",
        "check_run.check_suite.head_branch",
        "check_run.head_sha",
    ),
    "check_suite": _About(
        "check_suite.head_branch",
        "check_suite.head_commit.message",
        "",
        "check_suite.conclusion",
        "check_suite.head_branch",
        "check_suite.head_sha",
    ),
    "code_scanning_alert": _About("alert.number", "alert.rule.description", "alert.html_url"),
    "commit_comment": _About(link="comment.html_url", commit="comment.commit_id"),
    "dependabot_alert": _About("alert.number", "alert.security_advisory.summary", "alert.html_url"),
    "deployment": _About("deployment.environment", "deployment.description deployment.ref"),
    "deployment_status": _About(
        "deployment.environment",
        "deployment_status.description deployment.ref",
        "deployment_status.target_url",
        "deployment_status.state",
    ),
    "fork": _About("", "forkee.full_name", "forkee.html_url"),
    "gollum": _About("pages.0.title", "pages.0.summary", "pages.0.html_url", "pages.0.action"),
    "marketplace_purchase": _About("", "marketplace_purchase.plan.name"),
    "repository_import": _About(outcome="status"),
    "membership": _About("member.login", "team.name", "team.html_url"),
    "org_block": _About("blocked_user.login"),
    "organization": _About("membership.user.login"),
    "page_build": _About("", "build.error.message", "", "build.status"),
    "ping": _About("", "zen"),
    "repository_vulnerability_alert": _About(
        "alert.affected_package_name", "alert.external_identifier"
    ),
    "secret_scanning_alert": _About("alert.number", "alert.secret_type", "alert.html_url"),
    "security_advisory": _About("security_advisory.ghsa_id", "security_advisory.summary"),
    "status": _About(
        "context", "description commit.commit.message", "target_url commit.html_url", "state"
    ),
    "workflow_dispatch": _About("workflow", "ref"),
    "workflow_job": _About(
        "workflow_job.name",
        "workflow_job.workflow_name",
        "workflow_job.html_url",
        "workflow_job.conclusion",
        "workflow_job.head_branch",
        "workflow_job.head_sha",
    ),
    "workflow_run": _About(
        "workflow_run.name workflow.name",
        "workflow_run.display_title workflow_run.head_commit.message",
        "workflow_run.html_url",
        "workflow_run.conclusion",
        "workflow_run.head_branch",
        "workflow_run.head_sha",
    ),
    "release": _About("release.tag_name", "release.name", "release.html_url"),
}
# Most events describe their thing under a key of the event's own name. These use another key.
_KEYS = {"branch_protection_rule": "rule", "deploy_key": "key", "team_add": "team"}
# Plainer words for the events whose names say little.
_WORDS = {"gollum": "wiki page", "meta": "webhook", "fork": "forked", "public": "made public"}


def headline(webhook: Received) -> Headline:
    def first(paths: str) -> str:
        return webhook.text(*paths.split())

    event, action = webhook.kind.partition(".")[0], first("action").replace("_", " ")
    where = first("repository.full_name organization.login installation.account.login")
    sender, home = first("sender.login"), first("repository.html_url")
    if event in ("push", "create", "delete"):
        what, summary, link = _ref_change(webhook.body, event)
    elif number := first(_NUMBERED):
        if action == "closed" and first("pull_request.merged"):
            action = "merged"
        # What is left of a name such as `pull_request_review` says which part of it changed.
        part = event.removeprefix("pull_request").removeprefix("issues").removeprefix("issue")
        part = part.removeprefix("discussion").replace("_", " ")
        what, summary, link = f"#{number} {part} {action}", first(_TITLE), first(_PAGE)
    else:
        about = _about(event)
        outcome = first(about.outcome).replace("_", " ") or action
        what = f"{_WORDS.get(event, event.replace('_', ' '))} {first(about.name)} {outcome}"
        summary = at_commit(first(about.branch), first(about.commit), first(about.summary))
        link = first(about.link)
    by_sender = f"By {sender}" if sender else what
    return Headline(f"{where} {what}", first_line(summary) or by_sender, link or home)


def _about(event: str) -> _About:
    if event in _GITHUB:
        return _GITHUB[event]
    key = _KEYS.get(event, event)
    # Every subject starts with the repository's name, so that is not given twice.
    name = "" if event == "repository" else f"{key}.title {key}.name {key}.login"
    return _About(name, f"{key}.description {key}.note", f"{key}.html_url")


def _ref_change(body: Document, event: str) -> Headline:
    ref = body.text("ref")
    name = ref.removeprefix("refs/heads/").removeprefix("refs/tags/")
    sort = body.text("ref_type") or ("tag" if ref.startswith("refs/tags/") else "branch")
    if event != "push" or body.text("deleted"):
        return Headline(f"{sort} {name} {'created' if event == 'create' else 'deleted'}")
    verb = "force-pushed" if body.text("forced") else "pushed"
    link = body.text("compare") or body.text("compare_url")  # Gitea's name for it
    return Headline(f"{sort} {name} {verb}", body.text("head_commit.message"), link)


SCHEME = Scheme(
    (
        BodySignature("x-hub-signature-256", "sha256="),
        # Gogs sends only its own. Gitea adds its own to that and GitHub's, and Forgejo sends all.
        *(BodySignature(f"x-{forge}-signature") for forge in ("gogs", "gitea", "forgejo")),
    ),
    id=("x-github-delivery", "x-gogs-delivery"),
    kind=(("x-github-event", "x-gogs-event"), (".action",)),
    headline=headline,
    unchecked=(BodySignature("x-hub-signature", "sha1=", hash="SHA-1"),),
    proofs_agree=True,
    form_field="payload",
)
