import asyncio
import html
import re
import time
from contextlib import asynccontextmanager

from textual.events import Paste

from relay_cli.tui.app import RelayApp
from relay_cli.tui.table import Rows
from relay_client import Relay, retrying
from tests.support.callers import App, eventually, unique
from tests.support.receiver import Handler, Receiver
from tests.support.senders import HOOKS, take

MARKUP = "[b]x[/b] [@click=app.quit]y[/] [/z]"


class Terminal:
    def __init__(self, app, pilot):
        self.app, self.press = app, pilot.press

    @property
    def text(self):
        drawn = re.findall(r"<text[^>]*>(.*?)</text>", self.app.export_screenshot())
        return " ".join(html.unescape(" ".join(drawn)).split())

    async def until(self, check):
        deadline = time.monotonic() + 40
        while not check():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.02)

    async def shows(self, words):
        await self.until(lambda: words in self.text)

    async def answer(self, question, words):
        """The words are pasted, since Textual's pilot sleeps after each key that it presses."""
        await self.shows(question)
        await self.press("ctrl+e", "ctrl+u")
        self.app.post_message(Paste(words))
        await self.until(lambda: self.app.focused.value == words)
        await self.press("enter")

    def rows(self, name):
        return self.app.query_one(f"#{name}", Rows)


@asynccontextmanager
async def terminal(relay, by):
    async with Relay(relay.url, relay.token(by)) as client:
        app = RelayApp(client, await client.me())
        app.animation_level = "none"  # The pilot waits for each animation to end.
        async with app.run_test(size=(80, 24), notifications=True) as pilot:
            await (screen := Terminal(app, pilot)).shows("live")
            yield screen


def test_a_user_reads_searches_and_is_refused_the_admins_keys(relay):
    source, kind = unique("s")[:6], unique("k")[:6]
    relay.post(source=source, kind="a", subject="Oldest")
    relay.post(source=source, kind=kind, subject=MARKUP, data={"k": "\x1b[2J\x9b[/]"})

    async def use():
        async with terminal(relay, "user") as screen:
            timeline = screen.rows("timeline")
            relay.post(source="other", kind="a", subject="Newest")
            await screen.shows("Newest")
            for keys, subject in (
                ("jj", "Oldest"),
                (["up"], MARKUP),
                ("k", "Newest"),
                (["down"], MARKUP),
            ):
                await screen.press(*keys)
                assert timeline.chosen["subject"] == subject
            await screen.press("enter")
            await screen.shows(r'"k": "\u001b[2J\u009b[/]"')
            assert MARKUP in screen.text
            await screen.press("j", "k", "escape")

            for typed, count in (
                (f"Source:{source.upper()}", 2),
                (f"kind:{kind}", 1),
                (f"source:{source} Where:K=*", 0),
                (f"source:{source} where:k=*", 1),
                (f"{source} until:1d", 0),
                (f"{source} OLDEST since:1h", 1),
            ):
                await screen.press("slash")
                await screen.answer("Words to find", typed)
                await screen.until(lambda count=count: len(timeline.items) == count)
            for subject in ("Not wanted", "Not the oldest"):
                relay.post(source=source, subject=subject)
            await screen.shows("Not the oldest")
            assert [event["subject"] for event in timeline.items] == ["Not the oldest", "Oldest"]
            await screen.press("slash")
            await screen.answer("Words to find", "kind:a..b")
            await screen.shows("kind must be")

            assert "Search" in screen.text
            assert "Apps" not in screen.text
            assert "Deliveries" not in screen.text
            for key in "pdnrx":
                await screen.press(key)
                await screen.shows(f"{key} is for admins.")
                assert len(screen.app.screen_stack) == 1
            await screen.press("q")
            assert screen.app.return_code == 0

    asyncio.run(use())


def test_an_admin_uses_every_key_and_a_lost_connection_mends_itself(start, receiver, monkeypatch):
    monkeypatch.setattr(retrying, "LONGEST_WAIT_SEC", 0.25)  # or the wait grows while it is down
    relay = start()
    relay.register("older", MARKUP)

    async def use():
        async with terminal(relay, "admin") as screen:

            async def take_key():
                await screen.shows("whsec_")
                await screen.press("c")
                app = App("beacon", screen.app.clipboard)
                assert app.key in screen.text
                await screen.press("escape")
                await screen.until(lambda: "whsec_" not in screen.text + screen.app.clipboard)
                return app

            await screen.press("p")
            await screen.shows(MARKUP)
            await screen.press("n")
            await screen.answer("new app's id", "a beacon")
            await screen.answer("The id must be", "Beacon")
            await screen.answer("Its name", "Beacon")
            first = await take_key()
            await screen.shows("Beacon")
            assert screen.rows("registry").chosen["id"] == "older", (
                "a new row does not move the cursor"
            )

            await screen.press("k", "r")
            await screen.shows("Rotate Beacon (beacon)? y/n")
            await screen.press("y")
            second = await take_key()
            assert [
                relay.call("GET", "/api/me", by=app).status_code for app in (first, second)
            ] == [401, 200]

            relay.subscribe(second, f"{receiver.url}/status/422", source="shop")
            relay.post()
            eventually(lambda: relay.get("/api/deliveries")["dead"])
            await screen.press("d")
            await screen.shows("0 pending, 1 dead")
            receiver.instead["/status/422"] = "/ok"
            await screen.press("r")
            await screen.until(lambda: relay.deliveries(second, "done"))

            await screen.press("p", "p", "x")
            await screen.shows("Revoke Beacon (beacon)? y/n")
            await screen.press("n")
            assert relay.get("/api/me", by=second)
            await screen.press("x")
            await screen.shows("y/n")
            await screen.press("y")
            await screen.shows("revoked")

            await screen.press("p")
            await asyncio.to_thread(relay.stop)
            await screen.shows("reconnecting")
            await asyncio.to_thread(relay.start)
            relay.post(subject="Back again")
            await screen.shows("Back again")
            await screen.shows("live")

    asyncio.run(use())


def test_details_and_warnings_are_text_and_a_pruned_log_is_loaded_once(start):
    class Refusing(Handler):
        def _answer(self, status):
            super()._answer(422, body=f"{MARKUP}\x1b[2J".encode())

    relay = start(**HOOKS)
    relay.post()
    relay.ok("POST", "/api/events/prune", {"older_than": "2999-01-01"})

    async def use(receiver):
        async with terminal(relay, "admin") as screen:
            client, loads = screen.app._relay, []
            list_events = client.list_events
            client.list_events = lambda **query: loads.append(query) or list_events(**query)
            app = relay.register("shop", MARKUP)
            relay.subscribe(app, receiver.url, source="token")
            take(relay, "token", f"sent {MARKUP}\x1b[2J".encode())
            await screen.shows("delivery.dead")
            assert loads == []
            await screen.press("j")
            await screen.press("enter")
            await screen.shows(f"Payload sent {MARKUP}\ufffd[2J")

            await screen.press("escape", "p")
            await screen.until(lambda: screen.rows("registry").items)
            await screen.press("enter")
            await screen.shows(receiver.url)
            assert MARKUP in screen.text

            await screen.press("escape", "d")
            await screen.shows("1 dead")
            await screen.press("enter")
            await screen.shows(f"Response {MARKUP}")
            assert "\x1b" not in screen.text

        async with terminal(relay, "user") as screen:
            await screen.shows("subscription 1 has 1 dead delivery")
            await screen.press("w")
            await screen.until(lambda: len(screen.app.screen_stack) == 2)

    with Receiver(Refusing) as receiver:
        asyncio.run(use(receiver))
