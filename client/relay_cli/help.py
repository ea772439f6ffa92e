"""How help is laid out, and advice that is added to Typer's own errors."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperGroup

# What `relay --help` lists, in the order in which people come to need it.
SECTIONS = {
    "Start": ("init", "dev", "login", "whoami", "profiles", "logout", "doctor"),
    "Send": ("publish", "post", "hooks"),
    "Read": ("events", "wait", "listen", "forward", "sources", "tui"),
    "Get told": ("notify", "run", "monitors"),
    "Slack": ("manifest", "ring"),
    "Manage": ("apps", "people", "subscriptions", "deliveries"),
    "Maintain": ("health", "check", "export", "import"),
}


def examples(*lines: str) -> str:
    """An epilog. Typer does not reflow a paragraph that starts with \\b."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


@contextmanager
def advising_on_dashes(example: str) -> Iterator[None]:
    try:
        yield
    except typer.TyperException as error:
        if type(error).__name__ == "NoSuchOption":  # which Typer does not export
            error.message += f". For text that starts with a dash, write {example}."
        raise


class CommandList(TyperGroup):
    """Lists each command with its whole first sentence, which Typer would cut to one line."""

    def sections(self) -> Mapping[str, Iterable[str]]:
        return {"Commands": self.commands}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))  # so that the sections line up with each other
        for title, names in self.sections().items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names
            ]
            with formatter.section(title):
                formatter.write_dl(rows)
