"""Standing in for Slack, and setting its app up."""

import asyncio
import json
import re
from pathlib import Path
from typing import Annotated

import typer
import yaml

from relay.base import jsontext
from relay.base.records import BELL_KINDS
from relay.sources.slack import bell_in
from relay_cli.app import app
from relay_cli.context import Context, ProfileCommand, TokenlessCommand
from relay_cli.inputs import read_file, read_json
from relay_cli.options import AlwaysJson, not_empty
from relay_cli.output import print_json, say
from relay_cli.slack import manifests, posting
from relay_cli.slack.manifests import Additions
from relay_cli.talking import name_relay
from relay_cli.target import named_url
from relay_client import Misconfigured
from relay_client.slack import names
from relay_client.types import Json


@app.command(cls=TokenlessCommand)
def ring(
    context: Context,
    file: Annotated[
        Path | None,
        typer.Argument(
            help="A file with Slack's request body, or - for stdin. By default, a sample."
        ),
    ] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="C…", help="The id of the sample's channel.")
    ] = None,
    thread: Annotated[
        str | None,
        typer.Option(metavar="TS", help="Make the sample a reply to the message with this ts."),
    ] = None,
    as_json: AlwaysJson = True,
) -> None:
    """Post a test message to the relay, as Slack would.

    It is signed with SLACK_SIGNING_SECRET. If the relay stores a bell for it, that is printed.
    """
    target = context.target()
    secret = target.setting("SLACK_SIGNING_SECRET")
    if not secret:
        advice = "Set SLACK_SIGNING_SECRET to the secret that this relay has."
        raise Misconfigured(target.withheld("SLACK_SIGNING_SECRET") or advice)
    team = target.setting("SLACK_TEAM_ID").upper()
    if file and (channel or thread):
        raise Misconfigured("--channel and --thread are for the sample, and cannot go with a file.")
    body = read_file(file) if file else _made_up(channel, thread, team)
    bell = bell_in(read_json(str(file), body), kinds=frozenset(BELL_KINDS))
    name_relay(target)
    rang = asyncio.run(posting.ring(target.url, secret, body))
    if bell and rang:
        print(bell.json)
    elif not bell:
        say("Nothing rang: the relay accepted it, but that is not an event that rings.")
    elif file:
        say(
            "Nothing rang: it is a repeat, or the relay's RELAY_SLACK_BELLS leaves out its kind, "
            "or the relay's SLACK_TEAM_ID names another workspace."
        )
    else:
        say("Nothing rang: the relay takes one workspace only. Set SLACK_TEAM_ID to its id.")


def _made_up(channel: str | None, thread: str | None, team: str) -> bytes:
    channel = (channel or posting.SAMPLE_CHANNEL).strip()
    if not channel.isalpha():  # In capitals, a name such as "general" would pass for an id.
        channel = channel.upper()
    body = posting.sample_event(team, channel, thread.strip() if thread else None)
    bell = bell_in(jsontext.load(body))
    if bell is None:
        raise Misconfigured("--channel must be a channel's id, such as C0123ABCD, not its name.")
    if thread and "thread_ts" not in bell.json:
        raise Misconfigured("--thread must be a message's ts, such as 1767086100.000200.")
    return body


