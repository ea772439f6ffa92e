"""Managing notifications. No message here shows more of a URL than its host."""

from typing import Annotated, Any

import typer

from relay_cli.app import connected, group
from relay_cli.context import Context, RelayGroup
from relay_cli.display import phrases, tables
from relay_cli.help import examples
from relay_cli.inputs import read_secret
from relay_cli.options import (
    AsJson,
    Headers,
    Kinds,
    Search,
    Sources,
    Where,
    Yes,
    headers_given,
    listed,
    lowercase,
    not_empty,
    refuse_empty,
)
from relay_cli.output import (
    can_ask,
    confirm,
    print_done,
    print_json,
    print_list,
    print_value,
    print_with_attempts,
    say,
    say_notice,
)
from relay_cli.talking import warn_of_unknown
from relay_cli.target import host_of
from relay_client import Misconfigured, RelayError
from relay_client.types import Attempt, Notification

_URL_HELP = "The chat's webhook, or - to read it from stdin and keep it out of the shell's history."

Id = Annotated[int, typer.Argument(metavar="ID", min=0, help="The notification's id.")]
Name = Annotated[
    str | None,
    typer.Option(
        callback=not_empty, help="A name to show in lists, which show only the host of its URL."
    ),
]


class _KeepsUrlsSecret(RelayGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if "://" in args[0]:  # Typer would quote it, as an unknown command.
            raise Misconfigured("Put `add` before the URL, as in `relay notify add URL`.")
        return super().resolve_command(ctx, args)


notify = group(
    "notify",
    "Manage notifications, which send events to a chat as messages that a person can read.\n\n"
    "Without a command, it lists them. It needs an admin's token.",
    cls=_KeepsUrlsSecret,
    epilog=examples(
        'relay notify add "$SLACK_WEBHOOK_URL"',
        'relay notify add "$DISCORD_URL" --source gh --where workflow_run.conclusion=failure',
    ),
)


def _url_in(typed: str) -> str:
    refuse_empty("URL", typed)
    return read_secret("URL") if typed.strip() == "-" else typed


def _print_state(notification: Notification, *, as_json: bool) -> None:
    which = f"Notification {notification['id']} to {phrases.recipient(notification)}"
    state = f"{which} is {notification['state']}, with {phrases.totals(notification)}."
    print_done(notification, state, as_json=as_json)
    say_notice(notification)


def _report_test(notification: Notification, attempt: Attempt, advice: str = "") -> None:
    """Say that the test message arrived, or raise with the service's reason and `advice`."""
    if not attempt["error"]:
        say(f"{notification['to']} took a test message (HTTP {attempt['status']}).")
        if notification["state"] in ("paused", "disabled"):
            say("It is still {state}, until `relay notify resume {id}`.".format_map(notification))
        return
    answer = " ".join((attempt["response"] or "").split())
    reason = f"{attempt['error']}: {answer}" if answer else f"{attempt['error']}."
    raise RelayError(f"The test to {notification['to']} failed. {reason}{advice}")


@connected(notify, "list", admin=True, read_only=True)
async def list_notifications(context: Context, as_json: AsJson = False) -> None:
    """List the notifications, both to chats and to phones and browsers."""
    found = await context.relay.list_notifications()
    print_list(found, "notifications", tables.NOTIFICATIONS, as_json=as_json)


@connected(notify, admin=True)
async def add(
    context: Context,
    destination: Annotated[str, typer.Argument(metavar="URL", help=_URL_HELP)],
    sources: Sources = None,
    kinds: Kinds = None,
    search: Search = None,
    where: Where = None,
    name: Name = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="slack|discord|telegram|text",
            parser=lowercase,
            help="How to write the messages. relay knows that for Slack, Google Chat, Discord, "
            "Telegram and ntfy.sh. Mattermost takes slack, and your own ntfy takes text.",
        ),
    ] = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Have events sent to a chat, send it a test, and print the notification's id.

    With no filter, it takes relay's alerts. It exits 1 if the test fails, and the notification
    is kept even so.
    """
    relay, source = context.relay, listed("--source", sources)
    added = await relay.add_notification(
        _url_in(destination),
        format=format,
        name=name,
        headers=headers_given(headers),
        source=source,
        kind=listed("--kind", kinds),
        q=search,
        where=where,
    )
    print_value(added, "id", as_json=as_json)
    say_notice(added)
    await warn_of_unknown(relay, source)
    advice = (
        "\nThe notification is kept. `relay notify edit {id} URL` gives it another URL, and "
        "`relay notify remove {id}` removes it."
    )
    _report_test(added, await relay.test_notification(added["id"]), advice.format_map(added))


@connected(notify, admin=True, read_only=True)
async def get(context: Context, notification_id: Id, as_json: AsJson = False) -> None:
    """Print a notification, and its latest attempts."""
    notification = await context.relay.get_notification(notification_id)
    print_with_attempts(notification, tables.NOTIFICATION, as_json=as_json)


@connected(notify, admin=True)
async def edit(
    context: Context,
    notification_id: Id,
    destination: Annotated[str | None, typer.Argument(metavar="URL", help=_URL_HELP)] = None,
    name: Name = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Change a notification's URL or name, or replace its headers.

    Events that are waiting go to the new URL.
    """
    if destination is None and not (name or headers):
        raise Misconfigured("Give a URL, --name or --header.")
    url = None if destination is None else _url_in(destination)
    changed = await context.relay.update_notification(
        notification_id, url=url, name=name, headers=headers_given(headers)
    )
    _print_state(changed, as_json=as_json)


@connected(notify, admin=True)
async def test(context: Context, notification_id: Id, as_json: AsJson = False) -> None:
    """Send a test message now, and say what the service answered. Exit 1 if it fails."""
    notification = await context.relay.get_notification(notification_id)
    attempt = await context.relay.test_notification(notification_id)
    if as_json:
        print_json(attempt)
    _report_test(notification, attempt)


@connected(notify, admin=True)
async def pause(context: Context, notification_id: Id, as_json: AsJson = False) -> None:
    """Stop sending a notification. Events that match meanwhile wait."""
    changed = await context.relay.update_notification(notification_id, paused=True)
    _print_state(changed, as_json=as_json)


@connected(notify, admin=True)
async def resume(context: Context, notification_id: Id, as_json: AsJson = False) -> None:
    """Start sending again, after a pause or after relay disabled it.

    One message sums up the events that waited.
    """
    changed = await context.relay.update_notification(notification_id, paused=False)
    _print_state(changed, as_json=as_json)


@connected(notify, admin=True)
async def remove(context: Context, notification_id: Id, yes: Yes = False) -> None:
    """Remove a notification."""
    relay = context.relay
    if can_ask() and not yes:
        to = phrases.recipient(await relay.get_notification(notification_id))
        confirm(host_of(relay.url), f"Remove notification {notification_id}, to {to}?")
    await relay.remove_notification(notification_id)
    say(f"Removed notification {notification_id}.")
