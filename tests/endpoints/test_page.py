import html
import re

import pytest

from tests.support.callers import an_event, unique
from tests.support.forms import notice, secret_in, sign_in, submit

ELSEWHERE = {"origin": "https://elsewhere.example"}


def test_the_cookie_is_guarded_and_does_not_hold_the_token(api):
    response = submit(api, "/signin", {"origin": api.url}, token=api.token("admin"))
    cookie, *attributes = response.headers["set-cookie"].split("; ")
    secure = {"Secure"} if api.url.startswith("https") else set()
    assert set(attributes) == {"Path=/", "Max-Age=2592000", "HttpOnly", "SameSite=Lax"} | secure
    assert api.token("admin") not in cookie


def test_a_wrong_token_marks_the_field_and_is_not_echoed(api):
    response = submit(api, "/signin", {"origin": api.url}, token="not-the-token")
    assert response.status_code == 401
    assert 'aria-invalid="true"' in response.text
    assert "not-the-token" not in response.text
    assert "set-cookie" not in response.headers


@pytest.mark.parametrize(
    "origin", [ELSEWHERE, {"origin": "null"}, {"sec-fetch-site": "same-site"}, {}]
)
def test_a_form_from_anywhere_else_is_refused(api, origin):
    cookie, app = sign_in(api), unique("app")
    assert submit(api, "/signin", origin, token=api.token("admin")).status_code == 403
    for path in ("/apps", "/signout"):
        assert submit(api, path, cookie | origin, id=app).status_code == 403
    assert (
        api.call("POST", "/api/apps", {"id": app}, by=None, headers=cookie | origin).status_code
        == 403
    )
    assert app not in str(api.get("/api/apps"))


def test_the_cookie_opens_the_api_from_the_same_origin_only(api):
    cookie = sign_in(api)
    assert api.ok("POST", "/api/events", an_event(), by=None, headers=cookie | {"origin": api.url})
    assert api.get("/api/me", by=None, headers=cookie)["tier"] == "admin"
    for elsewhere in (ELSEWHERE, {"sec-fetch-site": "same-site"}):
        assert api.call("GET", "/api/apps", by=None, headers=cookie | elsewhere).status_code == 401
    for path in ("/health", "/stream"):
        assert api.call("GET", path, by=None, headers=cookie).status_code == 401
    linked = api.call("GET", "/", by=None, headers=cookie | {"sec-fetch-site": "cross-site"})
    assert "Signed in as" in linked.text


@pytest.mark.parametrize("verb", ["rotate", "revoke"])
def test_a_cookie_ends_with_its_token(api, verb):
    person, subject = api.person("user"), api.post(subject=unique("secret"))["subject"]
    cookie = sign_in(api, person["token"])
    assert subject in api.call("GET", "/", by=None, headers=cookie).text
    api.ok("POST", f"/api/people/{person['id']}/{verb}")
    response = api.call("GET", "/sources", by=None, headers=cookie)
    assert (response.status_code, "sign-in has ended" in response.text) == (401, True)
    assert subject not in api.call("GET", "/", by=None, headers=cookie).text
    again = submit(api, "/signin", cookie | {"origin": api.url}, token=api.token("user"))
    assert again.status_code == 303


def test_a_cookie_cannot_be_edited_into_an_admins(api):
    forged = {"cookie": sign_in(api, "user")["cookie"].replace("=user.", "=admin.")}
    assert api.call("GET", "/api/apps", by=None, headers=forged).status_code == 401


def test_a_failed_form_keeps_what_was_typed_and_marks_the_field(api):
    headers = sign_in(api) | {"origin": api.url}
    response = submit(api, "/apps", headers, id="not an id", name='"><b>Name')
    assert response.status_code == 400
    assert 'id="/apps-id" aria-invalid="true"' in response.text
    assert 'value="not an id"' in response.text
    assert 'value="&#34;&gt;&lt;b&gt;Name"' in response.text


