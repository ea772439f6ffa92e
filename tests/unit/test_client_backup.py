"""Reading a backup's file, and the calls around it. Whole restores are tested on workerd."""

import asyncio
import gzip
import json

import pytest

from relay.base.limits import MAX_IMPORT_RECORDS, MAX_IMPORT_VALUES
from relay.http.api import ImportCall
from relay_client import Misconfigured, Relay, retrying
from relay_client.backup import batches
from relay_client.backup.file import LONGEST_LINE, open_backup
from tests.support.callers import an_event
from tests.support.stand_ins import http_server, in_process

AT = "2026-01-30T09:00:00.000Z"
HEADER = {"type": "relay-export", "version": 1, "last_id": 9, "key_epoch": "0" * 20}
APP = {"type": "principal", "id": "shop", "tier": "app", "name": "Shop", "generation": 1}
APP["created_at"] = AT
SUBSCRIPTION = {"type": "subscription", "id": 1, "app": "shop", "url": "https://shop.invalid/"}
SUBSCRIPTION |= {"state": "active", "created_at": AT}
PAYLOAD = {"type": "payload", "event": 3, "headers": {}, "body": "e30="}
OWED = {"type": "undelivered", "event": 3, "subscription": 1}
END = {"type": "end"}


def event(id, **fields):
    return an_event(id=id, received_at=AT, subject="注文 é 😀") | fields


WHOLE = [HEADER, APP, SUBSCRIPTION, event(3), PAYLOAD, OWED, event(5), END]


def lines(records, **options):
    return "".join(json.dumps(each, ensure_ascii=False, **options) + "\n" for each in records)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup.jsonl"


@pytest.fixture
def check(file):
    def check(content):
        content = lines(content) if isinstance(content, list) else content
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_backup(file) as opened:
            return opened.check()

    return check


@pytest.mark.parametrize(
    "saved",
    [
        lines(WHOLE).replace("\n", "\r\n").encode("utf-8-sig"),
        lines(WHOLE).replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + lines(WHOLE).encode("utf-16-be"),
        "\n" + lines(WHOLE).replace("\n", " \n\t\n"),
        lines(WHOLE).rstrip(),
        lines(WHOLE, sort_keys=True, separators=(",", ":")).replace("é", r"\u00e9"),
        lines(WHOLE).replace(AT, "2026-01-30T10:00:00+01:00").replace(": 3,", ": 3.0,"),
    ],
    ids=["notepad", "powershell", "big-endian", "blank lines", "unended", "sorted", "converted"],
)
def test_a_copy_that_was_saved_another_way_is_the_same_backup(check, saved):
    assert check(saved).digest == check(WHOLE).digest


def test_a_changed_record_makes_another_backup(check):
    assert check([event(1)]).digest != check([event(1, summary="Three")]).digest


@pytest.mark.parametrize(("ids", "pruned"), [(range(1, 10), 0), ([2, 5, 8, 9], 7), ([1, 2], 9)])
def test_any_id_that_a_backup_of_version_1_lacks_may_have_been_pruned(check, ids, pruned):
    contents = check([HEADER, *map(event, ids), END]).contents
    assert contents.reservation()["pruned_through"] == pruned


