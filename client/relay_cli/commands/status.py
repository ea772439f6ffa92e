"""Asking a relay how it is: health and check."""

from typing import Annotated

import typer

from relay_cli.app import app, connected
from relay_cli.context import Context
from relay_cli.options import AlwaysJson
from relay_cli.output import print_json, progress_bar, say
from relay_client import RelayError


@connected(app, signs="never", read_only=True)
async def health(
    context: Context,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")] = False,
    as_json: AlwaysJson = True,
) -> None:
    """Print the relay's problems, warnings and usage. Exit 1 on a problem, or without an answer."""
    print_json(report := await context.relay.health())
    for warning in (warnings := report.get("warnings", [])):
        say(warning)
    if not report.get("ok"):
        raise RelayError(" ".join(report.get("problems", {}).values()) or "It is not healthy.")
    if strict and warnings:
        raise typer.Exit(1)


@connected(app, admin=True, read_only=True)
async def check(context: Context, as_json: AlwaysJson = True) -> None:
    """Check the storage's integrity, and count its rows."""
    with progress_bar() as bar:
        task = bar.add_task("Checking", total=1)
        report = await context.relay.check(
            lambda done: bar.update(task, completed=done, refresh=True)
        )
    print_json(report)
    if not report["ok"]:
        raise RelayError(f"The storage has a fault: {report['integrity']}.")
