"""Alerts, and what /health and the page say of whatever relay refuses."""

import re

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from tests.support import backups, senders
from tests.support.callers import BUDGETED, an_event
from tests.support.forms import sign_in
from tests.support.receivers import ByPath
from tests.support.world import World


@pytest.fixture
def world():
    return World(**BUDGETED | senders.HOOKS)


def alerts(world, kind=""):
    found, after = [], 0
    while after is not None:
        page = world.get(f"/api/events?source=relay&kind={kind}&after={after}&limit=200")
        found, after = found + page["events"], page["next"]
    return [event for event in found if (event["data"] or {}).get("alert")]


def screen(world, path, by="admin"):
    return world.call("GET", path, by=None, headers=sign_in(world, by)).text


def refused_by(world, hook="github"):
    return world.get(f"/api/hooks/{hook}")["refused"]


def test_an_alert_whose_insert_fails_comes_with_its_change_later(world):
    app = ByPath(world).subscribe("410")
    world.post()
    world.db.fail_on = "^INSERT INTO events"
    world.wait(SECOND)
    assert world.subscription(app)["state"] == "active"
    world.db.fail_on = None
    world.evict()
    world.wait(MINUTE)
    assert world.subscription(app)["state"] == "disabled"
    assert [alert["kind"] for alert in alerts(world)] == ["subscription.disabled"]


@pytest.mark.slow
def test_a_day_has_200_alerts_and_then_one_that_says_so(world):
    receivers = ByPath(world)
    for _ in range(11):
        app = world.register()
        for number in range(20):
            receivers.subscribe(f"410-{number}", app=app)
    world.post()
    world.wait(MINUTE)
    kinds = [alert["kind"] for alert in alerts(world)]
    assert kinds == ["subscription.disabled"] * 200 + ["alerts.capped"]
    assert "too many alerts" in str(world.get("/health")["warnings"])


@pytest.mark.slow
def test_one_subscription_cannot_use_up_the_days_alerts(world):
    receivers = ByPath(world)
    noisy = world.subscription(receivers.subscribe("410"))
    world.post()
    for _ in range(220):
        world.wait(SECOND)
        world.operate(noisy, body={"paused": False})
    receivers.subscribe("410-other", "other")
    world.post(source="other")
    world.wait(SECOND)
    subjects = [alert["subject"] for alert in alerts(world)]
    assert subjects == ["Subscription 1"] * 24 + ["Subscription 2"]


def test_an_account_is_announced_once_a_day_and_ten_at_most_are(world):
    apps = [world.register(f"app-{number}") for number in range(12)]
    for app in apps:
        world.spend(app.id, written=4900)
    for app in apps * 2:
        assert world.call("POST", "/api/events", an_event(source=None), by=app).status_code == 429
        world.evict()
    announced = [alert["data"]["account"] for alert in alerts(world, "budget.refusing")]
    assert announced == [app.id for app in apps[:10]]
    assert len(world.get("/health")["held"]) == 12


def test_who_is_refused_comes_first_and_only_admins_are_told_the_name(world):
    app = world.register("looping")
    world.spend("looping", written=50_000)
    world.call("POST", "/api/events", an_event(source=None), by=app)
    health = world.get("/health")
    assert re.fullmatch(
        r"relay refuses looping until midnight UTC: its share of RELAY_DAILY_ROWS is spent, at "
        r"50,0\d\d rows written. Stop what is using most, or raise that limit on a paid plan.",
        health["warnings"][0],
    )
    assert health["accounts"][0]["account"] == "looping"
    assert "looping" not in str(world.get("/health", by="user"))
    assert "relay refuses another caller" in screen(world, "/status", by="user")
    assert 'id="held"' in screen(world, "/people")
    assert 'id="held"' not in screen(world, "/status")
    world.configure(RELAY_DAILY_ROWS=0)
    assert world.get("/health")["held"] == []


def test_a_revoked_app_is_no_longer_said_to_be_refused(world):
    app = world.register("looping")
    world.spend("looping", written=50_000)
    world.call("POST", "/api/events", an_event(source=None), by=app)
    world.ok("POST", "/api/apps/looping/revoke")
    assert world.get("/health")["held"] == []


def test_an_account_that_a_wake_gave_a_step_of_the_meter_is_not_among_those_that_used_most(world):
    world.spend("busy", written=1250, read=25_000)
    world.spend("calm", written=64, read=3200)
    assert world.get("/health")["accounts"] == [
        {"account": "busy", "name": "busy", "rows_written": 1200, "rows_read": 20_000}
    ]


