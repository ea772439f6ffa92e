import json

import pytest
import yaml

from tests.support.stand_ins import in_process

RELAY = "https://relay.example.com"
URL = f"{RELAY}/slack/events"
SOCKET_MODE = """\
display_information:
  name: Café bot
  background_color: "#2c2d30"
features:
  bot_user:
    display_name: cafe
    always_online: true
  shortcuts:
    - {name: Order, type: global, callback_id: order, description: Order a coffee}
  slash_commands:
    - command: /order
      description: Order a coffee
      should_escape: false
oauth_config:
  scopes:
    user: [search:read]
    bot: [app_mentions:read, chat:write, commands]
settings:
  event_subscriptions:
    bot_events: [app_home_opened, app_mention]
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
"""


@pytest.fixture
def run(capsys, tmp_path):
    def run(*options, file=None, url=RELAY):
        if file is not None:
            (path := tmp_path / "app").write_bytes(file.encode() if isinstance(file, str) else file)
            options += ("--from", path)
        return in_process(capsys, "manifest", *options, *(("--url", url) if url else ()))

    return run


@pytest.fixture
def made(run):
    return lambda *options, **more: json.loads(run(*options, **more).stdout)


def events(app):
    return app["settings"]["event_subscriptions"]["bot_events"]


def scopes(app):
    return app["oauth_config"]["scopes"]["bot"]


def test_moving_changes_only_socket_mode_the_urls_and_the_missing_scopes(made):
    expected = yaml.safe_load(SOCKET_MODE)
    settings = expected["settings"]
    settings["socket_mode_enabled"] = False
    settings["event_subscriptions"]["request_url"] = URL
    settings["interactivity"] |= {"request_url": URL, "message_menu_options_url": URL}
    expected["features"]["slash_commands"][0]["url"] = URL
    for prefix in ("channels", "groups", "mpim"):
        scopes(expected).extend([f"{prefix}:history", f"{prefix}:read"])
    assert made(file=SOCKET_MODE) == expected


def test_moving_a_second_time_changes_nothing(run):
    options = ("--bells", "edit,reaction", "--command", "/order", "--command", "/pay")
    once = run(*options, file=SOCKET_MODE).stdout
    assert run(*options, file=once).stdout == once


@pytest.mark.parametrize(
    "words",
    [
        "reinstall the app, which now needs channels:history, channels:read",
        'RelayHandler(app, events=["app_mention"]).start()',
        "relay forward localhost:3000/slack/events --slack --hear app_mention\n",
        'RELAY_SLACK_LIVE = "true"',
        "live only, and are lost while the app is off: app_home_opened.",
    ],
)
def test_moving_says_what_is_left_to_do(run, words):
    assert words in run(file=SOCKET_MODE).stderr


def subscribed(**subscriptions):
    settings = {"event_subscriptions": subscriptions}
    return json.dumps({"display_information": {"name": "My App"}, "settings": settings})


@pytest.mark.parametrize(
    ("subscriptions", "bells"),
    [
        ({"bot_events": ["reaction_added"]}, "reaction"),
        ({"user_events": ["reaction_removed"]}, "reaction"),
        ({"bot_events": ["app_mention", "reaction_added"]}, "message,edit,reaction"),
        ({"bot_events": ["message.im"]}, "message,edit,delete"),
    ],
)
def test_the_bells_are_worked_out_from_the_manifest(run, subscriptions, bells):
    done = run(file=subscribed(**subscriptions))
    assert f'RELAY_SLACK_BELLS = "{bells}"' in done.stderr
    assert json.loads(done.stdout)["settings"]["event_subscriptions"] == subscriptions | {
        "request_url": URL
    }


def test_bells_that_are_named_win_and_the_rest_is_said_to_be_live_only(run):
    said = run("--bells", "message", file=subscribed(bot_events=["message.im", "reaction_added"]))
    assert "RELAY_SLACK_BELLS" not in said.stderr
    assert "lost while the app is off: reaction_added." in said.stderr


