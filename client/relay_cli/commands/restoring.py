"""Importing a backup."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from relay.base.records import OWN_SOURCE
from relay_cli.app import app
from relay_cli.commands.backup import inventory
from relay_cli.context import Context, RelayCommand
from relay_cli.display.phrases import counted
from relay_cli.help import examples
from relay_cli.options import AsJson
from relay_cli.output import print_done, progress, say
from relay_cli.talking import talk
from relay_client import Imported, Misconfigured, Refused, Relay, RelayError, Unreachable
from relay_client.backup import BackupSummary, check_backup
from relay_client.types import Sender

_ONLY_EVENTS = "It is a plain export, so it has no payloads, apps, people or subscriptions."


@app.command(
    "import",
    cls=RelayCommand,
    epilog=examples(
        "relay import backup.jsonl --url https://new.example.com",
        "relay import backup.jsonl --url https://drill.example.com --paused",
        "gunzip -c backup.jsonl.gz | relay import - --dry-run",
    ),
)
def import_file(
    context: Context,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="A file from `relay export`, or - for stdin."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check the file. It needs no relay.")
    ] = False,
    paused: Annotated[
        bool,
        typer.Option(
            "--paused",
            help="Restore subscriptions, notifications and monitors as paused, so that nothing is "
            "sent. Use it for a drill.",
        ),
    ] = False,
    new_identity_key: Annotated[
        bool,
        typer.Option(
            "--new-identity-key",
            help="Go on although this relay has another RELAY_IDENTITY_KEY than the backup's. "
            "No old key or token then works.",
        ),
    ] = False,
    abandon: Annotated[
        bool,
        typer.Option(
            "--abandon", help="Give up an unfinished import for good. What it stored stays."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Restore an export into a new relay.

    It needs an admin's token, and a relay that has no apps, people or posted events yet. The whole
    file is checked before anything is written, and no restored event is sent to anyone. If it is
    interrupted, run it again to continue.
    """
    if abandon:
        if file or dry_run:
            raise Misconfigured("--abandon takes no FILE, and has no dry run.")
        talk(context.target(), Relay.abandon_import, admin=True)
        sentence = "The import was given up. Streams are told of a gap."
        print_done({"abandoned": True}, sentence, as_json=as_json)
    elif file is None:
        raise Misconfigured("Name the FILE to import, or - for stdin.")
    elif dry_run:
        backup = check_backup(file)
        _warn(backup, paused=paused)
        _describe(backup, as_json=as_json)
    else:
        restore = partial(_restore, file=file, paused=paused, new_identity_key=new_identity_key)
        imported = talk(context.target(), restore, admin=True)
        print_done(asdict(imported), "\n".join(_outcome(imported)), as_json=as_json)


async def _restore(relay: Relay, *, file: Path, paused: bool, new_identity_key: bool) -> Imported:
    try:
        with progress("Importing records") as report:
            return await relay.import_file(
                file,
                report,
                paused=paused,
                new_identity_key=new_identity_key,
                on_checked=partial(_warn, paused=paused),
            )
    except (Unreachable, Refused) as error:
        if isinstance(error, Refused) and not error.is_temporary:
            raise
        raise RelayError(f"{error} Then run this again, and it goes on from there.") from None


def _warn(backup: BackupSummary, *, paused: bool) -> None:
    """Say what a sound file may still get wrong, before any of it is stored."""
    if not backup.full:
        say(
            f"{backup.name} has no end record, so nothing shows whether it was cut short. Check "
            f"that `relay export` counted {counted(backup.records['event'], 'event')} too."
        )
    if paused or not backup.senders:
        return
    say("Unless the import begins with --paused, these will send each new event that they match:")
    for sender in backup.senders:
        say(f"  {_name_of(sender)}, to {_host(sender.url)}")


def _name_of(sender: Sender) -> str:
    if sender.app == OWN_SOURCE:
        return f"notification {sender.subscription}"
    return f"{sender.app}'s subscription {sender.subscription}"


def _host(url: str) -> str:
    """Only the host is shown, since the rest of a receiver's URL can be a secret."""
    return url.partition("//")[2].partition("/")[0].partition("?")[0]


def _describe(backup: BackupSummary, *, as_json: bool) -> None:
    counts = backup.records
    sentence = (
        f"{backup.name} is a whole backup, of {inventory(counts)}."
        if backup.full
        else f"{backup.name} holds {counted(counts['event'], 'event')}. {_ONLY_EVENTS}"
    )
    answer = {"file": backup.digest, "full": backup.full, "records": counts}
    print_done(answer, sentence, as_json=as_json)


def _outcome(imported: Imported) -> list[str]:
    events = counted(imported.events, "event")
    lines = [
        f"Imported {events}, {counted(imported.payloads, 'payload')} and "
        f"{counted(imported.subscriptions, 'subscription')}. None of it was sent to anyone."
        if imported.full
        else f"Imported {events}. {_ONLY_EVENTS}"
    ]
    if imported.stored_before == imported.records:
        lines.append("An earlier run had stored all of it, so nothing was changed.")
    if imported.paused and imported.subscriptions:
        lines.append("Subscriptions came back paused. `relay subscriptions resume` makes one send.")
    for count, noun, command in (
        (imported.notifications, "notification", "notify"),
        (imported.monitors, "monitor", "monitors"),
    ):
        if count:
            how = f" paused. `relay {command} resume` starts one" if imported.paused else ""
            lines.append(f"{counted(count, noun)} came back{how}.")
    if imported.monitors:
        lines.append("Their clocks start now, so point each job at this relay.")
    return lines + _on_credentials(imported) + _left_to_do(imported)


def _on_credentials(imported: Imported) -> list[str]:
    lines = []
    if imported.same_identity_key is False:  # It is None if the file does not say.
        lines.append(
            "This relay has another RELAY_IDENTITY_KEY, so no old key or token works, and "
            "deliveries are signed with new keys. `relay apps rotate` and `relay people rotate` "
            "give out new ones."
        )
    if imported.apps or imported.people:
        these = "These" if imported.same_identity_key else "With the same RELAY_IDENTITY_KEY, these"
        lines.append(f"{these} work as they did at the export:")
        for what, names in (("Apps' keys", imported.apps), ("People's tokens", imported.people)):
            if names:
                lines.append(f"  {what}: {', '.join(names)}")
        lines.append("If you have rotated or revoked one since then, do that again.")
    return lines


def _left_to_do(imported: Imported) -> list[str]:
    lines = []
    if imported.dead:
        lines.append("Deliveries that had not arrived are restored as dead. To send them:")
        lines += [
            f"  relay deliveries retry --app {dead.app}"
            f"  # {dead.deliveries:,} of subscription {dead.subscription}"
            for dead in imported.dead
        ]
    if hooks := ", ".join(imported.hooks_without_secrets):
        lines.append(f"These hooks take no webhooks until you set their secrets again: {hooks}.")
    return lines
