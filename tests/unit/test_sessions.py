"""Sessions and forms, over time and under limits."""

import html
import re

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from relay.streams.machine import Close
from tests.support.callers import DEFAULT_LIMITS, an_event
from tests.support.forms import notice, secret_in, sign_in, submit
from tests.support.receivers import ByPath
from tests.support.senders import HOOKS, take
from tests.support.world import World


def browser(world, by="admin"):
    return sign_in(world, by) | {"origin": world.url}


def test_signing_out_ends_its_streams_even_after_an_eviction(world):
    leaving, staying = browser(world), browser(world)
    tabs = [world.connect("/events", by=None, headers=each) for each in (leaving, staying)]
    script = world.connect("/events", by="admin")
    world.evict()
    submit(world, "/signout", leaving)
    world.post()
    assert [(each.closed, each.seqs) for each in (*tabs, script)] == [
        (Close.REVOKED, []),
        (None, [1]),
        (None, [1]),
    ]


def test_a_session_and_its_streams_end_after_30_days_and_leave_nothing(world):
    headers = browser(world)
    submit(world, "/post", headers, **an_event())
    tab = world.connect("/events", by=None, headers=headers)
    world.wait(30 * DAY - SECOND)
    tab.last_ping = world.ms
    assert world.get("/api/me", by=None, headers=headers)
    world.wait(SECOND)
    world.post()
    assert (tab.closed, tab.seqs) == (Close.REVOKED, [])
    assert world.call("GET", "/api/me", by=None, headers=headers).status_code == 401
    world.wait(DAY)
    assert (world.count("sessions"), world.count("sent_forms"), world.alarm) == (0, 0, None)
    assert world.alarms_run == 2


def test_storage_holds_nothing_that_signs_anyone_in(world):
    headers = browser(world)
    key = secret_in(submit(world, "/apps", headers, id="shop", once="a"))
    stored = world.db.dump()
    assert headers["cookie"][-32:] not in stored
    assert key[6:] not in stored


def test_a_changed_token_ends_its_sessions_and_a_public_relay_then_shows_what_is_public():
    world = World(RELAY_PUBLIC="shop")
    headers = browser(world, "user")
    world.post(subject="Open"), world.post(source="inner", subject="Closed")
    world.configure(RELAY_TOKEN="another-token")
    response = world.call("GET", "/", by=None, headers=headers)
    assert (response.status_code, "Open" in response.text) == (200, True)
    assert "Closed" not in response.text
    assert world.connect("/events?after=0", by=None, headers=headers).seqs == [1]
    assert "inner" not in world.call("GET", "/sources", by=None).text
    assert "It has no events" in world.call("GET", "/sources/inner", by=None).text


def test_a_secret_is_shown_again_for_five_minutes_and_the_form_never_acts_again(world):
    headers, app = browser(world), world.register()

    def rotate():
        world.evict()
        return submit(world, f"/apps/{app.id}/rotate", headers, once="a")

    key = secret_in(rotate())
    world.wait(5 * MINUTE - 1)
    assert secret_in(rotate()) == key
    for wait in (1, 29 * DAY):
        world.wait(wait)
        late = rotate()
        assert (late.status_code, "whsec_" in late.text) == (410, False)
    assert world.get("/api/me", by=app._replace(key=key))["name"] == app.id


def test_a_repeat_never_shows_a_later_secret(world):
    headers = browser(world)
    secret_in(submit(world, "/apps", headers, id="shop", once="a"))
    world.ok("POST", "/api/apps/shop/rotate")
    assert submit(world, "/apps", headers, id="shop", once="a").status_code == 410


def test_past_the_rate_limit_a_form_is_kept_and_signing_out_works():
    world = World(**DEFAULT_LIMITS)
    headers = browser(world)
    while world.call("POST", "/api/events", an_event()).is_success:
        pass
    refused = submit(world, "/post", headers, **an_event(subject="Typed with care"))
    assert (refused.status_code, "retry-after" in refused.headers) == (429, True)
    assert all(part in refused.text for part in ('value="Typed with care"', "Signed in as"))
    assert "set-cookie" not in refused.headers
    assert submit(world, "/signout", headers).status_code == 303
    assert world.count("sessions") == 0


def test_an_admin_can_sign_in_when_the_budget_is_spent_but_no_one_can_spend_it_by_signing_in():
    world = World(RELAY_DAILY_ROWS=400)
    while (
        submit(world, "/signin", {"origin": world.url}, token=world.token("user")).status_code
        == 303
    ):
        pass
    assert world.rows_written < 450
    assert sign_in(world)


