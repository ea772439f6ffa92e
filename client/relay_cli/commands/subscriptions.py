"""Managing subscriptions. Each is named by its id alone."""

from typing import Annotated

import typer

from relay_cli.app import connected, group
from relay_cli.context import Context
from relay_cli.display import phrases, tables
from relay_cli.options import (
    TIME_HELP,
    AsJson,
    Headers,
    Kinds,
    OfApp,
    Search,
    Sources,
    Where,
    Yes,
    headers_given,
    listed,
    lowercase,
)
from relay_cli.output import (
    can_ask,
    confirm,
    print_done,
    print_json,
    print_list,
    print_record,
    print_value,
    print_with_attempts,
    say,
    say_notice,
)
from relay_cli.talking import find_subscription, warn_of_unknown
from relay_cli.target import host_of
from relay_client import Misconfigured, Relay, RelayError
from relay_client.types import Subscription

Sid = Annotated[int, typer.Argument(metavar="SID", min=0, help="The subscription's id.")]
Destination = Annotated[str, typer.Argument(metavar="URL", help="The https URL to post to.")]
After = Annotated[
    int | None, typer.Option(min=0, help="Send what came after this event's id or bell's seq.")
]
Since = Annotated[
    str | None,
    typer.Option(metavar="2d|DATE|TIME", help=f"Send what came from this time on. {TIME_HELP}"),
]

subscriptions = group(
    "subscriptions",
    "Manage subscriptions, which make relay post events to your URLs.\n\n"
    "Without a command, it lists them. It needs an admin's token.",
)


async def _app_of(relay: Relay, sid: int) -> str:
    return (await find_subscription(relay, sid))["app"]


def _print_state(subscription: Subscription, *, as_json: bool) -> None:
    which = "Subscription {id} to {url}".format_map(subscription)
    state = f"{which} is {phrases.subscription_state(subscription)}"
    pending, dead = (phrases.at_least(subscription, count) for count in ("pending", "dead"))
    print_done(subscription, f"{state}, with {pending} pending and {dead} dead.", as_json=as_json)
    say_notice(subscription)


