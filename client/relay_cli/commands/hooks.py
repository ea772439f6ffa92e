"""Listing, adding and removing hooks. A hook is one Worker secret, so this edits secrets."""

import os
import secrets
from pathlib import Path
from typing import Annotated

import typer

from relay.base.records import SHARED_NAMES
from relay.base.setting_values import HOOK_SCHEMES, Hook, signature_header
from relay.base.settings import Settings, hook_variable
from relay.sources.api import RESERVED_SOURCES, identifier
from relay_cli import display
from relay_cli.app import connected, group
from relay_cli.context import Context, RelayCommand
from relay_cli.hooks.senders import SENDERS, HookSender
from relay_cli.inputs import read_secret
from relay_cli.options import AsJson, Yes, lowercase
from relay_cli.output import can_ask, confirm, print_json, print_list, say
from relay_cli.project import address
from relay_cli.project.folder import Project
from relay_cli.project.secret_stores import Deployed, Local, SecretStore
from relay_cli.talking import talk
from relay_cli.target import Flags, Target, named_url
from relay_client import Misconfigured, RelayError

PREVIOUS = "_PREVIOUS"
DEV_URL = "http://127.0.0.1:8787"


def _hook_id(text: str) -> str:
    hook_id = lowercase(text).replace("_", "-")  # as its variable and its URL may spell it
    try:
        identifier("id").read(hook_id)
    except ValueError as rule:
        raise Misconfigured(f"A hook's id {rule}.") from None
    if hook_variable(hook_id).endswith(PREVIOUS):
        raise Misconfigured("A hook's id cannot end in `previous`, which names its old secret.")
    return hook_id


HookId = Annotated[
    str, typer.Argument(metavar="ID", parser=_hook_id, help="The hook's id, such as gh.")
]
IsLocal = Annotated[
    bool,
    typer.Option("--local", help="Edit .dev.vars, for `relay dev`, and not Cloudflare's secrets."),
]

hooks = group("hooks", "Manage hooks, which are URLs that take other services' webhooks.")


@connected(hooks, "list", admin=True, read_only=True)
async def list_hooks(context: Context, as_json: AsJson = False) -> None:
    """List the hooks, each with its last event."""
    listed = await context.relay.list_hooks()
    print_list(listed, "hooks", display.HOOKS, as_json=as_json)
    for hook in listed["hooks"]:
        if refused := hook["refused"]:
            say(f"{hook['id']} answered {refused['status']}: {refused['reason']}")


@hooks.command(cls=RelayCommand)
def add(
    context: Context,
    hook_id: HookId,
    scheme: Annotated[
        str,
        typer.Option(
            "--verify",
            metavar="SCHEME",
            parser=lowercase,
            help=f"How the sender signs: {', '.join(HOOK_SCHEMES)}.",
        ),
    ],
    header: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For --verify hmac: the header with the signature."),
    ] = None,
    local: IsLocal = False,
    own_secret: Annotated[
        bool,
        typer.Option(
            "--own-secret", help="Ask for the secret, or read it from stdin, and do not make one."
        ),
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the secret of a hook that exists.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the hook as JSON.")] = False,
) -> None:
    """Add a hook, and print the URL and secret to give its sender. Run it in the relay's folder."""
    if scheme not in SENDERS:
        raise Misconfigured(f"--verify must be one of {', '.join(HOOK_SCHEMES)}.")
    header = _signature_header(scheme, header)
    if hook_id in (*RESERVED_SOURCES, *SHARED_NAMES):
        raise Misconfigured(f"The id {hook_id} is reserved. Give the hook another.")
    project, variable, sender = Project(Path.cwd()), hook_variable(hook_id), SENDERS[scheme]
    url = _relay_url(project, context.flags, local)
    hook_url, store = f"{url}/hooks/{hook_id}", _store(project, local)
    exists = variable in store.names()
    if exists and not replace:
        raise RelayError(
            f"{variable} is already set {store.place}. Choose another id, or add --replace: "
            "its old secret then stops working."
        )
    _require_free(hook_id, context.flags._replace(url=url), local=local, exists=exists)
    if own_secret or sender.its_secret:
        # First, since a sender that makes the secret wants the URL before it shows it.
        _instruct(sender, hook_url, header, "(your own)", as_json=as_json)
        made, secret = None, _ask_for_secret(sender)
    else:
        made = secret = secrets.token_hex(32)
    start = f"{scheme}:{header}" if header else scheme
    store.put(variable, f"{start}:{read_hook(hook_id, f'{start}:{secret}').secret}")
    if made:
        _instruct(sender, hook_url, header, made, as_json=as_json)
        say(sender.note + ("" if local else "\nKeep the secret now: it cannot be shown again."))
    if as_json:
        added = {"id": hook_id, "scheme": scheme, "url": hook_url, "secret": made}
        print_json(added | ({"header": header} if header else {}))
    say(f"\n{variable} is set {store.place}. {_takes_effect(variable, local)}")


