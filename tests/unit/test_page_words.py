"""What the page says where the answer depends on the time, the settings or a late click."""

import re

import pytest

from relay.base.times import HOUR, SECOND
from tests.support.forms import notice, sign_in, submit
from tests.support.world import World


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("since=2026-12-31&until=2026-12-31", True),
        ("since=2026-12-30&until=2026-12-30", False),
        ("since=2026-12-30&until=20261230&zone=-480,-480", True),
        ("since=2026-12-31&zone=-480,0", False),
        ("until=2026-12-30&zone=nonsense", False),
        ("until=2026-12-31T03:00:01Z&zone=0,600", True),
    ],
)
def test_a_date_is_a_whole_day_in_the_readers_zone(world, query, found):
    world.wait(18 * HOUR)  # 03:00 UTC on the 31st, and the evening of the 30th in Los Angeles
    world.post(subject="Late", occurred_at="2026-12-24T12:00:00Z")
    screen = world.call("GET", f"/?{query}").text
    assert ("2026-12-31 03:00 UTC" in screen) is found


def test_going_back_shows_the_row_that_new_events_have_pushed_off_the_page(world):
    world.post_many(28)
    ids = [
        re.findall(r'<li class="event" id="event-([1-9]\d*)', world.call("GET", path).text)
        for path in ("/?row=4", "/?row=3", "/?row=nonsense")
    ]
    assert ids[0] == ids[2] == [str(number) for number in range(28, 3, -1)]
    assert ids[1] == ["3", "2", "1"]


def test_a_stranger_at_an_empty_timeline_is_not_given_the_owners_instructions():
    screen = World(RELAY_PUBLIC=True).call("GET", "/", by=None).text
    assert "public events will appear here" in screen
    assert "RELAY_ADMIN_TOKEN" not in screen


def test_retrying_a_delivery_that_has_arrived_says_so_where_it_began(world, receivers):
    app = receivers.subscribe("400")
    world.post()
    world.wait(SECOND)
    receivers.instead["400"] = "200"
    world.ok("POST", f"/api/apps/{app.id}/deliveries/retry")
    world.wait(SECOND)
    headers = sign_in(world) | {"origin": world.url}
    late = submit(world, "/deliveries/1/retry", headers, back="/deliveries")
    assert late.headers["location"].startswith("/deliveries?")
    assert notice(world, late, headers).startswith("Delivery 1 has arrived since")


def test_no_request_compiles_a_template(world, monkeypatch):
    monkeypatch.setattr("jinja2.Environment.compile", None)
    world.post()
    for path in ("/", "/status", "/apps", "/people", "/deliveries", "/sources", "/events/1"):
        assert world.call("GET", path).status_code == 200
