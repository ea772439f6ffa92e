"""Monitors' calls and pings. test_watching.py has what takes time."""

import pytest

from tests.support.callers import unique


@pytest.fixture
def name(api):
    yield (name := unique("job"))
    api.call("DELETE", f"/api/monitors/{name}")  # or the shared relay would warn about it


def state_of(api, name, by="admin"):
    return api.get(f"/api/monitors/{name}", by=by)


def test_defining_it_again_changes_nothing_and_what_is_left_out_stays(api, name):
    path = f"/api/monitors/{name}"
    fields = {"cron": " 0 3  * * MON-fri", "tz": "europe/berlin", "grace": "2 hours", "failures": 2}
    made, again = api.call("PUT", path, fields), api.call("PUT", path, fields)
    assert made.status_code == 201
    assert again.status_code == 200
    assert again.json() == made.json() | {"notice": None}
    changed = api.ok("PUT", path, {"cron": "@daily"})
    assert [changed[key] for key in ("tz", "grace", "failures")] == ["Europe/Berlin", "2h", 2]
    assert changed["ping_url"] == made.json()["ping_url"]
    assert {at[11:] for at in changed["next_times"]} <= {"22:00:00.000Z", "23:00:00.000Z"}


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({}, "every", "needs a schedule"),
        ({"every": "30s"}, "every", "from a minute"),
        ({"cron": "0 25 * * *"}, "cron", "25 for the hour"),
        ({"cron": "0 0 30 2 *"}, "cron", "never fires"),
        ({"cron": "@daily", "tz": "Berlin"}, "tz", "Europe/Berlin is"),
        ({"every": "1h", "failures": 0}, "failures", "from 1"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(api, name, fields, field, words):
    refusal = api.call("PUT", f"/api/monitors/{name}", fields).json()
    assert refusal["field"] == field
    assert words in refusal["message"]


@pytest.mark.parametrize(
    ("method", "ending", "state", "exit_status"),
    [
        *((method, "", "up", 0) for method in ("GET", "HEAD", "POST")),
        ("GET", "/0/", "up", 0),
        ("POST", "/?create=1&rid=728b3763", "up", 0),
        ("GET", "/fail", "down", None),
        ("POST", "/3", "down", 3),
        ("HEAD", "/255", "down", 255),
    ],
)
def test_a_ping_reports_a_run(api, name, method, ending, state, exit_status):
    url = api.monitor(name)
    assert api.ping(f"{url}/start").text == "OK"
    assert api.call(method, url + ending, by=None).status_code == 200
    found = state_of(api, name)
    [run] = found["runs"]
    assert found["state"] == state
    assert run["exit_status"] == exit_status
    assert run["duration_ms"] >= 0


def test_a_wrong_url_is_404_and_a_wrong_ending_says_what_is_right(api, name):
    url = api.monitor(name)
    _, _, key, _ = url.split("/")
    wrong = (f"/ping/{key[:-1]}x/{name}", f"/ping/{key}/other", f"/ping/é/{name}", "/ping/a/%ff")
    assert {api.ping(each).status_code for each in wrong} == {404}
    assert "/start, /fail" in api.ping(f"{url}/256").json()["message"]
    rotated = api.ok("POST", f"/api/monitors/{name}/rotate")["ping_url"]
    assert api.ping(url).status_code == 404
    assert api.ping(rotated).status_code == 200
    api.ok("DELETE", f"/api/monitors/{name}")
    api.monitor(name)
    assert api.ping(rotated).status_code == 404


@pytest.mark.parametrize(
    ("body", "charset", "end"),
    [
        (b"x" * 1_000_000 + b"\nthe end\n", "", "x\nthe end"),
        (b"\x1b[31m10%\r99%\x1b[0m \xff\x00 done\r\n", "", "99% \ufffd\x00 done"),
        (("é" * 9000 + "fin").encode("utf-16"), "", "éfin"),
        ("déjà".encode("latin-1"), "; charset=ISO-8859-1", "déjà"),
        (b"done", "; charset=nonsense", "done"),
    ],
    ids=["1 MB", "a terminal's", "UTF-16", "Latin-1", "unknown charset"],
)
def test_the_end_of_the_output_is_kept_in_any_encoding(api, name, body, charset, end):
    headers = {"content-type": f"text/plain{charset}"}
    assert api.ping(f"{api.monitor(name)}/1", body, headers).status_code == 200
    output = state_of(api, name)["output"]
    assert output.endswith(end)
    assert len(output.encode()) <= 10_000


@pytest.mark.parametrize(
    ("size", "headers", "cause"),
    [
        (1024 * 1024 + 1, {}, "The body is over 1024 KiB. Send only its end"),
        (3_000_000, {"content-type": "text/plain; charset=utf-16"}, "The body is over 1024 KiB."),
        (100, {"content-encoding": "gzip"}, "The body is compressed"),
    ],
)
def test_a_ping_counts_though_its_output_cannot_be_read(api, name, size, headers, cause):
    assert api.ping(f"{api.monitor(name)}/3", b"x" * size, headers).text == "OK"
    found = state_of(api, name)
    assert found["state"] == "down"
    assert found["output"].startswith(f"relay kept none of this output. {cause}")
    [alert] = api.get(f"/api/events?kind=monitor.down&q={name}")["events"]
    assert alert["subject"] == f"{name} failed with exit status 3"


def test_an_alert_links_to_the_output_and_holds_none_of_it(api, name):
    api.ping(f"{api.monitor(name)}/3", b"password=<b>hunter2</b>")
    [alert] = api.get(f"/api/events?kind=monitor.down&q={name}", by="user")["events"]
    assert alert["subject"] == f"{name} failed with exit status 3"
    assert alert["data"] == {"alert": True, "monitor": name, "reason": "failed"}
    assert "hunter2" not in str(alert)
    assert "password=&lt;b&gt;hunter2" in api.call("GET", alert["link"]).text
    assert f"The monitor {name} is down" in " ".join(api.get("/health")["warnings"])


def test_a_user_sees_states_but_no_url_or_output(api, name):
    url = api.monitor(name)
    api.ping(f"{url}/fail", b"private words")
    assert state_of(api, name, "user")["state"] == "down"
    for path in ("/api/monitors", f"/api/monitors/{name}", "/monitors", f"/monitors/{name}"):
        shown = api.call("GET", path, by="user").text
        assert name in shown
        assert url not in shown
        assert "private words" not in shown


def test_an_app_manages_only_its_own_and_revoking_it_changes_their_urls(api, name):
    app, other = api.register(), api.person("agent", sources=[])["token"]
    url = api.monitor(name, by=app)
    assert [each["id"] for each in api.get("/api/monitors", by=app)["monitors"]] == [name]
    assert api.get("/api/monitors", by=other) == {"monitors": [], "notice": None}
    assert api.call("PUT", f"/api/monitors/{name}", {"every": "2h"}, by=other).status_code == 409
    assert api.ok("PUT", f"/api/monitors/{name}", {"every": "2h"})["owner"] == app.id
    assert api.ping(url).status_code == 200
    api.ok("POST", f"/api/apps/{app.id}/revoke")
    assert api.ping(url).status_code == 404
    assert api.ping(state_of(api, name)["ping_url"]).status_code == 200
