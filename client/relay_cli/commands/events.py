"""Posting and reading events."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer

from relay.base.fields import unknown_field
from relay.sources.api import POSTED_FIELDS
from relay_cli import display
from relay_cli.app import app, connected, group
from relay_cli.context import Context, RelayCommand, RelayGroup
from relay_cli.help import examples
from relay_cli.inputs import read_file, read_json
from relay_cli.options import (
    AlwaysJson,
    AsJson,
    Kinds,
    Limit,
    Search,
    Since,
    Sources,
    Until,
    Where,
    Yes,
    listed,
    lowercase,
    not_empty,
)
from relay_cli.output import can_ask, confirm, print_done, print_json, print_list, say
from relay_cli.talking import warn_of_unknown
from relay_cli.target import host_of
from relay_client import Misconfigured, Relay

EventId = Annotated[int, typer.Argument(metavar="ID", min=0, help="The event's id.")]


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
    """Post an event, and print it. With RELAY_APP and RELAY_KEY set, it is signed as that app."""
    event = read_json(str(file), read_file(file)) if file else {}
    if not isinstance(event, dict):
        raise Misconfigured(f"{file} must hold one JSON object.")
    options = {
        "source": source,
        "kind": kind,
        "subject": subject,
        "summary": summary,
        "link": link,
        "data": data and read_json("--data", data.encode(errors="surrogateescape")),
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
        with _advising_on_dashes("`relay publish KIND -- TEXT`"):
            return super().parse_args(ctx, args)


@contextmanager
def _advising_on_dashes(example: str) -> Iterator[None]:
    try:
        yield
    except typer.TyperException as error:
        if type(error).__name__ == "NoSuchOption":  # which Typer does not export
            error.message += f". For text that starts with a dash, write {example}."
        raise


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
        typer.Argument(metavar="[TEXT]", help="The text. By default, it is read from stdin."),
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
    """Post plain text as an event. Its first line is the subject."""
    text = " ".join(words) if words and words != ["-"] else _stdin()
    source = source and lowercase(source)
    event = await context.relay.publish(kind, text, source=source, link=link, dedupe=dedupe)
    print_done(event, f"Published event {event['id']}.", as_json=as_json)


def _stdin() -> BinaryIO:
    if sys.stdin is None or sys.stdin.isatty():
        raise Misconfigured("Give the text after the kind, or pipe it in.")
    return sys.stdin.buffer


class _TakesWords(RelayGroup):
    """`relay events disk full` is a search, unless its first word is a command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _advising_on_dashes("`relay events --search=WORDS`"):
            _, rest, _ = self.make_parser(ctx).parse_args(list(args))
        words = list(takewhile(lambda word: not word.startswith("-"), rest))
        if words and words[0] not in self.commands:
            before, after = args[: -len(rest)], rest[len(words) :]
            if {"-q", "--search"} & {*before, *after}:
                raise Misconfigured(
                    "There are words both with and without -q. Put them all in quotes after -q."
                )
            args = [*before, "--search", " ".join(words), *after]
        return super().parse_args(ctx, args)


events = group(
    "events",
    "List, search, get, delete and prune events.",
    cls=_TakesWords,
    subcommand_metavar="[WORDS | COMMAND [ARGS]...]",
    epilog=examples(
        "relay events build failed --since 7d",
        "relay events --source ci,gh --kind build --json",
        "relay events --source gh --where workflow_run.conclusion=failure",
        "relay events get 42",
    ),
)


@connected(events, "list", read_only=True)
async def list_events(
    context: Context,
    search: Search = None,
    sources: Sources = None,
    kinds: Kinds = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 50,
    before: Annotated[
        int | None, typer.Option(min=0, help="Only events with ids below this.")
    ] = None,
    after: Annotated[
        int | None, typer.Option(min=0, help="Only events with ids above this, oldest first.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List or search events, newest first."""
    source = listed("--source", sources)
    page = await context.relay.list_events(
        q=search,
        where=where,
        source=source,
        kind=listed("--kind", kinds),
        since=since,
        until=until,
        limit=limit,
        before=before,
        after=after,
    )
    if as_json or page["events"] or page["next"] is None:
        print_list(page, "events", display.EVENTS, as_json=as_json)
    if not page["events"]:
        await explain_no_events(context.relay, source, since, until)
    if page["next"] is not None and not as_json:
        more = (
            "For more"
            if len(page["events"]) == limit
            else "Not every event was looked at. To go on"
        )
        say(f"{more}, add --{'before' if after is None else 'after'} {page['next']}.")


async def explain_no_events(relay: Relay, sources: list[str] | None, *moments: str | None) -> None:
    await warn_of_unknown(relay, sources)
    if any(re.fullmatch(r"\s*[0-9]{4}-?[0-9]{2}-?[0-9]{2}\s*", each or "") for each in moments):
        say("A date means the start of that day in UTC, so --until leaves that day out.")


@connected(events, read_only=True)
async def get(context: Context, event_id: EventId, as_json: AlwaysJson = True) -> None:
    """Print one event, with its data."""
    print_json(await context.relay.get_event(event_id))


@connected(events, admin=True, signs="last", read_only=True)
async def payload(context: Context, event_id: EventId) -> None:
    """Print the body of a hook's webhook: its exact bytes, or on a terminal as safe text."""
    content = await context.relay.get_payload(event_id)
    if sys.stdout.isatty():
        print(display.plain_lines(content).removesuffix("\n"), flush=True)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


@connected(events, admin=True)
async def delete(context: Context, event_id: EventId, yes: Yes = False) -> None:
    """Delete an event for good."""
    relay = context.relay
    if can_ask() and not yes:
        event = await relay.get_event(event_id)
        which = f"event {event_id} from {event['source']}, “{event['subject']}”"
        confirm(host_of(relay.url), f"Delete {which}, for good?")
    await relay.delete_event(event_id)
    say(f"Deleted event {event_id}.")


@connected(app, read_only=True)
async def sources(context: Context, as_json: AsJson = False) -> None:
    """List the sources that have posted events, each with its most frequent kinds."""
    print_list(await context.relay.list_sources(), "sources", display.SOURCES, as_json=as_json)


@connected(app, admin=True, signs="last")
async def tui(context: Context) -> None:
    """Open a terminal UI that shows events live, and manages apps and deliveries."""
    relay = context.relay
    from relay_cli.tui.app import RelayApp  # Textual is slow to import.

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Misconfigured("relay tui needs a terminal. In a script, use `relay listen --events`.")
    await RelayApp(relay, await relay.me()).run_async()
