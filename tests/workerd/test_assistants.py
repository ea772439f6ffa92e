"""MCP's official clients, through OAuth and a browser, on a relay with the default limits."""

import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.browsing import fill, press, sign_in
from tests.support.callers import DEFAULT_LIMITS, eventually, unique
from tests.support.https import https_proxy
from tests.support.oauth import ClientSite, OAuthClient, register
from tests.support.pool import assert_no_faults
from tests.support.receiver import unused_port
from tests.support.tools import chromium, node_module
from tests.support.workerd import ROOT, Background, Workerd, environment

SUPPORT = ROOT / "tests/support"
SDKS = {
    "python": [sys.executable, "-m", "tests.support.mcp_client"],
    "typescript": ["node", SUPPORT / "mcp_client.cjs"],
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with ClientSite() as running, https_proxy(running.server_port, folder) as origin:
        running.https_origin, running.certificate = origin, folder / "proxy.pem"
        yield running


@pytest.fixture(scope="module")
def own(tmp_path_factory, site):
    """The SDKs take only an https URL for a client's id, so this workerd trusts the site."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_EXTRA_CA_CERTS", str(site.certificate))
        with Workerd(tmp_path_factory.mktemp("workerd"), DEFAULT_LIMITS) as relay:
            yield relay
            assert_no_faults(relay)


def let_an_hour_pass(relay):
    relay.meddle(
        "from durable import bridge\n"
        "bridge._now = lambda before=bridge._now: before() + 3_600_000\n"
    )


@contextmanager
def running(sdk, *arguments):
    env = environment(NODE_PATH=str(node_module("")), NO_PROXY="127.0.0.1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([*SDKS[sdk], *arguments], env=env, cwd=ROOT, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(process, tool, **arguments):
    print(json.dumps({"name": tool, "arguments": arguments}), file=process.stdin)


@pytest.mark.parametrize("by", ["registration", "document"])
@pytest.mark.parametrize("sdk", SDKS)
def test_an_sdk_connects_searches_waits_and_refreshes(browser, own, site, sdk, by):
    source, person = unique("ci"), unique(sdk)
    own.post(source=source, kind="build.failed", subject="Build 7 failed")
    own.post(source="unnamed", kind="build.failed", subject="This failed too")
    redirects = ["http://127.0.0.1/callback", "http://127.0.0.1/cimd/callback"]
    document = site.publish(f"/{sdk}.json", origin=site.https_origin, redirect_uris=redirects)
    arguments = [document] if by == "document" else []

    with running(sdk, f"{own.url}/mcp", *arguments) as client, browser.new_context() as context:
        page = context.new_page()
        page.goto(client.stdout.readline().strip())
        sign_in(page, own.token("admin"))
        name = "Assistant" if by == "document" else f"{sdk} SDK"
        expect(page.get_by_role("heading")).to_have_text(f"Connect “{name}”?", ignore_case=True)
        expect(page.locator("#recipient")).to_contain_text("a program on this computer")
        page.get_by_label("Only the named sources").check()
        fill(page, Named_sources=source, Its_id_under_People=person)
        press(page, "Approve")

        ask(client, "list_events", q="failed")
        [found] = json.loads(client.stdout.readline())["events"]
        assert found["subject"] == "Build 7 failed"
        [before] = [each for each in own.get("/api/people")["people"] if each["id"] == person]

        let_an_hour_pass(own)
        ask(client, "wait_for_event", kind="build.passed")
        eventually(lambda: own.get("/health")["clients"])
        own.post(source=source, kind="build.passed", subject="Build 8 passed")
        assert json.loads(client.stdout.readline())["event"]["subject"] == "Build 8 passed"
        [after] = [each for each in own.get("/api/people")["people"] if each["id"] == person]
        assert after["oauth"]["refreshed_at"] > before["oauth"]["refreshed_at"]


def test_the_browser_follows_the_clients_own_redirects_and_cannot_frame_the_screen(
    browser, own, site
):
    client = OAuthClient(own, redirect_uri=f"{site.url}/callback")
    with ClientSite() as further, browser.new_context() as context:
        page = context.new_page()
        page.goto(own.url + client.target())
        sign_in(page, own.token("admin"))
        page.evaluate(node_module("axe-core/axe.min.js").read_text())
        assert page.evaluate("axe.run()")["violations"] == []

        site.pages["/callback"] = (302, [("location", f"{further.url}/settings")], b"")
        press(page, "Deny")
        expect(page).to_have_url(f"{further.url}/settings")

        frame = f'<iframe src="{own.url}{client.target()}"></iframe>'
        site.pages["/framing"] = (200, [("content-type", "text/html")], frame.encode())
        page.goto(f"{site.url}/framing")
        assert page.frames[1].url.startswith("chrome-error:")


def test_a_stranger_in_a_loop_writes_no_row_and_makes_relay_fetch_nothing(own, site):
    client = OAuthClient(own, site.publish("/stranger.json"))
    forged = {"cookie": f"relay_session_{own.port}=admin.{'0' * 64}", "origin": own.url}
    site.received.clear()

    def knock_on_the_worker():
        for number in range(40):
            for name in ("protected-resource", "protected-resource/mcp", "authorization-server"):
                own.get(f"/.well-known/oauth-{name}", by=None)
            register(own, client_name=f"Client {number}").raise_for_status()
            assert client.redeem(f"rlyo_{number}.x").status_code == 400
            assert client.refresh({"refresh_token": f"rlyr_{number}.x"}).status_code == 400

    def knock_on_the_page():
        for headers in ({"origin": own.url}, forged) * 20:
            assert client.screen(headers).status_code in (401, 429)
            assert client.consent(headers).status_code in (401, 429)

    assert own.cost(knock_on_the_worker)["calls"] == 0
    assert own.cost(knock_on_the_page)["rowsWritten"] == 0
    assert site.received == []


def test_a_document_that_is_slow_or_unreachable_is_given_up(start, site):
    relay = start()
    nowhere = OAuthClient(relay, f"http://127.0.0.1:{unused_port()}/client.json")
    assert "cannot be reached" in nowhere.screen().text
    assert "did not arrive within 5 s" in OAuthClient(relay, f"{site.url}/slow.json").screen().text


def test_the_guides_examples_wait_past_their_libraries_five_seconds(start, tmp_path):
    relay = start(**DEFAULT_LIMITS)
    guide = (ROOT / "docs/assistants.md").read_text(encoding="utf-8")
    env = environment(RELAY_URL=relay.url, TOKEN=relay.person("agent")["token"])
    env |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "NO_PROXY": "127.0.0.1"}
    with ExitStack() as stack:
        programs = [
            stack.enter_context(Background(tmp_path, sys.executable, "-c", example, env=env))
            for example in re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
        ]
        eventually(lambda: relay.get("/health")["clients"] == 2, timeout=90)
        time.sleep(5.5)
        relay.post(kind="backup.done", subject="Done at last")
        for program in programs:
            assert program.process.wait(30) == 0, program.said
            assert json.loads(program.lines[0])["event"]["subject"] == "Done at last"
