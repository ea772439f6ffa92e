"""Managing apps and people."""

from typing import Annotated

import typer

from relay_cli.app import connected, group
from relay_cli.context import Context
from relay_cli.display import Record, phrases, tables
from relay_cli.display.phrases import counted
from relay_cli.options import SEVERAL_HELP, AsJson, Yes, channel_ids, listed, lowercase
from relay_cli.output import can_ask, confirm, print_done, print_list, print_value, say
from relay_cli.talking import warn_of_unknown
from relay_cli.target import host_of
from relay_client import Misconfigured

Id = Annotated[
    str,
    typer.Argument(
        metavar="ID", parser=lowercase, help="Its id, of lowercase letters, digits and hyphens."
    ),
]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source",
        parser=lowercase,
        metavar="SOURCE",
        help="Let it read only this source's events, with their payloads. Without --channel, it "
        f"then gets no bells. {SEVERAL_HELP}",
    ),
]
Channels = Annotated[
    list[str] | None,
    typer.Option(
        "--channel",
        metavar="C…",
        help="Let it get only the bells of the Slack channel with this id. Without --source, it "
        f"then reads no events. {SEVERAL_HELP}",
    ),
]
PostOnly = Annotated[bool, typer.Option("--post-only", help="Let it read no events.")]
Everything = Annotated[
    bool,
    typer.Option(
        "--everything", help="Remove its scope, so that it reads all that its tier allows."
    ),
]


def _scope(
    sources: list[str] | None, channels: list[str] | None, post_only: bool
) -> dict[str, list[str]]:
    """Both lists or neither, so that the options always state the whole scope."""
    if sources and post_only:
        raise Misconfigured("--post-only reads no events, so give no --source.")
    if not (sources or channels or post_only):
        return {}
    return {"sources": listed("--source", sources) or [], "channels": channel_ids(channels) or []}


def _new_scope(
    sources: list[str] | None, channels: list[str] | None, post_only: bool, everything: bool
) -> dict[str, list[str]]:
    """As `_scope`, but lifting every limit takes --everything, so that it is never a slip."""
    scope = _scope(sources, channels, post_only)
    if (scope and everything) or not (scope or everything):
        raise Misconfigured("Give either --everything, or --source, --channel or --post-only.")
    return scope


def _print_scope(principal: Record, *, as_json: bool) -> None:
    sentence = f"{principal['id']} now reads {phrases.scope(principal)}."
    print_done(principal, sentence, as_json=as_json)


def _print_secret(principal: Record, *, as_json: bool) -> None:
    what = "key" if "key" in principal else "token"
    say(f"The {what} for {principal['id']}. Keep it now: relay will not show it again.")
    print_value(principal, what, as_json=as_json)


apps = group(
    "apps",
    "Manage apps, which sign their posts with a key and can have subscriptions.\n\n"
    "Without a command, it lists them. It needs an admin's token.",
)


@connected(apps, "list", admin=True, read_only=True)
async def list_apps(context: Context, as_json: AsJson = False) -> None:
    """List the apps, newest first."""
    print_list(await context.relay.list_apps(), "apps", tables.APPS, as_json=as_json)


@connected(apps, "register", admin=True)
async def register_app(
    context: Context,
    app_id: Id,
    name: Annotated[
        str | None, typer.Option(help="A name to show in lists. By default, the id.")
    ] = None,
    sources: Sources = None,
    channels: Channels = None,
    post_only: PostOnly = False,
    as_json: AsJson = False,
) -> None:
    """Register an app, and print its key, which relay never shows again.

    It reads every event, unless --source, --channel or --post-only limits it. It reads a hook's
    payloads only if --source names that hook.
    """
    scope = _scope(sources, channels, post_only)
    _print_secret(await context.relay.register_app(app_id, name, **scope), as_json=as_json)
    await warn_of_unknown(context.relay, scope.get("sources"))


