"""Waiting, publishing and help, against servers that fail on demand."""

import asyncio
import io
import json
import re

import pytest
import typer.main

from relay.http.handler import Handler
from relay_cli.app import app
from relay_cli.display import phrases
from relay_client import Awaited, Relay, publishing, retrying, session
from tests.support.stand_ins import bell, hello, http_server, in_process, query_of, websocket_server


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SEC", 0.001)
    monkeypatch.setattr(session, "FIRST_WAIT_SEC", 0.001)


def page(ids, next):
    return 200, {"events": [{"id": id} for id in ids], "next": next}, {}


def failure(status, code):
    return status, {"error": code, "message": "No.", "retry_after_ms": 1}, {}


def queries(server):
    return [query_of(request.target) for request in server.received]


def test_a_search_stops_after_20000_events_and_says_how_to_go_on(capsys):
    with http_server(page([], 6)) as server:
        done = in_process(capsys, "events", "-q", "100%", RELAY_URL=server.url)
    assert [query["q"] for query in queries(server)] == ["100%"] * 10
    assert done.stderr == "Not every event was looked at. To go on, add --before 6.\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["disk full", "--kind", "a"],
        ["--kind", "a", "disk", "full"],
        ["list", "-q", "disk full", "--kind", "a"],
    ],
)
def test_words_that_are_no_command_are_searched_for(capsys, arguments):
    with http_server(page([], None)) as server:
        in_process(capsys, "events", *arguments, RELAY_URL=server.url)
    assert queries(server) == [{"q": "disk full", "kind": "a", "limit": "50"}]


def test_wait_keeps_its_place_through_drops_and_refusals(capsys):
    faults = None, failure(429, "too_many_requests"), failure(503, "unavailable"), (404, "", {})
    with http_server(page([7], 7), *faults, page([], 9), None, page([12], 15)) as server:
        done = in_process(capsys, "wait", "--kind", "Build", RELAY_URL=server.url)
    assert (done.status, json.loads(done.stdout)) == (0, {"id": 12})
    _, *waits = queries(server)
    assert [query["after"] for query in waits] == ["7"] * 5 + ["9"] * 2
    assert waits[0] == {"kind": "build", "after": "7", "limit": "1", "wait": "50"}


@pytest.mark.parametrize(
    ("typed", "wait"), [("20", "20"), (" 20 S ", "20"), ("0m40s", "40"), ("1h30m", "50")]
)
def test_a_timeout_is_typed_as_any_span_is_or_in_bare_seconds(capsys, typed, wait):
    with http_server(page([8], 8)) as server:
        in_process(capsys, "wait", "--after", "7", "--timeout", typed, RELAY_URL=server.url)
    # A busy machine may use up a second before the call is made.
    assert int(queries(server)[0]["wait"]) == pytest.approx(int(wait), abs=3)


def test_wait_counts_from_when_it_began_if_its_first_call_is_lost(capsys):
    with http_server(None, page([7], 7), page([8], 8)) as server:
        in_process(capsys, "wait", RELAY_URL=server.url)
    assert re.fullmatch("[0-9]+s", queries(server)[1]["until"])


def test_the_age_that_wait_starts_from_does_not_move(capsys):
    with http_server(None, page([8], 8)) as server:
        in_process(capsys, "wait", "--since", "5m", RELAY_URL=server.url)
    first, second = queries(server)
    assert first == second
    assert first["since"].endswith("Z")


def test_wait_ends_at_a_refusal_that_would_not_pass(capsys):
    with http_server(failure(403, "forbidden")) as server:
        assert in_process(capsys, "wait", RELAY_URL=server.url).status == 1
    assert len(server.received) == 1


def test_a_wait_that_never_reached_the_relay_has_no_place_to_go_on_from():
    async def wait(url):
        async with Relay(url) as relay:
            return await relay.wait_for_event(timeout_sec=0)

    with http_server(None) as server:
        assert asyncio.run(wait(server.url)) == Awaited(None, None)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["wait", "--timeout", "soon"], "--timeout must be"),
        (["wait", "--timeout", "0"], "--timeout must be"),
        (["wait", "--since", "yesterday"], "since must be an age"),
        (["wait", "-q", " "], "--search is empty"),
        (["events", "-q", "disk", "full"], "both with and without -q"),
        (["events", "--search=disk", "full"], "both with and without -q"),
        (["events", "disk", "-qfull"], "both with and without -q"),
        (["events", ""], "--search is empty"),
        (["events", "--until", ""], "--until is empty"),
        (["events", "prune", "--older-than", "1d", "--source", ""], "--source is empty"),
        (["export", "--all", "--kind", "a"], "give no filter"),
        (["import", "missing.jsonl"], "Cannot read missing.jsonl"),
        (["publish", "note", "--- done ---"], "write `relay publish KIND -- TEXT`"),
        (["publish", "../apps", "text"], "kind must be"),
        (["listen", "--events", "--channel", "C0ONE"], "cannot go with --events"),
        (["listen", "--kind", "order"], "not a kind of bell"),
        (["listen", "--source", "shop"], "Add --events"),
    ],
)
def test_a_misused_option_is_named_before_any_call(capsys, arguments, words):
    with http_server(None) as server:
        done = in_process(capsys, *arguments, RELAY_URL=server.url)
    assert words in done.stderr
    assert (done.status, server.received) == (2, [])


