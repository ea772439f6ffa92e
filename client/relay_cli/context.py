"""--url, --token and --profile, which count wherever they stand on the line."""

from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from relay_cli import profiles
from relay_cli.options import not_empty
from relay_cli.target import Flags, Target
from relay_client import Misconfigured, Relay


class Context(typer.Context):
    relay: Relay  # of a command that `connected` added

    @property
    def flags(self) -> Flags:
        return Flags(*map(self.meta.get, Flags._fields))

    def target(self) -> Target:
        return Target.find(self.flags)

    def has_own_options(self) -> bool:
        sources = filter(None, map(self.get_parameter_source, self.params))
        return any(source.name == "COMMANDLINE" for source in sources)


def _remember(context: typer.Context, option: typer.CallbackParam, value: str | None) -> None:
    """An empty one is refused. Falling back would act on another relay, or as someone else."""
    if not context.resilient_parsing and not_empty(option, value):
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
    "The token to send. By default, it comes from RELAY_TOKEN, RELAY_ADMIN_TOKEN or `relay login`."
)
_PROFILE = "Use a URL and token that `relay login` saved. RELAY_PROFILE does the same."
_declared = typer.Typer(add_completion=False)


@_declared.command()
def _flags(
    url: Annotated[str | None, _flag(_URL)] = None,
    token: Annotated[str | None, _flag(_TOKEN)] = None,
    profile: Annotated[
        str | None, _flag(_PROFILE, metavar="NAME", autocompletion=_profile_names)
    ] = None,
) -> None:
    """Never run. It is how Typer lets options be declared."""


_FLAGS = typer.main.get_command(_declared).params


class RelayCommand(TyperCommand):
    context_class = Context
    flags: tuple[str, ...] = Flags._fields

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params += [flag for flag in _FLAGS if flag.name in self.flags]


class TokenlessCommand(RelayCommand):
    """One that signs as Slack or a hook's sender would."""

    flags = ("url", "profile")


class ProfileCommand(RelayCommand):
    flags = ("profile",)


class RelayGroup(TyperGroup):
    context_class = Context

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params += _FLAGS
