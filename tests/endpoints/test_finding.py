"""Searching, publishing plain text, and /metrics."""

import json
from urllib.parse import urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.callers import unique

LONG_WORD = "x" * 99 + "y"
SUBJECTS = (
    *("Straße gesperrt", "ΟΔΟΣ κλειστή", "Сборка УПАЛА", "注文が入りました", "İstanbul ılık"),
    *("cafe\u0301 ＡＢＣ", "100% done", "100 done", "snake_case", "snakeXcase"),
    *("""it's "quoted" \\ here""", LONG_WORD, LONG_WORD[:-1]),
)


def search(api, by="admin", **query):
    found = api.get(f"/api/events?{urlencode(query)}", by=by)["events"]
    return [event["subject"] for event in found]


def test_a_search_takes_every_character_as_text_in_any_case(api):
    source = unique("s")
    for subject in SUBJECTS:
        api.post(source=source, subject=subject, summary="Plain words")
    finds = {
        "STRASSE": [0], "οδος": [1], "упала сборка": [2], "入り": [3], "istanbul ILIK": [4],
        "CAFÉ abc": [5], "%": [6], "0%": [6], "e_c": [8], "_": [8], "'": [10], '"quoted"': [10],
        "\\": [10], LONG_WORD.upper(): [11], "  DONE   plain ": [7, 6], "done absent": [],
        f"{source} order.placed gesperrt": [0], "' OR 1=1 --": [], "*": [],
    }  # fmt: skip
    for words, numbers in finds.items():
        assert search(api, source=source, q=words) == [SUBJECTS[n] for n in numbers], words
    assert search(api, source=source, q=" ") == list(SUBJECTS[::-1])
    assert api.call("GET", f"/api/events?q={'x' * 201}").json()["field"] == "q"


def test_a_scope_holds_in_a_search_and_in_a_wait(api):
    mine, other, word = unique("mine"), unique("other"), unique("word")
    token = api.person("agent", sources=[mine])["token"]
    first = api.post(source=other, subject=f"Other {word}")["id"]
    api.post(source=mine, subject=f"Mine {word}")
    assert search(api, by=token, q=word) == [f"Mine {word}"]
    assert search(api, by=token, after=first - 1, wait=1) == [f"Mine {word}"]
    for query in (f"q={word}", "wait=1"):
        assert api.call("GET", f"/api/events?source={other}&{query}", by=token).status_code == 403


def publish(api, text, query="", kind="backup.done", **options):
    body = text if isinstance(text, bytes) else text.encode()
    form = {"content-type": "application/x-www-form-urlencoded"}  # as curl -d says
    return api.ok("POST", f"/api/publish/{kind}?{query}", body, headers=form, **options)


@pytest.mark.parametrize(
    ("sent", "subject", "summary"),
    [
        ("Backup done", "Backup done", "Backup done"),
        ("Backup done\r\n3 GB in 4 min\r\n", "Backup done", "3 GB in 4 min"),
        ("\ufeff\n\n  100% of a+b=c&d  \n", "100% of a+b=c&d", "100% of a+b=c&d"),
        ("Größe\n".encode("utf-16"), "Größe", "Größe"),
        (b"caf\xe9", "caf\ufffd", "caf\ufffd"),
        ('{"not": "read as JSON"}', '{"not": "read as JSON"}', '{"not": "read as JSON"}'),
        ("", "backup.done", "backup.done"),
    ],
    ids=ascii,
)
def test_text_that_fits_becomes_a_subject_and_a_summary(api, sent, subject, summary):
    event = publish(api, sent)
    assert (event["subject"], event["summary"], event["data"]) == (subject, summary, None)
    assert (event["source"], event["kind"]) == ("admin", "backup.done")


@pytest.mark.parametrize(
    "text", ["FAILED\n\tat line 3\x00\n\nagain", "long " * 400 + "end"], ids=len
)
def test_text_that_does_not_fit_is_kept_whole(api, text):
    event = publish(api, text)
    assert event["data"] == {"text": text}
    assert (event["subject"] + event["summary"]).isprintable()


