"""Listing and retrying deliveries."""

from typing import Annotated

import typer

from relay_cli import display
from relay_cli.app import connected, group
from relay_cli.context import Context
from relay_cli.options import AsJson, Limit, OfApp, lowercase
from relay_cli.output import print_done, print_list, say
from relay_client import Misconfigured

deliveries = group("deliveries", "List and retry the webhooks that subscriptions send.")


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
    limit: Limit = 50,
    before: Annotated[
        str | None, typer.Option(help="List the next page. The page before prints this value.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List deliveries that have failed, newest first. Those not yet tried are only counted."""
    page = await context.relay.list_deliveries(
        status=status, app=app_id, limit=limit, before=before
    )
    print_list(page, "deliveries", display.DELIVERIES, as_json=as_json)
    if not as_json:
        more = f" For more, add --before {page['next']}." if page["next"] else ""
        say(f"{page['pending']} pending, {page['dead']} dead.{more}")


@connected(deliveries, admin=True)
async def retry(
    context: Context,
    delivery: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="The delivery's id.")
    ] = None,
    app_id: OfApp = None,
    as_json: AsJson = False,
) -> None:
    """Try one delivery again now, or with --app all of an app's failed deliveries."""
    relay = context.relay
    if app_id and delivery is None:
        count = await relay.retry_app_deliveries(app_id)
        sentence = f"Retrying {count['retried']} of {app_id}'s deliveries now."
        print_done(count, sentence, as_json=as_json)
    elif delivery is not None and not app_id:
        answer = await relay.retry_delivery(delivery)
        print_done(answer, f"Delivery {delivery} is due now.", as_json=as_json)
    else:
        raise Misconfigured("Give either a delivery's id or --app.")
