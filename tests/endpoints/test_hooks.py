import base64
import hmac
import json
from urllib.parse import urlencode

import pytest

from tests.support.callers import an_event, unique
from tests.support.senders import HOOK_SECRETS, STANDARD_SECRET, headers_from, send, take

MIB = 1024 * 1024
PULL_REQUEST = {
    "action": "opened",
    "pull_request": {
        "number": 42,
        "title": "Mend the kettle",
        "html_url": "https://github.com/octo/site/pull/42",
    },
    "repository": {"full_name": "octo/site"},
}


def original(api, event, by="admin"):
    response = api.call("GET", f"/api/events/{event['id']}/original", by=by)
    return json.loads(response.headers["relay-headers"]), response.content


@pytest.mark.parametrize(
    ("scheme", "body", "kind"),
    [
        ("github", PULL_REQUEST, "pull_request.opened"),
        ("stripe", {"type": "invoice.paid"}, "invoice.paid"),
        ("gitlab", {"object_kind": "merge_request"}, "merge_request"),
        ("bitbucket", {}, "pullrequest.created"),
        ("shopify", {}, "orders.create"),
        ("linear", {"type": "IssueLabel", "action": "create"}, "issuelabel.create"),
        ("sentry", {"action": "resolved"}, "issue.resolved"),
        ("standard", {"type": "User Signed-Up!"}, "user_signed-up"),
        ("hmac", {}, "webhook"),
        ("token", {}, "webhook"),
    ],
)
def test_each_scheme_names_the_kind_and_a_repeat_adds_nothing(api, scheme, body, kind):
    delivery = unique("d")
    sent = json.dumps(body | {"id": delivery}).encode()
    event = take(api, scheme, sent, delivery=delivery)
    assert (event["source"], event["kind"], event["dedupe"]) == (scheme, kind, delivery)
    assert event["payload"] == {"content_type": "application/json", "bytes": len(sent)}
    assert event["data"] is None
    again = send(api, scheme, sent, delivery=delivery).json()
    assert (again["id"], again["repeat"]) == (event["id"], True)
    assert f"relay forward URL --id {event['id']}" in again["message"]


@pytest.mark.parametrize("scheme", HOOK_SECRETS)
def test_a_wrong_or_missing_proof_is_401_with_the_reason(api, scheme):
    wrong = send(api, scheme, secret="whsec_" + "A" * 32)
    missing = api.call("POST", f"/hooks/{scheme}", {}, by=None)
    assert (wrong.status_code, missing.status_code) == (401, 401)
    assert f"does not match RELAY_HOOK_{scheme.upper()}" in wrong.text
    assert "is missing" in missing.text


@pytest.mark.parametrize("scheme", ["stripe", "standard"])
def test_a_stale_signed_time_is_401(api, scheme):
    assert "300 s" in send(api, scheme, at=api.now() - 320).json()["message"]


def test_githubs_published_vector(api):
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"x-hub-signature-256": signature}
    assert api.call("POST", "/hooks/github", b"Hello, World!", by=None, headers=headers).is_success


def test_svix_headers_and_gitlabs_signing_token(api):
    own = headers_from("standard", b"{}", api.now())
    svix = {name.replace("webhook-", "svix-"): value for name, value in own.items()}
    for hook, headers in (("standard", svix), ("gitlab-signed", own)):
        event = api.ok("POST", f"/hooks/{hook}", b"{}", by=None, headers=headers)
        assert set(original(api, event)[0]) >= set(headers)
    assert STANDARD_SECRET not in str(original(api, event))


def test_a_proof_that_was_not_verified_is_not_made_afresh(api):
    signature = headers_from("standard", b"{}", api.now())
    both = signature | {"x-gitlab-token": "another secret"}
    by_signature = api.ok("POST", "/hooks/gitlab-signed", b"{}", by=None, headers=both)
    assert "x-gitlab-token" not in original(api, by_signature)[0]
    by_token = take(api, "gitlab", headers=signature)
    assert "webhook-signature" not in original(api, by_token)[0]


SPELLINGS = {
    "hex": bytes.hex,
    "capitals": lambda mac: mac.hex().upper(),
    "base64": lambda mac: base64.b64encode(mac).decode(),
}


def mac_of(scheme, body):
    return hmac.digest(HOOK_SECRETS[scheme].encode(), body, "sha256")


