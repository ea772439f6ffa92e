"""Every reader picks the same events for the same `q` and `where`."""

import json
from itertools import product
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.browsing import fill, goes_live, press, signed_in, subjects
from tests.support.callers import DEFAULT_LIMITS, eventually, unique
from tests.support.senders import HOOKS, send
from tests.support.stand_ins import in_process
from tests.support.tools import chromium
from tests.support.workerd import RELAY, Background, environment


def test_a_list_a_wait_streams_a_subscription_and_forward_agree(start, receiver, tmp_path, capsys):
    relay = start(**HOOKS | DEFAULT_LIMITS)
    run, app = unique("run"), relay.register()
    where = [f"run={run}", "ref=refs/heads/*", "sender.type != Bot"]
    options = ["--source", "github", "-q", "pull", *(f"--where={each}" for each in where)]
    query = urlencode({"source": "github", "q": "pull", "where": where}, doseq=True)
    added = in_process(
        capsys, "subscriptions", "add", app.id, f"{receiver.url}/sub", *options, relay=relay
    )
    after = ["--after", relay.post()["id"]]
    env = environment(relay, XDG_STATE_HOME=str(tmp_path))
    with (
        relay.socket(f"/events?{query}", by="admin") as live,
        Background(tmp_path, *RELAY, "listen", "--events", *options, *after, env=env) as listening,
        Background(tmp_path, *RELAY, "forward", f"{receiver.url}/fw", *options, *after, env=env),
    ):
        wanted = []
        cases = product(("refs/tags/v1", "refs/heads/main"), ("Bot", "User", None), (0, 100_000))
        for ref, sender, size in cases:
            body = {"run": run, "ref": ref, "sender": {"type": sender}, "notes": "x" * size}
            sent = send(relay, "github", body).json()["id"]
            wanted += [sent] if "heads" in ref and sender != "Bot" else []
        assert [frame["seq"] for frame in live.take(4)] == wanted
        eventually(lambda: len(receiver.at("/fw")) == len(receiver.at("/sub")) == 4, 90)
        eventually(lambda: len(listening.lines) == 4, 90)
    assert [json.loads(line)["seq"] for line in listening.lines] == wanted
    assert [int(each.headers["relay-event-id"]) for each in receiver.at("/fw")] == wanted
    assert sorted(each.frame["seq"] for each in receiver.at("/sub")) == wanted
    listed = in_process(capsys, "events", *options, *after, "--json", relay=relay)
    assert [event["id"] for event in json.loads(listed.stdout)["events"]] == wanted
    waited = in_process(capsys, "wait", *options, *after, relay=relay)
    assert json.loads(waited.stdout)["id"] == wanted[0]
    shown = in_process(capsys, "subscriptions", "list", "--app", app.id, relay=relay)
    assert "sender.type!=Bot" in shown.stdout
    relay.ok("DELETE", f"/api/apps/{app.id}/subscriptions/{added.stdout.strip()}")


def test_the_command_refuses_a_malformed_or_empty_condition(relay, capsys):
    for typed in ("a==b", "sha=", ""):
        outcome = in_process(capsys, "wait", "--where", typed, relay=relay)
        assert (outcome.status, outcome.stderr.count("--where")) == (2, 1)


def test_the_page_follows_what_matches(start):
    own = start(**DEFAULT_LIMITS)
    own.post(subject="stored", data={"ok": False, "text": "disk full"})
    own.post(subject="passed", data={"ok": True, "text": "disk full"})
    with chromium() as browser, signed_in(browser, own, "user") as page:
        page.get_by_text("Filters", exact=True).click()
        fill(page, Words_to_find="disk", Where="ok = false\nskipped!=*")
        press(page, "Search")
        expect(subjects(page)).to_have_text(["stored"])
        goes_live(page)
        own.post(subject="other words", data={"ok": False})
        own.post(subject="skipped", data={"ok": False, "text": "disk", "skipped": 1})
        own.post(subject="live", data={"ok": False, "text": "Disk"})
        expect(subjects(page)).to_have_text(["live", "stored"])