def test_a_revoked_apps_deliveries_are_out_of_the_way_and_can_be_cleared(world):
    receivers, headers = ByPath(world), browser(world)
    kept = receivers.subscribe("422", source="kept")
    revoked = receivers.subscribe("422")
    world.post_many(2, source="kept")
    world.wait(MINUTE)
    world.post_many(130)
    world.wait(2 * DAY)
    world.post_many(5)
    world.ok("POST", f"/api/apps/{revoked.id}/revoke")
    screen = world.call("GET", "/deliveries").text
    assert re.findall(r'for <a href="/apps/(.*?)/', screen) == [kept.id] * 2
    assert world.get("/api/deliveries")["dead"] == 137
    cleared = submit(world, f"/apps/{revoked.id}/deliveries/clear", headers)
    assert notice(world, cleared, headers) == "Clearing 135 dead deliveries."
    world.wait(HOUR)
    assert (world.get("/api/deliveries")["dead"], world.count("deliveries")) == (2, 2)
    assert world.ok("POST", f"/api/apps/{kept.id}/deliveries/clear") == {"cleared": 2}
    assert not [each for each in world.get("/health")["warnings"] if "dead" in each]
    assert world.check()["integrity"] == "ok"


def test_retrying_one_subscription_leaves_the_apps_others(world):
    receivers = ByPath(world)
    app = receivers.subscribe("422/first")
    receivers.subscribe("422/second", app=app)
    world.post_many(2)
    world.wait(MINUTE)
    receivers.instead = {"422/first": "200", "422/second": "200"}
    path, second = f"/api/apps/{app.id}/deliveries/retry", world.subscription(app, 1)["id"]
    assert world.ok("POST", path, {"subscription": second})["retried"] == 2
    world.wait(MINUTE)
    assert (receivers.seqs("422/first"), len(receivers.seqs("422/second"))) == ([], 2)
    assert world.call("POST", path, {"subscription": 99}).status_code == 404


def test_only_a_stream_that_asks_is_told_of_deletions(world):
    asks, plain = world.connect("/events?deletions=true"), world.connect("/events")
    world.post_many(1)
    world.evict()
    world.ok("DELETE", "/api/events/1")
    assert asks.hello["deletions"] == 0
    assert asks.frames[1:] == [{"type": "deleted", "ids": [1], "deletions": 1}]
    assert ("deletions" in plain.hello, plain.frames[1:]) == (False, [])


def test_every_source_and_kind_can_be_paged_to_whether_or_not_it_has_been_counted(world):
    for number in range(1100):
        world.post_many(1, source=f"s-{number // 20:02}")
    for number in range(1050):
        world.post_many(1, source="many", kind=f"k{number % 230 + number // 1000 * 300}")

    def walk(target, pattern):
        text = world.call("GET", target).text
        following = re.search(r'class="next" href="(.*?)"', text)
        return re.findall(pattern, text) + (walk(following[1], pattern) if following else [])

    assert walk("/sources", r'class="source.*?">(.*?)<') == ["many"] + [
        f"s-{n:02}" for n in range(55)
    ]
    counts = walk("/sources/many", r'class="kind".*?<span>(\d+)')
    assert (len(counts), sum(map(int, counts))) == (280, 1050)


@pytest.mark.slow
def test_a_form_that_does_nothing_cannot_spend_the_budget():
    world = World(RELAY_DAILY_ROWS=600)
    headers = browser(world, world.person("agent")["token"])
    for _ in range(500):
        submit(world, "/post", headers, **an_event(source="", dedupe="the same"))
    assert world.rows_written < 650
    assert world.post()


def test_a_refused_screen_reads_only_its_session(world):
    receivers = ByPath(world)
    for _ in range(12):
        receivers.subscribe("422")
    world.post()
    world.wait(MINUTE)
    world.configure(RELAY_READ_RATE="1,0.001")
    headers = sign_in(world, "user")
    world.call("GET", "/", by=None, headers=headers)
    before = world.db.rows_read
    assert world.call("GET", "/", by=None, headers=headers).status_code == 429
    assert world.db.rows_read - before <= 2


def test_a_copy_of_a_cookie_is_shown_no_secret_after_signing_out(world):
    headers = browser(world)
    secret_in(submit(world, "/apps", headers, id="shop", once="a"))
    submit(world, "/signout", headers)
    assert submit(world, "/apps", headers, id="shop", once="a").status_code == 401


def test_a_rejected_post_is_kept_beside_a_bad_search(world):
    fields = an_event(kind="no kind", subject="Typed with care", back="/?since=yesterday")
    text = submit(world, "/post", browser(world), **fields).text
    assert 'value="Typed with care"' in text
    assert "kind must be" in text


def test_a_payload_is_indented_and_nothing_else():
    world = World(**HOOKS)
    body = rb'{"n":[10.10,1e999],"n":{},"s":"a, \"b\": [c]"}'
    text = html.unescape(world.call("GET", f"/events/{take(world, 'token', body)['id']}").text)
    lines = ["{", '  "n": [', "    10.10,", "    1e999", "  ],", '  "n": {},']
    assert "\n".join([*lines, r'  "s": "a, \"b\": [c]"', "}"]) in text


def test_what_a_revoked_app_was_sent_is_out_of_the_way_too(world):
    app = ByPath(world).subscribe("200")
    world.post()
    world.wait(MINUTE)
    world.ok("POST", f"/api/apps/{app.id}/revoke")
    for revoked, listed in ((True, 1), (False, 0)):
        assert (
            len(world.get(f"/api/deliveries?status=done&revoked={revoked}")["deliveries"]) == listed
        )
