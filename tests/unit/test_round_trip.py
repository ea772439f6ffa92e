"""Whatever relay stores, it exports and imports."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from relay.base.bodies import SmallBody
from relay.base.web import Request
from relay_client.backup.file import open_backup
from tests.support.backups import export, restore
from tests.support.callers import an_event
from tests.support.senders import HOOKS, headers_from
from tests.support.world import Exchange, World

# Mostly what tends to break: controls, line ends, half a surrogate pair, and wide characters.
TEXT = st.text(
    st.sampled_from('a /.:%\\"\t\n\r\0\x1b\x7f\x85\xa0é\u2028\ufeff\ud800😀'), max_size=12
)
LONG_TEXT = TEXT | st.builds(lambda text, times: text * times, TEXT, st.integers(9, 300))
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
HEADER_NAMES = st.sampled_from(["x-note", "x-github-event", "x-github-delivery", "content-type"])
HEADERS = st.dictionaries(HEADER_NAMES, LONG_TEXT, max_size=4)
BODIES = st.binary(max_size=20) | st.builds(
    lambda text: json.dumps({"action": text, "issue": {"number": 1, "title": text}}).encode(),
    LONG_TEXT,
)
OPTIONAL_FIELDS = {
    "subject": TEXT,
    "dedupe": TEXT,
    "link": TEXT.map("https://example.com/{}".format),
    "data": st.dictionaries(TEXT, VALUES, max_size=3),
    "occurred_at": st.datetimes().map("{:%Y-%m-%dT%H:%M:%S}-07:30".format),
}


def send_webhook(world, headers, body):
    """Past httpx, which would refuse headers that the runtime lets through."""
    request = Request(
        "POST", f"{world.url}/hooks/github", headers_from("github", body, 0) | headers
    )
    request.content = SmallBody(body)
    answer = world.run(world.worker.serve(request, Exchange(world, request, body), world.ms))
    assert answer.status == 200


@pytest.mark.slow
@settings(max_examples=60)
@example({"x-note": "a\ttab"}, b"", {}, "", "")
@given(HEADERS, BODIES, st.fixed_dictionaries({}, optional=OPTIONAL_FIELDS), LONG_TEXT, TEXT)
def test_what_was_accepted_comes_back_the_same(tmp_path_factory, headers, body, fields, text, name):
    world = World(**HOOKS)
    send_webhook(world, {key: as_received(value) for key, value in headers.items()}, body)
    # Each of these may be refused, and then stores nothing.
    world.call("POST", "/api/events", an_event(**fields))
    world.call("POST", "/api/publish/note", text.encode(errors="surrogatepass"))
    world.call("POST", "/api/apps", {"id": "app", "name": name})
    subscription = {"source": "github", "url": f"https://example.com/{text}"}
    world.call("POST", "/api/apps/app/subscriptions", subscription)

    records = export(world)
    path = tmp_path_factory.getbasetemp() / "round-trip.jsonl"
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    with open_backup(path) as file:
        assert file.check().contents.counts.total() == len(records)
    new = World(seed=1, **HOOKS)
    restore(new, records)
    assert export(new)[1:] == records[1:]


def as_received(value):
    return value.encode(errors="replace").decode()
