"""What time, settings and subscriptions do to hooks."""

import asyncio
import json

import pytest

from relay.base.setting_values import HOOK_SCHEMES, Hook
from relay.base.settings import Settings
from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.base.web import Request
from relay.deliveries.attempts import Answer
from relay.sources.header_names import is_private
from relay.sources.hooks import draft_of
from relay.sources.senders.schemes import SCHEMES
from tests.support.callers import DEFAULT_LIMITS, an_event
from tests.support.receivers import HOOKS as URL
from tests.support.senders import HOOK_SECRETS, HOOKS, STANDARD_SECRET, headers_from, send, take
from tests.support.world import World


@pytest.fixture
def world():
    return World(**HOOKS)


def test_every_scheme_that_a_setting_may_name_has_its_row():
    assert tuple(SCHEMES) == HOOK_SCHEMES


@pytest.mark.parametrize("given", ["github:a:b c", " GitHub: a:b c\r\n"])
def test_the_secret_is_all_that_follows_the_first_colon(given):
    [hook] = Settings({"relay_hook_gh_main": given}).hooks.values()
    assert (hook.id, hook.scheme, hook.secret) == ("gh-main", "github", "a:b c")
    assert "a:b c" not in repr(hook)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("RELAY_HOOK_A", "the-secret-alone"),
        ("RELAY_HOOK_A", "gitea:the-secret"),
        ("RELAY_HOOK_A", "github:"),
        ("RELAY_HOOK_A", "standard:the-secret!"),
        ("RELAY_HOOK_A", "hmac:the-secret"),
        ("RELAY_HOOK_A", "hmac::the-secret"),
        ("RELAY_HOOK_A", "hmac:the-secret!:x-signature"),
        ("RELAY_HOOK_A", "hmac:Content-Type:the-secret"),
        ("RELAY_HOOK_SLACK", "github:the-secret"),
        ("RELAY_HOOK_" + "A" * 33, "github:the-secret"),
        ("RELAY_HOOK_A_PREVIOUS", "github:the-secret"),
        ("RELAY_HOOKS_A", "github:the-secret"),
    ],
)
def test_a_hook_that_cannot_be_read_is_a_named_problem_that_quotes_no_secret(name, value):
    world = World(**{name: value})
    problems = world.get("/health")["problems"]
    assert (list(problems), "the-secret" in problems[name]) == ([name], False)
    assert send(world, "github", to="a", secret="the-secret").status_code in (404, 503)


@pytest.mark.parametrize("previous", ["github:old", "old"])
def test_the_previous_secret_verifies_too_and_the_new_one_signs(world, previous):
    world.configure(RELAY_HOOK_GITHUB_PREVIOUS=previous)
    event = take(world, "github", secret="old")
    headers = world.call("GET", f"/api/events/{event['id']}/original").headers["relay-headers"]
    assert headers_from("github", b"{}", 0)["x-hub-signature-256"] in headers


@pytest.mark.parametrize("given", ["hmac:x-sig:a:b c", " HMAC : X-Sig : a:b c\r\n"])
def test_an_hmac_hook_names_its_header_before_its_secret(given):
    [hook] = Settings({"RELAY_HOOK_A": given}).hooks.values()
    assert hook == Hook("a", "hmac", "a:b c", header="x-sig")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("hmac:secret", "must be hmac:<header name>:<secret>, such as"),
        ("hmac:X Sig:secret", "letters, digits and hyphens"),
        ("hmac:CF-Ray:secret", "a header other than cf-ray"),
    ],
)
def test_an_hmac_hook_that_cannot_be_read_says_what_is_wrong(given, words):
    assert words in Settings({"RELAY_HOOK_A": given}).problems["RELAY_HOOK_A"]


@pytest.mark.parametrize("previous", ["hmac:x-check:o:ld", "X-Check:o:ld", "o:ld"])
def test_an_hmac_hook_rotates_and_keeps_each_webhooks_spelling(world, previous):
    world.configure(RELAY_HOOK_HMAC_PREVIOUS=previous)
    old = headers_from("hmac", b"{}", 0, secret="o:ld")["x-check"]
    event = take(world, "hmac", headers={"x-check": f"sha256={old}"})
    new = headers_from("hmac", b"{}", 0)["x-check"]
    assert sent_on(world, event)["x-check"] == f"sha256={new}"


