"""Finding the job in a command line that has a mistake in it."""

from collections.abc import Container
from difflib import get_close_matches
from itertools import pairwise

_TAKE_A_VALUE = ("--url", "--token", "--profile")


def job_in(arguments: list[str]) -> list[str]:
    """What follows the first `--`, which may be nothing."""
    return arguments[arguments.index("--") + 1 :] if "--" in arguments else []


def means_run(arguments: list[str], commands: Container[str]) -> bool:
    """Whether the command is `run`, even if the options before it are wrong.

    In doubt it is not, since what follows another command's `--` is text, and must not be run.
    """
    for before, word in pairwise(["", *arguments]):
        if word == "run":
            return True
        if word == "--":
            break
        if not word.startswith("-") and not _is_value(word, before, commands):
            break
    return False


def _is_value(word: str, before: str, commands: Container[str]) -> bool:
    """Whether a word belongs to the option before it, which may be misspelt or unknown."""
    if not before.startswith("-") or "=" in before:
        return False
    if word in commands:  # A profile can have a command's name, such as dev.
        return bool(get_close_matches(before, _TAKE_A_VALUE, cutoff=0.8))
    return True
