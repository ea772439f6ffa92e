"""A Bolt app whose listeners are written once, and run as an App or as an AsyncApp."""

import asyncio
import inspect
import threading
from contextlib import contextmanager

from slack_bolt import App
from slack_bolt.async_app import AsyncApp
from slack_sdk import WebClient
from slack_sdk.web.async_client import AsyncWebClient

from relay_client.bolt import AsyncRelayHandler, RelayHandler
from tests.support.slack_api import ERRORS

FLAVOURS = ("sync", "async")


class Bolt:
    def __init__(self, flavour, slack, **options):
        self.is_async = flavour == "async"
        app, client = (AsyncApp, AsyncWebClient) if self.is_async else (App, WebClient)
        # Without the SDK's own retries, which would hide whether the adapter has any.
        client = client("xoxb-test", base_url=slack.base_url, retry_handlers=[])
        self.app = app(client=client, name="test", **options)
        self.heard = []

    def listener(self, name, act=lambda args: None):
        """`act` returns its one call to Slack, if any. What got past it is in `heard`."""

        def run(args):
            act(args)
            self.heard.append((name, args.body))

        async def run_async(args):
            if inspect.isawaitable(call := act(args)):
                await call
            self.heard.append((name, args.body))

        return run_async if self.is_async else run

    def until(self, event):
        """For `act` to return."""
        return asyncio.to_thread(event.wait, 20) if self.is_async else event.wait(20)

    def bodies(self, name):
        return [body for heard, body in self.heard if heard == name]

    @contextmanager
    def running(self, **options):
        if not self.is_async:
            (handler := RelayHandler(self.app, **options)).connect()
            try:
                yield
            finally:
                handler.close()
            return
        handler, loop = AsyncRelayHandler(self.app, **options), asyncio.new_event_loop()
        (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
        try:
            asyncio.run_coroutine_threadsafe(handler.connect_async(), loop).result(30)
            yield
        finally:
            asyncio.run_coroutine_threadsafe(handler.close_async(), loop).result(30)
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def app_of(flavour, slack, **options):
    bolt = Bolt(flavour, slack, **options)
    app, listener = bolt.app, bolt.listener
    app.event({"type": "message", "subtype": "channel_join"})(listener("notice"))
    app.message()(listener("message"))
    app.event("app_mention")(listener("mention", lambda args: args.say("Heard you.")))
    app.event({"type": "message", "subtype": "message_changed"})(listener("edit"))
    app.event({"type": "message", "subtype": "message_deleted"})(listener("deletion"))
    app.event("reaction_added")(listener("reaction"))
    app.event("app_home_opened")(listener("home"))
    app.event("team_join")(listener("join"))
    app.command("/order")(listener("command", lambda args: args.ack(args.command["text"])))
    app.action("more")(listener("button", lambda args: args.ack()))
    app.view("order")(listener("modal", lambda args: args.ack(**ERRORS)))
    return bolt
