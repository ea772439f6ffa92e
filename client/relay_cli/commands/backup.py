"""Exporting and pruning."""

import json
from collections import Counter
from collections.abc import AsyncIterator
from typing import Annotated

import typer

from relay_cli.app import app, connected
from relay_cli.commands.events import events, explain_no_events
from relay_cli.context import Context, RelayCommand
from relay_cli.display import counted
from relay_cli.help import examples
from relay_cli.options import (
    AlwaysJson,
    AsJson,
    Kinds,
    Search,
    Since,
    Sources,
    Until,
    Where,
    Yes,
    listed,
    not_empty,
)
from relay_cli.output import can_ask, confirm, print_done, print_line, progress, say
from relay_cli.talking import talk, warn_of_unknown
from relay_cli.target import host_of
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
            "--all", help="Write a full backup, with payloads, apps, people and subscriptions."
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
    """Print events as lines of JSON, oldest first, or a full backup with --all."""
    source, kind = listed("--source", sources), listed("--kind", kinds)

    async def export_events(relay: Relay) -> None:
        found = relay.all_events(
            q=search, where=where, source=source, kind=kind, since=since, until=until
        )
        if not await _print_events(found):
            await explain_no_events(relay, source, since, until)

    if not everything:
        talk(context.target(), export_events, admin=bool(where), signs="last", read_only=True)
    elif search or where or source or kind or since or until:
        raise Misconfigured("--all is a whole backup, so give no filter.")
    else:
        talk(context.target(), _export_all, admin=True, read_only=True)


async def _print_events(events: AsyncIterator[EventDict]) -> int:
    count = 0
    with progress("Exporting events", prints=True) as report:
        async for event in events:
            print_line(event)
            report(count := count + 1, None)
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
    principals = counted(counts["principal"], "app or person", "apps and people")
    things = [
        *(counted(counts[kind], kind) for kind in ("event", "payload")),
        principals,
        counted(counts["subscription"], "subscription"),
        *(counted(counts[kind], kind) for kind in ("notification", "monitor") if counts[kind]),
    ]
    return f"{', '.join(things[:-1])}, and {things[-1]}"


@connected(events, admin=True, epilog=examples("relay events prune --older-than 90d --dry-run"))
async def prune(
    context: Context,
    older_than: Annotated[
        str,
        typer.Option(
            metavar="90d|DATE|TIME",
            callback=not_empty,
            help="Delete events received before this time.",
        ),
    ],
    sources: Sources = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete old events for good, with their payloads."""
    relay = context.relay
    only = listed("--source", sources)

    async def run(*, dry_run: bool) -> int:
        with progress("Counting events" if dry_run else "Pruning events") as report:
            return await relay.prune_events(
                older_than, source=only, dry_run=dry_run, on_progress=lambda n: report(n, None)
            )

    def which(count: int) -> str:
        origin = f" from {', '.join(only)}" if only else ""
        return f"{counted(count, 'event')}{origin} older than {older_than}"

    if can_ask() and not (yes or dry_run) and (found := await run(dry_run=True)):
        confirm(host_of(relay.url), f"Delete {which(found)}, for good?")
    count = await run(dry_run=dry_run)
    if not count:
        await warn_of_unknown(relay, only)
    sentence = f"{'Would prune' if dry_run else 'Pruned'} {which(count)}."
    print_done({"pruned": count, "dry_run": dry_run}, sentence, as_json=as_json)
