"""Each screen's main job, on a relay in busy use."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import crowd
from tests.support.browsing import fill, follow, press, says, signed_in, subjects
from tests.support.callers import BUDGETED, App, eventually, unique
from tests.support.receiver import Receiver
from tests.support.senders import HOOKS
from tests.support.tools import chromium, node_module

both_ways = pytest.mark.parametrize("javascript", [True, False], ids=["scripts", "no scripts"])


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def own(pool):
    with (
        Receiver() as receiver,
        pool.lend(HOOKS | BUDGETED) as relay,
    ):
        crowd.fill(relay, receiver.url)
        relay.receiver = receiver
        yield relay


def screens(relay):
    hooked, failed = (relay.get(f"/api/events?source={s}")["events"][0] for s in ("github", "shop"))
    return (
        *("/", "/?source=ci&kind=build&since=2d", "/?q=run&before=650", "/?kind=none"),
        *(f"/events/{hooked['id']}", f"/events/{failed['id']}", "/sources", "/sources/shop"),
        *("/apps", "/apps/app-00", "/apps/app-00/subscriptions/1", "/apps/app-00/revoke"),
        *("/deliveries", "/deliveries?app=app-00", "/people", "/status"),
    )


def test_no_screen_reads_more_with_ten_times_the_events_and_deliveries(own, start):
    def costs(relay):
        eventually(lambda: relay.probe("counts")["alarmsRunning"] == 0)
        relay.call("GET", "/")
        return [
            relay.cost(lambda path=path: relay.call("GET", path).raise_for_status())["rowsRead"]
            for path in screens(relay)
        ]

    relay = start(**HOOKS, **BUDGETED)
    crowd.fill(relay, own.receiver.url)
    few = costs(relay)
    crowd.multiply(relay, 10)
    many = costs(relay)
    assert max(more - fewer for fewer, more in zip(few, many, strict=True)) <= 60, "a fuller page"
    assert max(many) < 1000


@both_ways
def test_a_reader_finds_an_event_and_comes_back_to_the_same_place(browser, own, javascript):
    with signed_in(browser, own, "user", java_script_enabled=javascript) as page:
        follow(page, "Sources")
        count = page.locator(".count", has=page.locator("[href='/?source=ci&kind=build']"))
        expect(count.locator("span")).to_have_text("51")
        count.get_by_role("link").click()
        expect(subjects(page)).to_have_count(25)
        fill(page, Words_to_find="RUN", Since="2d")
        press(page, "Search")
        follow(page, "Older →")
        follow(page, "Older →")
        expect(subjects(page)).to_have_text(["Run 1"])
        place = page.url
        follow(page, "Run 1")
        expect(page.locator("article pre code")).to_contain_text('"n": 1')
        with page.expect_download() as saved:
            follow(page, "Download")
        assert saved.value.path().read_text() == '{"n":1}'
        follow(page, "← Back")
        expect(page).to_have_url(re.compile(re.escape(place) + r"&row=\d+#event-"))


@both_ways
def test_an_admin_finds_one_apps_failures_and_retries_them(browser, own, javascript):
    number = 1 + javascript
    app = App(f"app-{number:02}", "")
    with signed_in(browser, own, java_script_enabled=javascript) as page:
        follow(page, "Apps")
        page.locator("li", has_text=app.id).get_by_role("link", name="10 dead").click()
        expect(page.locator("#deliveries li")).to_have_count(10)
        failures = page.url
        page.get_by_role("button", name="Retry delivery").first.click()
        says(page, re.compile(r"The delivery of event \d+ failed again: HTTP 422\."))

        page.locator("#deliveries").get_by_role("link", name=app.id).first.click()
        expect(page.locator("#state")).to_contain_text("Its receiver keeps failing (HTTP 422)")
        expect(page.locator("#attempts")).to_contain_text(crowd.MARKUP[:-5])
        expect(page.locator("main :is(b, img)")).to_have_count(0)
        fill(page, URL=f"{own.receiver.url}/ok/mended/{number}")
        press(page, "Save URL")
        press(page, "Send a test")
        says(page, re.compile("The test arrived: HTTP 200"))

        page.goto(failures)
        page.get_by_role("button", name="Retry delivery").first.click()
        says(page, re.compile(r"The delivery of event \d+ arrived\."))
        expect(page.locator("#totals")).to_have_text("0 pending, 9 dead")
        press(page, f"Retry all for {app.id}")
        says(page, "Retrying 9 deliveries.")
        eventually(lambda: len(own.receiver.at(f"/ok/mended/{number}")) == 11)


@both_ways
def test_an_admin_takes_an_app_from_its_key_to_its_revocation(browser, own, javascript):
    app = App(unique("beacon"), "")
    with signed_in(browser, own, expected_errors=["400"], java_script_enabled=javascript) as page:
        follow(page, "Apps")
        fill(page, App_id=app.id.title())
        press(page, "Register app")
        expect(page.locator("#secret")).to_contain_text("whsec_")
        follow(page, "Done →")
        fill(page, Only_these_sources="ci, github")
        press(page, "Save scope")
        expect(page.locator("main")).to_contain_text("Reads only ci, github.")

        fill(page, From_source="ci", Of_kind="note", URL="nowhere")
        press(page, "Subscribe")
        expect(page.get_by_label("URL")).to_be_focused()
        expect(page.get_by_role("alert")).to_contain_text("url must be")
        fill(page, URL=f"{own.receiver.url}/ok")
        press(page, "Subscribe")
        follow(page, "note from ci")
        press(page, "Pause")
        expect(page.locator("#state")).to_contain_text("Nothing is sent until you resume it")
        fill(page, Everything_since="2d")
        press(page, "Replay")
        says(page, re.compile("16 deliveries to send. .* wait for Resume"))
        follow(page, "Remove")
        expect(page.locator("main")).to_contain_text(
            re.compile("It sends note from ci to .*Its 16 waiting deliveries will never", re.S)
        )
        follow(page, "Cancel")

        follow(page, "Revoke")
        press(page, "Revoke")
        says(page, f"Revoked {app.id}.")
        follow(page, "16 dead")
        follow(page, "Clear the dead")
        press(page, "Clear")
        says(page, "Clearing 16 dead deliveries.")
        expect(page.locator("#totals")).to_have_text("0 pending, 0 dead")


@both_ways
def test_an_admin_reads_a_payload_makes_a_token_and_sees_the_status(browser, own, javascript):
    with signed_in(
        browser, own, java_script_enabled=javascript, timezone_id="Asia/Kolkata"
    ) as page:
        expect(page.locator(".axis time").first).to_have_text(
            re.compile(":30" if javascript else "UTC")
        )
        follow(page, "Sources")
        hook = page.locator("li", has_text=f"{own.url}/hooks/github")
        hook.locator("[href^='/events/']").click()
        expect(page.locator("article pre")).to_contain_text("<b>{{7*7}}</b>")
        expect(page.locator("main :is(b, img)")).to_have_count(0)

        follow(page, "People")
        fill(page, Id=(name := unique("deployer")))
        page.get_by_label("Tier").select_option("agent")
        page.get_by_text("Limit what it reads").click()
        page.get_by_label("With both empty, read nothing").check()
        press(page, "Register person")
        assert own.get("/api/me", by=page.locator("#secret").inner_text())["sources"] == []
        follow(page, "People")
        expect(page.locator("#people li", has_text=name)).to_contain_text("Reads nothing")

        page.get_by_role("link", name="Status").click()
        expect(page.locator("#notes")).to_contain_text("has 10 dead deliveries: HTTP 422")
        expect(page.get_by_role("meter")).to_have_count(3)


def test_a_keyboard_reaches_older_events_and_a_new_token_in_a_few_presses(browser, own):
    with signed_in(browser, own) as page:
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page).to_have_url(re.compile("before="))
        page.goto(f"{own.url}/people")
        for key in ("Tab", "Enter", "Tab"):
            page.keyboard.press(key)
        expect(page.get_by_label("Id", exact=True)).to_be_focused()


def test_on_a_phone_problems_and_forms_come_first_and_the_header_holds(browser, own):
    person = own.ok("POST", "/api/people", {"id": unique("w").ljust(32, "w"), "tier": "admin"})
    with signed_in(browser, own, person["token"], viewport={"width": 375, "height": 667}) as page:
        assert page.locator(".session p").bounding_box()["height"] < 30
        for path, first in (
            ("/status", "#notes"),
            ("/apps", "form.fields"),
            ("/people", "form.fields"),
        ):
            page.goto(own.url + path)
            expect(page.locator(first)).to_be_in_viewport()


@pytest.mark.parametrize(("width", "scheme"), [(375, "dark"), (1440, "light")])
def test_axe_finds_nothing_serious_and_nothing_overflows(browser, own, width, scheme):
    app = own.register(unique("w").ljust(32, "w"), "W" * 80)
    made = own.subscribe(app, "http://127.0.0.1:1/" + "w" * 480, source=app.id, kind="w" * 64)
    long = {"subject": "W" * 120, "summary": "ש" * 200, "data": {"a": "w" * 999}}
    event = own.post(source=app.id, kind="w" * 64, **long)
    eventually(lambda: own.deliveries(app))
    chat = {"url": f"https://{'w' * 60}.example.com/a", "format": "text", "name": "W" * 80}
    notification = own.ok("POST", "/api/notifications", chat | {"kind": "none", "q": "w" * 200})
    pinged = own.monitor("w" * 64, cron="0 3 * * *", tz="America/Argentina/ComodRivadavia")
    own.ping(pinged), own.ping(f"{pinged}/3", b"w" * 999)
    widest = (
        "/monitors",
        f"/monitors/{'w' * 64}",
        "/notifications",
        f"/notifications/{notification['id']}",
        f"/events/{event['id']}",
        f"/apps/{app.id}",
        f"/apps/{app.id}/subscriptions/{made['id']}",
    )
    size, axe = {"width": width, "height": 900}, node_module("axe-core/axe.min.js").read_text()
    with signed_in(
        browser, own, viewport=size, color_scheme=scheme, reduced_motion="reduce"
    ) as page:
        for path in (*screens(own)[:1], *screens(own)[4:], *widest, "/signin", "/adopting"):
            page.goto(own.url + path)
            page.evaluate(axe)
            found = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")
            serious = [
                each for each in found["violations"] if each["impact"] in ("serious", "critical")
            ]
            assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], path
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
    own.ok("POST", f"/api/apps/{app.id}/revoke")


def test_a_scope_is_confirmed_first_and_counts_follow_a_backlog_as_it_drains(browser, own):
    app = own.register()
    made = own.subscribe(app, f"{own.receiver.url}/slow", source=app.id)
    own.operate(made, body={"paused": True})
    for _ in range(12):
        own.post(source=app.id)
    with signed_in(browser, own) as page:
        page.goto(f"{own.url}/apps/{app.id}")
        fill(page, Only_these_sources="ci")
        press(page, "Save scope")
        expect(page.locator("main")).to_contain_text("12 waiting deliveries will be dead")
        press(page, "Narrow")
        expect(page.locator("#subscriptions")).to_contain_text("0 pending, 12 dead")
        own.ok("PATCH", f"/api/apps/{app.id}", {"unscoped": True})
        follow(page, f"Everything from {app.id}")
        press(page, "Retry all")
        press(page, "Resume")
        expect(page.locator("#facts")).to_contain_text("12 pending")
        expect(page.locator("#facts")).to_contain_text("0 pending, 0 dead")