def test_text_is_what_a_terminal_would_have_shown(api):
    bar = "".join(f"\r[{'#' * done:<20}] {5 * done}%" for done in range(21))
    event = publish(api, f"\x1b[32mBuild OK\x1b(B\x1b[m\n{bar}\n")
    assert (event["subject"], event["summary"]) == ("Build OK", f"[{'#' * 20}] 100%")


@pytest.mark.parametrize("charset", ["iso-8859-1", '"Windows-1252"', "UTF-16LE", "latin1"])
def test_a_declared_charset_is_used(api, charset):
    headers = {"content-type": f"text/plain; Charset={charset}"}
    sent = "Größe".encode(charset.strip('"'))
    assert api.ok("POST", "/api/publish/a", sent, headers=headers)["subject"] == "Größe"


@pytest.mark.parametrize("charset", ["klingon", "punycode", "zlib"])
def test_an_unknown_charset_is_refused(api, charset):
    headers = {"content-type": f"text/plain; charset={charset}"}
    assert "charset" in api.call("POST", "/api/publish/a", b"a", headers=headers).json()["message"]


def test_a_misspelt_source_is_told_from_a_quiet_one(api):
    posted, quiet = api.post(source=unique("shop"))["source"], api.register().id
    found = api.get(f"/api/sources/unknown?source={posted},{posted}p,{quiet},linear,slack")
    message = f"No source {posted}p has posted. Did you mean {posted}?"
    assert found["unknown"] == [{"source": f"{posted}p", "nearest": posted, "message": message}]


def test_a_source_outside_a_scope_is_unknown_and_never_the_nearest(api):
    hidden = api.post(source=unique("shop"))["source"]
    token = api.person("user", sources=["other"])["token"]
    found = api.get(f"/api/sources/unknown?source={hidden},{hidden}p,linear", by=token)
    assert [each["nearest"] for each in found["unknown"]] == [None] * 3


@pytest.mark.parametrize("filler", ["line\n", "注", "\x01", "😀"], ids=ascii)
def test_of_a_long_log_the_end_is_kept(api, filler):
    text = "Start\n" + filler * (65_000 // len(filler.encode())) + "the cause"
    data = publish(api, text)["data"]
    assert data["cut"] is True
    assert text.endswith(data["text"])
    size = len(json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode())
    assert 16_370 < size <= 16_384


def test_publishing_takes_its_other_fields_from_the_query(api):
    app, key = api.register(), unique("key")
    query = urlencode({"link": "https://example.com/a?b=c", "dedupe": key})
    event = publish(api, "Done", query, kind="Backup.Done", by=app)
    assert (event["source"], event["kind"]) == (app.id, "backup.done")
    assert event["link"] == "https://example.com/a?b=c"
    assert publish(api, "Done again", query, by=app) == event
    refusals = {"source=shop": 403, "subject=x": 400, "link=javascript:x": 400}
    for query, status in refusals.items():
        assert api.call("POST", f"/api/publish/a?{query}", b"x", by=app).status_code == status


def gauges(api, by):
    response = api.call("GET", "/metrics", by=by)
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def test_prometheus_reads_the_metrics(api):
    source, app = unique("s"), api.register()
    before = gauges(api, "user")
    subscription = api.subscribe(app, "https://example.com/never", source=source)
    api.operate(subscription, body={"paused": True})
    api.ring()
    last = [api.post(source=source) for _ in range(3)][-1]
    after = gauges(api, "user")
    assert after["relay_latest_seq", "event"] == last["id"]
    for gauge, more in {
        ("relay_latest_seq", "bell"): 1,
        ("relay_deliveries", "pending"): 3,
        ("relay_subscriptions", "paused"): 1,
    }.items():
        assert after[gauge] == before[gauge] + more
    assert after["relay_budget_used", "bytes"] > 0

    scoped = gauges(api, api.person("user", sources=[source])["token"])
    assert scoped["relay_latest_seq", "bell"] == 0
    assert not {"relay_deliveries", "relay_subscriptions"} & {name for name, *_ in scoped}
    assert ("relay_latest_seq", "event") not in scoped
