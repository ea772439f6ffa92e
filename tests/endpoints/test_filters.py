"""`q` and `where`, as a list gives them."""

import json
from urllib.parse import urlencode

import pytest

from tests.support.callers import unique
from tests.support.senders import send

BODY = """{"ref": "refs/heads/main", "id": 820982911946154508, "price": 1.50, "draft": false,
  "closed": null, "commits": [{"id": "abc"}], "errors": {"404": "gone"}, "a.b": "x,y*", "empty": "",
  "name": "Zo\\u00eb \\ud83d\\ude42 & co", "path": "a\\/b", "half": "\\ud800", "long": "%s",
  "run": "%s", "padding": "%s"}"""
HOLD = [
    *("ref=refs/heads/main", "ref = x, refs/heads/main", "ref=refs/*", "ref=*", "ref!=refs/tags/*"),
    *("id=820982911946154508", "id=8209*", "price=1.50", "draft=false", "draft=*", "closed=null"),
    *("closed!=*", "missing!=x", "missing!=null", "ref.deeper!=*", "commits=*", "commits.0.id=abc"),
    *("errors.404=gone", r"a\.b=x\,y\*", "name=Zoë 🙂 & co", "path=a/b", "empty=*", "long=xxx*"),
    "half=*",
]
DO_NOT = [
    *("ref=refs/heads", "ref=REFS/heads/main", "ref=refs/*/main", r"ref=refs/\*", "ref!=refs/*"),
    *("id=820982911946154500", "price=1.5", "draft=0", "closed=*", "closed=n*", "missing=null"),
    *("commits={*", "commits.1.id=*", "commits.id=abc", "a.b=*", "Ref=*", "long=" + "x" * 195),
]
FORM = {"content-type": "application/x-www-form-urlencoded"}
SENDING = {
    "small": lambda run: (BODY % ("x" * 500, run, "")).encode(),
    "large": lambda run: (BODY % ("x" * 500, run, "y" * 200_000)).encode(),
    "with a byte order mark": lambda run: b"\xef\xbb\xbf" + SENDING["small"](run),
    "small form": lambda run: urlencode({"payload": SENDING["small"](run)}).encode(),
    "large form": lambda run: urlencode({"payload": SENDING["large"](run)}).encode(),
}


def ask(api, by="admin", **query):
    return api.call("GET", f"/api/events?{urlencode(query, doseq=True)}", by=by)


def ids(api, by="admin", **query):
    answer = ask(api, by, **query)
    assert answer.is_success, answer.text
    return [event["id"] for event in answer.json()["events"]]


@pytest.mark.local
@pytest.mark.parametrize("how", SENDING)
def test_each_condition_on_a_payload(api, how):
    run, headers = unique("run"), FORM if "form" in how else {}
    first, second = (
        send(api, "github", SENDING[how](run), headers=headers).json()["id"] for _ in range(2)
    )
    for condition in HOLD + DO_NOT:
        found = ids(api, source="github", where=[condition, f"run={run}"], after=first - 1)
        assert found == ([first, second] if condition in HOLD else []), condition


def test_conditions_on_data_go_with_words_and_pages(api):
    source = unique("ci")
    posted = [
        api.post(source=source, subject=f"Build {'odd' if n % 2 else 'even'}", data={"n": n % 3})[
            "id"
        ]
        for n in range(12)
    ]
    bare = api.post(source=source)["id"]
    assert ids(api, source=source, where="n=0", q="build odd") == [posted[9], posted[3]]
    assert ids(api, source=source, where=["n!=0", "n!=1"], limit=2) == [bare, posted[11]]
    page = ask(api, source=source, where="n=2", after=0, limit=3).json()
    assert ids(api, source=source, where="n=2", after=page["next"]) == [posted[11]]


