"""Runs the command, and turns a failure into a sentence and an exit status."""

import io
import os
import sys

from relay_cli.app import app
from relay_cli.commands import (  # noqa: F401 - importing each adds its commands
    backup,
    deliveries,
    doctor,
    events,
    forward,
    hook_sending,
    hooks,
    listen,
    login,
    monitors,
    notify,
    posting,
    principals,
    project,
    restoring,
    run,
    slack,
    status,
    subscriptions,
    tui,
    wait,
)
from relay_cli.output import say
from relay_client import Misconfigured, RelayError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever the locale says.
    try:
        app(prog_name="relay")
    except RelayError as error:
        say(str(error))
        sys.exit(2 if isinstance(error, Misconfigured) else 1)
    except BrokenPipeError:
        # The reader has left. Python flushes stdout as it exits, and would fail a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        say(f"Cannot use {error.filename or 'a file'}: {error.strerror}.")
        sys.exit(1)
