"""`relay wait`: one event, for a script to go on with."""

import asyncio
from contextlib import suppress
from typing import Annotated

import typer

from relay.base.times import SECOND
from relay.monitors.spans import parse_span
from relay_cli.app import app, connected
from relay_cli.context import Context
from relay_cli.help import examples
from relay_cli.options import AlwaysJson, Kinds, Search, Since, Sources, Where, listed
from relay_cli.output import print_json
from relay_cli.talking import warn_of_unknown
from relay_client import Misconfigured, RelayError


def _seconds(typed: str) -> int:
    """A span as a monitor takes one, or a bare number of seconds."""
    with suppress(ValueError):
        if span := parse_span(f"{typed}s" if typed.strip().isdecimal() else typed):
            return span // SECOND
    raise Misconfigured("--timeout must be a span above zero, such as 30s, 10m or 1h30m.")


@connected(
    app,
    read_only=True,
    epilog=examples(
        "relay wait --kind build.finished --timeout 10m && ./deploy",
        "relay wait --source ci -q 'main failed' --since 5m",
        "relay wait --source gh --where workflow_run.head_sha=$SHA",
    ),
)
async def wait(
    context: Context,
    search: Search = None,
    sources: Sources = None,
    kinds: Kinds = None,
    where: Where = None,
    since: Since = None,
    after: Annotated[
        int | None,
        typer.Option(min=0, help="Match any event with an id above this, even a past one."),
    ] = None,
    timeout: Annotated[
        int | None,
        typer.Option(
            parser=_seconds,
            metavar="10m",
            help="Give up after this long, such as 30s, 10m or 2h. "
            "By default, it waits until it is stopped.",
        ),
    ] = None,
    as_json: AlwaysJson = True,
) -> None:
    """Wait for the next event that matches, and print it as JSON.

    It counts from when it starts, so give --since or --after if the event may have come already. It
    misses nothing when a connection drops. On a timeout it exits 1, and says which --after goes on
    from there.

    Waiting keeps the relay awake, so to wait for hours, use `relay listen --events`.
    """
    source, kind = listed("--source", sources), listed("--kind", kinds)
    # The warning must not delay the wait, which would miss an event that came meanwhile.
    (event, reached), _ = await asyncio.gather(
        context.relay.wait_for_event(
            q=search,
            where=where,
            source=source,
            kind=kind,
            since=since,
            after=after,
            timeout_sec=timeout,
        ),
        warn_of_unknown(context.relay, source),
    )
    if event is None:
        go_on = "" if reached is None else f" To go on from there, add --after {reached}."
        raise RelayError(f"No matching event was seen in time.{go_on}")
    print_json(event)