@pytest.mark.parametrize("label", ["", "sha256=", "SHA256="])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_hmac_is_taken_in_any_spelling_and_made_afresh_in_the_same(api, label, spelling):
    signature = label + SPELLINGS[spelling](mac_of("hmac", b"any bytes"))
    event = take(api, "hmac", b"any bytes", headers={"x-check": signature})
    assert original(api, event)[0]["x-check"] == signature


@pytest.mark.parametrize("signature", ["", "sha256=", "a" * 40, "sha1=" + "a" * 64, "t=1,v1=abc"])
def test_an_hmac_in_another_form_is_401_with_the_right_one(api, signature):
    answer = send(api, "hmac", headers={"x-check": signature})
    assert answer.status_code == 401
    assert "x-check must be the body's HMAC-SHA256 in hex or base64" in answer.json()["message"]


def test_an_hmac_hook_takes_its_kind_from_the_query_and_no_secret_in_the_path(api):
    assert take(api, "hmac", to="hmac?kind=Backup.Done")["kind"] == "backup.done"
    assert send(api, "hmac", to=f"hmac/{HOOK_SECRETS['hmac']}").status_code == 404


def test_bitbucket_data_center_marks_a_repeat_with_its_own_header(api):
    headers = {"x-request-uuid": None, "x-request-id": unique("d"), "x-event-key": "pr:merged"}
    assert take(api, "bitbucket", headers=headers)["kind"] == "pr.merged"
    assert send(api, "bitbucket", headers=headers).json()["repeat"] is True


@pytest.mark.parametrize("forges", [("gogs", "gitea"), ("gogs", "gitea", "forgejo")])
def test_giteas_and_forgejos_own_signatures_are_made_afresh(api, forges):
    own = {f"x-{forge}-signature": mac_of("github", b"{}").hex() for forge in forges}
    sent_on, _ = original(api, take(api, "github", headers=own))
    signatures = {name: value for name, value in sent_on.items() if "signature" in name}
    assert signatures == own | {"x-hub-signature-256": f"sha256={own['x-gogs-signature']}"}


def test_gogs_verifies_by_its_own_signature_alone(api):
    own = {"x-hub-signature-256": None, "x-gogs-signature": mac_of("github", b"{}").hex()}
    sent_on, _ = original(api, take(api, "github", headers=own))
    assert sent_on["x-gogs-signature"] == own["x-gogs-signature"]
    assert send(api, "github", b"another body", headers=own).status_code == 401


def test_shopifys_action_is_the_last_segment_so_that_a_filter_by_topic_matches(api):
    headers = {"x-shopify-topic": None, "shopify-topic": "Product", "shopify-action": "update"}
    event = take(api, "shopify", headers=headers)
    assert event["kind"] == "product.update"
    assert event in api.get(f"/api/events?kind=product&after={event['id'] - 1}")["events"]


@pytest.mark.parametrize("method", ["GET", "HEAD"])
@pytest.mark.parametrize(
    ("path", "status"),
    [("github", 200), ("GitHub/", 200), ("token/any", 200), ("github/any", 404), ("nothing", 404)],
)
def test_a_sender_may_check_that_a_hook_is_there(api, method, path, status):
    assert api.call(method, f"/hooks/{path}", by=None).status_code == status


def test_a_check_tells_nothing_of_the_scheme_or_the_secret(api):
    paths = ("github", "hmac", "token", "token/wrong", f"token/{HOOK_SECRETS['token']}")
    browser = {"accept": "text/html"}
    texts = {api.call("GET", f"/hooks/{path}", by=None, headers=browser).text for path in paths}
    assert texts == {"This hook takes webhooks by POST.\n"}


