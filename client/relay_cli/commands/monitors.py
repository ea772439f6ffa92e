"""Managing monitors. An app's key or an agent's token manages those that it created."""

from typing import Annotated

import typer

from relay_cli import display
from relay_cli.app import connected, group
from relay_cli.context import Context
from relay_cli.display import phrases, tables
from relay_cli.help import examples
from relay_cli.options import AsJson, Yes, lowercase
from relay_cli.output import (
    can_ask,
    confirm,
    print_done,
    print_list,
    print_record,
    print_value,
    say,
    say_notice,
)
from relay_cli.schedules import Cron, Every, Failures, Grace, Zone, read_definition
from relay_cli.target import host_of
from relay_client.types import MonitorWithRuns

Id = Annotated[
    str,
    typer.Argument(
        metavar="ID",
        parser=lowercase,
        help="The monitor's id: up to 64 letters, digits, hyphens and underscores.",
    ),
]

monitors = group(
    "monitors",
    "Manage monitors, which raise an alert when a job fails or does not run.\n\n"
    "Without a command, it lists them. An admin manages them all, and an app or an agent those "
    "that it created.",
    epilog=examples(
        "relay monitors add backup --cron '0 3 * * *'",
        "curl -fsS --retry 3 $(relay monitors add sync --every 15m)",
    ),
)


def _print_state(monitor: MonitorWithRuns, *, as_json: bool) -> None:
    due = f", and is due by {phrases.local_time(monitor['due_at'])}" if monitor["due_at"] else ""
    print_done(
        monitor, f"{monitor['id']} is {phrases.monitor_state(monitor)}{due}.", as_json=as_json
    )


@connected(monitors, "list", admin=True, signs="first", read_only=True)
async def list_monitors(context: Context, as_json: AsJson = False) -> None:
    """List the monitors, those that are down first."""
    found = await context.relay.list_monitors()
    print_list(found, "monitors", tables.MONITORS, as_json=as_json)
    say_notice(found)


@connected(monitors, admin=True, signs="first")
async def add(
    context: Context,
    monitor_id: Id,
    every: Every = None,
    cron: Cron = None,
    tz: Zone = None,
    grace: Grace = None,
    failures: Failures = None,
    as_json: AsJson = False,
) -> None:
    """Create a monitor or change it, and print its ping URL.

    A new one needs --every or --cron, and its clock starts at once. In a change, what you leave out
    stays as it is. The job reports by requesting the ping URL, with /fail or its exit status added
    on a failure. That needs no token, so keep the URL secret.
    """
    definition = read_definition(every, cron, tz, grace, failures)
    monitor = await context.relay.put_monitor(monitor_id, **definition)
    print_value(monitor, "ping_url", as_json=as_json)
    zone = f" Its schedule is in {monitor['tz']}." if monitor["tz"] else ""
    say(f"{monitor_id} is expected at {phrases.next_times(monitor)}.{zone}")
    if monitor["state"] == "paused":
        say(f"It is paused, until `relay monitors resume {monitor_id}`.")
    say_notice(monitor)


@connected(monitors, admin=True, signs="first", read_only=True)
async def get(context: Context, monitor_id: Id, as_json: AsJson = False) -> None:
    """Print a monitor, its last runs, and the end of its last output."""
    monitor = await context.relay.get_monitor(monitor_id)
    if not as_json:
        print_record(monitor, tables.MONITOR)
        print(flush=True)
    print_list(monitor, "runs", tables.RUNS, as_json=as_json)
    if monitor["output"] and not as_json:
        print(f"\nOutput at {phrases.local_time(monitor['output_at'])}:")
        print(display.plain_lines(monitor["output"].encode()))


@connected(monitors, admin=True, signs="first")
async def pause(context: Context, monitor_id: Id, as_json: AsJson = False) -> None:
    """Stop raising alerts for a monitor. Its job's pings do not end the pause."""
    _print_state(await context.relay.update_monitor(monitor_id, paused=True), as_json=as_json)


@connected(monitors, admin=True, signs="first")
async def resume(context: Context, monitor_id: Id, as_json: AsJson = False) -> None:
    """Watch a paused monitor again. Its clock starts afresh."""
    _print_state(await context.relay.update_monitor(monitor_id, paused=False), as_json=as_json)


@connected(monitors, admin=True, signs="first")
async def rotate(context: Context, monitor_id: Id, as_json: AsJson = False) -> None:
    """Give a monitor a new ping URL, and print it. The old one stops working at once."""
    print_value(await context.relay.rotate_monitor(monitor_id), "ping_url", as_json=as_json)


@connected(monitors, admin=True, signs="first")
async def remove(context: Context, monitor_id: Id, yes: Yes = False) -> None:
    """Remove a monitor, with its runs and its output."""
    relay = context.relay
    if can_ask() and not yes:
        await relay.get_monitor(monitor_id)  # so that a mistyped id fails before the question
        confirm(host_of(relay.url), f"Remove the monitor {monitor_id}, with its runs and output?")
    await relay.remove_monitor(monitor_id)
    say(f"Removed {monitor_id}. A `relay run` with a schedule would create it again.")
