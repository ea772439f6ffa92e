import pytest

from tests.support.callers import unique

# Nothing is ever posted under these subscriptions' sources, so nothing is sent there.
URL = "https://hooks.example.com/in"


def subscribe(api, app_id, **fields):
    return api.call("POST", f"/api/apps/{app_id}/subscriptions", {"url": URL} | fields)


def listed(api, app):
    return api.get(f"/api/apps/{app.id}/subscriptions")["subscriptions"]


def test_a_repeat_returns_the_existing_subscription(api):
    app, source = api.register(), unique("quiet")
    first = subscribe(api, app.id, source=source)
    again = subscribe(api, app.id, source=source, kind=None, url="HTTPS://Hooks.Example.com/in ")
    assert (first.status_code, again.status_code) == (201, 200)
    assert [again.json()] == [first.json()] == listed(api, app)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({}, "source"),
        ({"source": "Quiet"}, "source"),
        ({"kind": "a..b"}, "kind"),
        ({"source": "slack", "kind": "pin"}, "kind"),
        ({"source": "quiet", "url": None}, "url"),
        ({"source": "quiet", "url": "not a url"}, "url"),
        ({"source": "quiet", "id": "other"}, "id"),
    ],
)
def test_a_bad_subscription_changes_nothing(api, fields, field):
    app = api.register()
    response = subscribe(api, app.id, **fields)
    assert (response.status_code, response.json()["field"]) == (400, field)
    assert listed(api, app) == []


def test_an_app_has_at_most_twenty(api):
    app = api.register()
    statuses = [
        subscribe(api, app.id, source="quiet", kind=f"k{n}").status_code for n in (*range(21), 0)
    ]
    assert statuses == [201] * 20 + [409, 200]


def test_an_unknown_or_revoked_app_cannot_subscribe(api):
    app = api.register()
    api.ok("POST", f"/api/apps/{app.id}/revoke")
    assert subscribe(api, app.id, source="quiet").status_code == 409
    assert subscribe(api, "nobody", source="quiet").status_code == 404
    assert api.call("GET", "/api/deliveries?app=nobody").json()["field"] == "app"


def test_one_app_cannot_reach_anothers_subscription(api):
    owner, other = api.register(), api.register()
    made = subscribe(api, owner.id, source="quiet").json()
    assert listed(api, other) == []
    assert api.call("DELETE", f"/api/apps/{other.id}/subscriptions/{made['id']}").status_code == 404
    assert api.call("DELETE", f"/api/apps/{owner.id}/subscriptions/{made['id']}").status_code == 204
    assert listed(api, owner) == []


def test_only_the_bodys_fields_are_listed(api):
    message = subscribe(api, api.register().id, sorce="quiet").json()["message"]
    fields = "source, kind, q, where, format, url, headers, after, since"
    assert message == f"sorce is not a field here. The fields are {fields}."
