"""`relay run`: a job, watched by its monitor."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn
from urllib.parse import urljoin

import typer

from relay_cli.app import app
from relay_cli.context import Context, RelayCommand
from relay_cli.help import examples
from relay_cli.running.job import complain, fill_closed_streams, leave_pipeline, run_job
from relay_cli.running.reporter import Reporter, Waits, may_pass, within
from relay_cli.running.signals import end_as, exit_status_of
from relay_cli.schedules import Cron, Definition, Every, Failures, Grace, Zone, read_definition
from relay_cli.talking import talk
from relay_cli.target import from_environment
from relay_client import Misconfigured, Refused, Relay, RelayError
from relay_client.pings import PingUrl
from relay_client.types import MonitorWithRuns

WAITS = Waits()


class _RunsAnyway(RelayCommand):
    """Other commands stop at a mistyped option, or an empty --token. This one must run its job."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        for position, option in enumerate(self.params):
            if option.name in self.flags:
                self.params[position] = copy(option)
                self.params[position].callback = _remember_unchecked

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Whatever is wrong before `--`, what follows it is the job, and runs."""
        job = args[args.index("--") + 1 :] if "--" in args else []
        if not job or ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        try:
            left = super().parse_args(ctx, args)
        except typer.TyperException as error:
            _run_unreported(job, error.format_message())
        if list(ctx.params["command"]) != job:
            _run_unreported(job, "Before -- go one id and the options. Quote a value with spaces.")
        return left


def _run_unreported(job: list[str], mistake: str) -> NoReturn:
    fill_closed_streams()
    ending = run_job(job, keeps_output=False)
    complain(f"This run was not reported. {mistake}")
    end_as(ending.returncode)


def _remember_unchecked(context: Any, option: Any, value: str | None) -> None:
    if value is not None:
        context.meta[option.name] = value


@dataclass
class _Lookup:
    """Finds the monitor's ping URL, and on the way defines the monitor if it is asked to."""

    context: Context
    monitor_id: str
    given_url: str | None
    define: Callable[[], Definition] | None
    unheeded: str | None = None  # why the definition was not taken
    notice: str | None = None  # The relay gives one only when a monitor is created or changed.

    def find_url(self) -> PingUrl:
        for name, value in {"ping-url": self.given_url, **self.context.flags._asdict()}.items():
            if value is not None and not value.strip():
                raise Misconfigured(
                    f"--{name} is empty. If it comes from a variable, that is unset."
                )
        given = self.given_url or from_environment("RELAY_PING_URL")
        if given:
            return self._checked(PingUrl(given))
        target = self.context.target()
        return talk(target, self._ask, admin=True, signs="first", read_only=True)

    def _checked(self, url: PingUrl) -> PingUrl:
        # One RELAY_PING_URL at the top of a crontab would let each job report for another.
        if url.monitor_id != self.monitor_id:
            raise Misconfigured("The ping URL is another monitor's.")
        if self.define:
            self.unheeded = "A ping URL cannot change a monitor, so leave out its schedule."
        return url

    async def _ask(self, relay: Relay) -> PingUrl:
        monitor = await within(WAITS.one_try, self._defined(relay))
        self.notice = self.notice or monitor.get("notice")
        ping_url = monitor.get("ping_url")
        if not ping_url:
            raise Misconfigured("This token may not see the monitor's ping URL.")
        return PingUrl(urljoin(relay.url, ping_url))

    async def _defined(self, relay: Relay) -> MonitorWithRuns:
        if self.define is None:
            return await relay.get_monitor(self.monitor_id)
        try:
            return await relay.put_monitor(self.monitor_id, **self.define())
        except RelayError as refusal:
            if may_pass(refusal):
                raise
            # A slip in the schedule need not keep the run from a monitor that is there already.
            try:
                monitor = await relay.get_monitor(self.monitor_id)
            except Refused:
                raise refusal from None
            self.unheeded = str(refusal)
            return monitor


@app.command(
    cls=_RunsAnyway,
    epilog=examples(
        "relay run backup --cron '0 3 * * *' -- ./backup.sh",
        "relay run sync --every 15m --failures 3 -- rsync -a photos/ nas:photos/",
        "RELAY_PING_URL=https://relay.example.com/ping/KEY/backup relay run backup -- ./backup.sh",
    ),
)
def run(
    context: Context,
    monitor_id: Annotated[
        str, typer.Argument(metavar="ID", help="The monitor. With a schedule, it is created.")
    ],
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="The job and its arguments, after --.")
    ],
    every: Every = None,
    cron: Cron = None,
    tz: Zone = None,
    grace: Grace = None,
    failures: Failures = None,
    ping_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The monitor's ping URL, in place of a token. RELAY_PING_URL does the same, and "
            "keeps it out of the list of processes.",
        ),
    ] = None,
    no_output: Annotated[
        bool, typer.Option("--no-output", help="Send none of the job's output to the relay.")
    ] = False,
) -> None:
    """Run a job, and tell its monitor how it went.

    The job runs even if the relay is down. Its input, output, signals and exit status pass through.
    """
    fill_closed_streams()
    options = (every, cron, tz, grace, failures)
    defines = any(option is not None for option in options)
    define = (lambda: read_definition(*options)) if defines else None
    lookup = _Lookup(context, monitor_id.strip().lower(), ping_url, define)
    reporter = Reporter(lookup.find_url, WAITS)

    reporter.start()
    ending = run_job(command, keeps_output=not no_output)
    leave_pipeline()
    status = exit_status_of(ending.returncode)
    trouble = reporter.finish(status, ending.output, in_haste=ending.was_stopped)
    if trouble:
        complain(f"This run of {lookup.monitor_id} was not reported. {trouble}")
    elif lookup.unheeded:
        complain(f"The monitor {lookup.monitor_id} was left as it is. {lookup.unheeded}")
    elif lookup.notice:
        complain(lookup.notice)
    end_as(ending.returncode)
