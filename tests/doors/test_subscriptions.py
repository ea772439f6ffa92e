import pytest

from tests.support.callers import unique

# Nothing is ever posted under these subscriptions' sources, so nothing is sent there.
URL = "https://hooks.example.com/in"


def subscribe(door, app_id, **fields):
    return door.call("POST", f"/api/apps/{app_id}/subscriptions", {"url": URL} | fields)


def listed(door, app):
    return door.get(f"/api/apps/{app.id}/subscriptions")["subscriptions"]


def test_a_repeat_returns_the_existing_subscription(door):
    app, source = door.register(), unique("quiet")
    first = subscribe(door, app.id, source=source)
    again = subscribe(door, app.id, source=source, kind=None, url="HTTPS://Hooks.Example.com/in ")
    assert (first.status_code, again.status_code) == (201, 200)
    assert [again.json()] == [first.json()] == listed(door, app)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({}, "source"),
        ({"source": "Quiet"}, "source"),
        ({"kind": "a..b"}, "kind"),
        ({"source": "slack", "kind": "reaction"}, "kind"),
        ({"source": "quiet", "url": None}, "url"),
        ({"source": "quiet", "url": "not a url"}, "url"),
        ({"source": "quiet", "id": "other"}, "id"),
    ],
)
def test_a_bad_subscription_changes_nothing(door, fields, field):
    app = door.register()
    response = subscribe(door, app.id, **fields)
    assert (response.status_code, response.json()["field"]) == (400, field)
    assert listed(door, app) == []


def test_an_app_has_at_most_twenty(door):
    app = door.register()
    statuses = [
        subscribe(door, app.id, source="quiet", kind=f"k{n}").status_code for n in (*range(21), 0)
    ]
    assert statuses == [201] * 20 + [409, 200]


def test_an_unknown_or_revoked_app_cannot_subscribe(door):
    app = door.register()
    door.ok("POST", f"/api/apps/{app.id}/revoke")
    assert subscribe(door, app.id, source="quiet").status_code == 409
    assert subscribe(door, "nobody", source="quiet").status_code == 404
    assert door.call("GET", "/api/deliveries?app=nobody").json()["field"] == "app"


def test_one_app_cannot_reach_anothers_subscription(door):
    owner, other = door.register(), door.register()
    made = subscribe(door, owner.id, source="quiet").json()
    assert listed(door, other) == []
    assert (
        door.call("DELETE", f"/api/apps/{other.id}/subscriptions/{made['id']}").status_code == 404
    )
    assert (
        door.call("DELETE", f"/api/apps/{owner.id}/subscriptions/{made['id']}").status_code == 204
    )
    assert listed(door, owner) == []
