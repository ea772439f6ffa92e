import pytest

from relay.base.errors import NotConfigured
from relay.base.setting_values import Public, Rate
from relay.base.settings import NAMES, Settings
from relay.base.settings import SECRETS as SECRET_NAMES
from relay.base.times import DAY, HOUR
from tests.support.callers import SECRETS, an_event, envelope
from tests.support.forms import sign_in
from tests.support.world import World


@pytest.mark.parametrize(
    ("name", "given", "attribute", "value"),
    [
        ("RELAY_TOKEN", " pasted\r\n", "token", "pasted"),
        ("RELAY_TOKEN", 12345, "token", "12345"),
        ("RELAY_PUBLIC", True, "public", Public(True, frozenset())),
        ("RELAY_PUBLIC", " TRUE ", "public", Public(True, frozenset())),
        ("RELAY_PUBLIC", "False", "public", Public(False, frozenset())),
        ("RELAY_PUBLIC", "", "public", Public(False, frozenset())),
        ("RELAY_PUBLIC", ["Shop", "gh"], "public", Public(False, frozenset(["shop", "gh"]))),
        ("RELAY_PUBLIC", "source:tree, ops", "public", Public(False, frozenset(["tree", "ops"]))),
        ("RELAY_SLACK_BELLS", "Messages, edit", "slack_bells", {"message", "edit"}),
        ("RELAY_RETENTION_SEC", 60, "retention_sec", 60),
        ("RELAY_DAILY_ROWS", 0, "daily_rows", 0),
        ("SLACK_TEAM_ID", "t0123 ", "slack_team_id", "T0123"),
        ("slack_team_id", "T0123", "slack_team_id", "T0123"),
        ("Relay-Slack-Live", True, "slack_live", True),
        ("RELAY_WRITE_RATE", "5, 0.5", "write_rate", Rate(5, 0.5)),
        ("RELAY_RETRY_SCHEDULE", [0.5, 60], "retry_waits", (500, 60_000)),
    ],
)
def test_values_are_read_as_people_write_them(name, given, attribute, value):
    settings = Settings({name: given})
    assert (getattr(settings, attribute), settings.problems) == (value, {})


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("SLACK_TEAMID", "SLACK_TEAM_ID"),
        ("slack_team", "SLACK_TEAM_ID"),
        ("RELAY_RETENTION", "RELAY_RETENTION_SEC"),
        ("RELAY_PUBLC", "RELAY_PUBLIC"),
    ],
)
def test_a_misspelt_setting_is_named(given, meant):
    assert Settings({given: "1"}).problems == {
        given: f"{given} is not a setting. Did you mean {meant}?"
    }


def test_another_programs_variables_are_let_be():
    names = "RELAY RELAY_URL RELAY_APP RELAY_KEY SLACK_BOT_TOKEN SLACK_RELAY_TOKEN SLACK_APP_ID DB"
    assert Settings(dict.fromkeys(names.split(), "1")).problems == {}


def test_of_two_spellings_the_documented_one_counts_and_the_other_is_named():
    settings = Settings({"RELAY_PUBLIC": False, "relay_public": True})
    assert (bool(settings.public), list(settings.problems)) == (False, ["relay_public"])


def endpoints_of(world):
    app = world.register()
    subscription = {"source": "quiet", "url": "https://hooks.example.com"}
    return {
        "slack": lambda: world.slack(envelope()),
        "bells": lambda: world.call("GET", "/stream"),
        "events": lambda: world.call("GET", "/events"),
        "anon": lambda: world.call("GET", "/api/events", by=None),
        "read": lambda: world.call("GET", "/api/events"),
        "post": lambda: world.call("POST", "/api/events", an_event()),
        "subscribe": lambda: world.call("POST", f"/api/apps/{app.id}/subscriptions", subscription),
    }


