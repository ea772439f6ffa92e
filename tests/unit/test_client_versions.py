"""What the command says of a relay that lacks a call."""

import json

import pytest

from relay import __version__
from tests.support.stand_ins import http_server, in_process

NO_PATH = 404, {"error": "not_found", "message": "There is nothing at this path."}, {}


@pytest.mark.parametrize(
    ("version", "status", "words"),
    [
        ("0.4.0", "not_tried", "older than this command"),
        (__version__, "failed", "nothing at this path"),
        ("0.100.0", "failed", "nothing at this path"),
    ],
)
def test_doctor_excuses_only_an_older_relay(capsys, monkeypatch, tmp_path, version, status, words):
    monkeypatch.chdir(tmp_path)
    answers = (200, {"info": {"version": version}}, {}), (200, {"tier": "admin"}, {}), NO_PATH
    with http_server(*answers) as server:
        done = in_process(capsys, "doctor", "--json", RELAY_URL=server.url, RELAY_TOKEN="admin")
    findings = {each["check"]: each for each in json.loads(done.stdout)["checks"]}
    assert findings["monitors"]["status"] == status
    assert words in findings["monitors"]["detail"]


def test_another_command_says_that_the_relay_may_be_older(capsys):
    with http_server(NO_PATH) as server:
        assert "may be older" in in_process(capsys, "monitors", RELAY_URL=server.url).stderr
