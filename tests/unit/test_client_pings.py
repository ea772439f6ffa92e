"""Pings, and the reports of `relay run`, apart from any job."""

import asyncio
import threading
import time

import pytest

from relay_cli import schedules
from relay_cli.running.reporter import Reporter, Waits
from relay_client import Misconfigured, RelayError
from relay_client.pings import KEPT_OUTPUT, PingUrl
from tests.support.callers import eventually
from tests.support.monitored import PING_KEY, MonitorServer
from tests.support.receiver import unused_port

QUICK_RETRIES = Waits(first_retry=0.01, longest_retry=0.01)


@pytest.fixture
def server():
    with MonitorServer() as running:
        yield running


def test_a_pasted_url_gets_the_status_and_the_end_of_the_output(server):
    output = b"a" * KEPT_OUTPUT + b"\xff\0end"
    asyncio.run(PingUrl(f" {server.ping_url}/?rid=1\n").finish(3, output))
    [call] = server.calls
    assert call.path == f"/ping/{PING_KEY}/backup/3?rid=1"
    assert call.body == output[-KEPT_OUTPUT:]


@pytest.mark.parametrize("path", ["", f"/ping/{PING_KEY}", f"/ping/{PING_KEY}/backup/fail"])
def test_what_is_no_ping_url_is_refused(path):
    with pytest.raises(Misconfigured, match="must look like"):
        PingUrl(f"http://127.0.0.1{path}")


@pytest.mark.parametrize(
    ("status", "words"), [(None, "Cannot reach"), (404, "rotated"), (301, "answered 301")]
)
def test_no_error_shows_the_url(server, status, words):
    server.instead["POST"] = (status, {}, {"location": server.ping_url})
    url = server.ping_url if status else f"http://127.0.0.1:{unused_port()}/ping/{PING_KEY}/backup"
    with pytest.raises(RelayError, match=words) as raised:
        asyncio.run(PingUrl(url).start())
    assert PING_KEY not in str(raised.value)


def test_the_last_ping_is_retried_until_the_relay_is_back(server):
    def recover():
        eventually(lambda: len(server.pings) >= 3)
        server.instead.clear()

    server.refuse("POST", 503, "unavailable")
    reporter = Reporter(lambda: PingUrl(server.ping_url), QUICK_RETRIES)
    reporter.start()
    threading.Thread(target=recover).start()
    assert reporter.finish(0, b"", in_haste=False) is None
    assert server.pings[:3] == ["start", "0", "0"]


@pytest.mark.parametrize(
    ("status", "headers"), [(404, {}), (429, {"retry-after": "3600"})], ids=["gone", "budget"]
)
def test_a_refusal_that_a_minute_cannot_mend_is_not_retried(server, status, headers):
    server.refuse("POST", status, "refused", **headers)
    reporter = Reporter(lambda: PingUrl(server.ping_url), QUICK_RETRIES)
    reporter.start()
    assert reporter.finish(0, b"", in_haste=False).status == status
    assert server.pings == ["start", "0"]


def test_a_slow_start_neither_holds_up_the_job_nor_arrives_after_the_end(server):
    job_ended = threading.Event()
    lookups = []

    def find_url():
        lookups.append(job_ended.wait(20))
        return PingUrl(server.ping_url)

    reporter = Reporter(find_url, Waits(before_job=0))
    reporter.start()
    threading.Timer(0.05, job_ended.set).start()
    assert reporter.finish(0, b"", in_haste=False) is None
    assert lookups == [True]
    assert server.pings == ["start", "0"]


def test_a_job_that_was_stopped_waits_less_for_the_relay(server):
    server.instead["POST"] = "hang"
    waits = Waits(before_job=0, one_try=3600, last_ping=3600, last_ping_when_stopped=0.01)
    reporter = Reporter(lambda: PingUrl(server.ping_url), waits)
    reporter.start()
    assert "did not answer" in str(reporter.finish(143, b"", in_haste=True))


def test_a_machine_that_names_no_zone_is_in_utc_only_if_its_clock_is(monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: None)
    monkeypatch.setattr(time, "daylight", 0)
    monkeypatch.setattr(time, "timezone", 0)
    assert schedules.own_zone() == "UTC"
    monkeypatch.setattr(time, "timezone", -3600)
    with pytest.raises(Misconfigured, match="Give --tz"):
        schedules.own_zone()
