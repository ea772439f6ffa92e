"""Listing, retrying and clearing deliveries."""

from typing import Annotated

import typer

from relay_cli.app import connected, group
from relay_cli.context import Context
from relay_cli.display import phrases, tables
from relay_cli.options import AsJson, Limit, OfApp, Yes, lowercase
from relay_cli.output import can_ask, confirm, print_done, print_list, say
from relay_cli.talking import find_subscription
from relay_cli.target import host_of
from relay_client import Misconfigured, Relay

OfSubscription = Annotated[
    int | None,
    typer.Option(
        "--subscription", metavar="SID", min=1, help="Only those of the subscription with this id."
    ),
]

deliveries = group(
    "deliveries",
    "List, retry and clear the webhooks that subscriptions send.\n\n"
    "Without a command, it lists them. It needs an admin's token.",
)


@connected(deliveries, "list", admin=True, read_only=True)
async def list_deliveries(
    context: Context,
    status: Annotated[
        str | None,
        typer.Option(
            metavar="pending|dead|done",
            parser=lowercase,
            help="Only this status. Dead means that relay has given up.",
        ),
    ] = None,
    app_id: OfApp = None,
    sid: OfSubscription = None,
    limit: Limit = 50,
    before: Annotated[
        str | None,
        typer.Option(help="Go on from an earlier page, which ends by printing this value."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the deliveries that have failed at least once, newest first.

    Those that only wait for their first attempt are counted in the last line, and not listed.
    """
    page = await context.relay.list_deliveries(
        status=status, app=app_id, subscription_id=sid, limit=limit, before=before
    )
    print_list(page, "deliveries", tables.DELIVERIES, as_json=as_json)
    if not as_json:
        more = f" For more, add --before {page['next']}." if page["next"] else ""
        say(f"{phrases.totals(page)}.{more}")


@connected(deliveries, admin=True)
async def retry(
    context: Context,
    delivery: Annotated[int | None, typer.Argument(metavar="ID", help="The delivery's id.")] = None,
    app_id: OfApp = None,
    sid: OfSubscription = None,
    as_json: AsJson = False,
) -> None:
    """Try one delivery again now, or all that failed for an --app or a --subscription."""
    relay = context.relay
    names_one = delivery is not None
    names_all = bool(app_id) or sid is not None
    if names_one == names_all:
        raise Misconfigured("Give either a delivery's id, or --app or --subscription.")
    if delivery is not None:
        answer = await relay.retry_delivery(delivery)
        print_done(answer, phrases.retried(answer), as_json=as_json)
        return
    app_id, whose = await _owner(relay, app_id, sid)
    count = await relay.retry_app_deliveries(app_id, subscription_id=sid)
    which = f"{count['retried']} of {whose} deliveries"
    notice = count["notice"]  # It says why some are not sent now.
    if not notice:
        sentence = f"Retrying {which} now."
    elif count["retried"]:
        sentence = f"{which} will be retried. {notice}"
    else:
        sentence = notice
    print_done(count, sentence, as_json=as_json)


@connected(deliveries, admin=True)
async def clear(
    context: Context,
    app_id: OfApp = None,
    sid: OfSubscription = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Forget the dead deliveries of an --app or a --subscription, which cannot then be retried."""
    relay = context.relay
    app_id, whose = await _owner(relay, app_id, sid)
    if can_ask() and not yes:
        page = await relay.list_deliveries(app=app_id, subscription_id=sid, limit=1)
        dead = phrases.at_least(page, "dead")
        confirm(host_of(relay.url), f"Forget {dead} of {whose} deliveries, which are dead?")
    count = await relay.clear_dead_deliveries(app_id, subscription_id=sid)
    print_done(count, f"Cleared {count['cleared']} of {whose} deliveries.", as_json=as_json)


async def _owner(relay: Relay, app_id: str | None, sid: int | None) -> tuple[str, str]:
    """The app, and the words for whose deliveries are meant."""
    if sid is not None:
        return app_id or (await find_subscription(relay, sid))["app"], f"subscription {sid}'s"
    if not app_id:
        raise Misconfigured("Give --app or --subscription.")
    return app_id, f"{app_id}'s"
