"""What a person reads of each sender's webhooks, and what they must not."""

import json
from typing import NamedTuple

import pytest

from tests.support.senders import HOOK_SECRETS, HOOKS, send, take

pytestmark = pytest.mark.local  # A relay elsewhere does not have these hooks.

PAGE = "https://sender.example/page"
PRIVATE = "a private matter"  # in the fields that no headline may show


class Case(NamedTuple):
    scheme: str
    headers: dict
    body: dict
    subject: str
    summary: str
    link: str | None


def github(event, body, subject, summary):
    body = {"action": "completed", event: body, "repository": {"full_name": "octo/site"}}
    return Case("github", {"x-github-event": event}, body, f"octo/site {subject}", summary, None)


RUN = {"name": "CI", "conclusion": "failure", "head_branch": "main", "head_sha": "3484a3fb816e"}
GITHUB = [
    github(
        "workflow_run",
        RUN | {"display_title": "Fix it"},
        "workflow run CI failure",
        "main at 3484a3f: Fix it",
    ),
    github(
        "workflow_job",
        RUN | {"name": "lint", "workflow_name": "CI"},
        "workflow job lint failure",
        "main at 3484a3f: CI",
    ),
    github("check_suite", RUN, "check suite main failure", "main at 3484a3f"),
    github(
        "check_run",
        RUN | {"check_suite": {"head_branch": None}, "output": {"title": "2 errors"}},
        "check run CI failure",
        "3484a3f: 2 errors",
    ),
]

HOME = "https://gitlab.example/octo/site"


def gitlab(kind, body, subject, summary, link=HOME):
    project = {"path_with_namespace": "octo/site", "web_url": HOME}
    body = {"object_kind": kind, "project": project, "user": {"username": "octo"}} | body
    return Case("gitlab", {}, body, f"octo/site {subject}", summary, link)


def about(**attributes):
    return {"object_attributes": attributes}


COMMITS = [{"id": "b1", "message": "Older"}, {"id": "c2", "message": "Newest\n\nMore"}]
PUSH = {"ref": "refs/heads/main", "before": "a0", "after": "c2", "checkout_sha": "c2"}
GITLAB = [
    gitlab(
        "merge_request",
        about(iid=42, action="merge", title="Fix it", url=PAGE),
        "!42 merged",
        "Fix it",
        PAGE,
    ),
    gitlab(
        "issue",
        about(iid=7, action="open", title=PRIVATE, confidential=True),
        "#7 opened",
        "Confidential",
    ),
    gitlab(
        "note",
        about(note=PRIVATE) | {"issue": {"iid": 7, "title": PRIVATE, "confidential": True}},
        "#7 comment created",
        "Confidential",
    ),
    gitlab(
        "pipeline",
        about(id=31, status="failed", ref="main", sha="3484a3fb816e", variables=[PRIVATE])
        | {"commit": {"message": "Fix it\n"}},
        "pipeline failed on main",
        "3484a3f: Fix it",
        f"{HOME}/-/pipelines/31",
    ),
    gitlab(
        "build",
        {"build_id": 9, "build_name": "lint", "build_status": "success", "ref": "main"},
        "job lint passed on main",
        "By octo",
        f"{HOME}/-/jobs/9",
    ),
    gitlab(
        "push",
        PUSH | {"commits": COMMITS},
        "branch main pushed",
        "Newest",
        f"{HOME}/-/compare/a0...c2",
    ),
    gitlab(
        "push",
        PUSH | {"commits": [COMMITS[0]] * 19 + [COMMITS[1]]},
        "branch main pushed",
        "Newest",
        f"{HOME}/-/compare/a0...c2",
    ),
    gitlab("tag_push", {"ref": "refs/tags/v1", "after": "0" * 40}, "tag v1 deleted", "By octo"),
    gitlab(
        "deployment",
        {"status": "failed", "environment": "staging", "short_sha": "279484c0", "ref": "main"},
        "deployment to staging failed",
        "main at 279484c",
    ),
    gitlab(
        "release",
        {"tag": "v1", "name": "The first", "action": "create"},
        "release v1 created",
        "The first",
    ),
    gitlab("wiki_page", about(title="Set up", action="update"), "wiki page updated", "Set up"),
]


