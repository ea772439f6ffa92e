"""What an open tab does: the live timeline, and the end of a sign-in."""

import re
import subprocess
import time
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.browsing import (
    fill,
    follow,
    goes_live,
    press,
    says,
    sign_in,
    signed_in,
    subjects,
)
from tests.support.callers import eventually, unique
from tests.support.https import https_proxy
from tests.support.stand_ins import hello
from tests.support.tools import chromium
from tests.support.workerd import environment

MARKUP = '<img src=x onerror="document.title=1"><b>{{7*7}}</b>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def own(pool):
    with pool.lend() as relay:
        yield relay


def test_events_appear_live_and_none_is_missed_or_doubled_over_a_restart(browser, own):
    source = unique("live")
    own.post(source=source, subject="0")
    with signed_in(
        browser, own, "user", ["WebSocket", "net::ERR"], timezone_id="Asia/Tokyo", locale="en-GB"
    ) as page:
        page.goto(f"{own.url}/?source={source}")
        goes_live(page)
        own.post(source="other", subject="filtered out")
        event = own.post(source=source, subject="1", occurred_at="2025-12-30T09:15:00Z")
        expect(subjects(page)).to_have_text(["1", "0"])
        in_tokyo = datetime.fromisoformat(event["received_at"]) + timedelta(hours=9)
        expect(page.locator("#events time").first).to_contain_text(f"{in_tokyo.hour}:{in_tokyo:%M}")

        own.stop()
        expect(page.get_by_role("status")).to_have_text("Reconnecting")
        page.context.set_offline(True)
        own.start()
        for number in range(2, 230):
            own.post(source=source, subject=str(number))
        page.context.set_offline(False)
        expect(subjects(page)).to_have_text([str(number) for number in range(229, 29, -1)])
        follow(page, "Older →")
        expect(subjects(page).first).to_have_text("29")


# Stands in for the relay, so that a test says what comes and sees what is sent.
SCRIPTED_SOCKET = """
window.sockets = [];
window.WebSocket = class {
  static OPEN = 1;
  readyState = 1;
  acks = [];
  constructor(url) { this.query = Object.fromEntries(url.searchParams); sockets.push(this); }
  send(text) {
    if (text === "ping") queueMicrotask(() => this.onmessage({ data: "pong" }));
    else this.acks.push(JSON.parse(text).seq);
  }
  close() {}
  hear(frame) { this.onmessage({ data: JSON.stringify(frame) }); }
};
"""


@pytest.fixture
def scripted(browser, own):
    """The timeline, on a scripted socket and a clock that moves only when told to."""
    with signed_in(browser, own, "user") as page:
        page.add_init_script(SCRIPTED_SOCKET)
        page.clock.install(time=0)
        page.clock.pause_at(60)
        page.reload()
        eventually(lambda: page.evaluate("sockets.length"))
        yield page


def hear(page, *frames):
    script = "frames => frames.forEach(frame => sockets.at(-1).hear({ deletions, ...frame }))"
    deletions = "const { deletions } = JSON.parse(document.body.dataset.stream);"
    page.evaluate(f"frames => {{ {deletions} ({script})(frames) }}", frames)


def test_the_page_acks_at_the_first_limit_that_the_hello_gives(scripted, own):
    event = own.post()

    def frame(seq, summary=""):
        shown = event | {"summary": summary}
        return {"type": "event", "seq": seq, "event": shown, "cursor": f"{seq}.e.1"}

    hear(scripted, hello(count=3, bytes=3000), *map(frame, (1, 2, 3)))
    hear(scripted, frame(4, "注" * 1000), frame(5), {"type": "cursor", "seq": 9, "cursor": "9.e.1"})
    scripted.clock.run_for(4999)
    assert scripted.evaluate("sockets[0].acks") == [3, 4]
    scripted.clock.run_for(1)
    assert scripted.evaluate("sockets[0].acks") == [3, 4, 5]


def test_a_tab_leaves_when_its_session_ends(browser, own):
    with signed_in(browser, own, "user", ["WebSocket", "401"]) as page:
        own.sql("UPDATE sessions SET expires_at = ?", int(time.time() * 1000) + 5000)
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("That sign-in has ended")


