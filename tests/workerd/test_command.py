import asyncio
import io
import json
import shutil
import sys

import pytest

from relay_client import Gap, Relay
from tests.support.callers import an_event, envelope, eventually, reacted, unique
from tests.support.receiver import Handler, Receiver, unused_port
from tests.support.stand_ins import in_process
from tests.support.workerd import RELAY, Background, command, environment


@pytest.fixture
def run(relay, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, **env):
        if "listen" in arguments:  # which needs a real stdout
            done = command(*arguments, relay=relay, **env)
            done.status = done.returncode
        else:
            done = in_process(capsys, *arguments, relay=relay, **env)
        assert (done.status, "Traceback" in done.stderr) == (status, False), done.stderr
        return done.stdout if status == 0 else done.stderr

    return run


def test_ring_and_listen_with_a_cursor_miss_and_repeat_nothing(relay, run, tmp_path):
    def listen(count, *options):
        with Background(
            tmp_path, *RELAY, "listen", "--cursor", "place", *options, env=environment(relay)
        ) as listener:
            eventually(lambda: len(listener.lines) >= count and (tmp_path / "place").exists())
            assert listener.stop() == 0
            return [json.loads(line) for line in listener.lines]

    assert listen(0) == []
    bell = json.loads(run("ring", "--channel", " c0lower ", "--thread", "1767086100.000200"))
    assert (bell["channel"], bell["thread_ts"]) == ("C0LOWER", "1767086100.000200")
    [first] = listen(1)
    assert first["bell"] == bell
    ts = relay.ring()
    assert [frame["bell"]["ts"] for frame in listen(1, "--transport", "SSE")] == [ts]
    assert listen(2, "--after", first["seq"] - 1)[0] == first
    (tmp_path / "place").write_text('{"seq": 1, "epoch": "another"}')
    assert listen(1)[0] == {"type": "gap"}
    assert "not a cursor of events" in run("listen", "--events", "--cursor", "place", status=2)


