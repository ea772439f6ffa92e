"""OAuth, step by step. What needs time to pass is in tests/unit/test_oauth_grants.py."""

import html
import json
import re
from urllib.parse import urlencode

import pytest

from tests.support.callers import an_event, unique
from tests.support.forms import cookie_of, sign_in, submit
from tests.support.oauth import CALLBACK, ClientSite, OAuthClient, answer_in, mcp, register
from tests.support.senders import take
from tests.support.world import World


@pytest.fixture
def client(api):
    yield (made := OAuthClient(api))
    # A workerd is shared, and has room for only so many people.
    api.call("POST", f"/api/people/{made.person}/revoke")


@pytest.fixture
def site(api):
    if isinstance(api, World):  # The tests' workerd allows it already.
        api.configure(RELAY_ALLOW_PRIVATE_URLS=True)
    with ClientSite() as running:
        yield running


def person_of(client):
    people = client.api.get("/api/people")["people"]
    return next((each for each in people if each["id"] == client.person), None)


def refusal(response):
    return f"{response.status_code} {response.json()['error']}"


def assert_shows_error(response, words):
    assert response.status_code == 400
    assert "location" not in response.headers
    assert words in html.unescape(response.text)


# Discovery and registration


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_a_401_leads_to_metadata_for_the_url_that_was_typed(api, path):
    challenge = api.call("POST", path, {}, by=None).headers["www-authenticate"]
    url = re.fullmatch('Bearer resource_metadata="(.*)"', challenge)[1]
    resource = api.get(url, by=None)
    assert resource["resource"] == api.url + path
    assert resource["authorization_servers"] == [api.url]
    assert api.get("/.well-known/oauth-protected-resource", by=None)["resource"] == f"{api.url}/mcp"


def test_the_server_advertises_what_claude_and_chatgpt_look_for(api):
    server = api.get("/.well-known/oauth-authorization-server", by=None)
    assert server["issuer"] == api.url
    assert server["code_challenge_methods_supported"] == ["S256"]
    assert server["token_endpoint_auth_methods_supported"] == ["none"]
    assert server["client_id_metadata_document_supported"] is True
    assert server["authorization_response_iss_parameter_supported"] is True


def test_a_client_that_asks_for_a_secret_is_registered_as_a_public_one(api):
    made = register(api, token_endpoint_auth_method="client_secret_post")
    assert made.status_code == 201
    assert made.json()["token_endpoint_auth_method"] == "none"
    assert "client_secret" not in made.json()


@pytest.mark.parametrize(
    "uri",
    [
        "javascript:alert(1)",
        "JavaScript://assistant.example/%0aalert(1)",
        " javascript:alert(1)",
        "data:text/html,hello",
        "file:///etc/passwd",
        "http://assistant.example/callback",
        "http://localhost.assistant.example/callback",
        "https://claude.ai@assistant.example/",
        "https://assistant.example\\@claude.ai/",
        "https://cl\u0430ude.ai/callback",
        "https:assistant.example",
        "https://assistant.example/#fragment",
        "https://assistant.example/\r\nset-cookie: a=b",
        "/callback",
        "claude.ai:443/callback",
        f"https://assistant.example/{'a' * 512}",
    ],
    ids=lambda uri: ascii(uri[:40]),
)
def test_an_unsafe_redirect_uri_cannot_be_registered(api, uri):
    assert refusal(register(api, redirect_uris=[CALLBACK, uri])) == "400 invalid_redirect_uri"


@pytest.mark.parametrize(
    ("metadata", "error"),
    [
        ({"redirect_uris": None}, "invalid_redirect_uri"),
        ({"redirect_uris": CALLBACK}, "invalid_redirect_uri"),
        ({"redirect_uris": [CALLBACK] * 21}, "invalid_client_metadata"),
        ({"redirect_uris": [CALLBACK + str(n) * 400 for n in range(5)]}, "invalid_client_metadata"),
        ({"client_name": ["Assistant"]}, "invalid_client_metadata"),
    ],
)
def test_a_malformed_registration_is_refused(api, metadata, error):
    assert refusal(register(api, **metadata)) == f"400 {error}"


# Consent


def test_the_screen_shows_the_name_as_text_and_the_real_host(api):
    client = OAuthClient(api, client_name="<b>claude.ai</b>\u202e\n\ud800 {{7*7}}")
    screen = client.screen()
    assert "<bdi>&lt;b&gt;claude.ai&lt;/b&gt; {{7*7}}</bdi>" in screen.text
    assert "the client's own claim" in screen.text
    assert "<strong>assistant.example</strong>" in screen.text
    assert "frame-ancestors 'none'" in screen.headers["content-security-policy"]
    assert screen.headers["x-frame-options"] == "DENY"
    assert person_of(client) is None