def test_the_page_backs_off_until_a_connection_lasts_and_resumes_from_the_cursor(scripted):
    def reconnects_within_500_ms(after_ms):
        before = scripted.evaluate("sockets.length")
        hear(scripted, hello(), {"type": "cursor", "seq": 9, "cursor": "9.e.1"}, {"type": "novel"})
        scripted.clock.run_for(after_ms)
        scripted.evaluate("sockets.at(-1).onclose({ code: 1011 })")
        scripted.clock.run_for(500)
        soon = scripted.evaluate("sockets.length") > before
        scripted.clock.run_for(5000)
        return soon

    first, _, third, after_lasting = map(reconnects_within_500_ms, (0, 0, 0, 30_000))
    assert first
    assert not third
    assert after_lasting
    query = scripted.evaluate("sockets.at(-1).query")
    assert query == {"after": "9.e.1", "cursors": "true", "deletions": "true"}


def test_markup_stays_text_and_a_live_row_is_the_same_as_a_rendered_one(browser, own):
    app = own.register(name=MARKUP)
    with signed_in(browser, own, at=f"{own.url}/?source=shop") as page:
        goes_live(page)
        link = 'https://example.com/"><b>'
        event = own.post(subject=MARKUP, summary=MARKUP, link=link, data={MARKUP: "</code><b>"})
        row = page.locator(f"#event-{event['id']}")
        expect(row.locator(".subject")).to_have_text(MARKUP)
        parts = """row => [...row.querySelectorAll('*')].map(each => [
            each.className, each.innerText, each.pathname,
            [...new URLSearchParams(each.search)].sort(),
        ])"""
        live = row.evaluate(parts)
        page.reload()
        assert row.evaluate(parts) == live
        for path in ("/", f"/events/{event['id']}", "/apps", f"/apps/{app.id}/rotate"):
            page.goto(own.url + path)
            expect(page.locator("main")).to_contain_text(MARKUP)
            expect(page.locator("main :is(b, img)")).to_have_count(0)


def test_a_deleted_event_leaves_every_tab_even_one_that_was_offline(browser, own):
    source = unique("s")
    first, second = (own.post(source=source, subject=f"Secret {n}")["id"] for n in (1, 2))
    at = f"{own.url}/?source={source}"
    with signed_in(browser, own, "user", ["404", "WebSocket", "net::ERR"], at=at) as timeline:
        found, opened = timeline.context.new_page(), timeline.context.new_page()
        found.goto(f"{at}&q=secret"), opened.goto(f"{own.url}/events/{second}")
        eventually(lambda: own.get("/health")["clients"] == 3)
        own.ok("DELETE", f"/api/events/{second}")
        for tab in (timeline, found):
            expect(subjects(tab)).to_have_text(["Secret 1"])
        expect(opened.get_by_role("heading")).to_have_text("Not found")

        timeline.context.set_offline(True)
        own.evict()
        expect(timeline.locator("#link-state")).to_have_text("Reconnecting")
        own.ok("DELETE", f"/api/events/{first}")
        timeline.context.set_offline(False)
        expect(timeline.locator("#empty")).to_be_visible()


def test_signing_out_in_one_tab_signs_out_the_others_whatever_they_show(browser, own):
    app = own.register()
    with signed_in(browser, own, expected_errors=["401", "404"]) as page:
        others = secret, question, failure = [page.context.new_page() for _ in range(3)]
        secret.goto(f"{own.url}/people")
        fill(secret, Id=unique("new"))
        press(secret, "Register person")
        expect(secret.locator("#secret")).to_be_visible()
        question.goto(f"{own.url}/apps/{app.id}/revoke")
        failure.goto(f"{own.url}/apps/nothing")
        eventually(lambda: own.get("/health")["clients"] == 4)
        press(page, "Sign out")
        for tab in others:
            expect(tab.get_by_label("Token")).to_be_visible()
        sign_in(secret, own.token("admin"))
        expect(secret.get_by_role("heading", level=1)).to_have_text("People and agents")


