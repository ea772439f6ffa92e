"""--url, --token and --profile, which count wherever they stand on the line."""

from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from relay_cli import profiles
from relay_cli.help import CommandList
from relay_cli.options import refuse_empty
from relay_cli.target import Flags, Target
from relay_client import Misconfigured, Relay


class Context(typer.Context):
    relay: Relay  # It is set only for a command that `connected` added.

    @property
    def flags(self) -> Flags:
        """An empty flag is refused, since ignoring it would pick another relay or another token.

        That happens here and not in parsing, so that `relay run` can still start its job.
        """
        given = {name: self.meta.get(name) for name in Flags._fields}
        for name, value in given.items():
            refuse_empty(f"--{name}", value)
        return Flags(**given)

    def target(self) -> Target:
        return Target.find(self.flags)

    def has_own_options(self) -> bool:
        """Whether any option of this command, other than the three flags, was typed."""
        sources = filter(None, map(self.get_parameter_source, self.params))
        return any(source.name == "COMMANDLINE" for source in sources)


def _remember(context: typer.Context, option: typer.CallbackParam, value: str | None) -> None:
    """Keep a flag in `meta`, which a command shares with the groups above it."""
    if value is not None:
        context.meta[str(option.name)] = value


def _profile_names() -> list[str]:
    with suppress(Misconfigured):
        return list(profiles.load())
    return []


def _flag(about: str, **more: Any) -> Any:
    return typer.Option(help=about, callback=_remember, expose_value=False, **more)


_URL = (
    "The relay's URL. By default, it comes from RELAY_URL, from the `relay dev` in this folder, "
    "or from `relay login`."
)
_TOKEN = (
    "The token to send. By default, it comes from RELAY_TOKEN or RELAY_ADMIN_TOKEN, from the "
    "`relay dev` in this folder, or from `relay login`."
)
_PROFILE = "Use a URL and token that `relay login` saved. RELAY_PROFILE does the same."
_declared = typer.Typer(add_completion=False)


@_declared.command()
def _flags(
    url: Annotated[str | None, _flag(_URL, metavar="URL")] = None,
    token: Annotated[str | None, _flag(_TOKEN, metavar="TOKEN")] = None,
    profile: Annotated[
        str | None, _flag(_PROFILE, metavar="NAME", autocompletion=_profile_names)
    ] = None,
) -> None:
    """This never runs. Typer makes options only from a command's signature."""


_FLAGS = typer.main.get_command(_declared).params


class RelayCommand(TyperCommand):
    context_class = Context
    flags: tuple[str, ...] = Flags._fields  # those that it takes

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params += [flag for flag in _FLAGS if flag.name in self.flags]


class TokenlessCommand(RelayCommand):
    """A command that signs as Slack or a hook's sender would, and so sends no token."""

    flags = ("url", "profile")


class ProfileCommand(RelayCommand):
    flags = ("profile",)


class RelayGroup(CommandList):
    context_class = Context

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params += _FLAGS
