"""A device gets only what its owner may read, and only for as long as they are let in."""

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.deliveries.attempts import Answer
from tests.support import senders
from tests.support.access import Access
from tests.support.callers import DEFAULT_LIMITS
from tests.support.forms import cookie_of, sign_in, submit
from tests.support.services import simulated
from tests.support.world import World


@pytest.fixture
def world():
    return World(**senders.HOOKS, **DEFAULT_LIMITS)


def listed(world, by="admin"):
    return world.get("/api/notifications", by=by)["notifications"]


def is_told(world, services):
    before = len(services.requests)
    world.post()
    world.wait(2 * SECOND)
    return len(services.requests) > before


def add_in(world, services, cookie, suffix=""):
    fields = services.fields("push", suffix) | {"source": "shop"}
    headers = cookie | {"origin": world.url}
    return world.call("POST", "/api/notifications", fields, by=None, headers=headers)


def test_a_push_is_signed_with_the_published_key_and_opens_its_event(world, services):
    services.add(world, "push", by="user", source="shop")
    event = world.post(link="https://shop.test/12")
    world.wait(SECOND)
    [(_, claims, key)] = services.pushes
    assert key == world.get("/api/push-key", by="user")["key"]
    assert claims["sub"] == world.url
    assert services.texts() == [f"Order\nTwo\nFrom shop\n{world.url}/events/{event['id']}"]


def test_a_token_is_kept_for_hours_and_renewed_before_it_ends(world, services):
    services.add(world, "push", source="shop")
    for _ in range(24):
        world.post()
        world.wait(HOUR)
    assert len(services.pushes) == 24
    assert len({webhook.headers["authorization"] for _, webhook in world.sent}) == 5


def test_the_longest_push_fits(world, services):
    services.add(world, "push", source="shop")
    world.post_many(6, subject="🫖" * 120, summary="🍵" * 200)
    world.wait(SECOND)
    assert services.texts()[0].startswith("6 events")


def test_a_user_sees_to_their_own_devices_and_nothing_else(world, services):
    token = world.person("user")["token"]
    own = services.add(world, "push", by=token)
    others = [services.add(world, "push", by="user"), services.add(world, "slack")]
    assert listed(world, token) == [own]
    assert len(listed(world)) == 3
    chat = world.call("POST", "/api/notifications", services.fields("ntfy"), by=token)
    assert chat.status_code == 403
    for other in others:
        for method, verb in (("GET", ""), ("PATCH", ""), ("DELETE", ""), ("POST", "/test")):
            path = f"/api/notifications/{other['id']}{verb}"
            assert world.call(method, path, by=token).status_code == 404
    world.ok("DELETE", f"/api/notifications/{own['id']}", by=token)


def test_an_admin_cannot_move_anothers_device(world, services):
    made = services.add(world, "push", by="user")
    moved = {"url": services.fields("push", "-2")["url"], "keys": services.browser.keys}
    assert world.call("PATCH", f"/api/notifications/{made['id']}", moved).status_code == 403
    world.ok("PATCH", f"/api/notifications/{made['id']}", moved, by="user")


def test_a_caller_has_at_most_five(world, services):
    for number in range(5):
        services.add(world, "push", by="user", suffix=f"-{number}")
    refusal = world.call("POST", "/api/notifications", services.fields("push"), by="user")
    assert refusal.json()["message"] == "user has 5 devices already. Remove one first."


def test_it_gets_only_what_its_owner_may_read_when_it_is_sent(world, services):
    person = world.person("user", sources=["shop", "bank"])
    made = services.add(world, "push", by=person["token"], kind="order")
    world.ok("PATCH", f"/api/notifications/{made['id']}", {"paused": True})
    for source in ("bank", "shop", "other"):
        world.post(source=source, subject=f"At the {source}")
    world.ok("PATCH", f"/api/people/{person['id']}", {"sources": ["shop"]})
    world.ok("PATCH", f"/api/notifications/{made['id']}", {"paused": False})
    world.wait(MINUTE)
    assert [text.split("\n")[0] for text in services.texts()] == ["At the shop"]


@pytest.mark.parametrize(("scope", "told"), [({}, 0), ({"sources": ["token"]}, 1)])
def test_a_where_sees_a_payload_only_if_its_owner_may(world, services, scope, told):
    services.add(world, "push", by=world.person("user", **scope)["token"], where=["card=4*"])
    alarms = world.alarms_run
    senders.take(world, "token", {"card": "4242"})
    world.wait(MINUTE)
    assert len(services.shown) == told
    assert world.alarms_run - alarms == told, "or its rows would tell of the payload"


