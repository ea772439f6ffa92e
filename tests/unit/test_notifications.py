"""Notifications on the simulated clock: their pace and failures, the budget, and their secret."""

import json
from collections import defaultdict
from itertools import product

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.deliveries.attempts import Answer
from relay.deliveries.notifications import chats
from relay.http import routes
from relay.store.alerts import Alert
from tests.support import backups, senders
from tests.support.callers import BUDGETED, DEFAULT_LIMITS, an_event
from tests.support.forms import sign_in, submit
from tests.support.services import CHATS, SECRET, assert_covers, simulated
from tests.support.world import World


def state_of(world, notification):
    return world.get(f"/api/notifications/{notification['id']}")


def alerts_in(world):
    found = world.get("/api/events?source=relay&where=alert%3Dtrue&after=0")["events"]
    return [each["kind"] for each in found]


def raise_an_alert(world):
    assert world.slack({"type": "app_rate_limited", "team_id": "T0TEST"}).is_success


# Adding


@pytest.mark.parametrize("service", [each for each in CHATS if each != "mattermost"])
def test_a_known_services_url_is_all_that_it_needs(service):
    world = World(**DEFAULT_LIMITS)
    services = simulated(world)
    made = world.call(
        "POST", "/api/notifications", {"url": f" {services.fields(service)['url']}\n"}
    )
    assert made.status_code == 201
    world.post()
    raise_an_alert(world)
    world.wait(2 * SECOND)
    [text] = services.texts()
    assert "Slack dropped events" in text


def test_adding_it_again_gives_the_same_one_and_writes_nothing(world, services):
    first, before = services.add(world), world.rows_written
    again = world.call("POST", "/api/notifications", services.fields("slack"))
    assert again.status_code == 200
    assert again.json()["id"] == first["id"]
    assert world.rows_written == before


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"url": f"https://chat.example.com/{SECRET}"}, "format", "give its format"),
        ({"url": f"http://ntfy.sh/{SECRET}"}, "url", "https://"),
        ({"url": "https://ntfy.sh/"}, "url", "not only its host"),
        ({"url": f"https://api.telegram.org/bot{SECRET}/sendMessage"}, "url", "chat_id"),
        ({"url": f"https://api.telegram.org/bot{SECRET}?chat_id=1"}, "url", "sendMessage"),
        ({"url": f"https://ntfy.sh/{SECRET}", "source": "slack"}, "source", "bells"),
        ({"url": f"https://a.example.com/{SECRET}", "format": "push"}, "url", "known push service"),
        ({"url": f"https://web.push.apple.com/{SECRET}", "format": "push"}, "keys", "required"),
        ({"url": "https://ntfy.sh/a", "keys": {"p256dh": 1}}, "keys", "base64url"),
        ({"url": "https://ntfy.sh/a", "keys": {"p256dh": "BA", "auth": "BA"}}, "keys", "P-256"),
    ],
)
def test_bad_input_is_named_without_quoting_the_url(world, fields, field, words):
    refusal = world.call("POST", "/api/notifications", fields)
    assert refusal.json()["field"] == field
    assert words in refusal.json()["message"]
    assert SECRET not in refusal.text


def test_there_are_at_most_50(world, services):
    for number in range(50):
        services.add(world, suffix=f"-{number}")
    refusal = world.call("POST", "/api/notifications", services.fields("slack"))
    assert refusal.json()["message"] == "There are 50 notifications already. Remove one first."


def test_without_a_source_it_gets_what_the_timeline_shows_hooks_too():
    world = World(**senders.HOOKS)
    services = simulated(world)
    services.add(world, where=["state=failed"])
    for state in ("passed", "failed"):
        senders.take(world, "token", {"state": state})
    world.wait(MINUTE)
    assert [text.rpartition("/")[2][0] for text in services.texts()] == ["3"]


# Pace


def test_a_quiet_one_is_sent_at_once_and_then_sets_no_alarm(world, services):
    services.add(world, source="shop")
    world.post()
    world.wait(100)
    assert len(services.shown) == 1
    assert world.alarm is None


@pytest.mark.parametrize("evicted", [False, True], ids=["awake", "evicted"])
@pytest.mark.slow
def test_5000_events_in_a_loop_make_a_handful_of_messages_that_cover_them_all(
    world, services, evicted
):
    services.add(world, source="shop")
    for _ in range(200):
        world.post_many(25)
        world.wait(500)
        if evicted:
            world.evict()
    world.wait(2 * MINUTE)
    assert len(services.shown) == 7
    assert services.too_fast == 0
    assert_covers(services.texts(), 2, 5001)