@hooks.command()
def remove(hook_id: HookId, local: IsLocal = False, yes: Yes = False) -> None:
    """Delete a hook's secret, so that its URL answers 404. Its events stay."""
    store, variable = _store(Project(Path.cwd()), local), hook_variable(hook_id)
    # The old secret goes first, since one without its hook would be a problem.
    if not (found := sorted(store.names() & {variable, variable + PREVIOUS}, reverse=True)):
        raise RelayError(f"{variable} is not set {store.place}. `relay hooks` lists the hooks.")
    if can_ask() and not yes:
        confirm(
            store.name,
            f"Remove the hook {hook_id}? Its secret is lost, and without that the webhooks that it "
            "took cannot be forwarded.",
        )
    for name in found:
        store.delete(name)
    say(f"Removed the hook {hook_id} {store.place}. {_takes_effect(variable, local)}")


def read_hook(hook_id: str, value: str) -> Hook:
    """As the relay would read it."""
    settings = Settings({hook_variable(hook_id): value})
    if hook_id not in settings.hooks:
        raise Misconfigured(" ".join(settings.problems.values()))
    return settings.hooks[hook_id]


def _signature_header(scheme: str, given: str | None) -> str:
    """Empty for a scheme that has its own."""
    if scheme != "hmac":
        if given is not None:
            raise Misconfigured(f"--header is only for --verify hmac. {scheme} has its own header.")
        return ""
    if given is None:
        raise Misconfigured(
            "--verify hmac needs the name of the header that holds the sender's signature, as in "
            "--header X-Signature."
        )
    try:
        return signature_header(given)
    except ValueError as rule:
        raise Misconfigured(f"--header must be {rule}.") from None


def _store(project: Project, local: bool) -> SecretStore:
    return (
        Local(project.folder) if local else Deployed(project.folder, project.config.get("name", ""))
    )


def _require_free(hook_id: str, flags: Flags, *, local: bool, exists: bool) -> None:
    """A hook with the id of an app, a person or a source would be disabled."""
    if local and not (Path.cwd() / address.STATE).is_dir():
        return  # It has never run, so it holds nothing.
    try:
        target = Target.find(flags)
        if not target.credential(admin=True):
            raise RelayError("That needs a running relay, and its admin token.")
        hook = talk(target, lambda relay: relay.get_hook(hook_id), admin=True, read_only=True)
    except RelayError as error:
        say(f"Could not check that no app, person or source has the id {hook_id}. {error}")
        return
    is_being_mended = exists and not hook["scheme"]  # Its problem is then its unreadable value.
    if hook["problem"] and not is_being_mended:
        raise Misconfigured(f"{hook['problem']} Nothing was changed.")


def _relay_url(project: Project, flags: Flags, local: bool) -> str:
    if local:
        return (flags.url and named_url(flags)) or address.find(project.folder) or DEV_URL
    if not (url := named_url(flags)):
        raise Misconfigured(
            "Give the deployed relay's URL as --url or RELAY_URL, or give --profile. "
            "For `relay dev`, add --local."
        )
    if not url.startswith("https://"):
        raise Misconfigured(f"{url} is not a deployed relay's URL. For `relay dev`, add --local.")
    return url


def _instruct(sender: HookSender, url: str, header: str, secret: str, *, as_json: bool) -> None:
    """In plain lines, since a table would fold a value that has to be copied."""
    width = max(map(len, sender.fields))
    say(sender.where)
    for label, value in sender.fields.items():
        line = f"  {label:<{width}}  {value.format(url=url, header=header, secret=secret)}"
        say(line) if as_json else print(line, flush=True)


def _ask_for_secret(sender: HookSender) -> str:
    if sender.its_secret:
        say(sender.its_secret)
    return read_secret("secret")


def _takes_effect(variable: str, local: bool) -> str:
    if not local:
        return "A busy relay can take five minutes to see that: `relay hooks` shows when it has."
    if os.environ.get(variable):
        return f"But {variable} in the environment wins. Unset it, and restart `relay dev`."
    return "Restart `relay dev` for that to take effect."
