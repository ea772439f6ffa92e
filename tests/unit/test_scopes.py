"""Scopes in streams and subscriptions."""

import pytest

from relay.base.times import MINUTE, SECOND
from tests.support.forms import sign_in


def channels(client):
    return {frame["bell"]["channel"] for frame in client.frames if frame["type"] == "bell"}


def test_a_stream_has_only_the_scope_live_on_replay_and_after_an_eviction(world):
    token = world.person("user", sources=["a"], channels=["C0ONE"])["token"]
    live = [world.connect(path, by=token) for path in ("/events", "/ws")]
    for _ in range(2):
        posted = [world.post(source=source)["id"] for source in "ab"]
        world.ring(channel="C0ONE"), world.ring(channel="C0TWO")
        world.evict()
    replayed = [world.connect(f"{path}?after=0", by=token) for path in ("/events", "/ws")]
    for events, bells in (live, replayed):
        assert (events.seqs, bells.seqs) == ([posted[0] - 2, posted[0]], [1, 3])
        assert channels(bells) == {"C0ONE"}
    assert world.call("GET", "/stream?channel=C0TWO", by=token).status_code == 403


def test_changing_a_scope_ends_its_streams(world):
    person = world.person("user")
    client = world.connect(by=person["token"])
    world.ok("PATCH", f"/api/people/{person['id']}", {"sources": ["a"]})
    assert client.closed == 4001


def test_a_narrowed_scope_holds_for_the_backlog_and_for_what_was_set_aside(world, receivers):
    app = receivers.subscribe("200", None, kind="order")
    receivers.instead["200"] = "503"
    world.post(source="b")
    world.wait(SECOND)
    world.operate(world.subscription(app), body={"paused": True})
    kept, _ = world.post(source="a"), world.post(source="b")
    assert world.subscription(app)["pending"] == 3
    world.ok("PATCH", f"/api/apps/{app.id}", {"sources": ["a"]})
    receivers.instead.clear()
    world.operate(world.subscription(app), body={"paused": False})
    world.wait(MINUTE)
    assert receivers.seqs("200") == [kept["id"]]
    assert world.deliveries(app)[0]["last_error"] == "outside the app's scope (HTTP 503)"
    assert (world.subscription(app)["pending"], world.check()["integrity"]) == (0, "ok")


def test_a_scoped_apps_bells_that_expired_unseen_are_dead_without_an_exact_count(world, receivers):
    app = receivers.subscribe("200", "slack")
    world.ok("PATCH", f"/api/apps/{app.id}", {"channels": ["C0ONE"]})
    world.ring(channel="C0ONE"), world.ring(channel="C0TWO")
    world.evict()
    world.wait(SECOND)
    assert receivers.seqs("200") == [1]
    world.operate(world.subscription(app), body={"paused": True})
    for _ in range(18):
        world.ring(channel="C0ONE"), world.ring(channel="C0TWO"), world.ring(channel="C0TWO")
        world.wait(10 * MINUTE + SECOND)
        world.evict()
    paused = world.subscription(app)
    assert (paused["pending"], paused["pending_more"]) == (5, False)
    assert 0 < paused["dead"] <= 13
    assert paused["dead_more"]
    assert world.check()["integrity"] == "ok"


@pytest.mark.parametrize(("public", "shown"), [(True, False), ("true,relay", True)])
def test_relays_own_events_are_public_only_if_the_setting_names_them(world, public, shown):
    world.configure(RELAY_PUBLIC=public)
    watching = world.connect("/events", by=None)
    world.ok("POST", "/api/people", {"id": "alice", "tier": "user"})
    world.ok("POST", "/api/people/alice/revoke")
    paths = ("/", "/events/2", "/api/events", "/api/events/2", "/api/events?q=revoked")
    seen = [world.call("GET", path, by=None).text for path in paths] + ["".join(watching.sent)]
    assert ["alice" in text for text in seen] == [shown] * 6
    assert bool(world.get("/api/sources", by=None)["sources"]) is shown
    assert world.get("/api/sources/unknown?source=alice", by=None)["unknown"]


def test_only_an_admin_is_offered_the_name_of_an_app_that_has_not_posted(world):
    world.register("shop")
    answers = [world.get("/api/sources/unknown?source=shopp", by=by) for by in ("admin", "user")]
    assert [answer["unknown"][0]["nearest"] for answer in answers] == ["shop", None]


@pytest.mark.parametrize(("tier", "reads"), [("user", "ci, C0ONE"), ("agent", "ci")])
def test_the_page_names_only_what_a_scope_lets_its_tier_read(world, tier, reads):
    world.person(tier, sources=["ci"], channels=["C0ONE"])
    page = world.call("GET", "/people", by=None, headers=sign_in(world))
    assert f"Reads only {reads}." in page.text