def bitbucket(event, body, subject, summary, link=PAGE):
    return Case("bitbucket", {"x-event-key": event}, body, subject, summary, link)


CLOUD_LINKS = {"links": {"html": {"href": PAGE}}}
CLOUD = {"repository": {"full_name": "octo/site"}, "actor": {"display_name": "Octo"}}
DATA_CENTER = {"slug": "site", "project": {"key": "OCTO"}, "links": {"self": [{"href": PAGE}]}}
BITBUCKET = [
    bitbucket(
        "pullrequest:fulfilled",
        CLOUD | {"pullrequest": {"id": 42, "title": "Fix it"} | CLOUD_LINKS},
        "octo/site #42 merged",
        "Fix it",
    ),
    bitbucket(
        "issue:comment_created",
        CLOUD | {"issue": {"id": 7, "title": "It fails"}, "comment": CLOUD_LINKS},
        "octo/site issue #7 comment created",
        "It fails",
    ),
    bitbucket(
        "repo:push",
        CLOUD | {"push": {"changes": [{"old": {"type": "tag", "name": "v1"}, "new": None}]}},
        "octo/site tag v1 deleted",
        "By Octo",
        None,
    ),
    bitbucket(
        "repo:commit_status_updated",
        CLOUD
        | {"commit_status": {"state": "FAILED", "refname": "main", "name": "CI", "url": PAGE}},
        "octo/site build failed on main",
        "CI",
    ),
    bitbucket(
        "pr:reviewer:needs_work",
        {"pullRequest": {"id": 2, "title": "Fix it", "toRef": {"repository": DATA_CENTER}}},
        "OCTO/site #2 changes requested",
        "Fix it",
    ),
    bitbucket(
        "repo:refs_changed",
        {
            "repository": DATA_CENTER,
            "changes": [{"ref": {"id": "refs/heads/main"}, "type": "UPDATE"}],
            "toCommit": {"message": "Fix it"},
        },
        "OCTO/site branch main pushed",
        "Fix it",
    ),
]


def linear(sort, action, body, subject, summary, link=PAGE):
    usual = {"type": sort, "action": action, "url": PAGE, "actor": {"type": "user", "name": "Octo"}}
    return Case("linear", {}, usual | body, subject, summary, link)


ISSUE = {"identifier": "ENG-12", "title": "Fix the login"}
LINEAR = [
    linear(
        "Issue",
        "update",
        {
            "data": ISSUE | {"state": {"name": "Done"}, "priority": 2, "priorityLabel": "High"},
            "updatedFrom": {"stateId": "a"},
        },
        "ENG-12 updated: Fix the login",
        "Moved to Done, high priority, by Octo",
    ),
    linear(
        "Comment",
        "create",
        {"data": {"issue": ISSUE, "body": PRIVATE}, "actor": {"type": "external", "name": PRIVATE}},
        "ENG-12 comment created: Fix the login",
        "Comment created",
    ),
    linear(
        "ProjectUpdate",
        "create",
        {"data": {"project": {"name": "Billing"}, "health": "atRisk"}},
        "Project update created: Billing",
        "At risk, by Octo",
    ),
    linear("Customer", "create", {"data": {"name": PRIVATE}}, "Customer created", "By Octo", None),
]


def sentry(resource, action, data, subject, summary, link=PAGE):
    body = {"action": action, "data": data}
    return Case("sentry", {"sentry-hook-resource": resource}, body, subject, summary, link)


