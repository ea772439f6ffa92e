"""`relay export`: events as lines of JSON, or a whole backup."""

import json
from collections import Counter
from collections.abc import AsyncIterator
from typing import Annotated

import typer

from relay_cli.app import app
from relay_cli.commands.events import explain_no_events
from relay_cli.context import Context, RelayCommand
from relay_cli.display.phrases import counted
from relay_cli.help import examples
from relay_cli.options import (
    AlwaysJson,
    Kinds,
    Search,
    Since,
    Sources,
    Until,
    Where,
    listed,
)
from relay_cli.output import print_line, progress, say
from relay_cli.talking import talk
from relay_client import Misconfigured, Relay, RelayError
from relay_client.types import EventDict


@app.command(
    cls=RelayCommand,
    epilog=examples(
        "relay export --all > backup.jsonl", "relay export --source ci --since 7d | jq .subject"
    ),
)
def export(
    context: Context,
    everything: Annotated[
        bool,
        typer.Option(
            "--all",
            help="Write a full backup, with payloads, apps, people, subscriptions, notifications "
            "and monitors. It needs an admin's token, and takes no filter.",
        ),
    ] = False,
    search: Search = None,
    sources: Sources = None,
    kinds: Kinds = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    as_json: AlwaysJson = True,
) -> None:
    """Print events as lines of JSON, oldest first, or a full backup with --all.

    `relay import` restores either. A backup holds URLs and headers that can be secrets, so keep it
    as private as an admin's token.
    """
    source, kind = listed("--source", sources), listed("--kind", kinds)

    async def export_events(relay: Relay) -> None:
        found = relay.all_events(
            q=search, where=where, source=source, kind=kind, since=since, until=until
        )
        count = await _print_events(found)
        if count == 0:
            await explain_no_events(relay, source, since, until)

    if not everything:
        talk(context.target(), export_events, admin=bool(where), signs="last", read_only=True)
    elif search or where or source or kind or since or until:
        raise Misconfigured("--all is a whole backup, so give no filter.")
    else:
        talk(context.target(), _export_all, admin=True, read_only=True)


async def _print_events(events: AsyncIterator[EventDict]) -> int:
    count = 0
    try:
        with progress("Exporting events", prints=True) as report:
            async for event in events:
                print_line(event)
                count += 1
                report(count, None)
    except RelayError as error:
        if not count:
            raise
        # Every line is an event, for jq and its like, so the output itself cannot show this.
        stopped = f"The export is not whole: it stopped after {counted(count, 'event')}."
        raise RelayError(f"{error} {stopped}") from None
    say(f"Exported {counted(count, 'event')}.")
    return count


async def _export_all(relay: Relay) -> None:
    counts: Counter[str] = Counter()
    try:
        with progress("Exporting records", prints=True) as report:
            async for record in relay.export_all():
                # As ASCII, since PowerShell garbles any other text that it redirects.
                print(json.dumps(record, separators=(",", ":")), flush=True)
                counts[record.get("type", "event")] += 1
                report(counts.total(), None)
    except RelayError as error:
        if not counts:
            raise
        raise RelayError(f"{error} The backup is not whole, and cannot be imported.") from None
    say(f"Exported {inventory(counts)}.")


def inventory(counts: Counter[str]) -> str:
    """What a backup holds, in words, from its count of each type of record."""
    principals = counted(counts["principal"], "app or person", "apps and people")
    things = [
        *(counted(counts[kind], kind) for kind in ("event", "payload")),
        principals,
        counted(counts["subscription"], "subscription"),
        *(counted(counts[kind], kind) for kind in ("notification", "monitor") if counts[kind]),
    ]
    return f"{', '.join(things[:-1])}, and {things[-1]}"