@pytest.mark.local
def test_a_payload_that_is_not_json_has_no_fields(api):
    bodies = (b"a=1", b"", b"\xff{", b"[" * 2000, b"payload=", b"payload=" + b"\xe9" * 800_000)
    sent = [send(api, "token", body).json()["id"] for body in bodies]
    assert ids(api, source="token", where="a=*", after=sent[0] - 1) == []
    assert ids(api, source="token", where="a!=1", after=sent[0] - 1) == sent


@pytest.mark.workerd
@pytest.mark.local
def test_escapes_in_keys_and_values_are_read_rightly(relay):
    """Only on workerd, since an older SQLite misreads them."""
    key = f'{unique("é")} "quoted"/'
    body = json.dumps({key: 1, "nul": "a\0b"}).replace("/", "\\/").encode()
    sent = send(relay, "token", body).json()["id"]
    assert ids(relay, where=f"{key}=1", after=sent - 1) == [sent]
    assert ids(relay, where="nul=a", after=sent - 1) == []


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("a==b", "A right one is ref=refs/heads/main"),
        ([f"a={n}" for n in range(6)], "at most 5 conditions, not 6"),
        ("a=" + "b" * 199, "1 to 200 characters, not 201"),
    ],
)
def test_a_bad_where_is_a_400_everywhere(api, where, words):
    query = urlencode({"where": where}, doseq=True)
    subscription = {"source": "shop", "url": "https://example.com/", "where": where}
    for answer in (
        api.call("GET", f"/api/events?{query}"),
        api.call("GET", f"/events?{query}"),
        api.call("POST", f"/api/apps/{api.register().id}/subscriptions", subscription),
    ):
        assert (answer.status_code, answer.json()["field"]) == (400, "where")
        assert words in answer.json()["message"]


@pytest.mark.local
def test_where_tells_nothing_of_a_payload_to_who_may_not_read_it(api):
    hooked = send(api, "github", {"secret": "yes"}).json()["id"]
    posted = api.post(data={"secret": "yes"})["id"]
    scoped = api.person("user", sources=["github"])["token"]
    assert ids(api, scoped, where="secret=yes", after=hooked - 1) == [hooked]
    for reader in ("user", api.register(), api.person("agent")["token"]):
        assert ids(api, reader, after=hooked - 1)[0] == hooked
        assert ids(api, reader, where="secret=yes", after=hooked - 1) == [posted]
        assert hooked not in ids(api, reader, where="secret!=no", after=hooked - 1)
        for path in ("/api/events", "/events"):
            refused = api.call("GET", f"{path}?source=shop,github&where=secret=yes", by=reader)
            assert (refused.status_code, refused.json()["field"]) == (403, "where")
            assert "would reveal github's payloads" in refused.json()["message"]


def test_a_search_finds_the_error_in_a_long_log_whose_summary_is_its_end(api):
    source = unique("backup")
    middle = ["copied a file"] * 400
    log = "\n".join(["Nightly backup", *middle, "warning: slow disk", *middle, "ERROR: no space"])
    event = api.ok("POST", f"/api/publish/backup?source={source}", log.encode())
    assert event["subject"] == "Nightly backup"
    assert event["summary"].startswith("…")
    assert event["summary"].endswith("copied a file ERROR: no space")
    for q in ("slow disk", '"slow disk"', "\u201cSLOW disk\u201d nightly"):
        assert ids(api, source=source, q=q) == [event["id"]]
    assert ids(api, source=source, q="fast disk") == []


def test_an_agent_lists_and_waits_with_conditions(api):
    sha = unique("sha")
    wanted, _ = (api.post(data={"run": {"sha": each}})["id"] for each in (sha, "other"))

    def tool(name, **arguments):
        call = {"name": name, "arguments": {"where": [f"run.sha={sha}"], **arguments}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        return api.ok("POST", "/mcp", message)["result"]["structuredContent"]

    assert [event["id"] for event in tool("list_events")["events"]] == [wanted]
    assert tool("wait_for_event", after=wanted - 1)["event"]["id"] == wanted