def test_a_token_may_be_a_basic_password_or_in_the_path(api):
    secret = HOOK_SECRETS["token"]
    basic = "Basic " + base64.b64encode(f"grafana:{secret}".encode()).decode()
    event = take(api, "token", headers={"authorization": basic}, to="token?kind=Alert.Firing")
    assert (event["kind"], original(api, event)[0]["authorization"]) == ("alert.firing", basic)
    paths = (f"token/{secret}", "token/wrong", f"github/{HOOK_SECRETS['github']}", "nothing")
    answers = [api.call("POST", f"/hooks/{path}", {}, by=None).status_code for path in paths]
    assert answers == [200, 401, 404, 404]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        bytes(range(256)),
        b'{"action": ',
        b"[" * 200_000 + b"]" * 200_000,
        b'"text"',
        b'{"action": {"a": 1}, "pull_request": [], "repository": null}',
        b'{"action": "\\ud800\\n", "issue": {"number": 1, "title": "\\udfff\\u001b[2J%s"}}'
        % (b"x" * 5000),
        b"payload=%ff",
        b"\xff" * MIB,
    ],
    ids=lambda body: repr(body[:14]),
)
def test_any_verified_body_is_stored_as_it_came(api, body):
    event = take(api, "github", body, headers={"content-type": "text/html"})
    response = api.call("GET", f"/api/events/{event['id']}/payload")
    assert response.content == body
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"].startswith("attachment")
    assert event["subject"].isprintable() and 0 < len(event["summary"]) <= 200


def test_a_body_over_a_mebibyte_is_413(api):
    assert send(api, "github", b"x" * (MIB + 1)).status_code == 413


@pytest.mark.parametrize("as_form", [False, True])
def test_a_pull_requests_headline(api, as_form):
    body = json.dumps(PULL_REQUEST)
    event = take(api, "github", (urlencode({"payload": body}) if as_form else body).encode())
    assert (event["subject"], event["summary"]) == ("octo/site #42 opened", "Mend the kettle")
    assert event["link"] == "https://github.com/octo/site/pull/42"


@pytest.mark.parametrize(
    ("name", "body", "subject", "summary"),
    [
        (
            "pull_request",
            {"action": "closed", "pull_request": {"number": 1, "title": "T", "merged": True}},
            "#1 merged",
            "T",
        ),
        (
            "issue_comment",
            {"action": "created", "issue": {"number": 2, "title": "T"}},
            "#2 comment created",
            "T",
        ),
        (
            "push",
            {"ref": "refs/heads/main", "head_commit": {"message": "One\n\nTwo"}},
            "branch main pushed",
            "One",
        ),
        ("push", {"ref": "refs/tags/v1", "deleted": True}, "tag v1 deleted", "By ada"),
        (
            "workflow_run",
            {"action": "completed", "workflow_run": {"name": "CI", "conclusion": "failure"}},
            "workflow run CI failure",
            "By ada",
        ),
        ("not_invented_yet", {"action": "made"}, "not invented yet made", "By ada"),
    ],
)
def test_githubs_other_headlines(api, name, body, subject, summary):
    body |= {"repository": {"full_name": "octo/site"}, "sender": {"login": "ada"}}
    event = take(api, "github", body, headers={"x-github-event": name})
    assert (event["subject"], event["summary"]) == (f"octo/site {subject}", summary)


@pytest.mark.parametrize(("currency", "amount"), [("eur", "1,234.50 EUR"), ("jpy", "123,450 JPY")])
def test_a_stripe_headline_names_no_customer(api, currency, amount):
    invoice = {"id": "in_1", "amount_paid": 123_450, "currency": currency, "status": "paid"}
    invoice |= {"customer": "cus_1", "customer_email": "ada@example.com"}
    sent = {"id": unique("evt"), "type": "invoice.paid", "data": {"object": invoice}}
    event = take(api, "stripe", sent)
    assert (event["subject"], event["summary"]) == (
        f"Invoice paid: {amount}",
        "in_1, paid, test mode",
    )
    assert event["link"] == f"https://dashboard.stripe.com/test/events/{sent['id']}"


def test_only_the_senders_own_headers_are_kept(api):
    private = ("cookie", "x-api-key", "x-forwarded-for", "x-real-ip", "x-session-id", "relay-app")
    headers = dict.fromkeys(private, "private") | {"x-copy": HOOK_SECRETS["gitlab"]}
    event = take(api, "gitlab", headers=headers | {"x-gitlab-event": "Push Hook"})
    kept, _ = original(api, event)
    assert (kept["x-gitlab-event"], kept["relay-event-id"]) == ("Push Hook", str(event["id"]))
    assert not {*headers, "host", "content-length"} & set(kept)


def test_headers_that_only_look_like_credentials_are_handed_on(api):
    sent = {"x-event-key": "repo:push", "x-note": "a\ttab"}
    assert sent.items() <= original(api, take(api, "token", headers=sent))[0].items()


def test_a_refund_shows_what_was_refunded(api):
    charge = {"amount": 10_000, "amount_refunded": 500, "currency": "usd"}
    sent = {"id": unique("evt"), "type": "charge.refunded", "data": {"object": charge}}
    assert take(api, "stripe", sent)["subject"] == "Charge refunded: 5.00 USD"