def test_a_new_key_is_shown_once_on_a_page_that_is_not_cached(api):
    headers, app = sign_in(api) | {"origin": api.url}, unique("app")
    response = submit(api, "/apps", headers, id=f" {app.title()} ", name="Beacon")
    assert ("whsec_" in response.text, response.headers["cache-control"]) == (True, "no-store")
    assert "whsec_" not in api.call("GET", "/").text
    question = api.call("GET", f"/apps/{app}/revoke").text
    assert f"Revoke \u2068Beacon\u2069 ({app})?" in question
    assert api.get("/api/apps")["apps"][0]["revoked_at"] is None


@pytest.mark.parametrize("path", ["/", "/signin", "/adopting", "/events/999999999", "/?kind=a..b"])
def test_pages_carry_a_strict_policy(api, path):
    policy = api.call("GET", path).headers["content-security-policy"]
    assert "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy


def test_the_timeline_pages_both_ways_and_keeps_its_filter(api):
    source = unique("s")
    posted = [api.post(source=source, subject="Kept")["id"] for _ in range(55)][::-1]

    def screen(target):
        text = html.unescape(api.call("GET", target).text)
        links = {
            name: href for href, name in re.findall(r'href="([^"]*)">(?:← )?(Newer|Older)', text)
        }
        shown = [int(number) for number in re.findall(r'id="event-([1-9][0-9]*)"', text)]
        return shown, links, "data-live" in text

    first = screen(f"/?source={source}&since=1d&utm_source=mail")
    second = screen(first[1]["Older"])
    third = screen(second[1]["Older"])
    assert [first[0], second[0], third[0]] == [posted[:25], posted[25:50], posted[50:]]
    assert (first[2], second[2], set(third[1])) == (True, False, {"Newer"})
    assert screen(third[1]["Newer"]) == second
    assert screen(second[1]["Newer"]) == first


def test_a_filter_that_cannot_be_read_is_kept_and_marked(api):
    response = api.call("GET", "/?since=last+week&q=kettle&before=abc")
    assert response.status_code == 400
    assert 'id="search-since" aria-invalid="true"' in response.text
    assert 'value="kettle"' in response.text


def test_signing_out_ends_that_session_alone_for_every_copy_of_its_cookie(api):
    leaving, staying = sign_in(api), sign_in(api)
    assert (
        "Max-Age=0" in submit(api, "/signout", leaving | {"origin": api.url}).headers["set-cookie"]
    )
    statuses = [
        api.call("GET", "/api/me", by=None, headers=each).status_code for each in (leaving, staying)
    ]
    assert statuses == [401, 200]