@pytest.mark.parametrize(
    ("registered", "used", "shown"),
    [
        ("http://localhost/callback", "http://localhost:51234/callback", "localhost"),
        ("http://127.0.0.1:8000/callback", "http://127.0.0.1:9000/callback", "127.0.0.1"),
        ("http://[::1]:8000", "http://[::1]/", "::1"),
        ("editor://claude.ai/callback", "editor://claude.ai/callback", "editor:"),
        ("com.example.app:/done?tab=1", "com.example.app:/done?tab=1", "com.example.app:"),
    ],
)
def test_a_program_may_use_any_port_on_loopback_or_its_own_scheme(api, registered, used, shown):
    client = OAuthClient(api, redirect_uri=used, redirect_uris=[registered])
    assert f"<strong>{shown}</strong>" in client.screen().text
    approved = client.consent()
    assert approved.headers["location"].startswith(used)
    assert client.redeem(answer_in(approved)["code"]).status_code == 200


def test_signing_in_leads_back_to_the_request_and_its_state_returns_exactly(api, client):
    state = " a+b/c=&d é* "
    asked = client.screen({}, state=state, scope="anything", prompt="consent")
    assert asked.status_code == 401
    back = html.unescape(re.search(r'name="back" value="(.*?)"', asked.text)[1])
    signed_in = submit(api, "/signin", {"origin": api.url}, token=api.token("admin"), back=back)
    assert signed_in.headers["location"] == back
    answer = answer_in(client.consent(cookie_of(signed_in) | {"origin": api.url}, back))
    assert answer["state"] == state
    assert answer["iss"] == api.url


def test_denying_tells_the_client_and_registers_no_one(api, client):
    denied = answer_in(client.consent(answer="deny"))
    assert denied == {"error": "access_denied", "state": "a state", "iss": api.url}
    assert person_of(client) is None


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"client_id": "rlyc_made.up"}, "did not issue that client_id"),
        ({"client_id": None}, "client_id is required"),
        ({"redirect_uri": "https://elsewhere.example/api/callback"}, "not one of that client's"),
        ({"redirect_uri": f"{CALLBACK}/"}, "not one of that client's"),
        ({"redirect_uri": f"{CALLBACK}?next=1"}, "not one of that client's"),
        ({"redirect_uri": CALLBACK.replace("/api", ":8443/api")}, "not one of that client's"),
        ({"redirect_uri": "javascript://a/%0aalert(1)"}, "must not start with javascript:"),
        ({"response_type": "token"}, "response_type must be code"),
        ({"code_challenge_method": "plain"}, "must be S256"),
        ({"code_challenge": None}, "code_challenge is required"),
        ({"code_challenge": "short"}, "43 characters"),
        ({"resource": "https://elsewhere.example/mcp"}, "resource must be"),
        ({"state": "s" * 5000}, "over 5000 characters"),
    ],
)
def test_a_bad_request_is_shown_and_redirects_nowhere(client, changed, words):
    assert_shows_error(client.screen(**changed), words)
    for answer in ("approve", "deny"):
        assert_shows_error(client.consent(target=client.target(**changed), answer=answer), words)
    assert "location" not in client.screen({}, **changed).headers
    assert person_of(client) is None


def test_a_user_who_is_not_an_admin_cannot_approve(api, client):
    user = sign_in(api, "user")
    for response in (client.screen(user), client.consent(user | {"origin": api.url})):
        assert response.status_code == 403
        assert "Only an admin can approve" in response.text
    assert person_of(client) is None


@pytest.mark.parametrize(
    "sent_from",
    [
        {"origin": "https://assistant.example"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
        {},
    ],
)
def test_consent_cannot_be_posted_from_another_site(client, sent_from):
    assert client.consent(client.admin | sent_from).status_code == 403
    assert person_of(client) is None


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"reads": "named"}, "Name at least one source"),
        ({"sources": "ci"}, "or empty that list"),
        ({"id": "admin"}, "id admin is taken"),
        ({"id": "token"}, "belongs to a hook"),
        ({"replaces": "no-one"}, "no-one is not connected to this client"),
    ],
)
def test_a_slip_in_the_form_shows_it_again_as_it_was_filled_in(client, choices, words):
    again = client.consent(posts="true", **choices)
    assert again.status_code in (400, 409)
    assert words in again.text
    assert 'name="posts" value="true" checked' in again.text
    assert person_of(client) is None


def test_a_double_click_on_approve_registers_one_person(client):
    first, second = client.code(), client.code()
    assert first == second
    assert client.consent(posts="true").status_code == 409, "that is another choice"
    assert client.redeem(second).status_code == 200
    assert f"connected already, as {client.person}" in client.consent().text