def test_a_cursor_from_before_a_restore_gives_a_gap(start, tmp_path):
    relay, cursor = start(), tmp_path / "cursor"

    async def until_last(**options):
        items = []
        async with Relay(relay.url, relay.token("user")) as client, asyncio.timeout(30):
            async for item in client.events(cursor=cursor, **options):
                if getattr(item, "subject", None) == "last":
                    break
                items.append(item)
        return items

    relay.post(subject="backed up")
    backup = shutil.copytree(relay.data, tmp_path / "backup")
    for subject in ("lost", "lost", "last"):
        relay.post(subject=subject)
    asyncio.run(until_last(after=0))
    relay.stop()
    shutil.rmtree(relay.data)
    backup.rename(relay.data)
    relay.start()
    for subject in ("new", "new", "new", "last"):
        relay.post(subject=subject)
    gap, *events = asyncio.run(until_last())
    assert gap == Gap()
    assert [event.subject for event in events] == ["backed up", "new", "new", "new"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_event_file_saved_on_windows_rings_the_same(relay, run, tmp_path, encoding):
    sent, before = envelope(text="é"), relay.get("/health")["latest"]
    text = json.dumps(sent, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "event.json").write_bytes(text.encode(encoding))
    assert json.loads(run("ring", "event.json")) == {"channel": "C0TEST", "ts": sent["event"]["ts"]}
    assert json.loads(run("health"))["latest"] == before + 1


def test_listen_falls_back_to_sse_where_no_socket_can_open(relay, tmp_path):
    class WithoutUpgrades(Handler):
        def do_GET(self):
            if "upgrade" in self.headers:
                return self._answer(400)
            with relay.http.stream("GET", self.path, headers=relay.credentials("user")) as answer:
                self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
                for chunk in answer.iter_bytes():
                    self.wfile.write(chunk)
                    if b"event: event" in chunk:
                        break
            return None

    source = unique("s")
    with Receiver(WithoutUpgrades) as proxy:
        arguments = ("listen", "--events", "--source", source, "--url", proxy.url)
        with Background(tmp_path, *RELAY, *arguments, env=environment(relay)) as listener:
            listener.wait_to_say("Connected (sse)")
            relay.post()
            event = relay.post(source=source)
            [line] = eventually(lambda: listener.lines)
            assert json.loads(line) == {"type": "event", "seq": event["id"], "event": event}


def test_ring_says_when_nothing_rang(relay, capsys, tmp_path):
    (file := tmp_path / "event.json").write_text(json.dumps(envelope()))
    first, repeat = (in_process(capsys, "ring", file, relay=relay) for _ in range(2))
    assert json.loads(first.stdout)["channel"] == "C0TEST"
    assert repeat.stdout == ""
    assert "Nothing rang: it is a repeat" in repeat.stderr
    file.write_text(json.dumps(reacted("1798621200.000100")))
    assert "RELAY_SLACK_BELLS" in in_process(capsys, "ring", file, relay=relay).stderr


def test_an_app_reads_events_with_its_key_alone(relay, capsys, tmp_path):
    app = relay.register()
    event = relay.post(source=app.id)
    env = {"RELAY_URL": relay.url, "RELAY_APP": app.id, "RELAY_KEY": app.key}
    listed = in_process(capsys, "events", "--source", app.id, "--json", **env)
    assert json.loads(listed.stdout)["events"] == [event]
    assert "cannot read bells" in in_process(capsys, "listen", **env).stderr
    options = ("--events", "--source", app.id, "--after", event["id"] - 1)
    with Background(tmp_path, *RELAY, "listen", *options, env=environment(**env)) as listener:
        [line] = eventually(lambda: listener.lines)
    assert json.loads(line)["event"] == event


@pytest.fixture
def on_a_terminal(relay, capsys, monkeypatch):
    def run(*arguments, typed):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        for stream in (sys.stdin, sys.stderr):
            monkeypatch.setattr(stream, "isatty", lambda: True)
        return in_process(capsys, *arguments, relay=relay, COLUMNS="500")

    return run


def test_on_a_terminal_health_starts_with_a_verdict_unless_json_is_asked_for(
    relay, on_a_terminal, monkeypatch
):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    in_words = on_a_terminal("health", typed="").stdout
    assert in_words.startswith(("All is well.", "The relay works, with "))
    assert "Rows written today" in in_words
    assert json.loads(on_a_terminal("health", "--json", typed="").stdout)["ok"]


def test_on_a_terminal_a_scope_that_would_kill_deliveries_is_asked_about(relay, on_a_terminal):
    app = relay.register()
    made = relay.subscribe(app, "https://hook.invalid/in", source=app.id)
    relay.operate(made, body={"paused": True})
    relay.post(source=app.id)
    declined = on_a_terminal("apps", "scope", app.id, "--source", "other", typed="n\n")
    assert f"1 of {app.id}'s waiting deliveries will be dead" in declined.stderr
    assert relay.subscription(app)["pending"] == 1
    relay.ok("POST", f"/api/apps/{app.id}/revoke")  # or the shared relay would warn about it


def test_on_a_terminal_what_cannot_be_undone_is_asked_about_first(relay, on_a_terminal):
    app, person, event = relay.register(), relay.person("user"), relay.post(subject="Kettles")
    subscription = relay.subscribe(app, "https://hook.invalid/in", source=app.id)
    for arguments, lost in (
        (["apps", "revoke", app.id], "its key, 1 subscription and 0 pending deliveries"),
        (["subscriptions", "remove", subscription["id"]], "0 pending and 0 dead deliveries"),
        (["people", "revoke", person["id"]], "their token"),
        (["events", "delete", event["id"]], "Kettles"),
    ):
        declined = on_a_terminal(*arguments, typed="\n")
        assert lost in declined.stderr
        assert declined.status == 1
    assert relay.get("/api/me", by=app)
    assert relay.get("/api/me", by=person["token"])
    assert relay.get(f"/api/events/{event['id']}")
    assert relay.get(f"/api/apps/{app.id}/subscriptions")["subscriptions"] == [subscription]


@pytest.mark.parametrize(("options", "typed"), [([], "Yes\n"), (["--yes"], "")])
def test_on_a_terminal_a_yes_goes_ahead(relay, on_a_terminal, options, typed):
    app = relay.register()
    on_a_terminal("apps", "revoke", app.id, *options, typed=typed)
    assert relay.call("GET", "/api/me", by=app).status_code == 401


def test_a_failure_is_a_sentence_and_an_exit_status(run):
    nowhere = f"127.0.0.1:{unused_port()}"
    for arguments, env, status, words in (
        (["listen", "--token", "wrong"], {}, 1, "does not know that token"),
        (["--token", "wrong", "listen", "--transport", "sse"], {}, 1, "does not know that token"),
        (["health", "--url", nowhere], {}, 1, "Cannot reach"),
        (["health"], {"RELAY_URL": ""}, 2, "No relay is named"),
        (["health"], {"RELAY_TOKEN": "", "RELAY_ADMIN_TOKEN": ""}, 2, "needs a token"),
        (["apps"], {"RELAY_ADMIN_TOKEN": ""}, 1, "needs the tier admin"),
        (["apps", "rotate", ".."], {}, 2, "id must be"),
        (["deliveries", "--app", "a", "retry", "1"], {}, 2, "after `retry`"),
        (["post", "--kind", "a"], {}, 2, "needs --subject, --summary"),
        (["post"], {"RELAY_APP": "shop"}, 2, "both RELAY_APP and RELAY_KEY"),
        (["ring"], {"SLACK_SIGNING_SECRET": "wrong"}, 1, "signature does not match"),
        (["ring", "--channel", "general"], {}, 2, "channel's id"),
        (["ring", "missing.json"], {}, 2, "Cannot read missing.json"),
        (["post", "--data", "{"], {}, 2, "--data is not JSON"),
        (["listen", "--kind", "a"], {}, 2, "Add --events"),
    ):
        said = run(*arguments, status=status, **env)
        [sentence] = [line for line in said.splitlines() if not line.startswith("Relay: ")]
        assert words in sentence


def test_posting_and_reading_events(relay, run, monkeypatch):
    app = unique("app")
    key = run("apps", "register", app, "--name", "[red]Name[/]").strip()
    options = ("--kind", "A.b", "--subject", "[b]bold[/b] :smile:", "--summary", "turn\u202earound")
    signed = json.loads(
        run("post", *options, "--data", '{"a": "\\u009b"}', RELAY_APP=app, RELAY_KEY=key)
    )
    stdin = io.BytesIO(json.dumps(an_event(source=app)).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stdin))
    piped = json.loads(run("post", "-"))
    table = run("events", "--source", app)
    assert "[b]bold[/b] :smile:" in table
    assert "\u202e" not in table
    assert json.loads(run("events", "--source", app, "--json"))["events"] == [piped, signed]
    exported = run("export", "--source", app)
    assert [json.loads(line) for line in exported.splitlines()] == [signed, piped]
    assert "\x9b" not in exported
    assert "a.b (1)" in run("sources")
    assert "[red]Name[/]" in run("apps")
    run("events", "delete", piped["id"])
    assert "no event" in run("events", "get", piped["id"], status=1)
    assert json.loads(run("check"))["integrity"] == "ok"


def test_managing_people_and_apps(relay, run):
    person, app = unique("p"), relay.register()
    first = run("people", "register", person, "--tier", "Agent").strip()
    second = run("people", "rotate", person).strip()
    assert [relay.call("GET", "/api/me", by=by).status_code for by in (first, second)] == [401, 200]
    run("people", "revoke", person)
    assert json.loads(run("people", "list", "--json"))["people"][0]["revoked_at"]
    assert run("apps", "rotate", app.id).startswith("whsec_")
    assert json.loads(run("apps", "revoke", app.id, "--json"))["revoked_at"]