def test_a_plain_export_reserves_up_to_its_highest_id(check):
    contents = check([event(3), event(7)]).contents
    assert (contents.is_full, contents.reservation()) == (False, {"last_id": 7, "exported_at": AT})


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([event(1), event(2, kind="No Kind")], "kind must be"),
        ([event(1), [event(2)]], "must be a JSON object"),
        ([event(1), event(1)], "twice"),
        ([event(2), event(1)], "ids must rise"),
        ([event(1), event(2, received_at="2025-01-30T09:00:00Z")], "it must rise"),
        ([event(1, received_at="2926-01-30T09:00:00Z")], "in the future"),
        ([event(1, payload="," * 40_000)], "larger than a record"),
        ([HEADER, event(10)], "past the first record's last_id"),
        ([HEADER | {"version": 5}], "version must be"),
        ([event(1), HEADER], "Only the first record"),
        ([event(3), PAYLOAD], "first record, relay-export, is missing"),
        ([event(3), END], "first record, relay-export, is missing"),
        ([*WHOLE, event(6)], "after the end record"),
        ([HEADER, APP, APP], "twice"),
        ([HEADER, APP | {"id": "admin"}], "reserved"),
        ([HEADER, SUBSCRIPTION], "has the app shop"),
        ([HEADER, APP | {"tier": "user"}, SUBSCRIPTION], "has the app shop"),
        ([HEADER, APP, SUBSCRIPTION, SUBSCRIPTION | {"id": 2}], "twice"),
        ([HEADER, event(2), PAYLOAD], "must follow that event"),
        ([HEADER, event(3), PAYLOAD, PAYLOAD], "twice"),
        ([HEADER, event(3), OWED], "has subscription 1"),
    ],
)
def test_a_bad_record_is_named_by_its_line(check, records, cause):
    with pytest.raises(Misconfigured, match=f"^Line {len(records) + 1} of .*{cause}"):
        check("\n" + lines(records))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lines(WHOLE).encode("cp1252", "replace"), "Line 4 .* not UTF-8"),
        (lines(WHOLE, indent=2), "Line 1 .* must hold one record"),
        ("x" * (LONGEST_LINE + 1), "Line 1 .* longer than"),
        (gzip.compress(lines(WHOLE).encode()), "is compressed"),
    ],
    ids=["ansi", "indented", "endless", "gzip"],
)
def test_a_file_of_another_form_is_refused_with_the_cause(check, content, said):
    with pytest.raises(Misconfigured, match=said):
        check(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_backup_that_was_cut_short_anywhere_is_refused(check, encoding):
    whole = lines(WHOLE).rstrip().encode(encoding)
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    for length in (*range(0, len(whole), 7), *ends, len(whole) - 1):
        with pytest.raises(Misconfigured, match=r"cut short|is empty|not UTF-8"):
            check(whole[:length])


def test_nothing_is_sent_from_a_file_whose_last_line_is_bad(file, capsys):
    file.write_text(lines([*map(event, range(1, 600)), event(1)]))
    with http_server((200, {"imported": 0}, {})) as server:
        done = in_process(capsys, "import", file, RELAY_URL=server.url)
    assert (done.status, server.received) == (2, [])
    assert done.stderr.splitlines()[-1].startswith("Line 600 of")


def test_a_dry_run_needs_no_relay_and_tells_a_plain_export_from_a_backup(file, capsys):
    for records, words in ((WHOLE, "is a whole backup, of 2 events"), ([event(1)], "plain export")):
        file.write_text(lines(records))
        done = in_process(capsys, "import", file, "--dry-run")
        assert done.status == 0
        assert words in done.stderr


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_a_plain_export_is_taken_with_a_warning_that_it_may_be_cut_short(file, capsys, options):
    file.write_text(lines([event(1), event(2)]))
    with http_server(stored(0), stored(2)) as server:
        done = in_process(capsys, "import", file, *options, RELAY_URL=server.url)
    assert done.status == 0
    assert "cut short. Check that `relay export` counted 2 events too." in done.stderr


@pytest.mark.parametrize("record", [event(1), PAYLOAD | {"body": "A" * 99_000}, {"a": [0] * 900}])
def test_each_batch_is_within_the_relays_limits(record):
    groups = list(batches.batches([record] * 501))
    assert sum(map(len, groups)) == 501
    for group in groups:
        body = json.dumps({"file": "f" * 64, "start": 10**12, "records": group})
        assert len(group) <= MAX_IMPORT_RECORDS
        assert len(body) <= ImportCall.body_limit
        assert body.count(",") + body.count("[") <= MAX_IMPORT_VALUES


def stored(count):
    begun = {"imported": count, "paused": False, "same_identity_key": None}
    return 200, begun | {"apps": [], "people": [], "hooks": []}, {}


def test_an_import_waits_out_the_days_budget_and_says_so_once(file, capsys, monkeypatch):
    monkeypatch.setattr(retrying, "LONGEST_RETRY_AFTER_SEC", 0)
    file.write_text(lines(WHOLE))
    spent = {"error": "too_many_requests", "message": "It is spent.", "retry_after_ms": 9_000_000}
    with http_server(stored(3), (429, spent, {}), (429, spent, {}), stored(8)) as server:
        done = in_process(capsys, "import", file, RELAY_URL=server.url)
    assert done.status == 0
    assert done.stderr.count("Waiting until") == 1
    assert server.received[3].frame["records"] == WHOLE[3:]


def test_an_import_goes_on_from_where_another_run_has_got_to(file, capsys):
    file.write_text(lines(map(event, range(1, 701))))
    with http_server(stored(0), stored(600), stored(700)) as server:
        assert in_process(capsys, "import", file, RELAY_URL=server.url).status == 0
    last = server.received[2].frame
    assert (last["start"], last["records"][0]["id"]) == (600, 601)


def test_an_export_leaves_out_what_refers_to_something_made_while_it_ran(capsys):
    newer = [SUBSCRIPTION | {"id": 2, "app": "newer"}, OWED | {"subscription": 2}]
    page = {"records": [*WHOLE[:-1], *newer, END], "next": None}
    with http_server((200, page, {})) as server:
        done = in_process(capsys, "export", "--all", RELAY_URL=server.url)
    assert [json.loads(line) for line in done.stdout.splitlines()] == WHOLE
    assert done.stdout.isascii()


@pytest.mark.parametrize(
    ("options", "page"),
    [(["--all"], {"records": [HEADER], "next": "p-0-9"}), ([], {"events": [event(1)], "next": 1})],
)
def test_an_export_that_fails_halfway_says_that_it_is_not_whole(capsys, options, page):
    refusal = 403, {"error": "forbidden", "message": "No."}, {}
    with http_server((200, page, {}), refusal) as server:
        done = in_process(capsys, "export", *options, RELAY_URL=server.url)
    assert done.status == 1
    assert "not whole" in done.stderr


def test_an_empty_list_of_sources_prunes_nothing():
    async def prune(url):
        async with Relay(url) as relay:
            await relay.prune_events("1d", source=[])

    with http_server(None) as server, pytest.raises(Misconfigured, match="source is empty"):
        asyncio.run(prune(server.url))
