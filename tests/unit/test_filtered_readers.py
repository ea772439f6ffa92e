"""Streams and subscriptions with `q` or `where`: what they get, are told, and cost."""

import pytest

from relay.base.times import DAY, HOUR, MINUTE
from relay.store import contents, json_fields
from relay.streams.machine import Close
from tests.support import backups, senders
from tests.support.callers import BUDGETED
from tests.support.forms import sign_in, submit
from tests.support.world import World

SETTINGS = BUDGETED | senders.HOOKS | {"RELAY_PAYLOAD_DAYS": 1, "RELAY_MAX_CLIENTS": 200}
FAILED = "/events?source=github&where=result=failed&cursors=true"


@pytest.fixture
def world():
    return World(**SETTINGS)


@pytest.fixture
def parsed(monkeypatch):
    """The size of each document that is parsed by itself."""
    sizes, fields_of = [], json_fields.fields_of

    def noting(db, document, look_ups):
        sizes.append(document.size)
        return fields_of(db, document, look_ups)

    monkeypatch.setattr(json_fields, "fields_of", noting)
    return sizes


def hook(world, result, size=0):
    return senders.send(world, "github", {"result": result, "notes": "x" * size}).json()["id"]


def subscribed(world, receivers, source="github", *, paused=False, **more):
    app = receivers.subscribe("200", source, where=["result=failed"], **more)
    world.operate(world.subscription(app), body={"paused": paused})
    return app


def counts(world, app):
    shown = world.subscription(app)
    return shown["pending"], shown["dead"]


def test_a_stream_gets_what_matches_stored_and_live_and_across_evictions(world):
    wanted = [hook(world, "failed")]
    hook(world, "passed")
    stream = world.connect(f"{FAILED}&after=0", by="admin")
    for _ in range(3):
        hook(world, "passed")
        wanted.append(hook(world, "failed"))
        world.evict()
    assert stream.seqs == wanted


def test_what_a_filtered_stream_has_not_acked_is_remembered_across_evictions(world):
    stream = world.connect(FAILED, by="admin")
    for _ in range(70):
        hook(world, "failed")
        world.evict()
    assert len(stream.seqs) == 64
    stream.ack(stream.seqs[-1])
    assert stream.seqs == list(range(1, 71))


def test_a_live_stream_tells_nothing_of_a_payload_to_who_may_not_read_it(world, parsed):
    world.configure(RELAY_PUBLIC="true,github")
    streams = [
        world.connect(f"/events?where=result{operator}failed&cursors=true", by=reader)
        for operator in ("=", "!=")
        for reader in ("user", None)
    ]
    hook(world, "passed")
    assert parsed == []
    admins = world.connect(FAILED, by="admin")
    for result in ("failed", "passed", "failed"):
        hook(world, result)
        world.evict()
    assert admins.seqs == [2, 4]
    assert [each.seqs for each in streams] == [[]] * 4
    assert world.call("GET", FAILED, by=None).status_code == 403


def test_a_stream_is_told_of_a_gap_only_if_it_had_not_passed_what_was_erased(world):
    stayed = world.connect(FAILED, by="admin")
    left_at = stayed.hello["cursor"]
    hook(world, "passed")
    kept_up_to = stayed.frames[-1]["cursor"]
    stayed.leave()
    world.wait(DAY + 2 * HOUR)
    later = hook(world, "failed")
    late, timely = (
        world.connect(f"{FAILED}&after={at}", by="admin") for at in (left_at, kept_up_to)
    )
    assert (late.hello["gap"], late.seqs) == (True, [later])
    assert (timely.hello["gap"], timely.seqs) == (False, [later])
    assert not world.connect("/events?where=result=failed&after=0").hello["gap"]
    assert world.get("/api/events?where=result!=failed&source=github")["events"] == []


def test_a_stream_that_is_behind_when_payloads_are_erased_is_made_to_resume(world):
    for _ in range(150):
        hook(world, "failed")
    world.ms = world.alarm - 1000
    stream = world.connect(f"{FAILED}&after=0", by="admin")
    world.wait(2000)
    assert stream.closed == Close.OVERFLOW


def test_a_payload_is_parsed_once_for_all_who_wait(world, receivers, parsed, monkeypatch):
    subscribed(world, receivers)
    streams = [world.connect(f"/events?where=field{n % 40}!=x", by="admin") for n in range(100)]
    monkeypatch.setattr(contents.Contents, "_read_together", None)
    posted = hook(world, "failed")
    world.wait(MINUTE)
    assert len(parsed) == 1
    assert [each.seqs for each in streams] == [[posted]] * 100
    assert receivers.seqs("200") == [posted]