def test_text_that_starts_with_a_dash_is_published_after_two(capsys):
    with http_server((201, {"id": 4}, {})) as server:
        in_process(capsys, "publish", "note", "--", "--- done ---", RELAY_URL=server.url)
    assert server.received[0].body == b"--- done ---"


def test_an_empty_listing_says_what_a_date_means(capsys):
    with http_server(page([], None)) as server:
        done = in_process(capsys, "events", "--until", "2026-12-30", RELAY_URL=server.url)
    assert "--until leaves that day out" in done.stderr


def test_publish_is_sent_again_with_the_same_dedupe_key(capsys):
    with http_server(None, (201, {"id": 4}, {})) as server:
        done = in_process(capsys, "publish", "Backup.Done", "All", "done", RELAY_URL=server.url)
    first, second = server.received
    assert re.fullmatch(r"/api/publish/backup\.done\?dedupe=msg_\w+", first.target)
    assert (second.target, second.body) == (first.target, b"All done")
    assert done.stderr.endswith("Published event 4.\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("middle", ["line\n" * 50_000, "注" * 99_000, "😀" * 16_380], ids=len)
def test_of_a_long_text_the_first_line_and_the_end_are_kept(encoding, middle):
    given = io.BytesIO(f"\n\nBuild 7\n{middle}\nFailed: é".encode(encoding))
    text = publishing.fitted(publishing.pieces_of(given))
    assert len(text.encode()) <= Handler.body_limit
    assert text.startswith("Build 7\n…\n")
    assert text.endswith(f"{middle[-9000:]}\nFailed: é")


def test_a_text_that_just_fits_is_kept_whole():
    text = "a\n" + "b" * (Handler.body_limit - 2)
    assert publishing.fitted([text[:9], text[9:]]) == text


def test_a_frame_of_an_unknown_type_is_passed_over():
    def script(send, connection):
        send(hello(), {"type": "deleted", "id": 1}, bell(1))
        connection.recv()

    async def first(url):
        async with Relay(url) as relay:
            return await anext(relay.bells())

    with websocket_server(script) as url:
        assert asyncio.run(first(url)).seq == 1


def test_help_lists_every_command_once(capsys):
    listed = re.findall(r"^  ([a-z]+)  ", in_process(capsys, "--help").stdout, re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)


def every_command(command, path=()):
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from every_command(subcommand, (*path, name))


def test_help_has_a_sentence_for_every_command_and_option():
    for path, command in every_command(typer.main.get_command(app)):
        assert command.help.strip().endswith("."), path
        for option in command.params:
            assert (option.help or "").endswith("."), (path, option.name)


def test_a_groups_help_does_not_cut_its_commands_sentences_short(capsys):
    shown = " ".join(in_process(capsys, "deliveries", "--help").stdout.split())
    assert "or all that failed for an --app or a --subscription." in shown


def a_person(name, oauth):
    fields = dict.fromkeys(("revoked_at", "rotated_at", "sources", "channels"))
    return fields | {"id": name, "tier": "agent", "created_at": "2026-12-30T10:00Z", "oauth": oauth}


def test_people_has_no_column_for_oauth_clients_while_there_are_none(capsys):
    with http_server((200, {"people": [a_person("ada", None)]}, {})) as server:
        table = in_process(capsys, "people", RELAY_URL=server.url).stdout
    assert "ada" in table
    assert "OAuth" not in table


def test_people_shows_an_oauth_clients_name_as_text_beside_its_host(capsys):
    client = {"client_name": "[red]Chat[/]\n\x1b[2J\u202e", "redirect_host": "chat.example"}
    client["expired"] = True
    people = [a_person("chat", client), a_person("ada", None)]
    with http_server((200, {"people": people}, {})) as server:
        table = in_process(capsys, "people", RELAY_URL=server.url).stdout
    heading, _, chat, ada = (line.strip() for line in table.splitlines())
    assert heading.endswith("OAuth client")
    assert chat.endswith("[red]Chat[/]\ufffd\ufffd[2J\ufffd at chat.example, expired")
    assert ada.endswith("all events")


@pytest.mark.parametrize(
    ("fields", "reads"),
    [
        ({"tier": "admin"}, "everything"),
        ({"tier": "user"}, "all events and bells"),
        ({"tier": "agent"}, "all events"),
        ({"tier": "user", "sources": ["ci"], "channels": ["C0ONE"]}, "ci, C0ONE"),
        ({"tier": "agent", "sources": ["ci"], "channels": ["C0ONE"]}, "ci"),
    ],
)
def test_what_a_person_is_said_to_read_is_limited_by_their_tier(fields, reads):
    assert phrases.scope(a_person("ada", None) | fields) == reads


def test_on_a_terminal_another_servers_health_is_not_taken_for_a_relays(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    with http_server((200, {"ok": True}, {})) as server:
        done = in_process(capsys, "health", RELAY_URL=server.url)
    assert done.status == 1
    assert "not a relay's" in done.stderr
