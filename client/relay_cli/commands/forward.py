"""`relay forward`: its options, and the line that it prints."""

import time
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Annotated

import httpx
import typer

from relay_cli.app import app, connected
from relay_cli.context import Context
from relay_cli.display import Record, plain
from relay_cli.forwarding.cursors import own_cursor
from relay_cli.forwarding.forwarder import Forwarder
from relay_cli.forwarding.paced import PacedStream
from relay_cli.forwarding.target import LocalServer, ServerAnswer
from relay_cli.options import AsJson, Kinds, Search, Sources, Where, listed, not_empty
from relay_cli.output import print_line, say, say_connection
from relay_cli.stopping import until_stopped
from relay_cli.talking import warn_of_unknown
from relay_cli.target import from_environment
from relay_client import Misconfigured
from relay_client.network import http_url


@connected(app, admin=True, signs="last", read_only=True)
async def forward(
    context: Context,
    destination: Annotated[
        str, typer.Argument(metavar="URL", help="Your server, such as localhost:3000/webhook.")
    ],
    sources: Sources = None,
    kinds: Kinds = None,
    search: Search = None,
    where: Where = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="2d|DATE|TIME",
            callback=not_empty,
            help="Start from this time, not where it left off.",
        ),
    ] = None,
    after: Annotated[
        int | None, typer.Option(min=0, help="Start after this event's id, not where it left off.")
    ] = None,
    cursor: Annotated[
        Path | None,
        typer.Option(help="Save the position in this file. By default, it picks a file itself."),
    ] = None,
    event_id: Annotated[
        int | None, typer.Option("--id", min=0, help="Send only this event, once.")
    ] = None,
    give_up_after: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Pass over an event that the server has answered with N errors.",
        ),
    ] = None,
    insecure: Annotated[
        bool,
        typer.Option("--insecure", help="Accept any certificate from a server on this machine."),
    ] = False,
    slack: Annotated[
        bool,
        typer.Option(
            "--slack",
            help="Post what Slack would have posted to your Slack app, in place of events. "
            "It needs SLACK_BOT_TOKEN and SLACK_SIGNING_SECRET.",
        ),
    ] = False,
    hear: Annotated[
        list[str] | None,
        typer.Option(
            metavar="EVENT,…",
            help="With --slack: the app's events, such as app_mention,message.im, or none. "
            "By default, those that the relay has seen Slack send.",
        ),
    ] = None,
    channels: Annotated[
        list[str] | None,
        typer.Option(
            "--channel", metavar="C…", help="With --slack: only these channels' messages."
        ),
    ] = None,
    own: Annotated[
        bool, typer.Option("--own", help="With --slack: also the app's own posts and reactions.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Post each event to your own server, in order. A webhook goes as its sender sent it.

    With --slack, it runs a Slack app in any language.
    """
    relay = context.relay
    url = _target_url(destination)
    if slack:
        for_events = (sources, kinds, search, where, since, after, event_id, give_up_after)
        if any(option is not None for option in for_events):
            raise Misconfigured(
                "--slack cannot go with a filter of events, --since, --after, --id or "
                "--give-up-after. It takes --hear, --channel, --own and --cursor."
            )
        # Imported here, since slack_sdk takes a while to load and no other command needs it.
        from relay_cli.forwarding.slack import SlackOptions, forward_slack

        options = SlackOptions(
            bot_token=_slack_secret(context, "SLACK_BOT_TOKEN", "OAuth & Permissions"),
            signing_secret=_slack_secret(context, "SLACK_SIGNING_SECRET", "Basic Information"),
            api_url=from_environment("SLACK_API_URL"),
            hear=listed("--hear", hear),
            channels=listed("--channel", channels) or [],
            own=own,
            # The URL is left out, or mending a wrong path would pass over what has waited.
            cursor=cursor or own_cursor(relay.url, {"for": ["slack"]}, httpx.URL()),
        )
        async with aclosing(LocalServer(url, insecure=insecure)) as server:
            await forward_slack(relay, server, options, say, partial(_print, as_json))
        return
    if hear or channels or own:
        raise Misconfigured("--hear, --channel and --own go with --slack.")
    source, kind = listed("--source", sources), listed("--kind", kinds)
    filters = {"source": source, "kind": kind, "q": [search] if search else None, "where": where}
    if event_id is not None and (any(filters.values()) or since or cursor or after is not None):
        raise Misconfigured(
            "--id sends one event, so it cannot go with a filter, --since, --after or --cursor."
        )
    if since and after is not None:
        raise Misconfigured("Give either --after or --since.")
    async with aclosing(LocalServer(url, insecure=insecure)) as target:
        forwarder = Forwarder(relay, target, say, partial(_print_event, as_json), give_up_after)
        if event_id is not None:
            await forwarder.send_once(await relay.get_event(event_id))
            return
        stream = PacedStream(
            relay.session,
            "event",
            source=source,
            kind=kind,
            q=search,
            where=where,
            after=after,
            since=since,
            cursor=cursor or own_cursor(relay.url, filters, url),
            on_connection=say_connection,
        )
        await warn_of_unknown(relay, source)
        await until_stopped(forwarder.follow(stream, afresh=since is not None))


def _target_url(text: str) -> httpx.URL:
    is_port_alone = text.strip().partition("/")[0].isdecimal()  # It would pass for an IP address.
    url = http_url(text)
    if is_port_alone or not url:
        raise Misconfigured("The URL to forward to must look like http://localhost:3000/webhook.")
    return url


def _slack_secret(context: Context, name: str, page: str) -> str:
    """Neither secret is sent to the relay, so the environment's counts whichever relay it is."""
    secret = from_environment(name) or context.target().setting(name)
    if not secret:
        raise Misconfigured(f"--slack needs {name}, which is on your Slack app's {page} page.")
    return secret


def _print_event(as_json: bool, event: Record, answer: ServerAnswer) -> None:
    _print(as_json, event["kind"], event["id"], answer)


def _print(as_json: bool, kind: str, event_id: int | str | None, answer: ServerAnswer) -> None:
    if as_json:
        outcome = {"status": answer.status, "duration_ms": answer.duration_ms}
        print_line({"id": event_id, "kind": kind, **outcome})
        return
    took = f"{answer.duration_ms} ms"
    print(f"{time.strftime('%H:%M:%S')}  {plain(kind):<28}  {answer.status}  {took:>7}", flush=True)