@pytest.mark.slow
@pytest.mark.parametrize("evicted", [False, True])
def test_a_post_that_matches_nothing_writes_no_more_than_one_of_another_kind(evicted):
    def written(**wanted):
        world = World(**SETTINGS | {"RELAY_DAILY_ROWS": 0, "RELAY_DAILY_READS": 0})
        world.subscribe(world.register(), "https://example.com/", source="github", **wanted)
        for _ in range(100):
            hook(world, "passed", 25_000)
            world.wait(1000)
            evicted and world.evict()
        assert world.alarms_run == 0
        return world.rows_written

    # The meter saves itself now and then, and a wake has more to read.
    # A wake that has judged a costly tail saves a checkpoint, which is about one row in ten posts.
    checkpoints = 10 if evicted else 0
    expected = written(kind="push") + checkpoints
    assert written(where="result=failed") == pytest.approx(expected, abs=8)


def test_a_step_is_bounded_in_bytes_and_is_charged_for_them(world):
    for _ in range(20):
        hook(world, "passed", 1_000_000)
    before = world.get("/health")["daily_reads"]["used"]
    assert world.get("/api/events?where=result=failed&after=0") == {"events": [], "next": 9}
    assert 2200 < world.get("/health")["daily_reads"]["used"] - before < 2600


def test_a_paused_subscription_records_as_dead_what_it_can_no_longer_judge(world, receivers):
    app = subscribed(world, receivers, "github,shop", paused=True)
    for result in ("passed", "failed", "passed"):
        hook(world, result)
    posted = [world.post(data={"result": each})["id"] for each in ("failed", "passed")][:1]
    assert counts(world, app) == (2, 0)
    world.wait(DAY + 3 * HOUR)
    posted.append(hook(world, "failed"))
    assert counts(world, app) == (2, 2)
    assert world.get("/api/events?kind=delivery.dead")["events"]
    [dead] = world.deliveries(app, "dead")
    assert (dead["last_error"], dead["retryable"]) == ("payload erased", False)
    world.operate(world.subscription(app), body={"paused": False})
    world.wait(MINUTE)
    assert sorted(receivers.seqs("200")) == posted
    assert counts(world, app) == (0, 2)


def test_what_was_judged_before_its_erasure_is_not_lost_to_it(world, receivers):
    app = subscribed(world, receivers)
    receivers.instead["200"] = "400"
    failed = hook(world, "failed")
    world.wait(MINUTE)
    hook(world, "passed")
    world.wait(DAY + 2 * HOUR)
    world.evict()
    receivers.instead.clear()
    assert counts(world, app) == (0, 1)
    world.ok("POST", f"/api/apps/{app.id}/deliveries/retry")
    world.wait(MINUTE)
    assert (receivers.seqs("200"), counts(world, app)) == ([failed], (0, 0))


@pytest.mark.parametrize("operation", ["replay", "restore"])
def test_nor_is_it_lost_to_a_replay_or_a_restore(world, receivers, operation):
    app = subscribed(world, receivers)
    receivers.instead["200"] = "400"
    failed = [hook(world, result) for result in ("failed", "passed", "failed")][::2]
    world.wait(DAY + 2 * HOUR)
    if operation == "replay":
        replayed = world.operate(world.subscription(app), "replay", {"since": "7d"})
        assert "cannot be judged" in replayed["notice"]
    else:
        records, world.db = backups.export(world), World().db
        world.evict()
        backups.restore(world, records)
    receivers.instead.clear()
    assert counts(world, app) == (0, 2)
    world.ok("POST", f"/api/apps/{app.id}/deliveries/retry")
    world.wait(MINUTE)
    assert (sorted(receivers.seqs("200")), counts(world, app)) == (failed, (0, 0))


def test_one_callers_streams_may_name_only_so_many_fields(world):
    def opening(field, by="admin"):
        return world.call(
            "GET", f"/events?where={field}=x", by=by, headers={"upgrade": "websocket"}
        )

    assert {opening(f"f{n}.0.0.0.0").status_code for n in (*range(6), 0)} == {101}
    refused = opening("f6.0.0.0.0")
    assert (refused.status_code, "100 fields" in refused.text) == (503, True)
    assert opening("f6.0.0.0.0", by="user").status_code == 101
    world.connections[1].leave()
    assert opening("f6.0.0.0.0").status_code == 101


