from concurrent.futures import ThreadPoolExecutor

import pytest

from relay.base.settings import Settings
from relay.base.times import HOUR, MINUTE
from tests.support.access import AUDIENCE, Access
from tests.support.callers import SECRETS, unique
from tests.support.forms import cookie_of
from tests.support.world import World


@pytest.fixture(scope="module")
def access():
    with Access() as running:
        yield running


@pytest.fixture(
    scope="module",
    params=["simulated", pytest.param("workerd", marks=(pytest.mark.workerd, pytest.mark.local))],
)
def guarded(request, access, pool):
    if request.param == "simulated":
        yield World(**access.settings)
    else:
        with pool.lend(access.settings) as relay:
            yield relay


def arrive(relay, token, query="", **headers):
    headers = {"cf-access-jwt-assertion": token, "sec-fetch-site": "cross-site"} | headers
    return relay.call("GET", f"/signin/access{query}", by=None, headers=headers)


def me(relay, response):
    return relay.call("GET", "/api/me", by=None, headers=cookie_of(response))


def test_a_good_token_signs_in_for_no_longer_than_it_lasts(guarded, access):
    response = arrive(guarded, access.token(guarded.now()), "?back=/sources")
    assert (response.status_code, response.headers["location"]) == (303, "/sources")
    assert 3500 < int(response.headers["set-cookie"].split("Max-Age=")[1].split(";")[0]) <= 3600
    assert me(guarded, response).json()["tier"] == "user"
    assert "Continue with Cloudflare Access" in guarded.call("GET", "/", by=None).text


def test_an_admin_is_named_by_an_id_that_only_admins_can_resolve(guarded, access):
    cookie = cookie_of(arrive(guarded, access.token(guarded.now(), email="kEEper@example.COM")))
    headers, app = cookie | {"origin": guarded.url}, unique("app")
    guarded.ok("POST", "/api/apps", {"id": app}, by=None, headers=headers)
    [admin] = guarded.get("/api/access/admins")["admins"]
    [event] = guarded.get(f"/api/events?q={app}")["events"]
    assert event["summary"] == f"{admin['id']} registered {app}"
    assert (admin["email"], "keeper" in admin["id"]) == ("keeper@example.com", False)
    assert admin["email"] in guarded.call("GET", "/people").text


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"key": "other", "kid": "first"}, "not signed by"),
        ({"algorithm": "RS512"}, "RS256"),
        ({"algorithm": "HS256"}, "RS256"),
        ({"algorithm": "none"}, "RS256"),
        ({"iss": "https://other.cloudflareaccess.com"}, "RELAY_ACCESS_ISSUER"),
        ({"aud": ["b" * 64]}, "RELAY_ACCESS_AUDIENCE"),
        ({"aud": AUDIENCE + "b"}, "RELAY_ACCESS_AUDIENCE"),
        ({"exp": 1_700_000_000}, "expired"),
        ({"exp": None}, "expired"),
        ({"nbf": 4_000_000_000}, "not valid yet"),
        ({"email": None, "common_name": "a service token"}, "no email"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_token_is_refused_with_its_cause(guarded, access, wrong, cause):
    response = arrive(guarded, access.token(guarded.now(), **wrong))
    assert (response.status_code, cause in response.text) == (401, True)
    assert "set-cookie" not in response.headers


@pytest.mark.parametrize("token", ["", "a.b", "e30.e30.", "W10.W10.", "!.!.!", "e30.e30.e30.e30"])
def test_nothing_else_is_trusted(guarded, access, token):
    email = {"cf-access-authenticated-user-email": "keeper@example.com"}
    assert arrive(guarded, token, **email).status_code == 401
    good = {"cf-access-jwt-assertion": access.token(guarded.now())}
    assert guarded.call("GET", "/api/me", by=None, headers=good).status_code == 401


def test_a_new_key_is_fetched_once(guarded, access):
    arrive(guarded, access.token(guarded.now()))
    rotated, before = unique("key"), access.fetches
    access.keys = [rotated, "first"]
    for key in (rotated, rotated, "first"):
        assert arrive(guarded, access.token(guarded.now(), key=key)).status_code == 303
    assert access.fetches - before == 1


def test_made_up_key_ids_cause_few_fetches_and_a_withdrawn_key_stops_counting():
    with Access() as access:
        world = World(**access.settings)
        for number in range(30):
            assert arrive(world, access.token(world.now(), kid=str(number))).status_code == 401
        assert access.fetches == 5
        assert arrive(world, access.token(world.now())).status_code == 303
        access.keys = ["other"]
        world.wait(HOUR)
        assert arrive(world, access.token(world.now())).status_code == 401
        access.instead = b"<h1>Down</h1>"
        assert arrive(world, access.token(world.now(), kid="new")).status_code == 503


def test_a_change_of_settings_applies_to_open_sessions(access):
    world = World(**access.settings)
    emails = ("keeper@example.com", "\N{KELVIN SIGN}eeper@example.com", "reader@example.com")
    sessions = [arrive(world, access.token(world.now(), email=email)) for email in emails]

    def tiers():
        return [me(world, each).json().get("tier") for each in sessions]

    assert tiers() == ["admin", "user", "user"]
    world.configure(RELAY_ACCESS_ADMINS=" READER@example.com; other@example.com\n")
    assert tiers() == ["user", "user", "admin"]
    world.configure(RELAY_ACCESS_AUDIENCE="another")
    assert tiers() == [None] * 3
    world.configure(RELAY_ACCESS_AUDIENCE=AUDIENCE)
    world.wait(HOUR + MINUTE)
    assert (tiers(), world.count("sessions")) == ([None] * 3, 0)


@pytest.mark.parametrize(
    ("issuer", "read"),
    [
        ("Team.CloudflareAccess.com/", "https://team.cloudflareaccess.com"),
        ("http://team.cloudflareaccess.com", None),
        ("https://team.cloudflareaccess.com.example.com", None),
        ("http://127.0.0.1:9", None),
        ("", None),
    ],
)
def test_the_issuer_is_one_of_cloudflares(issuer, read):
    settings = Settings(SECRETS | {"RELAY_ACCESS_ISSUER": issuer, "RELAY_ACCESS_AUDIENCE": "a"})
    assert (settings.working_access and settings.working_access.issuer) == read
    assert list(settings.problems) == ([] if read else ["RELAY_ACCESS_ISSUER"])


@pytest.mark.workerd
@pytest.mark.local
@pytest.mark.parametrize("guarded", ["workerd"], indirect=True)
def test_first_sign_ins_that_come_together_share_one_fetch_of_the_keys(guarded, access):
    token = access.token(guarded.now())
    guarded.evict()
    before, access.delay_sec = access.fetches, 0.3
    with ThreadPoolExecutor(10) as browsers:
        statuses = list(browsers.map(lambda _: arrive(guarded, token).status_code, range(10)))
    access.delay_sec = 0
    assert statuses == [303] * 10
    assert access.fetches == before + 1
