"""Posting events: `relay post` for JSON, and `relay publish` for plain text."""

import sys
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer

from relay.base.fields import unknown_field
from relay.sources.api import POSTED_FIELDS
from relay_cli.app import app, connected
from relay_cli.context import Context, RelayCommand
from relay_cli.help import advising_on_dashes, examples
from relay_cli.inputs import read_file, read_json
from relay_cli.options import (
    AlwaysJson,
    AsJson,
    lowercase,
    not_empty,
)
from relay_cli.output import print_done, print_json
from relay_client import Misconfigured


@connected(app, admin=True, signs="first")
async def post(
    context: Context,
    file: Annotated[
        Path | None,
        typer.Argument(help="A file with the event as JSON, or - for stdin. Options override it."),
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="Who it is from, such as ci. Required with an admin's token.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(help="Its type, such as order.placed. Required.")
    ] = None,
    subject: Annotated[
        str | None, typer.Option(help="Its title, such as 'Order 1042'. Required.")
    ] = None,
    summary: Annotated[
        str | None, typer.Option(help="What happened, in one line. Required.")
    ] = None,
    link: Annotated[str | None, typer.Option(help="A URL with the details.")] = None,
    data: Annotated[str | None, typer.Option(help="Any further data, as a JSON object.")] = None,
    occurred_at: Annotated[
        str | None, typer.Option(help="When it happened, in ISO 8601 with a zone. By default, now.")
    ] = None,
    dedupe: Annotated[
        str | None,
        typer.Option(help="A key of your choice. A second post with this key adds nothing."),
    ] = None,
    as_json: AlwaysJson = True,
) -> None:
    """Post an event, and print it as JSON.

    It needs an admin's or an agent's token. With RELAY_APP and RELAY_KEY set, it is signed as that
    app instead, unless you give --token or pick a profile. After a 5xx or no answer, it tries five
    more times, and the event is stored only once.
    """
    event = read_json(str(file), read_file(file)) if file else {}
    if not isinstance(event, dict):
        raise Misconfigured(f"{file} must hold one JSON object.")
    parsed_data = read_json("--data", data.encode(errors="surrogateescape")) if data else data
    options = {
        "source": source,
        "kind": kind,
        "subject": subject,
        "summary": summary,
        "link": link,
        "data": parsed_data,
        "occurred_at": occurred_at,
        "dedupe": dedupe,
    }
    event |= {name: value for name, value in options.items() if value is not None}
    known = [field.name for field in POSTED_FIELDS]
    if unknown := [name for name in event if name not in known]:
        raise Misconfigured(unknown_field(unknown[0], known).message)
    if missing := [f"--{name}" for name in ("kind", "subject", "summary") if name not in event]:
        raise Misconfigured(f"The event needs {', '.join(missing)}.")
    for name in ("source", "kind"):
        if isinstance(event.get(name), str):
            event[name] = lowercase(event[name])
    print_json(await context.relay.post_event(**event))


class _TakesText(RelayCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with advising_on_dashes("`relay publish KIND -- TEXT`"):
            return super().parse_args(ctx, args)


@connected(
    app,
    admin=True,
    signs="first",
    cls=_TakesText,
    epilog=examples(
        "relay publish backup.done 'Backup done'", "make test 2>&1 | relay publish build.finished"
    ),
)
async def publish(
    context: Context,
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help="The event's type, such as backup.done.")
    ],
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="TEXT", help="The text. By default, it is read from stdin."),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(callback=not_empty, help="Who it is from. By default, your own id."),
    ] = None,
    link: Annotated[str | None, typer.Option(help="A URL with the details.")] = None,
    dedupe: Annotated[
        str | None,
        typer.Option(
            callback=not_empty,
            help="A key of your choice. A second post with this key adds nothing.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Post plain text as an event. Its first line is the subject.

    Of a text over 64 KiB, only the first line and the end are sent. Put -- before text that starts
    with a dash. It takes the same credentials as `relay post`, and tries again in the same way.
    """
    text = " ".join(words) if words and words != ["-"] else _stdin()
    if source:
        source = lowercase(source)
    event = await context.relay.publish(kind, text, source=source, link=link, dedupe=dedupe)
    print_done(event, f"Published event {event['id']}.", as_json=as_json)


def _stdin() -> BinaryIO:
    if sys.stdin is None or sys.stdin.isatty():
        raise Misconfigured("Give the text after the kind, or pipe it in.")
    return sys.stdin.buffer