@app.command(cls=ProfileCommand)
def manifest(
    context: Context,
    url: Annotated[
        str | None,
        typer.Option(
            callback=not_empty,
            help="The deployed relay's URL, for Slack to post to. By default, RELAY_URL.",
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The name of a new app and its bot. By default, relay.")
    ] = None,
    bells: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND,…",
            help="Have Slack send these kinds: message, edit, delete or reaction. "
            "With --from, the default is those that the app gets already.",
        ),
    ] = None,
    command: Annotated[
        list[str] | None, typer.Option(metavar="/NAME", help="Add a slash command. Repeatable.")
    ] = None,
    interactive: Annotated[
        bool,
        typer.Option("--interactive", help="Turn on buttons, modals, shortcuts and option lists."),
    ] = False,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="Start from an existing app's manifest, in JSON or YAML."
        ),
    ] = None,
    as_json: AlwaysJson = True,
) -> None:
    """Print the manifest of a new Slack app that uses the relay, or of an existing one."""
    relay_url = named_url(context.flags._replace(url=url or context.flags.url))
    is_deployed = re.match(r"https://[^/]+\.", relay_url or "")
    if (relay_url or source) and not is_deployed:  # Only a new app can do without a URL.
        raise Misconfigured("Slack needs the https URL of a deployed relay. Give that as --url.")
    kinds = names.chosen("--bells", bells or [], BELL_KINDS)
    additions = Additions(kinds, tuple(map(_command, command or [])), interactive)
    if source and relay_url:
        if name is not None:
            raise Misconfigured("--name names a new app. With --from, the app keeps its name.")
        existing = _read_manifest(source)
        changed = manifests.moved(existing, relay_url, additions)
        print_json(changed)
        kinds = kinds or manifests.bells_for(changed)
        _explain_move(existing, changed, kinds)
    else:
        name = "relay" if name is None else name.strip()
        if not 1 <= len(name) <= 35:
            raise Misconfigured("--name must have 1 to 35 characters, as Slack asks.")
        changed = manifests.manifest(name, relay_url, additions)
        print_json(changed)
        say(f"\nCreate the app from it:\n{manifests.creation_link(changed)}")
    if not relay_url:
        say(
            "\nIt has no event subscriptions, commands or interactivity yet. They need --url."
            "\nSet the app's signing secret with `npx wrangler secret put SLACK_SIGNING_SECRET`. "
            "Then paste what `relay manifest --url <your relay's URL>` prints over its manifest, "
            "and install the app."
        )
    elif settings := manifests.relay_settings(changed, kinds):
        lines = "".join(f'\n{setting} = "{value}"' for setting, value in settings.items())
        say(f"\nPut this under [vars] in the relay's wrangler.toml, and deploy it:{lines}")
        if "RELAY_SLACK_BELLS" in settings:
            say("Bells are then kept for three days, unless RELAY_RETENTION_SEC says otherwise.")


def _command(typed: str) -> str:
    name = "/" + typed.strip().lower().removeprefix("/")
    if not re.fullmatch(r"/[^/\s,]{1,31}", name):
        raise Misconfigured(
            f"--command cannot be {typed}. Give one word of at most 31 characters, such as /deploy."
        )
    return name


def _read_manifest(path: Path) -> Json:
    content = read_file(path)
    try:
        text = content.decode(json.detect_encoding(content))
        # YAML is nearly a superset of JSON, but refuses the tabs that JSON may be indented with.
        is_json = text.lstrip().startswith("{")
        found = read_json(str(path), content) if is_json else yaml.safe_load(text)
        found = json.loads(json.dumps(found, default=str))  # YAML reads 2025-01-31 as a date.
    except UnicodeDecodeError:
        raise Misconfigured(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Misconfigured(f"{path} is not YAML ({error.problem}{where}).") from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise Misconfigured(f"{path} is not YAML ({str(error).splitlines()[0]}).") from None
    match found:
        case {"display_information": {"name": name}} if name:
            return dict(found)
    raise Misconfigured(
        f"{path} has no display_information.name. Copy the whole App Manifest page into it."
    )


def _explain_move(existing: Json, changed: Json, kinds: tuple[str, ...]) -> None:
    say("\nPaste it over the JSON on the app's App Manifest page, and save.")
    granted = manifests.scopes(existing)
    added = [scope for scope in manifests.scopes(changed) if scope not in granted]
    if added:
        say(f"Then reinstall the app, which now needs {', '.join(added)}.")
    if changed["settings"].get("token_rotation_enabled"):
        say("This app rotates its tokens, and reading its messages needs one that does not expire.")
    if manifests.hears_as_a_person(changed):
        say("Of the messages in its user_events, only those that its bot can read will arrive.")
    if live := manifests.live_events(changed, kinds):
        say(f"These events are live only, and are lost while the app is off: {', '.join(live)}.")
    events = manifests.bell_events(changed)
    say(
        "\nStart a Bolt for Python app with:"
        f"\nRelayHandler(app, events={json.dumps(events)}).start()"
        "\n\nOr, with SLACK_BOT_TOKEN and SLACK_SIGNING_SECRET set, an app in any language:"
        f"\nrelay forward localhost:3000/slack/events --slack --hear {','.join(events) or 'none'}"
    )