@pytest.mark.parametrize(
    ("back", "followed"),
    [
        *((path, True) for path in ("/events/7/?back=%2F%3Fq%3Da", "/?q=" + "%E6%B3%A8" * 200)),
        *((path, False) for path in ("//example.com", "/\\example.com", "https://example.com/")),
        *((path, False) for path in ("/\t/example.com", "/.//example.com", "/a\r\nb: c", "a")),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_signing_in_leads_back_only_to_the_relays_own_paths(api, back, followed):
    response = submit(api, "/signin", {"origin": api.url}, token=api.token("user"), back=back)
    assert response.headers["location"] == (back if followed else "/")


def test_a_form_does_its_work_once_and_says_the_same_each_time(api):
    headers, source = sign_in(api) | {"origin": api.url}, unique("s")
    fields = an_event(source=source, once="a", back=f"/?source={source}")
    first, second = (submit(api, "/post", headers, **fields) for _ in range(2))
    [event] = api.get(f"/api/events?source={source}")["events"]
    assert first.headers["location"] == second.headers["location"]
    assert first.headers["location"].startswith(fields["back"])
    assert notice(api, first, headers) == f"Posted event {event['id']}."
    assert notice(api, first, sign_in(api, "user")) is None
    submit(api, "/post", headers, **fields | {"subject": "Changed after going back"})
    assert len(api.get(f"/api/events?source={source}")["events"]) == 2


def test_a_repeat_shows_the_same_secret_to_its_sender_alone(api):
    admin = api.person("admin")
    headers, path = (
        sign_in(api, admin["token"]) | {"origin": api.url},
        f"/people/{admin['id']}/rotate",
    )
    assert "This is you" in api.call("GET", path, by=None, headers=headers).text
    tokens = [secret_in(submit(api, path, headers, once="a")) for _ in range(3)]
    assert len(set(tokens)) == 1
    assert api.get("/api/me", by=tokens[0])["name"] == admin["id"]
    assert submit(api, path, {"origin": api.url}, once="a").status_code == 401
    assert submit(api, path, headers, once="b").status_code == 401
    assert submit(api, path, sign_in(api) | {"origin": api.url}, once="a").status_code == 410
    signed_in_anew = sign_in(api, tokens[0]) | {"origin": api.url}
    assert secret_in(submit(api, path, signed_in_anew, once="a")) == tokens[0]


def test_scopes_are_read_from_a_form_as_it_says(api):
    headers, person = sign_in(api) | {"origin": api.url}, unique("p")

    def scope_after(path, **fields):
        assert not submit(api, path, headers, **fields).is_error
        [found] = [each for each in api.get("/api/people")["people"] if each["id"] == person]
        return found["sources"], found["channels"]

    assert scope_after("/people", id=person, tier="user", sources="GH, ci") == (["ci", "gh"], [])
    assert scope_after(f"/people/{person}/scope", channels="c0one") == ([], ["C0ONE"])
    assert scope_after(f"/people/{person}/scope", post_only="on") == ([], [])
    assert scope_after(f"/people/{person}/scope") == (None, None)


def test_in_a_browser_an_unknown_address_is_a_page(api):
    for path in ("/nothing/here", "/post", "/api/nothing"):
        response = api.call("GET", path, by=None, headers={"accept": "text/html,*/*"})
        assert (response.status_code, "<h1>Not found" in response.text) == (404, True)
    assert api.call("GET", "/nothing/here").json()["error"] == "not_found"


def test_a_count_is_what_its_link_lists(api):
    source = unique("s")
    for kind in ("build", "build.passed", "build.passed.late", "build-tools", "builds"):
        api.post(source=source, kind=kind)
    text = html.unescape(api.call("GET", f"/sources/{source}").text)
    counts = re.findall(r'class="kind" href="/(.*?)">.*?(\d+)</span></li>', text)
    assert [int(count) for _, count in counts] == [3, 2, 1, 1, 1]
    assert re.findall(r"<li class=.count ?([\w-]*)", text) == ["", "under-1", "under-2", "", ""]
    for query, count in counts:
        assert len(api.get(f"/api/events{query}")["events"]) == int(count)


def test_a_form_says_that_a_source_looks_misspelt(api):
    source, app = api.post(source=unique("shop"))["source"], api.register()
    headers = sign_in(api) | {"origin": api.url}
    advice = f"No source {source}p has posted. Did you mean {source}?"
    subscription = {"source": f"{source}p", "url": "https://example.com/"}
    subscribed = submit(api, f"/apps/{app.id}/subscriptions", headers, **subscription)
    assert notice(api, subscribed, headers).endswith(advice)
    scoped = submit(api, f"/apps/{app.id}/scope", headers, sources=f"{source}p")
    assert notice(api, scoped, headers).endswith(advice)
    assert advice in submit(api, "/apps", headers, id=unique("a"), sources=f"{source}p").text
    assert advice in api.call("GET", f"/?source={source}p").text


def test_no_screen_says_what_is_untrue_of_a_scoped_or_a_revoked_caller(api):
    api.ring()
    scoped, app = api.person("user", sources=["nothing"], channels=["C0TEST"]), api.register()
    timeline = api.call("GET", "/", by=scoped["token"]).text
    assert "You can read the events of nothing." in timeline
    assert not re.search("RELAY_ADMIN_TOKEN|none lately|none yet", timeline)
    api.ok("POST", f"/api/apps/{app.id}/revoke")
    assert "Reads nothing, since being revoked" in api.call("GET", f"/apps/{app.id}").text
