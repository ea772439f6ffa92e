"""Reading what a command is given: files, JSON and secrets."""

import getpass
import sys
from pathlib import Path

import typer

from relay.base import jsontext
from relay.base.errors import Invalid
from relay_cli.project import env_files
from relay_client import Misconfigured


def read_json(name: str, content: bytes) -> object:
    try:
        return jsontext.load(content, name)
    except Invalid as failure:
        raise Misconfigured(failure.message) from None


def read_file(path: Path) -> bytes:
    """The path - stands for stdin."""
    try:
        return typer.get_binary_stream("stdin").read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise Misconfigured(f"Cannot read {path}: {error.strerror}.") from None


def read_secret(what: str) -> str:
    """Ask for it on a terminal, without showing it, or else read it from stdin."""
    if sys.stdin.isatty():
        secret = getpass.getpass(f"Paste the {what} (it is not shown): ").strip()
    else:
        secret = env_files.decoded(f"The {what} on stdin", read_file(Path("-"))).strip()
    if not secret:
        raise Misconfigured(f"No {what} was given, so nothing was changed.")
    if not (secret.isascii() and secret.isprintable()):
        raise Misconfigured(f"The {what} must be one line of ASCII. Copy it again.")
    return secret