def test_a_previous_secret_for_another_header_is_a_named_problem():
    settings = Settings(HOOKS | {"RELAY_HOOK_HMAC_PREVIOUS": "hmac:x-other:old"})
    assert "for the header x-check" in settings.problems["RELAY_HOOK_HMAC_PREVIOUS"]


def test_a_signature_is_not_stored_under_any_name_and_still_marks_a_repeat(world):
    signature = headers_from("hmac", b"{}", 0)["x-check"]
    copies = {"x-copy": f"v1={signature}", "idempotency-key": signature}
    take(world, "hmac", headers=copies)
    assert signature.encode() not in world.db.connection.serialize()
    assert send(world, "hmac", headers=copies).json()["repeat"] is True


def test_a_signature_is_not_stored_by_an_object_that_still_expects_another_header():
    request = Request("POST", "https://relay.example/hooks/a", headers_from("hmac", b"", 0))
    outdated = Hook("a", "hmac", "an older secret", header="x-older")
    draft = asyncio.run(draft_of(outdated, request, None, 0))
    assert set(draft.payload.headers) == {"content-type", "idempotency-key"}


def test_a_check_of_a_hook_that_cannot_be_read_is_503_as_a_webhook_is():
    world = World(RELAY_HOOK_A="hmac:secret")
    check, post = (world.call(method, "/hooks/a", by=None) for method in ("GET", "POST"))
    assert check.status_code == 503
    assert check.text == post.text


@pytest.mark.parametrize("use", ["an app", "events"])
def test_a_hook_whose_id_was_in_use_is_a_named_problem_and_takes_nothing(use):
    world = World()
    world.register("github") if use == "an app" else world.post(source="github")
    world.configure(**HOOKS)
    assert "clashes" in world.get("/health")["problems"]["RELAY_HOOK_GITHUB"]
    assert (send(world, "github").status_code, world.count("payloads")) == (503, 0)
    assert world.post(source="github")


def test_a_payload_is_erased_on_time_and_its_headline_stays(world):
    world.wait(10 * MINUTE)
    event = take(world, "github", b"private")
    world.wait(14 * DAY)
    assert world.count("payloads") == 1
    world.wait(HOUR)
    assert (world.count("payloads"), world.alarms_run, world.alarm) == (0, 1, None)
    assert world.get(f"/api/events/{event['id']}") == event | {"payload": None}
    assert world.call("GET", f"/api/events/{event['id']}/payload").status_code == 410
    screen = world.call("GET", f"/events/{event['id']}").text
    assert "2027-01-13 10:00 UTC</time>, since relay keeps payloads for 14 days" in screen
    world.configure(RELAY_PAYLOAD_DAYS=30)
    assert "under an earlier" in world.call("GET", f"/events/{event['id']}").text


def test_deleting_an_event_deletes_its_payload(world):
    world.ok("DELETE", f"/api/events/{take(world, 'github')['id']}")
    assert world.count("payloads") == 0


def stranger_sees(world, event):
    paths = ("/", "/api/events", "/api/events?source=github", "/api/events?kind=pull_request")
    paths += ("/api/sources", f"/api/events/{event['id']}", f"/events/{event['id']}")
    seen = [world.call("GET", path, by=None).text for path in paths]
    seen += world.connect("/events?after=0", by=None).sent
    return any("github" in text for text in seen)


@pytest.mark.parametrize("counted", [False, True], ids=["in the tail", "counted"])
def test_a_stranger_on_a_public_relay_learns_nothing_of_a_hook(world, counted):
    world.configure(RELAY_PUBLIC=True)
    watching = world.connect("/events", by=None)
    world.evict()
    event = take(world, "github")
    world.post_many(1000 * counted)
    assert not stranger_sees(world, event)
    assert f"<strong>{1000 * counted:,}</strong>" in world.call("GET", "/", by=None).text
    world.configure(RELAY_HOOK_GITHUB=None)
    assert not stranger_sees(world, event)
    assert "github" not in "".join(watching.sent)
    assert world.call("POST", "/api/apps", {"id": "github"}).status_code == 409