LOGGED = {"title": PRIVATE, "culprit": PRIVATE, "level": "error", "web_url": PAGE}
LOGGED |= {"url": "https://sentry.example/api/0/issues/1/", "metadata": {"title": PRIVATE}}
RAISED = LOGGED | {"metadata": {"type": "ZeroDivisionError", "value": PRIVATE, "function": "pay"}}
SENTRY = [
    sentry(
        "issue",
        "created",
        {"issue": RAISED | {"shortId": "SITE-9"}},
        "New issue: ZeroDivisionError",
        "SITE-9, in pay, level error",
    ),
    sentry(
        "issue",
        "unresolved",
        {"issue": LOGGED | {"shortId": "SITE-9", "substatus": "regressed", "web_url": None}},
        "Issue regressed: SITE-9",
        "SITE-9, level error",
        None,
    ),
    sentry(
        "event_alert",
        "triggered",
        {"event": RAISED, "triggered_rule": "Payments"},
        "Alert: ZeroDivisionError",
        "Payments, in pay, level error",
    ),
    sentry(
        "metric_alert",
        "critical",
        {
            "metric_alert": {"alert_rule": {"name": "Too many errors"}},
            "description_text": f"1000 events in 10 minutes\nFilter: {PRIVATE}",
            "web_url": PAGE,
        },
        "Critical: Too many errors",
        "1000 events in 10 minutes",
    ),
    sentry(
        "comment",
        "created",
        {"comment": PRIVATE, "issue_id": 100, "project_slug": "site"},
        "Comment created on issue 100",
        "Project site",
        None,
    ),
]

SHOP = "octo.myshopify.com"


def shopify(topic, body, subject, summary, page, **headers):
    headers |= {"x-shopify-topic": topic, "x-shopify-shop-domain": SHOP}
    return Case("shopify", headers, body, subject, summary, f"https://{SHOP}/admin{page}")


ORDER = {"name": "#1001", "total_price": "84.00", "currency": "EUR", "financial_status": "paid"}
ORDER |= {"id": 5, "customer": {"first_name": PRIVATE}, "order_status_url": PAGE}
REPAID = {"amount": "5.00", "currency": "EUR"}
SHOPIFY = [
    shopify(
        "orders/paid", ORDER, "Order #1001 paid: 84.00 EUR", f"Payment paid, {SHOP}", "/orders/5"
    ),
    shopify(
        "refunds/create",
        {"id": 6, "order_id": 5, "note": PRIVATE, "transactions": [REPAID]},
        "Refund created: 5.00 EUR",
        SHOP,
        "/orders/5",
    ),
    shopify("refunds/create", {"transactions": [REPAID] * 2}, "Refund created", SHOP, "/orders"),
    shopify("customers/update", {"id": 8, "name": PRIVATE}, "Customer updated", SHOP, ""),
    shopify("companies/create", {"id": 8, "name": PRIVATE}, "Company created", SHOP, ""),
    shopify(
        "Product",
        {
            "data": {"product": {"title": "Kettle"}},
            "query_variables": {"productId": "gid://shopify/Product/3"},
        },
        "Product Kettle updated",
        SHOP,
        "/products/3",
        **{"shopify-action": "update"},
    ),
]


def alert(instance, status="firing", rule=PAGE):
    return {
        "status": status,
        "labels": {"alertname": "DiskFull", "instance": instance, "customer": PRIVATE},
        "annotations": {"summary": f"{instance} is 97% full"},
        "generatorURL": rule,
    }


def alerts(status, group, subject, link=PAGE, scheme="token"):
    body = {"status": status, "alerts": group, "externalURL": "https://alerts.example"}
    body |= {"title": PRIVATE, "message": PRIVATE}  # as Grafana adds them
    return Case(scheme, {}, body, subject, "db-1 is 97% full", link)


ALERTS = [
    alerts("firing", [alert("db-1")], "Firing: DiskFull on db-1"),
    alerts("resolved", [alert("db-1", "resolved")], "Resolved: DiskFull on db-1", scheme="hmac"),
    alerts(
        "firing",
        [alert("db-0", "resolved"), alert("db-1"), alert("db-2")],
        "Firing: DiskFull on db-1 and 1 more",
    ),
    alerts(
        "firing",
        [alert("db-1", rule=PAGE + "x" * 600)] * 12,
        "Firing: DiskFull on db-1 and at least 9 more",
        "https://alerts.example",
    ),
]

