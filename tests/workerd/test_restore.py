"""One relay is exported, and restored into another by an import that is killed and run again."""

import json
import re
from types import SimpleNamespace

import pytest

from tests.support.callers import eventually
from tests.support.receiver import Receiver
from tests.support.senders import HOOKS, take
from tests.support.stand_ins import in_process
from tests.support.workerd import RELAY, Background, command, environment

LARGEST = bytes(range(256)) * 4096  # Two of these cannot share a call.


def fill(old, receiver):
    made = SimpleNamespace(live=old.register("live"), behind=old.register("behind"))
    old.subscribe(made.live, f"{receiver.url}/live", source="shop")
    paused = old.subscribe(made.behind, f"{receiver.url}/behind", source="shop")
    old.operate(paused, body={"paused": True})
    old.ok("POST", f"/api/apps/{old.register('revoked').id}/revoke")
    made.agent = old.person("agent", sources=["shop"])
    made.orders = [old.post(subject="注文 😀", data={"n": [1.5, 2**70]}) for _ in range(3)]
    made.hooked = [take(old, "token", LARGEST) for _ in range(2)]
    eventually(lambda: len(receiver.received) == 3 and not old.subscription(made.live)["pending"])
    receiver.received.clear()
    return made


@pytest.fixture(scope="module")
def own(pool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("restore")
    with Receiver() as receiver:
        with pool.lend(HOOKS) as old:
            made = fill(old, receiver)
            with old.socket("/events?after=0&cursors=true&source=shop") as socket:
                (cursor := folder / "cursor").write_text(
                    json.dumps(socket.next() | {"log": "event"})
                )
            backup = command("export", "--all", relay=old).stdout
            made.after_backup = old.post(source="other")
        (file := folder / "backup.jsonl").write_text(backup)
        (copy := folder / "copy.jsonl").write_bytes(backup.replace("\n", "\r\n").encode("utf-16"))
        # Two writes, which begin the import and store its first batch, and then it has to wait.
        with pool.lend({"RELAY_WRITE_RATE": "2,0.01"}) as new:
            with Background(folder, *RELAY, "import", file, env=environment(new)) as first:
                first.wait_to_say("Waiting until")
                first.process.kill()
            new.evict()  # which fills the bucket again
            listen = (*RELAY, "listen", "--events", "--cursor", cursor)
            with Background(folder, *listen, env=environment(new)) as listener:
                eventually(lambda: listener.lines)
                made.warnings = new.get("/health")["warnings"]
                second = command("import", copy, "--json", relay=new)
                assert second.returncode == 0, second.stderr
                eventually(lambda: len(listener.lines) == 4)
            yield SimpleNamespace(
                **vars(made),
                relay=new,
                file=file,
                receiver=receiver,
                listener=listener,
                said=first.said,
                outcome=json.loads(second.stdout),
                again=command("export", "--all", relay=new).stdout,
            )


@pytest.fixture
def new(own):
    own.relay.evict()
    return own.relay


def test_a_copy_saved_on_windows_resumed_the_import_and_the_next_export_is_the_same(own, new):
    assert 0 < own.outcome["stored_before"] < own.outcome["records"]
    assert own.again.splitlines()[1:] == own.file.read_text().splitlines()[1:]
    assert new.call("GET", f"/api/events/{own.hooked[1]['id']}/payload").content == LARGEST
    assert new.check()["integrity"] == "ok"


def test_a_listener_with_its_old_cursor_gets_the_rest_as_it_is_restored(own, new):
    heard = [json.loads(line)["event"] for line in own.listener.lines]
    assert heard == [*own.orders[1:], *own.hooked]
    assert "missed" not in own.listener.said
    assert "An import has not ended" in own.warnings[0]
    assert "An import" not in str(new.get("/health")["warnings"])


def test_it_first_said_what_would_send(own):
    assert f"live's subscription 1, to {own.receiver.url.removeprefix('http://')}\n" in own.said
    assert "behind's" not in own.said


def test_a_drill_with_another_key_stops_until_told_and_then_sends_nothing(own, start, capsys):
    drill = start(RELAY_IDENTITY_KEY="another-key-for-tests")
    stopped = in_process(capsys, "import", own.file, "--paused", relay=drill)
    assert (stopped.status, "--new-identity-key" in stopped.stderr) == (1, True)
    assert drill.get("/api/apps")["apps"] == []
    done = in_process(capsys, "import", own.file, "--paused", "--new-identity-key", relay=drill)
    assert "no old key or token works" in done.stderr
    assert "Apps' keys" not in done.stderr
    drill.post()
    restored = drill.subscription(own.live)
    assert (restored["state"], restored["pending"]) == ("paused", 1)
    assert "No import is under way" in in_process(capsys, "import", "--abandon", relay=drill).stderr


def test_it_lists_the_credentials_that_work_again_and_their_scopes_hold(own, new):
    assert own.outcome["apps"] == ["behind", "live"]
    assert own.outcome["people"] == [own.agent["id"]]
    assert new.get("/api/me", by=own.live)["name"] == "live"
    assert {
        event["source"] for event in new.get("/api/events", by=own.agent["token"])["events"]
    } == {"shop"}
    hidden = new.call("GET", f"/api/events/{own.hooked[0]['id']}", by=own.agent["token"])
    assert hidden.status_code == 404


def test_subscribers_hear_only_of_new_events_and_what_was_owed_is_dead(own, new):
    assert own.outcome["dead"] == [{"subscription": 2, "app": "behind", "deliveries": 3}]
    assert new.subscription(own.behind)["dead"] == 3
    posted = new.post()
    assert posted["id"] > own.after_backup["id"]
    eventually(lambda: own.receiver.received)
    assert [request.frame["event"] for request in own.receiver.received] == [posted]


def test_run_after_the_end_from_a_pipe_it_changes_nothing(own, new):
    before = new.check()
    done = command("import", "-", relay=new, stdin=own.file.read_text())
    assert "nothing was changed" in done.stderr
    assert re.search(r"set their secrets again: .*\btoken\.", done.stderr)
    assert "Apps' keys: behind, live" in done.stderr
    assert "relay deliveries retry --app behind" in done.stderr
    assert new.check()["rows"] == before["rows"]


def test_a_scoped_token_exports_only_its_sources_and_takes_no_backup(own, new, capsys):
    def run(*arguments):
        return in_process(capsys, *arguments, "--token", own.agent["token"], relay=new)

    assert {json.loads(line)["source"] for line in run("export").stdout.splitlines()} == {"shop"}
    prune = ("events", "prune", "--older-than", "1d")
    for arguments in (("export", "--all"), ("import", own.file), prune):
        assert "needs the tier admin" in run(*arguments).stderr


def test_a_plain_export_imports_too_but_not_into_a_relay_in_use(own, new, start, capsys, tmp_path):
    plain = in_process(capsys, "export", relay=new).stdout
    (file := tmp_path / "events.jsonl").write_text(plain)
    assert "Import into a new one" in in_process(capsys, "import", file, relay=new).stderr
    third = start()
    assert "plain export" in in_process(capsys, "import", file, relay=third).stderr
    events = [json.loads(line) | {"payload": None} for line in plain.splitlines()]
    assert third.get("/api/events?after=0")["events"] == events
    assert third.post()["id"] > events[-1]["id"] + 100
