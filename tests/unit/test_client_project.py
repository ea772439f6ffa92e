"""A Worker's folder: its settings, its secrets and its mistakes."""

import tomllib

import pytest

from relay.base.settings import NAMES, SECRETS
from relay_cli.project import address, mistakes, variables
from relay_cli.project.folder import Project
from relay_cli.target import Flags, Target
from relay_client import Misconfigured
from tests.support.workerd import ROOT

CLEAN = {"RELAY_TOKEN": "a$b", "RELAY_PUBLIC": "true"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in (*NAMES, "RELAY_URL", "SLACK_RELAY_URL", "SLACK_RELAY_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/entry.py").touch()
    own = 'RELAY_MAX_CLIENTS = 1\nSLACK_TEAM_ID = "T1"'
    (tmp_path / "wrangler.toml").write_text((ROOT / "wrangler.toml").read_text() + own)
    return Project(tmp_path)


@pytest.mark.parametrize(
    "saved",
    [
        b"RELAY_TOKEN=a$b\nRELAY_PUBLIC=true\n",
        b"\xef\xbb\xbfRELAY_TOKEN=a$b\r\nRELAY_PUBLIC=true",
        "RELAY_TOKEN=a$b\r\nRELAY_PUBLIC=true\r\n".encode("utf-16"),
        b"# a\n\nexport RELAY_TOKEN = \"a$b\"  # b\nrelay_public='true' \n",
    ],
)
def test_dev_vars_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / ".dev.vars").write_bytes(saved)
    assert variables.in_files(tmp_path) == CLEAN


@pytest.mark.parametrize("line", ["RELAY_TOKEN: secret", "RELAY_TOKEN", 'RELAY_TOKEN="secret'])
def test_a_line_that_cannot_be_read_is_named_and_not_quoted(tmp_path, line):
    (tmp_path / ".dev.vars").write_text(f"A=1\n\n{line}\n")
    with pytest.raises(Misconfigured, match=r"^Line 3 of \.dev\.vars must look like NAME=value\.$"):
        variables.in_files(tmp_path)


def test_the_environment_wins_and_then_dev_vars(project, monkeypatch):
    (project.folder / ".dev.vars").write_text("RELAY_MAX_CLIENTS=2\nRELAY_TOKEN=file")
    monkeypatch.setenv("RELAY_TOKEN", "environment")
    assert variables.read(project) == {
        "RELAY_ALLOW_PRIVATE_URLS": True,
        "SLACK_TEAM_ID": "T1",
        "RELAY_MAX_CLIENTS": "2",
        "RELAY_TOKEN": "environment",
    }


def test_secrets_are_generated_once_beside_what_is_there_and_ignored_by_git(project):
    (project.folder / ".dev.vars").write_bytes("RELAY_PUBLIC=true".encode("utf-16"))
    assert [variables.generate_missing(project)[0] for _ in range(2)] == [list(SECRETS), []]
    assert set(variables.in_files(project.folder)) == {"RELAY_PUBLIC", *SECRETS}
    assert (project.folder / ".gitignore").read_text() == ".dev.vars\n"


def test_with_one_secret_exported_the_others_are_generated(project, monkeypatch):
    monkeypatch.setenv("RELAY_TOKEN", "exported")
    variables.generate_missing(project)
    assert set(variables.in_files(project.folder)) == set(SECRETS) - {"RELAY_TOKEN"}


def test_a_secret_that_is_left_empty_stays_unset(project):
    (project.folder / ".dev.vars").write_text("RELAY_ADMIN_TOKEN=\n")
    variables.generate_missing(project)
    assert "RELAY_ADMIN_TOKEN" not in variables.read(project)