NOTES = [
    Case("token", {}, {"title": "Done", "message": "A\nB", "link": PAGE}, "Done", "A B", PAGE),
    Case("token", {}, {"title": "Done", "body": "A", "url": PAGE}, "Done", "A", None),
    Case("hmac", {}, {"title": "Done", "text": "A"}, "Done", "A", None),
    Case("token", {}, {"text": PRIVATE}, "webhook", "A webhook of 28 bytes", None),
]
CASES = [*GITHUB, *GITLAB, *BITBUCKET, *LINEAR, *SENTRY, *SHOPIFY, *ALERTS, *NOTES]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.scheme}: {case.subject}")
def test_a_headline_says_what_happened_and_where_to_look(api, case):
    event = take(api, case.scheme, case.body, headers=case.headers)
    assert event["subject"] == case.subject
    assert event["summary"] == case.summary
    assert event["link"] == case.link


def with_every_value(value, replacement):
    if isinstance(value, dict):
        return {key: with_every_value(each, replacement) for key, each in value.items()}
    if isinstance(value, list):
        return [with_every_value(each, replacement) for each in value]
    return replacement


@pytest.mark.parametrize(
    "odd", [None, "", " ", "_", -1.5, True, [[]], "\ud800\x1b[2J" * 500], ids=type
)
def test_a_body_of_the_usual_shape_is_taken_whatever_its_values(world, odd):
    world.configure(**HOOKS)
    for case in CASES:
        # These choose which headline is made.
        naming = ("object_kind", "type", "action", "status")
        kept = {key: case.body[key] for key in naming if key in case.body}
        for body in (with_every_value(case.body, odd), with_every_value(case.body, odd) | kept):
            event = take(world, case.scheme, body, headers=case.headers)
            assert event["subject"].strip() and event["subject"].isprintable(), case.subject


def test_a_comment_on_a_github_commit_stays_in_the_payload(api):
    comment = {"body": PRIVATE, "commit_id": "3484a3f00d", "html_url": PAGE}
    body = json.dumps({"action": "created", "comment": comment}).encode()
    sent = send(api, "github", body, headers={"x-github-event": "commit_comment"})
    event = api.get(f"/api/events/{sent.json()['id']}")
    assert (event["summary"], event["link"]) == ("3484a3f", PAGE)


def test_gitlabs_header_alone_marks_an_issue_as_confidential(api):
    body = {"object_kind": "issue"} | about(iid=7, title=PRIVATE)
    event = take(api, "gitlab", body, headers={"x-gitlab-event": "Confidential Issue Hook"})
    assert event["summary"] == "Confidential"


@pytest.mark.parametrize("number", [2**53 - 1, 2**53 + 1, 820982911946154508])
@pytest.mark.parametrize("padding", [0, 100_000], ids=["small", "large"])
def test_a_long_id_is_shown_exactly_or_not_at_all(api, number, padding):
    headers, orders = {"x-shopify-shop-domain": SHOP}, f"https://{SHOP}/admin/orders"
    body = {"id": number, "note": "x" * padding}
    assert take(api, "shopify", body, headers=headers)["link"] in (orders, f"{orders}/{number}")
    body["admin_graphql_api_id"] = f"gid://shopify/Order/{number}"
    assert take(api, "shopify", body, headers=headers)["link"] == f"{orders}/{number}"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Mail to <some.one+a@mail.example.com> failed", "Mail to <[removed]> failed"),
        ("No postgres://app:p@ss@db/main", "No postgres://[removed]@db/main"),
        (f"No /hooks/token/{HOOK_SECRETS['token']}", "No /hooks/token/[removed]"),
        ("x " * 50 + "someone.with.a.long.name@example.com", "x " * 50 + "[removed]"),
        ("Bump @octo/ui@18.2.0-rc.new, checkout@v4 and logo@2x.png for @octo",) * 2,
    ],
    ids=["an address", "a login", "the secret", "at the cut", "lookalikes"],
)
def test_free_text_loses_addresses_and_secrets(api, text, shown):
    event = take(api, "token", {"title": text, "message": text})
    assert event["subject"] == shown
    assert event["summary"] == shown


@pytest.mark.parametrize(
    "link",
    [
        "https://app:password@sender.example/",
        f"{PAGE}?to=someone%40example.com",
        f"{PAGE}/{HOOK_SECRETS['token']}",
        "javascript:alert(1)",
    ],
)
def test_a_link_that_holds_one_or_is_no_page_is_left_out(api, link):
    assert take(api, "token", {"title": "Done", "link": link})["link"] is None
