"""`relay forward`, between a real relay and a server on loopback."""

import json
import threading
import time

import pytest

from tests.support.callers import eventually, unique
from tests.support.receiver import Handler, Receiver, unused_port
from tests.support.sender_libraries import BODY, accepted_by_its_library, signed_by_its_library
from tests.support.senders import HOOKS, send, take
from tests.support.stand_ins import in_process
from tests.support.workerd import RELAY, Background, Workerd, environment


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Workerd(tmp_path_factory.mktemp("forward"), HOOKS) as relay:
        yield relay


@pytest.fixture
def forward(own, tmp_path):
    def forward(url, *options, **env):
        env = environment(own, XDG_STATE_HOME=str(tmp_path), **env)
        return Background(tmp_path, *RELAY, "forward", url, *options, env=env)

    return forward


@pytest.fixture
def forward_one(own, capsys):
    return lambda url, event, **env: in_process(
        capsys, "forward", url, "--id", event["id"], relay=own, **env
    )


class Target(Receiver):
    """`answer(request)` gives each status."""

    def __init__(self, answer, port=0):
        class Answering(Handler):
            def _answer(self, status):
                super()._answer(answer(self.server.received[-1]), body=b"[red]no[/]\n\x1b[2J")

        self._port = port
        super().__init__(Answering)

    def server_bind(self):
        self.server_address = ("127.0.0.1", self._port)
        super().server_bind()


def ids_at(target):
    return [int(request.headers["relay-event-id"]) for request in target.received]


def until_printed(forwarding, count):
    eventually(lambda: len(forwarding.lines) >= count or forwarding.process.poll() is not None, 90)
    assert len(forwarding.lines) == count, forwarding.said


def webhooks(relay, *bodies, scheme="github"):
    return [send(relay, scheme, body).json()["id"] for body in bodies]


def refusing_bad(request):
    return 400 if request.body == b"bad" else 200


def test_200_arrive_in_order_though_the_target_is_down_and_each_side_is_killed(own, forward):
    port, go_on = unused_port(), threading.Semaphore(0)
    arguments = (f"localhost:{port}/in", "--source", "github")
    bodies = [b'{"number": %d}' % number for number in range(200)]

    def holding_two(request):
        if len(target.received) in (60, 130):
            go_on.acquire(timeout=90)
        return 200

    webhooks(own, b"before the first run")
    with forward(*arguments) as first:
        first.wait_to_say("Connected")
        ids = webhooks(own, *bodies[:150])
        first.wait_to_say("Cannot reach localhost")
        first.process.kill()
    ids += webhooks(own, *bodies[150:])
    with Target(holding_two, port) as target:
        with forward(*arguments) as second:
            eventually(lambda: len(target.received) == 60)
            own.kill()
            go_on.release()
            eventually(lambda: len(target.received) == 130, 90)
            second.process.kill()
        go_on.release()
        with forward(*arguments) as third:
            until_printed(third, 71)
    assert "Retrying" in second.said, "it noticed that the relay was killed"
    # Only the one that was in flight when `forward` was killed comes twice.
    assert ids_at(target) == ids[:130] + ids[129:]
    assert [request.body for request in target.received] == bodies[:130] + bodies[129:]


def test_the_senders_libraries_accept_what_they_signed_minutes_ago(own, forward, receiver):
    schemes, ids = ("github", "stripe", "standard"), []
    for scheme in schemes:
        body = BODY % unique("evt")
        headers = signed_by_its_library(scheme, body, int(time.time()) - 290)
        ids.append(
            own.ok("POST", f"/hooks/{scheme}", body.encode(), by=None, headers=headers)["id"]
        )
    options = ("--source", "GitHub, stripe", "--source", "standard", "--after", ids[0] - 1)
    with forward(receiver.url, *options) as forwarding:
        until_printed(forwarding, 3)
    for scheme, request in zip(schemes, receiver.received, strict=True):
        assert accepted_by_its_library(scheme, request), scheme


def test_refusals_that_are_not_three_in_a_row_are_reported_and_passed(own, forward):
    ids = webhooks(own, b"bad", b"bad", b"good", b"bad")
    with Target(refusing_bad) as target:
        url = f"{target.url}/in?a=1&b=2"
        with forward(url, "--after", ids[0] - 1) as first:
            until_printed(first, 4)
        ids += webhooks(own, b"good")
        with forward(url) as rerun:
            until_printed(rerun, 1)
    assert ids_at(target) == ids
    assert [line.split()[1:3] for line in first.lines] == [
        ["pull_request", status] for status in ("400", "400", "200", "400")
    ]
    assert f"relay forward '{url}' --id {ids[3]}\n" in first.said
    assert "400 ([red]no[/] \ufffd[2J)" in first.said