def test_a_draft_outlives_a_lost_socket_and_a_deletion(browser, own):
    event = own.post(source=unique("s"))
    at = f"{own.url}/?source={event['source']}"
    with signed_in(browser, own, expected_errors=["WebSocket", "net::ERR"], at=at) as page:
        goes_live(page)
        page.get_by_text("Post an event").click()
        fill(page, Subject="Half a thought")
        page.context.set_offline(True)
        own.evict()
        expect(page.locator("#link-state")).to_have_text("Reconnecting")
        own.ok("DELETE", f"/api/events/{event['id']}")
        page.context.set_offline(False)
        expect(page.locator("#empty")).to_contain_text("Nothing matches")
        goes_live(page)

        last = own.post(source=event["source"], subject="Once", summary="Once")
        expect(page.locator("#events li").get_by_text("Once")).to_have_count(1)
        own.ok("DELETE", f"/api/events/{last['id']}")
        expect(page.locator("#empty")).to_be_visible()
        expect(page.get_by_label("Subject", exact=True)).to_have_value("Half a thought")


def test_counts_are_renewed_while_they_are_open_and_for_events_outside_the_filter(browser, own):
    source = own.post(source=unique("s"))["source"]
    with signed_in(browser, own, "user", at=f"{own.url}/?source={source}") as page:
        goes_live(page)
        page.get_by_text("Busiest hour").click()
        other = own.post(source=unique("other"))["source"]
        expect(page.locator("#directory")).to_contain_text(other)
        expect(page.locator("#overview details[open] summary")).to_be_focused()
        expect(subjects(page)).to_have_count(1)


def test_the_date_on_a_row_finds_that_row_in_any_zone(browser, own):
    event = own.post(source=unique("s"), occurred_at="2020-01-01T00:00:00Z")
    received = datetime.fromisoformat(event["received_at"])
    zone, hours = ("Etc/GMT+12", -12) if received.hour < 12 else ("Etc/GMT-14", 14)
    day = (received + timedelta(hours=hours)).date()  # which is not the day in UTC
    at = f"{own.url}/?source={event['source']}"
    with signed_in(browser, own, "user", at=at, timezone_id=zone, locale="en-US") as page:
        expect(page.locator("#events time")).to_contain_text(f"{day:%b} {day.day},")
        fill(page, Since=str(day), Until=str(day))
        press(page, "Search")
        expect(page).to_have_url(re.compile("zone="))
        expect(subjects(page)).to_have_count(1)
        page.goto(f"{at}&since={day}&until={day}")
        expect(subjects(page)).to_have_count(1)


@pytest.mark.parametrize("way", ["the link", "the browser's button"])
def test_going_back_finds_the_row_that_was_opened(browser, own, way):
    source = unique("s")
    opened = [own.post(source=source, subject=f"Row {n}") for n in range(25, 0, -1)][2]
    with signed_in(browser, own, "user", at=f"{own.url}/?source={source}") as page:
        follow(page, "Row 23")
        expect(page.get_by_role("heading", level=1)).to_have_text("Row 23")
        for _ in range(3):
            own.post(source=source)
        follow(page, "← Back") if way == "the link" else page.go_back()
        expect(page.locator(f"li#event-{opened['id']}")).to_be_in_viewport()


def test_a_rows_text_can_be_selected_and_a_click_beside_it_opens_it(browser, own):
    event = own.post(source=unique("s"), subject="Copy this line", summary="Copy this line")
    with signed_in(browser, own, "user", at=f"{own.url}/?source={event['source']}") as page:
        box = subjects(page).get_by_role("link").bounding_box()
        page.mouse.move(box["x"] + 1, box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 1, box["y"] + box["height"] / 2, steps=3)
        page.mouse.up()
        assert page.evaluate("String(getSelection())") == "Copy this line"
        page.evaluate("getSelection().empty()")
        page.locator("#events li").click(position={"x": 400, "y": 50})
        expect(page.get_by_role("heading", level=1)).to_have_text("Copy this line")


def test_signing_in_from_a_link_to_a_download_leaves_the_form(browser, own):
    at = f"{own.url}/events/{own.post(data={'n': 1})['id']}/data"
    with signed_in(browser, own, "user", ["401"], at=at) as page, page.expect_download():
        follow(page, "download this event's data")


