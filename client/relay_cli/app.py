"""The command tree, and how a command is added to it."""

from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import wraps
from typing import Annotated, Any

import typer

from relay import __version__
from relay_cli.context import Context, RelayCommand, RelayGroup
from relay_cli.help import SECTIONS, examples
from relay_cli.running.command_line import job_in, means_run
from relay_cli.running.job import run_unreported
from relay_cli.talking import Signs, talk
from relay_client import Misconfigured, Relay

Command = Callable[..., Coroutine[Any, Any, None]]


class _Root(RelayGroup):
    def sections(self) -> Mapping[str, Iterable[str]]:
        return SECTIONS

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A mistake before `run` must not stop its job, any more than one after it does."""
        job = job_in(args)
        if job and means_run(args, self.commands) and not ctx.resilient_parsing:
            try:
                _, from_command, _ = self.make_parser(ctx).parse_args(list(args))
                self.resolve_command(ctx, from_command)
            except typer.TyperException as error:
                run_unreported(job, error.format_message())
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Run, deploy and talk to an event relay.\n\n"
    "A relay stores events, which scripts, apps and webhook senders post, and bells, which are its "
    "notes that a Slack message exists. `relay COMMAND --help` describes each command.\n\n"
    "Results go to stdout, and everything else to stderr. The exit status is 0 when all is fine, "
    "1 on a failure, and 2 when the command is misused or is not configured.",
    no_args_is_help=True,
    cls=_Root,
    epilog=examples(
        "relay login https://relay.example.com",
        "relay publish backup.done 'Backup done'",
        "relay events -q failed --since 7d",
        "relay wait --kind build.finished --timeout 10m",
        "relay export --all > backup.jsonl",
    ),
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"relay {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Declares the options that `relay` itself takes."""


def group(name: str, about: str, cls: type[RelayGroup] = RelayGroup, **more: Any) -> typer.Typer:
    """Add a command that has subcommands, such as `relay apps`."""
    subcommands = typer.Typer(help=about, cls=cls, **more)
    app.add_typer(subcommands, name=name)
    return subcommands


def connected(
    parent: typer.Typer,
    name: str | None = None,
    *,
    admin: bool = False,
    signs: Signs | None = None,
    read_only: bool = False,
    epilog: str | None = None,
    cls: type[RelayCommand] = RelayCommand,
) -> Callable[[Command], Command]:
    """Add an async command, which finds an open Relay in `context.relay`.

    `admin`, `signs` and `read_only` go to `talk`. A command named `list` also runs when its group
    is given no subcommand, so `relay apps` means `relay apps list`.
    """

    def add(command: Command) -> Command:
        @wraps(command)
        def run(context: Context, **options: Any) -> None:
            if context.invoked_subcommand:
                # Typer runs a group's callback, which is its `list`, before any subcommand.
                if context.has_own_options():
                    raise Misconfigured(f"Put those options after `{context.invoked_subcommand}`.")
                return

            async def with_relay(relay: Relay) -> None:
                context.relay = relay
                await command(context, **options)

            # --where looks into payloads, which RELAY_TOKEN cannot read, so prefer an admin's.
            reads_payloads = bool(options.get("where")) and not admin
            talk(
                context.target(),
                with_relay,
                admin=admin or reads_payloads,
                signs="last" if reads_payloads else signs,
                read_only=read_only,
            )

        parent.command(name or command.__name__, cls=cls, epilog=epilog)(run)
        if name == "list":
            parent.callback(invoke_without_command=True)(run)
        return command

    return add