def test_dot_env_is_read_and_generating_secrets_does_not_hide_it(project):
    (project.folder / ".env").write_text("slack_team_id=T2\nRELAY_TOKEN=a\n")
    (project.folder / ".env.local").write_text("RELAY_TOKEN=b\n")
    variables.generate_missing(project)
    values = variables.read(project)
    assert values["SLACK_TEAM_ID"] == "T2"
    assert values["RELAY_TOKEN"] == "b"
    assert (project.folder / ".gitignore").read_text() == ".env.local\n"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("$A-${A}", "1-1"),
        (r"a\$A", "a$A"),
        ("a$PATH", "a"),
        ("${B:-else}${A-else}", "else1"),
        ("${A:+set}${B+set}", "set"),
    ],
)
def test_dot_env_is_expanded_as_wrangler_expands_it(project, written, read):
    (project.folder / ".env").write_text(f"A=1\nRELAY_TOKEN={written}\n")
    assert variables.read(project)["RELAY_TOKEN"] == read


def test_a_virtualenv_named_dot_env_is_passed_over(project):
    (project.folder / ".env").mkdir()
    assert variables.generate_missing(project)[1].name == ".dev.vars"


def test_a_setting_in_a_dot_env_that_dev_vars_hides_is_named(project):
    (project.folder / ".dev.vars").write_text("RELAY_TOKEN=a\n")
    (project.folder / ".env").write_text("RELAY_PUBLIC=1\nRELAY_TOKEN=b\nOTHER=1\nnot a line\n")
    assert "RELAY_PUBLIC" not in variables.read(project)
    assert mistakes.hidden_by_dev_vars(project.folder) == [
        "RELAY_PUBLIC in .env is ignored, because .dev.vars exists. Move it there."
    ]


def test_a_setting_in_dot_env_alone_is_named_as_not_deployed(project):
    (project.folder / ".env").write_text("RELAY_PUBLIC=1\nRELAY_TOKEN=b\nSLACK_TEAM_ID=T1\n")
    [sentence] = mistakes.never_deployed(project.folder, project.config)
    assert sentence.startswith("RELAY_PUBLIC is in .env, which a deploy leaves out.")


@pytest.mark.parametrize(
    ("config", "where"),
    [
        ("slack_team_id = 'T1'\n[vars]", "slack_team_id is at the top"),
        ("[version_metadata]\nSLACK_TEAM_ID = 'T1'", "SLACK_TEAM_ID is under [version_metadata]"),
        ("[[migrations]]\nRELAY_PUBLIK = true", "RELAY_PUBLIK is under [migrations]"),
        ("SLAK_TEAM_ID = 'T1'", "SLAK_TEAM_ID is at the top"),
        ("[var]\nRELAY_PUBLIC = true", "RELAY_PUBLIC is under [var]"),
    ],
)
def test_a_setting_outside_vars_is_named(config, where):
    [sentence] = mistakes.outside_vars(tomllib.loads(config))
    assert sentence.startswith(where)


def test_settings_under_any_environments_vars_are_in_place(project):
    staging = {"env": {"staging": {"vars": {"RELAY_PUBLIC": True}}}}
    assert mistakes.outside_vars(project.config | staging) == []


def test_a_folders_secrets_go_to_its_own_relay_only(project, monkeypatch):
    (project.folder / ".dev.vars").write_text("RELAY_TOKEN=read\nRELAY_ADMIN_TOKEN=admin")
    with address.published(project.folder, "http://127.0.0.1:8787"):
        assert [Target.find(Flags()).token(admin=admin) for admin in (False, True)] == [
            "read",
            "admin",
        ]
        with monkeypatch.context() as trying_a_tier:
            trying_a_tier.setenv("RELAY_TOKEN", "an agent's")
            assert Target.find(Flags()).token(admin=True) == "an agent's"
        monkeypatch.setenv("SLACK_RELAY_URL", "relay.example.com")
        assert Target.find(Flags()).token(admin=True) == ""
    assert Target.find(Flags("http://127.0.0.1:8787")).token(admin=True) == ""


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ("class_name", "classname", "RELAY"),
        ("2026-12-01", "1/12/2026", "compatibility_date"),
        ('"**/*.css", ', "", "page.css"),
    ],
)
def test_a_mistake_in_wrangler_toml_is_named(project, before, after, named):
    config, served = project.folder / "wrangler.toml", project.folder / "src/relay/http/served"
    served.mkdir(parents=True)
    (served / "page.css").touch()
    config.write_text(config.read_text().replace(before, after))
    with pytest.raises(Misconfigured, match=named):
        Project(project.folder).uploaded_files()
