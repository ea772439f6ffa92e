"""Hooks against the senders' own libraries, and with real receivers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.callers import eventually, unique
from tests.support.sender_libraries import BODY, accepted_by_its_library, signed_by_its_library
from tests.support.senders import HOOK_SECRETS, HOOKS, headers_from, send, take
from tests.support.workerd import Workerd


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Workerd(tmp_path_factory.mktemp("senders"), HOOKS) as relay:
        yield relay


@pytest.mark.parametrize("scheme", ["github", "stripe", "standard"])
def test_what_a_senders_library_signed_is_accepted_by_it_again_later(own, receiver, scheme):
    body = BODY % unique("evt")
    headers = signed_by_its_library(scheme, body, int(own.now()) - 280)
    event = own.ok("POST", f"/hooks/{scheme}", body.encode(), by=None, headers=headers)
    own.subscribe(
        own.register(), receiver.url, source=scheme, format="original", after=event["id"] - 1
    )
    [request] = eventually(lambda: receiver.received)
    assert (request.body, request.headers["relay-event-id"]) == (body.encode(), str(event["id"]))
    assert accepted_by_its_library(scheme, request)


def test_fifty_of_the_largest_are_taken_and_delivered_at_once_outside_python(own, receiver):
    own.subscribe(own.register(), receiver.url, source="sentry", format="original")
    bodies = [(b'{"action": "%d", "a": [' % n + b"[]," * 349_000 + b"0]}") for n in range(50)]
    with ThreadPoolExecutor(50) as pool:
        assert {
            answer.status_code for answer in pool.map(lambda b: send(own, "sentry", b), bodies)
        } == {200}
    eventually(lambda: len(receiver.received) == 50)
    assert sorted(request.body for request in receiver.received) == sorted(bodies)
    assert own.heap_mb() < 48


def test_a_wrong_signature_wakes_the_object_once_and_no_secret_is_kept(own):
    def knock():
        for scheme in HOOK_SECRETS:
            assert send(own, scheme, secret="whsec_" + "A" * 32).status_code == 401

    eventually(lambda: not own.probe("counts")["alarmsRunning"])
    assert own.cost(knock)["calls"] == len(HOOK_SECRETS)
    assert own.cost(knock)["calls"] == 0
    assert own.get("/api/hooks/github")["refused"]["status"] == 401
    for scheme in HOOK_SECRETS:
        take(own, scheme)
    own.ok("POST", f"/hooks/token/{HOOK_SECRETS['token']}", {}, by=None)
    kept = own.stored_bytes() + own.log.read_bytes()
    assert [secret for secret in HOOK_SECRETS.values() if secret.encode() in kept] == []


def test_the_signature_of_an_hmac_hook_is_not_kept(own):
    take(own, "hmac", b"a body of its own")
    kept = own.stored_bytes()
    assert b"a body of its own" in kept
    assert headers_from("hmac", b"a body of its own", 0)["x-check"].encode() not in kept


def test_a_check_of_a_hook_does_not_reach_the_object(own):
    def check():
        for method in ("GET", "HEAD"):
            for path in ("github", "token/wrong"):
                assert own.call(method, f"/hooks/{path}", by=None).status_code == 200

    eventually(lambda: not own.probe("counts")["alarmsRunning"])
    assert own.cost(check)["calls"] == 0