def test_a_scope_without_alerts_is_told_to_choose_a_source(world, services):
    token = world.person("user", sources=["shop"])["token"]
    refusal = world.call("POST", "/api/notifications", services.fields("push"), by=token)
    assert refusal.json()["message"].endswith("Choose a source.")


@pytest.mark.parametrize("verb", ["revoke", "rotate"])
def test_it_ends_with_its_owners_token_even_with_a_message_waiting(world, services, verb):
    person = world.person("user")
    services.add(world, "push", by=person["token"], source="shop")
    assert is_told(world, services)
    world.post()
    world.ok("POST", f"/api/people/{person['id']}/{verb}")
    assert not is_told(world, services)
    assert listed(world) == []


def test_it_ends_when_the_shared_token_changes(world, services):
    services.add(world, "push", by="user", source="shop")
    world.configure(RELAY_TOKEN="another-read-token-for-tests")
    assert not is_told(world, services)
    assert listed(world) == []
    [ended] = world.get("/api/events?kind=notification")["events"]
    assert ended["data"]["last_error"] == "its owner is no longer let in"


@pytest.mark.parametrize(("by", "is_alert"), [("user", False), ("admin", True)])
def test_it_ends_on_a_410_which_is_an_alert_only_for_an_admins(world, services, by, is_alert):
    services.add(world, "push", by=by, source="shop")
    services.instead["push"] = Answer(410)
    assert is_told(world, services)
    assert listed(world) == []
    [ended] = world.get("/api/events?kind=notification.disabled")["events"]
    assert ended["data"].get("alert", False) is is_alert


def test_signing_out_ends_only_that_browsers(world, services):
    phone, laptop = sign_in(world, "user"), sign_in(world, "user")
    add_in(world, services, laptop, "-laptop")
    kept = add_in(world, services, phone, "-phone").json()
    submit(world, "/signout", laptop | {"origin": world.url})
    assert listed(world) == [kept]


def test_it_outlives_its_sign_in_and_ends_with_the_next_sign_out(world, services):
    add_in(world, services, sign_in(world, "user"))
    world.wait(40 * DAY)
    assert is_told(world, services)
    cookie = sign_in(world, "user")
    assert add_in(world, services, cookie).status_code == 200
    submit(world, "/signout", cookie | {"origin": world.url})
    assert listed(world) == []


@pytest.mark.parametrize(("then", "left"), [("user", 1), ("admin", 0)])
def test_it_ends_when_someone_else_signs_in_on_that_browser(world, services, then, left):
    cookie = sign_in(world, "user")
    add_in(world, services, cookie)
    submit(world, "/signin", cookie | {"origin": world.url}, token=world.token(then))
    assert len(listed(world)) == left


def test_of_those_from_access_only_an_admin_has_one_and_only_while_listed():
    with Access() as access:
        world = World(**access.settings)
        services = simulated(world)

        def add_as(email):
            assertion = {"cf-access-jwt-assertion": access.token(world.now(), email=email)}
            arrived = world.call("GET", "/signin/access", by=None, headers=assertion)
            return add_in(world, services, cookie_of(arrived))

        assert "only admins can have devices" in add_as("reader@example.com").json()["message"]
        assert add_as("keeper@example.com").status_code == 201
    world.wait(2 * DAY)
    assert is_told(world, services)
    world.configure(RELAY_ACCESS_ADMINS="other@example.com")
    assert not is_told(world, services)
    assert listed(world) == []


def test_a_users_device_in_trouble_is_no_warning_for_admins(world, services):
    paused, _ = (
        services.add(world, "push", by="user", suffix=f"-{n}", source="shop") for n in "ab"
    )
    world.ok("PATCH", f"/api/notifications/{paused['id']}", {"paused": True}, by="user")
    services.instead["push-b"] = Answer(403)
    world.post()
    world.wait(HOUR)
    assert [each["state"] for each in listed(world)] == ["paused", "failing"]
    assert world.get("/health")["warnings"] == []


def test_it_ends_when_a_test_finds_it_gone(world, services):
    made = services.add(world, "push", by="user")
    services.instead["push"] = Answer(410)
    assert world.ok("POST", f"/api/notifications/{made['id']}/test", by="user")["status"] == 410
    assert listed(world) == []
