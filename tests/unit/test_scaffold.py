import json
import tomllib
from pathlib import Path

import pytest

from relay_cli.project import scaffold
from relay_client.errors import Misconfigured, RelayError
from tests.support.stand_ins import in_process
from tests.support.workerd import ROOT


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    scaffold.create(tmp_path / "mine", "mine", force=False)
    return tmp_path / "mine"


@pytest.mark.parametrize(
    ("folder", "given", "name"),
    [
        ("My Relay", None, "my-relay"),
        ("_Café__2.", None, "cafe-2"),
        ("x", " Bell-1 ", "bell-1"),
        ("x", "a" * 63, "a" * 63),
    ],
)
def test_the_workers_name(folder, given, name):
    assert scaffold.worker_name(Path(folder), given) == name


@pytest.mark.parametrize(
    ("folder", "given"), [("中継", None), ("a" * 64, None), ("x", "-a"), ("x", "a_b"), ("x", "")]
)
def test_an_impossible_name_is_refused(folder, given):
    with pytest.raises(Misconfigured, match="--name"):
        scaffold.worker_name(Path(folder), given)


def test_the_configuration_is_the_projects_own_but_for_the_name(folder):
    def toml(root, name):
        return tomllib.loads((root / name).read_text())

    assert toml(folder, "wrangler.toml") == toml(ROOT, "wrangler.toml") | {"name": "mine"}
    assert json.loads((folder / "package.json").read_text())["name"] == "mine"
    for_the_worker = [
        d for d in toml(ROOT, "pyproject.toml")["project"]["dependencies"] if "emscripten" not in d
    ]
    assert toml(folder, "pyproject.toml")["project"]["dependencies"] == for_the_worker
    assert ".dev.vars" in (folder / ".gitignore").read_text().split()


def test_the_secrets_are_printed_and_saved_nowhere(tmp_path, capsys):
    printed = in_process(capsys, "init", tmp_path).stdout
    secrets = dict(line.split("=") for line in printed.splitlines())
    assert list(secrets) == ["RELAY_TOKEN", "RELAY_ADMIN_TOKEN", "RELAY_IDENTITY_KEY"]
    assert len({bytes.fromhex(value) for value in secrets.values() if len(value) == 64}) == 3
    written = b"".join(contents(tmp_path).values())
    assert not any(value.encode() in written for value in secrets.values())


def test_an_existing_file_stops_everything_unless_forced(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(RelayError, match=r"README\.md"):
        scaffold.create(tmp_path, "mine", force=False)
    assert contents(tmp_path) == {tmp_path / "README.md": b"mine"}
    scaffold.create(tmp_path, "mine", force=True)
    assert (tmp_path / "README.md").read_text().startswith("# mine")


def test_a_place_that_cannot_be_written_is_left_as_it_was(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/durable").write_text("a file, where a folder must go")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(RelayError, match="nothing was written"):
        scaffold.create(tmp_path, "mine", force=True)
    assert set(tmp_path.rglob("*")) == before


def test_an_upgrade_replaces_relays_files_and_keeps_the_users(folder):
    fresh, record = contents(folder), json.loads((folder / scaffold.RECORD).read_text())
    for older in ("src/relay/hub.py", "src/relay/dropped.py"):
        (folder / older).write_bytes(b"older\r\n")
        record[older] = scaffold._digest(b"older\n")
    (folder / scaffold.RECORD).write_text(json.dumps(record))
    own = {folder / path: b"mine" for path in ("src/entry.py", "src/relay/extra.py", "README.md")}
    config = fresh[folder / "wrangler.toml"].replace(b', "global_fetch_strictly_public"', b"")
    for path, content in (own := own | {folder / "wrangler.toml": config}).items():
        path.write_bytes(content)
    todo = scaffold.upgrade(folder, force=False)
    assert contents(folder) == fresh | own
    flags, entry = todo
    assert (
        "global_fetch_strictly_public"
        in tomllib.loads(flags.partition("\n")[2])["compatibility_flags"]
    )
    assert entry.startswith("src/entry.py is your own")


def test_an_existing_worker_is_told_what_to_paste_until_it_has(tmp_path):
    config = tmp_path / "wrangler.toml"
    config.write_text('main = "app/worker.py"')
    with pytest.raises(Misconfigured, match="src/"):
        scaffold.upgrade(tmp_path, force=False)
    config.write_text('main = "src/worker.py"')
    todo = scaffold.upgrade(tmp_path, force=False)
    pasted = [item.partition("\n")[2] for item in todo if item.startswith("wrangler.toml")]
    config.write_text("\n".join([config.read_text(), *pasted]).replace('"v1"', '"v7"'))
    left = [item.split()[0] for item in scaffold.upgrade(tmp_path, force=False)]
    assert left == ["pyproject.toml", *["package.json"] * 3, "src/worker.py"]
    assert {path.name for path in (tmp_path / "src").iterdir()} == {
        "relay",
        "durable",
        "relay-files.json",
    }


def test_an_upgrade_does_not_overwrite_an_edit_unless_forced(folder, tmp_path):
    fresh = contents(folder)
    (folder / "src/relay/hub.py").write_text("edited")
    with pytest.raises(RelayError, match=r"hub\.py"):
        scaffold.upgrade(folder, force=False)
    assert (scaffold.upgrade(folder, force=True), contents(folder)) == ([], fresh)
    with pytest.raises(Misconfigured, match="without --upgrade"):
        scaffold.upgrade(tmp_path, force=False)