def test_three_refusals_in_a_row_end_it_and_a_rerun_starts_at_the_first(own, forward):
    statuses = iter([200, 400, 422, 415, *[204] * 4])
    ids = webhooks(own, *[b"{}"] * 5)
    with Target(lambda request: next(statuses)) as target:
        with forward(target.url, "--after", ids[0] - 1) as first:
            assert first.process.wait(30) == 1
        with forward(target.url) as rerun:
            until_printed(rerun, 4)
    assert f"A rerun starts at event {ids[1]}" in first.said
    assert ids_at(target) == ids[:4] + ids[1:]


def test_a_failure_holds_up_what_follows_and_is_said_once(own, forward):
    statuses = iter([401, 401, 200, 200])
    first, second = webhooks(own, b"1", b"2")
    with (
        Target(lambda request: next(statuses)) as target,
        forward(target.url, "--after", first - 1) as forwarding,
    ):
        until_printed(forwarding, 2)
    assert ids_at(target) == [first, first, first, second]
    assert forwarding.said.count("answered with 401") == 1


def test_since_goes_back_past_the_cursor_and_other_events_go_as_frames(own, forward, receiver):
    source = unique("shop")
    events = [own.post(source=source, data=data) for data in (None, {"a": "é"})]
    own.post(source=source, kind="other")
    options = ("--source", source, "--kind", "Order", "--cursor", "place")
    with forward(receiver.url, *options, "--after", events[0]["id"]) as first:
        until_printed(first, 1)
    with forward(receiver.url, *options, "--since", "1h") as again:
        until_printed(again, 2)
    assert [request.frame for request in receiver.received[1:]] == [
        {"type": "event", "seq": event["id"], "event": event} for event in events
    ]


def test_id_sends_the_senders_bytes_and_headers_and_never_through_a_proxy(
    own, forward_one, receiver
):
    body = bytes(range(256))
    event = take(own, "github", body, delivery="one", headers={"content-type": "image/png"})
    proxy = f"http://127.0.0.1:{unused_port()}"
    done = forward_one(f"{receiver.url}/in/?a=1", event, http_proxy=proxy, NO_PROXY="", no_proxy="")
    assert done.status == 0, done.stderr
    [request] = receiver.received
    assert request.target == "/in/?a=1"
    assert request.body == body
    assert request.headers["content-type"] == "image/png"
    assert request.headers["x-github-delivery"] == "one"
    assert "authorization" not in request.headers


def test_a_redirect_is_reported_and_not_followed(own, forward_one, receiver):
    done = forward_one(f"{receiver.url}/status/307?location=/ok", take(own, "github"))
    assert done.status == 1
    assert "a redirect to /ok" in done.stderr
    assert len(receiver.received) == 1


def test_a_token_whose_scope_names_the_hook_forwards_it(own, forward_one, receiver):
    token = own.person("user", sources=["github"])["token"]
    forward_one(receiver.url, take(own, "github", b"mine"), RELAY_ADMIN_TOKEN=token)
    assert receiver.received[0].body == b"mine"


def test_a_token_that_may_not_read_payloads_ends_it_with_advice(own, forward, receiver):
    [event_id] = webhooks(own, b"{}")
    with forward(receiver.url, "--after", event_id - 1, RELAY_ADMIN_TOKEN="") as forwarding:
        assert forwarding.process.wait(30) == 1
    assert "relay people register NAME --source github" in forwarding.said
    assert receiver.received == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["3000"], "must look like http://localhost:3000"),
        (["ftp://localhost/in"], "must look like http://localhost:3000"),
        (["localhost:1", "--id", 1, "--since", "2d"], "--id sends one event"),
        (["localhost:1", "--after", 1, "--since", "2d"], "either --after or --since"),
        (["localhost:1", "--source", ""], "--source is empty"),
        (["localhost:1", "--since", ""], "--since is empty"),
    ],
)
def test_a_misuse_is_named(own, capsys, arguments, words):
    done = in_process(capsys, "forward", *arguments, relay=own)
    assert done.status == 2
    assert words in done.stderr


def test_an_erased_payload_and_a_missing_secret_are_reported_and_passed(own, forward, receiver):
    [erased] = webhooks(own, b"erased")
    [unsigned] = webhooks(own, json.dumps({"type": "Issue"}).encode(), scheme="linear")
    [kept] = webhooks(own, b"kept")
    own.sql("DELETE FROM payloads WHERE event = ?", erased)
    own.configure(RELAY_HOOK_LINEAR=None)
    with forward(receiver.url, "--after", erased - 1) as forwarding:
        until_printed(forwarding, 1)
    assert ids_at(receiver) == [kept]
    assert f"payload of event {erased} was erased" in forwarding.said
    assert f"{unsigned} (issue) is passed over. RELAY_HOOK_LINEAR is not set" in forwarding.said
