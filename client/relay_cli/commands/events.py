"""Listing, reading and deleting events."""

import re
import sys
from itertools import takewhile
from typing import Annotated, Any

import typer

from relay_cli import display
from relay_cli.app import app, connected, group
from relay_cli.context import Context, RelayGroup
from relay_cli.display import tables
from relay_cli.display.phrases import counted
from relay_cli.help import advising_on_dashes, examples
from relay_cli.options import (
    TIME_HELP,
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
    not_empty,
)
from relay_cli.output import can_ask, confirm, print_done, print_json, print_list, progress, say
from relay_cli.talking import warn_of_unknown
from relay_cli.target import host_of
from relay_client import Misconfigured, Relay

EventId = Annotated[int, typer.Argument(metavar="ID", min=0, help="The event's id.")]


class _TakesWords(RelayGroup):
    """`relay events disk full` is a search, unless its first word is a command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options_before, rest = self._leading_options(ctx, args)
        words = list(takewhile(lambda word: not word.startswith("-"), rest))
        if words and words[0] not in self.commands:
            before, after = args[: -len(rest)], rest[len(words) :]
            options_after, _ = self._leading_options(ctx, after)
            if "search" in options_before or "search" in options_after:
                raise Misconfigured(
                    "There are words both with and without -q. Put them all in quotes after -q."
                )
            args = [*before, "--search", " ".join(words), *after]
        return super().parse_args(ctx, args)

    def _leading_options(self, ctx: Any, args: list[str]) -> tuple[dict[str, Any], list[str]]:
        """The options up to the first word, by their parameters' names, and what follows them."""
        with advising_on_dashes("`relay events --search=WORDS`"):
            options, rest, _ = self.make_parser(ctx).parse_args(list(args))
        return options, rest


events = group(
    "events",
    "List, search, get, delete and prune events.\n\n"
    "Without a command, it lists them, newest first, and searches for any WORDS. To search for a "
    "word that is also a command, such as delete, use -q.",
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
    """List or search events, newest first.

    One search looks through at most 20,000 events or 80 MiB. If there may be more, it says which
    --before or --after goes on from there. With --json, that id is `next`.
    """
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
    has_more = page["next"] is not None
    # "No events." would be untrue of a search that stopped before the end.
    if as_json or page["events"] or not has_more:
        print_list(page, "events", tables.EVENTS, as_json=as_json)
    if not page["events"]:
        await explain_no_events(context.relay, source, since, until)
    if has_more and not as_json:
        is_full = len(page["events"]) == limit
        why = "For more" if is_full else "Not every event was looked at. To go on"
        option = "--before" if after is None else "--after"
        say(f"{why}, add {option} {page['next']}.")


async def explain_no_events(relay: Relay, sources: list[str] | None, *moments: str | None) -> None:
    """Name the likely mistakes in a filter that matched nothing: a source, or a bare date."""
    await warn_of_unknown(relay, sources)
    if any(re.fullmatch(r"\s*[0-9]{4}-?[0-9]{2}-?[0-9]{2}\s*", each or "") for each in moments):
        say("A date means the start of that day in UTC, so --until leaves that day out.")


@connected(events, read_only=True)
async def get(context: Context, event_id: EventId, as_json: AlwaysJson = True) -> None:
    """Print one event, with its data."""
    print_json(await context.relay.get_event(event_id))


@connected(events, admin=True, signs="last", read_only=True)
async def payload(context: Context, event_id: EventId) -> None:
    """Print the body of the webhook that a hook's event came from.

    A file or a pipe gets its exact bytes. On a terminal, control characters are replaced. It needs
    an admin's token, or one whose scope names the hook.
    """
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


@connected(events, admin=True, epilog=examples("relay events prune --older-than 90d --dry-run"))
async def prune(
    context: Context,
    older_than: Annotated[
        str,
        typer.Option(
            metavar="90d|DATE|TIME",
            callback=not_empty,
            help=f"Delete events received before this time. {TIME_HELP}",
        ),
    ],
    sources: Sources = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count them, and delete nothing.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete old events for good, with their payloads.

    On a terminal, it first says how many it would delete, and asks. If it uses up its part of the
    day's budget, it waits for midnight UTC.
    """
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

    if can_ask() and not (yes or dry_run):
        old_events = await run(dry_run=True)
        if old_events:
            confirm(host_of(relay.url), f"Delete {which(old_events)}, for good?")
    count = await run(dry_run=dry_run)
    if not count:
        await warn_of_unknown(relay, only)
    sentence = f"{'Would prune' if dry_run else 'Pruned'} {which(count)}."
    print_done({"pruned": count, "dry_run": dry_run}, sentence, as_json=as_json)


@connected(app, read_only=True)
async def sources(context: Context, as_json: AsJson = False) -> None:
    """List the sources that have posted events, each with its most frequent kinds."""
    print_list(await context.relay.list_sources(), "sources", tables.SOURCES, as_json=as_json)