def test_the_page_shows_githubs_form_as_its_json_and_a_download_has_an_extension(api):
    form = {"content-type": "application/x-www-form-urlencoded"}
    event = take(api, "github", urlencode({"payload": '{"zen":"a b"}'}).encode(), headers=form)
    assert "&#34;zen&#34;: &#34;a b&#34;" in api.call("GET", f"/events/{event['id']}").text
    event = take(api, "github")
    download = api.call("GET", f"/api/events/{event['id']}/payload")
    assert download.headers["content-disposition"].endswith(f'"event-{event["id"]}.json"')


def test_a_payload_is_read_in_its_declared_charset(api):
    latin = {"content-type": "text/plain; charset=iso-8859-1"}
    event = take(api, "token", "Größe".encode("latin-1"), headers=latin)
    assert "Größe" in api.call("GET", f"/events/{event['id']}").text


def test_an_id_that_no_hook_could_have_says_why(api):
    assert "clashes with the app" in api.get(f"/api/hooks/{api.register().id}")["problem"]
    assert "the events of" in api.get(f"/api/hooks/{api.post()['source']}")["problem"]
    assert api.get(f"/api/hooks/{unique('free')}")["problem"] is None
    assert api.get("/api/hooks/github")["problem"] is None


def test_payloads_are_for_admins_and_scopes_and_the_secret_for_admins_alone(api):
    event, plain = take(api, "gitlab", b"the body"), api.post()
    named, other = (api.person("agent", sources=[source])["token"] for source in ("gitlab", "shop"))
    for path in ("payload", "original"):
        answers = [
            api.call("GET", f"/api/events/{event['id']}/{path}", by=by).status_code
            for by in ("admin", named, "user", other)
        ]
        assert answers == [200, 200, 403, 404]
    assert api.call("GET", f"/api/events/{plain['id']}/payload").status_code == 404
    assert original(api, event)[0]["x-gitlab-token"] == HOOK_SECRETS["gitlab"]
    assert "x-gitlab-token" not in original(api, event, by=named)[0]
    pages = [api.call("GET", f"/events/{event['id']}", by=by).text for by in (named, "user")]
    assert ["the body" in page for page in pages] == [True, False]


@pytest.mark.parametrize(
    ("charset", "mark", "encoding", "count"),
    [
        ("utf-8", "", "utf-8", 4),
        ("utf-16", "\ufeff", "utf-16-le", 3),
        ("utf-16", "\ufeff", "utf-16-be", 3),
        ("utf-16", "", "utf-16-le", 3),
        ("utf-32", "\ufeff", "utf-32-be", 5),
    ],
)
def test_mcp_reads_a_payload_in_bounded_parts_that_end_with_a_character(
    api, charset, mark, encoding, count
):
    text, headers = "<b>" + "注" * 6000, {"content-type": f"text/plain; charset={charset}"}
    event = take(api, "token", (mark + text).encode(encoding), headers=headers)
    parts, offset = [], 0
    while offset is not None:
        params = {"name": "get_payload", "arguments": {"id": event["id"], "offset": offset}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        part = api.ok("POST", "/mcp", call)["result"]["structuredContent"]
        parts, offset = [*parts, part["text"]], part["next"]
    assert "".join(parts) == text
    assert len(parts) == count
    assert "&lt;b&gt;注" in api.call("GET", f"/events/{event['id']}").text


def test_no_one_else_can_use_a_hooks_id(api):
    refusals = (
        api.call("POST", "/api/events", an_event(source="linear")),
        api.call("POST", "/api/apps", {"id": "linear"}),
        api.call("POST", "/api/people", {"id": "linear", "tier": "agent"}),
    )
    assert ["belongs to a hook" in refusal.text for refusal in refusals] == [True] * 3


def test_hooks_are_listed_with_their_last_event(api):
    event = take(api, "sentry")
    [listed] = [hook for hook in api.get("/api/hooks")["hooks"] if hook["id"] == "sentry"]
    assert listed == {
        "id": "sentry",
        "scheme": "sentry",
        "url": f"{api.url}/hooks/sentry",
        "rotating": False,
        "problem": None,
        "last_event_id": event["id"],
        "last_event_at": event["received_at"],
        "refused": None,
    }
