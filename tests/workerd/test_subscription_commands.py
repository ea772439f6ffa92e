"""`relay subscriptions` and `relay deliveries`, on a real queue."""

import json

import pytest

from tests.support.callers import eventually
from tests.support.receiver import Handler, Receiver
from tests.support.stand_ins import in_process


@pytest.fixture
def run(relay, capsys):
    def run(*arguments, status=0):
        done = in_process(capsys, *arguments, relay=relay)
        assert done.status == status, done.stderr
        return done

    return run


@pytest.fixture
def app(relay):
    app = relay.register()
    yield app
    relay.ok("POST", f"/api/apps/{app.id}/revoke")  # or the shared relay would warn about it


@pytest.fixture
def add(run, app):
    def add(url, *options):
        return run("subscriptions", "add", app.id, url, "--source", app.id, *options).stdout.strip()

    return add


def test_a_paused_backlog_goes_to_the_new_url_on_resuming(relay, run, app, add, receiver):
    sid = add(f"{receiver.url}/old")
    assert "is paused" in run("subscriptions", "pause", sid).stderr
    event = relay.post(source=app.id)
    table = run("subscriptions", "--app", app.id, "--state", "Paused").stdout
    assert table.splitlines()[-1].split()[:7] == [sid, app.id, app.id, "any", "paused", "1", "0"]
    run("subscriptions", "edit", sid, f"{receiver.url}/new")
    assert "is active" in run("subscriptions", "resume", sid).stderr
    [request] = eventually(lambda: receiver.received)
    assert request.target == "/new"
    assert request.frame["event"] == event


def test_a_subscription_starts_in_the_past_and_replays_it(relay, run, app, add, receiver):
    def sent(count):
        eventually(lambda: len(receiver.received) >= count)
        return sorted(request.frame["seq"] for request in receiver.received)

    first, second = (relay.post(source=app.id)["id"] for _ in range(2))
    sid = add(receiver.url, "--after", first)
    assert sent(1) == [second]
    eventually(lambda: not relay.get(f"/api/deliveries?app={app.id}")["pending"])
    assert "None" not in run("deliveries", "--app", app.id, "--status", "done").stdout
    run("subscriptions", "replay", sid, "--since", "2d")
    assert sent(3) == [first, second, second]
    assert "either --after or --since" in run("subscriptions", "replay", sid, status=2).stderr


def test_a_test_that_is_answered_passes(run, add, receiver):
    attempt = json.loads(run("subscriptions", "test", add(receiver.url), "--json").stdout)
    assert attempt["status"] == 200
    assert receiver.received[0].frame["type"] == "test"


@pytest.mark.local  # Its receiver is on loopback.
def test_a_failed_tests_response_stays_text(run, add):
    class Hostile(Handler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(b"HTTP/1.0 500 No\r\n\r\n[red]no[/]\n\x1b[2J")

    with Receiver(Hostile) as hostile:
        sid = add(hostile.url)
        tested = run("subscriptions", "test", sid, status=1)
    assert "HTTP 500" in tested.stderr
    for shown in (tested.stdout, run("subscriptions", "get", sid).stdout):
        assert "[red]no[/] \ufffd[2J" in shown


def test_a_dead_delivery_is_listed_and_retried(relay, run, app, add, receiver):
    add(f"{receiver.url}/status/422")
    relay.post(source=app.id)
    [dead] = eventually(lambda: relay.deliveries(app, "dead"))
    assert "HTTP 422" in run("deliveries", "--app", app.id).stdout
    for count, retry in enumerate(([dead["id"]], ["--app", app.id]), start=2):
        run("deliveries", "retry", *retry)
        eventually(
            lambda count=count: len(receiver.received) == count and relay.deliveries(app, "dead")
        )


def test_a_removed_id_does_not_stand_for_the_subscription_before_it(run, app, add, receiver):
    kept, removed = add(f"{receiver.url}/a"), add(f"{receiver.url}/b")
    run("subscriptions", "remove", removed)
    assert "no subscription" in run("subscriptions", "remove", removed, status=1).stderr
    listed = json.loads(run("subscriptions", "--app", app.id, "--json").stdout)["subscriptions"]
    assert [str(each["id"]) for each in listed] == [kept]
