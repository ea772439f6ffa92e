"""`relay login`, and which relay and token a command then uses."""

import io
import json
import os
import stat
import sys
from functools import partial
from itertools import product
from unittest import mock

import pytest
import typer

from relay_cli import profiles
from relay_cli.app import app
from relay_cli.profiles import Profile
from relay_cli.project import address
from relay_cli.target import Flags, Target
from relay_client import Misconfigured
from tests.support.stand_ins import KEY, http_server, in_process
from tests.support.workerd import ROOT

ME = 200, {"tier": "user", "name": "ada", "sources": None, "channels": None}, {}
HOME, WORK, DEV = "https://home.invalid", "https://work.invalid", "http://127.0.0.1:8787"
TEXT = (
    f'# Mine\n[default]\nurl = "{HOME}"\ntoken = "home"\n\n[work]\nurl = "{WORK}"\ntoken = "work"\n'
)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_CONFIG_DIR", str(tmp_path))
    for name in ("RELAY_URL", "RELAY_TOKEN", "RELAY_ADMIN_TOKEN"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(f"SLACK_{name}", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "profiles.toml"


@pytest.fixture
def run(file, capsys, monkeypatch):
    def run(*arguments, stdin=b"", **env):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return in_process(capsys, *arguments, RELAY_CONFIG_DIR=str(file.parent), **env)

    return run


def test_login_checks_and_saves_a_token_that_later_commands_use(run, file):
    with http_server(ME) as server:
        done = run("login", f"{server.url}/", stdin="s3cret\r\n".encode("utf-16"))
        me = json.loads(run("whoami", "--json").stdout)
    assert [each.headers["authorization"] for each in server.received] == ["Bearer s3cret"] * 2
    assert (me["url"], me["credential_from"]) == (server.url, "the profile default")
    assert "s3cret" not in done.stdout + done.stderr
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert run("logout").status == 0
    assert "s3cret" not in file.read_text()
    assert "No relay is named" in run("whoami").stderr


def test_a_refused_token_is_not_saved(run, file):
    with http_server((401, {"error": "unauthorized", "message": "Unknown."}, {})) as server:
        assert run("login", server.url, stdin=b"wrong").status == 1
    assert not file.exists()


def test_saving_and_forgetting_one_profile_leaves_the_others_as_they_were_written(run, file):
    file.write_bytes(TEXT.replace("[work]", "[Work]").replace("\n", "\r\n").encode("utf-8-sig"))
    file.chmod(0o644)
    with http_server(ME) as server:
        assert (
            f"replaces the one for {WORK}"
            in run("login", server.url, "--as", "WORK", stdin=b"new").stderr
        )
    assert profiles.load()["work"] == Profile("work", server.url, "new")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    run("logout", RELAY_PROFILE="work")
    assert file.read_text().strip() == TEXT.partition("\n\n")[0]


@pytest.mark.parametrize(
    ("flags", "env", "dev_runs", "url", "token"),
    [
        ({}, {}, False, HOME, "home"),
        ({}, {}, True, DEV, "dev"),
        ({}, {"RELAY_PROFILE": "Work"}, True, WORK, "work"),
        ({"profile": "default"}, {"RELAY_PROFILE": "work"}, True, HOME, "home"),
        ({"profile": "work"}, {"RELAY_TOKEN": "env"}, False, WORK, "work"),
        ({"profile": "work", "token": "flag"}, {}, False, WORK, "flag"),
        ({}, {"RELAY_PROFILE": "work", "RELAY_ADMIN_TOKEN": "env"}, False, WORK, "work"),
        ({"token": "flag"}, {"RELAY_TOKEN": "env"}, False, HOME, "flag"),
        ({"profile": "work"}, {"RELAY_URL": HOME, "RELAY_TOKEN": "env"}, False, WORK, "work"),
        ({"url": WORK}, {"RELAY_URL": HOME, "RELAY_TOKEN": "env"}, False, WORK, ""),
        ({"url": WORK}, {"RELAY_TOKEN": "env"}, False, WORK, "env"),
        ({"url": HOME}, {"RELAY_PROFILE": "work", "RELAY_TOKEN": "env"}, False, HOME, "home"),
        ({"url": "HOME.invalid/"}, {}, False, HOME, "home"),
        ({"url": WORK}, {}, False, WORK, ""),
        ({"url": "http://home.invalid"}, {}, False, "http://home.invalid", ""),
        ({"url": f"{HOME}/other"}, {}, False, f"{HOME}/other", ""),
    ],
)
def test_what_wins_and_that_a_saved_token_goes_only_to_its_own_url(
    file, monkeypatch, flags, env, dev_runs, url, token
):
    file.write_text(TEXT)
    for name in ("wrangler.toml", "src"):
        (file.parent / name).symlink_to(ROOT / name)
    (file.parent / ".dev.vars").write_text("RELAY_TOKEN=dev")
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    find = partial(Target.find, Flags(**flags))
    target = find()
    if dev_runs:
        with address.published(file.parent, DEV):
            target = find()
    assert (target.url, target.token(admin=False)) == (url, token)


def test_an_apps_key_in_the_environment_wins_over_a_saved_token(run):
    with http_server(ME) as server:
        profiles.save(Profile("default", server.url, "saved"))
        run("whoami", RELAY_APP="shop", RELAY_KEY=KEY)
    assert "authorization" not in server.received[0].headers
    assert server.received[0].headers["relay-app"] == "shop"


def test_no_secret_goes_to_a_relay_that_it_was_not_given_for(file):
    """In every combination of flags and variables. A secret's value is the URL that it is for."""
    file.write_text(TEXT.replace('"home"', f'"{HOME}"').replace('"work"', f'"{WORK}"'))
    urls, names, other = (None, HOME, WORK), (None, "default", "work"), "https://other.invalid"
    url_of, tried = {"default": HOME, "work": WORK}, 0
    for url, profile, env_url, slack_url, env_profile in product(
        (*urls, other), names, urls, urls, names
    ):
        named = env_url or slack_url or url_of.get(env_profile) or "any"
        env = {"RELAY_URL": env_url, "SLACK_RELAY_URL": slack_url, "RELAY_PROFILE": env_profile}
        env |= dict.fromkeys(("RELAY_ADMIN_TOKEN", "RELAY_KEY"), named)
        env["SLACK_RELAY_TOKEN"] = slack_url or named
        with mock.patch.dict(os.environ, {name: text or "" for name, text in env.items()}):
            try:
                target = Target.find(Flags(url, None, profile))
            except Misconfigured:
                continue
            sent = {target.token(admin=True), target.token(admin=False), *target.tokens().values()}
            sent.add(target.app_credentials()[1])
        assert target.url == (url or url_of.get(profile) or named.replace("any", HOME))
        assert sent <= {target.url, "", *([] if profile else ["any"])}, (url, profile, env)
        tried += 1
    assert tried > 200


def test_a_picked_profile_is_not_signed_for_by_an_apps_key(run):
    with http_server((201, {"id": 1}, {})) as server:
        profiles.save(Profile("work", server.url, "saved"))
        run("--profile", "work", "publish", "a", "b", RELAY_APP="shop", RELAY_KEY=KEY)
    assert server.received[0].headers["authorization"] == "Bearer saved"


@pytest.mark.parametrize(
    ("arguments", "env", "names"),
    [
        (["--profile", "work", "--url", HOME], {}, ("--url", "--profile")),
        ([], {"RELAY_PROFILE": "work", "RELAY_URL": HOME}, ("RELAY_URL", "RELAY_PROFILE")),
    ],
)
def test_two_relays_that_are_named_alike_are_a_mistake(run, file, arguments, env, names):
    file.write_text(TEXT)
    done = run("events", *arguments, **env)
    assert done.status == 2
    assert all(words in done.stderr for words in (*names, HOME, WORK))


def test_a_token_that_was_withheld_is_named(run):
    with http_server((401, {"error": "unauthorized", "message": "No."}, {})) as server:
        done = run("apps", "--url", server.url, RELAY_URL=HOME, RELAY_ADMIN_TOKEN="t")
    assert "RELAY_ADMIN_TOKEN goes with RELAY_URL, so it is not used for 127.0.0.1" in done.stderr


def test_a_profile_that_is_not_there_is_reported(run, file):
    file.write_text(TEXT)
    missing = run("whoami", "--profile", "wrok")
    assert missing.stderr == "There is no profile wrok. The profiles are default, work.\n"


def test_profiles_are_listed_without_their_tokens(run, file):
    file.write_text(TEXT)
    assert json.loads(run("profiles", "--json", RELAY_PROFILE="work").stdout)["profiles"] == [
        {"name": "default", "url": HOME, "current": False},
        {"name": "work", "url": WORK, "current": True},
    ]


CHANGES = [
    *("publish a b", "post --kind a --subject a --summary a", "ring", "hooks send gh"),
    *("events delete 1", "events prune --older-than 1d", "deliveries retry 1", "import backup"),
    "deliveries clear --app a",
    *(f"{group} {verb} a" for group in ("apps", "people") for verb in ("register", "rotate")),
    *(
        "apps revoke a",
        "people revoke a",
        "apps scope a --everything",
        "people scope a --post-only",
    ),
    *(f"subscriptions {verb} 1" for verb in ("pause", "resume", "test", "remove")),
    *("subscriptions add a b", "subscriptions edit 1 b", "subscriptions replay 1 --after 1"),
    *(f"notify {verb} 1" for verb in ("add", "pause", "resume", "test", "remove")),
    "notify edit 1 b",
    *(f"monitors {verb} a" for verb in ("add", "pause", "resume", "rotate", "remove")),
]
# These only read, or name the relay in their own words.
OTHERS = """init dev login logout whoami profiles doctor manifest health check export sources tui
wait run listen forward list get payload"""


@pytest.mark.parametrize("command", CHANGES)
def test_a_command_that_changes_something_names_the_relay_first(run, command):
    with http_server((403, {"error": "forbidden", "message": "No."}, {})) as server:
        profiles.save(Profile("default", server.url, "saved"))
        done = run(*command.split(), SLACK_SIGNING_SECRET="s", RELAY_HOOK_GH="github:s")
    host = server.url.removeprefix("http://")
    assert done.stderr.startswith(f"Relay: {host}, from the profile default.\n")


def test_no_command_is_left_out_of_that():
    tree = typer.main.get_command(app).commands
    paths = [
        f"{name} {verb}".strip() for name in tree for verb in getattr(tree[name], "commands", [""])
    ]
    left = [
        path
        for path in paths
        if path.split()[-1] not in OTHERS.split()
        and not any(f"{command} ".startswith(f"{path} ") for command in CHANGES)
    ]
    assert left == ["hooks add", "hooks remove"]  # which name the Worker or the file


def test_a_broken_file_stops_no_command_that_does_not_need_it(run, file):
    file.write_text("[")
    with http_server(ME) as server:
        assert run("whoami", RELAY_URL=server.url, RELAY_TOKEN="env").status == 0


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("url = ", "  URL=").replace('"', "'").replace("[work]", "[ Work ]").encode(),
        TEXT.replace('.invalid"', '.invalid/ " # a note').replace('"work"', '" work "').encode(),
    ],
    ids=["notepad", "powershell", "retyped", "pasted"],
)
def test_a_file_that_was_saved_another_way_reads_the_same(file, saved):
    file.write_bytes(saved)
    assert [*profiles.load().values()] == [
        Profile("default", HOME, "home"),
        Profile("work", WORK, "work"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ('"work"\n', "s3cret", 8),
        ('"work"', "“s3cret”", 8),
        ('"work"', '"s3cret é"', 8),
        ('"work"', "12345", 8),
        ('token = "work"', 'tokn = "s3cret"', 8),
        ('token = "work"', "", 6),
        (WORK, "ftp://work.invalid", 7),
        ("[work]", "[default]", 6),
        ("[work]", "[Default]", 6),
        ("[default]", "", 3),
    ],
)
def test_a_mistake_is_named_by_its_line_without_the_token(file, old, new, line):
    file.write_text(TEXT.replace(old, new))
    with pytest.raises(Misconfigured, match=rf"[Ll]ine {line}\b") as raised:
        profiles.load()
    assert "s3cret" not in str(raised.value)


def test_the_shell_completes_commands_and_profiles(run, file):
    file.write_text(TEXT)
    for typed, offered in (("relay events pr", "prune"), ("relay events --profile w", "work")):
        words = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
        assert run(_RELAY_COMPLETE="complete_bash", **words).stdout.split() == [offered]
