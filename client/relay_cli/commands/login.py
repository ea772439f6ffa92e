"""Saving, using and forgetting a relay's URL and token."""

import asyncio
from typing import Annotated

import typer

from relay_cli import profiles
from relay_cli.app import app
from relay_cli.context import Context, ProfileCommand, RelayCommand
from relay_cli.display import phrases
from relay_cli.display.tables import Columns
from relay_cli.help import examples
from relay_cli.inputs import read_secret
from relay_cli.options import AsJson, not_empty
from relay_cli.output import print_done, print_json, print_list, print_record, say
from relay_cli.profiles import DEFAULT, Profile
from relay_cli.talking import talk
from relay_cli.target import overriding_variables, picked_name
from relay_client import Misconfigured, Relay
from relay_client.network import tidy_url
from relay_client.types import Me

_PROFILES: Columns = {
    "Name": lambda profile: profile["name"],
    "URL": lambda profile: profile["url"],
    "Current": lambda profile: "yes" if profile["current"] else "",
}
_IDENTITY: Columns = {
    "Relay": lambda me: f"{me['url']} (from {me['url_from']})",
    "Name": lambda me: me["name"] or "nobody",
    "Tier": lambda me: me["tier"],
    "Reads": lambda me: "what is public" if me["tier"] == "anon" else phrases.scope(me),
    "Credential": lambda me: me["credential_from"] or "none",
}


class _OwnOptions(RelayCommand):
    """`login` takes its URL as an argument, and has a --profile that names what to save."""

    flags = ()


@app.command(
    cls=_OwnOptions,
    epilog=examples(
        "relay login https://relay.example.com",
        "relay login https://staging.example.com --as staging < token.txt",
    ),
)
def login(
    context: Context,
    url: Annotated[str, typer.Argument(metavar="URL", parser=tidy_url, help="The relay's URL.")],
    name: Annotated[
        str | None,
        typer.Option(
            "--as",
            "--profile",
            metavar="NAME",
            callback=not_empty,
            help="Save it as this profile, not the default one.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a token, and save it with the relay's URL for later commands.

    It asks for the token without showing it, or reads it from stdin. The saved pair is called a
    profile, and is kept in profiles.toml, in RELAY_CONFIG_DIR or else your configuration folder.
    """
    if context.flags.url:
        raise Misconfigured("Give the URL once, after `login`.")
    name = picked_name(name or context.flags.profile) or DEFAULT
    replaced = profiles.load().get(name)  # first, so that no token is typed in vain
    token = context.flags.token or read_secret("token")
    profile = Profile(name, url, token.strip())
    me = asyncio.run(_identify(profile))
    profiles.save(profile)
    sentences = [f"Signed in to {url} as {me['name']}, with the tier {me['tier']}."]
    sentences.append(f"Saved as the profile {name} in {profiles.path()}.")
    if replaced and replaced.url != url:
        sentences.append(f"It replaces the one for {replaced.url}.")
    if name != DEFAULT:
        sentences.append(f"Use it with --profile {name}, or RELAY_PROFILE={name}.")
    print_done({**me, "url": url, "profile": name}, "\n".join(sentences), as_json=as_json)
    if name == DEFAULT and (overriding := overriding_variables()):
        say(f"The environment wins over this profile, and it has {', '.join(overriding)}.")


async def _identify(profile: Profile) -> Me:
    async with Relay(profile.url, profile.token) as relay:
        return await relay.me()


@app.command("profiles")
def list_profiles(as_json: AsJson = False) -> None:
    """List the profiles that `relay login` has saved, without their tokens."""
    chosen = picked_name(None) or DEFAULT
    saved = [
        {"name": name, "url": profile.url, "current": name == chosen}
        for name, profile in profiles.load().items()
    ]
    print_list({"profiles": saved}, "profiles", _PROFILES, as_json=as_json)


@app.command(cls=ProfileCommand)
def logout(context: Context, as_json: AsJson = False) -> None:
    """Forget a saved profile: the default one, unless you pick another.

    Its token is not revoked, and works until it is.
    """
    if context.flags.url or context.flags.token:
        raise Misconfigured("logout takes no --url or --token. Name what to forget with --profile.")
    saved = profiles.named(picked_name(context.flags.profile) or DEFAULT)
    profiles.remove(saved.name)
    sentence = (
        f"Forgot the profile {saved.name}, for {saved.url}. "
        "Its token works until it is rotated or revoked."
    )
    print_done({"url": saved.url, "profile": saved.name}, sentence, as_json=as_json)


@app.command(cls=RelayCommand)
def whoami(
    context: Context,
    as_json: AsJson = False,
) -> None:
    """Say which relay the commands talk to, as whom, and why."""
    target = context.target()

    def origin(relay: Relay) -> str | None:
        if relay.app:
            return "RELAY_APP and RELAY_KEY"
        token = target.credential(admin=False)
        return token.origin if token else None

    async def show(relay: Relay) -> None:
        origins = {"url_from": target.url_from, "credential_from": origin(relay)}
        me = {**await relay.me(), "url": target.url, **origins}
        if as_json:
            print_json(me)
        else:
            print_record(me, _IDENTITY)

    talk(target, show, read_only=True)
