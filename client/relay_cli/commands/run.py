"""`relay run`: a job, watched by its monitor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urljoin

import typer

from relay_cli.app import app
from relay_cli.context import Context, RelayCommand
from relay_cli.help import examples
from relay_cli.options import refuse_empty
from relay_cli.running.command_line import job_in
from relay_cli.running.job import (
    complain,
    fill_closed_streams,
    leave_pipeline,
    run_job,
    run_unreported,
)
from relay_cli.running.reporter import Reporter, Waits, is_temporary, within
from relay_cli.running.signals import end_as, exit_status_of
from relay_cli.schedules import Cron, Definition, Every, Failures, Grace, Zone, read_definition
from relay_cli.talking import talk
from relay_cli.target import Target, from_environment
from relay_client import Misconfigured, Refused, Relay, RelayError
from relay_client.pings import PingUrl
from relay_client.types import MonitorWithRuns

WAITS = Waits()


class _RunsAnyway(RelayCommand):
    """Other commands stop at a mistyped option. This one must still run its job."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Whatever is wrong before `--`, what follows it is the job, and runs."""
        job = job_in(args)
        if not job or ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        try:
            left = super().parse_args(ctx, args)
        except typer.TyperException as error:
            run_unreported(job, error.format_message())
        if list(ctx.params["command"]) != job:
            run_unreported(job, "Before -- go one id and the options. Quote a value with spaces.")
        return left


@dataclass
class _Lookup:
    """Finds the monitor's ping URL, and on the way defines the monitor if it is asked to."""

    context: Context
    monitor_id: str
    given_url: str | None
    # Reads the schedule's options, if any were given. It can raise, so it is not called up front.
    define: Callable[[], Definition] | None
    why_unchanged: str | None = None  # why the monitor did not take that schedule
    notice: str | None = None  # The relay gives one only when a monitor is created or changed.

    def find_url(self) -> PingUrl:
        refuse_empty("--ping-url", self.given_url)
        flags = self.context.flags
        given = self.given_url or from_environment("RELAY_PING_URL")
        if given:
            return self._checked(PingUrl(given))
        return talk(Target.find(flags), self._ask, admin=True, signs="first", read_only=True)

    def _checked(self, url: PingUrl) -> PingUrl:
        # One RELAY_PING_URL at the top of a crontab would let each job report for another.
        if url.monitor_id != self.monitor_id:
            raise Misconfigured("The ping URL is another monitor's.")
        if self.define:
            self.why_unchanged = "A ping URL cannot change a monitor, so leave out its schedule."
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
            if is_temporary(refusal):
                raise
            # A slip in the schedule need not keep the run from a monitor that is there already.
            try:
                monitor = await relay.get_monitor(self.monitor_id)
            except Refused:
                raise refusal from None
            self.why_unchanged = str(refusal)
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
        str,
        typer.Argument(
            metavar="ID", help="The monitor's id. With --every or --cron, it is created or changed."
        ),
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
        bool,
        typer.Option(
            "--no-output",
            help="Send none of the job's output to the relay. The job then writes straight to your "
            "terminal, and not to a pipe.",
        ),
    ] = False,
) -> None:
    """Run a job, and tell its monitor how it went.

    It reports the job's start, its exit status and the last 10 KB of its output. That needs an
    admin's or an agent's token, an app's key, or the monitor's ping URL.

    The job runs even if the relay is down or an option is wrong, and any such trouble is one line
    on stderr. Its input, output, signals and exit status pass through.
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
    elif lookup.why_unchanged:
        complain(f"The monitor {lookup.monitor_id} was left as it is. {lookup.why_unchanged}")
    elif lookup.notice:
        complain(lookup.notice)
    end_as(ending.returncode)