def test_a_step_of_pruning_parses_a_bounded_number_of_bytes(world, receivers, parsed):
    apps = [subscribed(world, receivers, paused=True) for _ in range(5)]
    for _ in range(20):
        hook(world, "failed", 500_000)
    world.wait(MINUTE)
    step = {"older_than": "0s", "source": "github", "after": 0}
    while step["after"] is not None:
        parsed.clear()
        step["after"] = world.ok("POST", "/api/events/prune", step)["next"]
        assert sum(parsed) < 2 * contents.STEP_BYTES
    assert {counts(world, app) for app in apps} == {(0, 20)}


def test_pruning_counts_only_the_matches_as_lost(world, receivers):
    app = subscribed(world, receivers, "shop", paused=True)
    for result in ("failed", "passed", "passed", "failed"):
        world.post(data={"result": result})
    world.wait(MINUTE)
    world.ok("POST", "/api/events/prune", {"older_than": "0s", "source": "shop"})
    assert counts(world, app) == (0, 2)


def test_a_backup_keeps_the_filter_and_only_its_matches_as_undelivered(world, receivers):
    app = subscribed(
        world, receivers, "shop, github", kind="pull_request,order", q="Pull", paused=True
    )
    wanted = [hook(world, result) for result in ("failed", "passed", "failed")][::2]
    backups.restore(new := World(**SETTINGS), backups.export(world))
    fields = ("source", "kind", "q", "where")
    shown = [new.subscription(app)[name] for name in fields]
    assert shown == ["github,shop", "order,pull_request", "Pull", ["result=failed"]]
    assert counts(new, app) == (0, len(wanted))


def test_conditions_tell_subscriptions_apart_whatever_their_order_or_spaces(world):
    app, url = world.register(), "https://example.com/"
    first, same, other = (
        world.subscribe(app, url, source="shop", where=where)["id"]
        for where in (["a=1", "b=2,3"], ["b = 2, 3", "a=1"], ["a=1"])
    )
    assert first == same != other


def test_one_subscription_sends_each_hooks_own_requests(world):
    world.subscribe(
        world.register(), "https://example.com/", source="github,linear", format="original"
    )
    for scheme in ("github", "linear"):
        senders.send(world, scheme)
    world.wait(MINUTE)
    proofs = ("x-hub-signature-256", "linear-signature")
    sent = [[name in each.headers for name in proofs] for _, each in world.sent]
    assert sent == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"source": "slack", "where": "a=b"}, "A bell has no content"),
        ({"source": "slack", "q": "words"}, "A bell has no content"),
        ({"source": "slack,shop"}, "a subscription of its own"),
        ({"kind": "app,order"}, "name the sources"),
        ({"source": "github,shop", "format": "original"}, "needs a hook's id"),
    ],
)
def test_a_subscription_that_could_not_do_as_asked_is_refused(world, asked, words):
    path = f"/api/apps/{world.register().id}/subscriptions"
    answer = world.call("POST", path, {"url": "https://example.com/"} | asked)
    assert (answer.status_code, words in answer.json()["message"]) == (400, True)


def test_the_page_takes_a_condition_on_each_line_and_says_what_it_searched(world):
    cookie, app = sign_in(world) | {"origin": world.url}, world.register()
    typed = {"source": "shop", "url": "https://example.com/", "where": "a=<b>\r\n\r\nc != D\r\n"}
    submit(world, f"/apps/{app.id}/subscriptions", cookie, **typed)
    assert world.subscription(app)["where"] == ["a=<b>", "c!=D"]

    def screen(path):
        return world.call("GET", path, by=None, headers=cookie).text

    assert "where <code>a=&lt;b&gt;</code> and <code>c!=D</code>" in screen(f"/apps/{app.id}")
    assert "published text" in screen("/?q=absent")
    assert "A right one is" in screen("/?where=a==b")


def test_a_stranger_who_keeps_waking_the_relay_has_its_payloads_judged_once(world):
    world.subscribe(world.register(), "https://hooks.example.com", source="token", where=["a=b"])
    for number in range(25):
        senders.send(world, "token", {"number": number})

    def rows_charged_for_a_wake():
        world.evict()
        assert world.call("GET", "/", by=None).status_code == 200
        return world.hub.db.rows_read

    assert rows_charged_for_a_wake() > 100
    assert rows_charged_for_a_wake() < 50
