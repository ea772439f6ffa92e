"""What `relay --help` lists, in the order in which people come to need it."""

from typing import Any

from typer.core import TyperGroup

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
    """An epilog. The \\b keeps its lines from being filled."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


class InSections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), self.commands[name].get_short_help_str(200))
                        for name in names
                    ]
                )