@pytest.mark.parametrize(
    ("public", "sources"), [("GitHub", ["github"]), ("true, github", ["shop", "github"])]
)
def test_relay_public_can_name_a_hook_but_never_opens_its_payloads(world, public, sources):
    world.configure(RELAY_PUBLIC=public)
    event, _, _ = take(world, "github"), take(world, "stripe"), world.post()
    assert [each["source"] for each in world.get("/api/events", by=None)["events"]] == sources
    assert world.call("GET", f"/api/events/{event['id']}/payload", by=None).status_code == 403


def test_a_subscription_without_a_source_never_gets_a_hooks_events(world, receivers):
    app = receivers.subscribe("200", None, kind="pull_request")
    receivers.subscribe("201", "github")
    hooked, posted = take(world, "github"), world.post(kind="pull_request")
    world.operate(world.subscription(app), "replay", {"after": 0})
    world.wait(SECOND)
    assert (receivers.seqs("200"), receivers.seqs("201")) == ([posted["id"]], [hooked["id"]])


def original_subscriber(world, scheme, status=200):
    async def echo(webhook):
        return Answer(status, body=json.dumps(webhook.headers).encode())

    world.destination, app = echo, world.register()
    world.subscribe(app, URL, source=scheme, format="original")
    return app


@pytest.mark.parametrize("scheme", HOOK_SECRETS)
def test_the_original_request_is_what_the_sender_would_send_now(world, scheme):
    app = original_subscriber(world, scheme, status=503)
    world.operate(world.subscription(app), body={"paused": True})
    event = take(world, scheme, b"\xff any bytes", delivery="one")
    world.wait(DAY)
    world.operate(world.subscription(app), body={"paused": False})
    world.wait(SECOND)
    [(at, webhook)] = world.sent
    fresh = headers_from(scheme, b"\xff any bytes", at / 1000, delivery="one")
    assert webhook.body.read() == b"\xff any bytes"
    assert webhook.headers.items() >= (fresh | {"relay-event-id": str(event["id"])}).items()
    assert "[removed]" in world.subscription(app)["attempts"][0]["response"]
    assert HOOK_SECRETS[scheme].encode() not in world.db.connection.serialize()


@pytest.mark.parametrize(
    ("lost", "reason"), [("payload", "payload erased"), ("secret", "is not set")]
)
def test_without_its_payload_or_its_secret_a_delivery_is_dead_with_that_reason(world, lost, reason):
    app = original_subscriber(world, "github")
    world.operate(world.subscription(app), body={"paused": True})
    for _ in range(4):
        take(world, "github")
    world.wait(15 * DAY) if lost == "payload" else world.configure(RELAY_HOOK_GITHUB=None)
    world.operate(world.subscription(app), body={"paused": False})
    world.wait(SECOND)
    assert (
        sum(row["count"] for row in world.deliveries(app, "dead") if reason in row["last_error"])
        == 4
    )
    assert (world.subscription(app)["state"], world.sent) == ("active", [])


def test_the_original_format_needs_a_hook(world):
    fields = {"source": "shop", "url": URL, "format": "original"}
    refusal = world.call("POST", f"/api/apps/{world.register().id}/subscriptions", fields)
    assert refusal.json()["field"] == "format"