@pytest.mark.parametrize(
    ("name", "given", "disabled"),
    [
        ("SLACK_TEAM_ID", "my workspace", "slack"),
        ("RELAY_PUBLIC", "maybe?", "anon"),
        ("RELAY_SLACK_BELLS", "pins", "slack"),
        ("RELAY_RETENTION_SEC", "1h", "slack bells"),
        ("RELAY_MAX_CLIENTS", -1, "bells events"),
        ("RELAY_DAILY_ROWS", "60,000", ""),
        ("RELAY_DAILY_READS", "lots", ""),
        ("RELAY_MAX_BYTES", "1 GB", ""),
        ("RELAY_PUBLIC", "flase", "anon"),
        ("RELAY_WRITE_RATE", "20", ""),
        ("RELAY_READ_RATE", "1,0", ""),
        ("RELAY_RETRY_SCHEDULE", "5;10", "subscribe"),
        ("RELAY_ALLOW_PRIVATE_URLS", "sure", "subscribe"),
    ],
)
def test_an_unreadable_value_disables_only_its_endpoints_and_is_named(world, name, given, disabled):
    endpoints = endpoints_of(world)
    world.ring()
    world.configure(**{name: given})
    answers = {endpoint: knock() for endpoint, knock in endpoints.items()}
    refused = {
        endpoint: answer for endpoint, answer in answers.items() if answer.status_code == 503
    }
    assert set(refused) == set(disabled.split())
    assert all(name in answer.json()["message"] for answer in refused.values())
    health = world.get("/health")
    assert (health["ok"], list(health["problems"])) == (False, [name])
    world.wait(DAY)
    assert world.alarms_run <= DAY // HOUR


@pytest.mark.parametrize("typed", ["flase", "ture", "Tru", "fals", "falsee", "yse", "ture,gh"])
def test_a_near_miss_of_a_flag_makes_nothing_public(typed):
    settings = Settings({"RELAY_PUBLIC": typed})
    with pytest.raises(NotConfigured, match="looks like a misspelt flag"):
        bool(settings.public)


@pytest.mark.parametrize("name", sorted({*NAMES} - {*SECRET_NAMES, "RELAY_ACCESS_AUDIENCE"}))
def test_whatever_is_unreadable_an_admin_signs_in_and_status_says_what_follows(world, name):
    world.configure(**{name: "1,000 ?"})
    assert "Token" in world.call("GET", "/", by=None).text
    status = world.call("GET", "/status", by=None, headers=sign_in(world))
    assert status.status_code == 200
    assert f"{name} must be" in status.text
    assert "Until it is, " in status.text


def test_an_unreadable_rate_limit_is_not_lifted(world):
    world.configure(RELAY_WRITE_RATE="plenty")
    answers = [world.call("POST", "/api/events", an_event()).status_code for _ in range(21)]
    assert answers == [201] * 20 + [429]


def test_an_unreadable_budget_is_the_default_one(world):
    world.configure(RELAY_DAILY_ROWS="60,000")
    assert world.get("/health")["daily_rows"]["limit"] == 70_000


def test_without_secrets_every_endpoint_is_disabled():
    world = World(**dict.fromkeys(SECRETS, " "))
    refusal = world.call("POST", "/slack/events", {}, by=None)
    assert (refusal.status_code, "SLACK_SIGNING_SECRET" in refusal.text) == (503, True)
    for header in ("Bearer", "Bearer ", "Bearer None", ""):
        assert (
            world.call("GET", "/health", by=None, headers={"authorization": header}).status_code
            == 401
        )


def test_apps_need_the_identity_key(world):
    app, token = world.register(), world.person("user")["token"]
    world.configure(RELAY_IDENTITY_KEY=None)
    for refusal in (
        world.call("POST", "/api/apps", {"id": "a"}),
        world.call("GET", "/api/me", by=app),
    ):
        assert (refusal.status_code, "RELAY_IDENTITY_KEY" in refusal.text) == (503, True)
    assert world.call("GET", "/api/me", by=token).status_code == 401
    assert world.get("/health")["doors"] == {"slack": True, "admin": True, "apps": False}
    assert list(world.get("/health")["problems"]) == ["RELAY_IDENTITY_KEY"]


def test_a_relay_without_apps_or_people_needs_no_identity_key():
    assert World(RELAY_IDENTITY_KEY=None).get("/health")["ok"]


def test_the_read_token_never_makes_an_admin():
    world = World(RELAY_ADMIN_TOKEN=SECRETS["RELAY_TOKEN"])
    assert world.get("/api/me")["tier"] == "user"
    assert list(world.get("/health")["problems"]) == ["RELAY_ADMIN_TOKEN"]
