"""An approved client over time, and under the default limits."""

import pytest

from relay.base.times import DAY, HOUR, MINUTE, SECOND
from tests.support.callers import DEFAULT_LIMITS
from tests.support.oauth import ClientSite, OAuthClient, mcp, register
from tests.support.world import World


@pytest.fixture
def world():
    return World(**DEFAULT_LIMITS)


@pytest.fixture
def client(world):
    return OAuthClient(world)


def why(response):
    assert response.json()["error"] == "invalid_grant"
    return response.json()["error_description"]


def test_a_code_lasts_a_minute(world):
    prompt, late = OAuthClient(world), OAuthClient(world)
    codes = prompt.code(), late.code()
    world.wait(MINUTE - 1)
    assert prompt.redeem(codes[0]).status_code == 200
    world.wait(1)
    assert why(late.redeem(codes[1])) == "That code has expired."
    assert [each["oauth"]["expired"] for each in world.get("/api/people")["people"]] == [
        True,
        False,
    ]
    assert world.call("GET", "/people").text.count("whose connection has expired") == 1


def test_an_access_token_lasts_an_hour_also_past_an_early_refresh(world, client):
    first = client.connect()
    world.wait(HOUR - 1)
    second = client.refresh(first).json()
    assert mcp(world, first["access_token"]).status_code == 200
    world.wait(1)
    expired = mcp(world, first["access_token"])
    assert expired.status_code == 401
    assert "resource_metadata" in expired.headers["www-authenticate"]
    assert mcp(world, second["access_token"]).status_code == 200


def test_a_lost_answer_can_be_asked_for_again_for_a_minute(world, client):
    first = client.connect()
    world.wait(HOUR)
    lost = client.refresh(first).json()
    world.evict()
    world.wait(MINUTE - SECOND)
    assert client.refresh(first).json() == lost | {"expires_in": 3600 - 59}
    world.wait(SECOND)
    assert "was used before" in why(client.refresh(first))
    assert "has ended" in why(client.refresh(lost))


def test_a_connection_lasts_while_it_is_used_and_ends_after_90_days_without(world, client):
    tokens = client.connect()
    for _ in range(3):
        world.wait(90 * DAY - 1)
        tokens = client.refresh(tokens).raise_for_status().json()
    [person] = world.get("/api/people")["people"]
    assert person["oauth"]["expires_at"] == "2027-12-25T08:59:59.997Z"
    world.wait(90 * DAY)
    assert why(client.refresh(tokens)) == "That refresh_token has expired."


def test_a_refresh_writes_one_row_and_no_token_is_stored(world, client):
    code = client.code()
    first = client.redeem(code).json()
    before = world.rows_written
    second = client.refresh(first).json()
    assert world.rows_written - before == 1
    stored = "".join(world.db.connection.iterdump())
    for token in (
        code,
        *(each[name] for each in (first, second) for name in each if "_token" in name),
    ):
        assert token.rpartition(".")[2] not in stored


def refresh_until_refused(world, client, tokens, every):
    while (answer := client.refresh(tokens)).status_code == 200:
        tokens = answer.json()
        world.wait(every)
    assert answer.status_code == 429
    return tokens, answer.json()["message"]


def test_refreshes_have_a_rate_limit_apart_from_tool_calls(world, client):
    tokens = client.connect()
    while mcp(world, tokens["access_token"]).status_code == 200:
        pass
    latest, message = refresh_until_refused(world, client, tokens, every=0)
    assert latest != tokens
    assert "RELAY_READ_RATE" in message


def test_on_a_spent_day_a_client_still_refreshes_hourly_beside_one_that_loops(world, client):
    looping = OAuthClient(world)
    tokens, of_looping = client.connect(), looping.connect()
    world.spend("admin", written=71_000)
    before = world.rows_written
    of_looping, message = refresh_until_refused(world, looping, of_looping, every=SECOND)
    assert "RELAY_DAILY_ROWS" in message
    assert world.rows_written - before < 150
    for _ in range(24):
        tokens = client.refresh(tokens).raise_for_status().json()
        world.wait(HOUR)
    assert looping.refresh(of_looping).status_code == 200, "it was held back, and not cut off"


def test_a_failed_write_leaves_the_refresh_token_good(world, client):
    tokens = client.connect()
    world.db.fail_on = "UPDATE holders"
    assert client.refresh(tokens).status_code == 503
    world.db.fail_on = None
    world.wait(HOUR)
    assert client.refresh(tokens).status_code == 200


def test_tokens_work_only_at_the_address_that_issued_them(world, client):
    tokens = client.connect()
    world.http.base_url = world.url = "https://other.relay.test"
    assert mcp(world, tokens["access_token"]).status_code == 401
    assert "did not issue" in why(client.refresh(tokens))


def test_a_reset_of_storage_revives_no_token(world, client):
    tokens = client.connect()
    client.api = reset = World(seed=1)
    OAuthClient(reset, client.id).connect(id=client.person)
    assert mcp(reset, tokens["access_token"]).status_code == 401
    assert "has ended" in why(client.refresh(tokens))


def test_the_guard_stands_before_a_metadata_document(world):
    with ClientSite() as site:
        for url in (site.publish(), site.publish().replace("http:", "https:")):
            assert "A client_id that is a URL must" in OAuthClient(world, url).screen().text
        assert site.received == []


@pytest.mark.parametrize("unset", ["RELAY_IDENTITY_KEY", "RELAY_ADMIN_TOKEN"])
def test_without_an_identity_key_or_an_admin_nothing_is_advertised(world, client, unset):
    world.configure(**{unset: None})
    assert mcp(world, None).headers["www-authenticate"] == "Bearer"
    for name in ("protected-resource", "protected-resource/mcp", "authorization-server"):
        assert world.call("GET", f"/.well-known/oauth-{name}", by=None).status_code == 404
    assert register(world).status_code == 404
    assert client.screen({}).status_code == 404
    assert client.redeem("rlyo_made.up").status_code == 404