def test_hooks_have_no_rate_limit_and_are_refused_last():
    world = World(**HOOKS, **DEFAULT_LIMITS | {"RELAY_DAILY_ROWS": 3000})
    assert all(send(world, "github").is_success for _ in range(50))
    for app in (world.register(), world.register()):
        while world.call("POST", "/api/events", an_event(source=None), by=app).is_success:
            world.wait(SECOND // 2)
    assert send(world, "stripe").status_code == 200
    while (answer := send(world, "stripe")).is_success:
        pass
    assert answer.status_code == 429


def sent_on(world, event):
    response = world.call("GET", f"/api/events/{event['id']}/original")
    return json.loads(response.headers["relay-headers"])


def test_a_signing_key_that_replaces_a_secret_token_is_not_sent_in_its_place(world):
    event = take(world, "gitlab")
    world.configure(RELAY_HOOK_GITLAB=f"gitlab:{STANDARD_SECRET}")
    assert STANDARD_SECRET not in str(sent_on(world, event))
    assert sent_on(world, event)["webhook-signature"].startswith("v1,")


def test_a_secret_token_that_looks_like_a_signing_key_is_sent_as_it_came(world):
    event = take(world, "gitlab", to="gitlab-signed", secret=STANDARD_SECRET)
    assert sent_on(world, event)["x-gitlab-token"] == STANDARD_SECRET


def test_a_faulty_second_proof_does_not_spoil_a_good_one(world):
    assert send(world, "gitlab", headers={"webhook-signature": "v1,short"}).is_success


@pytest.mark.parametrize(
    "name",
    [
        "x-event-key",
        "x-hook-uuid",
        "x-request-uuid",
        "x-attempt-number",
        "x-github-hook-installation-target-id",
        "x-gitlab-event-uuid",
        "x-gitlab-instance",
        "idempotency-key",
        "x-gitea-event-type",
        "x-shopify-shop-domain",
        "x-shopify-triggered-at",
        "sentry-hook-timestamp",
        "linear-event",
        "i-twilio-idempotency-token",
        "paypal-auth-algo",
        "paypal-transmission-sig",
        "x-buildkite-event",
        "circleci-event-type",
        "ce-partitionkey",
        "x-amz-sns-message-type",
        "x-goog-resource-state",
        "x-routing-key",
        "x-keycloak-realm",
        "x-author",
    ],
)
def test_a_senders_own_header_is_kept(name):
    assert not is_private(name)


@pytest.mark.parametrize(
    "name",
    [
        "authorization",
        "x-authorization",
        "x-auth-user",
        "x-api-key",
        "x_api_key",
        "apikey",
        "x-goog-channel-token",
        "x-buildkite-token",
        "x-telegram-bot-api-secret-token",
        "x-functions-key",
        "ocp-apim-subscription-key",
        "x-event-key-secret",
        "cookie",
        "x-twilio-signature",
        "true-client-ip",
        "x-forwarded-for",
    ],
)
def test_a_credential_or_an_address_is_not(name):
    assert is_private(name)


AMOUNTS = {"amount": 100, "amount_captured": 200, "amount_refunded": 300, "amount_received": 400}
AMOUNTS |= {"amount_due": 500, "amount_paid": 0, "amount_total": 600, "amount_reversed": 700}


@pytest.mark.parametrize(
    ("kind", "before", "shown"),
    [
        ("charge.succeeded", {}, "1.00 USD"),
        ("charge.captured", {}, "2.00 USD"),
        ("charge.refunded", {"amount_refunded": 250}, "0.50 USD"),
        ("charge.refund.updated", {}, "1.00 USD"),
        ("payment_intent.succeeded", {}, "4.00 USD"),
        ("payment_intent.partially_funded", {}, ""),
        ("invoice.payment_failed", {}, "5.00 USD"),
        ("invoice.paid", {}, "0.00 USD"),
        ("checkout.session.completed", {}, "6.00 USD"),
        ("transfer.reversed", {}, "7.00 USD"),
        ("not.invented_yet", {}, ""),
    ],
)
def test_each_of_stripes_types_shows_the_amount_that_it_is_about(world, kind, before, shown):
    data = {"object": AMOUNTS | {"currency": "usd"}, "previous_attributes": before}
    event = take(world, "stripe", {"id": "evt_1", "type": kind, "data": data})
    assert event["subject"].partition(": ")[2] == shown


def test_the_hook_for_a_scheme_is_the_nearest_to_that_schemes_name():
    world = World(RELAY_HOOK_PAY="stripe:secret")
    assert world.get("/api/sources/unknown?source=stripe")["unknown"][0]["nearest"] == "pay"
