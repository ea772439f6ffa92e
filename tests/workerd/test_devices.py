"""Notify this device, in Chromium. It has no push service here, so `subscribe` is a stand-in, and
what the stand-in service was sent is handed to the real service worker.
"""

import json
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.browsers import encoded
from tests.support.browsing import fill, follow, press, says, signed_in
from tests.support.callers import DEFAULT_LIMITS, eventually
from tests.support.services import SECRET
from tests.support.tools import chromium

PUSH_MANAGER = """([url, keys]) => {
  const stored = () => JSON.parse(localStorage.getItem("subscription"));
  const current = () => stored() && {
    options: { applicationServerKey: Uint8Array.from(stored().key).buffer },
    toJSON: () => ({ endpoint: stored().endpoint, keys }),
    unsubscribe: async () => localStorage.removeItem("subscription"),
  };
  PushManager.prototype.getSubscription = async () => current();
  PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
    const made = { endpoint: `${url}${Math.random()}`, key: [...applicationServerKey] };
    localStorage.setItem("subscription", JSON.stringify(made));
    return current();
  };
}"""
SHOWN = """async () => (await (await navigator.serviceWorker.ready).getNotifications())
  .map(({ title, body, data }) => ({ title, body, ...data }))"""


@pytest.fixture(scope="module")
def browser():
    with chromium(whole=True) as launched:
        yield launched


@pytest.fixture
def own(start):
    return start(**DEFAULT_LIMITS)


@contextmanager
def notified(browser, relay, services, by):
    with signed_in(browser, relay, by, ["404"], permissions=["notifications"]) as page:
        fields = services.fields("push")
        page.add_init_script(f"({PUSH_MANAGER})({json.dumps([fields['url'], fields['keys']])})")
        page.goto(f"{relay.url}/?source=shop&where=total%3D5")
        press(page, "Notify this device")
        expect(page.locator("#device")).to_contain_text("This device is told of new events")
        yield page


def deliver(page, relay, plaintext):
    """Hands a push to the service worker, and returns what is newly shown."""
    tools, registrations = page.context.new_cdp_session(page), []
    tools.on(
        "ServiceWorker.workerRegistrationUpdated",
        lambda news: registrations.extend(news["registrations"]),
    )
    tools.send("ServiceWorker.enable")
    eventually(lambda: page.evaluate("true") and registrations)
    push = {"origin": relay.url, "registrationId": registrations[0]["registrationId"]}
    before = page.evaluate(SHOWN)

    # On a busy machine, a push now and then never reaches Chromium's list. A repeat is harmless,
    # since it has the same tag.
    def send_and_look():
        tools.send("ServiceWorker.deliverPushMessage", push | {"data": plaintext})
        page.wait_for_timeout(500)
        return [each for each in page.evaluate(SHOWN) if each not in before]

    return eventually(send_and_look)


def devices(relay):
    return relay.get("/api/notifications")["notifications"]


def test_a_push_is_decrypted_and_shown_and_a_revoked_person_gets_no_more(browser, own, loopback):
    person, services = own.person("user"), loopback.services
    services.add(own, "ntfy", source="shop")
    with notified(browser, own, services, person["token"]) as page:
        own.post(data={"total": 4})
        event = own.post(subject="Théière <b>🫖</b>", data={"total": 5})
        [(plaintext, _, key)] = eventually(lambda: services.pushes)
        subscribed_with = page.evaluate("JSON.parse(localStorage.subscription).key")
        assert encoded(bytes(subscribed_with)) == key
        [shown] = deliver(page, own, plaintext)
        assert shown["title"] == "Théière <b>🫖</b>"
        assert shown["body"] == "Two\nFrom shop"
        assert shown["navigate"] == f"{own.url}/events/{event['id']}"
        [fallback] = deliver(page, own, "not what relay sends")
        assert fallback["body"] == "Something has happened."
        assert page.evaluate("caches.keys()") == []
    own.ok("POST", f"/api/people/{person['id']}/revoke")
    own.post(subject="Afterwards", data={"total": 5})
    eventually(lambda: any("Afterwards" in text for text in services.texts("ntfy")))
    assert len(services.pushes) == 1


def test_each_load_renews_it_says_if_it_was_removed_and_signing_out_ends_it(browser, own, loopback):
    with notified(browser, own, loopback.services, "user") as page:
        [(first_url,)] = own.sql("SELECT url FROM subscriptions")
        page.evaluate("localStorage.removeItem('subscription')")  # as a browser may, unasked
        page.reload()
        eventually(
            lambda: (
                page.evaluate("true") and own.sql("SELECT url FROM subscriptions") != [[first_url]]
            )
        )
        expect(page.locator("#device button")).to_have_text("Stop notifying this device")

        own.ok("PATCH", f"/api/notifications/{devices(own)[0]['id']}", {"paused": True})
        page.reload()
        expect(page.locator("#device")).to_contain_text("is paused")

        own.ok("DELETE", f"/api/notifications/{devices(own)[0]['id']}")
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("has ended")
        assert devices(own) == []

        press(page, "Notify this device")
        expect(page.locator("#device button")).to_have_text("Stop notifying this device")
        press(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()
        assert devices(own) == []


def test_an_admin_adds_a_chat_on_the_screen_and_the_page_can_be_installed(browser, own, loopback):
    url = loopback.services.fields("slack")["url"]
    with signed_in(browser, own, expected_errors=["400"]) as page:
        manifest = page.context.new_cdp_session(page).send("Page.getAppManifest")
        assert manifest["errors"] == []
        assert json.loads(manifest["data"])["display"] == "standalone"
        follow(page, "Notifications")
        fill(page, Webhook_URL=url)
        press(page, "Add notification")
        expect(page.locator("#problem")).to_contain_text("give its format")
        assert SECRET not in page.content()
        fill(page, Webhook_URL=url)
        page.get_by_label("Format").select_option("slack")
        press(page, "Add notification")
        expect(page.locator("#notifications")).to_contain_text("Every alert, to 127.0.0.1")
        press(page, "Send a test to notification 1")
        expect(page.locator("#notice")).to_contain_text("The test arrived")
        follow(page, "Notification 1")
        press(page, "Pause")
        says(page, "Notification 1 is paused, and goes to 127.0.0.1.")
        follow(page, "Remove")
        press(page, "Remove")
        says(page, "Removed the notification.")
