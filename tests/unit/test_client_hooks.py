"""`relay hooks add` and `remove`, in a folder's files and through wrangler."""

import io
import json
import os
import sys

import pytest

from relay.base.setting_values import HOOK_SCHEMES
from relay.base.settings import Settings
from relay_cli.project import address, mistakes, runtime, variables
from relay_cli.project.folder import Project
from tests.support.senders import STANDARD_SECRET
from tests.support.stand_ins import http_server, in_process
from tests.support.workerd import ROOT

URL = "https://relay.example.com"
# Keeps its secrets in a file, and notes its arguments.
WRANGLER = f"""#!{sys.executable} -S
import json, pathlib, sys
print(*sys.argv[1:], file=open("calls", "a"))
kept = pathlib.Path("cloudflare.json")
secrets = json.loads(kept.read_text())
match sys.argv[2:]:
    case ["list", *_]:
        print("A notice [1]", json.dumps([dict(name=name) for name in secrets]), sep="\\n")
    case ["put", name]:
        secrets[name] = sys.stdin.read()
    case ["delete", name]:
        del secrets[name]
kept.write_text(json.dumps(secrets))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/entry.py").touch()
    (tmp_path / "wrangler.toml").write_bytes((ROOT / "wrangler.toml").read_bytes())
    return tmp_path


@pytest.fixture
def hooks(folder, capsys, monkeypatch):
    def hooks(*arguments, stdin=b"", status=0, **env):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        done = in_process(capsys, "hooks", *arguments, **env)
        assert done.status == status, done.stderr
        return done

    return hooks


@pytest.fixture
def cloudflare(folder):
    (folder / "node_modules/.bin").mkdir(parents=True)
    (wrangler := folder / "node_modules/.bin/wrangler").write_text(WRANGLER)
    wrangler.chmod(0o700)
    (kept := folder / "cloudflare.json").write_text("{}")
    return kept


def local_hooks(folder):
    return Settings(variables.in_files(folder)).hooks


@pytest.mark.parametrize("scheme", HOOK_SCHEMES)
def test_each_scheme_is_added_with_its_url_and_a_secret_made_or_read(hooks, folder, scheme):
    arguments = ("add", " My_Hook", "--verify", scheme.title(), "--local")
    arguments += ("--header", "X-Sig") if scheme == "hmac" else ()
    done = hooks(*arguments, stdin=STANDARD_SECRET.encode())
    hook = local_hooks(folder)["my-hook"]
    assert hook.scheme == scheme
    assert "http://127.0.0.1:8787/hooks/my-hook\n" in done.stdout
    assert "Restart `relay dev`" in done.stderr
    if scheme in ("github", "gitlab", "bitbucket", "hmac", "token"):
        assert hook.secret in done.stdout
    else:
        assert hook.secret == STANDARD_SECRET
    assert STANDARD_SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize("file", [".dev.vars", ".env"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_own_secret_is_kept_whole_however_it_was_saved(hooks, folder, file, encoding):
    (folder / file).write_text("A=1")
    secret = 'a b #c $A "d":e'
    options = ("--verify", "github", "--local", "--own-secret")
    hooks("add", "gh", *options, stdin=f" {secret}\r\n".encode(encoding))
    assert local_hooks(folder)["gh"].secret == secret


@pytest.mark.parametrize("header", ["x-sig", " X-Sig: "])
def test_an_hmac_hook_is_added_with_its_header(hooks, folder, header):
    options = ("--verify", "hmac", "--header", header, "--local", "--own-secret", "--json")
    assert json.loads(hooks("add", "a", *options, stdin=b"b:c\n").stdout)["header"] == "x-sig"
    assert (folder / ".dev.vars").read_text() == "RELAY_HOOK_A=hmac:x-sig:b:c\n"


def test_a_stopped_relays_last_port_is_shown_and_is_sent_no_token(hooks, folder):
    with http_server(None) as stranger:
        with address.published(folder, stranger.url):
            pass
        done = hooks("add", "gh", "--verify", "github", "--local", RELAY_ADMIN_TOKEN="admin")
    assert f"{stranger.url}/hooks/gh\n" in done.stdout
    assert "is not running here" in done.stderr
    assert stranger.received == []


def test_an_id_that_the_relay_says_is_taken_is_refused_and_nothing_is_set(hooks, folder):
    taken = {"id": "shop", "scheme": None, "problem": "An app has the id shop."}
    with http_server((200, taken, {})) as relay, address.published(folder, relay.url):
        done = hooks(
            "add", "shop", "--verify", "github", "--local", status=2, RELAY_ADMIN_TOKEN="a"
        )
    assert "An app has the id shop. Nothing was changed." in done.stderr
    assert not local_hooks(folder)


def test_a_local_secret_is_private_and_ignored_by_git(hooks, folder):
    hooks("add", "gh", "--verify", "github", "--local")
    assert (folder / ".dev.vars").stat().st_mode & 0o077 == 0
    assert (folder / ".gitignore").read_text() == ".dev.vars\n"


def test_a_hook_is_replaced_only_when_asked(hooks, folder):
    (folder / ".dev.vars").write_text("relay_hook_gh=github:old\n")
    arguments = ("add", "gh", "--verify", "github", "--local", "--json")
    assert "--replace" in hooks(*arguments, status=1).stderr
    assert local_hooks(folder)["gh"].secret == "old"
    secret = json.loads(hooks(*arguments, "--replace").stdout)["secret"]
    assert (folder / ".dev.vars").read_text() == f"RELAY_HOOK_GH=github:{secret}\n"


def test_removing_takes_both_secrets_and_leaves_the_other_lines(hooks, folder):
    others = b"# mine\r\nRELAY_HOOK_GH_2=token:a\r\n"
    hook = b"RELAY_HOOK_GH='github:a'\r\nexport RELAY_HOOK_GH_PREVIOUS=b\r\n"
    (folder / ".dev.vars").write_bytes(others + hook + b"A=1")
    hooks("remove", "gh", "--local")
    assert (folder / ".dev.vars").read_bytes() == others + b"A=1"
    assert "is not set" in hooks("remove", "gh", "--local", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "stdin", "words"),
    [
        (["gh", "--verify", "gitea", "--local"], b"", "--verify must be one of github, "),
        (["a.b", "--verify", "github", "--local"], b"", "lowercase letters, digits and hyphens"),
        (["admin", "--verify", "github", "--local"], b"", "is reserved"),
        (["gh-previous", "--verify", "github", "--local"], b"", "cannot end in `previous`"),
        (["pay", "--verify", "stripe", "--local"], b"\n", "No secret was given"),
        (["pay", "--verify", "stripe", "--local"], b"a\nb", "one line"),
        (["pay", "--verify", "stripe", "--local"], b"it's", "Export RELAY_HOOK_PAY"),
        (["svix", "--verify", "standard", "--local"], b"short", "whsec_ and base64"),
        (["a", "--verify", "hmac", "--local"], b"", "as in --header X-Signature"),
        (["a", "--verify", "hmac", "--header", "X-Sig: abc", "--local"], b"", "a header's name"),
        (["a", "--verify", "hmac", "--header", "", "--local"], b"", "a header's name"),
        (["a", "--verify", "hmac", "--header", "Host", "--local"], b"", "other than host"),
        (
            ["a", "--verify", "github", "--header", "X-Sig", "--local"],
            b"",
            "only for --verify hmac",
        ),
        (["gh", "--verify", "github"], b"", "--url or RELAY_URL"),
        (["gh", "--verify", "github", "--url", "localhost:8787"], b"", "add --local"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(hooks, folder, arguments, stdin, words):
    assert words in hooks("add", *arguments, stdin=stdin, status=2).stderr
    assert not (folder / ".dev.vars").exists()


def test_wrangler_gets_the_secret_on_stdin_and_never_as_an_argument(hooks, folder, cloudflare):
    made = json.loads(hooks("add", "gh", "--verify", "github", "--json", RELAY_URL=URL).stdout)
    assert made["url"] == f"{URL}/hooks/gh"
    assert json.loads(cloudflare.read_text()) == {"RELAY_HOOK_GH": f"github:{made['secret']}"}
    assert made["secret"] not in (folder / "calls").read_text()


def test_a_deployed_hook_is_not_overwritten(hooks, cloudflare):
    cloudflare.write_text(before := '{"RELAY_HOOK_GH": "github:old"}')
    hooks("add", "gh", "--verify", "github", "--url", URL, status=1)
    assert cloudflare.read_text() == before


def test_a_deployed_hook_is_removed_with_its_previous_secret(hooks, cloudflare):
    cloudflare.write_text('{"RELAY_HOOK_GH": "", "RELAY_HOOK_GH_PREVIOUS": "", "RELAY_TOKEN": ""}')
    hooks("remove", "gh")
    assert json.loads(cloudflare.read_text()) == {"RELAY_TOKEN": ""}


def test_when_wrangler_fails_no_secret_is_printed(hooks, cloudflare):
    cloudflare.unlink()
    done = hooks("add", "gh", "--verify", "github", "--url", URL, status=1)
    assert "wrangler login" in done.stderr
    assert done.stdout == ""


def test_without_wrangler_it_says_to_install_it(hooks, folder):
    assert "npm install" in hooks("remove", "gh", status=2, PATH=str(folder)).stderr


@pytest.mark.slow
def test_the_real_wrangler_sends_the_secret_to_cloudflares_api(hooks, folder):
    tools = runtime.installed(ROOT / "package.json", "wrangler")
    (folder / "node_modules").symlink_to(tools / "node_modules")
    listing = {"success": True, "result": [{"name": "RELAY_TOKEN", "type": "secret_text"}]}
    with http_server((200, listing, {})) as api:
        api.RequestHandlerClass.do_PUT = api.RequestHandlerClass.do_GET
        offline = {name: "" for name in os.environ if name.lower().endswith("_proxy")} | {
            "CLOUDFLARE_API_BASE_URL": api.url,
            "CLOUDFLARE_API_TOKEN": "made-up",
            "CLOUDFLARE_ACCOUNT_ID": "made-up",
            "WRANGLER_SEND_METRICS": "false",
            "WRANGLER_HIDE_BANNER": "true",
            "WRANGLER_NO_SKILLS_UPDATE_PROMPTS": "true",
            "XDG_CONFIG_HOME": str(folder),
        }
        hooks("add", "pay", "--verify", "stripe", "--url", URL, stdin=b"whsec_a\n", **offline)
    sent = api.received[-1].frame
    assert sent == {"name": "RELAY_HOOK_PAY", "text": "stripe:whsec_a", "type": "secret_text"}


def test_relay_dev_takes_hooks_from_the_environment_and_then_the_files(folder, monkeypatch):
    (folder / ".dev.vars").write_text("relay_hook_a=token:file\nRELAY_HOOK_B=token:file\n")
    monkeypatch.setenv("RELAY_HOOK_A", "token:environment")
    settings = Settings(variables.read(Project(folder)))
    assert [settings.hooks[name].secret for name in "ab"] == ["environment", "file"]
    assert settings.problems == {}


def test_a_hook_in_a_dot_env_that_dev_vars_hides_is_named(folder):
    (folder / ".dev.vars").touch()
    (folder / ".env").write_text("RELAY_HOOK_GH=github:a\n")
    [sentence] = mistakes.hidden_by_dev_vars(folder)
    assert sentence.startswith("RELAY_HOOK_GH in .env is ignored")


def test_a_hooks_secret_is_kept_out_of_vars(folder):
    (folder / ".env").write_text("RELAY_HOOK_GH=github:a\n")
    assert mistakes.never_deployed(folder, {}) == []
    [sentence] = mistakes.hooks_among_vars({"vars": {"RELAY_HOOK_GH": "a", "RELAY_PUBLIC": True}})
    assert sentence.startswith("RELAY_HOOK_GH is under [vars]")
