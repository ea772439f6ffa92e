"""`relay listen`: a stream as lines of JSON, with a cursor that never passes an unhandled line."""

import asyncio
import sys
from contextlib import aclosing
from pathlib import Path
from typing import Annotated

import typer

from relay.base.records import BELL_KINDS
from relay_cli.app import app, connected
from relay_cli.context import Context
from relay_cli.display import safe_json
from relay_cli.forwarding.paced import PacedStream
from relay_cli.forwarding.script import run_for_each
from relay_cli.options import (
    AlwaysJson,
    Channels,
    Search,
    Sources,
    Where,
    channel_ids,
    listed,
    lowercase,
    refuse_empty,
)
from relay_cli.output import say, say_connection
from relay_cli.pipe import Output
from relay_cli.stopping import until_stopped
from relay_cli.talking import warn_of_unknown
from relay_cli.target import from_environment
from relay_client import Misconfigured
from relay_client.streams import Position, Stream, Transport

# Ctrl-C stops the reader too, a moment later, and perhaps in the middle of its line.
READER_GRACE_SEC = 0.2


@connected(app, read_only=True)
async def listen(
    context: Context,
    events: Annotated[
        bool, typer.Option("--events", help="Print events, in place of Slack's bells.")
    ] = False,
    after: Annotated[
        int | None, typer.Option(min=0, help="Start after this event's id or bell's seq.")
    ] = None,
    cursor: Annotated[
        Path | None,
        typer.Option(help="Save the position in this file, so that a rerun misses nothing."),
    ] = None,
    transport: Annotated[
        str | None,
        typer.Option(
            metavar="websocket|sse",
            help="Use only this transport. By default, it tries a WebSocket and then SSE.",
        ),
    ] = None,
    sources: Sources = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kind",
            parser=lowercase,
            metavar="KIND",
            help=f"Only these kinds. Those of bells are {', '.join(BELL_KINDS)}. Repeatable.",
        ),
    ] = None,
    search: Search = None,
    where: Where = None,
    channels: Channels = None,
    command: Annotated[
        str | None,
        typer.Option(
            "--exec",
            metavar="CMD",
            help="Run this shell command for each bell or event, with its JSON on stdin. "
            "It is run again until it exits 0.",
        ),
    ] = None,
    as_json: AlwaysJson = True,
) -> None:
    """Print each Slack bell, or with --events each event, as a line of JSON.

    A bell is relay's note that a Slack message exists. The command keeps running, and reconnects
    and resumes as needed.
    """
    relay = context.relay
    source, kind = listed("--source", sources), listed("--kind", kinds)
    channel = channel_ids(channels)
    if events and channels:
        raise Misconfigured("--channel filters Slack's bells, so it cannot go with --events.")
    for option, given in {"--source": source, "--search": search, "--where": where}.items():
        if given and not events:
            raise Misconfigured(f"{option} filters events. Add --events.")
    unknown = [name for name in kind or () if name not in BELL_KINDS]
    if unknown and not events:
        raise Misconfigured(
            f"{unknown[0]} is not a kind of bell. Those are {', '.join(BELL_KINDS)}. "
            "Add --events if it is a kind of event."
        )
    if relay.app and not events:
        raise Misconfigured("An app's key cannot read bells. Add --events, or set RELAY_TOKEN.")
    refuse_empty("--exec", command)  # A shell would succeed, and lose every entry.
    stream_type = PacedStream if command else Stream  # A script may take hours over one entry.
    stream = stream_type(
        relay.session,
        "event" if events else "bell",
        source=source,
        kind=kind,
        q=search,
        where=where,
        channel=channel,
        after=after,
        cursor=cursor,
        transport=_pinned(transport or from_environment("SLACK_RELAY_TRANSPORT")),
        on_connection=say_connection,
    )
    await warn_of_unknown(relay, source)
    if command:
        await until_stopped(run_for_each(stream, command, say))
        return
    if sys.stdout is None:
        raise Misconfigured("Standard output is closed, so there is nowhere to print.")
    output = Output(sys.stdout.fileno())
    until_the_reader_leaves = output.until(lambda: False)
    await until_stopped(_print_frames(stream, output), until_the_reader_leaves)


def _pinned(transport: str) -> Transport | None:
    match lowercase(transport):
        case "" | "auto":
            return None
        case "websocket":
            return "websocket"
        case "sse":
            return "sse"
    raise Misconfigured("--transport (or SLACK_RELAY_TRANSPORT) must be websocket or sse.")


async def _print_frames(stream: Stream, output: Output) -> None:
    """Print each frame, and save the cursor past those that are handled.

    In a file or on a terminal, a line is handled once it is written. In a pipe, it is handled once
    the reader has come back for the next one, so lines go one at a time and the cursor lags by one.
    """
    one_at_a_time = output.is_pipe and bool(stream.cursor)
    async with stream.checkpoint() as (start, save), aclosing(stream.steps(start)) as steps:
        taken: Position | None = None  # just past the line that the reader took last
        try:
            async for frame, position in steps:
                if frame:
                    await output.write_line(safe_json(frame))
                if frame and one_at_a_time:
                    try:
                        await output.until(lambda: output.all_taken)
                    finally:  # A signal may come between the reader's read and our next look.
                        if output.all_taken:
                            if taken:
                                save(taken)
                            taken = position
                elif taken:  # Nothing was printed, so this position waits for that line too.
                    taken = position
                else:
                    save(position)
        except asyncio.CancelledError:
            if taken:
                await asyncio.sleep(READER_GRACE_SEC)
                if not output.reader_left:
                    save(taken)
            raise
