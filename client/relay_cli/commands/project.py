"""Commands that work on a Worker's folder: init and dev."""

import asyncio
import shlex
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from relay import __version__
from relay.base.settings import Settings
from relay_cli.app import app
from relay_cli.doctor import once
from relay_cli.output import print_line, say
from relay_cli.project import address, env_files, mistakes, scaffold, server, variables
from relay_cli.project.folder import Project
from relay_cli.slack import posting
from relay_cli.target import from_environment, picked_name
from relay_client import Relay, RelayError
from relay_client.network import tidy_url
from relay_client.streams import Frame

_NEXT_STEPS = """
These secrets are saved nowhere, so keep them now.

1. Deploy. It prints your relay's URL.
     cd {folder} && npm install && npm run deploy
2. Set each secret above.
     npx wrangler secret put RELAY_TOKEN
3. Sign in with the admin token, and check.
     relay login <your relay's URL> && relay doctor

Then, for each job that you have:
  Slack's events       relay manifest
  GitHub's webhooks    relay hooks add gh --verify github --profile default
  A script's reports   relay people register nightly --tier agent --post-only
  An app's events      relay apps register shop --post-only

To try it on this machine first, run `relay dev --demo` in that folder."""

_TRY_NEXT = """
In another terminal, in this folder:
  {relay} listen      prints each bell
  {relay} ring        sends another
  {relay} post --source me --kind hello --subject Hello --summary "It works"
  {relay} tui         shows the timeline in the terminal"""


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write.")],
    name: Annotated[
        str | None,
        typer.Option(help="The Worker's name on Cloudflare. By default, the folder's name."),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Replace files that exist or, with --upgrade, that you have edited."
        ),
    ] = False,
    upgrade: Annotated[
        bool,
        typer.Option(
            "--upgrade",
            help="Update relay's own files under src/, keep the rest, and list what the folder's "
            "configuration lacks.",
        ),
    ] = False,
) -> None:
    """Write a folder from which to deploy a relay, and print new secrets for it.

    The secrets are saved nowhere. If any file exists or cannot be written, it writes nothing.
    """
    if upgrade:
        todo = scaffold.upgrade(folder, force=force)
        say(f"{folder / 'src'} now holds relay {__version__}.")
        say("\n\n".join(["Before `npm run deploy`:", *todo]) if todo else "Run `npm run deploy`.")
        return
    name = scaffold.worker_name(folder, name)
    scaffold.create(folder, name, force=force)
    say(f"Wrote the Worker {name} into {folder}.\n")
    for secret, value in variables.fresh_secrets().items():
        if secret != "SLACK_SIGNING_SECRET":  # Slack makes that one.
            print(f"{secret}={value}", flush=True)
    say(_NEXT_STEPS.format(folder=shlex.quote(str(folder))))


@app.command()
def dev(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port. 0 takes any free one.")
    ] = address.DEFAULT_PORT,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder for its storage. By default, .relay/data."),
    ] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Send a sample Slack event through, and show its bell.")
    ] = False,
) -> None:
    """Run this folder's relay on 127.0.0.1, in workerd, which is Cloudflare's runtime.

    While it runs, other commands in this folder talk to it. Restart it after an edit. It needs Node
    20 or later, and on first use installs about 400 MB into your cache, or into RELAY_CACHE_DIR.

    Settings come from the environment, then .dev.vars or .env, then [vars] in wrangler.toml. Each
    secret that is set nowhere is generated into .dev.vars, or into .env.local if the folder uses
    .env.
    """
    project = Project(Path.cwd())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # It then stops as on Ctrl-C.
    server.prepare(port)  # If nothing can start, say so before any file is written.
    data = data or address.state_folder(project.folder) / "data"
    generated, secrets_file = variables.generate_missing(project)
    if generated:
        say(f"Generated {', '.join(generated)} into {secrets_file.name}.")
    values = variables.read(project)
    settings = Settings(values)
    with (
        suppress(KeyboardInterrupt),
        server.serve(project, values, port=port, data=data) as running,
        address.published(project.folder, running.url),
    ):
        _warn_of_settings(project, settings)
        _warn_if_commands_go_elsewhere(running.url)
        say(f"relay is running at {running.url}. Ctrl-C stops it.")
        if demo:
            _demonstrate(running.url, values)
        token = _sign_in_token(project, settings)
        say(f"\nThe page is at {running.url}/ . Sign in with the value of {token}.")
        running.process.wait()
        raise RelayError("The local runtime stopped. Run `relay dev` again.")


def _warn_of_settings(project: Project, settings: Settings) -> None:
    for problem in (
        *mistakes.outside_vars(project.config),
        *mistakes.hidden_by_dev_vars(project.folder),
        *settings.problems.values(),
    ):
        say(problem)
    exported = variables.in_environment()
    if exported:
        say(f"From the environment: {', '.join(exported)}.")


def _warn_if_commands_go_elsewhere(own_url: str) -> None:
    exported_url = from_environment("RELAY_URL", "SLACK_RELAY_URL")
    if exported_url:
        if tidy_url(exported_url) != own_url:
            say("RELAY_URL or SLACK_RELAY_URL is set, so commands go there and not here.")
    elif picked_name(None):
        say("RELAY_PROFILE is set, so commands go to that profile's relay.")


def _sign_in_token(project: Project, settings: Settings) -> str:
    """The name of the token to sign in with, and of its file if it comes from one."""
    name = "RELAY_ADMIN_TOKEN" if settings.admin_token else "RELAY_TOKEN"
    if name in variables.in_environment() or not variables.in_files(project.folder).get(name):
        return name
    files = " or ".join(path.name for path in env_files.in_use(project.folder))
    return f"{name} in {files}"


def _demonstrate(url: str, values: Mapping[str, object]) -> None:
    text = {name: str(value).strip() for name, value in values.items()}
    token = text.get("RELAY_TOKEN") or text.get("RELAY_ADMIN_TOKEN")
    secret = text.get("SLACK_SIGNING_SECRET")
    if not (token and secret):
        say("The demo needs SLACK_SIGNING_SECRET and RELAY_TOKEN.")
        return
    body = posting.sample_event(text.get("SLACK_TEAM_ID", "").upper())
    say(f"\nA signed Slack event goes into /slack/events:\n{body.decode()}")
    try:
        frame = asyncio.run(_ring_and_hear(url, token, secret, body))
    except RelayError as error:
        say(f"\nThe demo failed. {error}")
        return
    say("\nIts bell comes out of /ws, without the text or the sender:")
    print_line(frame)
    say(_TRY_NEXT.format(relay=_own_command()))


async def _ring_and_hear(url: str, token: str, secret: str, body: bytes) -> Frame:
    async with Relay(url, token) as relay:
        return await once.ring_and_hear(relay, secret, body)


def _own_command() -> str:
    """This command as the user would type it. In a clone it is .venv/bin/relay, off the PATH."""
    path = Path(sys.argv[0]).absolute()
    in_folder = path.name == "relay" and path.is_relative_to(Path.cwd())
    return str(path.relative_to(Path.cwd())) if in_folder else "relay"
