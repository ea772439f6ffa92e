"""`relay doctor`: gathering the credentials at hand, and printing what was found."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from relay_cli.app import app
from relay_cli.context import Context, RelayCommand
from relay_cli.display import cell
from relay_cli.doctor import folder
from relay_cli.doctor.examination import Credentials, Examination
from relay_cli.doctor.findings import Finding, Status
from relay_cli.output import print_json, say, stdout_console
from relay_cli.target import Flags, Target
from relay_client import RelayError

_STYLES = {Status.OK: "green", Status.WARNING: "yellow", Status.FAILED: "bold red"}


@app.command(cls=RelayCommand)
def doctor(
    context: Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Try each feature of a live relay, and say what to mend.

    It uses whichever of the tokens, SLACK_SIGNING_SECRET, SLACK_TEAM_ID, RELAY_APP and RELAY_KEY
    are set. A check is "not tried" if it lacks one of those or the relay is too old for it, and
    "not configured" if the relay has that feature turned off. In a relay's folder, it also checks
    wrangler.toml and .env.

    To try Slack's endpoint, it posts one made-up message, whose bell your listeners get. It exits 1
    if any check fails.
    """
    findings = asyncio.run(_collect(context.flags, None if as_json else stdout_console()))
    counts = Counter(finding.status for finding in findings)
    if as_json:
        print_json({"ok": not counts[Status.FAILED], "checks": list(map(asdict, findings))})
    summary = ", ".join(f"{counts[status]} {_label(status)}" for status in Status if counts[status])
    if counts[Status.FAILED]:
        raise RelayError(f"{summary}.")
    say(f"{summary}.")


async def _collect(flags: Flags, console: Console | None) -> list[Finding]:
    findings = []
    async for finding in _examine(flags):
        findings.append(finding)
        if console:
            console.print(_row(finding))
    return findings


async def _examine(flags: Flags) -> AsyncIterator[Finding]:
    here = Path.cwd()
    in_project = folder.holds_a_relay(here)
    try:
        target = Target.find(flags)
    except RelayError as error:
        if not in_project:
            raise
        # The folder can be checked without a relay, and a mistake in it may be why none runs.
        for finding in folder.check(here, is_dev=True):
            yield finding
        yield Finding("relay", Status.FAILED, str(error))
        return
    team_id = target.setting("SLACK_TEAM_ID")
    if in_project:
        for finding in folder.check(here, is_dev=target.is_dev):
            yield finding
        team_id = team_id or folder.team_id(here)
    app_id, key = target.app_credentials()
    credentials = Credentials(
        tokens=target.tokens(),
        app=app_id,
        key=key,
        signing_secret=target.setting("SLACK_SIGNING_SECRET"),
        team_id=team_id.upper(),
    )
    async for finding in Examination(target.url, credentials).findings():
        yield finding


def _label(status: Status) -> str:
    return status.replace("_", " ")


def _row(finding: Finding) -> Table:
    """A table of its own, so that each shows as soon as it is known."""
    row = Table.grid(Column(width=16), Column(width=20), Column(overflow="fold"))
    status = Text(_label(finding.status), _STYLES.get(finding.status, "dim"))
    row.add_row(status, finding.check, cell(finding.detail))
    return row