@pytest.mark.parametrize(
    "subscriptions",
    [
        {"user_events": ["user_status_changed"]},
        {"metadata_subscriptions": [{"app_id": "*", "event_type": "task_added"}]},
    ],
)
def test_other_kinds_of_subscription_need_the_live_setting_too(run, subscriptions):
    assert 'RELAY_SLACK_LIVE = "true"' in run(file=subscribed(**subscriptions)).stderr


@pytest.mark.parametrize(
    ("name", "bots"), [("Café Order Bot!", "cafe-order-bot"), ("v1.2_x", "v1.2_x"), ("注文", "bot")]
)
def test_a_bots_name_has_only_what_slack_allows(made, name, bots):
    app = made("--name", name)
    assert app["display_information"]["name"] == name
    assert app["features"]["bot_user"]["display_name"] == bots


def test_a_bot_that_moving_adds_gets_such_a_name_too(made):
    app = made(file=subscribed(bot_events=["app_mention"]))
    assert app["features"]["bot_user"]["display_name"] == "my-app"


def test_a_mention_only_app_is_not_subscribed_to_every_message_for_its_reactions(made):
    app = made("--bells", "message,reaction", file=SOCKET_MODE)
    assert events(app) == ["app_home_opened", "app_mention", "reaction_added", "reaction_removed"]


def test_edits_need_the_message_events(made):
    assert "message.channels" in events(made("--bells", "edit", file=SOCKET_MODE))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", [SOCKET_MODE, "\n" + json.dumps(yaml.safe_load(SOCKET_MODE), indent="\t")], ids=len
)
def test_a_manifest_is_read_however_it_was_saved(made, text, encoding):
    assert made(file=text.replace("\n", "\r\n").encode(encoding)) == made(file=SOCKET_MODE)


def test_an_empty_section_is_filled(made):
    app = made("--command", "pay", file="display_information: {name: a}\nfeatures:\nsettings:\n")
    assert app["features"]["bot_user"] == {"display_name": "a"}


def test_a_new_app_gets_what_its_options_need(made):
    app = made("--bells", "Message, REACTION", "--command", "Deploy", "--interactive")
    assert {"app_mention", "message.im", "reaction_removed"} <= set(events(app))
    assert {"commands", "reactions:read"} <= set(scopes(app))
    assert app["features"]["slash_commands"][0]["command"] == "/deploy"
    assert app["settings"]["interactivity"]["request_url"] == URL


def test_the_relays_setting_for_the_bells_is_given(run):
    assert 'RELAY_SLACK_BELLS = "message,edit"' in run("--bells", "edit,message").stderr


def test_a_plain_app_needs_no_setting(run):
    assert "RELAY_SLACK" not in run().stderr


def test_without_a_url_it_has_the_scopes_but_nothing_that_needs_one(run):
    printed = run("--command", "/pay", "--interactive", url=None).stdout
    assert "commands" in scopes(json.loads(printed))
    assert "url" not in printed


@pytest.mark.parametrize(
    ("options", "more", "words"),
    [
        (["--bells", "edits"], {}, "--bells cannot have edits. It takes message, edit"),
        (["--command", "/" + "a" * 32], {}, "at most 31 characters"),
        (["--command", "/pay now"], {}, "one word"),
        (["--name", "a"], {"file": SOCKET_MODE}, "keeps its name"),
        ([], {"file": SOCKET_MODE, "url": None}, "Give that as --url"),
        ([], {"file": ""}, "has no display_information"),
        ([], {"file": '{"display_information":\n,}'}, "is not JSON (Expecting value at line 2"),
        ([], {"file": "a:\n\tb: c"}, "at line 2"),
        ([], {"file": "a: &a [*a]"}, "is not YAML"),
        ([], {"file": SOCKET_MODE.encode("cp1252")}, "is not UTF-8"),
        (
            [],
            {"file": "display_information: {name: a}\nsettings: []"},
            "settings must be a section",
        ),
        ([], {"file": SOCKET_MODE.replace("commands]", "[]]")}, "scopes.bot must be a name"),
    ],
)
def test_bad_input_is_refused_with_its_cause(run, options, more, words):
    done = run(*options, **more)
    assert done.status == 2
    assert words in done.stderr
