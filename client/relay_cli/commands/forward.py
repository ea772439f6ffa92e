"""`relay forward`: its options, and the line that it prints."""

import time
from contextlib import aclosing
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
    as_json: AsJson = False,
) -> None:
    """Post each event to your own server, in order. A webhook goes as its sender sent it."""
    relay = context.relay
    url = _target_url(destination)
    source, kind = listed("--source", sources), listed("--kind", kinds)
    filters = {"source": source, "kind": kind, "q": [search] if search else None, "where": where}
    if event_id is not None and (any(filters.values()) or since or cursor or after is not None):
        raise Misconfigured(
            "--id sends one event, so it cannot go with a filter, --since, --after or --cursor."
        )
    if since and after is not None:
        raise Misconfigured("Give either --after or --since.")
    async with aclosing(LocalServer(url, insecure=insecure)) as target:
        on_answer = _print_as_json if as_json else _print_answer
        forwarder = Forwarder(relay, target, say, on_answer, give_up_after)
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
    # A port alone would be read as an IP address.
    if text.strip().partition("/")[0].isdecimal() or not (url := http_url(text)):
        raise Misconfigured("The URL to forward to must look like http://localhost:3000/webhook.")
    return url


def _print_as_json(event: Record, answer: ServerAnswer) -> None:
    outcome = {"status": answer.status, "duration_ms": answer.duration_ms}
    print_line({"id": event["id"], "kind": event["kind"], **outcome})


def _print_answer(event: Record, answer: ServerAnswer) -> None:
    kind, took = plain(event["kind"]), f"{answer.duration_ms} ms"
    print(f"{time.strftime('%H:%M:%S')}  {kind:<28}  {answer.status}  {took:>7}", flush=True)