def test_so_does_signing_in_where_that_link_was_not_found_among_what_is_public(browser, start):
    relay = start(RELAY_PUBLIC="news")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{relay.url}/events/{relay.post(data={'n': 1})['id']}/data")
        expect(page.locator("main")).to_contain_text("It may not be public")
        follow(page, "Sign in")
        sign_in(page, relay.token("user"))
        expect(page.get_by_role("link", name="download this event's data")).to_be_visible()


def test_a_double_click_and_a_reload_show_the_one_secret(browser, own):
    me, app = own.person("admin"), unique("app")
    permissions = ["clipboard-read", "clipboard-write"]
    with signed_in(browser, own, me["token"], ["401"], permissions=permissions) as page:
        follow(page, "Apps")
        fill(page, App_id=app)
        # The first click's answer is lost to the second.
        twice = """async form => {
            const body = new URLSearchParams(new FormData(form));
            await fetch(form.action, { method: "POST", body });
            form.submit();
        }"""
        page.locator("form[action='/apps']").evaluate(twice)
        expect(page.locator("#secret")).to_contain_text("whsec_")

        page.goto(f"{own.url}/people/{me['id']}")
        follow(page, "Rotate")
        expect(page.locator("main")).to_contain_text("This is you")
        other = page.context.new_page()
        other.goto(own.url)
        goes_live(other)
        press(page, "Rotate")
        expect(other.get_by_label("Token")).to_be_visible()
        page.bring_to_front()
        press(page, "Copy")
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        token = page.evaluate("navigator.clipboard.readText()")
        page.reload()
        expect(page.locator("#secret")).to_have_text(token)
        follow(page, "Done →")
        sign_in(page, token)
        expect(page.get_by_role("heading", level=1)).to_contain_text(me["id"])


def test_behind_https_the_cookie_is_secure_and_the_socket_works(browser, own, tmp_path):
    with (
        https_proxy(own.port, tmp_path) as url,
        signed_in(browser, own, at=url, ignore_https_errors=True) as page,
    ):
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["name"].startswith("__Host-")) == (True, True)
        goes_live(page)
        page.get_by_text("Post an event").click()
        fill(page, As_source="ops", Of_kind="Note", Subject="By hand", Summary="Typed")
        press(page, "Post")
        says(page, f"Posted event {own.get('/api/events')['events'][0]['id']}.")
        goes_live(page)
        own.post(subject="Over wss")
        expect(subjects(page).first).to_have_text("Over wss")


def test_a_new_relay_from_its_first_event_to_a_changed_token(browser, own, start):
    new = start()
    person = new.person("user")
    new.ok("DELETE", "/api/events/1")
    with signed_in(browser, new, "admin", ["401", "WebSocket", "net::ERR"]) as page:
        beside = page.context.new_page()
        beside.goto(own.url)
        sign_in(beside, own.token("user"))  # Another port's sign-in leaves this one alone.
        page.reload()
        goes_live(page)
        expect(page.locator("#overview")).to_contain_text("Connected no one", use_inner_text=True)

        def paste(**env):
            command = ["sh", "-c", page.locator("#empty pre code").inner_text()]
            return subprocess.run(
                command, env=environment(no_proxy="*", **env), capture_output=True
            )

        assert b"set it to the admin token" in paste().stderr
        assert new.cost(new.idle)["calls"] == 0, "An open tab lets the object sleep."
        assert new.cost(lambda: paste(RELAY_ADMIN_TOKEN=new.token("admin")))["wakes"] == 1
        expect(subjects(page)).to_have_text(["First event"])
        expect(page.locator("#overview")).to_contain_text("1 event in the last day")
        expect(page.locator("#directory")).to_contain_text("hello")

        new.configure(RELAY_ADMIN_TOKEN="another-token", RELAY_PUBLIC="news")
        follow(page, "Sign in")
        expect(subjects(page)).to_have_count(0)
        sign_in(page, person["token"])
        goes_live(page)
        new.ok("POST", f"/api/people/{person['id']}/revoke")
        expect(page.get_by_role("link", name="Sign in")).to_be_visible()
        expect(subjects(page)).to_have_count(0)