def test_a_loop_gets_a_message_a_minute_for_under_three_rows_each(world, services):
    def rows_for_half_an_hour(source):
        before = world.rows_written
        for _ in range(90):
            world.post_many(1, source=source)
            world.wait(20 * SECOND)
            world.evict()
        return world.rows_written - before

    services.add(world, source="shop")
    alone, notified = rows_for_half_an_hour("other"), rows_for_half_an_hour("shop")
    assert len(services.shown) == 5 + 29
    assert 2 <= (notified - alone) / len(services.shown) < 3


def test_the_bucket_fills_again(world, services):
    services.add(world, source="shop")
    for _ in range(2):
        for _ in range(8):
            world.post()
            world.wait(2 * SECOND)
        world.wait(10 * MINUTE)
    assert len(services.shown) == 2 * (5 + 1)


def test_an_event_right_after_a_test_waits_its_second(world, services):
    made = services.add(world, source="shop")
    world.ok("POST", f"/api/notifications/{made['id']}/test")
    world.post()
    world.wait(2 * SECOND)
    assert len(services.shown) == 2
    assert services.too_fast == 0


# Failures


def test_after_an_outage_one_message_sums_it_up_and_a_second_channel_has_heard(world, services):
    broken = services.add(world, "slack", source="shop")
    services.add(world, "ntfy")
    services.instead["slack"] = Answer(503)
    for _ in range(30):
        world.post()
        world.wait(MINUTE)
    assert state_of(world, broken)["pending"] == 30
    assert (
        "Notification 1 to hooks.slack.com has been failing" in world.get("/health")["warnings"][0]
    )
    del services.instead["slack"]
    world.wait(10 * MINUTE)
    [summing_up] = services.texts("slack")
    assert summing_up.startswith("*30 events*")
    failing, recovered = services.texts("ntfy")
    assert "to hooks.slack.com has been failing for five minutes: HTTP 503" in failing
    assert "is delivering again" in recovered


def test_a_broken_alert_channel_is_reported_to_the_other(world, services):
    services.add(world, "slack"), services.add(world, "ntfy")
    services.instead["slack"] = Answer(500)
    raise_an_alert(world)
    world.wait(6 * DAY)
    assert alerts_in(world) == [
        "slack.rate_limited",
        "notification.failing",
        "notification.disabled",
    ]
    assert len(services.texts("ntfy")) == 3
    assert len(services.requests) < 250
    assert world.alarm is None


@pytest.mark.parametrize(
    "answer",
    [
        Answer(429, "90"),
        Answer(429, "", b'{"retry_after": 89.5}'),
        Answer(429, "1", b'{"parameters": {"retry_after": 90}}'),
    ],
)
def test_a_429s_wait_is_obeyed_also_through_an_eviction(world, services, answer):
    services.add(world, source="shop")
    services.instead["slack"] = answer
    world.post()
    world.wait(SECOND)
    del services.instead["slack"]
    world.evict()
    world.post()
    world.wait(88 * SECOND)
    assert len(services.requests) == 1
    world.wait(2 * SECOND)
    assert_covers(services.texts(), 2, 3)


def test_a_wait_of_hours_is_an_outage_and_a_test_that_arrives_ends_it(world, services):
    made = services.add(world, source="shop")
    services.instead["slack"] = Answer(429, "36000")
    world.post()
    world.wait(6 * MINUTE)
    assert alerts_in(world) == ["notification.failing"]
    del services.instead["slack"]
    world.ok("POST", f"/api/notifications/{made['id']}/test")
    world.evict()
    world.wait(2 * SECOND)
    assert state_of(world, made)["state"] == "active"


@pytest.mark.parametrize("status", [404, 410])
def test_a_url_that_is_gone_is_disabled_at_once_and_loses_nothing(world, services, status):
    made = services.add(world, source="shop")
    services.instead["slack"] = Answer(status, "", b"no_service")
    world.post()
    world.wait(HOUR)
    assert len(services.requests) == 1
    assert alerts_in(world) == ["notification.disabled"]
    mended = {"url": services.fields("slack", "-new")["url"]}
    world.ok("PATCH", f"/api/notifications/{made['id']}", mended)
    world.wait(2 * SECOND)
    assert_covers(services.texts(), 2, 2)