def test_a_webhook_that_the_budget_refuses_is_shown_for_a_day_and_announced_once(world):
    world.spend("github", written=55_000)
    for _ in range(3):
        assert senders.send(world, "github").status_code == 429
        world.wait(HOUR)
    senders.send(world, "github", secret="a stranger's guess")
    assert refused_by(world)["status"] == 429
    assert "It refused a webhook with 429" in screen(world, "/sources")
    assert "The hook github refused a webhook" in str(world.get("/health")["warnings"])
    statuses = [alert["data"]["status"] for alert in alerts(world, "hook.refusing")]
    assert statuses == [429, 401]
    world.wait(DAY)
    assert senders.send(world, "github").status_code == 200
    assert refused_by(world) is None


def test_a_wrong_signature_stands_until_a_webhook_is_accepted_and_is_announced_once(world):
    def wrongly_signed_for(days):
        for _ in range(days * 4):
            assert senders.send(world, "github", secret="the old secret").status_code == 401
            world.wait(6 * HOUR)

    wrongly_signed_for(days=3)
    assert refused_by(world)["reason"] == "The signature does not match RELAY_HOOK_GITHUB."
    assert len(alerts(world)) == 1
    senders.take(world, "github")
    assert refused_by(world) is None
    wrongly_signed_for(days=1)
    assert len(alerts(world)) == 2


def test_a_stranger_wakes_the_object_once_a_minute_and_writes_once_an_hour(world, monkeypatch):
    told, refused = [], world.service.refused
    monkeypatch.setattr(world.service, "refused", lambda *all: told.append(all) or refused(*all))
    senders.send(world, "github", secret="guess")
    before = world.rows_written
    for _ in range(300):
        world.wait(10 * SECOND)
        senders.send(world, "github", b"the stranger's words", secret="guess")
    assert len(told) == 51
    assert world.rows_written - before <= 1
    assert "stranger" not in world.db.dump()


def test_a_request_without_the_schemes_proof_is_no_news(world):
    assert world.call("POST", "/hooks/github", b"{}", by=None).status_code == 401
    assert refused_by(world) is None


def test_a_webhook_that_is_too_large_is_shown_but_raises_no_alert(world):
    assert senders.send(world, "github", b"x" * (1024 * 1024 + 1)).status_code == 413
    assert refused_by(world)["status"] == 413
    assert alerts(world) == []


def test_a_paused_backlog_is_warned_of_with_when_it_begins_to_expire(world):
    app = ByPath(world).subscribe("200", "github", world.register("ci"), format="original")
    world.operate(world.subscription(app), body={"paused": True})
    assert world.get("/health")["warnings"] == []
    senders.take(world, "github")
    world.wait(SECOND)
    assert world.get("/health")["warnings"] == [
        "ci's subscription 1 is paused, and has a backlog, which begins to expire at "
        "2027-01-13T09:00:00.000Z."
    ]


def test_every_alert_can_be_imported_again(world):
    world.spend("github", written=55_000)
    senders.send(world, "github")
    assert len(alerts(world)) == 2
    backups.restore(new := World(), backups.export(world))
    assert alerts(new) == alerts(world)


def test_a_signature_that_goes_wrong_soon_after_a_strangers_is_announced_the_next_day(world):
    senders.send(world, "github", secret="guess")
    senders.take(world, "github")
    for _ in range(36):
        world.wait(2 * HOUR)
        senders.send(world, "github", secret="the old secret")
    assert len(alerts(world)) == 2
    world.wait(2 * HOUR)
    senders.send(world, "github", b"x" * (1024 * 1024 + 1))
    world.wait(2 * DAY)
    assert refused_by(world)["status"] == 401


def test_subscriptions_without_a_warning_crowd_out_none_that_has_one(world):
    receivers, app = ByPath(world), world.register("app")
    receivers.subscribe("410", app=app)
    replayed = world.subscription(receivers.subscribe("200"))
    for number in range(12):
        receivers.subscribe(f"400-{number}", app=app)
    world.post()
    world.wait(4 * DAY)
    world.operate(replayed, body={"paused": True})
    world.operate(replayed, "replay", {"after": 0})
    disabled, paused = world.get("/health")["warnings"]
    assert "subscription 1 is disabled" in disabled
    assert "subscription 2 is paused, and has a backlog" in paused
