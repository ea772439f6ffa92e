from urllib.parse import urlencode

import pytest

from tests.support.callers import an_event, unique

ELSEWHERE = {"origin": "https://elsewhere.example"}


def submit(door, path, headers, **fields):
    return door.call("POST", path, urlencode(fields).encode(), by=None, headers=headers)


def sign_in(door, by="admin"):
    response = submit(door, "/signin", {"origin": door.url}, token=f" {door.token(by)}\n")
    assert (response.status_code, response.headers["location"]) == (303, "/")
    return {"cookie": f"other={{a b}}; {response.headers['set-cookie'].split(';')[0]}"}


def test_the_cookie_is_guarded_and_does_not_hold_the_token(door):
    response = submit(door, "/signin", {"origin": door.url}, token=door.token("admin"))
    cookie, *attributes = response.headers["set-cookie"].split("; ")
    secure = {"Secure"} if door.url.startswith("https") else set()
    assert set(attributes) == {"Path=/", "Max-Age=2592000", "HttpOnly", "SameSite=Lax"} | secure
    assert door.token("admin") not in cookie


def test_a_wrong_token_marks_the_field_and_is_not_echoed(door):
    response = submit(door, "/signin", {"origin": door.url}, token="not-the-token")
    assert response.status_code == 401
    assert 'aria-invalid="true"' in response.text
    assert "not-the-token" not in response.text
    assert "set-cookie" not in response.headers


@pytest.mark.parametrize(
    "origin", [ELSEWHERE, {"origin": "null"}, {"sec-fetch-site": "same-site"}, {}]
)
def test_a_form_from_anywhere_else_is_refused(door, origin):
    cookie, app = sign_in(door), unique("app")
    assert submit(door, "/signin", origin, token=door.token("admin")).status_code == 403
    for path in ("/admin/apps", "/signout"):
        assert submit(door, path, cookie | origin, id=app).status_code == 403
    assert (
        door.call("POST", "/api/apps", {"id": app}, by=None, headers=cookie | origin).status_code
        == 403
    )
    assert app not in str(door.get("/api/apps"))


def test_the_cookie_opens_the_api_from_the_same_origin_only(door):
    cookie = sign_in(door)
    assert door.ok(
        "POST", "/api/events", an_event(), by=None, headers=cookie | {"origin": door.url}
    )
    assert door.get("/api/me", by=None, headers=cookie)["tier"] == "admin"
    for elsewhere in (ELSEWHERE, {"sec-fetch-site": "same-site"}):
        assert door.call("GET", "/api/apps", by=None, headers=cookie | elsewhere).status_code == 401
    for path in ("/health", "/stream"):
        assert door.call("GET", path, by=None, headers=cookie).status_code == 401
    linked = door.call("GET", "/", by=None, headers=cookie | {"sec-fetch-site": "cross-site"})
    assert "Signed in as" in linked.text


@pytest.mark.parametrize("verb", ["rotate", "revoke"])
def test_a_cookie_ends_with_its_token(door, verb):
    person, subject = door.person("user"), door.post(subject=unique("secret"))["subject"]
    cookie = sign_in(door, person["token"])
    assert subject in door.call("GET", "/", by=None, headers=cookie).text
    door.ok("POST", f"/api/people/{person['id']}/{verb}")
    response = door.call("GET", "/", by=None, headers=cookie)
    assert (response.status_code, subject in response.text) == (401, False)
    assert "Max-Age=0" in response.headers["set-cookie"]
    again = submit(door, "/signin", cookie | {"origin": door.url}, token=door.token("user"))
    assert again.status_code == 303


def test_a_cookie_cannot_be_edited_into_an_admins(door):
    forged = {"cookie": sign_in(door, "user")["cookie"].replace("=user.", "=admin.")}
    assert door.call("GET", "/api/apps", by=None, headers=forged).status_code == 401


def test_a_failed_form_keeps_what_was_typed_and_marks_the_field(door):
    headers = sign_in(door) | {"origin": door.url}
    response = submit(door, "/admin/apps", headers, id="not an id", name='"><b>Name')
    assert response.status_code == 400
    assert 'id="register_app-id" aria-invalid="true"' in response.text
    assert 'value="not an id"' in response.text
    assert 'value="&#34;&gt;&lt;b&gt;Name"' in response.text


def test_a_new_key_is_shown_once_on_a_page_that_is_not_cached(door):
    headers, app = sign_in(door) | {"origin": door.url}, unique("app")
    response = submit(door, "/admin/apps", headers, id=f" {app.title()} ", name="Beacon")
    assert ("whsec_" in response.text, response.headers["cache-control"]) == (True, "no-store")
    assert "whsec_" not in door.call("GET", "/").text
    question = door.call("GET", f"/admin/apps/{app}/revoke").text
    assert f"Revoke \u2068Beacon\u2069 ({app})?" in question
    assert door.get("/api/apps")["apps"][0]["revoked_at"] is None


@pytest.mark.parametrize("path", ["/", "/signin", "/adopting", "/events/999999999", "/?kind=a..b"])
def test_pages_carry_a_strict_policy(door, path):
    policy = door.call("GET", path).headers["content-security-policy"]
    assert "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy


def test_the_timeline_pages(door):
    source = unique("s")
    posted = [door.post(source=source)["id"] for _ in range(26)]
    first = door.call("GET", f"/?source={source}&utm_source=mail").text
    assert f'href="/?before={posted[1]}&amp;source={source}"' in first
    second = door.call("GET", f"/?before={posted[1]}&source={source}").text
    assert [number for number in posted if f'data-id="{number}"' in second] == posted[:1]
    assert ("data-after" in first, "data-after" in second) == (True, False)