def test_a_400_makes_that_message_dead_with_the_services_reason(world, services):
    made = services.add(world, "telegram", source="shop")
    services.instead["telegram"] = Answer(400, "", b'{"description": "chat not found"}')
    world.post_many(8)
    world.wait(2 * SECOND)
    del services.instead["telegram"]
    last = world.post()
    world.wait(2 * SECOND)
    found = state_of(world, made)
    assert found["dead"] == 8
    assert found["last_error"] == "refused (HTTP 400)"
    assert "chat not found" in found["attempts"][1]["response"]
    assert alerts_in(world) == ["notification.dead"]
    assert_covers(services.texts(), last["id"], last["id"])
    assert world.check()["ok"]


def test_a_channel_that_refuses_its_own_alerts_does_not_feed_on_them(world, services):
    services.add(world)
    services.instead["slack"] = Answer(400)
    raise_an_alert(world)
    world.wait(2 * DAY)
    assert len(services.requests) == 2


def test_deleting_an_event_erases_an_answer_that_may_quote_it(world, services):
    made = services.add(world, source="shop")
    services.instead["slack"] = Answer(400, "", b"cannot show Private")
    world.post(), (private := world.post(subject="Private"))
    world.wait(SECOND)
    world.ok("DELETE", f"/api/events/{private['id']}")
    assert state_of(world, made)["attempts"][0]["response"] is None


def test_what_is_pruned_while_it_is_paused_is_counted_as_dead(world, services):
    made = services.add(world, source="shop")
    world.ok("PATCH", f"/api/notifications/{made['id']}", {"paused": True})
    world.post_many(3)
    world.wait(SECOND)
    world.ok("POST", "/api/events/prune", {"older_than": "0s"})
    assert state_of(world, made)["dead"] == 3
    world.ok("DELETE", f"/api/notifications/{made['id']}")
    assert world.count("deliveries") == 0


@pytest.mark.parametrize("source", [None, "shop,token"])
def test_once_payloads_are_erased_it_counts_those_and_still_sends_the_rest(source):
    world = World(**senders.HOOKS)
    services = simulated(world)
    made = services.add(world, source=source, where=["total=5"])
    world.ok("PATCH", f"/api/notifications/{made['id']}", {"paused": True})
    for _ in range(7):
        senders.take(world, "token", {"total": 5})
        world.post(data={"total": 5})
    senders.take(world, "token", {"total": 5})
    world.wait(16 * DAY)
    world.ok("PATCH", f"/api/notifications/{made['id']}", {"paused": False})
    world.wait(MINUTE)
    [text] = services.texts()
    assert text.startswith("*7 events*")
    assert state_of(world, made)["dead"] == 8
    assert state_of(world, made)["pending"] == 0
    assert world.alarm > world.ms + DAY
    assert world.check()["ok"]


def test_a_fault_in_writing_a_message_is_seen_and_holds_up_no_one(world, services, monkeypatch):
    monkeypatch.setitem(chats.CHATS, "slack", chats.CHATS["slack"]._replace(write=None))
    services.add(world, "slack", source="shop"), services.add(world, "ntfy")
    world.post()
    world.wait(6 * MINUTE)
    assert services.texts("ntfy")[0].startswith("Notification 1 is failing")


def test_a_test_keeps_a_second_from_the_last_message(world, services):
    made = services.add(world, source="shop")
    world.post()
    world.wait(100)
    assert world.ok("POST", f"/api/notifications/{made['id']}/test")["error"] is None


@pytest.mark.parametrize(
    ("answer", "state"), [(Answer(429, "3600"), "failing"), (Answer(404), "disabled")]
)
def test_what_a_service_answers_to_a_test_is_heeded(world, services, answer, state):
    made = services.add(world, source="shop")
    services.instead["slack"] = answer
    world.ok("POST", f"/api/notifications/{made['id']}/test")
    world.post()
    world.wait(59 * MINUTE)
    assert len(services.requests) == 1
    assert state_of(world, made)["state"] == state