def test_a_source_that_has_never_posted_is_queried_once(api, client):
    source = api.post(source=unique("nightly"))["source"]
    choices = {"reads": "named", "sources": source.replace("ght", "gth")}
    queried = client.consent(**choices)
    assert f"Did you mean {source}?" in queried.text
    assert person_of(client) is None
    warned_of = re.search('name="warned_of" value="(.*?)"', queried.text)[1]
    assert client.code(warned_of=warned_of, **choices)


def test_connecting_again_offers_to_replace_the_earlier_person_and_no_other(api):
    name = unique("Editor")
    first, again = (
        OAuthClient(api, redirect_uri=f"http://localhost:{port}/done", client_name=name)
        for port in (4001, 4002)
    )
    other = OAuthClient(api)
    old, others = first.connect(), other.connect()
    assert re.findall('<option value="(.+?)"', again.screen().text) == [first.person]
    assert again.consent(replaces=other.person).status_code == 409
    assert again.consent(replaces=first.person, id=other.person).status_code == 409
    assert mcp(api, old["access_token"]).status_code == 200, "a refused form revokes no one"

    new = again.connect(replaces=first.person)
    assert mcp(api, old["access_token"]).status_code == 401
    assert mcp(api, new["access_token"]).status_code == 200
    assert mcp(api, others["access_token"]).status_code == 200


# What an approved client may do


def failure_in(response):
    result = response.json()["result"]
    return result["isError"] and json.loads(result["content"][0]["text"])["error"]


def test_by_default_it_reads_every_event_but_no_payload_and_cannot_post(api, client):
    token, hooked = client.connect()["access_token"], take(api, "token")
    assert not failure_in(mcp(api, token, "get_event", id=hooked["id"]))
    assert failure_in(mcp(api, token, "get_payload", id=hooked["id"])) == "forbidden"
    assert failure_in(mcp(api, token, "publish", kind="note", text="Hello")) == "forbidden"
    assert person_of(client)["oauth"]["redirect_host"] == "assistant.example"
    assert "gets its tokens by OAuth" in api.call("GET", f"/people/{client.person}").text


def test_with_named_sources_it_reads_only_those_with_their_payloads_and_may_post(api, client):
    api.post(source="ci")
    token = client.connect(reads="named", sources=" Token, ci", posts="true")["access_token"]
    assert not failure_in(mcp(api, token, "get_payload", id=take(api, "token")["id"]))
    assert failure_in(mcp(api, token, "get_event", id=api.post()["id"])) == "not_found"
    assert not failure_in(mcp(api, token, "post_event", **an_event(source=client.person)))
    assert failure_in(mcp(api, token, "post_event", **an_event(source="ci"))) == "forbidden"

    api.ok("PATCH", f"/api/people/{client.person}", {"sources": ["shop"]})
    assert not failure_in(mcp(api, token, "get_event", id=api.post()["id"]))


@pytest.mark.parametrize(
    "call",
    [
        *("GET /api/events", "GET /api/me", "POST /api/events", "GET /events", "GET /stream"),
        *("GET /health", "GET /api/monitors", "PUT /api/monitors/job", "GET /sources"),
    ],
)
def test_an_access_token_works_nowhere_but_at_mcp(api, client, call):
    token = client.connect(posts="true")["access_token"]
    assert api.call(*call.split(), by=token).status_code == 401


def test_no_code_or_token_passes_for_another_kind_or_signs_in(api, client):
    code = client.code()
    tokens = client.redeem(code).json()
    access, refresh = tokens["access_token"], tokens["refresh_token"]
    for other in (code, refresh, access[:5] + refresh[5:], access[:-1]):
        assert mcp(api, other).status_code == 401
    for other in (code, access, refresh[:5] + access[5:]):
        assert refusal(client.refresh({"refresh_token": other})) == "400 invalid_grant"
    assert submit(api, "/signin", {"origin": api.url}, token=access).status_code == 401
    assert mcp(api, access).status_code == 200


# The token endpoint


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"code_verifier": "v" * 43}, "400 invalid_grant"),
        ({"code_verifier": "é" * 43}, "400 invalid_grant"),
        ({"code_verifier": None}, "400 invalid_request"),
        ({"redirect_uri": f"{CALLBACK}/other"}, "400 invalid_grant"),
        ({"client_id": "https://elsewhere.example/client.json"}, "400 invalid_grant"),
        ({"client_id": "rlyc_made.up"}, "401 invalid_client"),
        ({"client_id": None}, "400 invalid_request"),
        ({"resource": "https://elsewhere.example/mcp"}, "400 invalid_target"),
        ({"grant_type": "client_credentials"}, "400 unsupported_grant_type"),
    ],
)
def test_a_wrong_request_for_tokens_is_refused_and_leaves_the_code_good(client, changed, expected):
    code = client.code()
    assert refusal(client.redeem(code, **changed)) == expected
    right = client.redeem(code)
    assert right.json()["expires_in"] == 3600
    assert right.headers["cache-control"] == "no-store"


