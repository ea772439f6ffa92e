"""Asking a relay how it is: health and check."""

import sys
from typing import Annotated

import typer

from relay_cli.app import app, connected
from relay_cli.context import Context
from relay_cli.display import phrases, tables
from relay_cli.options import AlwaysJson, AsJson
from relay_cli.output import print_json, print_list, print_record, progress_bar, say
from relay_client import RelayError
from relay_client.types import Health, Usage


@connected(app, signs="never", read_only=True)
async def health(
    context: Context,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say how the relay is, whom its budget holds back, and who has used most.

    In a pipe, it prints JSON. It exits 1 if the relay has a problem, or does not answer.
    """
    report = await context.relay.health()
    warnings = report.get("warnings", [])
    if as_json or not sys.stdout.isatty():
        print_json(report)
        for warning in warnings:
            say(warning)
    else:
        _print_in_words(report)
    if not report.get("ok"):
        raise RelayError(" ".join(report.get("problems", {}).values()) or "It is not healthy.")
    if strict and warnings:
        raise typer.Exit(1)


def _print_in_words(report: Health) -> None:
    if "held" not in report:  # Many other servers have a /health too.
        raise RelayError("The answer is not a relay's. Check the URL.")
    held = [each["message"] for each in report["held"]]
    # A sentence can be in two of these lists, and is shown once.
    sentences = dict.fromkeys([*held, *report["problems"].values(), *report["warnings"]])
    lines = (f"- {phrases.with_local_times(each)}" for each in sentences)
    print(_verdict(report), *lines, "", sep="\n")
    print_record(report, _USAGE)
    if report["accounts"]:
        print(flush=True)
        print_list(report, "accounts", _ACCOUNTS, as_json=False)


def _verdict(report: Health) -> str:
    if report["problems"]:
        return f"The relay has {phrases.counted(len(report['problems']), 'problem')}."
    if report["held"]:
        return f"The budget is holding back {phrases.counted(len(report['held']), 'account')}."
    if report["warnings"]:
        return f"The relay works, with {phrases.counted(len(report['warnings']), 'warning')}."
    return "All is well."


def _used(usage: Usage) -> str:
    return f"{usage['used']:,}" + (f" of {usage['limit']:,}" if usage["limit"] else "")


def _roughly(rows: int) -> str:
    return f"{rows:,}+" if rows else "few"


_USAGE: tables.Columns = {
    "Version": lambda report: report["version"],
    "Rows written today": lambda report: _used(report["daily_rows"]),
    "Rows read today": lambda report: _used(report["daily_reads"]),
    "Bytes stored": lambda report: _used(report["storage"]),
    "Open streams": lambda report: report["clients"],
    "Last bell": lambda report: phrases.local_time(report["last_bell_at"]) or "none lately",
}
_ACCOUNTS: tables.Columns = {
    "Used most today": lambda each: each["name"],
    "Rows written": lambda each: _roughly(each["rows_written"]),
    "Rows read": lambda each: _roughly(each["rows_read"]),
}


@connected(app, admin=True, read_only=True)
async def check(context: Context, as_json: AlwaysJson = True) -> None:
    """Check the storage's integrity, and count its rows.

    It needs an admin's token, and exits 1 if it finds a fault.
    """
    with progress_bar() as bar:
        task = bar.add_task("Checking", total=1)
        report = await context.relay.check(
            lambda done: bar.update(task, completed=done, refresh=True)
        )
    print_json(report)
    if not report["ok"]:
        raise RelayError(f"The storage has a fault: {report['integrity']}.")
