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
from relay_cli.app import connected, group
from relay_cli.context import Context, RelayCommand
from relay_cli.display import tables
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
    typer.Option(
        "--local",
        help="Change the secrets of `relay dev`, and not those on Cloudflare. They are in "
        ".dev.vars, or in .env.local if the folder uses .env.",
    ),
]

hooks = group(
    "hooks",
    "Manage hooks, which are URLs that take other services' webhooks.\n\n"
    "Without a command, it lists them, which needs an admin's token.",
)


@connected(hooks, "list", admin=True, read_only=True)
async def list_hooks(context: Context, as_json: AsJson = False) -> None:
    """List the hooks, each with its last event, and its problem if it has one."""
    listed = await context.relay.list_hooks()
    print_list(listed, "hooks", tables.HOOKS, as_json=as_json)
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
        bool,
        typer.Option(
            "--replace", help="Replace the secret of a hook that exists. The old one stops working."
        ),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the hook as JSON.")] = False,
) -> None:
    """Add a hook, and print the URL and secret to give its sender.

    Run it in the relay's folder. It sets the Worker's secret RELAY_HOOK_<ID> with wrangler, which
    must be signed in. It needs the deployed relay's URL from --url, RELAY_URL or --profile, and
    does not fall back to the default profile.

    It makes the secret, unless the sender makes its own, as Stripe does. Then it asks for that one,
    or reads it from stdin.
    """
    if scheme not in SENDERS:
        raise Misconfigured(f"--verify must be one of {', '.join(HOOK_SCHEMES)}.")
    header = _signature_header(scheme, header)
    if hook_id in (*RESERVED_SOURCES, *SHARED_NAMES):
        raise Misconfigured(f"The id {hook_id} is reserved. Give the hook another.")
    project = Project(Path.cwd())
    variable = hook_variable(hook_id)
    sender = SENDERS[scheme]
    url = _relay_url(project, context.flags, local)
    hook_url = f"{url}/hooks/{hook_id}"
    store = _store(project, local)
    exists = variable in store.names()
    if exists and not replace:
        raise RelayError(
            f"{variable} is already set {store.place}. Choose another id, or add --replace: "
            "its old secret then stops working."
        )
    _require_free(hook_id, url, context.flags, local=local, exists=exists)
    makes_secret = not (own_secret or sender.secret_place)
    if makes_secret:
        secret = secrets.token_hex(32)
    else:
        # The URL comes first, since a sender that makes the secret shows it only once it has that.
        _instruct(sender, hook_url, header, "(your own)", as_json=as_json)
        secret = _ask_for_secret(sender)
    prefix = f"{scheme}:{header}" if header else scheme
    hook = read_hook(hook_id, f"{prefix}:{secret}")
    store.put(variable, f"{prefix}:{hook.secret}")
    if makes_secret:
        _instruct(sender, hook_url, header, secret, as_json=as_json)
        say(sender.note)
        if not local:
            say("Keep the secret now: it cannot be shown again.")
    if as_json:
        shown_secret = secret if makes_secret else None
        added = {"id": hook_id, "scheme": scheme, "url": hook_url, "secret": shown_secret}
        if header:
            added["header"] = header
        print_json(added)
    say(f"\n{variable} is set {store.place}. {_takes_effect(variable, local)}")


@hooks.command()
def remove(hook_id: HookId, local: IsLocal = False, yes: Yes = False) -> None:
    """Delete a hook's secret, so that its URL answers 404. Its events stay.

    Run it in the relay's folder. It deletes RELAY_HOOK_<ID>, and the previous secret if there is
    one, with wrangler, which must be signed in.
    """
    store, variable = _store(Project(Path.cwd()), local), hook_variable(hook_id)
    stored = store.names()
    # The previous secret goes first, since the relay reports one without its hook as a problem.
    found = [name for name in (variable + PREVIOUS, variable) if name in stored]
    if not found:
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
    """Read a hook's variable as the relay would, and refuse what it would refuse."""
    settings = Settings({hook_variable(hook_id): value})
    if hook_id not in settings.hooks:
        raise Misconfigured(" ".join(settings.problems.values()))
    return settings.hooks[hook_id]


def _signature_header(scheme: str, given: str | None) -> str:
    """The header from --header. Only hmac takes one, so it is empty for every other scheme."""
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
    if local:
        return Local(project.folder)
    return Deployed(project.folder, project.config.get("name", ""))


def _require_free(hook_id: str, url: str, flags: Flags, *, local: bool, exists: bool) -> None:
    """Refuse an id that an app, a person or a source has, which would disable the hook."""
    if local and not (Path.cwd() / address.STATE).is_dir():
        return  # This folder's relay has never run, so no id is taken.
    try:
        target = Target.find(flags._replace(url=url))
        # No token goes to a guessed port, since anyone may be listening there.
        is_a_guess = local and not flags.url and not target.is_dev
        if is_a_guess or not target.credential(admin=True):
            raise RelayError("That needs a running relay, and its admin token.")
        hook = talk(target, lambda relay: relay.get_hook(hook_id), admin=True, read_only=True)
    except RelayError as error:
        say(f"Could not check that no app, person or source has the id {hook_id}. {error}")
        return
    # A hook that is set but has no scheme has an unreadable value, which --replace is to mend.
    is_being_mended = exists and not hook["scheme"]
    if hook["problem"] and not is_being_mended:
        raise Misconfigured(f"{hook['problem']} Nothing was changed.")


def _relay_url(project: Project, flags: Flags, local: bool) -> str:
    if local and not flags.url:
        return address.find(project.folder) or _likely_dev_url(project)
    url = named_url(flags)
    if not url:
        raise Misconfigured(
            "Give the deployed relay's URL as --url or RELAY_URL, or give --profile. "
            "For `relay dev`, add --local."
        )
    if not local and not url.startswith("https://"):
        raise Misconfigured(f"{url} is not a deployed relay's URL. For `relay dev`, add --local.")
    return url


def _likely_dev_url(project: Project) -> str:
    url = address.last_used(project.folder) or f"http://127.0.0.1:{address.DEFAULT_PORT}"
    say(f"`relay dev` is not running here. The hook's URL assumes that it will run at {url}.")
    return url


def _instruct(sender: HookSender, url: str, header: str, secret: str, *, as_json: bool) -> None:
    """Print what to enter at the sender. A table would fold a value that has to be copied."""
    width = max(map(len, sender.fields))
    say(sender.where)
    for label, value in sender.fields.items():
        line = f"  {label:<{width}}  {value.format(url=url, header=header, secret=secret)}"
        if as_json:
            say(line)  # since stdout is for the JSON alone
        else:
            print(line, flush=True)


def _ask_for_secret(sender: HookSender) -> str:
    if sender.secret_place:
        say(sender.secret_place)
    return read_secret("secret")


def _takes_effect(variable: str, local: bool) -> str:
    if not local:
        return "A busy relay can take five minutes to see that: `relay hooks` shows when it has."
    if os.environ.get(variable):
        return f"But {variable} in the environment wins. Unset it, and restart `relay dev`."
    return "Restart `relay dev` for that to take effect."