@connected(apps, "scope", admin=True)
async def scope_app(
    context: Context,
    app_id: Id,
    sources: Sources = None,
    channels: Channels = None,
    post_only: PostOnly = False,
    everything: Everything = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Replace what an app may read, and end its streams.

    The options state the whole new scope. relay gives up on waiting deliveries that are outside it,
    so this first says how many those are, and on a terminal asks.
    """
    relay = context.relay
    scope = _new_scope(sources, channels, post_only, everything)
    preview = await relay.preview_app_scope(app_id, **scope) if scope else None
    if preview and (preview["dying"] or preview["dying_more"]):
        warning = (
            f"{phrases.at_least(preview, 'dying')} of {app_id}'s waiting deliveries will be dead, "
            "as outside its scope. You can widen it again later, and then retry them."
        )
        if can_ask() and not yes:
            confirm(host_of(relay.url), f"{warning} Go on?")
        else:
            say(warning)
    if scope:
        changed = await relay.scope_app(app_id, **scope)
    else:
        changed = await relay.unscope_app(app_id)
    _print_scope(changed, as_json=as_json)
    await warn_of_unknown(context.relay, scope.get("sources"))


@connected(apps, "rotate", admin=True)
async def rotate_app(context: Context, app_id: Id, as_json: AsJson = False) -> None:
    """Give an app a new key, and print it. The old one stops working at once."""
    _print_secret(await context.relay.rotate_app(app_id), as_json=as_json)


@connected(apps, "revoke", admin=True)
async def revoke_app(
    context: Context, app_id: Id, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Revoke an app's key for good, and end its subscriptions. Its id cannot be used again."""
    relay = context.relay
    if can_ask() and not yes:
        own = (await relay.list_subscriptions(app_id))["subscriptions"]
        pending = counted(
            sum(each["pending"] for each in own), "pending delivery", "pending deliveries"
        )
        more = " or more" if any(each["pending_more"] for each in own) else ""
        confirm(
            host_of(relay.url),
            f"Revoke {app_id} for good? It loses its key, {counted(len(own), 'subscription')} and "
            f"{pending}{more}. Its id cannot be used again.",
        )
    print_done(await relay.revoke_app(app_id), f"Revoked {app_id}.", as_json=as_json)


people = group(
    "people",
    "Manage people and agents, who each have a token of their own.\n\n"
    "Without a command, it lists them. It needs an admin's token.",
)


@connected(people, "list", admin=True, read_only=True)
async def list_people(context: Context, as_json: AsJson = False) -> None:
    """List the people and agents, newest first.

    Anyone who was registered by approving an OAuth client is shown with that client. Its name is
    its own claim, so go by the host.
    """
    found = await context.relay.list_people()
    has_clients = any(person.get("oauth") for person in found["people"])
    columns = tables.PEOPLE_WITH_CLIENTS if has_clients else tables.PEOPLE
    print_list(found, "people", columns, as_json=as_json)


@connected(people, "register", admin=True)
async def register_person(
    context: Context,
    person: Id,
    tier: Annotated[
        str,
        typer.Option(
            metavar="user|admin|agent",
            parser=lowercase,
            help="A user reads events and bells, an agent reads and posts events, "
            "and an admin does everything.",
        ),
    ] = "user",
    sources: Sources = None,
    channels: Channels = None,
    post_only: PostOnly = False,
    as_json: AsJson = False,
) -> None:
    """Register a person or an agent, and print their token, which relay never shows again.

    --source, --channel and --post-only limit what they may read. An admin cannot be limited.
    """
    scope = _scope(sources, channels, post_only)
    _print_secret(await context.relay.register_person(person, tier, **scope), as_json=as_json)
    await warn_of_unknown(context.relay, scope.get("sources"))


@connected(people, "scope", admin=True)
async def scope_person(
    context: Context,
    person: Id,
    sources: Sources = None,
    channels: Channels = None,
    post_only: PostOnly = False,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Replace what a person or an agent may read, and end their streams.

    The options state the whole new scope.
    """
    relay = context.relay
    scope = _new_scope(sources, channels, post_only, everything)
    if scope:
        changed = await relay.scope_person(person, **scope)
    else:
        changed = await relay.unscope_person(person)
    _print_scope(changed, as_json=as_json)
    await warn_of_unknown(context.relay, scope.get("sources"))


@connected(people, "rotate", admin=True)
async def rotate_person(context: Context, person: Id, as_json: AsJson = False) -> None:
    """Give a person a new token, and print it.

    The old one stops working at once, and an OAuth client of theirs is disconnected.
    """
    _print_secret(await context.relay.rotate_person(person), as_json=as_json)


@connected(people, "revoke", admin=True)
async def revoke_person(
    context: Context, person: Id, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Revoke a person's token for good. Their id cannot be used again."""
    if can_ask() and not yes:
        confirm(
            host_of(context.relay.url),
            f"Revoke {person} for good? They lose their token, streams and sign-ins. "
            "Their id cannot be used again.",
        )
    print_done(await context.relay.revoke_person(person), f"Revoked {person}.", as_json=as_json)