@pytest.mark.parametrize("answer", [Answer(404), Answer(429, "3600"), Answer(500)])
def test_a_test_that_fails_at_the_old_url_does_not_count_against_a_new_one(world, services, answer):
    made = services.add(world, source="shop")
    path, to_services = f"/api/notifications/{made['id']}", world.destination

    async def edited_meanwhile(webhook):
        world.destination = to_services
        world.ok("PATCH", path, {"url": services.fields("slack", "-new")["url"]})
        return answer

    world.destination = edited_meanwhile
    assert world.ok("POST", f"{path}/test")["status"] == answer.status
    assert state_of(world, made)["last_error"] is None
    world.post()
    world.wait(2 * SECOND)
    assert len(services.texts("slack-new")) == 1


# The budget


def spend_the_day(world):
    for account in range(40):
        world.spend(f"other-{account}", written=1750, read=75_000)
    world.spend("other/deliveries", written=10_000, pool="batches")


def test_on_a_day_whose_budget_is_spent_its_alert_reaches_the_chat_within_a_minute():
    world = World(**BUDGETED)
    services, app = simulated(world), world.register("loop")
    services.add(world, "slack"), services.add(world, "discord"), services.add(world, "push")
    services.instead["discord"] = Answer(503)
    raise_an_alert(world)
    spend_the_day(world)
    world.wait(6 * HOUR)
    world.evict()
    assert world.call("POST", "/api/events", an_event(source=None), by=app).status_code == 429
    world.wait(MINUTE)
    for service in ("slack", "push"):
        assert "The budget refuses loop" in services.texts(service)[-1]


@pytest.mark.slow
def test_every_alert_of_a_spent_day_gets_through_to_two_channels():
    world = World(**BUDGETED)
    services = simulated(world)
    services.add(world, "slack"), services.add(world, "ntfy")
    spend_the_day(world)
    for number in range(200):
        alert = Alert("monitor.down", f"job-{number}", "It did not run", {})
        world.hub.db.transaction(lambda alert=alert: world.hub.alerts.post(alert))
        world.wait(2 * MINUTE)
    assert len(services.shown) == 400


def test_other_notifications_are_slowed_on_such_a_day_and_say_so():
    world = World(**BUDGETED)
    services = simulated(world)
    made = services.add(world, source="shop")
    world.spend("relay/notification-1", written=40_000)
    for _ in range(60):
        world.post()
        world.wait(30 * SECOND)
    assert "several minutes apart" in state_of(world, made)["notice"]
    assert "relay sends notification 1 in batches" in world.get("/health")["held"][0]["message"]
    world.wait(8 * MINUTE)
    assert len(services.shown) <= 5
    assert_covers(services.texts(), 2, 61)


# The secret


def test_the_url_is_in_no_answer_screen_event_or_row_but_its_own(world, services):
    person = world.person("admin")
    for service in ("slack", "google", "telegram", "push"):
        url = services.fields(service)["url"]
        quoted = f"Cannot POST {url} ({json.dumps(url).replace('/', chr(92) + '/')})"
        services.instead[service] = Answer(400, "", quoted.encode())
        made = services.add(world, service, source="shop", by=person["token"])
        world.ok("POST", f"/api/notifications/{made['id']}/test")
    world.post()
    world.wait(10 * MINUTE)
    cookie = sign_in(world) | {"origin": world.url}
    seen = [submit(world, "/notifications", cookie, url=url, format="discord", kind="!").text]
    screens = [
        each.path
        for each in routes.ROUTES
        if each.method == "GET" and each.path not in ("/api/export", "/events", "/stream", "/ws")
    ]
    for path, thing, number in product(screens, ("relay", person["id"], 1, 4), (1, 4)):
        target = path.format_map(defaultdict(lambda thing=thing: thing, sid=number))
        seen.append(world.call("GET", target).text)
    for query in ("status=done", "status=dead", "subscription=1"):
        seen.append(world.call("GET", f"/api/deliveries?{query}").text)
    seen.append(world.call("POST", "/api/deliveries/1/retry").text)
    seen.append(str(world.db.rows("SELECT attempts, last_error FROM subscriptions")))
    assert any("Cannot POST" in each for each in seen)
    assert [each for each in seen if SECRET in each] == []


def test_a_backup_holds_chats_but_no_devices(world, services):
    services.add(world, "discord", name="Ops", source="shop", headers={"x-token": "abc"})
    services.add(world, "push")
    restored = World()
    backups.restore(restored, backups.export(world))
    [listed] = restored.get("/api/notifications")["notifications"]
    assert listed == world.get("/api/notifications")["notifications"][0]
    arrived = simulated(restored)
    restored.post()
    restored.wait(SECOND)
    assert len(arrived.texts("discord")) == 1