def test_another_registered_client_cannot_use_a_code_or_a_refresh_token(api, client):
    code, other = client.code(), OAuthClient(api)
    assert refusal(client.redeem(code, client_id=other.id)) == "400 invalid_grant"
    assert refusal(other.refresh(client.redeem(code).json())) == "400 invalid_grant"


def test_a_request_for_tokens_must_be_a_form_without_repeats(api):
    fields = [("grant_type", "refresh_token"), ("grant_type", "authorization_code")]
    for body in (dict(fields), urlencode(fields).encode(), b"\xff", b""):
        assert refusal(api.call("POST", "/oauth/token", body, by=None)) == "400 invalid_request"


def test_older_and_newer_clients_may_leave_out_resource_and_redirect_uri(client):
    code = client.code(target=client.target(resource=None, state=None))
    assert client.redeem(code, resource=None, redirect_uri=None).status_code == 200


def test_a_code_that_is_used_twice_ends_the_connection(api, client):
    code = client.code()
    tokens = client.redeem(code).json()
    assert refusal(client.redeem(code)) == "400 invalid_grant"
    assert mcp(api, tokens["access_token"]).status_code == 401


def test_an_old_refresh_token_ends_the_connection_with_an_alert(api, client):
    first = client.connect()
    third = client.refresh(client.refresh(first).json()).json()
    assert mcp(api, third["access_token"]).status_code == 200
    for _ in range(2):
        assert refusal(client.refresh(first)) == "400 invalid_grant"
    assert refusal(client.refresh(third)) == "400 invalid_grant"
    assert mcp(api, third["access_token"]).status_code == 401
    [alert] = api.get(f"/api/events?kind=oauth.reused&q={client.person}")["events"]
    assert alert["data"] == {"alert": True, "person": client.person}


@pytest.mark.parametrize("verb", ["revoke", "rotate"])
def test_revoking_or_rotating_the_person_ends_its_code_and_its_tokens(api, client, verb):
    tokens, waiting = client.connect(), OAuthClient(api)
    code = waiting.code()
    for each in (client, waiting):
        api.ok("POST", f"/api/people/{each.person}/{verb}")
    refused = mcp(api, tokens["access_token"])
    assert refused.status_code == 401
    assert 'error="invalid_token", resource_metadata=' in refused.headers["www-authenticate"]
    assert refusal(client.refresh(tokens)) == "400 invalid_grant"
    assert refusal(waiting.redeem(code)) == "400 invalid_grant"


# Metadata documents


def test_a_document_is_fetched_only_for_an_admin(api, site):
    like_chatgpts = {
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        "redirect_uris": ["http://unsafe.example/", CALLBACK],
    }
    client = OAuthClient(api, site.publish(**like_chatgpts))
    for someone in ({}, sign_in(api, "user")):
        client.screen(someone)
        client.consent(someone | {"origin": api.url})
    client.redeem("rlyo_made.up")
    assert site.received == []
    assert "a document at 127.0.0.1" in client.screen().text
    assert_shows_error(
        client.screen(redirect_uri="http://unsafe.example/"), "must start with https"
    )
    assert mcp(api, client.connect()["access_token"]).status_code == 200


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"client_id": "https://claude.ai/client.json"}, "is not its own URL"),
        ({"redirect_uris": ["https://elsewhere.example/"]}, "not one of that client's"),
        ({"redirect_uris": None}, "must list at least one"),
        ({"token_endpoint_auth_method": "private_key_jwt"}, "must offer"),
        ({"padding": "p" * 20_000}, "is over 16 KiB"),
    ],
)
def test_a_wrong_document_is_refused(api, site, changed, words):
    assert_shows_error(OAuthClient(api, site.publish(**changed)).screen(), words)


def test_a_document_must_be_json_at_its_own_url(api, site):
    site.pages["/moved.json"] = (302, [("location", site.publish())], b"")
    assert_shows_error(OAuthClient(api, f"{site.url}/moved.json").screen(), "HTTP 302")
    assert_shows_error(OAuthClient(api, f"{site.url}/page.html").screen(), "is not JSON")
    assert_shows_error(OAuthClient(api, f"{site.url}/").screen(), "must have a path")
    assert site.received == ["/moved.json", "/page.html"]