@connected(subscriptions, "list", admin=True, read_only=True)
async def list_subscriptions(
    context: Context,
    app_id: OfApp = None,
    state: Annotated[
        str | None,
        typer.Option(
            metavar="active|failing|paused|disabled", parser=lowercase, help="Only this state."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the subscriptions, newest first, with their pending and dead deliveries counted."""
    found = [each async for each in context.relay.all_subscriptions(app_id, state=state)]
    print_list({"subscriptions": found}, "subscriptions", tables.SUBSCRIPTIONS, as_json=as_json)


@connected(subscriptions, admin=True)
async def add(
    context: Context,
    app_id: Annotated[
        str,
        typer.Argument(metavar="APP", parser=lowercase, help="The app whose key signs the posts."),
    ],
    destination: Destination,
    sources: Sources = None,
    kinds: Kinds = None,
    search: Search = None,
    where: Where = None,
    after: After = None,
    since: Since = None,
    original: Annotated[
        bool,
        typer.Option(
            "--original",
            help="Send a hook's events as their sender's own requests, and not as relay's JSON.",
        ),
    ] = False,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Have relay post the events that match to a URL, and print the subscription's id.

    Give --source, --kind or both. With --source slack, it posts Slack's bells. It starts from now,
    unless you give --after or --since.
    """
    source = listed("--source", sources)
    made = await context.relay.subscribe(
        app_id,
        destination,
        source=source,
        kind=listed("--kind", kinds),
        q=search,
        where=where,
        after=after,
        since=since,
        format="original" if original else None,
        headers=headers_given(headers),
    )
    print_value(made, "id", as_json=as_json)
    say_notice(made)
    await warn_of_unknown(context.relay, source)


@connected(subscriptions, admin=True, read_only=True)
async def get(context: Context, sid: Sid, as_json: AsJson = False) -> None:
    """Print a subscription, and its latest attempts."""
    relay = context.relay
    subscription = await relay.get_subscription(await _app_of(relay, sid), sid)
    print_with_attempts(subscription, tables.SUBSCRIPTION, as_json=as_json)


@connected(subscriptions, admin=True)
async def edit(
    context: Context,
    sid: Sid,
    destination: Annotated[
        str | None, typer.Argument(metavar="URL", help="The https URL to post to instead.")
    ] = None,
    headers: Headers = None,
    no_headers: Annotated[bool, typer.Option("--no-headers", help="Remove its headers.")] = False,
    as_json: AsJson = False,
) -> None:
    """Change a subscription's URL, or replace its headers.

    Deliveries that are waiting go to the new URL. A URL on another host drops the headers, unless
    you give them again.
    """
    relay = context.relay
    if headers and no_headers:
        raise Misconfigured("Give --header or --no-headers, not both.")
    if destination is None and not (headers or no_headers):
        raise Misconfigured("Give a URL, --header or --no-headers.")
    replaced = {} if no_headers else headers_given(headers)
    app_id = await _app_of(relay, sid)
    changed = await relay.update_subscription(app_id, sid, url=destination, headers=replaced)
    _print_state(changed, as_json=as_json)
    if replaced is not None and not as_json:
        say(f"The headers that it now sends: {', '.join(changed['headers']) or 'none'}.")


@connected(subscriptions, admin=True)
async def pause(context: Context, sid: Sid, as_json: AsJson = False) -> None:
    """Stop sending a subscription's webhooks. Events that match meanwhile wait."""
    relay = context.relay
    changed = await relay.update_subscription(await _app_of(relay, sid), sid, paused=True)
    _print_state(changed, as_json=as_json)


@connected(subscriptions, admin=True)
async def resume(context: Context, sid: Sid, as_json: AsJson = False) -> None:
    """Start sending again, after a pause or after relay disabled it."""
    relay = context.relay
    changed = await relay.update_subscription(await _app_of(relay, sid), sid, paused=False)
    _print_state(changed, as_json=as_json)


@connected(subscriptions, admin=True)
async def test(context: Context, sid: Sid, as_json: AsJson = False) -> None:
    """Send a signed test message now, and print the attempt. Exit 1 if it fails."""
    relay = context.relay
    attempt = await relay.test_subscription(await _app_of(relay, sid), sid)
    if as_json:
        print_json(attempt)
    else:
        print_record(attempt, tables.ATTEMPTS)
    if attempt["error"]:
        raise RelayError(f"The test failed: {attempt['error']}.")


@connected(subscriptions, admin=True)
async def replay(
    context: Context,
    sid: Sid,
    after: After = None,
    since: Since = None,
    until: Annotated[
        str | None, typer.Option(metavar="1d|DATE|TIME", help="Only what came before this time.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send past events that match a subscription again.

    Give either --after or --since to say where to start.
    """
    relay = context.relay
    if (after is None) == (since is None):
        raise Misconfigured("Give either --after or --since.")
    app_id = await _app_of(relay, sid)
    replaying = await relay.replay_subscription(app_id, sid, after=after, since=since, until=until)
    _print_state(replaying, as_json=as_json)


@connected(subscriptions, admin=True)
async def remove(context: Context, sid: Sid, yes: Yes = False) -> None:
    """Remove a subscription, and its deliveries with it."""
    relay = context.relay
    found = await find_subscription(relay, sid)
    if can_ask() and not yes:
        question = "Remove subscription {id}, of {app} to {url}?".format_map(found)
        pending, dead = phrases.at_least(found, "pending"), phrases.at_least(found, "dead")
        lost = f"Its {pending} pending and {dead} dead deliveries are lost."
        confirm(host_of(relay.url), f"{question} {lost}")
    await relay.unsubscribe(found["app"], sid)
    say(f"Removed subscription {sid}.")
